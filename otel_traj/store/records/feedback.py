"""Feedback: finding its run, which may be stored only later, and making its value that run's reward."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import astuple, replace
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.assembly.replays import looks_random
from otel_traj.dialects.evaluations import reward_of
from otel_traj.document import Feedback
from otel_traj.document import trajectory_id as id_of_run
from otel_traj.document.scores import RewardRange
from otel_traj.observation import Evaluation
from otel_traj.store.erasure import staged
from otel_traj.store.ingest.staging import UNFINISHED_WINDOW
from otel_traj.store.records import ledger
from otel_traj.store.records.columns import label
from otel_traj.store.records.rows import FEEDBACK, read_feedback

# What became of feedback: its run has it, has yet to be stored, or was deleted.
Fate = Literal["attached", "waiting", "deleted"]

_ADD = """
INSERT INTO otel_traj.feedback AS f (organization_id, trajectory_id, name, value, comment, response_id, conversation_id,
    created_at, digest, response, pending_since)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, CASE WHEN %s THEN now() END)
ON CONFLICT (organization_id, trajectory_id, digest) DO UPDATE SET created_at = excluded.created_at
WHERE f.created_at < excluded.created_at
"""

# Of several runs, the latest that began before the feedback is meant.
_RUN_OF = """coalesce((
    SELECT id FROM (
        SELECT id, organization_id, created_at FROM otel_traj.trajectories WHERE responses @> ARRAY[f.response] OFFSET 0
    ) t WHERE t.organization_id = f.organization_id AND f.response IS NOT NULL
    ORDER BY created_at <= f.created_at DESC, created_at DESC, id LIMIT 1
), (
    SELECT id FROM otel_traj.trajectories t
    WHERE (t.organization_id, t.conversation_id) = (f.organization_id, f.conversation_id) AND f.response IS NULL
    ORDER BY created_at <= f.created_at DESC, abs(extract(epoch FROM created_at - f.created_at)), id LIMIT 1
))"""

_FIND = f"""
SELECT {_RUN_OF} FROM (VALUES (%s, %s::bigint, %s, %s::timestamptz))
    AS f (organization_id, response, conversation_id, created_at)
"""
_MISPLACED = f"""
SELECT f.organization_id, f.key, f.trajectory_id, run.id, {FEEDBACK}
FROM otel_traj.feedback f, LATERAL (SELECT {_RUN_OF} AS id OFFSET 0) run
WHERE f.pending_since IS NOT NULL AND run.id <> f.trajectory_id AND {{}} ORDER BY run.id, f.created_at
"""
_ABOUT_THESE = """f.key IN (
    SELECT p.key FROM otel_traj.trajectories t CROSS JOIN LATERAL (
        SELECT key, organization_id FROM otel_traj.feedback
        WHERE response = ANY(t.responses) AND pending_since IS NOT NULL
        UNION ALL SELECT key, organization_id FROM otel_traj.feedback WHERE conversation_id = t.conversation_id OFFSET 0
    ) p WHERE t.organization_id = %s AND t.id = ANY(%s) AND p.organization_id = t.organization_id
)"""
_ANY_PENDING = "SELECT 1 FROM otel_traj.feedback WHERE pending_since IS NOT NULL ORDER BY pending_since LIMIT 1"

_OF_RUNS = f"""
SELECT f.key, f.trajectory_id, {FEEDBACK} FROM otel_traj.feedback f
WHERE organization_id = %s AND trajectory_id = ANY(%s) ORDER BY created_at
"""
_REMOVE = "DELETE FROM otel_traj.feedback WHERE key = %s RETURNING key"

_TOUCH = "UPDATE otel_traj.trajectories SET updated_at = now() WHERE organization_id = %s AND id = %s RETURNING key"
# A run that has no words yet gets these with the others. Postgres keeps at most 1 MB of them.
_ADD_WORDS = """
UPDATE otel_traj.search_words SET words = words || otel_traj.words(left(%s, 20000))
WHERE trajectory_key = %s AND length(words) < 20000
"""

_SUMMARISE_AGAIN = """
INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
SELECT key, revision FROM otel_traj.trajectories WHERE organization_id = %s AND id = %s
ON CONFLICT (trajectory_key) DO UPDATE SET due_at = now(), attempts = 0, holder = NULL
"""

_EXPIRE = """
WITH old AS (
    SELECT key, EXISTS (
        SELECT FROM otel_traj.trajectories t WHERE (t.organization_id, t.id) = (f.organization_id, f.trajectory_id)
    ) AS has_run FROM otel_traj.feedback f WHERE pending_since < now() - %s LIMIT 1000 FOR UPDATE SKIP LOCKED
), settled AS (
    UPDATE otel_traj.feedback SET pending_since = NULL WHERE key IN (SELECT key FROM old WHERE has_run)
)
DELETE FROM otel_traj.feedback WHERE key IN (SELECT key FROM old WHERE NOT has_run)
"""


@dataclass(frozen=True)
class FeedbackStore:
    """Stores feedback, within the caller's transaction."""

    connection: Connection
    organization_id: str
    reward_range: RewardRange

    def give(self, given: Feedback, trajectory_id: str | None = None) -> Fate:
        """Gives feedback to the run with this id, or else to the run of its response or conversation."""
        given = _storable(given)
        if trajectory_id:
            entry = ledger.lock_current(self.connection, self.organization_id, trajectory_id)
            if entry.deleted:
                return "deleted"
            is_stored = self._is_stored(entry.id)
            self._give_to(entry, given, is_pending=not is_stored)
            return "attached" if is_stored else "waiting"
        target = self.organization_id, _response_hash(given), given.conversation_id, given.created_at
        [(found,)] = self.connection.execute(_FIND, target)
        if found:
            entry = ledger.lock_current(self.connection, self.organization_id, found)
            if entry.deleted:
                return "deleted"
            if not self._repeats(entry.id, given):
                self._give_to(entry, given, is_pending=_may_move(given))
                return "attached"
        elif self._was_erased(given):
            return "deleted"
        self._add("", given, is_pending=True)
        return "attached" if found else "waiting"

    def give_observed(self, evaluations: Iterable[Evaluation]) -> None:
        """Gives the feedback in spans and log records that names its run, response or conversation."""
        for each in sorted(evaluations, key=lambda each: (each.run_id or "", each.end_ns)):
            if each.feedback:
                self.give(each.feedback, each.run_id and id_of_run(each.run_id))

    def give_late(self, evaluations: Iterable[Evaluation]) -> None:
        """Gives feedback that only its span ties to a run, after the trace's window has closed."""
        rewards = ledger.Rewards(self.connection, self.organization_id, self.reward_range)
        for each in evaluations:
            if each.feedback:
                for trajectory_id in rewards.runs_around(each):
                    self.give(each.feedback, trajectory_id)

    def add(self, trajectory_id: str, given: Iterable[Feedback]) -> None:
        """Adds feedback to a run. The caller holds the run's lock, and updates its reward itself."""
        for each in given:
            self._add(trajectory_id, _storable(each), is_pending=False)

    def assign(self, by_run: Mapping[str, list[Feedback]], in_spans: Iterable[Feedback]) -> None:
        """Store assembly's choice for these locked runs. With spans missing, an earlier one may have been wrong."""
        if not (assigned := set(map(_storable, in_spans))):
            return
        rows = self.connection.execute(_OF_RUNS, (self.organization_id, list(by_run))).fetchall()
        for key, trajectory_id, *row in rows:
            if (given := read_feedback(row)) in assigned and given not in map(_storable, by_run[trajectory_id]):
                self.connection.execute(_REMOVE, (key,))
        for trajectory_id, its in by_run.items():
            self.add(trajectory_id, its)

    def attach(self, ids: Collection[str]) -> None:
        """Give runs that were just written the feedback that names their responses or conversations."""
        if ids and self.connection.execute(_ANY_PENDING).fetchone():
            query = _MISPLACED.format(_ABOUT_THESE)
            for _, key, old_id, new_id, *row in self.connection.execute(query, (self.organization_id, list(ids))):
                self.move(key, old_id, new_id, read_feedback(row))

    def move(self, key: int, old_id: str, new_id: str, given: Feedback) -> None:
        ids = filter(None, sorted([old_id, new_id]))
        entries = {each: ledger.lock_current(self.connection, self.organization_id, each) for each in ids}
        if self._repeats(entries[new_id].id, given) or not self.connection.execute(_REMOVE, (key,)).fetchone():
            return
        if old := entries.get(old_id):
            if reward := reward_of(given):
                old.take_back({(reward.end_ns, reward.value)})
            self._offer(old, self._of_run(old.id))
            if given.comment:
                self.connection.execute(_SUMMARISE_AGAIN, (self.organization_id, old.id))
        if not entries[new_id].deleted:
            self._give_to(entries[new_id], given, is_pending=_may_move(given))

    def _give_to(self, entry: ledger.LedgerRow, given: Feedback, *, is_pending: bool) -> None:
        if self._add(entry.id, given, is_pending=is_pending):
            self._offer(entry, [given])

    def _offer(self, entry: ledger.LedgerRow, given: list[Feedback]) -> None:
        entry.offer_feedback(given)
        ledger.save(self.connection, self.organization_id, [entry])
        ledger.Rewards(self.connection, self.organization_id, self.reward_range).publish(entry)

    def _add(self, trajectory_id: str, given: Feedback, *, is_pending: bool) -> bool:
        """Stores feedback, and returns whether anything changed. A later repeat only updates the time."""
        *content, created_at = astuple(given)
        digest = hashlib.sha256(jsontext.dumps(content)).digest()[:16]
        row = (self.organization_id, trajectory_id, *content, created_at, digest, _response_hash(given), is_pending)
        if not self.connection.execute(_ADD, row).rowcount:
            return False
        if (run := self.connection.execute(_TOUCH, row[:2]).fetchone()) and given.comment:
            self.connection.execute(_ADD_WORDS, (given.comment, run[0]))
        return True

    def _of_run(self, trajectory_id: str) -> list[Feedback]:
        rows = self.connection.execute(_OF_RUNS, (self.organization_id, [trajectory_id]))
        return [read_feedback(row[2:]) for row in rows]

    def _repeats(self, trajectory_id: str, given: Feedback) -> bool:
        """Whether feedback on a conversation repeats the run's last. It may then be for a run that is yet to arrive."""
        if given.response_id:
            return False
        alike = [each for each in self._of_run(trajectory_id) if each.name == given.name]
        return bool(alike) and replace(alike[-1], created_at=given.created_at) == given

    def _is_stored(self, trajectory_id: str) -> bool:
        query = "SELECT 1 FROM otel_traj.trajectories WHERE organization_id = %s AND id = %s"
        return self.connection.execute(query, (self.organization_id, trajectory_id)).fetchone() is not None

    def _was_erased(self, given: Feedback) -> bool:
        # Some servers count their ids, so that they recur.
        if given.response_id and not looks_random(given.response_id):
            return False
        its_id = given.response_id or given.conversation_id or ""
        return staged.is_forgotten(self.connection, self.organization_id, its_id)


def sweep(connection: Connection, reward_range: RewardRange) -> None:
    """Attach feedback that was written at the same moment as its run, and drop what has waited too long."""
    query = _MISPLACED.format("f.pending_since > now() - interval '1 hour'")
    for organization_id, key, old_id, new_id, *row in connection.execute(query).fetchall():
        with connection.transaction():
            FeedbackStore(connection, organization_id, reward_range).move(key, old_id, new_id, read_feedback(row))
    connection.execute(_EXPIRE, (UNFINISHED_WINDOW,))


def _may_move(given: Feedback) -> bool:
    """Whether a run that is still on its way may be the one meant. Short response ids, such as Ollama's, recur."""
    return not looks_random(given.response_id)


def _response_hash(given: Feedback) -> int | None:
    return ledger.response_hash(given.response_id) if given.response_id else None


def _storable(given: Feedback) -> Feedback:
    texts = {name: jsontext.plain_text(text) for name in ("comment", "response_id") if (text := getattr(given, name))}
    conversation_id = given.conversation_id and label(given.conversation_id)
    return replace(given, name=label(given.name), conversation_id=conversation_id, **texts)
