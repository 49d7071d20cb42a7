"""The routes under /v1/trajectories. They are plain functions, which FastAPI runs off the event loop."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from msgspec import Struct, structs

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.judge.limits import CapReachedError
from otel_traj.judge.model import JudgeError
from otel_traj.judge.ranking import Ranking, group_members
from otel_traj.judge.settings import NO_JUDGE
from otel_traj.recall import tool_schema
from otel_traj.recall.selection import Chooser, Recalled
from otel_traj.search.ranking import SearchResult
from otel_traj.store.records.columns import MAX_LABEL_LENGTH
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats import Stats, compute_stats
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.backend import AppBackend, Organization
from otel_traj_collector.http.bodies import JsonBody
from otel_traj_collector.http.inputs import (
    Changes,
    Input,
    Label,
    NewReward,
    NewTrajectory,
    Page,
    Recall,
    Search,
    Selection,
    SimilarQuery,
    from_body,
    from_query,
)
from otel_traj_collector.http.replies import Refusal, invalid, reply

PREFIX = "/v1/trajectories"

router = APIRouter(prefix=PREFIX, tags=["trajectories"])

Id = Annotated[str, Path(alias="id", description="A trajectory's id. A superseded id stands for its successor.")]


class EarlyReward(Struct):
    """A reward that is kept until its trajectory arrives."""

    id: str
    reward: float


@router.post("/", **operation({200: Trajectory}, body=NewTrajectory, errors=(503,)))
def create_trajectory(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Store a trajectory that did not come from spans. It is processed in the background."""
    new = from_body(body, NewTrajectory)
    redactor = backend.settings.redactor
    record = backend.records.create(organization_id, redactor.field("agent_id", new.agent_id), redactor.data(new.data))
    backend.processor.wake()
    return reply(record)


@router.get("/", **operation({200: list[Trajectory]}, query=Page, errors=(404, 503)))
def list_trajectories(organization_id: Organization, backend: AppBackend, request: Request) -> Response:
    """The trajectories that match every filter, newest first."""
    page = from_query(request, Page)
    filters = page.filters(organization_id)
    found = backend.records.newest(
        filters, limit=page.limit, after=page.after, after_time=page.position(), include_data=page.include_data
    )
    return reply(found)


@router.post("/search", **operation({200: SearchResult}, body=Search, errors=(503,)))
def search_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """The trajectories nearest in meaning to the query, among those that match every filter."""
    search = from_body(body, Search)
    query = backend.settings.redactor.text(jsontext.plain_text(search.query))
    filters = search.filters(organization_id)
    found = backend.searcher.search(query, filters, limit=search.limit, include_data=search.include_data)
    return reply(backend.searcher.explained(found, filters))


@router.get("/{id}/similar", **operation({200: SearchResult}, query=SimilarQuery, errors=(404, 503)))
def similar_trajectories(
    organization_id: Organization, backend: AppBackend, trajectory_id: Id, request: Request
) -> Response:
    """The other trajectories nearest in meaning to this one, among those that match every filter."""
    asked = from_query(request, SimilarQuery)
    run, filters = backend.records.get(organization_id, trajectory_id), asked.filters(organization_id)
    found = backend.searcher.similar(run, filters, limit=asked.limit, include_data=asked.include_data)
    return reply(backend.searcher.explained(found, filters, like=run.id))


@router.post("/recall", **operation({200: Recalled}, body=Recall, errors=(503,)))
def recall_trajectories(organization_id: Organization, backend: AppBackend, body: JsonBody) -> Response:
    """Up to three distinct runs on similar tasks, as text for a model to read. No user is quoted to another."""
    asked = from_body(body, Recall)
    chooser, filters = Chooser(backend.searcher, backend.records), asked.filters(organization_id)
    query = backend.settings.redactor.text(asked.query)
    audience = tool_schema.audience(user_id=asked.user_id, for_user=asked.for_user, all_users=asked.all_users)
    return reply(chooser.recall(query, filters, audience=audience, limit=asked.limit, max_tokens=asked.max_tokens))


@router.get("/stats", **operation({200: Stats}, query=Selection, errors=(503,)))
def trajectory_stats(organization_id: Organization, backend: AppBackend, request: Request) -> Response:
    """Counts and aggregates over the trajectories that match every filter."""
    return reply(compute_stats(backend.database, from_query(request, Selection).filters(organization_id)))


@router.get("/{id}", **operation({200: Trajectory}, errors=(404, 503)))
def get_trajectory(organization_id: Organization, backend: AppBackend, trajectory_id: Id) -> Response:
    """One trajectory, with its data."""
    return reply(backend.records.get(organization_id, trajectory_id))


@router.patch("/{id}", **operation({200: Trajectory}, body=Changes, errors=(404, 503)))
def update_trajectory(
    organization_id: Organization, backend: AppBackend, trajectory_id: Id, body: JsonBody
) -> Response:
    """Change the fields that are given. Once `data` is replaced, spans no longer revise it."""
    changes, redactor = from_body(body, Changes), backend.settings.redactor
    if isinstance(changes.data, dict):
        changes.data = redactor.data(changes.data)
    if isinstance(changes.tags, list):
        changes.tags = redactor.field("tags", changes.tags)
    record = backend.records.update(organization_id, trajectory_id, **structs.asdict(changes))
    backend.processor.wake()
    return reply(record)


@router.delete("/{id}", **operation({204: None}, errors=(404, 503)))
def delete_trajectory(organization_id: Organization, backend: AppBackend, trajectory_id: Id) -> Response:
    """Delete a trajectory for good: repeated spans do not bring it back."""
    backend.records.delete(organization_id, trajectory_id)
    return Response(status_code=204)


@router.post("/{id}/reward", **operation({200: Trajectory, 202: EarlyReward}, body=NewReward, errors=(404, 503)))
def reward_trajectory(
    organization_id: Organization, backend: AppBackend, trajectory_id: Id, body: JsonBody
) -> Response:
    """Set the reward, also before the trajectory exists. The latest one wins."""
    if len(trajectory_id) > MAX_LABEL_LENGTH:
        raise invalid("id", f"it is longer than {MAX_LABEL_LENGTH} characters")
    reward = from_body(body, NewReward).reward
    record = backend.records.reward(organization_id, trajectory_id, reward)
    return reply(EarlyReward(trajectory_id, reward), 202) if record is None else reply(record)


@router.post("/{id}/process", **operation({200: Trajectory}, errors=(404, 503)))
def process_trajectory(organization_id: Organization, backend: AppBackend, trajectory_id: Id) -> Response:
    """Summarise and embed a trajectory now, and judge it if a judge is named."""
    backend.processor.process(organization_id, trajectory_id)
    return reply(backend.records.get(organization_id, trajectory_id))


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
