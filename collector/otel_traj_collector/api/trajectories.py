"""The routes under /v1/trajectories, and /v1/feedback: plain functions, which FastAPI runs off the event loop."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from otel_traj.document import Trajectory
from otel_traj.judge.ranking import Ranking
from otel_traj.recall import tool_schema
from otel_traj.recall.selection import Recalled
from otel_traj.search.ranking import SearchResult
from otel_traj.store.erasure.deletion import Erased
from otel_traj.store.records.columns import MAX_LABEL_LENGTH
from otel_traj.store.records.prefixes import IdMatches
from otel_traj.store.stats import Stats
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.failures import Failures, Queued
from otel_traj_collector.http.bodies import JsonBody
from otel_traj_collector.http.inputs import (
    Changes,
    Comparison,
    Erasure,
    FailureQuery,
    Id,
    IdPrefix,
    NewFeedback,
    NewReward,
    NewTrajectory,
    Page,
    Pruning,
    Recall,
    Search,
    SimilarQuery,
    StatsQuery,
    from_body,
    from_query,
)
from otel_traj_collector.http.replies import invalid, reply, reply_array
from otel_traj_collector.operations import Pruned, Waited

PREFIX = "/v1/trajectories"

router = APIRouter(prefix=PREFIX, tags=["trajectories"])
feedback_router = APIRouter(tags=["trajectories"])


class EarlyReward(Struct):
    """A reward that is kept until its trajectory arrives."""

    id: str
    reward: float


class FeedbackReceipt(Struct):
    """`attached` is false while the feedback waits for its run. A key that cannot read learns nothing more."""

    attached: bool


@router.post("/", **operation({200: Trajectory}, body=NewTrajectory, errors=(503,)))
def create_trajectory(operations: CallerOperations, body: JsonBody) -> Response:
    """Store a trajectory that did not come from spans. It is processed in the background."""
    new = from_body(body, NewTrajectory)
    return reply(operations.create(new.agent_id, new.data))


@router.get("/", **operation({200: list[Trajectory]}, query=Page, errors=(404, 503)))
def list_trajectories(operations: CallerOperations, request: Request) -> Response:
    """The trajectories that match every filter, newest first."""
    return reply_array(operations.newest(from_query(request, Page)))


@router.post("/search", **operation({200: SearchResult}, body=Search, errors=(503,)))
def search_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """The trajectories nearest in meaning to the query, among those that match every filter."""
    asked = from_body(body, Search)
    filters = asked.filters(operations.organization_id)
    return reply(operations.search(asked.query, filters, limit=asked.limit, include_data=asked.include_data))


@router.get("/{id}/similar", **operation({200: SearchResult}, query=SimilarQuery, errors=(404, 503)))
def similar_trajectories(operations: CallerOperations, trajectory_id: Id, request: Request) -> Response:
    """The other trajectories nearest in meaning to this one, among those that match every filter."""
    asked = from_query(request, SimilarQuery)
    run, filters = operations.outline(trajectory_id), asked.filters(operations.organization_id)
    return reply(operations.similar(run, filters, limit=asked.limit, include_data=asked.include_data))


@router.post("/recall", **operation({200: Recalled}, body=Recall, errors=(503,)))
def recall_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """Up to three distinct runs on similar tasks, as text for a model to read. No user is quoted to another."""
    asked = from_body(body, Recall)
    filters = asked.filters(operations.organization_id)
    audience = tool_schema.audience(user_id=asked.user_id, for_user=asked.for_user, all_users=asked.all_users)
    found = operations.recall(asked.query, filters, audience=audience, limit=asked.limit, max_tokens=asked.max_tokens)
    return reply(found)


@router.get("/stats", **operation({200: Stats}, query=StatsQuery, errors=(503,)))
def trajectory_stats(operations: CallerOperations, request: Request) -> Response:
    """Counts and aggregates over the trajectories that match every filter."""
    asked = from_query(request, StatsQuery)
    return reply(operations.stats(asked.filters(operations.organization_id), asked.by))


@router.get("/ids", **operation({200: IdMatches}, query=IdPrefix, errors=(503,)))
def match_trajectory_ids(operations: CallerOperations, request: Request) -> Response:
    """The trajectories whose id begins with a prefix. Every other route takes only whole ids."""
    return reply(operations.match_ids(from_query(request, IdPrefix).prefix))


@router.get("/failures", **operation({200: Failures}, query=FailureQuery, errors=(503,)))
def failure_modes(operations: CallerOperations, request: Request) -> Response:
    """The ways in which the matching trajectories fail, with the step that decided each, and the table of tasks."""
    asked = from_query(request, FailureQuery)
    return reply(operations.failures(asked.filters(operations.organization_id), asked))


@router.post("/failures/explain", **operation({202: Queued}, body=FailureQuery, errors=(409, 503)))
def explain_failures(operations: CallerOperations, body: JsonBody) -> Response:
    """Queue unexplained failures for the judge. Its causes become modes of later answers."""
    asked = from_body(body, FailureQuery)
    return reply(operations.explain_failures(asked.filters(operations.organization_id), asked), 202)


@router.post("/wait", **operation({200: Waited}, errors=(503,)))
def wait_for_runs(operations: CallerOperations) -> Response:
    """Wait until the spans that have arrived are stored as runs. Summaries, embeddings and the judge follow later."""
    return reply(operations.wait())


@router.post("/rank", **operation({200: Ranking}, body=Comparison, errors=(404, 409, 429, 502, 503)))
def rank_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """Have the judge score runs against each other in one call, and store each one's `rank_score`."""
    asked = from_body(body, Comparison)
    return reply(operations.rank(asked.ids, group=asked.group, agent_id=asked.agent_id))


@router.post("/prune", **operation({200: Pruned}, body=Pruning, errors=(503,)))
def prune_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """Delete for good the trajectories that are too old, too many or scored too low."""
    return reply(operations.prune(from_body(body, Pruning)))


@router.post("/erase", **operation({200: Erased}, body=Erasure, errors=(503,)))
def erase_trajectories(operations: CallerOperations, body: JsonBody) -> Response:
    """Delete for good some runs, a conversation or a user, with their embeddings and staged spans."""
    return reply(operations.erase(from_body(body, Erasure)))


@router.get("/{id}", **operation({200: Trajectory}, errors=(404, 503)))
def get_trajectory(operations: CallerOperations, trajectory_id: Id) -> Response:
    """One trajectory, with its data."""
    return reply(operations.get(trajectory_id))


@router.patch("/{id}", **operation({200: Trajectory}, body=Changes, errors=(404, 503)))
def update_trajectory(operations: CallerOperations, trajectory_id: Id, body: JsonBody) -> Response:
    """Change the fields that are given. Once `data` is replaced, spans no longer revise it."""
    return reply(operations.update(trajectory_id, from_body(body, Changes)))


@router.delete("/{id}", **operation({204: None}, errors=(404, 503)))
def delete_trajectory(operations: CallerOperations, trajectory_id: Id) -> Response:
    """Delete a trajectory for good: repeated spans do not bring it back."""
    operations.delete(trajectory_id)
    return Response(status_code=204)


@router.post("/{id}/reward", **operation({200: Trajectory, 202: EarlyReward}, body=NewReward, errors=(404, 503)))
def reward_trajectory(operations: CallerOperations, trajectory_id: Id, body: JsonBody) -> Response:
    """Set the reward, also before the trajectory exists. The latest one wins."""
    if len(trajectory_id) > MAX_LABEL_LENGTH:
        raise invalid("id", f"it is longer than {MAX_LABEL_LENGTH} characters")
    reward = from_body(body, NewReward).reward
    record = operations.reward(trajectory_id, reward)
    return reply(EarlyReward(trajectory_id, reward), 202) if record is None else reply(record)


@feedback_router.post(
    "/v1/feedback", **operation({200: FeedbackReceipt, 202: FeedbackReceipt}, body=NewFeedback, errors=(404, 503))
)
def give_feedback(operations: CallerOperations, body: JsonBody) -> Response:
    """Add feedback to a run, also before it is stored. The same feedback twice is listed once."""
    attached = operations.feedback(from_body(body, NewFeedback))
    return reply(FeedbackReceipt(attached), 200 if attached else 202)


@router.post("/{id}/process", **operation({200: Trajectory}, errors=(404, 503)))
def process_trajectory(operations: CallerOperations, trajectory_id: Id) -> Response:
    """Summarise and embed a trajectory now, and judge it if a judge is named."""
    return reply(operations.process(trajectory_id))
