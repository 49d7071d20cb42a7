"""`search_trajectories` in an agent's own process, scoped to the agent and user of the run that calls it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, Literal, Protocol

from otel_traj.capture import lifecycle, recorder
from otel_traj.capture.guard import Guard, warn_once
from otel_traj.capture.scope import scope_now
from otel_traj.client import Client
from otel_traj.dialects import names
from otel_traj.errors import Error, InvalidInputError, SetupError, UnavailableError
from otel_traj.recall import tool_schema
from otel_traj.settings import named_service_url


def current_agent() -> str:
    """The `agent_id` under which the calling code's run will be stored. A sub-agent's is the outermost run's."""
    if recorder.active and (agent_id := recorder.active.command.agent_id):
        return agent_id
    scope = scope_now()
    for span in (scope.outermost and scope.outermost.span, scope.span):
        if agent_id := (getattr(span, "attributes", None) or {}).get(names.AGENT_ID):
            return str(agent_id)
    return recorder.service_name()


def current_user() -> str | None:
    """The user of the innermost run that names one."""
    return scope_now().user_id or None


def service_url() -> str | None:
    """The service's address. OTEL_TRAJ_URL comes first, since the endpoint of `instrument()` may be a Collector."""
    if url := named_service_url():
        return url
    endpoint = lifecycle.given_endpoint()
    return endpoint.strip().rstrip("/").removesuffix("/v1/traces") if endpoint else None


class _Search(Protocol):
    def __call__(self, query: str, min_score: float | None = None, limit: int = 3) -> str: ...


class _AsyncSearch(Protocol):
    def __call__(self, query: str, min_score: float | None = None, limit: int = 3) -> Awaitable[str]: ...


def _declaration(query: str, min_score: float | None = None, limit: int = 3) -> str:
    """Find out how similar tasks went in earlier runs: what worked and what failed. Use it before you start.

    Args:
        query: The task, in the words in which it was given.
        min_score: From 0 to 1. Leave it out to get unscored runs too.
        limit: How many runs to return, from 1 to 3. The default is 3.
    """
    raise NotImplementedError


def _declared(function: Callable[..., Any]) -> Any:
    """Gives `function` the signature that frameworks read.

    It still takes any arguments, so a model causes no TypeError.
    """
    wraps(_declaration)(function)
    function.__name__ = function.__qualname__ = tool_schema.NAME
    return function


class Recall:
    """`search_trajectories` with a scope that the model cannot change.

    `agent_id` is one agent's runs, `user_id` one user's, both together that user's with that agent, and `all_runs`
    every agent's. With none of them it is the current run's agent. A run that has a user is quoted only to that user,
    unless `all_users` is true. Who asks is the current run's user, else `user_id`.

    Hand a framework `.search_trajectories` or `.search_trajectories_async`, which return text and never raise, or a
    provider's API `.schema(...)`.

    Raises SetupError for settings that cannot work.
    """

    def __init__(
        self,
        *,
        agent_id: str | None = None,
        user_id: str | None = None,
        all_runs: bool = False,
        all_users: bool = False,
        max_tokens: int = tool_schema.DEFAULT_TOKENS,
        url: str | None = None,
        api_key: str | None = None,
        timeout_s: float = tool_schema.TIMEOUT_S,
    ) -> None:
        self._filters = tool_schema.scope_filters(agent_id, user_id, all_runs)
        # "false" from a variable or a file would count as true.
        if not isinstance(all_users, bool):
            raise SetupError("all_users must be True or False.")
        if not (isinstance(max_tokens, int) and tool_schema.MIN_TOKENS <= max_tokens <= tool_schema.MAX_TOKENS):
            raise SetupError(
                f"max_tokens must be a whole number from {tool_schema.MIN_TOKENS} to {tool_schema.MAX_TOKENS}."
            )
        if url is not None:
            Client(url, api_key=api_key).close()
        self._all_runs, self._all_users, self._max_tokens = all_runs, all_users, max_tokens
        self._url, self._api_key, self._timeout_s = url, api_key, timeout_s

        def search(*args: Any, **kwargs: Any) -> str:
            return self._answer(args, kwargs)

        async def search_async(*args: Any, **kwargs: Any) -> str:
            return await asyncio.to_thread(self._answer, args, kwargs)

        self.search_trajectories: _Search = _declared(search)
        self.search_trajectories_async: _AsyncSearch = _declared(search_async)

    def schema(self, api: Literal["openai-chat", "openai-responses", "anthropic"]) -> dict[str, Any]:
        """The tool's entry for the `tools` of a request to that API."""
        named = {"name": tool_schema.NAME, "description": tool_schema.DESCRIPTION}
        if api == "openai-chat":
            return {"type": "function", "function": {**named, "parameters": tool_schema.parameters()}}
        if api == "openai-responses":
            # It is strict by default, which would make the model fill in min_score.
            return {"type": "function", **named, "parameters": tool_schema.parameters(), "strict": False}
        if api == "anthropic":
            return {**named, "input_schema": tool_schema.parameters()}
        raise SetupError(f'There is no schema for {api!r}. Choose "openai-chat", "openai-responses" or "anthropic".')

    def _answer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        with Guard("searching trajectories"):
            try:
                return self._search(
                    tool_schema.question(dict(zip(tool_schema.Question._fields, args, strict=False)) | kwargs)
                )
            except Error as error:
                if not tool_schema.is_callers_fault(error):
                    warn_once("search_trajectories has no results to give. %s", error)
                return tool_schema.error_notice(error)
        return tool_schema.error_notice(UnavailableError())

    def _search(self, asked: tool_schema.Question) -> str:
        filters = self._filters if self._filters or self._all_runs else {"agent_id": current_agent()}
        # A client for each search needs no closing, and is safe across forks and event loops.
        with Client(self._url or service_url(), api_key=self._api_key, timeout_s=self._timeout_s) as client:
            try:
                found = client.recall(
                    **asked._asdict(),
                    max_tokens=self._max_tokens,
                    for_user=current_user(),
                    all_users=self._all_users,
                    **filters,
                )
            except InvalidInputError as error:
                raise SetupError(str(error)) from error  # The model's arguments were checked, so it is the scope.
        return tool_schema.text_of(found)


search_trajectories = Recall().search_trajectories
