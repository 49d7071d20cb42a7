"""OTLP/JSON written by protobuf's own printer, as an independent witness for our reader."""

import base64

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REQUESTS = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}


def as_otlp_json(body, signal="traces"):
    """The specification's JSON for a request in protobuf, not yet as text."""
    return _with_hex_ids(MessageToDict(REQUESTS[signal].FromString(body), use_integers_for_enums=True))


def as_dumped_json(body, signal="traces"):
    """With base64 ids, enum names and snake_case."""
    return MessageToDict(REQUESTS[signal].FromString(body), preserving_proto_field_name=True)


def _with_hex_ids(value):
    if isinstance(value, list):
        return [_with_hex_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    ids = ("traceId", "spanId", "parentSpanId")
    return {key: base64.b64decode(item).hex() if key in ids else _with_hex_ids(item) for key, item in value.items()}
