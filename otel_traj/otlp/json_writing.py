"""Plain spans and log records in OTLP's JSON encoding. Reading them back gives the same ones."""

import math
from typing import Any

from otel_traj import jsontext
from otel_traj.otlp.span import LogRecord, Span

_PARENT_IS_REMOTE = 0x300
_ERROR = 2


def write_json_traces(spans: list[Span]) -> bytes:
    return _request("resourceSpans", "scopeSpans", "spans", [(span, _span(span)) for span in spans])


def write_json_logs(records: list[LogRecord]) -> bytes:
    return _request("resourceLogs", "scopeLogs", "logRecords", [(record, _log_record(record)) for record in records])


def _request(resources: str, scopes: str, records: str, items: list[tuple[Any, dict[str, Any]]]) -> bytes:
    """Only neighbours share a group, since the order of log records can matter."""
    groups: list[dict[str, Any]] = []
    origin = None
    for item, written in items:
        if origin != (origin := (item.scope, item.resource)):
            scope = {"scope": {"name": item.scope}, records: []}
            groups.append({"resource": {"attributes": _attributes(item.resource)}, scopes: [scope]})
        groups[-1][scopes][0][records].append(written)
    return jsontext.dumps({resources: groups})


def _span(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id or "",
        "flags": _PARENT_IS_REMOTE if span.parent_is_remote else 0,
        "name": span.name,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": _attributes(span.attributes),
        "droppedAttributesCount": int(span.dropped_attributes),
        "events": [
            {"name": event.name, "timeUnixNano": str(event.time_ns), "attributes": _attributes(event.attributes)}
            for event in span.events
        ],
        "status": {"code": _ERROR if span.failed else 0, "message": span.status_message},
    } | ({"kind": span.kind} if span.kind else {})


def _log_record(record: LogRecord) -> dict[str, Any]:
    return {
        "traceId": record.trace_id,
        "spanId": record.span_id,
        "eventName": record.name,
        "timeUnixNano": str(record.time_ns),
        "body": _value(record.body),
        "attributes": _attributes(record.attributes),
    }


def _attributes(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        spelled = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return {"doubleValue": value if math.isfinite(value) else spelled}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _attributes(value)}}
    return {} if value is None else {"arrayValue": {"values": [_value(item) for item in value]}}
