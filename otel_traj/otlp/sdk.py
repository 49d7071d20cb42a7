"""Finished spans of the Python SDK, read as if they had travelled over OTLP."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from otel_traj.jsontext import valid_text
from otel_traj.otlp.span import Batch, Event, Span

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


def read_sdk_spans(spans: Iterable["ReadableSpan"]) -> Batch:
    return Batch([_span(span) for span in spans])


def _span(span: "ReadableSpan") -> Span:
    context, parent, scope = span.context, span.parent, span.instrumentation_scope
    parent = parent if parent and parent.span_id else None
    return Span(
        trace_id=f"{context.trace_id if context else 0:032x}",
        span_id=f"{context.span_id if context else 0:016x}",
        parent_id=f"{parent.span_id:016x}" if parent else None,
        parent_is_remote=bool(parent and parent.is_remote),
        name=valid_text(span.name),
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=_attributes(span.attributes),
        events=[Event(valid_text(event.name), event.timestamp, _attributes(event.attributes)) for event in span.events],
        failed=not span.status.is_ok,
        status_message=valid_text(span.status.description or ""),
        dropped_attributes=bool(span.dropped_attributes),
        scope=valid_text(scope.name or "") if scope else "",
        resource=_attributes(span.resource.attributes),
    )


def _attributes(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {valid_text(key): _value(value) for key, value in (attributes or {}).items()}


def _value(value: Any) -> Any:
    if isinstance(value, str):
        return valid_text(str.__str__(value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return _attributes(value)
    if isinstance(value, Sequence):
        return [_value(item) for item in value]
    return value
