"""The judge's queue, its verdicts and ranks, and the limits that all workers share."""

import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.store.db.database import Database
from otel_traj.store.queue import JOB_COLUMNS, Job
from otel_traj.store.records.columns import labels
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import queue_for_processing

LEASE = timedelta(seconds=30)

# "oteljudg" as a 64-bit number.
_ADVISORY_LOCK = int.from_bytes(b"oteljudg")
_TODAY = "(now() AT TIME ZONE 'UTC')::date"

_CHARGE = f"""
INSERT INTO otel_traj.judge_usage AS u (day, tokens)
SELECT {_TODAY}, sum(tokens) FROM used HAVING sum(tokens) > 0
ON CONFLICT (day) DO UPDATE SET tokens = u.tokens + excluded.tokens
"""

# A call whose worker died may still have been billed.
_EXPIRE = f"""
WITH gone AS (DELETE FROM otel_traj.judge_calls WHERE expires_at < now() RETURNING tokens, started),
used AS (SELECT tokens FROM gone WHERE started) {_CHARGE}
"""

_LEAVE = f"""
WITH gone AS (DELETE FROM otel_traj.judge_calls WHERE ticket = %s RETURNING tokens, started),
used AS (SELECT coalesce(%s::bigint, tokens) AS tokens FROM gone WHERE started) {_CHARGE}
"""

_AHEAD = f"""
SELECT count(*), coalesce(sum(tokens), 0), coalesce((SELECT tokens FROM otel_traj.judge_usage WHERE day = {_TODAY}), 0)
FROM otel_traj.judge_calls WHERE ticket < %s
"""


@dataclass(frozen=True)
class JudgeCalls:
    database: Database

    def join(self, expected_tokens: int) -> int:
        """Returns a ticket, which lasts for LEASE unless it is renewed."""
        with self.database.transaction() as connection:
            # So that no ticket is seen before a lower one.
            connection.execute("SELECT pg_advisory_xact_lock(%s)", (_ADVISORY_LOCK,))
            [(ticket,)] = connection.execute(
                "INSERT INTO otel_traj.judge_calls (tokens, expires_at) VALUES (%s, now() + %s) RETURNING ticket",
                (expected_tokens, LEASE),
            )
        return int(ticket)

    def start(self, ticket: int, concurrency: int, cap: int | None) -> Literal["started", "wait", "capped", "expired"]:
        with self.database.autocommit() as connection:
            connection.execute(_EXPIRE)
            [(calls, expected, used)] = connection.execute(_AHEAD, (ticket,))
            if cap is not None and used >= cap:
                return "capped"
            if calls >= concurrency or (cap is not None and used + expected >= cap):
                return "wait"
            marked = connection.execute("UPDATE otel_traj.judge_calls SET started = true WHERE ticket = %s", (ticket,))
            return "started" if marked.rowcount else "expired"

    def renew(self, ticket: int) -> None:
        with self.database.autocommit() as connection:
            connection.execute(
                "UPDATE otel_traj.judge_calls SET expires_at = now() + %s WHERE ticket = %s", (LEASE, ticket)
            )

    def leave(self, ticket: int, used_tokens: int | None) -> None:
        """With None, a call that has started is charged what it expected to use."""
        with self.database.autocommit() as connection:
            connection.execute(_LEAVE, (ticket, used_tokens))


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


@dataclass(frozen=True)
class Ranks:
    database: Database

    def members(self, filters: Filters, limit: int) -> tuple[list[str], int]:
        """Up to `limit` ids, oldest first, and how many runs match in all."""
        where, parameters = filters.where()
        with self.database.autocommit() as connection:
            rows = connection.execute(
                f"SELECT t.id, count(*) OVER () FROM otel_traj.trajectories t WHERE {where} "
                "ORDER BY t.created_at, t.id LIMIT %(limit)s",
                parameters | {"limit": limit},
            ).fetchall()
        return [row[0] for row in rows], rows[0][1] if rows else 0

    def save(self, scores: dict[tuple[int, int], float]) -> bool:
        """Scores by key and revision. They mean something only together: if one run has changed, none is stored."""
        with self.database.transaction() as connection:
            current = connection.execute(
                "SELECT key, revision FROM otel_traj.trajectories WHERE key = ANY(%s) ORDER BY id FOR NO KEY UPDATE",
                ([key for key, _ in scores],),
            ).fetchall()
            if set(current) != scores.keys():
                return False
            with connection.cursor() as cursor:
                cursor.executemany(
                    "UPDATE otel_traj.trajectories SET rank_score = %s, updated_at = now() WHERE key = %s",
                    [(score, key) for (key, _), score in scores.items()],
                )
        return True
