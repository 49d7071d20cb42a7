"""The ledger: what became of each trajectory id, and its latest reward, which may come before or after its run."""

import hashlib
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.dialects.evaluations import reward_of
from otel_traj.document import Feedback, format_time, trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.observation import Evaluation
from otel_traj.store.records.columns import label
from otel_traj.store.records.rows import unpack

_LOCK = """
INSERT INTO otel_traj.ledger AS l (organization_id, id, run_id)
SELECT %s, id, run_id FROM unnest(%s::text[], %s::text[]) AS given (id, run_id) ORDER BY id
ON CONFLICT (organization_id, id) DO UPDATE SET run_id = coalesce(l.run_id, excluded.run_id)
RETURNING id, run_id, successor_id, frozen, deleted, reward, reward_time_ns, coalesce(evaluations, '{}')
"""

_SAVE = """
UPDATE otel_traj.ledger l SET successor_id = e.successor_id, frozen = e.frozen, deleted = e.deleted,
    reward = e.reward, reward_time_ns = e.reward_time_ns, evaluations = nullif(e.evaluations, '{}')::json
FROM unnest(%s::text[], %s::text[], %s::text[], %s::bool[], %s::bool[], %s::float8[], %s::bigint[], %s::text[])
    AS e (id, run_id, successor_id, frozen, deleted, reward, reward_time_ns, evaluations)
WHERE l.organization_id = %s AND l.id = e.id
"""

_FREEZE = """
UPDATE otel_traj.ledger SET frozen = true WHERE organization_id = %(organization_id)s AND id IN (
    SELECT id FROM otel_traj.ledger
    WHERE organization_id = %(organization_id)s AND id = ANY(%(ids)s) AND NOT frozen ORDER BY id FOR UPDATE
)
"""

# Foreign keys take the embeddings, the words and the other queues along.
# A conversation's hash stays for ever, so it is kept only of a generated id, as sessions have, which nobody can guess.
# `calls` is as `sessions._calls` has it.
_DELETE = """
WITH gone AS (
    DELETE FROM otel_traj.trajectories t WHERE organization_id = %(organization_id)s AND id = ANY(%(ids)s)
    RETURNING key, id, created_at, conversation_id, responses, responses[cardinality(responses)] AS last_response,
        is_session, created_at + duration_ns / 1000 * interval '1 microsecond' AS ended_at,
        CASE WHEN conversation_id ~ '[0-9a-f-]{36}|[0-9A-Za-z]{24}'
            THEN hashtextextended(conversation_id, 0) END AS conversation,
        CASE WHEN is_session AND responses <> '{}' THEN responses
            WHEN is_session OR conversation_id IS NULL THEN nullif(responses || ARRAY(
                SELECT (input_tokens::bigint << 32) + output_tokens FROM otel_traj.model_calls
                WHERE trajectory_key = t.key AND input_tokens > 0 AND output_tokens > 0 ORDER BY turn
            ), '{}') END AS calls
), feedback AS (
    DELETE FROM otel_traj.feedback WHERE organization_id = %(organization_id)s AND trajectory_id = ANY(%(ids)s)
), waiting_feedback AS (
    DELETE FROM otel_traj.feedback
    WHERE organization_id = %(organization_id)s AND trajectory_id = '' AND pending_since IS NOT NULL AND (
        response = ANY(ARRAY(SELECT unnest(responses) FROM gone))
        OR conversation_id = ANY(ARRAY(SELECT conversation_id FROM gone))
    )
), dequeued AS (
    DELETE FROM otel_traj.reembedding_queue WHERE (model, trajectory_key) IN (
        SELECT model, trajectory_key FROM otel_traj.reembedding_queue
        WHERE model = ANY(ARRAY(SELECT model FROM otel_traj.embedding_models))
            AND trajectory_key = ANY(ARRAY(SELECT key FROM gone)) FOR UPDATE SKIP LOCKED
    )
), tombstones AS (
    UPDATE otel_traj.ledger l SET frozen = true, deleted = true, reward = NULL, reward_time_ns = NULL,
        evaluations = NULL, listed_at = coalesce((SELECT created_at FROM gone WHERE gone.id = l.id), l.listed_at),
        (last_response, was_session, conversation, ended_at, calls) = (
            SELECT last_response, is_session, conversation, ended_at, calls FROM gone WHERE gone.id = l.id
            UNION ALL SELECT l.last_response, l.was_session, l.conversation, l.ended_at, l.calls
            WHERE l.deleted LIMIT 1
        )
    WHERE organization_id = %(organization_id)s AND id = ANY(%(ids)s)
)
SELECT count(*) FROM gone
"""

_MERGE = """
WITH gone AS (
    DELETE FROM otel_traj.trajectories WHERE organization_id = %(organization_id)s AND id = %(old_id)s RETURNING *
), position AS (
    UPDATE otel_traj.ledger l SET listed_at = gone.created_at
    FROM gone WHERE (l.organization_id, l.id) = (gone.organization_id, gone.id)
)
UPDATE otel_traj.trajectories t SET
    tags = t.tags || ARRAY(SELECT tag FROM unnest(gone.tags) tag WHERE tag <> ALL(t.tags || gone.judge_tags)),
    direct_score = coalesce(t.direct_score, gone.direct_score), judge_score = coalesce(t.judge_score, gone.judge_score),
    rank_score = coalesce(t.rank_score, gone.rank_score),
    score_reasoning = coalesce(t.score_reasoning, gone.score_reasoning)
FROM gone WHERE t.organization_id = gone.organization_id AND t.id = %(new_id)s
"""

_MOVE_FEEDBACK = """
WITH moved AS (
    DELETE FROM otel_traj.feedback f USING unnest(%s::text[], %s::text[]) AS m (old_id, new_id)
    WHERE f.organization_id = %s AND f.trajectory_id = m.old_id
    RETURNING organization_id, new_id, name, value, comment, response_id, conversation_id, created_at, digest, response,
        pending_since
)
INSERT INTO otel_traj.feedback (organization_id, trajectory_id, name, value, comment, response_id, conversation_id,
    created_at, digest, response, pending_since)
SELECT * FROM moved ON CONFLICT DO NOTHING
"""

_PARTS = "SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND successor_id = ANY(%s)"

_PUBLISH = """
UPDATE otel_traj.trajectories SET reward = %(reward)s, reward_score = %(reward_score)s, updated_at = now()
WHERE organization_id = %(organization_id)s AND id = %(id)s AND reward IS DISTINCT FROM %(reward)s::float8
"""

# Some servers repeat their ids. Then the latest run that began before the evaluation is meant.
_WITH_RESPONSE = """
SELECT id FROM otel_traj.trajectories WHERE organization_id = %s AND responses @> ARRAY[%s::bigint]
ORDER BY created_at <= %s DESC, created_at DESC, id LIMIT 1
"""

_IN_TRACE = """
SELECT t.id, t.packed_data FROM otel_traj.traces r
JOIN otel_traj.trajectories t ON t.organization_id = r.organization_id AND t.id = ANY(r.trajectory_ids)
WHERE r.organization_id = %s AND r.trace_id = %s ORDER BY t.id
"""


@dataclass
class LedgerRow:
    """One id's entry. Its lock orders rewards, patches and deletions against assembly, even before the run exists."""

    id: str
    run_id: str | None
    successor_id: str | None
    frozen: bool
    deleted: bool
    reward: float | None
    # None while the reward is only an evaluator's score.
    reward_time_ns: int | None
    # By evaluator, the time and value of its latest score. Replaced and never changed, so that a copy shows a change.
    evaluations: dict[str, list[float]]

    def offer_reward(self, reward: float | None, time_ns: int | None) -> None:
        """Keep the latest reward. A cleared one has a time too, so that a replay cannot restore it."""
        if not self.deleted and time_ns is not None and (self.reward_time_ns is None or time_ns > self.reward_time_ns):
            self.reward, self.reward_time_ns = reward, time_ns

    def offer(self, given: Evaluation) -> None:
        if given.evaluator is None:
            self.offer_reward(given.value, given.end_ns)
        else:
            self._offer_evaluations({given.evaluator: [given.end_ns, given.value]})

    def offer_feedback(self, given: Iterable[Feedback]) -> None:
        for reward in filter(None, map(reward_of, given)):
            self.offer(reward)

    def inherit(self, part: "LedgerRow") -> None:
        self.offer_reward(part.reward, part.reward_time_ns)
        self._offer_evaluations(part.evaluations)

    def take_back(self, given: Container[tuple[float | None, float | None]]) -> None:
        """Forget the rewards and scores that have one of these times and values."""
        if (self.reward_time_ns, self.reward) in given:
            self.reward_time_ns = None
        self.evaluations = {name: last for name, last in self.evaluations.items() if (last[0], last[1]) not in given}
        self._offer_evaluations({})

    def _offer_evaluations(self, offered: dict[str, list[float]]) -> None:
        """Without a reward, the score of the only evaluator is one. Among several we do not guess."""
        if self.deleted:
            return
        known = self.evaluations
        self.evaluations = known | {name: max(last, known.get(name, last)) for name, last in offered.items()}
        if self.reward_time_ns is None:
            scores = [float(value) for _, value in self.evaluations.values()]
            self.reward = scores[0] if len(scores) == 1 else None


def lock(connection: Connection, organization_id: str, run_ids: Mapping[str, str | None]) -> dict[str, LedgerRow]:
    """Lock the entries of these ids (the keys of `run_ids`), making those that are new."""
    rows = connection.execute(_LOCK, (organization_id, list(run_ids), list(run_ids.values())))
    return {row[0]: LedgerRow(*row) for row in rows}


def save(connection: Connection, organization_id: str, entries: Collection[LedgerRow]) -> None:
    rows = ((*astuple(entry)[:-1], jsontext.dumps(entry.evaluations).decode()) for entry in entries)
    if columns := [list(column) for column in zip(*rows, strict=True)]:
        connection.execute(_SAVE, (*columns, organization_id))
    move_feedback(connection, organization_id, {each.id: each.successor_id for each in entries if each.successor_id})


def move_feedback(connection: Connection, organization_id: str, new_ids: Mapping[str, str]) -> None:
    """Moves feedback from parts to the runs that they were merged into. `new_ids` maps a part's id to its run's."""
    if new_ids:
        connection.execute(_MOVE_FEEDBACK, (list(new_ids), list(new_ids.values()), organization_id))


def current_id(connection: Connection, organization_id: str, trajectory_id: str) -> str:
    """The id under which this trajectory lives today."""
    query = "SELECT successor_id FROM otel_traj.ledger WHERE organization_id = %s AND id = %s"
    trajectory_id = label(trajectory_id)
    while (row := connection.execute(query, (organization_id, trajectory_id)).fetchone()) and row[0]:
        trajectory_id = row[0]
    return trajectory_id


def lock_current(connection: Connection, organization_id: str, trajectory_id: str) -> LedgerRow:
    while True:
        trajectory_id = current_id(connection, organization_id, trajectory_id)
        entry = lock(connection, organization_id, {trajectory_id: None})[trajectory_id]
        if entry.successor_id is None:  # Else it was merged while we waited for the lock.
            return entry


def frozen_among(connection: Connection, organization_id: str, ids: list[str]) -> list[str]:
    query = "SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND frozen"
    return [found for (found,) in connection.execute(query, (organization_id, ids))]


def deleted_among(connection: Connection, organization_id: str, ids: Collection[str]) -> list[str]:
    query = "SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND deleted"
    return [found for (found,) in connection.execute(query, (organization_id, list(ids)))]


def kept_among(connection: Connection, organization_id: str, ids: Collection[str]) -> set[str]:
    """The ids of runs that spans neither revise nor delete."""
    query = "SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND frozen AND NOT deleted"
    return {found for (found,) in connection.execute(query, (organization_id, list(ids)))}


def run_ids_of(connection: Connection, organization_id: str, ids: Collection[str]) -> list[str]:
    query = "SELECT run_id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND run_id IS NOT NULL"
    return [found for (found,) in connection.execute(query, (organization_id, list(ids)))]


def current_ids(connection: Connection, organization_id: str, ids: Collection[str]) -> set[str]:
    query = "SELECT id, successor_id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s)"
    current: set[str] = set()
    while ids:
        successors = {row[0]: row[1] for row in connection.execute(query, (organization_id, list(ids))) if row[1]}
        current |= {given for given in ids if given not in successors}
        ids = set(successors.values())
    return current


def mark_deleted(connection: Connection, organization_id: str, run_ids: Mapping[str, str | None]) -> int:
    """Mark these ids and those that they superseded as deleted. Returns how many stored trajectories went."""
    if not run_ids:
        return 0
    ids, frontier = dict(run_ids), list(run_ids)
    while frontier := [row[0] for row in connection.execute(_PARTS, (organization_id, frontier)) if row[0] not in ids]:
        ids |= dict.fromkeys(frontier)
    lock(connection, organization_id, ids)
    [(count,)] = connection.execute(_DELETE, {"organization_id": organization_id, "ids": list(ids)})
    return int(count)


def merge_rows(connection: Connection, organization_id: str, old_id: str, new_id: str) -> None:
    """Remove a superseded trajectory. Its tags and scores go to its successor."""
    connection.execute(_MERGE, {"organization_id": organization_id, "old_id": old_id, "new_id": new_id})


def freeze(connection: Connection, organization_id: str, ids: list[str]) -> None:
    connection.execute(_FREEZE, {"organization_id": organization_id, "ids": ids})


def response_hash(response_id: str) -> int:
    return int.from_bytes(hashlib.sha256(response_id.encode()).digest()[:8], signed=True)


@dataclass(frozen=True)
class Rewards:
    connection: Connection
    organization_id: str
    reward_range: RewardRange

    def give(self, evaluations: Iterable[Evaluation]) -> list[Evaluation]:
        """Give the rewards that name a run or a response. Returns those whose response no stored run holds yet."""
        named, waiting = [], []
        for reward in evaluations:
            if reward.metric is not None:
                continue
            if reward.run_id:
                named.append((trajectory_id(reward.run_id), reward))
            elif reward.response_id:
                parameters = self.organization_id, response_hash(reward.response_id), format_time(reward.end_ns)
                if row := self.connection.execute(_WITH_RESPONSE, parameters).fetchone():
                    named.append((row[0], reward))
                else:
                    waiting.append(reward)
        for rewarded_id, reward in sorted(named, key=lambda pair: (pair[0], -pair[1].value)):
            self._offer(rewarded_id, reward)
        return waiting

    def give_late(self, evaluations: list[Evaluation]) -> None:
        """Gives the rewards that arrive after their trace's window has closed."""
        unnamed = [given for given in evaluations if not (given.run_id or given.response_id or given.metric)]
        for reward in unnamed + self.give(evaluations):
            for rewarded_id in self.runs_around(reward):
                self._offer(rewarded_id, reward)

    def runs_around(self, late: Evaluation) -> list[str]:
        """The runs that a late evaluation is for: its trace's only run, or else those that have its span as a step."""
        rows = self.connection.execute(_IN_TRACE, (self.organization_id, late.trace_id)).fetchall()
        return [key for key, data in rows if len(rows) == 1 or f'"step_id":"{late.span_id}"'.encode() in unpack(data)]

    def publish(self, entry: LedgerRow) -> None:
        """Copy the ledger's reward to the trajectory."""
        self.connection.execute(_PUBLISH, self.columns(entry))

    def columns(self, entry: LedgerRow) -> dict[str, Any]:
        score = None if entry.reward is None else self.reward_range.score(entry.reward)
        return {"organization_id": self.organization_id, "id": entry.id, "reward": entry.reward, "reward_score": score}

    def _offer(self, rewarded_id: str, reward: Evaluation) -> None:
        entry = lock_current(self.connection, self.organization_id, rewarded_id)
        entry.offer(reward)
        save(self.connection, self.organization_id, [entry])
        self.publish(entry)
