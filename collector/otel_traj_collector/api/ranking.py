"""The route that has the judge compare runs."""

from fastapi import APIRouter, Response

from otel_traj.processing.judging.limits import CapReachedError
from otel_traj.processing.judging.model import JudgeError
from otel_traj.processing.judging.ranking import Ranking, group_members
from otel_traj.processing.judging.settings import NO_JUDGE
from otel_traj.store.filters import Filters
from otel_traj_collector.api.bodies import JsonBody
from otel_traj_collector.api.context import AppBackend, Organization
from otel_traj_collector.api.inputs import Input, Label
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.parsing import from_body
from otel_traj_collector.api.replies import Refusal, invalid, reply
from otel_traj_collector.api.trajectories import PREFIX

router = APIRouter(prefix=PREFIX, tags=["trajectories"])


class Comparison(Input):
    """The runs to compare: a `group`, perhaps only one agent's part of it, or else `ids`."""

    group: Label | None = None
    agent_id: Label | None = None
    ids: list[Label] | None = None

    def __post_init__(self) -> None:
        if (self.group is None) == (self.ids is None):
            raise invalid("group", "give either a group or ids")
        if self.agent_id and not self.group:
            raise invalid("agent_id", "it narrows a group; leave it out with ids")


@router.post("/rank", **operation({200: Ranking}, body=Comparison, errors=(404, 409, 429, 502, 503)))
def rank_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Have the judge score runs against each other in one call, and store each one's `rank_score`."""
    asked = from_body(body, Comparison)
    if not backend.processor.has_judge:
        raise Refusal(409, NO_JUDGE)
    ids = asked.ids
    if ids is None:
        ids = group_members(backend.database, Filters(organization_id, agent_id=asked.agent_id, group=asked.group))
    try:
        return reply(backend.processor.rank(organization_id, ids))
    except CapReachedError as error:
        raise Refusal(429, str(error)) from None
    except JudgeError as error:
        raise Refusal(502, str(error)) from None
