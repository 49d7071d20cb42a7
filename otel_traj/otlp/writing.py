"""Spans as an OTLP request in protobuf.

SDK spans are written in the agent's process. So this fills each span's message in place, where the SDK's encoder
copies a message for every attribute. Spans are encoded one by one, since allocating a whole batch doubles the cost.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_traj.jsontext import valid_text
from otel_traj.otlp.span import Span

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import SpanContext

_RESOURCE_SPANS = ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER
_SCOPE_SPANS = trace_pb2.ResourceSpans.SCOPE_SPANS_FIELD_NUMBER
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_PARENT_IS_LOCAL = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_PARENT_IS_REMOTE = _PARENT_IS_LOCAL | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def write_protobuf_traces(spans: Iterable["ReadableSpan"]) -> bytes:
    groups: dict[tuple[int, int], tuple[bytes, list[bytes]]] = {}
    for span in spans:
        resource, scope = span.resource, span.instrumentation_scope
        if (group := groups.get((id(resource), id(scope)))) is None:
            resource_spans, scope_spans = trace_pb2.ResourceSpans(), trace_pb2.ScopeSpans()
            _add_attributes(resource_spans.resource.attributes, resource.attributes)
            if scope:
                scope_spans.scope.name, scope_spans.scope.version = scope.name, scope.version or ""
            group = groups[id(resource), id(scope)] = (
                resource_spans.SerializeToString(),
                [scope_spans.SerializeToString()],
            )
        # Protobuf reads messages that follow each other as one.
        one = trace_pb2.ScopeSpans()
        _fill(one.spans.add(), span)
        group[1].append(one.SerializeToString())
    pieces: list[bytes] = []
    for encoded_resource, encoded_scope in groups.values():
        pieces += _nested(_RESOURCE_SPANS, [encoded_resource, *_nested(_SCOPE_SPANS, encoded_scope)])
    return b"".join(pieces)


def write_protobuf_spans(spans: list[Span]) -> bytes:
    request = ExportTraceServiceRequest()
    for (scope, resource), neighbours in groupby(spans, lambda span: (span.scope, span.resource)):
        resource_spans = request.resource_spans.add()
        _add_attributes(resource_spans.resource.attributes, resource)
        written: Any = resource_spans.scope_spans.add(scope={"name": scope}).spans
        for span in neighbours:
            message = written.add(
                trace_id=bytes.fromhex(span.trace_id),
                span_id=bytes.fromhex(span.span_id),
                parent_span_id=bytes.fromhex(span.parent_id or ""),
                flags=_PARENT_IS_REMOTE if span.parent_is_remote else 0,
                name=valid_text(span.name),
                kind=span.kind,
                start_time_unix_nano=span.start_ns,
                end_time_unix_nano=span.end_ns,
                dropped_attributes_count=int(span.dropped_attributes),
                status={"code": _ERROR if span.failed else 0, "message": valid_text(span.status_message)},
            )
            _add_attributes(message.attributes, span.attributes)
            for event in span.events:
                added = message.events.add(name=event.name, time_unix_nano=event.time_ns)
                _add_attributes(added.attributes, event.attributes)
    body: bytes = request.SerializeToString()
    return body


def _nested(field: int, pieces: list[bytes]) -> list[bytes]:
    """An encoded message as a field of another: its tag, its length in groups of seven bits, and itself."""
    head, size = [field << 3 | 2], sum(map(len, pieces))
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return [bytes([*head, size]), *pieces]


def _fill(message: trace_pb2.Span, span: "ReadableSpan") -> None:
    if span.context:
        _set_ids(message, span.context)
    if parent := span.parent:
        message.parent_span_id = parent.span_id.to_bytes(8)
    message.flags = _PARENT_IS_REMOTE if parent and parent.is_remote else _PARENT_IS_LOCAL
    message.name = valid_text(span.name)
    message.kind = span.kind.value + 1  # type: ignore[assignment]  # OTLP counts from "unspecified".
    message.start_time_unix_nano, message.end_time_unix_nano = span.start_time or 0, span.end_time or 0
    message.dropped_attributes_count = span.dropped_attributes
    message.status.code = span.status.status_code.value  # type: ignore[assignment]
    message.status.message = valid_text(span.status.description or "")
    # The SDK's mapping costs a Python call for each value that is read, and its copy is a dict.
    attributes: Any = span.attributes
    _add_attributes(message.attributes, attributes and attributes.copy())
    for event in span.events:
        added = message.events.add(name=valid_text(event.name), time_unix_nano=event.timestamp)
        _add_attributes(added.attributes, event.attributes)
    for link in span.links:
        _set_ids(linked := message.links.add(), link.context)
        _add_attributes(linked.attributes, link.attributes)


def _set_ids(message: trace_pb2.Span | trace_pb2.Span.Link, context: "SpanContext") -> None:
    message.trace_id, message.span_id = context.trace_id.to_bytes(16), context.span_id.to_bytes(8)


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        pair = pairs.add()
        try:
            pair.key = key
            if type(value) is str:
                pair.value.string_value = value
            else:
                _set_value(pair.value, value)
        except ValueError:  # A lone surrogate, or an integer beyond 64 bits.
            pair.key, pair.value.string_value = valid_text(key), valid_text(str(value))


def _set_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, str):
        target.string_value = valid_text(value)
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _add_attributes(target.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()
        for item in value:
            _set_value(target.array_value.values.add(), item)
