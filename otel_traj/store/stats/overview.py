"""What the overview page draws. Its groups are cut as the filters cut, so that each can lead to exactly its runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from otel_traj.store.db.database import Database
from otel_traj.store.records.calls import error_line, name_key
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats.arrays import Array, aggregate, distinct, groups, total
from otel_traj.store.stats.names import Names
from otel_traj.store.stats.periods import Width, cut, microseconds, moment
from otel_traj.store.stats.scan import Columns, Scan, scan
from otel_traj.store.stats.snapshot import snapshot

MAX_ROWS = 20
_MAX_TOOLS = 10
# Runs that lie closer together still get an axis with some periods.
_LEAST_SPAN_US = 11 * 10**6
_LABELS = ("agent_id", "outcome", "models")
_SPENDING = ("input_tokens", "output_tokens", "cost_usd")


@dataclass(frozen=True)
class Sum:
    """Over the `count` runs for which the value is known. The `value` is None if there are none."""

    value: float | None
    count: int


@dataclass(frozen=True)
class Totals:
    runs: int
    outcomes: dict[str | None, int]
    scores: Sum
    input_tokens: Sum
    output_tokens: Sum
    tokens: Sum
    cost_usd: Sum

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
    median_duration_ns: int | None
    width: Width
    periods: list[Period]
    agents: dict[str, Totals]
    agent_count: int
    models: dict[str, Totals]
    model_count: int
    tools: list[FailingTool]
    failing_tool_count: int
    # Set if there were too many runs to read the calls of older ones.
    calls_since: datetime | None


def compute_overview(database: Database, filters: Filters) -> Overview | None:
    """None if no run matches."""
    with snapshot(database) as view:
        measures = ("outcome_score", "duration_ns", *_SPENDING)
        found = scan(view, filters, _LABELS, measures, model_calls_where="cardinality(t.models) > 1")
        if not (count := len(found.runs["key"])):
            return None
        width, periods = _periods(found, filters)
        agents, more_agents = groups(found.runs["agent_id"], MAX_ROWS)
        models, model_count = _models(found, filters.model)
        tools, tool_count = _failing_tools(found, Names(view.connection), filters.failed_tool)
    median = aggregate(found.runs["duration_ns"]).median
    return Overview(
        totals=_totals(found, np.arange(count)),
        median_duration_ns=None if median is None else round(median),
        width=width,
        periods=periods,
        agents={found.labels["agent_id"][key]: _totals(found, runs) for key, runs in agents.items()},
        agent_count=len(agents) + more_agents,
        models=models,
        model_count=model_count,
        tools=tools,
        failing_tool_count=tool_count,
        calls_since=moment(microseconds(found.calls_after) + 1) if found.calls_after else None,
    )


def _totals(found: Scan, runs: Array, spending: Columns | None = None) -> Totals:
    inputs, outputs, cost = (spending[name] if spending else found.runs[name][runs] for name in _SPENDING)
    outcomes = zip(found.labels["outcome"], np.bincount(found.runs["outcome"][runs]).tolist(), strict=False)
    sums = map(_sum, (found.runs["outcome_score"][runs], inputs, outputs, total(inputs, outputs), cost))
    return Totals(len(runs), dict(outcomes), *sums)


def _sum(values: Array) -> Sum:
    known = values[~np.isnan(values)]
    return Sum(float(known.sum()) if len(known) else None, len(known))


def _periods(found: Scan, filters: Filters) -> tuple[Width, list[Period]]:
    """They cover the time that was asked for, or else that of the runs."""
    times = found.runs["created_us"]
    first, last = int(times.min()), int(times.max())
    if filters.until:
        last = max(last, min(microseconds(filters.until) - 1, microseconds(datetime.now(UTC))))
    elif filters.since:
        last = max(last, microseconds(datetime.now(UTC)))
    start = filters.since or moment(min(first, last - _LEAST_SPAN_US))
    width, edges = cut(microseconds(start), last)
    members = groups(edges.searchsorted(times, side="right") - 1, len(edges))[0]
    return width, [
        Period(moment(start_us), moment(end_us), _totals(found, members.get(place, np.arange(0))))
        for place, (start_us, end_us) in enumerate(pairwise(edges.tolist()))
    ]


def _models(found: Scan, only: str | None) -> tuple[dict[str, Totals], int]:
    """One filter cannot ask for two models, so the others are left out where it asks for `only`."""
    lists, counts = found.labels["models"], np.bincount(found.runs["models"])
    holders = defaultdict[str, list[int]](list)
    for place, names in enumerate(lists):
        for name in names:
            if name and (only is None or name_key(name) == name_key(only)):
                holders[name].append(place)
    shared = np.array([len(names) > 1 for names in lists])[found.runs["models"]]
    rows = {}
    for name in sorted(holders, key=lambda name: (-counts[holders[name]].sum(), name))[:MAX_ROWS]:
        runs = np.flatnonzero(np.isin(np.arange(len(lists)), holders[name])[found.runs["models"]])
        rows[name] = _totals(found, runs, _spending(found, name, runs, shared[runs]))
    return rows, len(holders)


def _spending(found: Scan, model: str, runs: Array, shared: Array) -> Columns:
    """Of a run that used several models, only this one's calls count."""
    calls, spending = found.model_calls, {name: found.runs[name][runs] for name in _SPENDING}
    if shared.any():
        own = np.flatnonzero(calls["name"] == name_key(model))
        for name, values in spending.items():
            known = own[calls[name][own] >= 0]
            owners, size = calls["run"][known], len(found.runs["key"])
            sums = np.where(np.bincount(owners, minlength=size), np.bincount(owners, calls[name][known], size), np.nan)
            values[shared] = sums[runs[shared]]
    return spending


def _failing_tools(found: Scan, names: Names, only: str | None) -> tuple[list[FailingTool], int]:
    calls = found.tool_calls
    failed = np.flatnonzero(calls["error"])
    failed = failed[calls["name"][failed] != 0 if only is None else calls["name"][failed] == name_key(only)]
    by_tool, left_out = groups(calls["name"][failed], _MAX_TOOLS)
    tools = [tool for key, own in by_tool.items() for tool in _failing_tool(found, names, key, failed[own])]
    return sorted(tools, key=lambda tool: (-tool.errors, tool.name)), len(tools) + left_out


def _failing_tool(found: Scan, names: Names, key: int, failed: Array) -> Iterator[FailingTool]:
    calls = found.tool_calls
    [(error, alike)] = groups(calls["error"][failed], 1)[0].items()
    example = found.newest(calls["run"][failed[alike]])
    if use := names.error(error, example):
        called, runs = int(np.count_nonzero(calls["name"] == key)), len(distinct(calls["run"][failed]))
        yield FailingTool(
            use.name, called, len(failed), runs, error_line(use.error or ""), names.trajectory_id(example)
        )
