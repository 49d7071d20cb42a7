"""What the readers of dumps share: records in JSON or CSV, ids and times in any spelling, and batches of spans."""

import csv
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar

from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import Broken
from otel_traj.formats.files.sources import Fault, Request, Source, placed_values
from otel_traj.otlp import Batch, LogRecord, Span
from otel_traj.otlp.span import MAX_TIME_NS

Fields = dict[str, Any]

_Row = TypeVar("_Row")

_BATCH_SIZE = 256
_HEX = re.compile("(?:0x)?([0-9a-f]+)")
_HEADER = re.compile(r'[\w.", ;\t-]+(?=\n)')
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_CELL_CHARS = 2**31 - 1


def columns(source: Source) -> list[str]:
    """The names in the first line, if the file may be a table."""
    header = _HEADER.match(source.head_text)
    return [name.strip('" ') for name in re.split(r"[,;\t]", header[0])] if header else []


def records(source: Source) -> Iterator[tuple[str, Any]]:
    """Each JSON object or each row of a table, with its place. An empty cell is left out."""
    if len(columns(source)) < 2:
        yield from placed_values(source)
        return
    csv.field_size_limit(_MAX_CELL_CHARS)
    header = source.head_text.partition("\n")[0]
    delimiter = max(",;\t", key=header.count)
    reader = csv.reader(_lines(source.text()), delimiter=delimiter, skipinitialspace=f"{delimiter} " in header)
    names, line = [name.strip() for name in next(reader)], 2
    for cells in reader:
        is_blank = not any(map(str.strip, cells))
        if len(cells) == len(names) and not is_blank:
            yield f"{source.place}:{line}", {name: cell for name, cell in zip(names, cells, strict=True) if cell}
        elif not is_blank:
            yield f"{source.place}:{line}", Fault(f"{len(cells)} cells, where the first line has {len(names)}.")
        line = reader.line_num + 1


def requests(
    given: Iterable[tuple[str, Any]],
    rows_of: Callable[[Fields], Iterable[_Row]],
    read: Callable[[_Row], Span | LogRecord],
) -> Iterator[Request | Fault]:
    """`rows_of` splits a record into what `read` makes one span of, so that a bad span costs no other."""
    batch, start = Batch(), ""
    for place, record in given:
        if isinstance(record, Broken):
            yield Fault(f"{place}: broken JSON ({record.reason}).")
            continue
        if isinstance(record, Fault):
            yield Fault(f"{place}: {record.message}")
            continue
        try:
            rows = list(rows_of(record))
        except InvalidInputError as error:
            yield Fault(f"{place}: {error}")
            continue
        for number, row in enumerate(rows, 1):
            try:
                found = read(row)
            except InvalidInputError as error:
                yield Fault(f"{place}, span {number}: {error}" if len(rows) > 1 else f"{place}: {error}")
                continue
            start = start or place
            if isinstance(found, Span):
                batch.spans.append(found)
            else:
                batch.logs.append(found)
            if len(batch.spans) + len(batch.logs) >= _BATCH_SIZE:
                yield Request(start, batch)
                batch, start = Batch(), ""
    if start:
        yield Request(start, batch)


def trace_id(value: Any) -> str:
    if found := _hex_id(value, 32):
        return found
    raise InvalidInputError("a span has no trace id. Export it with that field.")


def span_id(value: Any) -> str:
    if found := _hex_id(value, 16):
        return found
    raise InvalidInputError("a span has no id. Export it with that field.")


def parent_id(value: Any) -> str | None:
    return _hex_id(value, 16)


def time_ns(value: Any, name: str) -> int:
    """0 for a missing one."""
    text = spellings.time(value, name)
    return max(0, min(spellings.epoch_ns(datetime.fromisoformat(text)), MAX_TIME_NS)) if text else 0


def start_ns(value: Any, name: str) -> int:
    if found := time_ns(value, name):
        return found
    raise InvalidInputError(f"a span has no {name}, which orders the calls. Export it with that field.")


def is_called_remotely(kind: Any) -> bool:
    """Dumps do not say whether a parent is in another process. A server's or a consumer's is."""
    return str(kind).lower().endswith(("server", "consumer"))


def _hex_id(value: Any, digits: int) -> str | None:
    """An OpenTelemetry id is kept, so that a run is the same as by OTLP. Any other is hashed."""
    text = (f"{value:x}" if type(value) is int else str(value or "")).strip()
    found = _HEX.fullmatch(text.lower().replace("-", ""))
    if not text or (found and not found[1].strip("0")):
        return None
    if found and len(found[1]) <= digits:
        return found[1].zfill(digits)
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    unfinished = ""
    for block in blocks:
        lines = _LINE.findall(unfinished + block)
        unfinished = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        yield from lines
    yield unfinished
