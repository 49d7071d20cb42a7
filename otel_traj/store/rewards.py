"""Rewards that came with telemetry, but apart from their run's spans: before them, or after their window closed."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from psycopg import Connection

from otel_traj.document import format_time, trajectory_id
from otel_traj.observation import Evaluation
from otel_traj.scores import RewardRange
from otel_traj.store import ledger
from otel_traj.store.documents import STORED_DATA, json_of

_PUBLISH = """
UPDATE otel_traj.trajectories SET reward = %(reward)s, reward_score = %(reward_score)s, updated_at = now()
WHERE organization_id = %(organization_id)s AND id = %(id)s AND reward IS DISTINCT FROM %(reward)s::float8
"""

# Some servers repeat their ids. Then the latest run that began before the evaluation is meant.
_WITH_RESPONSE = """
SELECT id FROM otel_traj.trajectories WHERE organization_id = %s AND responses @> ARRAY[%s::bigint]
ORDER BY created_at <= %s DESC, created_at DESC, id LIMIT 1
"""

_IN_TRACE = f"""
SELECT t.id, {STORED_DATA} FROM otel_traj.traces r
JOIN otel_traj.trajectories t ON t.organization_id = r.organization_id AND t.id = ANY(r.trajectory_ids)
WHERE r.organization_id = %s AND r.trace_id = %s ORDER BY t.id
"""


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
        """For traces whose window has closed. Their trees are gone, so among several runs only a step can be told."""
        unnamed = [given for given in evaluations if not (given.run_id or given.response_id or given.metric)]
        for reward in unnamed + self.give(evaluations):
            rows = self.connection.execute(_IN_TRACE, (self.organization_id, reward.trace_id)).fetchall()
            for rewarded_id, data in rows:
                if len(rows) == 1 or f'"step_id":"{reward.span_id}"'.encode() in json_of(data):
                    self._offer(rewarded_id, reward)

    def publish(self, entry: ledger.Entry) -> None:
        """Copy the ledger's reward to the trajectory."""
        self.connection.execute(_PUBLISH, self.columns(entry))

    def columns(self, entry: ledger.Entry) -> dict[str, Any]:
        score = None if entry.reward is None else self.reward_range.score(entry.reward)
        return {"organization_id": self.organization_id, "id": entry.id, "reward": entry.reward, "reward_score": score}

    def _offer(self, rewarded_id: str, reward: Evaluation) -> None:
        entry = ledger.lock_current(self.connection, self.organization_id, rewarded_id)
        entry.offer(reward)
        ledger.save(self.connection, self.organization_id, [entry])
        self.publish(entry)
