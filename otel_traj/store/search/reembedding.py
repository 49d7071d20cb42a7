"""Which models are in use, and the runs that each has yet to embed.

A worker only ever adds its own model's vectors, and drops only those of a model that no process has used for a while.
So replicas with different models can share a database.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from psycopg.errors import LockNotAvailable

from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import Database
from otel_traj.store.queue import SKIP_FLUSH, Lease, Queue
from otel_traj.store.search.vectors import Embedded, Embeddings, index_name

RETIRE_AFTER = timedelta(hours=1)
_RETIRE_BATCH = 2000

_RENEW = """
INSERT INTO otel_traj.embedding_models (model) VALUES (%s) ON CONFLICT (model) DO UPDATE SET used_at = now()
RETURNING backlog_queued
"""

_QUEUE_BACKLOG = """
INSERT INTO otel_traj.reembedding_queue (model, trajectory_key)
SELECT %(model)s, trajectory_key FROM otel_traj.embeddings GROUP BY trajectory_key HAVING every(model <> %(model)s)
ORDER BY trajectory_key ON CONFLICT DO NOTHING
"""

_LOCK_UNCHANGED = """
SELECT 1 FROM otel_traj.trajectories
WHERE key = %s AND task IS NOT DISTINCT FROM %s AND searchable_summary = %s AND lessons = %s::text[] FOR SHARE
"""

# A process that starts using the model again waits for this row's lock, and then queues the runs whose vectors went.
_LOCK_UNUSED = """
UPDATE otel_traj.embedding_models SET backlog_queued = false WHERE model = (
    SELECT model FROM otel_traj.embedding_models WHERE model <> %s AND used_at < now() - %s
    LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING model
"""

_DELETE_SOME = f"""
DELETE FROM otel_traj.embeddings WHERE model = %(model)s AND trajectory_key = ANY(ARRAY(
    SELECT trajectory_key FROM otel_traj.embeddings WHERE model = %(model)s LIMIT {_RETIRE_BATCH}))
"""


@dataclass(frozen=True)
class Texts:
    """A leased run's texts. `summary` is None if the run is gone."""

    lease: Lease
    task: str | None
    summary: str | None
    lessons: list[str] | None


class ModelBacklog:
    """The runs that one model has yet to embed."""

    def __init__(self, database: Database, model: str) -> None:
        self.database = database
        self.model = model
        self.queue = Queue(database, "reembedding_queue", age="trajectory_key", model=model)

    def renew(self) -> None:
        """Say that the model is in use. The first time, queue every run that only other models have embedded."""
        with self.database.autocommit() as connection:
            [(queued,)] = connection.execute(_RENEW, (self.model,))
        if queued:
            return
        with self.database.transaction() as connection:
            # Waits for writers that began before the model was known. Later ones queue their own runs.
            connection.execute("LOCK otel_traj.embeddings IN SHARE MODE")
        with self.database.transaction() as connection:
            mark = "UPDATE otel_traj.embedding_models SET backlog_queued = true WHERE model = %s AND NOT backlog_queued"
            if connection.execute(mark, (self.model,)).rowcount:
                connection.execute(_QUEUE_BACKLOG, {"model": self.model})

    def read(self, leases: list[Lease]) -> list[Texts]:
        query = "SELECT key, task, searchable_summary, lessons FROM otel_traj.trajectories WHERE key = ANY(%s)"
        with self.database.autocommit() as connection:
            rows = {key: texts for key, *texts in connection.execute(query, ([lease.key for lease in leases],))}
        return [Texts(lease, *rows.get(lease.key, [None] * 3)) for lease in leases]

    def save(self, texts: Texts, embedded: Embedded | None) -> None:
        """Add the vectors, if there are any. A run whose texts changed meanwhile stays queued."""
        lease = texts.lease
        with self.database.transaction() as connection:
            connection.execute(f"SELECT {SKIP_FLUSH}")
            if embedded:
                read = (lease.key, texts.task, texts.summary, texts.lessons)
                if not connection.execute(_LOCK_UNCHANGED, read).fetchone():
                    self.queue.retry(connection, lease, 0)
                    return
                Embeddings(self.database).add(connection, lease.key, embedded)
            self.queue.complete(connection, lease)

    def is_done(self) -> bool:
        query = (
            "SELECT 1 FROM otel_traj.embedding_models m WHERE model = %s AND backlog_queued "
            "AND NOT EXISTS (SELECT FROM otel_traj.reembedding_queue q WHERE q.model = m.model)"
        )
        with self.database.autocommit() as connection:
            return connection.execute(query, (self.model,)).fetchone() is not None

    def retire_others(self) -> bool:
        """Once this model has every run, drop a part of an unused one. Returns whether there may be more to drop."""
        if not self.is_done():
            return False
        with suppress(LockNotAvailable, UnavailableError), self.database.transaction() as connection:
            # Searches queue up behind a DROP INDEX that waits, so it gives up soon, and is tried again later.
            connection.execute("SET LOCAL lock_timeout = '500ms'")
            for (unused,) in connection.execute(_LOCK_UNUSED, (self.model, RETIRE_AFTER)).fetchall():
                if not connection.execute(_DELETE_SOME, {"model": unused}).rowcount:
                    connection.execute("DELETE FROM otel_traj.reembedding_queue WHERE model = %s", (unused,))
                    connection.execute("DELETE FROM otel_traj.embedding_models WHERE model = %s", (unused,))
                    connection.execute(f"DROP INDEX IF EXISTS otel_traj.{index_name(unused)}")
                return True
        return False
