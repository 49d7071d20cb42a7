"""Puts together the page of one run."""

from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse

from otel_traj.store.filters import Filters
from otel_traj.store.run_page import Brief, Briefs
from otel_traj_collector.api.context import Backend
from otel_traj_collector.web.conversation import window
from otel_traj_collector.web.reading import Reading, whole_number
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.selection import View
from otel_traj_collector.web.timeline import timeline

_SIBLINGS_EACH_SIDE = 8
_MAX_TRACES = 10
# A link into a long run leaves this many entries above its target in view.
_LEAD_IN = 3
_NOTES = {
    "reward": "The reward is saved.",
    "tags": "The tags are saved.",
    "next": "This is the last run in the list.",
    "previous": "This is the first run in the list.",
}


def run_page(
    request: Request,
    backend: Backend,
    view: View,
    run: Reading,
    *,
    status: int = 200,
    problem: str | None = None,
    remedy: tuple[str, str] | None = None,
) -> HTMLResponse:
    """`problem` says why what was asked for was not done, and `remedy` is a link's text and address."""
    start = _start(request, run)
    shown = window(run.entries[start:])
    return page(
        request,
        "run.html",
        status=status,
        run=run,
        view=view,
        shown=shown,
        start=start,
        end=start + len(shown),
        earlier=start - len(window(run.entries[:start][::-1])),
        timeline=timeline(run.data, run.entries) if run.data else None,
        siblings=_siblings(backend, run),
        traces=_traces(run, backend.settings.trace_url),
        note=_NOTES.get(request.query_params.get("note", "")),
        problem=problem,
        remedy=remedy,
    )


def _start(request: Request, run: Reading) -> int:
    """The first entry to show: that named by `from`, or one shortly before the entry `at` or the `step`."""
    start, target = whole_number(request, "from"), whole_number(request, "at")
    last = max(len(run.entries) - 1, 0)
    if (step := whole_number(request, "step")) is not None:
        start = next((entry.number for entry in run.entries if entry.step == max(step, 1)), last)
    elif target is not None:
        start = max(target - _LEAD_IN, 0)
        if start + len(window(run.entries[start:])) <= target:
            start = target
    return min(start or 0, last)


def _siblings(backend: Backend, run: Reading) -> list[Brief]:
    """The runs of its group around it, oldest first."""
    if not run.brief.group:
        return []
    briefs, group = Briefs(backend.database), Filters(run.record.organization_id, group=run.brief.group)
    older, newer = (briefs.beside(run.brief, group, older=side, limit=_SIBLINGS_EACH_SIDE) for side in (True, False))
    return [*reversed(older), run.brief, *newer] if older or newer else []


def _traces(run: Reading, template: str | None) -> list[tuple[str, str | None]]:
    given = run.fact("trace_ids")
    ids = [each for each in given if isinstance(each, str)][:_MAX_TRACES] if isinstance(given, list) else []
    # Posted data may name anything, and dots could lead to another page of the backend.
    return [
        (each, template.replace("{trace_id}", quote(each)) if template and each.replace("-", "").isalnum() else None)
        for each in ids
    ]
