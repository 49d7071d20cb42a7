"""Reads the selected runs' numbers in one pass. Postgres packs them, since sorting them there takes far longer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from psycopg import Connection

from otel_traj.store.records.calls import MODEL_CALL, TOOL_CALL
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats.arrays import Array, total
from otel_traj.store.stats.snapshot import Snapshot

# Bounds the memory that a request takes.
MAX_RUNS_WITH_CALLS = 250_000

MEASURES = ("outcome_score", "reward", "input_tokens", "output_tokens", "step_count", "duration_ns", "cost_usd")

_RECENT = "(%(calls_after)s::timestamptz IS NULL OR t.created_at > %(calls_after)s)"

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


def scan(
    view: Snapshot,
    filters: Filters,
    labels: Sequence[str] = ("agent_id", "status", "outcome"),
    measures: Sequence[str] = MEASURES,
    model_calls_where: str = "true",
) -> Scan:
    """`labels` and `measures` name columns of the table. A list among the labels becomes a tuple."""
    where, parameters = filters.where()
    calls_after = _calls_after(view.connection, where, parameters)
    with_models = f"{_RECENT} AND {model_calls_where}"
    numbers = {name: f"coalesce(t.{name}::float8, 'NaN')" for name in measures}
    model_bytes, tool_bytes = _layout(MODEL_CALL).itemsize, _layout(TOOL_CALL).itemsize
    whole_numbers = {
        "key": "t.key",
        "model_count": f"CASE WHEN {with_models} THEN length(t.model_calls) / {model_bytes} ELSE 0 END",
        "tool_count": f"CASE WHEN {_RECENT} THEN length(t.tool_calls) / {tool_bytes} ELSE 0 END",
    }
    packs = _packs(numbers | whole_numbers)
    columns = f"""{", ".join(labels)}, string_agg(t.model_calls, '') FILTER (WHERE {with_models}),
        string_agg(t.tool_calls, '') FILTER (WHERE {_RECENT}), string_agg(timestamptz_send(t.created_at), ''),
        {", ".join(f"string_agg({sql}, '')" for sql in packs)}"""
    cells = view.grouped(columns, where, ", ".join(labels), parameters | {"calls_after": calls_after})

    model_calls, tool_calls, times, *packed = (
        [cell[len(labels) + place] or b"" for cell in cells] for place in range(3 + len(packs))
    )
    runs = _unpack(times, {"created_us": "q"})
    runs["created_us"] += _POSTGRES_EPOCH_US
    for names, parts in zip(packs.values(), packed, strict=True):
        runs |= _unpack(parts, dict.fromkeys(names, "d"))
    runs |= {name: runs[name].astype(np.int64) for name in whole_numbers}
    runs["total_tokens"] = total(runs["input_tokens"], runs["output_tokens"])
    values, sizes = {}, np.array([len(part) // 8 for part in times], dtype=np.int64)
    for place, name in enumerate(labels):
        own = [tuple(cell[place]) if isinstance(cell[place], list) else cell[place] for cell in cells]
        values[name] = sorted(set(own), key=lambda value: (bool(value), value or ""))
        position = {value: index for index, value in enumerate(values[name])}
        runs[name] = np.repeat(np.array([position[value] for value in own], dtype=np.int64), sizes)
    places = np.arange(len(runs["key"]), dtype=np.int32)
    return Scan(
        runs,
        values,
        _unpack(model_calls, MODEL_CALL) | {"run": np.repeat(places, runs["model_count"])},
        _unpack(tool_calls, TOOL_CALL) | {"run": np.repeat(places, runs["tool_count"])},
        calls_after,
    )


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


def _unpack(parts: list[bytes], fields: dict[str, str]) -> Columns:
    layout = _layout(fields)
    count = sum(map(len, parts)) // layout.itemsize
    columns, start = {name: np.empty(count, code) for name, code in fields.items()}, 0
    for part in parts:
        records = np.frombuffer(part, layout)
        for name, column in columns.items():
            column[start : start + len(records)] = records[name]
        start += len(records)
    return columns
