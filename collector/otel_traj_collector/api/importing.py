"""The route that takes whole trajectories in bulk."""

import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from otel_traj import jsontext
from otel_traj.document.identity import Numbering
from otel_traj.errors import InvalidInputError
from otel_traj.formats.documents import read_document
from otel_traj.formats.rewards import has_nan_reward, spell_out_rewards
from otel_traj.store.imports import import_records
from otel_traj_collector.api.bodies import Body, JsonBody
from otel_traj_collector.api.context import AppBackend, Organization
from otel_traj_collector.api.inputs import MAX_LIMIT, Input
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.parsing import from_body
from otel_traj_collector.api.replies import reply
from otel_traj_collector.api.trajectories import PREFIX

router = APIRouter(prefix=PREFIX, tags=["trajectories"])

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
