"""The judge's verdicts and ranks, and the limits that all workers share."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Judging
from otel_traj.store.db.database import Database
from otel_traj.store.processing import SELECT_REVISION, RunRevision
from otel_traj.store.queue import LEASE, Lease, Queue
from otel_traj.store.records.columns import labels
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import queue_for_processing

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


# An existing score came from merging runs, and covers only a part of this one, so it is cleared.
_PLAN = """
UPDATE otel_traj.trajectories SET judge_state = %s, judge_reason = %s, judge_score = NULL, score_reasoning = NULL
WHERE key = %s AND revision = %s AND judge_state IS NULL
"""

_READ_LEASED = f"""
{SELECT_REVISION} JOIN otel_traj.judge_queue q ON (q.trajectory_key, q.revision) = (t.key, t.revision)
WHERE t.key = %s AND q.holder = %s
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


@dataclass(frozen=True)
class Judgement:
    summary: str
    score: float
    reasoning: str
    tags: list[str]
    lessons: list[str]


class Judgements:
    """The judge's queue and verdicts.

    A write returns False, and stores nothing, if the run changed or the lease was lost.
    """

    def __init__(self, database: Database) -> None:
        self.queue = Queue(database, "judge_queue")
        self._database = database

    def plan(self, run: RunRevision, why_not: str | None, *, reserved: bool) -> None:
        """Queue the run, or record why it stays unscored. Only the first call for a revision counts.

        A `reserved` run is left to the caller for the length of a lease.
        """
        with self._database.transaction() as connection:
            planned = connection.execute(_PLAN, ("skipped" if why_not else "pending", why_not, run.key, run.revision))
            if planned.rowcount and not why_not:
                self.queue.put(connection, run.key, run.revision, LEASE if reserved else timedelta())

    def read(self, lease: Lease) -> RunRevision | None:
        """The leased run. If it has a newer revision, the result is None and its row leaves the queue."""
        with self._database.autocommit() as connection:
            if row := connection.execute(_READ_LEASED, (lease.key, lease.holder)).fetchone():
                return RunRevision(*row)
            self.queue.complete(connection, lease)
        return None

    def take(self, run: RunRevision) -> Lease | None:
        """Leases a run out of turn. None if somebody is judging the run, or it has changed or been judged."""
        with self._database.transaction() as connection:
            unjudged = connection.execute(
                "SELECT 1 FROM otel_traj.trajectories "
                "WHERE key = %s AND revision = %s AND judged_at IS NOT DISTINCT FROM %s FOR NO KEY UPDATE",
                (run.key, run.revision, run.judged_at),
            ).fetchone()
            if not unjudged or not (lease := self.queue.take(connection, run.key, run.revision)):
                return None
            _set_state(connection, run, Judging("pending"))
        return lease

    def finish(self, run: RunRevision, lease: Lease, state: Judging, judgement: Judgement | None = None) -> bool:
        """End the judging of the run. A judgement queues the run again, to have its new summary embedded."""
        with self._database.transaction() as connection:
            unchanged = _lock(connection, run)
            if not (self.queue.complete(connection, lease) and unchanged):
                return False
            _set_state(connection, run, state)
            if judgement:
                values = vars(judgement) | {"tags": labels(judgement.tags), "key": run.key}
                [(organization_id, trajectory_id)] = connection.execute(_SAVE, values)
                queue_for_processing(connection, organization_id, [trajectory_id])
        return True

    def retry(self, run: RunRevision, lease: Lease, delay_s: float, reason: str) -> bool:
        with self._database.transaction() as connection:
            unchanged = _lock(connection, run)
            if not (self.queue.retry(connection, lease, delay_s) and unchanged):
                return False
            _set_state(connection, run, Judging("pending", reason))
        return True


@dataclass(frozen=True)
class JudgeCalls:
    """The calls of all workers that run or wait, in order of arrival. They share the concurrency and the cap."""

    database: Database

    def join(self, expected_tokens: int) -> int:
        """Puts a call in line. Returns its ticket, which lasts for LEASE unless it is renewed."""
        with self.database.transaction() as connection:
            # The lock makes tickets visible in the order of their numbers.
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
        """Takes a call out of line and charges its tokens. With None, a started call is charged its estimate."""
        with self.database.autocommit() as connection:
            connection.execute(_LEAVE, (ticket, used_tokens))


@dataclass(frozen=True)
class Ranks:
    database: Database

    def members(self, filters: Filters, limit: int) -> tuple[list[str], int]:
        """Up to `limit` ids, oldest first, and how many runs match in all."""
        where, parameters = filters.as_evidence().where()
        with self.database.autocommit() as connection:
            rows = connection.execute(
                f"SELECT t.id, count(*) OVER () FROM otel_traj.trajectories t WHERE {where} "
                "ORDER BY t.created_at, t.id LIMIT %(limit)s",
                parameters | {"limit": limit},
            ).fetchall()
        return [row[0] for row in rows], rows[0][1] if rows else 0

    def save(self, scores: dict[tuple[int, int], float]) -> bool:
        """Saves scores, given by key and revision. Ranks are relative, so if one run has changed, none is stored."""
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


def _lock(connection: Connection, run: RunRevision) -> bool:
    """Locks the run's row, and returns whether the run still has this revision."""
    query = "SELECT revision FROM otel_traj.trajectories WHERE key = %s FOR NO KEY UPDATE"
    return connection.execute(query, (run.key,)).fetchone() == (run.revision,)


def _set_state(connection: Connection, run: RunRevision, state: Judging) -> None:
    connection.execute(
        "UPDATE otel_traj.trajectories SET judge_state = %s, judge_reason = %s WHERE key = %s",
        (state.state, state.reason and jsontext.plain_text(state.reason), run.key),
    )
    if state.model is not None:
        connection.execute(_SAVE_USAGE, (state.model, state.input_tokens, state.output_tokens, state.cost_usd, run.key))
