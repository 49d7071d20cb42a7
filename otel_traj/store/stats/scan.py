"""Reads the selected runs' numbers in one pass. Postgres packs them, since sorting them there takes far longer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from psycopg import Connection

from otel_traj.store.calls import MODEL_CALL, TOOL_CALL
from otel_traj.store.database import Database
from otel_traj.store.filters import Filters
from otel_traj.store.stats.arrays import Array, total

# Bounds the memory that a request takes.
MAX_RUNS_WITH_CALLS = 250_000

MEASURES = ("outcome_score", "reward", "input_tokens", "output_tokens", "step_count", "duration_ns", "cost_usd")

_RECENT = "(%(calls_after)s::timestamptz IS NULL OR t.created_at > %(calls_after)s)"

# A few megabytes of the table at a time: Postgres then uses the same memory again, and sends while it reads on.
_STRETCH_PAGES = 256
# Each stretch sends a row for each agent. With more than these, that costs more than stretches save.
_MAX_AGENTS_IN_STRETCHES = 250
_STRETCHES = f"""generate_series(
    0, pg_relation_size('otel_traj.trajectories') / current_setting('block_size')::int, {_STRETCH_PAGES}) page"""
_IN_STRETCH = f"t.ctid >= ('(' || page || ',0)')::tid AND t.ctid < ('(' || page + {_STRETCH_PAGES} || ',0)')::tid"

_SPLIT_BYTES = 2**16

# Postgres counts its microseconds from the year 2000.
_POSTGRES_EPOCH_US = 946_684_800 * 10**6

Columns = dict[str, Array]


@dataclass(frozen=True)
class Scan:
    """In `runs`, the columns named in `labels` hold positions in those lists. A call's `run` is its run's position."""

    runs: Columns
    labels: dict[str, list[Any]]
    model_calls: Columns
    tool_calls: Columns
    # Set if there were too many runs to read the calls of all.
    calls_after: datetime | None

    def newest(self, runs: Array) -> int:
        """The key of the newest of these runs."""
        return int(self.runs["key"][runs[self.runs["created_us"][runs].argmax()]])


@contextmanager
def snapshot(database: Database) -> Iterator[Connection]:
    """A connection on which the scan and later reads see the same runs."""
    with database.transaction() as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield connection


def scan(
    connection: Connection,
    filters: Filters,
    labels: Sequence[str] = ("agent_id", "status", "outcome"),
    measures: Sequence[str] = MEASURES,
    model_calls_where: str = "true",
) -> Scan:
    """`labels` and `measures` name columns of the table. A list among the labels becomes a tuple."""
    where, parameters = filters.where()
    calls_after = _calls_after(connection, where, parameters)
    with_models = f"{_RECENT} AND {model_calls_where}"
    numbers = {name: f"coalesce(t.{name}::float8, 'NaN')" for name in measures}
    model_bytes, tool_bytes = _layout(MODEL_CALL).itemsize, _layout(TOOL_CALL).itemsize
    whole_numbers = {
        "key": "t.key",
        "model_count": f"CASE WHEN {with_models} THEN length(t.model_calls) / {model_bytes} ELSE 0 END",
        "tool_count": f"CASE WHEN {_RECENT} THEN length(t.tool_calls) / {tool_bytes} ELSE 0 END",
    }
    packs = _packs(numbers | whole_numbers)
    in_stretches = _reads_whole_table(connection, where, parameters) and _has_few_agents(connection, where, parameters)
    query = f"""
        SELECT {", ".join(labels)}, string_agg(t.model_calls, '') FILTER (WHERE {with_models}),
            string_agg(t.tool_calls, '') FILTER (WHERE {_RECENT}), string_agg(timestamptz_send(t.created_at), ''),
            {", ".join(f"string_agg({sql}, '')" for sql in packs)}
        FROM otel_traj.trajectories t WHERE {where} AND {_IN_STRETCH if in_stretches else "true"}
        GROUP BY {", ".join(labels)}"""
    if in_stretches:
        query = f"SELECT cells.* FROM {_STRETCHES}, LATERAL ({query}) cells"
    # Grouping by sort would write every row to disk, and compiling takes longer than it saves.
    # Without TID scans, each stretch would read the whole table.
    connection.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL enable_tidscan = on")
    model_calls, tool_calls, times = _Records(MODEL_CALL), _Records(TOOL_CALL), _Records({"created_us": "q"})
    packed = [_Records(dict.fromkeys(names, "d")) for names in packs.values()]
    cells, sizes = [], []
    for row in connection.cursor().stream(query, parameters | {"calls_after": calls_after}, binary=True):
        cells.append(row[: len(labels)])
        sizes.append(len(row[len(labels) + 2]) // 8)
        for records, part in zip([model_calls, tool_calls, times, *packed], row[len(labels) :], strict=True):
            records.add(part or b"")
    connection.execute("SET LOCAL enable_sort = on")

    runs = {name: column for records in (times, *packed) for name, column in records.columns().items()}
    runs["created_us"] += _POSTGRES_EPOCH_US
    runs |= {name: runs[name].astype(np.int64) for name in whole_numbers}
    runs["total_tokens"] = total(runs["input_tokens"], runs["output_tokens"])
    values = {}
    for place, name in enumerate(labels):
        values[name], runs[name] = _numbered([cell[place] for cell in cells], sizes)
    places = np.arange(len(runs["key"]), dtype=np.int32)
    return Scan(
        runs,
        values,
        model_calls.columns() | {"run": np.repeat(places, runs["model_count"])},
        tool_calls.columns() | {"run": np.repeat(places, runs["tool_count"])},
        calls_after,
    )


def _numbered(labels: list[Any], sizes: list[int]) -> tuple[list[Any], Array]:
    """The distinct labels in order, and each run's position among them. A label is that of so many runs in a row."""
    labels = [tuple(label) if isinstance(label, list) else label for label in labels]
    values = sorted(set(labels), key=lambda value: (bool(value), value or ""))
    position = {value: index for index, value in enumerate(values)}
    return values, np.repeat(np.array([position[label] for label in labels], np.int64), np.array(sizes, np.int64))


def _calls_after(connection: Connection, where: str, parameters: dict[str, Any]) -> datetime | None:
    # The first condition spares a small store the walk.
    row = connection.execute(
        "SELECT t.created_at FROM otel_traj.trajectories t "
        f"WHERE (SELECT max(key) - min(key) FROM otel_traj.trajectories) >= %(most)s AND {where} "
        "ORDER BY t.created_at DESC OFFSET %(most)s LIMIT 1",
        parameters | {"most": MAX_RUNS_WITH_CALLS},
        prepare=False,
    ).fetchone()
    return row[0] if row else None


def _reads_whole_table(connection: Connection, where: str, parameters: dict[str, Any]) -> bool:
    # Before version 14, Postgres cannot read a stretch without reading all.
    if connection.info.server_version < 140_000:
        return False
    plan = connection.execute(f"EXPLAIN SELECT t.tool_calls FROM otel_traj.trajectories t WHERE {where}", parameters)
    return any("Seq Scan on trajectories" in line for (line,) in plan)


def _has_few_agents(connection: Connection, where: str, parameters: dict[str, Any]) -> bool:
    query = f"EXPLAIN (FORMAT JSON) SELECT DISTINCT t.agent_id FROM otel_traj.trajectories t WHERE {where}"
    [(plans,)] = connection.execute(query, parameters)
    return bool(plans[0]["Plan"]["Plan Rows"] <= _MAX_AGENTS_IN_STRETCHES)


def _packs(numbers: dict[str, str]) -> dict[str, list[str]]:
    """SQL that gives these numbers as doubles, and the names in each. Their count must be even.

    Each call of a send function costs about the same, and a line segment's sends four doubles at once.
    """
    names, packs = list(numbers), {}
    for start in range(0, len(names), 4):
        own = names[start : start + 4]
        points = [f"point({numbers[x]}, {numbers[y]})" for x, y in zip(own[::2], own[1::2], strict=True)]
        packs[f"lseg_send(lseg({', '.join(points)}))" if points[1:] else f"point_send({points[0]})"] = own
    return packs


def _layout(fields: dict[str, str]) -> np.dtype[Any]:
    return np.dtype([(name, f">{code}") for name, code in fields.items()])


class _Records:
    """Splits big-endian records into columns as they arrive, while Postgres reads on."""

    def __init__(self, fields: dict[str, str]) -> None:
        self._fields, self._layout = fields, _layout(fields)
        self._waiting = bytearray()
        self._columns = {name: bytearray() for name in fields}

    def add(self, part: bytes) -> None:
        self._waiting += part
        if len(self._waiting) >= _SPLIT_BYTES:
            self._split()

    def columns(self) -> Columns:
        self._split()
        return {name: np.frombuffer(self._columns[name], code) for name, code in self._fields.items()}

    def _split(self) -> None:
        records, self._waiting = np.frombuffer(self._waiting, self._layout), bytearray()
        for name, code in self._fields.items():
            self._columns[name] += records[name].astype(code).data
