"""What every route works with: the service's parts, and the caller's organisation."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from otel_traj.background import Processor
from otel_traj.background.assembly import Assembler
from otel_traj.search.ranking import Searcher
from otel_traj.store.db.database import Database
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.access.gate import NOBODY, WITHOUT_KEY, Caller, Gate
from otel_traj_collector.http.backpressure import ByteBudget
from otel_traj_collector.monitoring.arrivals import Arrivals
from otel_traj_collector.settings.service import Settings

# Where the guard leaves the caller in a request's ASGI scope.
CALLER = "otel_traj.caller"


@dataclass(frozen=True)
class Backend:
    database: Database
    records: Records
    assembler: Assembler
    processor: Processor
    searcher: Searcher
    arrivals: Arrivals
    settings: Settings
    gate: Gate
    admission: ByteBudget


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


def organization_of(request: Request, status: int | None = None) -> str:
    """Whom a refusal with this status is counted for."""
    if CALLER in request.scope:
        return caller_of(request).organization_id
    return WITHOUT_KEY if status == 401 else NOBODY


def caller_of(request: Request) -> Caller:
    """A public route has no caller, and fails here."""
    caller: Caller = request.scope[CALLER]
    return caller


async def _organization(request: Request) -> str:
    return caller_of(request).organization_id


AppBackend = Annotated[Backend, Depends(_backend)]
Organization = Annotated[str, Depends(_organization)]
