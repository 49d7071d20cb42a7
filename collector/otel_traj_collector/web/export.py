"""Downloads the runs that the list shows."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from otel_traj.document import Trajectory
from otel_traj.errors import Error, NotFoundError
from otel_traj.formats.exporters.exporting import PAGE_SIZE, Export
from otel_traj.formats.exporters.registry import Options
from otel_traj_collector.api.transfer import ExportQuery, off_the_loop, runs_from
from otel_traj_collector.backend import AppBackend, Backend
from otel_traj_collector.http.inputs import from_fields
from otel_traj_collector.http.replies import internal_error
from otel_traj_collector.web.rendering import HEADERS, page
from otel_traj_collector.web.runs import search
from otel_traj_collector.web.selection import AskedView, View

logger = logging.getLogger(__name__)

router = APIRouter(include_in_schema=False)

_OPTIONS = ("to", "reward_from", "allow_inexact", "group_by_task", "drop_duplicates", "dry_run")
_CHUNK_BYTES = 2**18
_MAX_SILENCE_S = 5


@router.get("/export")
def export_runs(request: Request, backend: AppBackend, view: AskedView) -> Response:
    """JSON Lines. A dry run, or an export that would be empty, gives a page with the counts instead."""
    query = request.query_params
    wanted = from_fields({name: query[name] for name in _OPTIONS if query.get(name)}, ExportQuery)
    export = Export(Options(**{name: getattr(wanted, name) for name in _OPTIONS}))
    chunks = _chunks(export, _runs(backend, view))
    # Read before the reply begins, so that an outage still gets its status.
    first = next(chunks, None)
    if first is None or wanted.dry_run:
        for _ in chunks:
            pass
        return page(request, "export.html", view=view, options=export.options, report=export.report)
    name = f"otel-traj-{datetime.now(UTC):%Y%m%d-%H%M%S}.{wanted.to}.jsonl"
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return _Download(off_the_loop(_rejoined(first, chunks)), headers=headers, media_type="application/x-ndjson")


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


def _runs(backend: Backend, view: View) -> Iterator[Trajectory]:
    records = backend.records
    if not view.q:
        yield from runs_from(records, view.filters, records.newest(view.filters, limit=PAGE_SIZE))
        return
    for hit in search(backend, view).results:
        with suppress(NotFoundError):
            yield records.get(view.filters.organization_id, hit.trajectory.id)


def _chunks(export: Export, runs: Iterator[Trajectory]) -> Generator[bytes, None, None]:
    chunk, sent_at = bytearray(), time.monotonic()
    with closing(export.pieces(runs)) as pieces:
        for _, piece in pieces:
            chunk += piece
            if len(chunk) >= _CHUNK_BYTES or time.monotonic() - sent_at > _MAX_SILENCE_S:
                # JSON ignores a space, and it keeps the browser and any proxy from timing out.
                yield bytes(chunk) or b" "
                chunk, sent_at = bytearray(), time.monotonic()
    if chunk:
        yield bytes(chunk)


def _rejoined(first: bytes, rest: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    with closing(rest):
        yield first
        yield from rest
