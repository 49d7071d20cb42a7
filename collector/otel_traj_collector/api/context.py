"""What every route works with: the service's parts, and the caller's organisation."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.processing import Processor
from otel_traj.store.assembler import Assembler
from otel_traj.store.database import Database
from otel_traj.store.records import Records


@dataclass(frozen=True)
class Backend:
    database: Database
    records: Records
    assembler: Assembler
    processor: Processor


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _organization() -> str:
    return DEFAULT_ORGANIZATION


AppBackend = Annotated[Backend, Depends(_backend)]
# Routes name this before their body, so that a caller can be refused before anything is read.
Organization = Annotated[str, Depends(_organization)]
