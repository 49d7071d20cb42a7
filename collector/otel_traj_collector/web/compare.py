"""Two runs side by side."""

from fastapi import APIRouter, Request, Response

from otel_traj_collector.api.context import AppBackend, Organization
from otel_traj_collector.api.replies import invalid
from otel_traj_collector.web.conversation import window
from otel_traj_collector.web.parting import compare
from otel_traj_collector.web.reading import Reading, whole_number
from otel_traj_collector.web.rendering import page

router = APIRouter(include_in_schema=False)


@router.get("/compare")
def compare_runs(request: Request, organization_id: Organization, backend: AppBackend) -> Response:
    """`shared` and `parted` are the first rows to show of the two parts."""
    for name in "ab":
        if not request.query_params.get(name):
            raise invalid(name, "give the ids of two runs as a and b, or choose Compare on the page of a run")
    a, b = (Reading.load(backend, organization_id, request.query_params[name]) for name in "ab")
    comparison = compare(a.entries, b.entries)
    starts = {name: whole_number(request, name) or 0 for name in ("shared", "parted")}
    shown = {name: window(getattr(comparison, name)[start:]) for name, start in starts.items()}
    return page(request, "compare.html", a=a, b=b, comparison=comparison, starts=starts, shown=shown)
