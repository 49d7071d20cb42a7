"""Conversations, read as the ordered runs that share a `conversation_id`."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct, structs
from psycopg import Connection

from otel_traj.document import Trajectory, format_time
from otel_traj.document.record import OMITTED
from otel_traj.errors import NotFoundError
from otel_traj.providers.values import items, mapping, objects
from otel_traj.redaction import pseudonym
from otel_traj.store import media
from otel_traj.store.db.database import Database
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import RESULT, Filters
from otel_traj.store.records.linking import INFERRED
from otel_traj.store.records.rows import read_record, record_columns
from otel_traj.store.records.trajectories import position_of

_IN_ORDER = "ORDER BY t.created_at, t.id"
_ITS_RUNS = "otel_traj.trajectories t WHERE t.organization_id = %(organization_id)s AND t.conversation_id = named.id"

# A run that failed before it was billed has no cost. Any other unknown would make the sum too low.
_TOTALS = f"""
SELECT named.id, (SELECT left(t.task, 300) FROM {_ITS_RUNS} {_IN_ORDER} LIMIT 1), totals.*
FROM unnest(%(ids)s::text[]) WITH ORDINALITY AS named (id, position), LATERAL (
    SELECT count(*) AS runs, count(*) FILTER (WHERE {RESULT} = 'failed'), count(t.outcome_score), avg(t.outcome_score),
        sum((SELECT count(*) FROM otel_traj.feedback f
            WHERE (f.organization_id, f.trajectory_id) = (t.organization_id, t.id)))::bigint,
        sum(t.step_count)::float8, sum(t.input_tokens)::float8, sum(t.output_tokens)::float8,
        sum(t.duration_ns)::float8,
        CASE WHEN bool_and(t.cost_usd IS NOT NULL OR t.status = 'failed' AND t.input_tokens IS NULL)
            THEN sum(t.cost_usd) END,
        array_agg(DISTINCT t.agent_id), array_remove(array_agg(DISTINCT t.user_id), NULL),
        min(t.created_at), max(t.created_at)
    FROM {_ITS_RUNS}
) totals WHERE totals.runs > 0 ORDER BY named.position
"""

# Of each conversation, the last run that passes the filters.
_NEWEST = """
SELECT last.conversation_id, last.id FROM (SELECT * FROM otel_traj.trajectories t WHERE {where}) last
WHERE last.conversation_id <> '' {after} AND NOT EXISTS (
    SELECT FROM otel_traj.trajectories t WHERE {where} AND t.conversation_id = last.conversation_id
        AND (t.created_at, t.id) > (last.created_at, last.id) OFFSET 0
) ORDER BY last.created_at DESC, last.id DESC LIMIT %(limit)s
"""

_COUNT_BEFORE = """
SELECT count(*) FROM otel_traj.trajectories t JOIN otel_traj.trajectories run USING (organization_id)
WHERE organization_id = %(organization_id)s AND t.conversation_id = %(id)s AND run.id = %(run_id)s
    AND (t.created_at, t.id) < (run.created_at, run.id)
"""

_OF_RUN = "SELECT conversation_id FROM otel_traj.trajectories WHERE organization_id = %s AND id = %s"


class ConversationTotals(Struct, kw_only=True):
    """A conversation in figures. `task` is the start of its first request, and `score` the mean of its scored runs."""

    id: str
    task: str | None
    run_count: int
    failed_count: int
    scored_count: int
    score: float | None
    feedback_count: int
    step_count: int | None
    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    duration_ns: int | None
    cost_usd: float | None
    agent_ids: list[str]
    user_ids: list[str]
    first_run_at: str
    last_run_at: str


class ListedConversation(ConversationTotals, kw_only=True):
    """A conversation in a list. `last_run_id` is its last run that passes the filters, and the next page's `after`."""

    last_run_id: str


class Conversation(ConversationTotals, kw_only=True):
    """Runs from `offset` on, oldest first. Only the conversation's first run has its context. Totals cover all."""

    offset: int
    runs: list[Trajectory]


@dataclass(frozen=True)
class Conversations:
    database: Database

    def newest(self, filters: Filters, *, limit: int, after: str | None = None) -> list[ListedConversation]:
        """Conversations with a run that passes the filters, by the time of the last such run."""
        where, parameters = filters.where()
        with self.database.transaction() as connection:
            connection.execute("SET LOCAL jit = off")
            if after is not None:
                position = position_of(connection, filters.organization_id, after)
                parameters |= {"after_time": position, "after": label(after)}
            onward = "" if after is None else "AND (last.created_at, last.id) < (%(after_time)s, %(after)s)"
            query = _NEWEST.format(where=where, after=onward)
            last = dict[str, str](connection.execute(query, parameters | {"limit": limit}).fetchall())
            found = _totals(connection, filters.organization_id, list(last))
        return [ListedConversation(**structs.asdict(each), last_run_id=last[each.id]) for each in found]

    def get(
        self, organization_id: str, conversation_id: str, *, limit: int, offset: int = 0, around: str | None = None
    ) -> Conversation:
        """One page of a conversation's runs. The history that they share is not read. Raises NotFoundError.

        With `around`, the offset is that of the page of `limit` runs which holds that run.
        """
        with self.database.transaction() as connection:
            connection.execute("SET LOCAL jit = off")
            totals = _find(connection, organization_id, conversation_id)
            parameters = {"organization_id": organization_id, "id": totals.id}
            if around is not None:
                [(before,)] = connection.execute(_COUNT_BEFORE, parameters | {"run_id": label(around)})
                offset = min(before, totals.run_count - 1) // limit * limit

            def read(offset: int, limit: int, include_data: bool | None) -> list[Trajectory]:
                query = f"""
                SELECT {record_columns(include_data=include_data)} FROM otel_traj.trajectories t WHERE key = ANY(ARRAY(
                    SELECT key FROM otel_traj.trajectories t
                    WHERE organization_id = %(organization_id)s AND conversation_id = %(id)s
                    {_IN_ORDER} OFFSET {offset:d} LIMIT {limit:d}
                )) {_IN_ORDER}"""
                return [read_record(row, media.without_files) for row in connection.execute(query, parameters)]

            runs = read(offset, limit, None)
            for run in runs[0 if offset else 1 :]:
                _drop_context(mapping(run.data))
            if runs and not offset and mapping(mapping(runs[0].data).get(OMITTED)).get("messages"):
                runs[:1] = read(0, 1, True)
        return Conversation(**structs.asdict(totals), offset=offset, runs=runs)


def _find(connection: Connection, organization_id: str, conversation_id: str) -> ConversationTotals:
    if found := _totals(connection, organization_id, [label(conversation_id), pseudonym(conversation_id)]):
        return found[0]
    # An inferred conversation is renamed when an earlier run of it arrives late. The old id names one of its runs.
    if conversation_id.startswith(INFERRED):
        run_id = label(conversation_id.replace(INFERRED, "trajectory-", 1))
        ids = [current for (current,) in connection.execute(_OF_RUN, (organization_id, run_id)) if current]
        if found := _totals(connection, organization_id, ids):
            return found[0]
    raise NotFoundError(f"No conversation has the id {conversation_id!r}. `otel-traj conversations` shows the newest.")


def _totals(connection: Connection, organization_id: str, ids: list[str]) -> list[ConversationTotals]:
    found = []
    for row in connection.execute(_TOTALS, {"organization_id": organization_id, "ids": ids}):
        steps, sent, received, duration_ns = (None if total is None else int(total) for total in row[7:11])
        found.append(
            ConversationTotals(
                id=row[0],
                task=row[1],
                run_count=row[2],
                failed_count=row[3],
                scored_count=row[4],
                score=row[5],
                feedback_count=row[6],
                step_count=steps,
                input_tokens=sent,
                output_tokens=received,
                total_tokens=None if sent is received is None else (sent or 0) + (received or 0),
                duration_ns=duration_ns,
                cost_usd=row[11],
                agent_ids=row[12],
                user_ids=row[13],
                first_run_at=format_time(row[14]),
                last_run_at=format_time(row[15]),
            )
        )
    return found


def _drop_context(data: dict[str, Any]) -> None:
    """Removes context messages and counts them under OMITTED, so that the rest is not mistaken for a whole run."""
    dropped = 0
    for turn in objects(data.get("turns")):
        messages = items(turn.get("messages"))
        if len(own := [message for message in messages if not mapping(message).get("context")]) < len(messages):
            turn["messages"], dropped = own, dropped + len(messages) - len(own)
    if dropped:
        omitted = mapping(data.get(OMITTED))
        data[OMITTED] = omitted | {"messages": omitted.get("messages", 0) + dropped}
