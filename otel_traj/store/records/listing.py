"""Runs as rows of a table, and the runs around one. Only columns are read, so a run's size does not matter."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from otel_traj.document import format_time
from otel_traj.store.db.database import Database
from otel_traj.store.records import ledger
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import RESULT, Filters
from otel_traj.store.records.rows import SCORE_SOURCE
from otel_traj.store.records.trajectories import not_found, position_of

_ROW = f"""
    t.id, left(t.task, 300), t.agent_id, t.group_id, t.tags, t.status, t.outcome, t.outcome_score, {SCORE_SOURCE},
    t.step_count, t.tools, t.input_tokens, t.output_tokens, t.cost_usd, t.duration_ns, t.fork_of, t.created_at
"""

_BRIEF = """
SELECT t.id, t.created_at, t.updated_at, t.status, t.outcome, t.outcome_score, t.step_count, t.cost_usd, t.group_id
FROM otel_traj.trajectories t
"""

# No index finds a task's text, so a run without a group is looked for among so many of its agent's latest.
_TWINS_FROM_RUNS = 20_000

_SUGGESTED_FROM_RUNS = 5000
_MAX_SUGGESTIONS = 200

_SUGGESTIONS = f"""
WITH recent AS MATERIALIZED (
    SELECT tools, models, tags, group_id, conversation_id, user_id, attributes, system_prompt_hash
    FROM otel_traj.trajectories
    WHERE organization_id = %(organization_id)s ORDER BY created_at DESC LIMIT {_SUGGESTED_FROM_RUNS}
)
SELECT name, (array_agg(value ORDER BY runs DESC, value))[:{_MAX_SUGGESTIONS}] FROM (
    SELECT name, value, count(*) AS runs FROM recent, LATERAL (
        SELECT 'tool', unnest(tools) UNION ALL SELECT 'model', unnest(models) UNION ALL SELECT 'tag', unnest(tags)
        UNION ALL VALUES ('group', group_id), ('conversation_id', conversation_id), ('user_id', user_id),
            ('system_prompt', system_prompt_hash)
        UNION ALL SELECT 'attribute', key || '=' || (item #>> '{{}}')
        FROM jsonb_each(attributes), jsonb_path_query(value, '$[*]') item
    ) pairs (name, value) WHERE value <> '' GROUP BY name, value
) counted GROUP BY name
"""

# Hops through the index from one agent to the next, so that a quiet agent is found behind a busy one.
_AGENTS = f"""
WITH RECURSIVE agents (name) AS (
    SELECT min(agent_id) FROM otel_traj.trajectories WHERE organization_id = %(organization_id)s
    UNION ALL
    SELECT (SELECT min(agent_id) FROM otel_traj.trajectories
            WHERE organization_id = %(organization_id)s AND agent_id > name)
    FROM agents WHERE name IS NOT NULL
)
SELECT name FROM agents WHERE name IS NOT NULL LIMIT {_MAX_SUGGESTIONS}
"""


class Row(Struct):
    """One run in a list. `task` is only the start of its task."""

    id: str
    task: str | None
    agent_id: str
    group: str | None
    tags: list[str]
    status: str | None
    outcome: str | None
    score: float | None
    score_source: str | None
    step_count: int | None
    tools: list[str]
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    duration_ns: int | None
    fork_of: str | None
    created_at: str

    @property
    def tokens(self) -> int | None:
        known = [count for count in (self.input_tokens, self.output_tokens) if count is not None]
        return sum(known) if known else None


@dataclass(frozen=True)
class Listing:
    database: Database

    def newest(
        self, filters: Filters, *, limit: int, after: str | None = None, after_time: datetime | None = None
    ) -> list[Row]:
        """A page of rows, with the order and the paging of `Records.newest`."""
        where, parameters = filters.where()
        if after is not None:
            with self.database.autocommit() as connection:
                after_time = after_time or position_of(connection, filters.organization_id, after)
            where += " AND (t.created_at, t.id) < (%(after_time)s, %(after)s)"
            parameters |= {"after_time": after_time, "after": label(after)}
        return self._rows(f"{where} ORDER BY t.created_at DESC, t.id DESC LIMIT {limit:d}", parameters)

    def named(self, organization_id: str, ids: list[str]) -> list[Row]:
        """The rows with these ids, in the order given. Runs that are gone are left out."""
        found = self._rows("t.organization_id = %(org)s AND t.id = ANY(%(ids)s)", {"org": organization_id, "ids": ids})
        return sorted(found, key=lambda row: ids.index(row.id))

    def count(self, filters: Filters, *, up_to: int) -> int:
        where, parameters = filters.where()
        query = f"SELECT count(*) FROM (SELECT FROM otel_traj.trajectories t WHERE {where} LIMIT {up_to:d}) matching"
        return int(self._fetch(query, parameters)[0][0])

    def suggestions(self, organization_id: str) -> dict[str, list[str]]:
        """The values to suggest for each filter: the agents, and other values of recent runs, most common first."""
        parameters = {"organization_id": organization_id}
        agents = [name for (name,) in self._fetch(_AGENTS, parameters)]
        return {"agent_id": agents, **dict(self._fetch(_SUGGESTIONS, parameters))}

    def _rows(self, condition: str, parameters: dict[str, Any]) -> list[Row]:
        found = self._fetch(f"SELECT {_ROW} FROM otel_traj.trajectories t WHERE {condition}", parameters)
        return [_read_row(*row) for row in found]

    def _fetch(self, query: str, parameters: dict[str, Any]) -> list[Any]:
        with self.database.transaction() as connection:
            connection.execute("SET LOCAL jit = off")  # Compiling takes longer than any of these queries.
            return connection.execute(query, parameters).fetchall()


@dataclass(frozen=True)
class Brief:
    id: str
    created_at: datetime
    updated_at: datetime
    status: str | None
    outcome: str | None
    score: float | None
    step_count: int | None
    cost_usd: float | None
    group: str | None

    @property
    def version(self) -> str:
        return format_time(self.updated_at)


@dataclass(frozen=True)
class Briefs:
    database: Database

    def get(self, organization_id: str, trajectory_id: str) -> Brief:
        """The run with this id, or its successor. Raises NotFoundError."""
        query, wanted = f"{_BRIEF} WHERE t.organization_id = %s AND t.id = %s", label(trajectory_id)
        with self.database.autocommit() as connection:
            while not (row := connection.execute(query, (organization_id, wanted)).fetchone()):
                if (successor := ledger.current_id(connection, organization_id, wanted)) == wanted:
                    raise not_found(trajectory_id)
                wanted = successor
        return Brief(*row)

    def beside(self, run: Brief, filters: Filters, *, older: bool, limit: int = 1) -> list[Brief]:
        """The nearest runs on one side of `run` in the list, which need not pass the filters itself."""
        where, parameters = filters.where()
        side, order = ("<", "DESC") if older else (">", "ASC")
        query = (
            f"{_BRIEF} WHERE {where} AND (t.created_at, t.id) {side} (%(at)s, %(id)s) "
            f"ORDER BY t.created_at {order}, t.id {order} LIMIT %(limit)s"
        )
        with self.database.autocommit() as connection:
            parameters |= {"at": run.created_at, "id": run.id, "limit": limit}
            return [Brief(*row) for row in connection.execute(query, parameters)]

    def forks(self, organization_id: str, run: Brief, *, limit: int) -> list[Brief]:
        """The forks of a run, newest first."""
        query = f"{_BRIEF} WHERE t.organization_id = %s AND t.fork_of = %s ORDER BY t.created_at DESC, t.id LIMIT %s"
        with self.database.autocommit() as connection:
            return [Brief(*row) for row in connection.execute(query, (organization_id, run.id, limit))]

    def twins(self, organization_id: str, run: Brief, *, limit: int) -> list[Brief]:
        """The agent's runs that passed at the same task: its group, or else its text. Scored, then newest, first."""
        own = "(SELECT {} FROM otel_traj.trajectories WHERE organization_id = %(org)s AND id = %(id)s)".format
        of_agent = f"t.organization_id = %(org)s AND t.agent_id = {own('agent_id')}"
        same_task = "t.group_id = %(group)s"
        if not run.group:
            oldest = (
                f"SELECT t.created_at FROM otel_traj.trajectories t WHERE {of_agent} "
                f"ORDER BY t.created_at DESC OFFSET {_TWINS_FROM_RUNS} LIMIT 1"
            )
            same_task = f"t.created_at >= coalesce(({oldest}), '-infinity') AND t.group_id IS NULL"
            same_task += f" AND t.task = {own('task')}"
        query = (
            f"{_BRIEF} WHERE {of_agent} AND {same_task} AND {RESULT} = 'passed' AND t.fork_of IS NULL "
            f"ORDER BY t.outcome_score IS NULL, t.created_at DESC, t.id LIMIT {limit:d}"
        )
        with self.database.autocommit() as connection:
            parameters = {"org": organization_id, "id": run.id, "group": run.group}
            return [Brief(*row) for row in connection.execute(query, parameters)]


def _read_row(*columns: Any) -> Row:
    values: list[Any] = [*columns[:-1], format_time(columns[-1])]
    return Row(*values)
