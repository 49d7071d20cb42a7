"""The list of runs, and its download."""

import hashlib
import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.types import Send

from otel_traj.dialects.diagnosis import why_no_run
from otel_traj.errors import Error
from otel_traj.formats.exporters.exporting import Export
from otel_traj.search.ranking import SearchResult
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Listing, Row
from otel_traj_collector.access.middleware import wants_page
from otel_traj_collector.backend import AppBackend, Backend, CallerOperations, Organization
from otel_traj_collector.http.inputs import ExportQuery, Page, from_fields
from otel_traj_collector.http.replies import Refusal, in_threads, internal_error, reply
from otel_traj_collector.operations import Operations, export_stream
from otel_traj_collector.web.rendering import HEADERS, is_https, page, redirect
from otel_traj_collector.web.selection import PAGE_SIZE, AskedView, View, view_of

logger = logging.getLogger(__name__)

router = APIRouter(include_in_schema=False)

COUNT_LIMIT = 10_000

_EXPORT_OPTIONS = ("to", "reward_from", "allow_inexact", "group_by_task", "drop_duplicates", "dry_run")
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


class _Download(StreamingResponse):
    """The file has no closing line, which a trainer would trip over. So a failure must break the download."""

    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except Error as error:
            logger.warning("A download was cut off. %s", error)
        except OSError:
            raise
        except Exception as error:
            internal_error("A download", error)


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


@router.get("/export")
def export_runs(request: Request, operations: CallerOperations, view: AskedView) -> Response:
    """JSON Lines. A dry run, or an export that would be empty, gives a page with the counts instead."""
    query = request.query_params
    options = from_fields({name: query[name] for name in _EXPORT_OPTIONS if query.get(name)}, ExportQuery).options()
    if view.q:
        runs = operations.existing(hit.trajectory.id for hit in search(operations, view).results)
    else:
        runs = operations.matching(view.filters)
    export = Export(options)
    chunks = export_stream(export, runs)
    # Read before the reply begins, so that an outage still gets its status.
    first = next(chunks, None)
    if first is None or options.dry_run:
        for _ in chunks:
            pass
        return page(request, "export.html", view=view, export=export)
    name = f"otel-traj-{datetime.now(UTC):%Y%m%d-%H%M%S}.{options.to}.jsonl"
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return _Download(in_threads(_rejoined(first, chunks)), headers=headers, media_type="application/x-ndjson")


def search(operations: Operations, view: View) -> SearchResult:
    """The hits that the list shows, without their data."""
    return operations.search(view.q, view.filters, limit=PAGE_SIZE, include_data=False)


def _render(request: Request, backend: Backend, template: str) -> Response:
    view, listing = view_of(request, backend), Listing(backend.database)
    found = _nearest(backend, listing, view) if view.q else newest(listing, view)
    is_store_empty = not found.rows and not listing.count(Filters(view.filters.organization_id), up_to=1)
    address = f"{'https' if is_https(request) else 'http'}://{request.url.netloc}"
    received = is_store_empty and request.app.state.monitor.totals().received.get(view.filters.organization_id)
    return page(
        request,
        template,
        view=view,
        found=found,
        count_limit=COUNT_LIMIT,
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


def _nearest(backend: Backend, listing: Listing, view: View) -> Found:
    result = search(backend.operations(view.filters.organization_id), view)
    similarities = {hit.trajectory.id: hit.similarity for hit in result.results}
    found = listing.named(view.filters.organization_id, list(similarities))
    return Found(found, len(found), similarities=similarities, by_words=result.mode == "words", notice=result.notice)


def _rejoined(first: bytes, rest: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    with closing(rest):
        yield first
        yield from rest
