"""Charts over many runs. Whatever stands for some runs is a link to exactly those."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from otel_traj.store.stats import Stats, compute_overview
from otel_traj.store.stats.figures import Slice
from otel_traj.store.stats.overview import Overview, Totals
from otel_traj.store.stats.slices import attribute_name
from otel_traj_collector.backend import AppBackend, CallerOperations
from otel_traj_collector.http.inputs import StatsQuery, from_fields
from otel_traj_collector.web import charts
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.selection import OUTCOMES, AskedView, View

router = APIRouter(include_in_schema=False)

_RANGES = {"1 hour": 1, "24 hours": 24, "7 days": 7 * 24, "30 days": 30 * 24, "90 days": 90 * 24}


class Column(NamedTuple):
    """One period, in every chart over time."""

    name: str
    label: str
    link: str
    totals: Totals


class Share(NamedTuple):
    """The runs with one outcome. Those with none of the three have no `outcome`, since no one filter finds them."""

    outcome: str | None
    name: str
    runs: int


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


@router.get("/overview")
def overview(request: Request, view: AskedView, backend: AppBackend, operations: CallerOperations) -> HTMLResponse:
    # A search ranks runs and selects none, so the links must not carry one.
    view = replace(view, q="")
    found = compute_overview(backend.database, view.filters)
    drawn = _drawn(view, found) if found else {}
    by = request.query_params.get("by", "").strip()
    sliced = operations.stats(view.filters, from_fields({"by": by}, StatsQuery).by) if by and found else None
    drawn |= {
        "by": by,
        "sliced": sliced,
        "slice_labels": _LABELS,
        "slice_rows": sliced and _slice_rows(view, by, sliced),
    }
    return page(request, "overview.html", view=view, overview=found, ranges=_ranges(view), **drawn)


def _drawn(view: View, found: Overview) -> dict[str, Any]:
    columns = _columns(view, found)
    return {
        "columns": columns,
        "period_rows": [(column.name, column.link, column.totals) for column in columns if column.totals.runs],
        "agent_rows": [(name, view.link(agent_id=name), totals) for name, totals in found.agents.items()],
        "model_rows": [(name, view.link(model=name), totals) for name, totals in found.models.items()],
        "calls_since": _text(found.calls_since) if found.calls_since else None,
        "shares": _shares,
        "outcome_parts": lambda totals: [(share.outcome, share.runs) for share in _shares(totals)],
        "charts": charts,
    }


def _slice_rows(view: View, by: str, found: Stats) -> list[tuple[str | None, Slice]]:
    """A row has no link if that would replace a filter, and so lead to other runs."""

    def link(value: str) -> str | None:
        if by not in _LABELS:
            wanted = [*view.given.get("attribute", ()), f"{attribute_name(by)}={value}"]
            return view.link("/", attribute=list(dict.fromkeys(wanted)))
        name = _LABELS[by].filter
        return view.link("/", **{name: value}) if view.given.get(name, value) == value else None

    return [(link(each.value) if each.value else None, each) for each in found.slices or ()]


def _columns(view: View, found: Overview) -> list[Column]:
    since, until, columns = view.filters.since, view.filters.until, []
    for period, label in zip(found.periods, charts.time_labels(found.periods, found.width), strict=True):
        # The filters may cut the first and the last period short.
        start, end = max(period.start, since or period.start), min(period.end, until or period.end)
        link = view.link(since=_text(start), until=_text(end))
        columns.append(Column(charts.period_name(period, found.width), label, link, period.totals))
    return columns


def _shares(totals: Totals) -> list[Share]:
    """From the bottom of a bar up. Failures stand on the axis, where they are easiest to compare."""
    known = [Share(outcome, name, totals.outcomes.get(outcome, 0)) for outcome, name in reversed(OUTCOMES.items())]
    return [*known, Share(None, "Running or unknown", totals.runs - sum(share.runs for share in known))]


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
