"""Spans as plain objects: what the console exporters of Python and JavaScript print, and dumps in a like shape."""

import json
import re
from collections.abc import Iterator
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.scopes import likely_scope
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Request, Source
from otel_traj.formats.importers.dumps import records
from otel_traj.formats.importers.dumps.records import Fields
from otel_traj.otlp import Event, LogRecord, Span
from otel_traj.providers.values import mapping, objects

_PRINTED_SPAN = re.compile(r'\n {4}"context": \{\s*\n {8}"trace_id": "0x')
_OPENING = r'\{\s*\n {4}"(name|body)"'

_COLOUR = re.compile(r"\x1b\[\d+m")
_NODE_OPENING = re.compile(r"^\{[ \t]*\n  (resource|traceId): ", re.MULTILINE)
_NODE_IDS = re.compile(r"^  traceId: (\x1b\[\d+m)?'[0-9a-f]{32}'", re.MULTILINE)
# Inside a record every line is indented, and no string holds a line break.
_NODE_RECORD = re.compile(_NODE_OPENING.pattern + r".*\n(?:  .*\n)*+\}?", re.MULTILINE)
_QUOTED = "|".join(rf"{mark}(?:[^{mark}\\\n]++|\\.)*+{mark}" for mark in "'\"`")
_NODE_TOKEN = re.compile(
    rf"""(?P<text>(?:{_QUOTED})(?:\s+\+\s+(?:{_QUOTED}))*+)
    |(?P<cut>,?\s*\.{{3}}\ \d+\ more\ \w+)|(?P<hidden>\[(?:Object|Array)\])
    |\[Object:\ null\ prototype\]|\b[A-Z]\w*\ (?=\{{)|(?P<key>\b[A-Za-z_]\w*(?=:))|(?P<undefined>\bundefined\b)""",
    re.VERBOSE,
)
_NODE_ESCAPE = re.compile(r"\\(?:x(\w\w)|u(\w{4})|(.))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_NODE_KINDS = {1: "server", 4: "consumer"}


def detect(source: Source) -> bool:
    rows = (row for sample in source.samples for row in objects(sample.get("spans"))[:1] or [sample])
    # The first span may follow much other output.
    return any(map(_is_span, rows)) or bool(_PRINTED_SPAN.search(source.head_text))


def read(source: Source) -> Iterator[Request | Fault]:
    """The program's own output may stand between the records."""
    found = json_values(source.text(), opening=_OPENING)
    kept = ((line, value) for line, value in found if not isinstance(value, Broken) or '_id"' in value.text)
    return records.requests(((f"{source.place}:{line}", value) for line, value in kept), _rows, _read_row)


def is_from_node(source: Source) -> bool:
    return "\n  traceId: " in source.head_text and bool(_NODE_IDS.search(source.head_text))


def read_from_node(source: Source) -> Iterator[Request | Fault]:
    return records.requests(_node_records(source), _rows, _read_row)


def read_span(row: Fields) -> Span:
    ids, status = mapping(row.get("context")) or row, mapping(row.get("status")) or row
    parent = mapping(row.get("parent")) or row
    parent_id = records.parent_id(
        values.first(row, "parent_id", "parent_span_id") if parent is row else parent.get("span_id")
    )
    attributes, name = values.json_object(row.get("attributes")), values.label(row.get("name")) or ""
    scope = mapping(values.first(row, "instrumentation_scope", "scope")).get("name")
    return Span(
        trace_id=records.trace_id(ids.get("trace_id")),
        span_id=records.span_id(ids.get("span_id")),
        parent_id=parent_id,
        parent_is_remote=bool(parent_id) and records.is_called_remotely(row.get("kind")),
        name=name,
        start_ns=records.start_ns(row.get("start_time"), "start_time"),
        end_ns=records.time_ns(row.get("end_time"), "end_time"),
        attributes=attributes,
        events=[_read_event(event) for event in objects(row.get("events"))],
        failed=str(values.first(status, "status_code", "code")).upper().endswith(("ERROR", "2")),
        status_message=values.text(values.first(status, "description", "message", "status_message")) or "",
        dropped_attributes=bool(row.get("dropped_attributes")),
        scope=values.label(scope) or likely_scope(name, attributes),
        resource=_resource(row),
    )


def _is_span(row: Fields) -> bool:
    ids = mapping(row.get("context")) or row
    has_fields = (
        ids.keys() >= {"trace_id", "span_id"} and "attributes" in row and (ids is not row or "start_time" in row)
    )
    # A chat log may note the span that it was made in.
    return has_fields and "messages" not in row


def _rows(record: Fields) -> list[Fields]:
    rows = objects(record.get("spans")) or [record]
    return [row for row in rows if _is_span(row) or row.keys() >= {"body", "trace_id", "span_id"}]


def _read_row(row: Fields) -> Span | LogRecord:
    if _is_span(row):
        return read_span(row)
    attributes, span_id = mapping(row.get("attributes")), records.parent_id(row["span_id"])
    name = values.label(row.get("event_name") or attributes.get("event.name")) or ""
    return LogRecord(
        trace_id=records.trace_id(row["trace_id"]) if span_id else "",
        span_id=span_id or "",
        name=name,
        time_ns=records.time_ns(values.first(row, "timestamp", "observed_timestamp"), "timestamp"),
        body=row["body"],
        attributes=attributes,
        scope=values.label(mapping(row.get("scope")).get("name")) or likely_scope(name, attributes),
        resource=_resource(row),
    )


def _read_event(event: Fields) -> Event:
    time_ns = records.time_ns(event.get("timestamp"), "timestamp")
    return Event(values.label(event.get("name")) or "", time_ns, mapping(event.get("attributes")))


def _resource(row: Fields) -> Fields:
    resource = mapping(row.get("resource"))
    return mapping(resource.get("attributes", resource))


def _node_records(source: Source) -> Iterator[tuple[str, Any]]:
    text = _COLOUR.sub("", "".join(source.text()))
    line, position = 1, 0
    for found in _NODE_RECORD.finditer(text):
        line, position = line + text.count("\n", position, found.start()), found.start()
        if "\n  traceId: " not in found[0]:
            continue
        try:
            yield f"{source.place}:{line}", _in_pythons_words(_parse_inspected(found[0]))
        except ValueError:
            yield f"{source.place}:{line}", Fault("cut short, or not as the console exporter prints a span.")


def _parse_inspected(text: str) -> Fields:
    """Node prints JavaScript, and cuts long strings, long arrays and deep objects, which makes a gap."""
    lost = []

    def as_json(token: re.Match[str]) -> str:
        if token["text"]:
            pieces = (piece[1:-1] for piece in re.findall(_QUOTED, token["text"]))
            return json.dumps(_NODE_ESCAPE.sub(_unescaped, "".join(pieces)))
        if token["cut"] or token["hidden"]:
            lost.append(token[0])
        return f'"{token["key"]}"' if token["key"] else "null" if token["hidden"] or token["undefined"] else ""

    return mapping(jsontext.loads(_NODE_TOKEN.sub(as_json, text))) | {"dropped_attributes": bool(lost)}


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(code, 16)) if (code := escape[1] or escape[2]) else _ESCAPED.get(escape[3], escape[3])


def _in_pythons_words(record: Fields) -> Fields:
    """Times are in microseconds, and an event's is a pair of seconds and nanoseconds."""
    get = record.get
    row = record | {"trace_id": get("traceId"), "scope": get("instrumentationScope"), "event_name": get("eventName")}
    if "id" not in record:
        return row | {"span_id": get("spanId")}
    start_us = values.number(get("timestamp")) or 0
    times = [values.typed(event.get("time"), tuple[int, int]) for event in objects(get("events"))]
    return row | {
        "span_id": get("id"),
        "parent_id": get("parentId") or mapping(get("parentSpanContext")).get("spanId"),
        "kind": _NODE_KINDS.get(values.count(get("kind")) or 0),
        "start_time": int(start_us) or None,
        "end_time": int(start_us + (values.number(get("duration")) or 0)) or None,
        "events": [
            event | {"timestamp": time and time[0] * 10**9 + time[1]}
            for event, time in zip(objects(get("events")), times, strict=True)
        ],
    }
