"""The judge's queue, and its results. As in the processing queue, a trajectory is locked before its queue row."""

import uuid
from dataclasses import dataclass
from datetime import timedelta

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.store.columns import labels
from otel_traj.store.database import Database
from otel_traj.store.jobs import JOB_COLUMNS, Job
from otel_traj.store.judge_calls import LEASE
from otel_traj.store.records import queue_for_processing

# A score that is there already came with a merge, and is about a part of the run.
_PLAN = """
UPDATE otel_traj.trajectories SET judge_state = %s, judge_reason = %s, judge_score = NULL, score_reasoning = NULL
WHERE key = %s AND revision = %s AND judge_state IS NULL
"""

_QUEUE = """
INSERT INTO otel_traj.judge_queue (trajectory_key, revision, due_at) VALUES (%s, %s, now() + %s)
ON CONFLICT (trajectory_key) DO UPDATE
SET revision = excluded.revision, due_at = excluded.due_at, attempts = 0, holder = NULL
"""

_CLAIM = f"""
UPDATE otel_traj.judge_queue q SET holder = %s, due_at = now() + %s, attempts = attempts + 1
FROM otel_traj.trajectories t WHERE t.key = q.trajectory_key AND q.trajectory_key = (
    SELECT trajectory_key FROM otel_traj.judge_queue WHERE due_at <= now()
    ORDER BY due_at {{order}} LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING {JOB_COLUMNS}, q.attempts, q.revision
"""

_TAKE = """
INSERT INTO otel_traj.judge_queue AS q (trajectory_key, revision, holder, due_at) VALUES (%s, %s, %s, now() + %s)
ON CONFLICT (trajectory_key) DO UPDATE
SET revision = excluded.revision, holder = excluded.holder, due_at = excluded.due_at
WHERE q.holder IS NULL OR q.due_at <= now() OR q.revision < excluded.revision
"""

_OWN_TAGS = "ARRAY(SELECT tag FROM unnest(%(tags)s::text[]) tag WHERE tag <> ALL(t.tags) OR tag = ANY(t.judge_tags))"

_SAVE = f"""
UPDATE otel_traj.trajectories t SET
    judge_score = %(score)s, score_reasoning = %(reasoning)s, searchable_summary = %(summary)s, lessons = %(lessons)s,
    tags = ARRAY(SELECT tag FROM unnest(t.tags) tag WHERE tag <> ALL(t.judge_tags)) || {_OWN_TAGS},
    judge_tags = {_OWN_TAGS},
    judged_at = clock_timestamp(), updated_at = now(), processing_state = 'pending', processing_error = NULL
WHERE key = %(key)s RETURNING organization_id, id
"""

_SAVE_USAGE = """
UPDATE otel_traj.trajectories
SET judge_model = %s, judge_input_tokens = %s, judge_output_tokens = %s, judge_cost_usd = %s WHERE key = %s
"""

_HELD = "trajectory_key = %s AND holder = %s"


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class Judgement:
    summary: str
    score: float
    reasoning: str
    tags: list[str]
    lessons: list[str]


@dataclass(frozen=True)
class Hold:
    """The right to judge one revision, until its lease runs out or a newer revision is queued."""

    job: Job
    holder: uuid.UUID


@dataclass(frozen=True)
class Judgements:
    database: Database

    def plan(self, job: Job, why_not: str | None, *, reserved: bool) -> None:
        """Queue the run, or record why it stays unscored. Only the first call for a revision counts.

        A `reserved` run is left to the caller for the length of a lease.
        """
        with self.database.transaction() as connection:
            planned = connection.execute(_PLAN, ("skipped" if why_not else "pending", why_not, job.key, job.revision))
            if planned.rowcount and not why_not:
                connection.execute(_QUEUE, (job.key, job.revision, LEASE if reserved else timedelta()))

    def claim(self, *, newest: bool) -> Hold | None:
        query, holder = _CLAIM.format(order="DESC" if newest else "ASC"), uuid.uuid4()
        with self.database.autocommit() as connection:
            while row := connection.execute(query, (holder, LEASE), prepare=False).fetchone():
                job = Job(*row[:-1])
                if job.revision == row[-1]:
                    return Hold(job, holder)
                connection.execute(f"DELETE FROM otel_traj.judge_queue WHERE {_HELD}", (job.key, holder))
        return None

    def take(self, job: Job) -> Hold | None:
        """A hold outside the queue's order. None if somebody is judging the run, or it has changed or been judged."""
        hold = Hold(job, uuid.uuid4())
        with self.database.transaction() as connection:
            unjudged = connection.execute(
                "SELECT 1 FROM otel_traj.trajectories "
                "WHERE key = %s AND revision = %s AND judged_at IS NOT DISTINCT FROM %s FOR NO KEY UPDATE",
                (job.key, job.revision, job.judged_at),
            ).fetchone()
            if not unjudged or not connection.execute(_TAKE, (job.key, job.revision, hold.holder, LEASE)).rowcount:
                return None
            _set_state(connection, job, "pending", None, None)
        return hold

    def renew(self, hold: Hold) -> None:
        with self.database.autocommit() as connection:
            connection.execute(
                f"UPDATE otel_traj.judge_queue SET due_at = now() + %s WHERE {_HELD}",
                (LEASE, hold.job.key, hold.holder),
            )

    def release(self, hold: Hold) -> None:
        """Hand the run to the next worker, without counting the attempt."""
        with self.database.autocommit() as connection:
            connection.execute(
                "UPDATE otel_traj.judge_queue SET due_at = now(), holder = NULL, attempts = attempts - 1 "
                f"WHERE {_HELD}",
                (hold.job.key, hold.holder),
            )

    def finish(self, hold: Hold, judgement: Judgement, usage: Usage) -> bool:
        """Store the judgement and queue it for embedding. False, with nothing stored, if the run has changed."""
        values = vars(judgement) | {"tags": labels(judgement.tags), "key": hold.job.key}
        with self.database.transaction() as connection:
            if not _end(connection, hold):
                return False
            _set_state(connection, hold.job, "done", None, usage)
            [(organization_id, trajectory_id)] = connection.execute(_SAVE, values)
            queue_for_processing(connection, organization_id, [trajectory_id])
        return True

    def give_up(self, hold: Hold, state: str, reason: str, usage: Usage | None = None) -> bool:
        with self.database.transaction() as connection:
            if current := _end(connection, hold):
                _set_state(connection, hold.job, state, reason, usage)
        return current

    def retry(self, hold: Hold, delay_s: float, reason: str) -> bool:
        with self.database.transaction() as connection:
            current = _lock(connection, hold.job)
            held = connection.execute(
                f"UPDATE otel_traj.judge_queue SET due_at = now() + %s, holder = NULL WHERE {_HELD}",
                (timedelta(seconds=delay_s), hold.job.key, hold.holder),
            ).rowcount
            if current and held:
                _set_state(connection, hold.job, "pending", reason, None)
        return current and held > 0


def _lock(connection: Connection, job: Job) -> bool:
    query = "SELECT revision FROM otel_traj.trajectories WHERE key = %s FOR NO KEY UPDATE"
    return connection.execute(query, (job.key,)).fetchone() == (job.revision,)


def _end(connection: Connection, hold: Hold) -> bool:
    """Take the run off the queue. True if the hold was still good and the run unchanged."""
    current = _lock(connection, hold.job)
    ended = connection.execute(f"DELETE FROM otel_traj.judge_queue WHERE {_HELD}", (hold.job.key, hold.holder))
    return current and ended.rowcount > 0


def _set_state(connection: Connection, job: Job, state: str, reason: str | None, usage: Usage | None) -> None:
    connection.execute(
        "UPDATE otel_traj.trajectories SET judge_state = %s, judge_reason = %s WHERE key = %s",
        (state, reason and jsontext.plain_text(reason), job.key),
    )
    if usage:
        connection.execute(_SAVE_USAGE, (usage.model, usage.input_tokens, usage.output_tokens, usage.cost_usd, job.key))
