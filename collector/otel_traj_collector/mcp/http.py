"""/mcp on the service. The URL's query binds the scope."""

import asyncio
from importlib import import_module
from typing import Any

from fastapi import Request
from msgspec import ValidationError, convert, to_builtins
from starlette.types import Message, Receive, Scope, Send

from otel_traj.errors import InvalidInputError, SetupError
from otel_traj.recall import tool_schema
from otel_traj.store.records.filters import Filters
from otel_traj_collector.access.middleware import caller_of
from otel_traj_collector.backend import Backend
from otel_traj_collector.http.bodies import read_body
from otel_traj_collector.http.inputs import (
    Attributes,
    FailureQuery,
    Input,
    Label,
    TokenBudget,
    attribute_pairs,
    from_query,
)
from otel_traj_collector.http.replies import Refusal
from otel_traj_collector.mcp.tools import FAILURES_SAMPLE, Tools, require_sdk
from otel_traj_collector.playbooks import TextQuery

# The SDK takes no more.
_MOST_BODY_BYTES = 4 * 2**20


class _Binding(Input):
    agent_id: Label | None = None
    user_id: Label | None = None
    attribute: Attributes | None = None
    all_users: bool = False
    max_tokens: TokenBudget = tool_schema.DEFAULT_TOKENS


class Endpoint:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tools = self._tools(Request(scope))
        require_sdk()
        body = await read_body(Request(scope, receive), _MOST_BODY_BYTES)
        unread: list[Message] = [{"type": "http.request", "body": body.sent}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        # Loading the SDK would hold up the service's start, and here it must not hold up other requests.
        server = await asyncio.to_thread(import_module, "otel_traj_collector.mcp.server")
        await server.answer_request(tools, scope, receive_again, send)

    def _tools(self, request: Request) -> Tools:
        operations = self._backend.operations(caller_of(request).organization_id)
        binding = from_query(request, _Binding)
        # In a query string, msgspec reads the word "null" as no value, which would widen the scope.
        given = request.query_params
        try:
            bound = tool_schema.scope_filters(given.get("agent_id"), given.get("user_id"), all_runs=False)
        except SetupError as error:
            raise Refusal(422, str(error)) from None
        audience = tool_schema.audience(user_id=bound.get("user_id"), all_users=binding.all_users)
        attributes = attribute_pairs(binding.attribute)

        def search(asked: tool_schema.Question) -> str:
            filters = Filters(operations.organization_id, min_score=asked.min_score, attributes=attributes, **bound)
            return operations.recall(
                asked.query, filters, audience=audience, limit=asked.limit, max_tokens=binding.max_tokens
            ).text

        def failures() -> Any:
            filters = Filters(operations.organization_id, attributes=attributes, visible_to=audience, **bound)
            return to_builtins(operations.failures(filters, FailureQuery(sample=FAILURES_SAMPLE)))

        def playbook(asked: dict[str, str]) -> Any:
            try:
                return to_builtins(operations.playbooks.give(convert(asked, TextQuery)))
            except ValidationError as error:
                raise InvalidInputError(str(error)) from None

        return Tools(bound, audience, search, operations.outline, failures, playbook, attributes or ())
