"""What the overview page draws. Its groups are cut as the filters cut, so that each can lead to exactly its runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from otel_traj.store.db.database import Database
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import RESULT, Filters
from otel_traj.store.stats.periods import Width, cut, microseconds, moment
from otel_traj.store.stats.selection import TOOL_ERRORS, Selection, select

_MAX_TOOLS = 200
# Runs that lie closer together still get an axis with some periods.
_LEAST_SPAN_US = 11 * 10**6

_EXTENT = """
SELECT min(t.created_at), max(t.created_at), percentile_cont(0.5) WITHIN GROUP (ORDER BY t.duration_ns) FROM {runs}
"""

# A sum and a count for each of the last four fields of Totals.
_SPENDING = ", ".join(
    f"sum({measure}), count({measure})"
    for measure in (
        "input_tokens::float8",
        "output_tokens::float8",
        "coalesce(input_tokens::float8 + output_tokens, input_tokens, output_tokens)",
        "cost_usd",
    )
)

_CELLS = f"""
SELECT width_bucket(t.created_at, %(starts)s::timestamptz[]) - 1, t.agent_id, t.models, {RESULT},
    t.outcome = 'partial_success', count(*), sum(t.outcome_score), count(t.outcome_score), {_SPENDING}
FROM {{runs}} GROUP BY 1, 2, 3, 4, 5
"""

# Of a run that used several models, each model has only its own calls.
_SHARED_SPENDING = f"""
SELECT model, {_SPENDING} FROM (
    SELECT coalesce(%(aliases)s ->> c.model, c.model) AS model, sum(c.input_tokens) AS input_tokens,
        sum(c.output_tokens) AS output_tokens, sum(c.cost_usd) AS cost_usd
    FROM {{model_calls}} AND cardinality(t.models) > 1 GROUP BY 1, t.key
) shares GROUP BY model
"""

_FORKS = "SELECT sum(cost_usd), count(cost_usd) FROM otel_traj.trajectories t WHERE t.fork_of IS NOT NULL AND {}"

_FAILING_TOOLS = f"""{TOOL_ERRORS}, failing AS (
    SELECT tool, count(*) AS errors, count(DISTINCT key) AS runs, count(*) OVER () AS tools FROM failures
    WHERE coalesce(tool = %(only)s, tool <> '') GROUP BY tool ORDER BY errors DESC, tool LIMIT {_MAX_TOOLS}
), called AS MATERIALIZED (
    SELECT c.tool, count(*) AS calls FROM {{tool_calls}} GROUP BY c.tool
)
SELECT tools, tool, called.calls, errors, failing.runs, example, example_id
FROM failing JOIN called USING (tool), LATERAL (
    SELECT example, example_id FROM examples WHERE tool = failing.tool ORDER BY calls DESC, error_pattern LIMIT 1
) commonest ORDER BY errors DESC, tool
"""


@dataclass(frozen=True)
class Sum:
    """A sum over the `count` runs for which the value is known. `value` is None if there are none."""

    value: float | None
    count: int


@dataclass(frozen=True)
class Totals:
    runs: int
    results: Counter[str]
    hit_a_limit: int
    scores: Sum
    input_tokens: Sum
    output_tokens: Sum
    tokens: Sum
    cost_usd: Sum

    @property
    def decided(self) -> int:
        return self.runs - self.results["undecided"]

    @property
    def failure_rate(self) -> float | None:
        return self.results["failed"] / self.decided if self.decided else None

    @property
    def mean_score(self) -> float | None:
        return None if self.scores.value is None else self.scores.value / self.scores.count


class Period(NamedTuple):
    start: datetime
    end: datetime
    totals: Totals


class FailingTool(NamedTuple):
    """`runs` had a failed call. `example` is its commonest error, from the run `example_id`."""

    name: str
    calls: int
    errors: int
    runs: int
    example: str
    example_id: str


@dataclass(frozen=True)
class Overview:
    totals: Totals
    # Forks are in no other figure, but their live calls were paid for.
    fork_cost_usd: Sum
    median_duration_ns: int | None
    width: Width
    periods: list[Period]
    agents: dict[str, Totals]
    models: dict[str, Totals]
    tools: list[FailingTool]
    failing_tool_count: int
    # Set if there were too many runs to read the calls of older ones.
    calls_since: datetime | None


class _Cell(NamedTuple):
    """The runs that agree in the first five fields. `scores` and `spending` alternate sums and counts."""

    period: int
    agent_id: str
    models: list[str]
    result: str
    hit_a_limit: bool | None
    runs: int
    scores: tuple[Any, ...]
    spending: tuple[Any, ...]


def compute_overview(database: Database, filters: Filters) -> Overview | None:
    """The figures for the overview page, or None if no run matches."""
    with select(database, filters) as selection:
        [(first, last, median)] = selection.query(_EXTENT)
        if first is None:
            return None
        width, edges = _edges(microseconds(first), microseconds(last), filters)
        cells = [_Cell._make((*row[:6], row[6:8], row[8:])) for row in selection.query(_CELLS, starts=edges[:-1])]
        models = _models(selection, cells, filters.model)
        tools = selection.query(_FAILING_TOOLS, only=filters.failed_tool and label(filters.failed_tool))
        where, parameters = filters.where()
        [fork_cost] = selection.connection.execute(_FORKS.format(where), parameters)
    by_period, by_agent = defaultdict[int, list[_Cell]](list), defaultdict[str, list[_Cell]](list)
    for cell in cells:
        by_period[cell.period].append(cell)
        by_agent[cell.agent_id].append(cell)
    return Overview(
        totals=_totals(cells),
        fork_cost_usd=Sum(*fork_cost),
        median_duration_ns=None if median is None else round(median),
        width=width,
        periods=[Period(start, end, _totals(by_period[place])) for place, (start, end) in enumerate(pairwise(edges))],
        agents={name: _totals(own) for name, own in by_agent.items()},
        models=models,
        tools=[FailingTool(*row[1:]) for row in tools],
        failing_tool_count=tools[0][0] if tools else 0,
        calls_since=moment(microseconds(selection.calls_after) + 1) if selection.calls_after else None,
    )


def _edges(first_us: int, last_us: int, filters: Filters) -> tuple[Width, list[datetime]]:
    """The periods cover the time that was asked for, or else that of the runs."""
    if filters.until:
        last_us = max(last_us, min(microseconds(filters.until) - 1, microseconds(datetime.now(UTC))))
    elif filters.since:
        last_us = max(last_us, microseconds(datetime.now(UTC)))
    start = filters.since or moment(min(first_us, last_us - _LEAST_SPAN_US))
    width, edges = cut(microseconds(start), last_us)
    return width, [moment(edge) for edge in edges.tolist()]


def _models(selection: Selection, cells: list[_Cell], only: str | None) -> dict[str, Totals]:
    """The totals of each model, or just of `only` if the filters name one, since no filter could lead to the others."""
    aliases, by_model = selection.aliases, defaultdict[str, list[_Cell]](list)
    only = only and aliases.get(label(only), label(only))
    for cell in cells:
        for name in {aliases.get(name, name) for name in cell.models if name}:
            if only in (None, name):
                by_model[name].append(cell)
    shares, rows = {row[0]: [row[1:]] for row in selection.query(_SHARED_SPENDING, aliases=Jsonb(aliases))}, {}
    for name, own in by_model.items():
        alone = [cell.spending for cell in own if len(cell.models) == 1]
        rows[name] = _totals(own, alone + shares.get(name, []))
    return rows


def _totals(cells: list[_Cell], spending: list[tuple[Any, ...]] | None = None) -> Totals:
    results = Counter[str]()
    for cell in cells:
        results[cell.result] += cell.runs
    hit_a_limit = sum(cell.runs for cell in cells if cell.hit_a_limit)
    spending = [cell.spending for cell in cells] if spending is None else spending
    sums = (_sum(spending, place) for place in range(0, 8, 2))
    return Totals(results.total(), results, hit_a_limit, _sum([cell.scores for cell in cells], 0), *sums)


def _sum(rows: list[tuple[Any, ...]], place: int) -> Sum:
    count = sum(row[place + 1] for row in rows)
    return Sum(math.fsum(row[place] or 0 for row in rows) if count else None, count)
