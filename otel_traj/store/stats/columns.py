"""The selected runs and their calls as columns of numbers, in which NaN is unknown.

Postgres filters, joins and groups, and NumPy sorts: exact medians and percentiles take several times as long in SQL.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_traj.store.records.filters import RESULT
from otel_traj.store.stats.figures import Aggregate
from otel_traj.store.stats.selection import Selection

MEASURES = ("outcome_score", "reward", "input_tokens", "output_tokens", "step_count", "duration_ns", "cost_usd")

# The SQL of each column.
_LABELS = {"agent_id": "t.agent_id", "status": "t.status", "outcome": "t.outcome", "result": RESULT}
_NUMBER = "coalesce({}::float8, 'NaN')".format
_OF_RUNS = {"key": "t.key::float8", "created_s": "date_part('epoch', t.created_at)"}
_OF_RUNS |= {name: _NUMBER(f"t.{name}") for name in MEASURES}
_OF_CALLS = {"key": "c.trajectory_key::float8", "duration_ns": _NUMBER("c.duration_ns")}
_OF_MODELS = _OF_CALLS | {name: _NUMBER(f"c.{name}") for name in ("input_tokens", "output_tokens", "cost_usd")}
_OF_TOOLS = _OF_CALLS | {"position": "c.position::float8"}

Array = NDArray[Any]
Columns = dict[str, Array]


@dataclass(frozen=True)
class Calls:
    """The calls of one model or tool. `runs` has each call's run, as an index into the runs' columns."""

    name: str
    errors: int
    runs: Array
    columns: Columns


@dataclass(frozen=True)
class RunColumns:
    """Runs are in order of their keys. In `runs`, the columns named in `labels` hold indexes into those lists."""

    runs: Columns
    labels: dict[str, list[Any]]
    # Most calls first. Calls without a name have the name "".
    models: list[Calls]
    tools: list[Calls]


def read_columns(selection: Selection) -> RunColumns:
    names = ", ".join(_LABELS.values())
    rows = selection.query(f"SELECT {names}, {_arrays(_OF_RUNS)} FROM {{runs}} GROUP BY {names}")
    runs = _joined(rows, _OF_RUNS)
    labels, sizes = {}, np.array([len(row[-1]) for row in rows], dtype=np.intp)
    for place, name in enumerate(_LABELS):
        labels[name] = sorted({row[place] for row in rows}, key=lambda value: value or "")
        indexes = {value: index for index, value in enumerate(labels[name])}
        runs[name] = np.array([indexes[row[place]] for row in rows], dtype=np.intp).repeat(sizes)
    order = runs["key"].argsort()
    runs = {name: column[order] for name, column in runs.items()}
    runs["total_tokens"] = total(runs["input_tokens"], runs["output_tokens"])
    models = _calls(selection, "model", _OF_MODELS, runs["key"], selection.aliases)
    return RunColumns(runs, labels, models, _calls(selection, "tool", _OF_TOOLS, runs["key"], {}))


def aggregate(values: Array, places: Array | None = None) -> Aggregate:
    """The aggregate of the values at `places`, or else of all values."""
    known = values.copy() if places is None else values.take(places)
    known.sort()
    # NaN sorts last.
    if not (count := int(known.searchsorted(math.nan))):
        return Aggregate(0, None, None, None, None, None, None)
    known = known[:count]
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(known.sum())
    # Large rewards overflow their sum, but not their mean.
    mean = total / count if math.isfinite(total) else float((known / count).sum())
    median = known.item((count - 1) // 2) / 2 + known.item(count // 2) / 2
    p95 = known.item((95 * count + 99) // 100 - 1)
    return Aggregate(count, *map(_number, (total, mean, known.item(0), known.item(-1), median, p95)))


def total(first: Array, second: Array) -> Array:
    """The sum of what is known, place by place."""
    sums: Array = first + second
    unknown = np.flatnonzero(np.isnan(sums))
    sums[unknown] = np.fmax(first[unknown], second[unknown])
    return sums


def distinct(values: Array) -> Array:
    """Like `np.unique`, which hashes and is many times slower on values that are almost in order."""
    ascending = np.sort(values)
    changes = np.ones(len(ascending), dtype=bool)
    changes[1:] = ascending[1:] != ascending[:-1]
    return ascending[changes]


def groups(keys: Array, limit: int, *, by_size: bool = True) -> tuple[dict[int, Array], int]:
    """The ascending positions of each of the commonest keys, or else the highest, and how many keys are left out."""
    values, counts = np.unique(keys, return_counts=True)
    chosen = (np.argsort(-counts, kind="stable") if by_size else np.arange(len(values))[::-1])[:limit]
    places, ends = np.argsort(keys, kind="stable"), counts.cumsum()
    found = {int(values[each]): places[ends[each] - counts[each] : ends[each]] for each in chosen}
    return found, len(values) - len(chosen)


def _number(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _calls(
    selection: Selection, kind: str, wanted: dict[str, str], keys: Array, aliases: dict[str, str]
) -> list[Calls]:
    query = f"SELECT c.{kind}, count(*) FILTER (WHERE c.failed), {_arrays(wanted)} FROM {{{kind}_calls}} GROUP BY 1"
    by_name, found = defaultdict[str, list[Any]](list), []
    for row in selection.query(query):
        by_name[aliases.get(row[0], row[0] or "")].append(row)
    for name, rows in by_name.items():
        columns = _joined(rows, wanted)
        found.append(Calls(name, sum(row[1] for row in rows), keys.searchsorted(columns["key"]), columns))
    return sorted(found, key=lambda calls: (-len(calls.runs), calls.name))


def _arrays(wanted: dict[str, str]) -> str:
    return ", ".join(f"array_agg({sql})" for sql in wanted.values())


def _joined(rows: list[Any], wanted: dict[str, str]) -> Columns:
    """The arrays that end each row, one row after another."""
    places = enumerate(wanted, -len(wanted))
    return {name: np.concatenate([np.empty(0), *(row[place] for row in rows)]) for place, name in places}
