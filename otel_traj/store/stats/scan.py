"""Reads the selected runs' numbers in one pass. Postgres packs them, since sorting them there takes far longer."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from psycopg import Connection

from otel_traj.store.calls import MODEL_CALL, TOOL_CALL
from otel_traj.store.filters import Filters
from otel_traj.store.stats.arrays import Array, total

# Bounds the memory that a request takes.
MAX_RUNS_WITH_CALLS = 250_000

MEASURES = ("outcome_score", "reward", "input_tokens", "output_tokens", "step_count", "duration_ns", "cost_usd")

_RECENT = "(%(calls_after)s::timestamptz IS NULL OR t.created_at > %(calls_after)s)"

# A name, the SQL that gives a row's bytes, and their type.
_PACKED: list[tuple[str, str, str]] = [
    ("key", "int8send(t.key)", ">i8"),
    ("created_us", "timestamptz_send(t.created_at)", ">i8"),
    *((name, f"float8send(coalesce(t.{name}::float8, 'NaN'))", ">f8") for name in MEASURES),
    ("model_bytes", f"int4send(CASE WHEN {_RECENT} THEN length(t.model_calls) ELSE 0 END)", ">i4"),
    ("tool_bytes", f"int4send(CASE WHEN {_RECENT} THEN length(t.tool_calls) ELSE 0 END)", ">i4"),
]

_SCAN = f"""
SELECT t.agent_id, t.status, t.outcome, count(*),
    string_agg(t.model_calls, '') FILTER (WHERE {_RECENT}), string_agg(t.tool_calls, '') FILTER (WHERE {_RECENT}),
    {", ".join(f"string_agg({sql}, '')" for _, sql, _ in _PACKED)}
FROM otel_traj.trajectories t WHERE {{where}} GROUP BY 1, 2, 3
"""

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


def scan(connection: Connection, filters: Filters) -> Scan:
    where, parameters = filters.where()
    calls_after = _calls_after(connection, where, parameters)
    # Grouping by sort would write every row to disk, and compiling takes longer than it saves.
    connection.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off")
    query = _SCAN.format(where=where)
    cells = connection.execute(query, parameters | {"calls_after": calls_after}, prepare=False, binary=True).fetchall()
    connection.execute("SET LOCAL enable_sort = on")

    def joined(column: int, layout: Any) -> Array:
        return np.frombuffer(b"".join(cell[column] or b"" for cell in cells), layout)

    runs = {name: _native(joined(6 + index, layout)) for index, (name, _, layout) in enumerate(_PACKED)}
    runs["created_us"] += _POSTGRES_EPOCH_US
    runs["total_tokens"] = total(runs["input_tokens"], runs["output_tokens"])
    labels = {}
    sizes = np.array([cell[3] for cell in cells], dtype=np.int64)
    for column, name in enumerate(("agent_id", "status", "outcome")):
        labels[name] = sorted({cell[column] for cell in cells}, key=lambda text: text or "")
        position = {text: index for index, text in enumerate(labels[name])}
        runs[name] = np.repeat(np.array([position[cell[column]] for cell in cells], dtype=np.int64), sizes)
    model_calls = _calls(joined(4, _layout(MODEL_CALL)), runs["model_bytes"])
    return Scan(runs, labels, model_calls, _calls(joined(5, _layout(TOOL_CALL)), runs["tool_bytes"]), calls_after)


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


def _layout(fields: dict[str, str]) -> np.dtype[Any]:
    return np.dtype([(name, f">{code}") for name, code in fields.items()])


def _calls(records: Array, bytes_per_run: Array) -> Columns:
    columns = {name: _native(records[name]) for name in records.dtype.names or ()}
    return columns | {"run": np.repeat(np.arange(len(bytes_per_run)), bytes_per_run // records.itemsize)}


def _native(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="))
