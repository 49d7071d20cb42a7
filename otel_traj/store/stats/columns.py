"""The selected runs and their calls as columns of numbers.

Postgres filters, joins and groups, and NumPy sorts: exact medians and percentiles take several times as long in SQL.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otel_traj.store.stats.arrays import Array, total
from otel_traj.store.stats.selection import MODEL, Selection

MEASURES = ("outcome_score", "reward", "input_tokens", "output_tokens", "step_count", "duration_ns", "cost_usd")

_LABELS = ("agent_id", "status", "outcome")
_OF_RUNS = {"key": "t.key", "created_s": "date_part('epoch', t.created_at)"} | {name: f"t.{name}" for name in MEASURES}
_OF_MODELS = ("trajectory_key", "input_tokens", "output_tokens", "duration_ns", "cost_usd")
_OF_TOOLS = ("trajectory_key", "duration_ns", "position")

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
    names = ", ".join(_LABELS)
    rows = selection.query(f"SELECT {names}, {_arrays(*_OF_RUNS.values())} FROM {{runs}} GROUP BY {names}")
    runs = {
        name: np.concatenate([np.empty(0), *(row[place] for row in rows)])
        for place, name in enumerate(_OF_RUNS, len(_LABELS))
    }
    labels, sizes = {}, np.array([len(row[-1]) for row in rows], dtype=np.intp)
    for place, name in enumerate(_LABELS):
        labels[name] = sorted({row[place] for row in rows}, key=lambda value: value or "")
        indexes = {value: index for index, value in enumerate(labels[name])}
        runs[name] = np.array([indexes[row[place]] for row in rows], dtype=np.intp).repeat(sizes)
    order = runs["key"].argsort()
    runs = {name: column[order] for name, column in runs.items()}
    runs["total_tokens"] = total(runs["input_tokens"], runs["output_tokens"])
    models = _calls(selection, "{model_calls}", f"coalesce({MODEL}, '')", _OF_MODELS, runs["key"])
    return RunColumns(runs, labels, models, _calls(selection, "{tool_calls}", "c.tool", _OF_TOOLS, runs["key"]))


def _calls(selection: Selection, table: str, name: str, columns: tuple[str, ...], keys: Array) -> list[Calls]:
    arrays = _arrays(*(f"c.{column}" for column in columns))
    rows = selection.query(f"SELECT {name}, count(*) FILTER (WHERE c.failed), {arrays} FROM {table} GROUP BY 1")
    found = [Calls(*row[:2], keys.searchsorted(row[2]), dict(zip(columns[1:], row[3:], strict=True))) for row in rows]
    return sorted(found, key=lambda calls: (-len(calls.runs), calls.name))


def _arrays(*expressions: str) -> str:
    return ", ".join(f"array_agg(coalesce({expression}::float8, 'NaN'))" for expression in expressions)
