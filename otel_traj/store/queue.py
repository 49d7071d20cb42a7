"""The lease queue, on which every background job that works run by run stands.

A queue is a table with the columns `trajectory_key`, `due_at`, `attempts` and `holder`. A worker leases a row by
writing itself into `holder` and moving `due_at` ahead, so the row of a worker that died becomes due again. Whoever
queues a run anew clears `holder`, which ends the lease. A parked row is due at infinity, and claimed only on request.

A transaction locks a trajectory before that trajectory's queue row, as writers do, so the two cannot deadlock.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import count

import psycopg
from psycopg import Connection

from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import Database

LEASE = timedelta(seconds=30)

# Failures of the database, which are no fault of the run that was being worked on.
OUTAGES = (UnavailableError, psycopg.OperationalError)

# If a crash of the database loses such a commit, the row is still queued and its work is done again.
SKIP_FLUSH = "set_config('synchronous_commit', 'off', true)"

_CLAIM = f"""
UPDATE {{table}} SET holder = %(holder)s, due_at = now() + %(lease)s, attempts = attempts + 1
WHERE {{own}} AND trajectory_key = ANY(ARRAY(
    SELECT trajectory_key FROM {{table}} WHERE {{own}} AND {{choice}} LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
RETURNING trajectory_key, attempts, {SKIP_FLUSH}
"""

_PUT = """
INSERT INTO {table} (trajectory_key, revision, due_at)
VALUES (%(key)s, %(revision)s, coalesce(now() + %(delay)s::interval, 'infinity'))
ON CONFLICT (trajectory_key) DO UPDATE
SET revision = excluded.revision, due_at = excluded.due_at, attempts = 0, holder = NULL
"""

_TAKE = """
INSERT INTO {table} AS q (trajectory_key, revision, holder, due_at)
VALUES (%(key)s, %(revision)s, %(holder)s, now() + %(lease)s)
ON CONFLICT (trajectory_key) DO UPDATE
SET revision = excluded.revision, holder = excluded.holder, due_at = excluded.due_at
WHERE q.holder IS NULL OR q.due_at <= now() OR q.revision < excluded.revision
"""

_HELD = "{own} AND trajectory_key = %(key)s AND holder = %(holder)s"


@dataclass(frozen=True)
class Lease:
    """The right to work on one run, until it runs out or the run is queued anew."""

    key: int
    holder: uuid.UUID
    # Counts from 1, and includes the attempts of workers that died.
    attempt: int

    def retry_delay_s(self, delays_s: Sequence[float]) -> float | None:
        """How long to wait if this attempt fails. None if it is the last."""
        return delays_s[self.attempt - 1] if self.attempt <= len(delays_s) else None


class Queue:
    """Methods that take a connection join the caller's transaction, so that a result and its row change together."""

    def __init__(self, database: Database, table: str, *, age: str = "due_at", model: str | None = None) -> None:
        """`age` is the indexed column that tells new rows from old. With `model`, only that model's rows are seen."""
        self._database = database
        self._names = {"table": f"otel_traj.{table}", "own": "true" if model is None else "model = %(model)s"}
        self._age = age
        self._model = model
        self._claims = count(1)

    def put(self, connection: Connection, key: int, revision: int, delay: timedelta | None = timedelta()) -> None:
        """Queue a revision, in place of an earlier one. A `delay` of None parks it."""
        self._execute(connection, _PUT, key=key, revision=revision, delay=delay)

    def claim(self, limit: int = 1, *, parked: bool = False) -> list[Lease]:
        """Leases due rows. It mostly takes the newest, so a backlog delays no fresh run, but at times the oldest."""
        turn, holder = next(self._claims) % 4, uuid.uuid4()
        choices = [f"due_at <= now() ORDER BY {self._age} {'ASC' if turn == 0 else 'DESC'}"]
        if parked:
            choices.insert(0 if turn == 2 else 1, "due_at = 'infinity'")
        with self._database.autocommit() as connection:
            for choice in choices:
                query = _CLAIM.replace("{choice}", choice)
                if rows := self._execute(connection, query, holder=holder, limit=limit).fetchall():
                    return [Lease(key, holder, attempt) for key, attempt, _ in rows]
        return []

    def take(self, connection: Connection, key: int, revision: int) -> Lease | None:
        """Lease one revision out of turn, queued or not. None if another worker has it."""
        lease = Lease(key, uuid.uuid4(), 1)
        return lease if self._change(connection, _TAKE, lease, revision=revision) else None

    def renew(self, leases: Sequence[Lease]) -> None:
        self._update(leases, "due_at = now() + %(lease)s")

    def release(self, leases: Sequence[Lease]) -> None:
        """Hand the rows to the next worker, without counting the attempt."""
        self._update(leases, "due_at = now(), holder = NULL, attempts = greatest(attempts - 1, 0)")

    def retry(self, connection: Connection, lease: Lease, delay_s: float) -> bool:
        """End the lease, and make the row due after a delay. False if the lease was lost."""
        query = f"UPDATE {{table}} SET due_at = now() + %(delay)s, holder = NULL WHERE {_HELD}"
        return self._change(connection, query, lease, delay=timedelta(seconds=delay_s))

    def complete(self, connection: Connection, lease: Lease) -> bool:
        """Delete the leased row. False if the lease was lost."""
        return self._change(connection, f"DELETE FROM {{table}} WHERE {_HELD}", lease)

    def remove(self, connection: Connection, key: int) -> None:
        """Delete a run's row, whoever has leased it."""
        self._execute(connection, "DELETE FROM {table} WHERE {own} AND trajectory_key = %(key)s", key=key)

    def is_empty(self, *, parked: bool = True) -> bool:
        query = "SELECT 1 FROM {table} WHERE {own} AND (%(parked)s OR due_at < 'infinity') LIMIT 1"
        with self._database.autocommit() as connection:
            return self._execute(connection, query, parked=parked).fetchone() is None

    def _update(self, leases: Sequence[Lease], assignments: str) -> None:
        # One row a statement: locking several could deadlock with a writer that queues them in another order.
        with self._database.autocommit() as connection:
            for lease in leases:
                self._change(connection, f"UPDATE {{table}} SET {assignments} WHERE {_HELD}", lease)

    def _change(self, connection: Connection, query: str, lease: Lease, **values: object) -> bool:
        return self._execute(connection, query, key=lease.key, holder=lease.holder, **values).rowcount > 0

    def _execute(self, connection: Connection, query: str, **values: object) -> psycopg.Cursor:
        return connection.execute(query.format(**self._names), values | {"model": self._model, "lease": LEASE})


@contextmanager
def renewing(renew: Callable[[], None]) -> Iterator[None]:
    """Keeps a lease for as long as the block takes, while that of a killed worker soon runs out."""
    ended = threading.Event()

    def keep() -> None:
        while not ended.wait(LEASE.total_seconds() / 4):
            with suppress(*OUTAGES):
                renew()

    threading.Thread(target=keep, name="otel-traj-lease", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
