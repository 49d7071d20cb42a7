"""What every route works with: the service's parts, and the caller's organisation."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.processing import Processor
from otel_traj.store.assembler import Assembler
from otel_traj.store.database import Database
from otel_traj.store.records import Records
from otel_traj_collector.access.gate import Gate
from otel_traj_collector.admission import Admission
from otel_traj_collector.arrivals import Arrivals
from otel_traj_collector.settings import Settings


@dataclass(frozen=True)
class Backend:
    database: Database
    records: Records
    assembler: Assembler
    processor: Processor
    arrivals: Arrivals
    settings: Settings
    gate: Gate
    admission: Admission


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


def organization_of(_request: Request) -> str:
    return DEFAULT_ORGANIZATION


async def _organization(request: Request) -> str:
    return organization_of(request)


AppBackend = Annotated[Backend, Depends(_backend)]
# Routes name this before their body, so that a caller can be refused before anything is read.
Organization = Annotated[str, Depends(_organization)]
