"""A real PostgreSQL server in a folder, shared by the processes that use that folder."""

from otel_traj.store.embedded.server import EmbeddedServer

__all__ = ["EmbeddedServer"]
