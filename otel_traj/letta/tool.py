"""Gives an agent on a V1 server `search_trajectories`, as a source tool."""

import inspect
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from otel_traj.client.endpoint import Endpoint
from otel_traj.errors import SetupError
from otel_traj.letta.rest import Server, UnreadableError
from otel_traj.letta.tool_source import search_trajectories
from otel_traj.providers import values
from otel_traj.recall import tool_schema
from otel_traj.settings import DEFAULT_URL

_TAG = "otel-traj"
_URL, _SCOPE, _KEY = "OTEL_TRAJ_URL", "OTEL_TRAJ_SCOPE", "OTEL_TRAJ_API_KEY"
_FOR_USER, _ALL_USERS = "OTEL_TRAJ_FOR_USER", "OTEL_TRAJ_ALL_USERS"
_MASKED = "<encrypted>"


@dataclass(frozen=True)
class Scope:
    """Which runs the agent is shown. Raises SetupError."""

    all_agents: bool = False
    for_user: str | None = None
    all_users: bool = False

    def __post_init__(self) -> None:
        if self.for_user is not None and self.all_users:
            raise SetupError("Choose --for-user or --all-users, not both.")
        if self.for_user is not None and not self.for_user.strip():
            raise SetupError("--for-user is empty. Give the user's id.")

    def __str__(self) -> str:
        runs = "every agent's runs" if self.all_agents else "its own runs"
        return f"{runs} for {self.for_user or 'all users'}" if self.for_user or self.all_users else runs

    def secrets(self) -> dict[str, str]:
        users = {_FOR_USER: self.for_user} if self.for_user else {_ALL_USERS: "true"} if self.all_users else {}
        return {_SCOPE: "all" if self.all_agents else "own", **users}


def service_address(url: str) -> str:
    """`url` in the form that the tool needs."""
    try:
        address = Endpoint(url or "?", "", None).url
    except SetupError:
        raise SetupError(f"--service-url must look like {DEFAULT_URL}.") from None
    if httpx.URL(url.strip()).userinfo:
        raise SetupError("--service-url cannot hold a password. Put the service's key in OTEL_TRAJ_API_KEY.")
    return address


def attach(server: Server, agent: str, *, service_url: str, service_key: str, scope: Scope) -> str:
    """Returns the agent's name. All agents share the one tool, so its settings are the agent's secrets."""
    try:
        return _attach(server, agent, service_url, service_key, scope)
    except UnreadableError as error:
        raise SetupError(f"{error} Check --base-url, that this is a Letta V1 server, and its log.") from None


def _attach(server: Server, agent: str, service_url: str, service_key: str, scope: Scope) -> str:
    path = f"agents/{quote(server.find_agent(agent), safe='')}"
    try:
        state = values.mapping(server.send("GET", path, {"include": "agent.secrets"}))
    except UnreadableError as error:
        if error.status_code not in (404, 422):
            raise
        raise SetupError(f"{server.name} has no agent {agent}. Check --agent, and that this is a V1 server.") from None
    before = _secrets(state, server)
    _refuse_to_replace_a_namesake(server)

    kept = {name: value for name, value in before.items() if name not in (_FOR_USER, _ALL_USERS)}
    secrets = kept | {_URL: service_url} | scope.secrets()
    if service_key:
        secrets[_KEY] = service_key
    elif before.get(_URL, service_url) != service_url:
        secrets.pop(_KEY, None)  # It was for another service.

    tool_id = values.text(values.mapping(server.send("PUT", "tools/", body=_declaration())).get("id"))
    if not tool_id:
        raise SetupError(f"{server.name} did not store the tool. Check that it is a Letta V1 server.")
    if secrets != before:
        server.send("PATCH", path, body={"secrets": secrets})
    # Last, so that the agent never has the tool without its settings.
    server.send("PATCH", f"{path}/tools/attach/{quote(tool_id, safe='')}")
    return values.text(state.get("name")) or agent


def _secrets(state: dict[str, Any], server: Server) -> dict[str, str]:
    """An update replaces all of an agent's secrets, so the others must be read and sent again."""
    found = {secret.get("key"): secret.get("value") for secret in values.objects(state.get("secrets"))}
    readable = {str(key): value for key, value in found.items() if isinstance(value, str) and value != _MASKED}
    if not isinstance(state.get("secrets"), list) or found.keys() - readable.keys():
        raise SetupError(
            f"{server.name} does not show the agent's secrets, which would be lost if ours were added. "
            "Check that it is a Letta V1 server, and that the key may read secrets."
        )
    return readable


def _refuse_to_replace_a_namesake(server: Server) -> None:
    for tool in values.objects(server.send("GET", "tools/", {"name": tool_schema.NAME})):
        if tool.get("name") == tool_schema.NAME and _TAG not in (tool.get("tags") or []):
            raise SetupError(
                f"{server.name} has another tool named {tool_schema.NAME}. Rename or delete {tool.get('id')}."
            )


def _declaration() -> dict[str, Any]:
    return {
        "source_code": inspect.getsource(search_trajectories),
        "json_schema": {
            "name": tool_schema.NAME,
            "description": tool_schema.DESCRIPTION,
            "parameters": tool_schema.parameters(),
        },
        "tags": [_TAG],
    }
