"""Retention and erasure."""

import time
from typing import Annotated

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from otel_traj.assembly.erasure import Subject
from otel_traj.store.erasure import deletion
from otel_traj.store.erasure.deletion import Erased, Eraser
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.trajectories import PREFIX
from otel_traj_collector.backend import AppBackend, Organization
from otel_traj_collector.http.bodies import JsonBody
from otel_traj_collector.http.inputs import MAX_LIMIT, Input, Label, Score, Selection, from_body
from otel_traj_collector.http.replies import invalid, reply

router = APIRouter(prefix=PREFIX, tags=["trajectories"])

# A request starts no new batch after this long, which keeps it within proxies' time-outs and a shutdown's grace.
WORK_S = 5.0


class Pruning(Selection):
    """Of the runs that match every filter, those that break any rule go. `keep` counts among what the others leave."""

    older_than_s: Annotated[float, Meta(gt=0, le=36_500 * 86_400)] | None = None
    keep: Annotated[int, Meta(ge=0, le=10**12)] | None = None
    below_score: Score | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.older_than_s is None and self.keep is None and self.below_score is None:
            raise invalid("older_than_s", "give at least one rule: older_than_s, keep or below_score")


class Pruned(Struct):
    """How many runs went, or would go. With `more`, time ran out: send the same request again."""

    pruned: int
    dry_run: bool
    more: bool = False


class Erasure(Input):
    """What to erase: `ids`, or else a conversation, or else a user."""

    ids: Annotated[list[Label], Meta(min_length=1, max_length=MAX_LIMIT)] | None = None
    conversation_id: Label | None = None
    user_id: Label | None = None
    resume: Annotated[str, Meta(pattern="^[0-9a-f]{1,64}$", description="From the answer before.")] | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.ids, self.conversation_id, self.user_id)) != 1:
            raise invalid("ids", "give exactly one of ids, conversation_id and user_id")


@router.post("/prune", **operation({200: Pruned}, body=Pruning, errors=(503,)))
def prune_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Delete for good the trajectories that are too old, too many or scored too low."""
    asked = from_body(body, Pruning)
    filters, rules = asked.filters(organization_id), deletion.Rules(asked.older_than_s, asked.keep, asked.below_score)
    if asked.dry_run:
        return reply(Pruned(deletion.count(backend.database, filters, rules), dry_run=True))
    deadline, total = time.monotonic() + WORK_S, 0
    for deleted in deletion.prune(backend.database, filters, rules):
        total += deleted
        if time.monotonic() > deadline:
            return reply(Pruned(total, dry_run=False, more=True))
    return reply(Pruned(total, dry_run=False))


@router.post("/erase", **operation({200: Erased}, body=Erasure, errors=(503,)))
def erase_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Delete for good some runs, a conversation or a user, with their embeddings and staged spans."""
    asked, eraser = from_body(body, Erasure), Eraser(backend.database, organization_id)
    deadline = time.monotonic() + WORK_S
    if asked.ids:
        return reply(eraser.by_ids(asked.ids, asked.resume, deadline))
    subject = (
        Subject("user_id", asked.user_id) if asked.user_id else Subject("conversation_id", asked.conversation_id or "")
    )
    return reply(eraser.by_subject(subject, asked.resume, deadline))
