"""One view of the runs for a scan and the reads after it. A scan of the whole table is shared by two connections."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from psycopg import Connection, sql
from psycopg.rows import TupleRow

from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import Database
from otel_traj.store.db.timeouts import in_background

# Below this, a second connection saves less than it costs.
MIN_SHARED_PAGES = 2000


@dataclass(frozen=True)
class Snapshot:
    database: Database
    connection: Connection

    def grouped(self, columns: str, where: str, group_by: str, parameters: dict[str, Any]) -> list[TupleRow]:
        """Aggregates over `otel_traj.trajectories t`. A group may come as two rows, each with some of its runs."""

        def read(connection: Connection, part: str) -> list[TupleRow]:
            query = f"SELECT {columns} FROM otel_traj.trajectories t WHERE {where} AND {part} GROUP BY {group_by}"
            # Grouping by sort would write every row to disk, and compiling takes longer than it saves.
            connection.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off")
            rows = connection.execute(query, parameters, prepare=False, binary=True).fetchall()
            connection.execute("SET LOCAL enable_sort = on")
            return rows

        if not (middle := self._middle_page(where, parameters)):
            return read(self.connection, "true")
        first_half, second_half = f"t.ctid < '({middle},0)'", f"t.ctid >= '({middle},0)'"
        [(name,)] = self.connection.execute("SELECT pg_export_snapshot()")
        # The second half goes to whoever is ready first, since a pool may have no other connection to give.
        claim = threading.Lock()

        def read_beside() -> list[TupleRow]:
            with snapshot(self.database) as other:
                # The snapshot may be gone by now, and asking for it would put an error in the server's log.
                if claim.locked():
                    return []
                other.connection.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(name))
                # Locks the table and its indexes before the claim. A migration or VACUUM FULL may be queued ahead,
                # waiting for the first connection, and Postgres could not see that deadlock.
                other.connection.execute("SELECT FROM otel_traj.trajectories LIMIT 0")
                return read(other.connection, second_half) if claim.acquire(blocking=False) else []

        beside = in_background(read_beside)
        rows = read(self.connection, first_half)
        if claim.acquire(blocking=False):
            return rows + read(self.connection, second_half)
        try:
            return rows + beside.result()
        except UnavailableError:
            # On a frozen server, rolling back would wait out the time limit again.
            self.connection.close()
            raise

    def _middle_page(self, where: str, parameters: dict[str, Any]) -> int | None:
        """None if the table is small, or Postgres would use an index or workers of its own."""
        [(pages,)] = self.connection.execute(
            "SELECT pg_relation_size('otel_traj.trajectories') / current_setting('block_size')::int"
        )
        if pages < MIN_SHARED_PAGES:
            return None
        query = f"EXPLAIN (FORMAT JSON) SELECT t.tool_calls FROM otel_traj.trajectories t WHERE {where}"
        [([found],)] = self.connection.execute(query, parameters)
        return pages // 2 if found["Plan"]["Node Type"] == "Seq Scan" else None


@contextmanager
def snapshot(database: Database) -> Iterator[Snapshot]:
    with database.transaction() as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield Snapshot(database, connection)
