"""Trajectories in bulk: the export and import routes."""

import json
import re
import time
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Meta, Struct, structs
from starlette.concurrency import run_in_threadpool

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.document.identity import Numbering
from otel_traj.errors import Error, InvalidInputError
from otel_traj.formats.exporters.exporting import PAGE_SIZE, Export, each_once
from otel_traj.formats.exporters.registry import NAMES, Options, RewardField, Split
from otel_traj.formats.files.json_values import has_nan_reward, spell_out_rewards
from otel_traj.formats.importers.documents import read_document
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.imports import import_records
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.trajectories import PREFIX
from otel_traj_collector.backend import AppBackend, Organization
from otel_traj_collector.http.bodies import Body, JsonBody
from otel_traj_collector.http.inputs import MAX_LIMIT, Input, Selection, from_body, from_query
from otel_traj_collector.http.replies import internal_error, invalid, reply

router = APIRouter(prefix=PREFIX, tags=["trajectories"])

_MEDIA_TYPE = "application/x-ndjson"
_CHUNK_BYTES = 2**18
_MAX_SILENCE_S = 5


class ExportQuery(Selection):
    """Which trajectories to export, and how."""

    to: Annotated[str, Meta(extra_json_schema={"enum": list(NAMES)})] = Options.to
    reward_from: RewardField = Options.reward_from
    threshold: float = Options.threshold
    allow_inexact: bool = Options.allow_inexact
    per_reply: bool = Options.per_reply
    group_by_task: bool = Options.group_by_task
    drop_duplicates: bool = Options.drop_duplicates
    validation_share: Annotated[float, Meta(ge=0, lt=1)] = Options.validation_share
    split: Split | None = None
    dry_run: bool = Options.dry_run

    def __post_init__(self) -> None:
        if self.to not in NAMES:
            raise invalid("to", f"expected one of {', '.join(NAMES)}")
        if bool(self.split) != bool(self.validation_share) and not self.dry_run:
            raise invalid("split", "give it together with validation_share, or give neither")


def _described() -> dict[str, Any]:
    described = operation({200: None}, query=ExportQuery, errors=(503,))
    described["responses"][200]["content"] = {_MEDIA_TYPE: {"schema": {"type": "string"}}}
    return described


@router.get("/export", **_described())
def export_trajectories(organization_id: Organization, backend: AppBackend, request: Request) -> Response:
    """JSON Lines. The last line is `{"export": {"complete": true, …}}`; without it, the stream was cut off."""
    wanted = from_query(request, ExportQuery)
    export = Export(Options(**{name: getattr(wanted, name) for name in Options.__dataclass_fields__}))
    filters = wanted.filters(organization_id)
    # Read before the reply begins, so that an outage still gets its status.
    first_page = backend.records.newest(filters, limit=PAGE_SIZE)
    chunks = _chunks(export, runs_from(backend.records, filters, first_page), wanted.split or "train")
    return StreamingResponse(off_the_loop(chunks), media_type=_MEDIA_TYPE)


def runs_from(records: Records, filters: Filters, page: list[Trajectory]) -> Iterator[Trajectory]:
    return each_once(_pages(records, filters, page))


def _pages(records: Records, filters: Filters, page: list[Trajectory]) -> Iterator[Trajectory]:
    """No connection is held between pages, so a slow reader holds up nobody."""
    yield from page
    while len(page) == PAGE_SIZE:
        last = page[-1]
        page = records.newest(
            filters, limit=PAGE_SIZE, after=last.id, after_time=datetime.fromisoformat(last.created_at)
        )
        yield from page


def _chunks(export: Export, runs: Iterator[Trajectory], wanted: Split) -> Generator[bytes, None, None]:
    chunk, sent_at, is_mid_line = bytearray(), time.monotonic(), False
    ending: dict[str, Any]
    try:
        with closing(export.pieces(runs)) as pieces:
            for split, piece in pieces:
                if piece and split == wanted:
                    chunk += piece
                    is_mid_line = not piece.endswith(b"\n")
                if len(chunk) >= _CHUNK_BYTES or time.monotonic() - sent_at > _MAX_SILENCE_S:
                    # JSON ignores a space, and it keeps the reader and any proxy from timing out.
                    yield bytes(chunk) or b" "
                    chunk, sent_at = bytearray(), time.monotonic()
        ending = {"complete": True, **structs.asdict(export.report)}
    except Exception as error:
        reason = str(error) if isinstance(error, Error) else internal_error("An export", error).detail
        ending = {"complete": False, "error": reason}
    yield bytes(chunk) + b"\n" * is_mid_line + jsontext.dumps({"export": ending}) + b"\n"


async def off_the_loop(chunks: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    """Unlike Starlette's own wrapper, this closes the export, and so its temporary file, when the reader leaves."""
    with closing(chunks):
        while chunk := await run_in_threadpool(next, chunks, b""):
            yield chunk


_MAY_NOT_BE_FINITE = re.compile(rb'"reward"\s*:\s*-?(NaN|Infinity|[\d.]+[eE]\+?\d{3})')


class Import(Input):
    """Records as the list and the export give them."""

    trajectories: Annotated[list[dict[str, Any]], Meta(max_length=MAX_LIMIT)]


class RefusedRecord(Struct):
    """`index` counts from 0."""

    index: int
    reason: str


class Imported(Struct):
    """How many records were new, were stored already, and had been deleted. Only the new ones were written."""

    added: int
    known: int
    deleted: int
    refused: list[RefusedRecord]


@router.post("/import", **operation({200: Imported}, body=Import, errors=(503,)))
def import_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Add records with their ids, times, rewards, scores, tags, summaries and lessons. Safe to repeat."""
    records, refused, numbering = [], [], Numbering()
    for index, given in enumerate(_given(body)):
        try:
            if has_nan_reward(given):
                raise InvalidInputError("reward is NaN. Write a number such as 0.5, or null.")
            record = read_document(given)
            records.append(record if given.get("id") else numbering.distinct(record))
        except InvalidInputError as error:
            refused.append(RefusedRecord(index, str(error)))
    settings = backend.settings
    fates = import_records(backend.database, organization_id, records, settings.reward_range, settings.redactor)
    backend.processor.wake()
    return reply(Imported(fates["added"], fates["known"], fates["deleted"], refused))


def _given(body: Body) -> list[dict[str, Any]]:
    content = body.content()
    given = from_body(Body(content, ""), Import).trajectories
    if not _MAY_NOT_BE_FINITE.search(content):
        return given
    as_sent = json.loads(content.decode("utf-8", "replace"), strict=False)["trajectories"]
    return [jsontext.valid_json(spell_out_rewards(record)) for record in as_sent]
