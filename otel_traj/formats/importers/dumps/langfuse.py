"""Langfuse's exports: a trace as its page downloads it, and rows of traces, observations and scores.

Of a span that came by OpenTelemetry, Langfuse keeps the attributes in `metadata` and moves the content to `input` and
`output`. That span is put together again for its own dialect. Any other becomes a span of Langfuse's SDKs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from otel_traj import jsontext
from otel_traj.dialects import names, values
from otel_traj.dialects.vendors import langfuse_stored
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.sources import Fault, FileSet, Request, Source
from otel_traj.formats.importers.dumps import records
from otel_traj.formats.importers.dumps.records import Fields
from otel_traj.otlp import Batch, Span
from otel_traj.providers.values import mapping, objects

_CAPITAL = re.compile("[A-Z]")
_OF_AN_OBSERVATION = {"parent_observation_id", "usage_details", "model_parameters", "project_id", "level"}
_OF_A_TRACE = {"html_path", "bookmarked", "project_id"}
_NOT_NUMBERS = ("CATEGORICAL", "CORRECTION", "TEXT")


class _Row(NamedTuple):
    """An observation, with what is known of its trace."""

    fields: Fields
    trace: Fields
    has_children: bool


_traces_by_file_set: WeakKeyDictionary[FileSet, dict[str, Fields]] = WeakKeyDictionary()


def detect(source: Source) -> bool:
    header = dict.fromkeys(records.columns(source))
    return any(_kind(row) for record in [header, *source.samples[:3]] for row in _unwrapped(record))


def read(source: Source) -> Iterator[Request | Fault]:
    yield from records.requests(records.records(source), partial(_rows, source.file_set), _read_span)
    # A file of traces or scores alone is not in vain, since the other files' observations take them in.
    if len(source.file_set.files) > 1:
        yield Request(source.place, Batch())


def _named(record: Fields) -> Fields:
    """The API spells its fields in camel case, and the scheduled exports and Python's SDK with underscores."""
    return {_CAPITAL.sub(lambda letter: f"_{letter[0].lower()}", key): value for key, value in record.items()}


def _unwrapped(record: Fields) -> Iterator[Fields]:
    """Beside a trace, the page's download lists its observations once more, with their content."""
    if isinstance(trace := record.get("trace"), dict) and "observations" in record:
        yield _named(trace | {"observations": record["observations"] or trace.get("observations")})
    elif "id" not in record and (rows := objects(values.first(record, "data", "observations", "traces"))):
        yield from map(_named, rows)
    elif "id" in record:
        yield _named(record)


def _kind(row: Fields) -> str | None:
    keys = row.keys()
    if keys >= {"id", "type", "trace_id", "start_time"} and keys & _OF_AN_OBSERVATION:
        return "observation"
    if keys >= {"id", "trace_id", "data_type", "source", "name"}:
        return "score"
    has_observations = any("startTime" in each or "start_time" in each for each in objects(row.get("observations"))[:1])
    is_listed = keys >= {"name", "session_id"} and keys & _OF_A_TRACE and "messages" not in row
    return "trace" if keys >= {"id", "timestamp"} and (has_observations or is_listed) else None


def _rows(file_set: FileSet, record: Fields) -> Iterator[_Row]:
    """A trace or a score in a row of its own is read with its observations."""
    rows = list(_unwrapped(record))
    if not all(map(_kind, rows)) or (not rows and record.get("data") != []):
        raise InvalidInputError("not a trace, an observation or a score of Langfuse's.")
    parents = {str(row.get("parent_observation_id")) for row in rows}
    for row in rows:
        if _kind(row) == "observation":
            apart = _traces_in(file_set).get(str(row["trace_id"]), {})
            yield _Row(row, _labels(row) | apart, str(row["id"]) in parents)
        elif observations := objects(row.get("observations")):
            yield from _rows_of_trace(row, [{"trace_id": row["id"], **_named(each)} for each in observations])


def _rows_of_trace(trace: Fields, observations: list[Fields]) -> Iterator[_Row]:
    known = _labels(trace) | {"trace_name": trace.get("name"), "scores": objects(trace.get("scores"))}
    if not any(each.get("input") for each in observations):
        known["task"] = _plain_text(trace.get("input"))
    parents = {str(each.get("parent_observation_id")) for each in observations}
    return (_Row(each, known, str(each.get("id")) in parents) for each in observations)


def _traces_in(file_set: FileSet) -> dict[str, Fields]:
    """The labels and scores of each trace, from the rows of traces and of scores among all the files."""
    if file_set in _traces_by_file_set:
        return _traces_by_file_set[file_set]
    traces: dict[str, Fields] = defaultdict(dict)
    for source in (Source.of_file(path) for path in file_set.files if path.is_file()):
        found = records.records(source) if detect(source) else ()
        for row in (row for _, record in found if isinstance(record, dict) for row in _unwrapped(record)):
            match _kind(row):
                case "trace":
                    traces[str(row["id"])] |= _labels(row | {"trace_name": row.get("name")})
                case "score":
                    score = {key: row.get(key) for key in ("name", "value", "data_type", "timestamp")}
                    traces[str(row["trace_id"])].setdefault("scores", []).append(score)
                case _:
                    break
    _traces_by_file_set[file_set] = traces
    return traces


def _labels(row: Fields) -> Fields:
    return {key: row[key] for key in ("session_id", "user_id", "tags", "trace_name") if row.get(key)}


def _plain_text(given: Any) -> str | None:
    """The page encodes a trace's input once more than an observation's."""
    if isinstance(given, str) and isinstance(inner := values.typed(f"[{given}]", tuple[str]), tuple):
        given = inner[0]
    return given if isinstance(jsontext.parsed(given), str) else None


def _read_span(row: _Row) -> Span:
    fields, trace = row.fields, row.trace
    metadata = values.json_object(fields.get("metadata"))
    start_ns = records.start_ns(fields.get("start_time"), "start time")
    parent = fields.get("parent_observation_id")
    span = Span(
        trace_id=records.trace_id(fields["trace_id"]),
        span_id=records.span_id(fields.get("id")),
        # Some exports make the trace itself the parent of its first observations.
        parent_id=None if parent == f"t-{fields['trace_id']}" else records.parent_id(parent),
        parent_is_remote=False,
        name=values.label(fields.get("name")) or "",
        start_ns=start_ns,
        end_ns=records.time_ns(fields.get("end_time"), "end time") or start_ns,
        attributes=values.json_object(metadata.get("attributes")),
        events=[],
        failed=fields.get("level") == "ERROR",
        status_message=values.text(fields.get("status_message")) or "",
        dropped_attributes=False,
        scope=values.label(mapping(metadata.get("scope")).get("name")) or "",
        resource=values.json_object(metadata.get("resourceAttributes")),
    )
    langfuse_stored.restore(span, fields, metadata, has_children=row.has_children)
    service = values.label(span.resource.get("service.name")) or "unknown_service"
    if service.startswith("unknown_service") and (name := trace.get("trace_name")):
        span.resource["service.name"] = name
    labels = {
        "session.id": trace.get("session_id"),
        names.USER_ID: trace.get("user_id"),
        names.TAGS: values.labels(trace.get("tags")),
        names.TASK: trace.get("task"),
    }
    span.attributes |= {name: value for name, value in labels.items() if value}
    # A score may be one of toxicity as well as of success, so none is taken for the reward.
    scores = [] if span.parent_id else map(_named, trace.get("scores", []))
    for score in sorted(scores, key=lambda score: str(score.get("timestamp"))):
        if score.get("data_type") not in _NOT_NUMBERS:
            span.attributes[f"{names.METRIC_PREFIX}{score.get('name')}"] = score.get("value")
    return span
