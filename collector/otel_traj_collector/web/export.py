"""The download of the listed runs, with what it leaves out and what would work better."""

import logging
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from otel_traj.document import Trajectory
from otel_traj.errors import Error
from otel_traj.formats.exporters.exporting import Export
from otel_traj.formats.exporters.registry import TRAINING_FORMATS, Options
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import ExportQuery, from_fields
from otel_traj_collector.http.replies import in_threads, internal_error
from otel_traj_collector.operations import Operations, export_stream
from otel_traj_collector.web.rendering import HEADERS, page
from otel_traj_collector.web.runs import search
from otel_traj_collector.web.selection import AskedView, View

logger = logging.getLogger(__name__)

router = APIRouter(include_in_schema=False)

_OPTIONS = ("to", "reward_from", "allow_inexact", "group_by_task", "drop_duplicates")
# Other ways to export are tried on this many runs.
_SAMPLE = 100
# For each option that can let a run in: its value that lets in most, and the form's words for that.
_RELAXED: dict[str | None, tuple[Any, str]] = {
    "allow_inexact": (True, "allowing inexact runs"),
    "reward_from": ("outcome_score", "with rewards from the score"),
    "group_by_task": (True, "grouped by task"),
}


class Alternative(NamedTuple):
    to: str
    changes: list[str]
    link: str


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


@router.get("/export")
def export_runs(request: Request, operations: CallerOperations, view: AskedView) -> Response:
    """JSON Lines. A dry run, or an export that would be empty, gives a page with the counts instead.

    A file cannot say what it lacks. So with `report`, if runs are left out, that page comes first and starts it.
    """
    query = request.query_params
    options = from_fields(
        {name: query[name] for name in (*_OPTIONS, "dry_run") if query.get(name)}, ExportQuery
    ).options()
    if options.dry_run or (query.get("report") and (options.to != "trajectory" or options.drop_duplicates)):
        counted = _dry_run(options, _runs(operations, view))
        if options.dry_run or counted.exclusions or not counted.report.lines:
            return _report(request, operations, view, counted, starts=not options.dry_run)
    export = Export(options)
    chunks = export_stream(export, _runs(operations, view))
    # Read before the reply begins, so that an outage still gets its status.
    if (first := next(chunks, None)) is None:
        return _report(request, operations, view, export, starts=False)
    name = f"otel-traj-{datetime.now(UTC):%Y%m%d-%H%M%S}.{options.to}.jsonl"
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return _Download(in_threads(_rejoined(first, chunks)), headers=headers, media_type="application/x-ndjson")


def _runs(operations: Operations, view: View) -> Iterator[Trajectory]:
    if view.q:
        return operations.existing(match.id for match in search(operations, view).results)
    return operations.matching(view.filters)


def _dry_run(options: Options, runs: Iterator[Trajectory]) -> Export:
    export = Export(replace(options, dry_run=True))
    deque(export.pieces(runs), maxlen=0)
    return export


def _report(request: Request, operations: Operations, view: View, export: Export, *, starts: bool) -> Response:
    alternatives = []
    if not export.report.lines:
        sample = list(islice(_runs(operations, view), _SAMPLE))
        formats = dict.fromkeys(
            (export.options.to, *("trl-kto", "chat") * (export.options.to in TRAINING_FORMATS), "trajectory")
        )
        alternatives = [
            found for to in formats if (found := _alternative(view, replace(export.options, to=to), sample))
        ]
    download = _link(view, export.options) if starts and export.report.lines else None
    response = page(request, "export.html", view=view, export=export, download=download, alternatives=alternatives)
    if download:
        response.headers["Refresh"] = f"0; url={download}"
    return response


def _alternative(view: View, options: Options, sample: list[Trajectory]) -> Alternative | None:
    """Relaxes the options that keep runs out, one at a time, until the format has something to write."""
    changes: dict[str | None, str] = {}
    while not (tried := _dry_run(options, iter(sample))).report.lines:
        names = [each.option for each, _ in tried.exclusions.most_common() if each.option in _RELAXED.keys() - changes]
        if not names:
            return None
        value, changes[names[0]] = _RELAXED[names[0]]
        options = replace(options, **{str(names[0]): value})
    return Alternative(options.to, list(changes.values()), _link(view, options, dry_run="true"))


def _link(view: View, options: Options, **more: str) -> str:
    return view.action("/export", **{name: str(getattr(options, name) or "").lower() for name in _OPTIONS}, **more)


def _rejoined(first: bytes, rest: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    with closing(rest):
        yield first
        yield from rest
