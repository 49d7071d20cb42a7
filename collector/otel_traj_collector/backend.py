"""What every route works with: the service's parts, and the caller's organisation, as FastAPI dependencies."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from otel_traj.background import Processor
from otel_traj.background.assembly import Assembler
from otel_traj.search.ranking import Searcher
from otel_traj.store.db.database import Database
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.access.gate import Gate
from otel_traj_collector.access.middleware import caller_of
from otel_traj_collector.http.backpressure import ByteBudget
from otel_traj_collector.monitoring.arrivals import Arrivals
from otel_traj_collector.operations import Operations
from otel_traj_collector.settings.service import Settings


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
    budget: ByteBudget

    def operations(self, organization_id: str) -> Operations:
        return Operations(
            organization_id, self.database, self.records, self.assembler, self.processor, self.searcher, self.settings
        )


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _organization(request: Request) -> str:
    return caller_of(request).organization_id


async def _operations(request: Request) -> Operations:
    return (await _backend(request)).operations(caller_of(request).organization_id)


AppBackend = Annotated[Backend, Depends(_backend)]
Organization = Annotated[str, Depends(_organization)]
CallerOperations = Annotated[Operations, Depends(_operations)]
