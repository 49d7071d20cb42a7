"""Log events as OTLP bytes."""

from opentelemetry.exporter.otlp.proto.common._internal import _encode_attributes, _encode_value
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord


def event(name, span, time_ns, attributes=None, body=None):
    record = LogRecord(event_name=name, observed_time_unix_nano=time_ns, attributes=_encode_attributes(attributes))
    if body is not None:
        record.body.CopyFrom(_encode_value(body))
    if span is not None:
        context = span.get_span_context()
        record.trace_id, record.span_id = context.trace_id.to_bytes(16), context.span_id.to_bytes(8)
    return record


def otlp_logs(*records):
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.extend(records)
    return request.SerializeToString()
