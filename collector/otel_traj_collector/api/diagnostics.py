"""The facts from which `otel-traj doctor` works."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from otel_traj.dialects.reading import DIALECTS
from otel_traj.errors import UnavailableError
from otel_traj.store.backlog import Backlog, backlog
from otel_traj.store.filters import Filters
from otel_traj.store.migrate import pgvector_version
from otel_traj_collector.access.gate import NOBODY, WITHOUT_KEY
from otel_traj_collector.api.context import AppBackend, Organization, caller_of
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.api.replies import reply
from otel_traj_collector.monitoring.arrivals import Received, Tally

router = APIRouter(tags=["health"])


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
        trial = backend.processor.search("trial", Filters(organization_id=organization_id), limit=1, include_data=False)
        found.model_problem = None if trial.mode == "semantic" else trial.notice
    except UnavailableError as error:
        found.database_problem = str(error)
    return reply(found)
