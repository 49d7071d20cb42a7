"""A real PostgreSQL server in a folder, shared by the processes that use that folder.

Start with `server.py`, which decides when the server starts and stops. `cluster.py` does that for one data folder, with
programs that `launcher.py` finds and runs, through `drop_root.py` if we are root.
"""

from otel_traj.store.embedded.server import EmbeddedServer

__all__ = ["EmbeddedServer"]
