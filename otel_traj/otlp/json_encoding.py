"""OTLP in its JSON encoding, and the variants in tools' dumps: base64 ids, enum names, snake_case and older names.

A request gives the same batch as it does in protobuf.
"""

import base64
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError
from otel_traj.otlp.bounds import check_record_count
from otel_traj.otlp.span import BAD_IDS, MAX_TIME_NS, Batch, Event, LogRecord, Signal, Span

_PARENT_IS_REMOTE = 0x200
_ERROR = (2, "2", "STATUS_CODE_ERROR", "ERROR", "Error")
_HEX = re.compile("(?:0x)?((?:[0-9a-fA-F]{2})*)")
_ROOTS: dict[str, Signal] = {"resourceSpans": "traces", "resourceLogs": "logs", "resourceMetrics": "metrics"}
_OLDER_NAMES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibraryLogs": "scopeLogs",
    "instrumentationLibrary": "scope",
    "logs": "logRecords",
}
_MAX_BARE_DEPTH = 32
_MALFORMED = (TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def read_json(body: bytes, signal: Signal, *, bounded: bool = False) -> Batch:
    """The body of one export request of this signal. If `bounded`, too many records raise TooLargeError."""
    try:
        request = jsontext.loads(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except ValueError as error:
        raise InvalidInputError(f"This is not JSON ({error}). Check its Content-Type and compression.") from None
    if not isinstance(request, dict):
        raise InvalidInputError("An OTLP request in JSON is one object. Send each request by itself.")
    if (found := signals_in(request)) and signal not in found:
        raise InvalidInputError(f"This request holds {found[0]}, not {signal}. Send it to /v1/{found[0]}.")
    if bounded:
        _count_entries(_request_fields(request))
    return read_json_request(request, [signal])


def _count_entries(request: dict[str, Any]) -> None:
    count, level = 0, [request]
    for names in (("resourceSpans", "resourceLogs"), ("scopeSpans", "scopeLogs"), ("spans", "logRecords")):
        members = (member for entry in level if isinstance(entry, dict) for member in entry.items())
        arrays = [value for key, value in members if isinstance(value, list) and _name(key) in names]
        check_record_count(count := count + sum(map(len, arrays)))
        level = [entry for array in arrays for entry in array]


def signals_in(value: Any) -> list[Signal]:
    """Empty for JSON that is no OTLP request."""
    return [_ROOTS[name] for name in _request_fields(value) if name in _ROOTS] if isinstance(value, dict) else []


def read_json_request(request: dict[str, Any], signals: list[Signal]) -> Batch:
    batch, fields = Batch(), _request_fields(request)
    if "traces" in signals:
        for item, scope, resource in _records(batch, fields, "resourceSpans", "scopeSpans", "spans"):
            try:
                span = _span(_fields(item), scope, resource)
            except _MALFORMED:
                batch.reject("A span has a field of the wrong type for OTLP/JSON.")
                continue
            if span.trace_id and span.span_id:
                batch.spans.append(span)
            else:
                batch.reject(BAD_IDS)
    if "logs" in signals:
        for item, scope, resource in _records(batch, fields, "resourceLogs", "scopeLogs", "logRecords"):
            try:
                batch.logs.append(_log_record(_fields(item), scope, resource))
            except _MALFORMED:
                batch.reject("A log record has a field of the wrong type for OTLP/JSON.")
    return batch


def _request_fields(request: dict[str, Any]) -> dict[str, Any]:
    # Tempo's and Jaeger's query APIs put the request in an envelope.
    inner = request.get("trace") or request.get("result")
    return _fields(inner if isinstance(inner, dict) else request)


def _records(
    batch: Batch, request: dict[str, Any], resources: str, scopes: str, records: str
) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    """Each record with its scope's name and its resource's attributes."""
    if not isinstance(groups := request.get(resources, []), list):
        raise InvalidInputError(f"{resources} must be an array, as OTLP/JSON defines it.")
    for group in groups:
        try:
            of_resource = _fields(group)
            resource = _attributes(of_resource.get("resource", {}).get("attributes"))
            scope_groups = _array(of_resource.get(scopes))
        except _MALFORMED:
            batch.reject(f"An entry of {resources} has a field of the wrong type for OTLP/JSON.")
            continue
        for scope_group in scope_groups:
            try:
                of_scope = _fields(scope_group)
                scope, items = _text(of_scope.get("scope", {}).get("name")), _array(of_scope.get(records))
            except _MALFORMED:
                batch.reject(f"An entry of {scopes} has a field of the wrong type for OTLP/JSON.")
                continue
            yield from ((item, scope, resource) for item in items)


def _span(span: dict[str, Any], scope: str, resource: dict[str, Any]) -> Span:
    parent, status = _bytes_of_id(span.get("parentSpanId", "")), span.get("status", {})
    return Span(
        trace_id=_id(span.get("traceId"), 16),
        span_id=_id(span.get("spanId"), 8),
        parent_id=parent.hex() if any(parent) else None,
        parent_is_remote=any(parent) and bool(_integer(span.get("flags", 0)) & _PARENT_IS_REMOTE),
        name=_text(span.get("name")),
        start_ns=_time_ns(span.get("startTimeUnixNano")),
        end_ns=_time_ns(span.get("endTimeUnixNano")),
        attributes=_attributes(span.get("attributes")),
        events=[
            Event(_text(event.get("name")), _time_ns(event.get("timeUnixNano")), _attributes(event.get("attributes")))
            for event in map(_fields, _array(span.get("events")))
        ],
        failed=status.get("code") in _ERROR,
        status_message=_text(status.get("message")),
        dropped_attributes=bool(_integer(span.get("droppedAttributesCount", 0))),
        scope=scope,
        resource=resource,
    )


def _log_record(record: dict[str, Any], scope: str, resource: dict[str, Any]) -> LogRecord:
    attributes = _attributes(record.get("attributes"))
    trace_id, span_id = _id(record.get("traceId"), 16), _id(record.get("spanId"), 8)
    return LogRecord(
        trace_id=span_id and trace_id,
        span_id=trace_id and span_id,
        name=_text(record.get("eventName")) or str(attributes.get("event.name") or ""),
        time_ns=_time_ns(record.get("timeUnixNano")) or _time_ns(record.get("observedTimeUnixNano")),
        body=_value(record.get("body")),
        attributes=attributes,
        scope=scope,
        resource=resource,
    )


def _fields(message: Any) -> dict[str, Any]:
    """A message's members under today's names. Null stands for a member's default."""
    return {_name(key): value for key, value in message.items() if value is not None}


@lru_cache(maxsize=256)
def _name(key: str) -> str:
    name = re.sub("_([a-z])", lambda match: match[1].upper(), key)
    return _OLDER_NAMES.get(name, name)


def _array(value: Any) -> list[Any]:
    if not isinstance(value, list | None):
        raise TypeError
    return [item for item in value or () if item is not None]


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else jsontext.as_text(value)


def _id(value: Any, size: int) -> str:
    """Empty if this is not an id of `size` bytes."""
    try:
        raw = _bytes_of_id(value)
    except _MALFORMED:
        return ""
    return raw.hex() if len(raw) == size and any(raw) else ""


def _bytes_of_id(text: str) -> bytes:
    # An id in base64 ends in "=", so it cannot be taken for hex.
    match = _HEX.fullmatch(text)
    return bytes.fromhex(match[1]) if match else _from_base64(text)


def _from_base64(text: str) -> bytes:
    bare = text.rstrip("=")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)


def _integer(value: Any) -> int:
    if isinstance(value, dict):  # How JavaScript's protobuf libraries hold 64 bits.
        return int(value.get("high", 0)) << 32 | int(value.get("low", 0)) & 0xFFFF_FFFF
    if isinstance(value, int) or (isinstance(value, str) and value.isdigit()):
        return int(value)
    exact = Decimal(str(value))
    if exact.adjusted() > 19 or exact != int(exact):
        raise ValueError
    return int(exact)


def _time_ns(value: Any) -> int:
    return max(0, min(_integer(value or 0), MAX_TIME_NS))


def _int64(value: Any) -> int:
    if not -(2**63) <= (number := _integer(value)) < 2**63:
        raise ValueError
    return number


def _attributes(pairs: Any) -> dict[str, Any]:
    return {_text(pair.get("key")): _value(pair.get("value")) for pair in _array(pairs)}


def _value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value if _fits_otlp(value) else _text(value)
    if type(text := value.get("stringValue")) is str:
        return text
    for kind, content in value.items():
        if content is not None and (read := _VALUES.get(_name(kind))):
            try:
                return read(content)
            except (ValueError, ArithmeticError):
                # JavaScript senders call 1e30 an integer. Such a value is kept as it was written.
                return _text(content)
    return None


def _fits_otlp(bare: Any) -> bool:
    """Whether a value without its wrapper is within OTLP's depth and 64-bit integers. If not, it is kept as text."""
    level = [bare]
    for _ in range(_MAX_BARE_DEPTH):
        if any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in level):
            return False
        if not (containers := [item for item in level if isinstance(item, dict | list)]):
            return True
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return False


_VALUES: dict[str, Callable[[Any], Any]] = {
    "stringValue": _text,
    "intValue": _int64,
    "doubleValue": float,
    "boolValue": lambda flag: flag in (True, "true", "True"),
    "bytesValue": lambda text: base64.b64encode(_from_base64(_text(text))).decode(),
    "arrayValue": lambda array: [_value(item) for item in array.get("values") or ()],
    "kvlistValue": lambda pairs: _attributes(pairs.get("values")),
}
