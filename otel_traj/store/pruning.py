"""Deletes the trajectories that break a retention rule, oldest first and a few at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from psycopg import Connection

from otel_traj.store import erasure
from otel_traj.store.database import Database
from otel_traj.store.filters import Filters

_TOO_OLD = "t.created_at < now() - make_interval(secs => %(older_than_s)s)"
_TOO_LOW = "(t.outcome_score < %(below_score)s AND t.status IS DISTINCT FROM 'running') IS TRUE"

_ORGANIZATIONS = """
WITH RECURSIVE found (name) AS (
    SELECT min(organization_id) FROM otel_traj.trajectories
    UNION ALL SELECT (SELECT min(organization_id) FROM otel_traj.trajectories WHERE organization_id > name)
    FROM found WHERE name IS NOT NULL
)
SELECT name FROM found WHERE name IS NOT NULL
"""

# Held for one transaction, which is all that a pooler guarantees.
_MY_TURN = "SELECT pg_try_advisory_xact_lock(hashtextextended('otel_traj.pruning ' || %s, 0))"


@dataclass(frozen=True)
class Rules:
    """A run goes if it breaks any rule. `keep` counts among the runs that the other two leave."""

    older_than_s: float | None = None
    keep: int | None = None
    below_score: float | None = None


def organizations(database: Database) -> list[str]:
    with database.autocommit() as connection:
        return [name for (name,) in connection.execute(_ORGANIZATIONS)]


def count(database: Database, filters: Filters, rules: Rules) -> int:
    """How many runs `prune` would delete."""
    with database.autocommit() as connection:
        where, parameters = _condemned(connection, filters, rules)
        [(found,)] = connection.execute(f"SELECT count(*) FROM otel_traj.trajectories t WHERE {where}", parameters)
    return int(found)


def prune(database: Database, filters: Filters, rules: Rules, *, give_way: bool = False) -> Iterator[int]:
    """Yields how many runs each transaction deleted, so that the caller can stop between any two.

    With `give_way`, this ends on meeting another process that prunes the organisation that way.
    """
    with database.autocommit() as connection:
        where, parameters = _condemned(connection, filters, rules)
    select = f"SELECT t.id, t.created_at FROM otel_traj.trajectories t WHERE {where}"

    def delete(ids: list[str], connection: Connection) -> int | None:
        def confirm(locked: list[str]) -> list[str]:
            # A score or a tag may have changed since the run was chosen.
            query = f"{select} AND t.id = ANY(%(ids)s) ORDER BY t.id FOR UPDATE"
            return [row[0] for row in connection.execute(query, parameters | {"ids": locked})]

        if give_way and connection.execute(_MY_TURN, (filters.organization_id,)).fetchone() != (True,):
            return None
        return erasure.delete(connection, filters.organization_id, ids, confirm).erased

    onward = ""
    while True:
        with database.autocommit() as connection:
            query = f"{select}{onward} ORDER BY t.created_at, t.id LIMIT {erasure.BATCH}"
            rows = connection.execute(query, parameters).fetchall()
        if not rows or (deleted := erasure.in_transaction(database, partial(delete, [row[0] for row in rows]))) is None:
            return
        yield deleted
        onward = " AND (t.created_at, t.id) > (%(last_time)s, %(last_id)s)"
        parameters |= {"last_id": rows[-1][0], "last_time": rows[-1][1]}


def _condemned(connection: Connection, filters: Filters, rules: Rules) -> tuple[str, dict[str, Any]]:
    where, parameters = filters.where()
    parameters |= {"older_than_s": rules.older_than_s, "below_score": rules.below_score, "keep": rules.keep}
    given = (_TOO_OLD, rules.older_than_s), (_TOO_LOW, rules.below_score)
    broken = " OR ".join(condition for condition, value in given if value is not None) or "false"
    if rules.keep is not None:
        query = (
            f"SELECT t.created_at, t.id FROM otel_traj.trajectories t WHERE {where} AND NOT ({broken}) "
            "ORDER BY t.created_at DESC, t.id DESC OFFSET %(keep)s LIMIT 1"
        )
        if surplus := connection.execute(query, parameters).fetchone():
            broken += " OR (t.created_at, t.id) <= (%(surplus_time)s, %(surplus_id)s)"
            parameters |= {"surplus_time": surplus[0], "surplus_id": surplus[1]}
    return f"{where} AND ({broken})", parameters
