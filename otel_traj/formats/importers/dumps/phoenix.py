"""Phoenix's spans: as its API lists them, and its dataframe as pandas writes it in JSON or CSV."""

from collections.abc import Iterator
from typing import Any

from otel_traj.dialects import values
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.sources import Fault, Request, Source
from otel_traj.formats.importers.dumps import console, records
from otel_traj.formats.importers.dumps.records import Fields
from otel_traj.otlp import Span
from otel_traj.providers.values import items, mapping, objects

_SPAN_ID, _TRACE_ID, _KIND = "context.span_id", "context.trace_id", "openinference.span.kind"
_KINDS = (
    "LLM",
    "AGENT",
    "CHAIN",
    "TOOL",
    "RETRIEVER",
    "RERANKER",
    "EMBEDDING",
    "GUARDRAIL",
    "EVALUATOR",
    "PROMPT",
    "UNKNOWN",
)
# Phoenix nests attributes by the dots in their names. These were JSON text, and are objects in their own right.
_OBJECTS = ("document.metadata", "invocation_parameters", "json_schema", "tool.parameters", "prompt_template.variables")
# In a table, these are text even where they read like a Python object.
_TEXTS = (".value", ".template", ".description")


def detect(source: Source) -> bool:
    return _TRACE_ID in records.columns(source) or any(map(_rows, source.samples))


def read(source: Source) -> Iterator[Request | Fault]:
    is_table = _TRACE_ID in records.columns(source)
    return records.requests(records.records(source), _cells if is_table else _spans, _read_span)


def _rows(record: Fields) -> list[Fields]:
    """A record is one span, a page of them, or a whole dataframe in one of pandas's layouts."""
    if isinstance(record.get(_TRACE_ID), dict):
        return [{name: mapping(cells).get(key) for name, cells in record.items()} for key in record[_TRACE_ID]]
    if _TRACE_ID in (names := items(record.get("columns"))):
        return [dict(zip(map(str, names), items(cells), strict=False)) for cells in items(record.get("data"))]
    rows = objects(record.get("data")) or objects(record.get("spans")) or [record]
    return [
        row for row in rows if _TRACE_ID in row or ("span_kind" in row and "span_id" in mapping(row.get("context")))
    ]


def _spans(record: Fields) -> list[Fields]:
    if not (rows := _rows(record)) and record.get("data") != []:
        raise InvalidInputError("not a span of Phoenix's, which has context and span_kind.")
    return rows


def _cells(row: Fields) -> list[Fields]:
    """Pandas writes a list or an object as Python prints it."""
    printed = (name for name, cell in row.items() if cell.startswith(("[{'", "{'", "['")) and not name.endswith(_TEXTS))
    return [row | {name: values.literal(row[name]) for name in printed}]


def _read_span(row: Fields) -> Span:
    given = {name.removeprefix("attributes."): cell for name, cell in row.items() if name.startswith("attributes.")}
    attributes = dict(_flattened("", given | values.json_object(row.get("attributes"))))
    if metadata := {k.removeprefix("metadata."): v for k, v in attributes.items() if k.startswith("metadata.")}:
        attributes.setdefault("metadata", metadata)
    # LiteLLM sends these one by one.
    attributes = {f"metadata.{key}": item for key, item in mapping(attributes.get("metadata")).items()} | attributes
    if row.get("span_kind") not in (None, "UNKNOWN"):
        attributes.setdefault(_KIND, row["span_kind"])
    kind = str(attributes.get(_KIND, "UNKNOWN"))
    if kind.upper() not in _KINDS and any(name.startswith("llm.output_messages") for name in attributes):
        raise InvalidInputError(f"a span with a model's reply has the kind {kind!r:.40}. Write LLM.")
    context = row.get("context") or {"trace_id": row.get(_TRACE_ID), "span_id": row.get(_SPAN_ID)}
    return console.read_span(row | {"context": context, "attributes": attributes})


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and name != "metadata" and not name.endswith(_OBJECTS):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}" if name else str(key), item)
    elif value is not None:
        yield name, value
