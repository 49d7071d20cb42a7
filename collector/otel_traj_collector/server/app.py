"""The web application: OTLP/HTTP, REST, MCP and the pages on one port."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from otel_traj_collector.access.middleware import AccessCheck
from otel_traj_collector.api import conversations, openapi, playbooks, status, trajectories, transfer
from otel_traj_collector.backend import Backend
from otel_traj_collector.http.backpressure import RequestLimits
from otel_traj_collector.http.replies import EXPECTED_ERRORS, internal_error, refusal_of, refuse
from otel_traj_collector.mcp import http as mcp_http
from otel_traj_collector.receiver import http as otlp_http
from otel_traj_collector.web import compare, export, failures, overview, playbook, rendering, run, runs, sign_in
from otel_traj_collector.web import conversations as conversation_pages
from otel_traj_collector.web import errors as error_pages


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="otel-traj",
        summary="Turn OpenTelemetry spans into searchable agent trajectories.",
        version=version("otel-traj"),
        # FastAPI's documentation pages load scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Under a global tracer provider, receiving spans would make spans to receive.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    for router in (
        otlp_http.router,
        # Before the routes with an {id}, which would also match /export.
        transfer.router,
        trajectories.router,
        trajectories.feedback_router,
        conversations.router,
        playbooks.router,
        status.router,
        runs.router,
        export.router,
        run.router,
        conversation_pages.router,
        compare.router,
        overview.router,
        failures.router,
        playbook.router,
        sign_in.router,
        rendering.router,
    ):
        app.include_router(router)
    app.router.routes.append(Route("/mcp", mcp_http.Endpoint(backend), methods=["POST"]))
    openapi.add_schemas(app)
    for kind in (HTTPException, *EXPECTED_ERRORS):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(
        AccessCheck, gate=backend.gate, settings=backend.settings, routes=app.routes, answer_error=_answer_error
    )
    # Added later, so it runs before AccessCheck, whose key look-ups need the statement timeout too.
    app.add_middleware(RequestLimits, budget=backend.budget, limits=backend.settings.limits)
    app.add_middleware(_InternalErrors)
    app.add_middleware(_OptionalSlash)
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    refusal = refusal_of(error)
    if error_pages.is_from_reader(request):
        return error_pages.refuse(request, refusal)
    return otlp_http.refuse(request, refusal) if otlp_http.is_from_exporter(request, refusal) else refuse(refusal)


class _OptionalSlash:
    """Spells each path as its route does, with or without the trailing slash, so that nobody is redirected."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # A slash that was sent as %2F ends an id.
            bare = scope["path"].removesuffix("/") if scope["raw_path"].endswith(b"/") else scope["path"]
            scope = {**scope, "path": bare + "/" if bare in ("", trajectories.PREFIX) else bare}
        await self.app(scope, receive, send)


class _InternalErrors:
    """Answers a bug with 500."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            refusal = internal_error(f"{scope['method']} {scope['path']!r}", error)
            await (await _answer_error(Request(scope), refusal))(scope, receive, send)
