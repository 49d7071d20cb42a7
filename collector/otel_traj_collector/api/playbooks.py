"""The routes under /v1/playbooks, and /v1/playbook."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from otel_traj_collector.api.openapi import operation
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.bodies import Body, JsonBody
from otel_traj_collector.http.inputs import InputT, from_body, from_query
from otel_traj_collector.http.replies import reply
from otel_traj_collector.playbooks import (
    Editing,
    Given,
    Learning,
    ListedPlaybook,
    Playbook,
    ProjectQuery,
    Revised,
    TextQuery,
    VersionChoice,
)

router = APIRouter(prefix="/v1", tags=["playbooks"])

AgentId = Annotated[str, Path(alias="id", description="An agent's id.")]
# The id may hold a slash.
_ONE = "/playbooks/{id:path}"


@router.get("/playbook", **operation({200: Given}, query=TextQuery, errors=(404, 503)))
def get_playbook_text(operations: CallerOperations, request: Request) -> Response:
    """The text for one run's system prompt, and the attributes that record it. A key with `ingest` will do too."""
    return reply(operations.playbooks.give(from_query(request, TextQuery)))


@router.get("/playbooks", **operation({200: list[ListedPlaybook]}, errors=(503,)))
def list_playbooks(operations: CallerOperations) -> Response:
    """The agents that have a playbook."""
    return reply(operations.playbooks.listed())


@router.get(_ONE, **operation({200: Playbook}, query=ProjectQuery, errors=(503,)))
def get_playbook(operations: CallerOperations, agent_id: AgentId, request: Request) -> Response:
    """An agent's versions, oldest first, each with its rules and its trial."""
    return reply(operations.playbooks.get(agent_id, from_query(request, ProjectQuery).project))


@router.post(f"{_ONE}/learn", **operation({200: Revised}, body=Learning, errors=(404, 503)))
def learn_playbook(operations: CallerOperations, agent_id: AgentId, body: JsonBody) -> Response:
    """Make a version from the agent's newest runs, and start its trial."""
    return reply(operations.playbooks.learn(agent_id, _options(body, Learning)))


@router.post(f"{_ONE}/edit", **operation({200: Revised}, body=Editing, errors=(404, 503)))
def edit_playbook(operations: CallerOperations, agent_id: AgentId, body: JsonBody) -> Response:
    """Add, reword, remove or pin rules. A change of the text makes a version, and starts its trial."""
    return reply(operations.playbooks.edit(agent_id, from_body(body, Editing)))


@router.post(f"{_ONE}/promote", **operation({200: Playbook}, body=VersionChoice, errors=(404, 409, 503)))
def promote_playbook(operations: CallerOperations, agent_id: AgentId, body: JsonBody) -> Response:
    """Give a version to every run: by default the one on trial."""
    return reply(operations.playbooks.promote(agent_id, _options(body, VersionChoice).version))


@router.post(f"{_ONE}/stop", **operation({200: Playbook}, errors=(409, 503)))
def stop_trial(operations: CallerOperations, agent_id: AgentId) -> Response:
    """End the trial with no verdict. The current version stays."""
    return reply(operations.playbooks.stop(agent_id))


@router.post(f"{_ONE}/rollback", **operation({200: Playbook}, body=VersionChoice, errors=(404, 409, 503)))
def roll_back_playbook(operations: CallerOperations, agent_id: AgentId, body: JsonBody) -> Response:
    """Withdraw the current version for another: by default the one that it replaced."""
    return reply(operations.playbooks.roll_back(agent_id, _options(body, VersionChoice).version))


def _options(body: Body, kind: type[InputT]) -> InputT:
    """Reads a body that may be left out, since every field has a default."""
    return from_body(body, kind) if body.sent else kind()
