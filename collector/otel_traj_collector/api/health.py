"""Probes, and pointers for whoever opens the service's address."""

from fastapi import APIRouter, Response
from msgspec import Struct

from otel_traj_collector.api.context import AppBackend
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.replies import reply

router = APIRouter(tags=["health"])

POINTERS = """\
otel-traj is running. Open this address in a browser to read its runs.

POST /v1/traces               send spans (OTLP/HTTP)
POST /v1/logs                 send log records (OTLP/HTTP)
GET  /v1/trajectories/        the newest trajectories
POST /v1/trajectories/search  search by meaning
POST /v1/trajectories/recall  similar runs, as text for a model
GET  /v1/trajectories/stats   counts and aggregates
GET  /v1/diagnostics          what arrived, and what waits
POST /mcp                     search tools for an MCP client
GET  /openapi.json            every route
"""


class Health(Struct):
    """A probe's answer when all is well."""

    status: str = "ok"


@router.get("/healthz", **operation({200: Health}))
async def liveness() -> Response:
    """The process answers. This does not depend on the database."""
    return reply(Health())


@router.get("/readyz", **operation({200: Health}, errors=(503,)))
def readiness(backend: AppBackend) -> Response:
    """The database answers, and can store what is sent."""
    with backend.gate.discretion():
        backend.database.check_writable()
    return reply(Health())
