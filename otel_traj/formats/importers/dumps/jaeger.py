"""Jaeger's JSON, as its page downloads it and its query API answers."""

import re
from collections.abc import Iterator
from typing import Any

from otel_traj.dialects import values
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Request, Source, placed_values
from otel_traj.formats.importers.dumps import records
from otel_traj.formats.importers.dumps.records import Fields
from otel_traj.otlp import Event, Span
from otel_traj.otlp.span import MAX_TIME_NS
from otel_traj.providers.values import mapping, objects

# All traces are one JSON value, which may be too large for a sample.
_OPENING = re.compile(r'\s*\{\s*"data"\s*:\s*\[\s*\{\s*"traceID"')


def detect(source: Source) -> bool:
    return bool(_OPENING.match(source.head_text)) or any(map(_traces, source.samples))


def read(source: Source) -> Iterator[Request | Fault]:
    return records.requests(placed_values(source), _spans, _read_span)


def _traces(record: Fields) -> list[Fields]:
    return [trace for trace in objects(record.get("data")) or [record] if "traceID" in trace and "spans" in trace]


def _spans(record: Fields) -> Iterator[Fields]:
    if not (traces := _traces(record)) and record.get("data") != []:
        raise InvalidInputError("not a trace of Jaeger's, which has traceID and spans.")
    for trace in traces:
        for span in objects(trace["spans"]):
            process = span.get("process") or mapping(trace.get("processes")).get(str(span.get("processID")))
            yield {"traceID": trace["traceID"], **span, "process": mapping(process)}


def _read_span(span: Fields) -> Span:
    tags, process = _tags(span.get("tags")), span["process"]
    # OpenTelemetry's links are references too, of the other type.
    parents = [
        found.get("spanID") for found in objects(span.get("references")) if found.get("refType") != "FOLLOWS_FROM"
    ]
    parent_id = records.parent_id(parents[0] if parents else span.get("parentSpanID"))
    start_ns = records.start_ns(span.get("startTime"), "startTime")
    duration_us = spellings.number(span.get("duration"), "duration") or 0
    return Span(
        trace_id=records.trace_id(span["traceID"]),
        span_id=records.span_id(span.get("spanID")),
        parent_id=parent_id,
        parent_is_remote=bool(parent_id) and records.is_called_remotely(tags.get("span.kind")),
        name=values.label(span.get("operationName")) or "",
        start_ns=start_ns,
        end_ns=min(start_ns + int(max(duration_us, 0)) * 1000, MAX_TIME_NS),
        attributes=tags,
        events=[_read_event(log) for log in objects(span.get("logs"))],
        failed=tags.get("otel.status_code") == "ERROR" or values.flag(tags.get("error")),
        status_message=values.text(tags.get("otel.status_description")) or "",
        dropped_attributes=bool(values.count(tags.get("otel.dropped_attributes_count"))),
        scope=values.label(values.first(tags, "otel.scope.name", "otel.library.name")) or "",
        resource=_tags(process.get("tags")) | {"service.name": process.get("serviceName")},
    )


def _read_event(log: Fields) -> Event:
    fields = _tags(log.get("fields"))
    name = values.label(fields.pop("event", None)) or ""
    return Event(name, records.time_ns(log.get("timestamp"), "timestamp"), fields)


def _tags(pairs: Any) -> Fields:
    return {str(pair.get("key")): pair.get("value") for pair in objects(pairs)}
