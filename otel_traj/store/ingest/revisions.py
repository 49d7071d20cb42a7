"""Brings stored trajectories in line with what assembly makes of their spans, and queues the finished ones."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.assembly import Assembled
from otel_traj.document import Feedback, format_time, trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.observation import Evaluation
from otel_traj.store.erasure import deletion, staged
from otel_traj.store.erasure.staged import Ownership
from otel_traj.store.records import ledger, sessions
from otel_traj.store.records.calls import RunCalls, replace_calls
from otel_traj.store.records.columns import DATA_COLUMNS, data_columns, label, labels
from otel_traj.store.records.feedback import FeedbackStore
from otel_traj.store.records.ledger import Rewards, response_hash
from otel_traj.store.records.linking import INFERRED
from otel_traj.store.records.rows import Packed, save_histories

# These columns are sent as one JSON array, which costs far less on both sides than a parameter for each value.
_KEPT = {"id": "text", "tags": "text[]", "reward": "float8", "reward_score": "float8"}
_REVISED = {
    "agent_id": "text",
    "task": "text",
    "created_at": "timestamptz",
    "run_tags": "text[]",
    "responses": "bigint[]",
    "cost_usd": "float8",
    "histories": "bytea[]",
    **DATA_COLUMNS,
}
_PLAIN = _KEPT | _REVISED
_BINARY = ("digest", "packed_data")

# This statement must follow a WITH clause that defines the rows `written`.
QUEUE_WRITTEN = """
INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
SELECT key, revision FROM written WHERE status IS DISTINCT FROM 'running'
ON CONFLICT (trajectory_key) DO UPDATE SET revision = excluded.revision, due_at = now(), attempts = 0, holder = NULL
"""

_WRITE = f"""
WITH written AS (
    INSERT INTO otel_traj.trajectories AS t (organization_id, {", ".join([*_PLAIN, *_BINARY])})
    SELECT %s, * FROM ROWS FROM (
        json_to_recordset(%b::text::json) AS ({", ".join(f"{name} {kind}" for name, kind in _PLAIN.items())}),
        {", ".join(["unnest(%b::bytea[])"] * len(_BINARY))}
    )
    ON CONFLICT (organization_id, id) DO UPDATE SET
        {", ".join(f"{name} = excluded.{name}" for name in [*_REVISED, *_BINARY] if name != "conversation_id")},
        conversation_id = coalesce(excluded.conversation_id, substring(t.conversation_id FROM '^{INFERRED}.*')),
        tags = t.tags || ARRAY(SELECT tag FROM unnest(excluded.run_tags) tag WHERE tag <> ALL(t.tags || t.run_tags)),
        revision = t.revision + 1, updated_at = now(), processing_state = 'pending', processing_error = NULL
    RETURNING key, revision, status
){QUEUE_WRITTEN}"""

_DIGESTS = """
SELECT id, digest FROM otel_traj.trajectories WHERE organization_id = %s AND id = ANY(%s) ORDER BY id FOR NO KEY UPDATE
"""


def _write_rows(connection: Connection, organization_id: str, rows: list[dict[str, Any]]) -> None:
    if rows := list({row["id"]: row for row in rows}.values()):
        save_histories(connection, [row["document"] for row in rows])
        plain = jsontext.dumps([{name: row[name] for name in _PLAIN} for row in rows]).decode()
        connection.execute(_WRITE, (organization_id, plain, *([row[name] for row in rows] for name in _BINARY)))
        replace_calls(connection, organization_id, {row["id"]: row["calls"] for row in rows})


@dataclass(frozen=True)
class Revisions:
    connection: Connection
    organization_id: str
    reward_range: RewardRange

    @property
    def rewards(self) -> Rewards:
        return Rewards(self.connection, self.organization_id, self.reward_range)

    def store(
        self,
        runs: list[Assembled],
        earlier_ids: Collection[str],
        evaluations: Collection[Evaluation],
        closed_ids: Collection[str] = (),
        without_calls: Collection[Ownership] = (),
    ) -> set[str]:
        """Writes newly assembled runs, and merges or deletes the trajectories that they replace.

        `earlier_ids` are the trajectories that these runs' traces have made so far, and `evaluations` all that they
        hold.

        `closed_ids` are those that came again in these traces, and that assembly left out. `without_calls` are
        runs of which only other spans have come. Returns the ids of the runs that later spans can still revise.
        """
        wanted: dict[str, str | None] = dict.fromkeys(earlier_ids)
        wanted |= {trajectory_id(run_id): run_id for run in runs for run_id in run.hosted_ids}
        # A run may have been imported under an id that is made of its own trace's, as Letta Code's turns are.
        wanted |= {
            trajectory_id(run_id): run_id
            for run in runs
            for run_id in run.possible_ids
            if run_id[-32:] in run.data.metadata.trace_ids
        }
        sessions.lock(self.connection, self.organization_id, for_import=False)
        entries = ledger.lock(self.connection, self.organization_id, wanted | {run.id: run.run_id for run in runs})
        before = {key: vars(entry).copy() for key, entry in entries.items()}
        # With spans missing, a reward that names no run may have gone to the wrong one. It is assigned again.
        placed = {(given.end_ns, given.value) for given in evaluations if not given.run_id and given.metric is None}
        for entry in entries.values():
            entry.take_back(placed)
        digests = {row[0]: row[1] for row in self.connection.execute(_DIGESTS, (self.organization_id, list(entries)))}
        run_of = {run_id: run for run in runs for run_id in run.possible_ids} | {run.run_id: run for run in runs}
        parts: dict[str, list[ledger.LedgerRow]] = defaultdict(list)
        for entry in entries.values():
            if run := run_of.get(entry.run_id or ""):
                parts[run.id].append(entry)
        rows = []
        erased = staged.erased_among(self.connection, self.organization_id, runs)
        unseen = {run.id: run.data for run in runs if run.id not in digests}
        erased |= sessions.deleted_as_sessions(self.connection, self.organization_id, unseen)
        owned = [*without_calls, *(owner for run in runs for owner in _ownerships(run))]
        late = staged.begun_before_erasure(self.connection, self.organization_id, owned)
        to_delete: dict[str, str | None] = {trajectory_id(run_id): run_id for run_id in late}
        revisable = set()
        feedback: dict[str, list[Feedback]] = {key: [] for key in entries}
        for run in runs:
            survivor = _merge_entries(entries[run.id], parts[run.id], run.rewards)
            if not survivor.deleted:
                feedback.setdefault(survivor.successor_id or survivor.id, []).extend(run.feedback)
            if survivor.deleted or (run.id in erased and not survivor.frozen):
                to_delete[run.id] = run.run_id
            elif not survivor.frozen and run.id not in to_delete:
                revisable.add(run.id)
                if (row := self._row(run, survivor))["digest"] != digests.get(run.id):
                    rows.append(row)
        changed = [entry for key, entry in entries.items() if vars(entry) != before[key]]
        ledger.save(self.connection, self.organization_id, changed)
        _write_rows(self.connection, self.organization_id, rows)
        for entry in changed:
            if entry.id in digests and entry.successor_id:
                ledger.merge_rows(self.connection, self.organization_id, entry.id, entry.successor_id)
            elif entry.id in digests:
                self.rewards.publish(entry)
        # Feedback may name a run by the id of a part that was never stored.
        named = {given.run_id: run for given in evaluations if given.run_id and (run := run_of.get(given.run_id))}
        merged = {trajectory_id(key): run.id for key, run in named.items() if trajectory_id(key) not in entries}
        ledger.move_feedback(self.connection, self.organization_id, merged)
        store = FeedbackStore(self.connection, self.organization_id, self.reward_range)
        store.assign(feedback, (given.feedback for given in evaluations if given.feedback))
        store.attach([row["id"] for row in rows])
        sessions.merge_reports(self.connection, self.organization_id, [row["id"] for row in rows], self.reward_range)
        ledger.mark_deleted(self.connection, self.organization_id, to_delete)
        deleted = {entry.id for entry in entries.values() if entry.deleted}
        if others := {*closed_ids, *(trajectory_id(run.run_id) for run in without_calls)}:
            deleted.update(ledger.deleted_among(self.connection, self.organization_id, others))
        self._erase_staged(
            deleted, {trace for run in runs if run.id in to_delete for trace in run.data.metadata.trace_ids}
        )
        return revisable

    def _erase_staged(self, deleted: set[str], trace_ids: set[str]) -> None:
        """Erase late and repeated spans of deleted runs in the round that finds them."""
        if deleted:
            trace_ids = trace_ids | staged.traces_of(self.connection, self.organization_id, deleted)
        # A trace that is locked elsewhere is being assembled or has been made due, so its own round erases it.
        if groups := staged.lock(self.connection, self.organization_id, trace_ids, wait=False):
            deletion.erase_traces(self.connection, self.organization_id, groups)

    def _row(self, run: Assembled, entry: ledger.LedgerRow) -> dict[str, Any]:
        data, calls = jsontext.dumps(run.data), RunCalls.of(run.data, transcript=run.transcript)
        document = Packed.of(self.organization_id, data)
        summary = {"metadata": msgspec.structs.asdict(run.data.metadata), "outcome": {"type": run.data.outcome.type}}
        return {
            **self.rewards.columns(entry),
            **data_columns(summary, run.data),
            "calls": calls,
            "cost_usd": calls.cost_usd,
            "agent_id": label(run.agent_id),
            "task": run.task,
            "tags": labels(run.tags),
            "run_tags": labels(run.tags),
            "responses": [response_hash(turn.response_id) for turn in run.data.turns if turn.response_id],
            "created_at": format_time(run.start_ns),
            "digest": hashlib.sha256(data + jsontext.dumps([run.agent_id, run.task, run.tags])).digest()[:16],
            "document": document,
            "packed_data": document.data,
            "histories": [f"\\x{history.key.hex()}" for history in document.histories] or None,
        }


def _ownerships(run: Assembled) -> list[Ownership]:
    metadata = run.data.metadata
    users = [metadata.user_id, *(metadata.other_user_ids or ())]
    return [Ownership(run.run_id, run.start_ns, user_id, metadata.conversation_id) for user_id in users]


def _merge_entries(own: ledger.LedgerRow, parts: list[ledger.LedgerRow], rewards: list[Evaluation]) -> ledger.LedgerRow:
    """Point the ids of a run's parts at the id that survives, and give it the latest reward of them all.

    A frozen part survives in the run's place: spans neither revise a patched trajectory nor restore a deleted one.
    """
    frozen = (part for part in parts if part.frozen and not part.successor_id)
    survivor = own if own.frozen else min(frozen, key=lambda part: (not part.deleted, part.id), default=own)
    if not survivor.frozen:
        survivor.successor_id = None
    for part in parts:
        if part is not survivor and not part.frozen:
            part.successor_id = survivor.successor_id or survivor.id
            survivor.inherit(part)
    # Latest first, since of two rewards with the same time the one that is offered first is kept.
    for reward in reversed(rewards):
        survivor.offer(reward)
    return survivor
