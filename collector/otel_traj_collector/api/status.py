"""How the service is doing: probes, metrics, and the facts from which `otel-traj doctor` works."""

import asyncio
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct

from otel_traj.dialects.reading import DIALECTS
from otel_traj.errors import UnavailableError
from otel_traj.store.backlog import Backlog, backlog
from otel_traj.store.db.migrate import pgvector_version
from otel_traj.store.records.filters import Filters
from otel_traj_collector.access.gate import NOBODY, WITHOUT_KEY
from otel_traj_collector.access.middleware import caller_of
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.backend import AppBackend, Organization
from otel_traj_collector.http.replies import reply
from otel_traj_collector.monitoring.arrivals import Received, Tally
from otel_traj_collector.monitoring.monitor import MEDIA_TYPE

router = APIRouter(tags=["health"])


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
    with backend.gate.hiding_database_errors():
        backend.database.check_writable()
    return reply(Health())


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Counts over all organisations, for Prometheus. This answers also while the database does not."""
    # Not on the routes' threads, which may all be waiting for a stalled database.
    return Response(await asyncio.to_thread(request.app.state.monitor.text), media_type=MEDIA_TYPE)


class Diagnostics(Struct, kw_only=True):
    """The state of the service. Without the database, `backlog` is null and the model is not looked at.

    `refused_for_key` counts the OTLP requests of all senders whose key was missing, unknown or revoked.
    """

    now: datetime
    grpc_port: int | None
    workers: int
    processing: bool
    judging: bool
    database_problem: str | None = None
    pgvector: str | None = None
    model_problem: str | None = None
    backlog: Backlog | None = None
    received: Received
    refused_for_key: Tally
    content_switches: dict[str, str]


@router.get("/v1/diagnostics", **operation({200: Diagnostics}))
def diagnostics(request: Request, organization_id: Organization, backend: AppBackend) -> Response:
    """What arrived, what was not kept, and what waits.

    While the database is away, only a loopback service without keys answers this. Any other cannot check the key.
    """
    totals = request.app.state.monitor.totals()
    received = totals.received.get(organization_id) or backend.arrivals.of(organization_id)
    if not caller_of(request).has_key and NOBODY in totals.received:
        # Without keys there is one organisation, so whatever was refused was its own.
        received.include(totals.received[NOBODY])
    refused_for_key = Tally()
    for counts in totals.received[WITHOUT_KEY].signals.values() if WITHOUT_KEY in totals.received else ():
        refused_for_key.include(counts.refused)
    found = Diagnostics(
        now=datetime.now(UTC),
        grpc_port=backend.settings.grpc_port or None,
        workers=backend.settings.workers,
        processing=backend.settings.processing,
        judging=backend.processor.has_judge,
        received=received,
        refused_for_key=refused_for_key,
        content_switches={d.NAME: d.CONTENT_SWITCH for d in DIALECTS if d.NAME in received.dialects},
    )
    try:
        with backend.database.autocommit() as connection:
            found.backlog = backlog(connection, organization_id)
            found.pgvector = pgvector_version(connection)
        backend.database.check_writable()
        trial = backend.searcher.search("trial", Filters(organization_id=organization_id), limit=1, include_data=False)
        found.model_problem = None if trial.mode == "semantic" else trial.notice
    except UnavailableError as error:
        found.database_problem = str(error)
    return reply(found)
