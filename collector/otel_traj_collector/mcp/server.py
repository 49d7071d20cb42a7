"""The tools on the official SDK, and its two transports."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from otel_traj.recall import tool_schema
from otel_traj_collector.mcp.tools import (
    FAILURES_DESCRIPTION,
    FAILURES_NAME,
    FAILURES_PARAMETERS,
    GET_DESCRIPTION,
    GET_NAME,
    GET_PARAMETERS,
    PLAYBOOK_DESCRIPTION,
    PLAYBOOK_NAME,
    PLAYBOOK_PARAMETERS,
    Tools,
)

_VERSION = version("otel-traj")
_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_TOOLS = [
    types.Tool(name=name, description=description, input_schema=schema, annotations=_READ_ONLY)
    for name, description, schema in (
        (tool_schema.NAME, tool_schema.DESCRIPTION, tool_schema.parameters()),
        (GET_NAME, GET_DESCRIPTION, GET_PARAMETERS),
        (FAILURES_NAME, FAILURES_DESCRIPTION, FAILURES_PARAMETERS),
        (PLAYBOOK_NAME, PLAYBOOK_DESCRIPTION, PLAYBOOK_PARAMETERS),
    )
]
# Only pages from this machine may call. The service's own name is not known, so Host is not checked.
_SECURITY = TransportSecuritySettings(
    validate_host=False, allowed_origins=[f"http://{host}:*" for host in ("127.0.0.1", "localhost", "[::1]")]
)


async def serve_stdio(tools: Tools) -> None:
    server = _server(tools)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def answer_request(tools: Tools, scope: Scope, receive: Receive, send: Send) -> None:
    """A server for each request: nothing is kept between two, so any replica can answer."""
    manager = StreamableHTTPSessionManager(
        _server(tools), json_response=True, stateless=True, security_settings=_SECURITY
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


def _server(tools: Tools) -> Server[Any]:
    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_TOOLS)

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in (names := [tool.name for tool in _TOOLS]):
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of {', '.join(names)}.")
        text, failed, attributes = await asyncio.to_thread(tools.call, params.name, params.arguments or {})
        content = types.TextContent(type="text", text=text)
        return types.CallToolResult(content=[content], is_error=failed, _meta=attributes)

    server: Server[Any] = Server("otel-traj", version=_VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    # The SDK traces each request. Under a global tracer provider, that would make spans for us to receive.
    server.middleware.clear()
    return server
