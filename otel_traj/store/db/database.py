"""Opens and migrates the database, embedded or not."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

import platformdirs
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import TupleRow

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.db.connections import Pool
from otel_traj.store.db.migrate import migrate
from otel_traj.store.db.timeouts import statement_timeout

# Neither probe changes anything or needs a further privilege. This one fails where the database is read-only.
_WRITE_PROBE = "DELETE FROM otel_traj.staged WHERE false"
# The series overflows work_mem into a temporary file of about 400 kB beside the tables, which a full disk refuses.
# A write to a table would prove less: it may fit in a page that exists.
_DISK_PROBE = """
SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
SELECT count(*) FROM generate_series(1, 30000)
"""
# /readyz needs no key, so its callers must not set the rate of these writes.
_DISK_PROBE_INTERVAL_S = 1
_OUT_OF_SPACE_S = 10


class Database:
    """A migrated database that threads can share. Get one from `open_database`.

    An outage, a time-out, a deadlock or a full pool raises UnavailableError; other psycopg errors pass through.
    Connections are reused, so leave no session state on them.
    """

    def __init__(self, pool: Pool, vector_schema: str, resources: ExitStack) -> None:
        self.vector_schema = vector_schema
        self._pool = pool
        self._resources = resources
        self._had_space_at = -math.inf

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[TupleRow]]:
        """A read-committed transaction, which commits when the block ends and rolls back if it raises."""
        with self._pool.connection() as connection, connection.transaction():
            yield connection
            # If the block swallowed an error, COMMIT would do nothing and not say so. This raises instead.
            if connection.info.transaction_status != TransactionStatus.INTRANS:
                connection.execute("SELECT")

    def autocommit(self) -> AbstractContextManager[psycopg.Connection[TupleRow]]:
        """A connection on which each statement commits by itself."""
        return self._pool.connection()

    def check_writable(self) -> None:
        """Raise UnavailableError if the database is away, read-only or out of space."""
        # A hosted server's quota refuses writes although its disk has room.
        if time.monotonic() - self._pool.out_of_space_at < _OUT_OF_SPACE_S:
            raise UnavailableError("The database is out of space: give it more, or delete runs.")
        with self.autocommit() as connection:
            connection.execute(_WRITE_PROBE)
            if time.monotonic() - self._had_space_at >= _DISK_PROBE_INTERVAL_S:
                connection.execute(_DISK_PROBE)
                self._had_space_at = time.monotonic()

    def close(self) -> None:
        """Close the connections, and stop the embedded server unless another process still uses it."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_database(database_url: str | None = None, data_dir: Path | None = None, *, own: bool = False) -> Database:
    """Open and migrate the database at `database_url`, or else the embedded one in `data_dir`.

    The service passes `own`, which keeps a second service out of the same embedded database.
    """
    with ExitStack() as resources:
        url = database_url or _use_embedded(data_dir or default_data_dir(), own, resources)
        pool = resources.enter_context(closing(Pool(url)))
        pool.check_settings()
        try:
            with statement_timeout(math.inf), pool.connection() as connection:
                vector_schema = migrate(connection)
        except psycopg.Error as error:
            raise SetupError(
                f"Cannot set up the schema otel_traj ({error.diag.message_primary or type(error).__name__}): "
                "make sure that only otel-traj changes it, or use another database."
            ) from error
        return Database(pool, vector_schema, resources.pop_all())


def default_data_dir() -> Path:
    # Postgres runs unprivileged, and root's home is closed to other users.
    if sys.platform != "win32" and os.geteuid() == 0:
        return Path("/Library/Application Support" if sys.platform == "darwin" else "/var/lib", "otel-traj")
    return platformdirs.user_data_path("otel-traj", appauthor=False)


def _use_embedded(data_dir: Path, own: bool, resources: ExitStack) -> str:
    if sys.platform == "win32":
        raise SetupError("The embedded database needs Linux or macOS: use WSL, or pass --database-url.")
    from otel_traj.store.embedded import EmbeddedServer

    return resources.enter_context(EmbeddedServer(Path(data_dir), own=own)).url()
