"""The processing queue.

A worker leases rows by moving `due_at` ahead. A run that has its summary but no embedding yet is parked: it is due
at infinity, and only a worker with a model takes it. No transaction here waits for more than one trajectory, and that
is locked before its queue row, so none can deadlock with a writer.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.store.db.database import Database
from otel_traj.store.records import ledger
from otel_traj.store.records.rows import STORED_DATA, json_of
from otel_traj.store.records.trajectories import not_found
from otel_traj.store.search.vectors import Embedded, Embeddings

LEASE = timedelta(seconds=30)
AWAITS_MODEL = "Summarised. The embedding follows when the embedding model is available."

# Mostly the newest, so that a backlog does not delay a fresh run, and some of the oldest, so that none starves.
_CLAIM = """
WITH newest AS (
    SELECT trajectory_key FROM otel_traj.processing_queue WHERE due_at <= now()
    ORDER BY due_at DESC LIMIT 6 FOR UPDATE SKIP LOCKED
), oldest AS (
    SELECT trajectory_key FROM otel_traj.processing_queue WHERE due_at <= now()
    ORDER BY due_at LIMIT 2 FOR UPDATE SKIP LOCKED
), parked AS (
    SELECT trajectory_key FROM otel_traj.processing_queue WHERE due_at = 'infinity' AND %(parked)s
    LIMIT 4 FOR UPDATE SKIP LOCKED
)
UPDATE otel_traj.processing_queue SET due_at = now() + %(lease)s
WHERE trajectory_key = ANY(ARRAY(TABLE newest UNION TABLE oldest UNION TABLE parked))
RETURNING trajectory_key, due_at
"""

JOB_COLUMNS = f"""
    t.key, t.id, t.revision, t.status IS NOT DISTINCT FROM 'running', t.agent_id, t.task, {STORED_DATA},
    t.processing_state = 'pending' AND t.processing_error IS NULL AND t.judge_state IS NULL AND t.judged_at IS NULL,
    t.judged_at, CASE WHEN t.judged_at IS NOT NULL THEN t.searchable_summary END, t.lessons
"""

# Attempts count from here, not from the claim, so that a run which kills its worker does not fail its whole batch.
_BEGIN = f"""
UPDATE otel_traj.processing_queue q SET attempts = attempts + 1, due_at = now() + %s
FROM otel_traj.trajectories t WHERE t.key = q.trajectory_key AND q.trajectory_key = %s AND q.due_at = %s
RETURNING {JOB_COLUMNS}, q.attempts
"""

_RELEASE = """
UPDATE otel_traj.processing_queue SET due_at = now() WHERE trajectory_key IN (
    SELECT trajectory_key FROM otel_traj.processing_queue WHERE trajectory_key = ANY(%s) AND due_at = ANY(%s)
    FOR UPDATE SKIP LOCKED)
"""

_SAVE_WORDS = """
INSERT INTO otel_traj.search_words (trajectory_key, words) VALUES (%s, otel_traj.words(%s))
ON CONFLICT (trajectory_key) DO UPDATE SET words = excluded.words WHERE search_words.words <> excluded.words
"""

_PARK = """
INSERT INTO otel_traj.processing_queue (trajectory_key, revision, due_at) VALUES (%s, %s, 'infinity')
ON CONFLICT (trajectory_key) DO UPDATE SET due_at = excluded.due_at, attempts = 0
"""


@dataclass(frozen=True)
class Lease:
    key: int
    until: datetime


@dataclass(frozen=True)
class Job:
    """One revision of a trajectory, to be processed."""

    key: int
    id: str
    revision: int
    running: bool
    agent_id: str
    task: str | None
    stored_data: bytes = field(compare=False)
    # Nothing has been done with this revision yet.
    is_new: bool
    judged_at: datetime | None
    judge_summary: str | None
    lessons: list[str] = field(compare=False)
    attempt: int

    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = jsontext.loads(json_of(self.stored_data))
        return data


@dataclass(frozen=True)
class Result:
    summary: str
    # The text whose words find the run.
    words: str
    embedded: Embedded | None


@dataclass(frozen=True)
class Jobs:
    database: Database

    def claim(self, *, parked: bool) -> list[Lease]:
        with self.database.autocommit() as connection:
            # The queue swings between empty and huge, so no plan stays good.
            rows = connection.execute(_CLAIM, {"parked": parked, "lease": LEASE}, prepare=False).fetchall()
        return [Lease(*row) for row in sorted(rows, reverse=True)]

    def begin(self, lease: Lease) -> Job | None:
        """Renew the lease and read the run. None if it was deleted, queued anew or taken over meanwhile."""
        with self.database.transaction() as connection:
            _skip_flush(connection)
            row = connection.execute(_BEGIN, (LEASE, lease.key, lease.until)).fetchone()
        return Job(*row) if row else None

    def release(self, leases: list[Lease]) -> None:
        with self.database.autocommit() as connection:
            connection.execute(_RELEASE, ([lease.key for lease in leases], [lease.until for lease in leases]))

    def read(self, organization_id: str, trajectory_id: str) -> Job:
        """A job outside the queue's order."""
        query = f"SELECT {JOB_COLUMNS}, 1 FROM otel_traj.trajectories t WHERE organization_id = %s AND id = %s"
        with self.database.autocommit() as connection:
            current = ledger.current_id(connection, organization_id, trajectory_id)
            if not (row := connection.execute(query, (organization_id, current)).fetchone()):
                raise not_found(trajectory_id)
        return Job(*row)

    def finish(self, job: Job, result: Result) -> bool:
        """Store the result. Returns False, and stores nothing, if the run has changed or been judged since."""
        state, error = ("done", None) if result.embedded else ("pending", AWAITS_MODEL)
        with self.database.transaction() as connection:
            _skip_flush(connection)
            if current := _set_state(connection, job, state, error, result.summary):
                connection.execute(_SAVE_WORDS, (job.key, result.words))
                Embeddings(self.database).replace(connection, job.key, result.embedded)
            if current and not result.embedded:
                connection.execute(_PARK, (job.key, job.revision))
            else:
                _dequeue(connection, job, settled=current)
        return current

    def retry(self, job: Job, delay_s: float) -> None:
        with self.database.autocommit() as connection:
            connection.execute(
                "UPDATE otel_traj.processing_queue SET due_at = now() + %s WHERE trajectory_key = %s AND revision = %s",
                (timedelta(seconds=delay_s), job.key, job.revision),
            )

    def fail(self, job: Job, error: str) -> None:
        with self.database.transaction() as connection:
            _dequeue(connection, job, settled=_set_state(connection, job, "failed", jsontext.plain_text(error), None))

    def drop(self, job: Job) -> None:
        with self.database.autocommit() as connection:
            _dequeue(connection, job, settled=True)

    def any_queued(self, *, parked: bool, judging: bool = False) -> bool:
        query = (
            "SELECT 1 FROM otel_traj.processing_queue WHERE %s OR due_at < 'infinity' "
            "UNION ALL SELECT 1 FROM otel_traj.judge_queue WHERE %s LIMIT 1"
        )
        with self.database.autocommit() as connection:
            return connection.execute(query, (parked, judging), prepare=False).fetchone() is not None


def _skip_flush(connection: Connection) -> None:
    # If a crash loses this commit, the job is still in the queue and is done again.
    connection.execute("SET LOCAL synchronous_commit = off")


def _set_state(connection: Connection, job: Job, state: str, error: str | None, summary: str | None) -> bool:
    changed = connection.execute(
        "UPDATE otel_traj.trajectories SET processing_state = %s, processing_error = %s, "
        "searchable_summary = coalesce(%s, searchable_summary) "
        "WHERE key = %s AND revision = %s AND judged_at IS NOT DISTINCT FROM %s",
        (state, error, summary, job.key, job.revision, job.judged_at),
    )
    return changed.rowcount > 0


def _dequeue(connection: Connection, job: Job, *, settled: bool) -> None:
    # A judgement queues the same revision again, and that row must stay.
    connection.execute(
        "DELETE FROM otel_traj.processing_queue q USING otel_traj.trajectories t "
        "WHERE t.key = %s AND q.trajectory_key = t.key AND q.revision <= %s AND (%s OR q.revision < t.revision)",
        (job.key, job.revision, settled),
    )
