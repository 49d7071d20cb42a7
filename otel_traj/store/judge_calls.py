"""The line in which every worker's calls to the judge wait, and the tokens that they have used today."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from otel_traj.store.database import Database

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
