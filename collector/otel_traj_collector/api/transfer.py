"""Trajectories in bulk: the export and import routes."""

import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Meta, Struct

from otel_traj import jsontext
from otel_traj.client.batches import STORE_HEADER
from otel_traj.document.identity import Numbering
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters.exporting import Export
from otel_traj.formats.files.json_values import has_nan_reward, spell_out_rewards
from otel_traj.formats.importers.documents import read_document
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.trajectories import PREFIX
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.bodies import Body, JsonBody
from otel_traj_collector.http.inputs import MAX_LIMIT, ExportQuery, Input, from_body, from_query
from otel_traj_collector.http.replies import in_threads, reply
from otel_traj_collector.operations import export_stream

router = APIRouter(prefix=PREFIX, tags=["trajectories"])

_MEDIA_TYPE = "application/x-ndjson"
_MAY_NOT_BE_FINITE = re.compile(rb'"reward"\s*:\s*-?(NaN|Infinity|[\d.]+[eE]\+?\d{3})')

UploadId = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", description="32 hex digits that the caller chooses.")]


class Import(Input):
    """Records as the list and the export give them."""

    trajectories: Annotated[list[dict[str, Any]], Meta(max_length=MAX_LIMIT)]
    upload_id: UploadId | None = None


class Upload(Input):
    """Files in base64, ahead of the import that names the same `upload_id`. They wait for an hour."""

    upload_id: UploadId
    files: Annotated[list[str], Meta(max_length=MAX_LIMIT)]


class Uploaded(Struct):
    """For each file, what to put in its `data`."""

    placeholders: list[str]


class RefusedRecord(Struct):
    """`index` counts from 0."""

    index: int
    reason: str


class Imported(Struct, omit_defaults=True):
    """How many records were new, were stored already, and had been deleted. `revised` sessions' runs had grown."""

    added: int
    known: int
    deleted: int
    refused: list[RefusedRecord]
    revised: int = 0


def _described() -> dict[str, Any]:
    described = operation({200: None}, query=ExportQuery, errors=(503,))
    described["responses"][200]["content"] = {_MEDIA_TYPE: {"schema": {"type": "string"}}}
    return described


@router.get("/export", **_described())
def export_trajectories(operations: CallerOperations, request: Request) -> Response:
    """JSON Lines. The last line is `{"export": {"complete": true, …}}`; without it, the stream was cut off."""
    asked = from_query(request, ExportQuery)
    export, runs = Export(asked.options()), operations.matching(asked.filters(operations.organization_id))
    chunks = export_stream(export, runs, split=asked.split or "train", with_report=True)
    return StreamingResponse(in_threads(chunks), media_type=_MEDIA_TYPE)


@router.post("/import", **operation({200: Imported}, body=Import, errors=(503,)))
def import_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """Add records with their ids, times, rewards, scores, tags, summaries and lessons. Safe to repeat."""
    records, refused, numbering = [], [], Numbering()
    asked = _asked(body)
    for index, given in enumerate(asked.trajectories):
        try:
            if has_nan_reward(given):
                raise InvalidInputError("reward is NaN. Write a number such as 0.5, or null.")
            record = read_document(given)
            if asked.upload_id:
                operations.check_upload(asked.upload_id, record)
            records.append(record if given.get("id") else numbering.distinct(record))
        except InvalidInputError as error:
            refused.append(RefusedRecord(index, str(error)))
    counts = operations.add(records)
    if asked.upload_id:
        operations.end_upload(asked.upload_id)
    imported = Imported(counts["added"], counts["known"], counts["deleted"], refused, counts["revised"])
    return reply(imported, headers={} if asked.trajectories else {STORE_HEADER: operations.store_id()})


@router.post("/import/files", **operation({200: Uploaded}, body=Upload, errors=(503,)))
def upload_files(operations: CallerOperations, body: JsonBody) -> Response:
    """Send the files of a record that is too large for one request."""
    asked = from_body(body, Upload)
    return reply(Uploaded(operations.upload(asked.upload_id, asked.files)))


def _asked(body: Body) -> Import:
    """jsontext reads NaN and infinity as null, so a body that may have such a reward is parsed again to keep it."""
    content = body.content()
    asked = from_body(Body(content, ""), Import)
    if not _MAY_NOT_BE_FINITE.search(content):
        return asked
    as_sent = json.loads(content.decode("utf-8", "replace"), strict=False)["trajectories"]
    return Import([jsontext.valid_json(spell_out_rewards(record)) for record in as_sent], asked.upload_id)
