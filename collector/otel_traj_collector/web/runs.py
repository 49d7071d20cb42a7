"""The list of runs, and its search."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from otel_traj.dialects.diagnosis import why_no_run
from otel_traj.search.ranking import Match, Matches
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Listing, Row
from otel_traj_collector.access.middleware import wants_page
from otel_traj_collector.backend import AppBackend, Backend, Organization
from otel_traj_collector.http.inputs import Page, from_fields
from otel_traj_collector.http.replies import Refusal, reply
from otel_traj_collector.operations import Operations
from otel_traj_collector.web.rendering import HEADERS, is_https, page, redirect
from otel_traj_collector.web.selection import PAGE_SIZE, View, view_of

router = APIRouter(include_in_schema=False)

COUNT_LIMIT = 10_000
MATCH_LIMIT = 500

_POINTERS = """\
otel-traj is running. Open this address in a browser to read its runs.

POST /v1/traces               send spans (OTLP/HTTP)
POST /v1/logs                 send log records (OTLP/HTTP)
GET  /v1/trajectories/        the newest trajectories
POST /v1/trajectories/search  search by meaning
POST /v1/trajectories/recall  similar runs, as text for a model
GET  /v1/trajectories/stats   counts and aggregates
GET  /v1/diagnostics          what arrived, and what waits
POST /mcp                     search tools for an MCP client
GET  /openapi.json            every route
"""


@dataclass
class Found:
    rows: list[Row]
    # Counting stops one past COUNT_LIMIT, or in a search at MATCH_LIMIT.
    count: int
    has_more: bool = False
    is_first_page: bool = True
    matches: dict[str, Match] = field(default_factory=dict)
    notice: str | None = None

    @cached_property
    def common_tags(self) -> set[str]:
        """Tags that every row has tell none from another, so the rows leave them out."""
        return set.intersection(*(set(row.tags) for row in self.rows)) if len(self.rows) > 1 else set()


@router.get("/")
def runs_page(request: Request, backend: AppBackend) -> Response:
    """A client that does not ask for a page gets pointers, and needs no key."""
    if not wants_page(request):
        return PlainTextResponse(_POINTERS, headers={"Vary": "Accept"})
    return _render(request, backend, "runs.html")


@router.get("/rows")
def rows(request: Request, backend: AppBackend) -> Response:
    """The part of the list that changes, for its script to poll."""
    response = _render(request, backend, "run_rows.html")
    tag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
    if request.headers.get("if-none-match", "").removeprefix("W/") == tag:
        response = Response(status_code=304, headers=HEADERS)
    response.headers["ETag"] = tag
    return response


@router.get("/suggestions")
def suggestions(organization_id: Organization, backend: AppBackend) -> Response:
    known = Listing(backend.database).suggestions(organization_id)
    return reply(known | {"failed_tool": known.get("tool", [])}, headers=HEADERS)


@router.get("/compare/chosen")
async def compare_chosen(request: Request) -> Response:
    """Checkboxes share one name, and the comparison takes two."""
    chosen = request.query_params.getlist("run")
    if len(chosen) != 2:
        raise Refusal(422, "A comparison takes two runs. Go back and tick exactly two.")
    return redirect(f"/compare?{urlencode({'a': chosen[0], 'b': chosen[1]})}")


def search(operations: Operations, view: View) -> Matches:
    """The matches of every page. Asking for more would bring other candidates, and so shift the pages."""
    return operations.matches(view.q, view.filters, limit=MATCH_LIMIT)


def _render(request: Request, backend: Backend, template: str) -> Response:
    view, listing = view_of(request, backend), Listing(backend.database)
    found = _matching(backend, listing, view) if view.q else newest(listing, view)
    is_store_empty = not found.rows and not listing.count(Filters(view.filters.organization_id), up_to=1)
    address = f"{'https' if is_https(request) else 'http'}://{request.url.netloc}"
    received = is_store_empty and request.app.state.monitor.totals().received.get(view.filters.organization_id)
    return page(
        request,
        template,
        view=view,
        found=found,
        count_limit=COUNT_LIMIT,
        match_limit=MATCH_LIMIT,
        page_size=PAGE_SIZE,
        is_store_empty=is_store_empty,
        why_no_run=why_no_run(received.counts()) if received else None,
        address=address,
    )


def newest(listing: Listing, view: View) -> Found:
    asked = from_fields({name: value for name, value in view.position.items() if name != "rank"}, Page)
    found = listing.newest(view.filters, limit=PAGE_SIZE + 1, after=asked.after, after_time=asked.position())
    has_older, is_first_page = len(found) > PAGE_SIZE, asked.after is None
    count = len(found) if is_first_page and not has_older else listing.count(view.filters, up_to=COUNT_LIMIT + 1)
    return Found(found[:PAGE_SIZE], count, has_older, is_first_page)


def _matching(backend: Backend, listing: Listing, view: View) -> Found:
    result, end = search(backend.operations(view.filters.organization_id), view), view.rank + PAGE_SIZE
    matches = {match.id: match for match in result.results[view.rank : end]}
    found = listing.named(view.filters.organization_id, list(matches))
    return Found(found, len(result.results), len(result.results) > end, not view.rank, matches, result.notice)
