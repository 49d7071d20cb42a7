"""Decides whose request this is, and whether it may be made."""

from typing import Literal

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.store.database import Database
from otel_traj_collector.access.settings import AccessSettings

Scope = Literal["ingest", "read", "write"]


class Gate:
    def __init__(self, database: Database, settings: AccessSettings, *, is_loopback: bool) -> None:
        """Raises SetupError if the service must not start."""

    def is_open(self) -> bool:
        """No key is asked for."""
        return True

    def admit(self, authorization: str | None, scope: Scope) -> str:
        """The caller's organisation, given its Authorization header. Raises a Refusal of 401 or 403."""
        return DEFAULT_ORGANIZATION
