"""The list of runs."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from otel_traj import jsontext
from otel_traj.search.ranking import SearchResult
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Listing, Row
from otel_traj_collector.access.guard import wants_page
from otel_traj_collector.api.status import POINTERS
from otel_traj_collector.backend import AppBackend, Backend, Organization
from otel_traj_collector.http.inputs import Page, from_fields
from otel_traj_collector.http.replies import Refusal, reply
from otel_traj_collector.web.rendering import HEADERS, is_https, page, redirect
from otel_traj_collector.web.selection import View, view_of

router = APIRouter(include_in_schema=False)

PAGE_SIZE = 50
COUNT_LIMIT = 10_000


@dataclass
class Found:
    rows: list[Row]
    # Counting stops one past COUNT_LIMIT.
    count: int
    has_older: bool = False
    is_first_page: bool = True
    similarities: dict[str, float] = field(default_factory=dict)
    by_words: bool = False
    notice: str | None = None

    @cached_property
    def common_tags(self) -> set[str]:
        """These tell no row from another, so the rows leave them out."""
        return set.intersection(*(set(row.tags) for row in self.rows)) if len(self.rows) > 1 else set()


@router.get("/")
def runs_page(request: Request, backend: AppBackend) -> Response:
    """A client that does not ask for a page gets pointers, and needs no key."""
    if not wants_page(request):
        return PlainTextResponse(POINTERS, headers={"Vary": "Accept"})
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


def search(backend: Backend, view: View) -> SearchResult:
    """The hits that the list shows, without their data."""
    query = backend.settings.redactor.text(jsontext.plain_text(view.q))
    return backend.searcher.search(query, view.filters, limit=PAGE_SIZE, include_data=False)


def _render(request: Request, backend: Backend, template: str) -> Response:
    view, listing = view_of(request), Listing(backend.database)
    found = _nearest(backend, listing, view) if view.q else _newest(request, listing, view)
    is_store_empty = not found.rows and not listing.count(Filters(view.filters.organization_id), up_to=1)
    address = f"{'https' if is_https(request) else 'http'}://{request.url.netloc}"
    return page(
        request,
        template,
        view=view,
        found=found,
        count_limit=COUNT_LIMIT,
        is_store_empty=is_store_empty,
        address=address,
    )


def _newest(request: Request, listing: Listing, view: View) -> Found:
    query = request.query_params
    asked = from_fields({name: query[name] for name in ("after", "after_time") if query.get(name)}, Page)
    found = listing.newest(view.filters, limit=PAGE_SIZE + 1, after=asked.after, after_time=asked.position())
    has_older, is_first_page = len(found) > PAGE_SIZE, asked.after is None
    count = len(found) if is_first_page and not has_older else listing.count(view.filters, up_to=COUNT_LIMIT + 1)
    return Found(found[:PAGE_SIZE], count, has_older, is_first_page)


def _nearest(backend: Backend, listing: Listing, view: View) -> Found:
    result = backend.searcher.explained(search(backend, view), view.filters)
    similarities = {hit.trajectory.id: hit.similarity for hit in result.results}
    found = listing.named(view.filters.organization_id, list(similarities))
    return Found(found, len(found), similarities=similarities, by_words=result.mode == "words", notice=result.notice)
