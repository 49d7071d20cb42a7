"""Which models are in use, and the runs that each has yet to embed.

A worker only ever adds its own model's vectors, and drops only those of a model that no process has used for a while.
So replicas with different models can share a database.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from otel_traj.store.db.database import Database
from otel_traj.store.search.vectors import BEFORE_DROPPING, BUSY, Embedded, Embeddings, drop_indexes

LEASE = timedelta(minutes=3)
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

_CLAIM = """
WITH leased AS (
    UPDATE otel_traj.reembedding_queue SET due_at = now() + %(lease)s
    WHERE model = %(model)s AND trajectory_key = ANY(ARRAY(
        SELECT trajectory_key FROM otel_traj.reembedding_queue WHERE model = %(model)s AND due_at <= now()
        ORDER BY trajectory_key DESC LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
    RETURNING trajectory_key, due_at)
SELECT trajectory_key, due_at, t.task, t.searchable_summary, t.lessons
FROM leased LEFT JOIN otel_traj.trajectories t ON t.key = trajectory_key
"""

_LOCK_UNCHANGED = """
SELECT 1 FROM otel_traj.trajectories
WHERE key = %s AND task IS NOT DISTINCT FROM %s AND searchable_summary = %s AND lessons = %s::text[] FOR SHARE
"""

_LEASED = "model = %s AND trajectory_key = %s AND due_at = %s"

# The row's lock holds off the model's return until this transaction ends, and it then queues what it lost.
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

    key: int
    leased_until: datetime
    task: str | None
    summary: str | None
    lessons: list[str] | None


@dataclass(frozen=True)
class Backlog:
    """One model's share of the work."""

    database: Database
    model: str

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

    def claim(self, limit: int) -> list[Texts]:
        """The newest runs first."""
        with self.database.autocommit() as connection:
            rows = connection.execute(_CLAIM, {"model": self.model, "limit": limit, "lease": LEASE}, prepare=False)
            return [Texts(*row) for row in rows]

    def finish(self, texts: Texts, embedded: Embedded | None) -> None:
        """Add the vectors, if there are any. A run whose texts changed meanwhile stays queued."""
        with self.database.transaction() as connection:
            connection.execute("SET LOCAL synchronous_commit = off")  # After a crash the run is still queued.
            if embedded:
                read = (texts.key, texts.task, texts.summary, texts.lessons)
                if not connection.execute(_LOCK_UNCHANGED, read).fetchone():
                    return
                Embeddings(self.database).add(connection, texts.key, embedded)
            connection.execute(f"DELETE FROM otel_traj.reembedding_queue WHERE {_LEASED}", self._lease(texts))

    def release(self, leased: list[Texts]) -> None:
        release = f"UPDATE otel_traj.reembedding_queue SET due_at = now() WHERE {_LEASED}"
        with self.database.autocommit() as connection:
            for texts in leased:
                connection.execute(release, self._lease(texts))

    def is_done(self) -> bool:
        query = (
            "SELECT 1 FROM otel_traj.embedding_models m WHERE model = %s AND backlog_queued "
            "AND NOT EXISTS (SELECT FROM otel_traj.reembedding_queue q WHERE q.model = m.model)"
        )
        with self.database.autocommit() as connection:
            return connection.execute(query, (self.model,), prepare=False).fetchone() is not None

    def retire_others(self) -> bool:
        """Once this model has every run, drop a part of an unused one. Returns whether there may be more to drop."""
        if not self.is_done():
            return False
        with suppress(*BUSY), self.database.transaction() as connection:
            connection.execute(BEFORE_DROPPING)
            for (unused,) in connection.execute(_LOCK_UNUSED, (self.model, RETIRE_AFTER)).fetchall():
                if not connection.execute(_DELETE_SOME, {"model": unused}, prepare=False).rowcount:
                    connection.execute("DELETE FROM otel_traj.reembedding_queue WHERE model = %s", (unused,))
                    connection.execute("DELETE FROM otel_traj.embedding_models WHERE model = %s", (unused,))
                    drop_indexes(connection, unused)
                return True
        return False

    def _lease(self, texts: Texts) -> tuple[str, int, datetime]:
        return self.model, texts.key, texts.leased_until
