"""Counts and aggregates over stored trajectories."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct

from otel_traj.store.database import Database
from otel_traj.store.filters import Filters

MAX_GROUPS = 100


class Aggregate(Struct):
    """One measure, over the `count` trajectories for which it is known. If there are none, the rest is null."""

    count: int
    sum: float | None
    mean: float | None
    min: float | None
    max: float | None


class Figures(Struct):
    """Counts and aggregates over a set of trajectories."""

    count: int
    by_status: dict[str, int]
    by_outcome: dict[str, int]
    outcome_score: Aggregate
    reward: Aggregate
    input_tokens: Aggregate
    output_tokens: Aggregate
    total_tokens: Aggregate
    step_count: Aggregate
    duration_ns: Aggregate


class Stats(Figures):
    """The figures for all that was selected, and again for each of the busiest agents."""

    by_agent: dict[str, Figures]


_MEASURES = {
    "outcome_score": "t.outcome_score",
    "reward": "t.reward",
    "input_tokens": "t.input_tokens",
    "output_tokens": "t.output_tokens",
    "total_tokens": "coalesce(t.input_tokens::numeric + t.output_tokens, t.input_tokens, t.output_tokens)",
    "step_count": "t.step_count",
    "duration_ns": "t.duration_ns",
}
# Summed as numeric, because large rewards overflow their own type.
_AGGREGATES = ", ".join(f"count({m}), sum({m}::numeric), min({m}), max({m})" for m in _MEASURES.values())

# Status, outcome and count, then four columns for each measure.
_Cell = Sequence[Any]


def compute_stats(database: Database, filters: Filters) -> Stats:
    by_agent = _cells_by("t.agent_id", database, filters)
    everything = [cell for cells in by_agent.values() for cell in cells]
    return Stats(**_figures(everything), by_agent=_breakdown(by_agent))


def _cells_by(key: str, database: Database, filters: Filters) -> dict[str, list[_Cell]]:
    """Partial aggregates for each value of the SQL expression `key`. They can be added up in any combination."""
    where, parameters = filters.where()
    query = (
        f"SELECT {key}, t.status, t.outcome, count(*), {_AGGREGATES} "
        f"FROM otel_traj.trajectories t WHERE {where} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
    )
    cells = defaultdict[str, list[_Cell]](list)
    with database.autocommit() as connection:
        for row in connection.execute(query, parameters, prepare=False):
            cells[row[0]].append(row[1:])
    return cells


def _breakdown(groups: dict[str, list[_Cell]]) -> dict[str, Figures]:
    largest = sorted(groups, key=lambda key: -sum(cell[2] for cell in groups[key]))[:MAX_GROUPS]
    return {key: Figures(**_figures(groups[key])) for key in largest}


def _figures(cells: list[_Cell]) -> dict[str, Any]:
    figures = {"count": sum(cell[2] for cell in cells), "by_status": _tally(cells, 0), "by_outcome": _tally(cells, 1)}
    return figures | {
        name: _aggregate([cell[3 + 4 * index : 7 + 4 * index] for cell in cells])
        for index, name in enumerate(_MEASURES)
    }


def _tally(cells: list[_Cell], column: int) -> dict[str, int]:
    counts = Counter[str]()
    for cell in cells:
        if cell[column] is not None:
            counts[cell[column]] += cell[2]
    return dict(counts.most_common())


def _aggregate(parts: list[Sequence[Any]]) -> Aggregate:
    if not (known := [part for part in parts if part[0]]):
        return Aggregate(0, None, None, None, None)
    counts, sums, lows, highs = zip(*known, strict=True)
    count, total = sum(counts), sum(sums)
    return Aggregate(count, _number(total), float(total / count), _number(min(lows)), _number(max(highs)))


def _number(value: Decimal | float) -> float:
    """Whole numbers stay exact, as far as 64 bits go."""
    return int(value) if value == int(value) and abs(int(value)) < 2**63 else float(value)
