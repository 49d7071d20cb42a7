"""OTLP in its protobuf encoding."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_traj.errors import InvalidInputError
from otel_traj.otlp.span import BAD_IDS, MAX_TIME_NS, Batch, Event, LogRecord, Signal, Span

_SURROGATES = re.compile(rb"(?:\xed[\xa0-\xbf][\x80-\xbf])+")
_PARENT_IS_REMOTE = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR


def read_protobuf(body: bytes, signal: Signal) -> Batch:
    """The body of one export request of this signal. Metrics are checked and give nothing."""
    if signal == "metrics":
        _parse(_metrics_request(), body)
        return Batch()
    return read_protobuf_traces(body) if signal == "traces" else read_protobuf_logs(body)


def signal_of(body: bytes) -> Signal | None:
    """A request does not name its signal, but the signals keep their times and ids under different field numbers."""
    with suppress(InvalidInputError):
        groups = _parse(ExportTraceServiceRequest, body).resource_spans
        spans = [span for group in groups for scope in group.scope_spans for span in scope.spans]
        if any(span.start_time_unix_nano or (_is_id(span.trace_id, 16) and _is_id(span.span_id, 8)) for span in spans):
            return "traces"
        if not spans and any(group.resource.attributes or group.scope_spans for group in groups):
            return "traces"
    with suppress(InvalidInputError):
        groups = _parse(ExportLogsServiceRequest, body).resource_logs
        records = (record for group in groups for scope in group.scope_logs for record in scope.log_records)
        if any(r.time_unix_nano or r.observed_time_unix_nano or r.event_name or r.attributes for r in records):
            return "logs"
    with suppress(InvalidInputError):
        groups = _parse(_metrics_request(), body).resource_metrics
        if any(metric.name for group in groups for scope in group.scope_metrics for metric in scope.metrics):
            return "metrics"
    return None


def read_protobuf_traces(body: bytes) -> Batch:
    batch = Batch()
    for resource_spans in _parse(ExportTraceServiceRequest, body).resource_spans:
        resource = _attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            scope = scope_spans.scope.name
            for span in scope_spans.spans:
                if _is_id(span.trace_id, 16) and _is_id(span.span_id, 8):
                    batch.spans.append(_span(span, scope, resource))
                else:
                    batch.reject(BAD_IDS)
    return batch


def read_protobuf_logs(body: bytes) -> Batch:
    batch = Batch()
    for resource_logs in _parse(ExportLogsServiceRequest, body).resource_logs:
        resource = _attributes(resource_logs.resource.attributes)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                attributes = _attributes(record.attributes)
                in_a_span = _is_id(record.trace_id, 16) and _is_id(record.span_id, 8)
                read = LogRecord(
                    trace_id=record.trace_id.hex() if in_a_span else "",
                    span_id=record.span_id.hex() if in_a_span else "",
                    name=record.event_name or str(attributes.get("event.name") or ""),
                    time_ns=min(record.time_unix_nano or record.observed_time_unix_nano, MAX_TIME_NS),
                    body=_value(record.body),
                    attributes=attributes,
                    scope=scope_logs.scope.name,
                    resource=resource,
                )
                batch.logs.append(read)
    return batch


def with_valid_text(descriptor: Any, body: bytes) -> bytes:
    """`body` with U+FFFD for whatever is not UTF-8 in its strings. Raises DecodeError if it has other faults."""
    message = _type_with_bytes_for_text(descriptor).FromString(body)
    _mend(message, descriptor)
    mended: bytes = message.SerializeToString()
    return mended


def _metrics_request() -> Any:
    # Imported late, since an agent's process imports this module too and never reads metrics.
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

    return ExportMetricsServiceRequest


def _parse(request_type: Any, body: bytes) -> Any:
    try:
        try:
            return request_type.FromString(body)
        except DecodeError:
            return request_type.FromString(with_valid_text(request_type.DESCRIPTOR, body))
    except DecodeError:
        raise InvalidInputError(
            f"This is not an OTLP {request_type.DESCRIPTOR.name} in protobuf, or it nests more than 100 messages. "
            "Check its encoding and compression."
        ) from None


def _is_id(value: bytes, size: int) -> bool:
    return len(value) == size and any(value)


def _span(span: trace_pb2.Span, scope: str, resource: dict[str, Any]) -> Span:
    parent, status, events = span.parent_span_id, span.status, span.events
    has_parent = any(parent)
    return Span(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=parent.hex() if has_parent else None,
        parent_is_remote=has_parent and bool(span.flags & _PARENT_IS_REMOTE),
        name=span.name,
        start_ns=min(span.start_time_unix_nano, MAX_TIME_NS),
        end_ns=min(span.end_time_unix_nano, MAX_TIME_NS),
        attributes=_attributes(span.attributes),
        events=[Event(e.name, min(e.time_unix_nano, MAX_TIME_NS), _attributes(e.attributes)) for e in events]
        if events
        else [],
        failed=status.code == _ERROR,
        status_message=status.message,
        dropped_attributes=bool(span.dropped_attributes_count),
        scope=scope,
        resource=resource,
    )


def _attributes(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # Most values are text or counts, and asking for them directly saves a call. A slice is faster than iterating.
    return {pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs[:]}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value" | "double_value":
            return getattr(value, kind)
        case "array_value":
            return [_value(item) for item in value.array_value.values[:]]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


@cache
def _type_with_bytes_for_text(descriptor: Any) -> Any:
    pool, added = descriptor_pool.DescriptorPool(), set()

    def loosen(message_types: Any) -> None:
        for message_type in message_types:
            loosen(message_type.nested_type)
            for field in message_type.field:
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES

    def add(file: Any) -> None:
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            loosen(copy.message_type)
            pool.Add(copy)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))


def _mend(message: Any, descriptor: Any) -> None:
    for loose_field, value in message.ListFields():
        field = descriptor.fields_by_number[loose_field.number]
        if field.type == field.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                _mend(item, field.message_type)
        elif field.type == field.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, _utf8(value))
        elif field.type == field.TYPE_STRING:
            value[:] = [_utf8(item) for item in value]


def _utf8(raw: bytes) -> bytes:
    def joined(match: re.Match[bytes]) -> bytes:
        units = match[0].decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass")
        return units.decode("utf-16", "replace").encode()

    return _SURROGATES.sub(joined, raw).decode("utf-8", "replace").encode()
