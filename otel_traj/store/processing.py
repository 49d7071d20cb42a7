"""A run as background jobs read it, and the storing of its summary, words and vectors."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from psycopg import Connection, Rollback

from otel_traj import jsontext
from otel_traj.store.db.database import Database
from otel_traj.store.queue import SKIP_FLUSH, Lease, Queue
from otel_traj.store.records import ledger
from otel_traj.store.records.rows import DOCUMENT, StoredDocument, read_document
from otel_traj.store.records.trajectories import not_found
from otel_traj.store.search.vectors import Embedded, Embeddings

AWAITS_MODEL = "Summarised. The embedding follows when the embedding model is available."

SELECT_REVISION = f"""
SELECT t.key, t.id, t.revision, t.status IS NOT DISTINCT FROM 'running', t.agent_id, t.task, {DOCUMENT},
    t.processing_state = 'pending' AND t.processing_error IS NULL AND t.judge_state IS NULL AND t.judged_at IS NULL,
    t.judged_at, CASE WHEN t.judged_at IS NOT NULL THEN t.searchable_summary END, t.lessons, t.organization_id,
    otel_traj.earlier_tasks(t.key)
FROM otel_traj.trajectories t
"""

_SET_STATE = f"""
UPDATE otel_traj.trajectories
SET processing_state = %s, processing_error = %s, searchable_summary = coalesce(%s, searchable_summary)
WHERE key = %s AND revision = %s AND judged_at IS NOT DISTINCT FROM %s RETURNING {SKIP_FLUSH}
"""

_EARLIER_TASKS = "SELECT otel_traj.earlier_tasks(%s)"

_SAVE_WORDS = """
INSERT INTO otel_traj.search_words (trajectory_key, words)
SELECT t.key, otel_traj.words(%s) || otel_traj.words(coalesce((
    SELECT left(string_agg(comment, ' ' ORDER BY created_at DESC), 50000) FROM otel_traj.feedback f
    WHERE (f.organization_id, f.trajectory_id) = (t.organization_id, t.id)
), '')) FROM otel_traj.trajectories t WHERE t.key = %s
ON CONFLICT (trajectory_key) DO UPDATE SET words = excluded.words WHERE search_words.words <> excluded.words
"""


@dataclass(frozen=True)
class RunRevision:
    """A run as it was when a job read it. A result is stored only while the run still has this revision."""

    key: int
    id: str
    revision: int
    running: bool
    agent_id: str
    task: str | None
    stored_data: StoredDocument = field(compare=False)
    # No job has handled this revision yet.
    is_new: bool
    judged_at: datetime | None
    judge_summary: str | None
    lessons: list[str] = field(compare=False)
    organization_id: str
    # The tasks of the runs before it, given only if its own history does not show what it is about.
    earlier_tasks: list[str] = field(compare=False, default_factory=list)

    def data(self) -> dict[str, Any]:
        return read_document(self.stored_data)


@dataclass(frozen=True)
class Summary:
    text: str
    # The text whose words find the run.
    words: str
    embedded: Embedded | None


def read_revision(database: Database, organization_id: str, trajectory_id: str) -> RunRevision:
    """Reads a run's current revision. It follows a superseded id, and raises NotFoundError for an unknown one."""
    with database.autocommit() as connection:
        current = ledger.current_id(connection, organization_id, trajectory_id)
        query = f"{SELECT_REVISION} WHERE organization_id = %s AND id = %s"
        if not (row := connection.execute(query, (organization_id, current)).fetchone()):
            raise not_found(trajectory_id)
    return RunRevision(*row)


class Summaries:
    """Stores summaries and their vectors. A run that has no vector yet stays parked until a worker has a model."""

    def __init__(self, database: Database) -> None:
        self.queue = Queue(database, "processing_queue")
        self._database = database

    def read(self, lease: Lease) -> RunRevision | None:
        """The leased run, or None if it is gone or running. A running run leaves the queue until it ends."""
        with self._database.autocommit() as connection:
            row = connection.execute(f"{SELECT_REVISION} WHERE t.key = %s", (lease.key,)).fetchone()
            if row and not (run := RunRevision(*row)).running:
                return run
            self.queue.complete(connection, lease)
        return None

    def save(self, run: RunRevision, summary: Summary) -> bool:
        """Stores a summary. Returns False instead if the run has changed or been judged since it was read."""
        state, error = ("done", None) if summary.embedded else ("pending", AWAITS_MODEL)
        with self._database.transaction() as connection:
            if not _set_state(connection, run, state, error, summary.text):
                return False
            # The summary quotes earlier runs. They are checked under the row's lock, so that a deletion of one is
            # either seen here or comes after this commit.
            if connection.execute(_EARLIER_TASKS, (run.key,)).fetchone() != (run.earlier_tasks,):
                raise Rollback
            connection.execute(_SAVE_WORDS, (summary.words, run.key))
            Embeddings(self._database).replace(connection, run.key, summary.embedded)
            if summary.embedded:
                self.queue.remove(connection, run.key)
            else:
                self.queue.put(connection, run.key, run.revision, delay=None)
            return True
        return False

    def fail(self, run: RunRevision, error: str) -> bool:
        """Marks the run's processing as failed. Returns False instead if the run has changed."""
        with self._database.transaction() as connection:
            if unchanged := _set_state(connection, run, "failed", jsontext.plain_text(error), None):
                self.queue.remove(connection, run.key)
        return unchanged

    def retry(self, lease: Lease, delay_s: float) -> None:
        with self._database.autocommit() as connection:
            self.queue.retry(connection, lease, delay_s)


def _set_state(connection: Connection, run: RunRevision, state: str, error: str | None, summary: str | None) -> bool:
    return connection.execute(_SET_STATE, (state, error, summary, run.key, run.revision, run.judged_at)).rowcount > 0
