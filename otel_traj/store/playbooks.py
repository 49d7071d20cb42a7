"""Playbooks' versions, the runs that support their rules, and the runs of their trials."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.dialects import names
from otel_traj.store.db.database import Database
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.rows import BYTES_A_RUN

_OWN = "organization_id = %(organization_id)s AND agent_id = %(agent_id)s"

_LOCK = """
SELECT pg_advisory_xact_lock(hashtextextended('otel_traj.playbook ' || %(organization_id)s || ' ' || %(agent_id)s, 0))
"""

_NEWEST = f"""
WITH newest AS (
    SELECT t.key, t.created_at, t.id, greatest(1, pg_column_size(t.packed_data) / {BYTES_A_RUN}) AS weight
    FROM otel_traj.trajectories t WHERE {{where}} ORDER BY t.created_at DESC, t.id LIMIT %(size)s
), weighed AS (SELECT key, sum(weight) OVER (ORDER BY created_at DESC, id) - weight AS before FROM newest)
SELECT key FROM weighed WHERE before < %(size)s
"""

_SAVE = """
INSERT INTO otel_traj.playbook_versions (organization_id, agent_id, version, body)
VALUES (%(organization_id)s, %(agent_id)s, %(version)s, %(body)s::jsonb)
ON CONFLICT (organization_id, agent_id, version) DO UPDATE SET body = excluded.body
"""

# With the lock on the ledger, a concurrent deletion is either seen here, or waits and then finds the new rows.
_ADD_SUPPORT = """
WITH entries AS (
    SELECT id, successor_id, deleted FROM otel_traj.ledger
    WHERE organization_id = %(organization_id)s AND id = ANY(%(ids)s) ORDER BY id FOR SHARE
)
INSERT INTO otel_traj.playbook_support (organization_id, trajectory_id, agent_id, subjects, withdrawn)
SELECT %(organization_id)s, l.id, %(agent_id)s, ARRAY(
    SELECT hashtextextended('user_id ' || each, 0) FROM unnest(t.other_user_ids || t.user_id) each
    UNION SELECT hashtextextended('conversation_id ' || t.conversation_id, 0)
), l.deleted
FROM entries l LEFT JOIN otel_traj.trajectories t
    ON t.organization_id = %(organization_id)s AND t.id = coalesce(l.successor_id, l.id)
ON CONFLICT DO NOTHING
"""

_WITHDRAW = "UPDATE otel_traj.playbook_support SET withdrawn = true WHERE organization_id = %s AND "

_FIGURES = """
t.id, coalesce(t.attributes ->> (prefix || '.unit'), t.id), t.attributes ->> (prefix || '.version'), t.created_at,
t.status, t.outcome_score, t.input_tokens::float8 + t.output_tokens, t.cost_usd
"""
_IS_IN_TRIAL = "t.attributes @> jsonb_build_object(prefix || '.trial', {}) AND t.fork_of IS NULL"

# `marks` repeats the join's condition with constants, so that the planner uses the index on attributes.
_TRIAL_RUNS = f"""
SELECT {_FIGURES}, CASE WHEN t.direct_score IS NULL THEN t.reward END, t.conversation_id
FROM unnest(%(prefixes)s::text[]) prefix JOIN otel_traj.trajectories t ON {_IS_IN_TRIAL.format("%(trial)s::text")}
WHERE t.organization_id = %(organization_id)s AND t.attributes @> ANY(%(marks)s::jsonb[])
UNION ALL
SELECT trajectory_id, unit, version, created_at, nullif(status, 'running'), score, tokens, cost_usd, NULL, NULL
FROM otel_traj.pruned_trial_runs WHERE {_OWN} AND trial = %(trial)s
ORDER BY created_at, id
"""

_KEEP_FIGURES = f"""
WITH trials AS MATERIALIZED (
    SELECT organization_id, agent_id, body #>> '{{trial,id}}' AS trial,
        unnest(ARRAY['{names.PLAYBOOK}', '{names.PLAYBOOK}.' || agent_id]) AS prefix
    FROM otel_traj.playbook_versions WHERE organization_id = %(organization_id)s AND state = 'on_trial'
)
INSERT INTO otel_traj.pruned_trial_runs
SELECT trials.organization_id, trials.agent_id, trial, {_FIGURES}
FROM trials JOIN otel_traj.trajectories t ON {_IS_IN_TRIAL.format("trial")}
WHERE t.organization_id = %(organization_id)s AND t.id = ANY(%(ids)s)
ON CONFLICT DO NOTHING
"""

_LEASE = """
UPDATE otel_traj.playbook_versions SET due_at = now() + make_interval(secs => %s)
WHERE (organization_id, agent_id, version) = (
    SELECT organization_id, agent_id, version FROM otel_traj.playbook_versions
    WHERE state = 'on_trial' AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING organization_id, agent_id
"""

_LISTED = """
SELECT agent_id, coalesce(max(version) FILTER (WHERE state = 'current'), 0),
    max(version) FILTER (WHERE state = 'on_trial'), count(*)
FROM otel_traj.playbook_versions WHERE organization_id = %s GROUP BY agent_id ORDER BY agent_id
"""


class TrialRun(NamedTuple):
    """One run of a trial. The runs of a conversation share a `unit`. `reward` is given only if it sets the score."""

    id: str
    unit: str
    version: str | None
    created_at: datetime
    status: str | None
    score: float | None
    tokens: float | None
    cost_usd: float | None
    reward: float | None
    conversation_id: str | None


@dataclass(frozen=True)
class PlaybookRows:
    """The rows of one agent's playbook. Versions go in and out as JSON."""

    connection: Connection
    organization_id: str
    agent_id: str

    @property
    def _own(self) -> dict[str, object]:
        return {"organization_id": self.organization_id, "agent_id": self.agent_id}

    def lock(self) -> None:
        """Locks this agent's playbook until the transaction ends. Take the lock before changing any version."""
        self.connection.execute(_LOCK, self._own)

    def versions(self, *, served_only: bool = False, also: int | None = None) -> list[str]:
        """The versions, oldest first. `served_only` gives only the current one, the one on trial and number `also`."""
        served = "AND (state IN ('current', 'on_trial') OR version = %(also)s)" * served_only
        query = f"SELECT body::text FROM otel_traj.playbook_versions WHERE {_OWN} {served} ORDER BY version"
        return [body for (body,) in self.connection.execute(query, self._own | {"also": also})]

    def save(self, version: int, body: bytes) -> None:
        self.connection.execute(_SAVE, self._own | {"version": version, "body": body.decode()})

    def add_support(self, ids: Collection[str]) -> None:
        if ids:
            self.connection.execute(_ADD_SUPPORT, self._own | {"ids": list(ids)})

    def has_withdrawn(self) -> bool:
        query = f"SELECT FROM otel_traj.playbook_support WHERE {_OWN} AND withdrawn LIMIT 1"
        return bool(self.connection.execute(query, self._own).rowcount)

    def take_withdrawn(self) -> set[str]:
        """The erased runs, which the caller must take out of every version in this transaction."""
        query = f"DELETE FROM otel_traj.playbook_support WHERE {_OWN} AND withdrawn RETURNING trajectory_id"
        return {run_id for (run_id,) in self.connection.execute(query, self._own)}

    def trial_runs(self, trial_id: str) -> list[TrialRun]:
        """The trial's runs, oldest first. They include other agents' runs in which this one was a sub-agent."""
        prefixes = [names.PLAYBOOK, jsontext.plain_text(f"{names.PLAYBOOK}.{self.agent_id}")]
        marks = [jsontext.dumps({f"{prefix}.trial": trial_id}).decode() for prefix in prefixes]
        parameters = self._own | {"trial": trial_id, "prefixes": prefixes, "marks": marks}
        return [TrialRun(*row) for row in self.connection.execute(_TRIAL_RUNS, parameters, binary=True)]

    def forget_pruned_runs(self) -> None:
        """Deletes the figures that were kept of pruned runs. Call it when the trial ends."""
        self.connection.execute(f"DELETE FROM otel_traj.pruned_trial_runs WHERE {_OWN}", self._own)

    def look_again_in(self, seconds: float) -> None:
        self.connection.execute(
            "UPDATE otel_traj.playbook_versions SET due_at = now() + make_interval(secs => %(seconds)s) "
            f"WHERE {_OWN} AND state = 'on_trial'",
            self._own | {"seconds": seconds},
        )


def listed(database: Database, organization_id: str) -> list[tuple[str, int, int | None, int]]:
    """Each agent that has a playbook, its current version, the one on trial, and how many it has."""
    with database.autocommit() as connection:
        return connection.execute(_LISTED, (organization_id,)).fetchall()


def newest_keys(database: Database, filters: Filters, size: int) -> list[int]:
    """The keys of the newest runs that match, up to `size`. A large run counts as several."""
    where, parameters = filters.as_evidence().where()
    with database.autocommit() as connection:
        return sorted(key for (key,) in connection.execute(_NEWEST.format(where=where), parameters | {"size": size}))


def lease_due_trial(database: Database, lease_s: float) -> tuple[str, str] | None:
    """Leases a trial whose figures are due for an update, and returns its organisation and agent."""
    with database.autocommit() as connection:
        return connection.execute(_LEASE, (lease_s,)).fetchone()


def with_withdrawn_support(database: Database) -> list[tuple[str, str]]:
    """The organisation and agent of each playbook that still names an erased run."""
    query = "SELECT DISTINCT organization_id, agent_id FROM otel_traj.playbook_support WHERE withdrawn"
    with database.autocommit() as connection:
        return connection.execute(query).fetchall()


def keep_evidence(connection: Connection, organization_id: str, ids: list[str]) -> None:
    """Lets runs that are about to be pruned go on counting, for their rules and in a running trial.

    Any other deletion withdraws a run's support, by a trigger.
    """
    connection.execute(_KEEP_FIGURES, {"organization_id": organization_id, "ids": ids})
    query = "UPDATE otel_traj.playbook_support SET pruned = true WHERE organization_id = %s AND trajectory_id = ANY(%s)"
    connection.execute(query, (organization_id, ids))


def withdraw_runs(connection: Connection, organization_id: str, ids: Collection[str]) -> None:
    """Withdraws these runs' support from rules, and their figures from trials, even if they were pruned earlier."""
    for start in (_WITHDRAW, "DELETE FROM otel_traj.pruned_trial_runs WHERE organization_id = %s AND "):
        connection.execute(f"{start} trajectory_id = ANY(%s)", (organization_id, list(ids)))


def withdraw_subject(connection: Connection, organization_id: str, field: str, values: Collection[str]) -> None:
    query = f"{_WITHDRAW} subjects && ARRAY(SELECT hashtextextended(each, 0) FROM unnest(%s::text[]) each)"
    connection.execute(query, (organization_id, [f"{field} {label(value)}" for value in values]))


def withdraw_pruned(connection: Connection, filters: Filters) -> None:
    """Withdraws pruned runs when everything, or all of an agent's runs, is deleted. No other filter can match them."""
    if filters == Filters(filters.organization_id, agent_id=filters.agent_id):
        where, parameters = filters.where()
        query = f"UPDATE otel_traj.playbook_support t SET withdrawn = true WHERE pruned AND {where}"
        connection.execute(query, parameters)
        connection.execute(f"DELETE FROM otel_traj.pruned_trial_runs t WHERE {where}", parameters)
