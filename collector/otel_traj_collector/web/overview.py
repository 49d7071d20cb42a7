"""Charts over many runs. Whatever stands for some runs is a link to exactly those."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from otel_traj.store.stats import compute_overview
from otel_traj.store.stats.figures import Slice
from otel_traj.store.stats.overview import FailingTool, Overview, Totals
from otel_traj.store.stats.slices import attribute_name
from otel_traj_collector.backend import AppBackend, CallerOperations
from otel_traj_collector.http.inputs import StatsQuery, from_fields
from otel_traj_collector.web import charts
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.selection import RESULTS, AskedView, View
from otel_traj_collector.web.tables import Keys, Table, table

router = APIRouter(include_in_schema=False)

_RANGES = {"1 hour": 1, "24 hours": 24, "7 days": 7 * 24, "30 days": 30 * 24, "90 days": 90 * 24}


class Column(NamedTuple):
    """One period, in every chart over time."""

    name: str
    label: str
    link: str
    totals: Totals
    filters: dict[str, Any]


class Named(NamedTuple):
    """An agent or a model, and the filter that finds its runs."""

    name: str
    totals: Totals
    filters: dict[str, str]


class Range(NamedTuple):
    name: str
    link: str
    is_current: bool


class Label(NamedTuple):
    heading: str
    filter: str


_LABELS = {
    "system_prompt": Label("System prompt", "system_prompt"),
    "tag": Label("Tag", "tag"),
    "group": Label("Group", "group"),
    "agent": Label("Agent", "agent_id"),
    "model": Label("Model", "model"),
    "user": Label("User", "user_id"),
}


_BY_TOTALS: Keys[Named] = {
    "name": lambda row: row.name.casefold(),
    "runs": lambda row: row.totals.runs,
    "failed": lambda row: row.totals.failure_rate,
    "score": lambda row: row.totals.mean_score,
    "tokens": lambda row: row.totals.tokens.value,
    "cost": lambda row: row.totals.cost_usd.value,
}
_BY_ERRORS: Keys[FailingTool] = {
    "name": lambda tool: tool.name.casefold(),
    "runs": lambda tool: tool.runs,
    "failed": lambda tool: tool.errors / tool.calls,
}
_BY_FIGURES: Keys[Slice] = {
    "name": lambda each: each.value and each.value.casefold(),
    "runs": lambda each: each.count,
    "failed": lambda each: each.failure_rate and each.failure_rate.rate,
    "score": lambda each: each.outcome_score.mean,
    "cost": lambda each: each.cost_usd.mean,
    "time": lambda each: each.duration_ns.median,
}


@router.get("/overview")
def overview(request: Request, view: AskedView, backend: AppBackend, operations: CallerOperations) -> HTMLResponse:
    # A search ranks runs and selects none, so the links must not carry one.
    view = replace(view, q="")
    found = compute_overview(backend.database, view.filters)
    by = request.query_params.get("by", "").strip()
    sortable = partial(table, request, partial(view.link, "/overview", by=by))
    drawn = _drawn(view, found, sortable) if found else {}
    sliced = operations.stats(view.filters, from_fields({"by": by}, StatsQuery).by) if by and found else None
    drawn |= {
        "by": by,
        "sliced": sliced,
        "slice_labels": _LABELS,
        "slices": sliced and sortable("slices", sliced.slices or (), _BY_FIGURES, None),
        "slice_filters": partial(_slice_filters, view, by),
    }
    return page(request, "overview.html", view=view, overview=found, ranges=_ranges(view), **drawn)


def _drawn(view: View, found: Overview, sortable: Callable[..., Table[Any]]) -> dict[str, Any]:
    def named(field: str, groups: dict[str, Totals]) -> list[Named]:
        rows = (Named(name, totals, {field: name}) for name, totals in groups.items())
        return sorted(rows, key=lambda row: (-row.totals.runs, row.name))

    columns = _columns(view, found)
    return {
        "columns": columns,
        "periods": [column for column in columns if column.totals.runs],
        "agents": sortable("agents", named("agent_id", found.agents), _BY_TOTALS, "-runs"),
        "models": sortable("models", named("model", found.models), _BY_TOTALS, "-runs"),
        "tools": sortable("tools", found.tools, _BY_ERRORS, None),
        "worst_left_out": _worst_left_out,
        "calls_since": _text(found.calls_since) if found.calls_since else None,
        "results": RESULTS,
        # From the bottom of a bar up. Failures stand on the axis, where they are easiest to compare.
        "result_parts": lambda totals: [(result, totals.results[result]) for result in RESULTS],
        "charts": charts,
    }


def _worst_left_out(shown: Table[Named]) -> Named | None:
    """A row beyond the table's end that fails more often than any in it, such as a quiet agent's."""
    worst = max(shown.rows + shown.left_out, key=lambda row: row.totals.failure_rate or 0, default=None)
    return None if worst in shown.rows else worst


def _slice_filters(view: View, by: str, value: str | None) -> dict[str, Any] | None:
    """None if it would replace a filter, and so lead to other runs."""
    if not value:
        return None
    if by not in _LABELS:
        return {"attribute": list(dict.fromkeys([*view.given.get("attribute", ()), f"{attribute_name(by)}={value}"]))}
    name = _LABELS[by].filter
    return {name: value} if view.given.get(name, value) == value else None


def _columns(view: View, found: Overview) -> list[Column]:
    since, until, columns = view.filters.since, view.filters.until, []
    for period, label in zip(found.periods, charts.time_labels(found.periods, found.width), strict=True):
        # The filters may cut the first and the last period short.
        start, end = max(period.start, since or period.start), min(period.end, until or period.end)
        filters: dict[str, Any] = {"since": _text(start), "until": _text(end)}
        name = charts.period_name(period, found.width)
        columns.append(Column(name, label, view.link(**filters), period.totals, filters))
    return columns


def _ranges(view: View) -> list[Range]:
    now, since, until = datetime.now(UTC).replace(second=0, microsecond=0), view.filters.since, view.filters.until
    ranges = []
    for name, hours in _RANGES.items():
        start = now - timedelta(hours=hours)
        # A link holds a fixed time, which soon lags a little.
        is_current = bool(since and not until and abs(since - start) <= timedelta(minutes=5 * hours))
        ranges.append(Range(name, view.link("/overview", since=_text(start), until=None), is_current))
    return [*ranges, Range("All time", view.link("/overview", since=None, until=None), not since and not until)]


def _text(moment: datetime) -> str:
    """As short as it can be, and still exact."""
    if moment.second or moment.microsecond:
        return f"{moment.replace(tzinfo=None).isoformat()}Z"
    return f"{moment.replace(tzinfo=None).isoformat(timespec='minutes')}Z".removesuffix("T00:00Z")
