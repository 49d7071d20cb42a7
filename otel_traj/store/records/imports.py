"""Adds whole trajectories, with all that was learnt about them. Once stored, only a session's run changes."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace
from psycopg import Connection

from otel_traj.document import Judging, Trajectory, format_time, identity, read_data
from otel_traj.document.record import raw_metadata
from otel_traj.document.scores import RewardRange
from otel_traj.jsontext import plain_text
from otel_traj.providers.values import count
from otel_traj.redaction import Redactor
from otel_traj.redaction.marks import MARK
from otel_traj.store import media
from otel_traj.store.db.database import Database
from otel_traj.store.records import ledger, sessions
from otel_traj.store.records.calls import RunCalls, replace_calls
from otel_traj.store.records.columns import DATA_COLUMNS, data_columns, label, labels
from otel_traj.store.records.feedback import FeedbackStore
from otel_traj.store.records.ledger import response_hash
from otel_traj.store.records.rows import DOCUMENT, Packed, read_document, save_histories
from otel_traj.store.records.trajectories import queue_for_processing

Fate = Literal["added", "revised", "known", "deleted"]

# An id is taken once a run has been stored under it, whatever became of that run.
_HOLDERS = """
SELECT l.id, l.deleted, l.import_digests, coalesce(t.created_at, l.listed_at), t.revision, l.reward,
    l.reward_time_ns
FROM otel_traj.ledger l LEFT JOIN otel_traj.trajectories t USING (organization_id, id)
WHERE l.organization_id = %s AND l.id = ANY(%s) AND (l.deleted OR l.successor_id IS NOT NULL OR t.key IS NOT NULL)
"""

_STORED = f"SELECT agent_id, {DOCUMENT} FROM otel_traj.trajectories t WHERE organization_id = %s AND id = %s"

_DOCUMENTS = f"SELECT id, {DOCUMENT} FROM otel_traj.trajectories t WHERE organization_id = %s AND id = ANY(%s)"

_STORE = """
SELECT pg_relation_filepath('otel_traj.ledger') || extract(epoch FROM min(applied_at)) FROM otel_traj.migrations
"""

# Tags and scores stay.
_REVISED = ("task", "created_at", "responses", "cost_usd", "packed_data", "histories", *DATA_COLUMNS)
_REVISE = f"""
UPDATE otel_traj.trajectories SET {", ".join(f"{name} = %({name})s" for name in _REVISED)},
    revision = revision + 1, updated_at = now(), processing_state = 'pending', processing_error = NULL
WHERE organization_id = %(organization_id)s AND id = %(id)s
"""

# The digests of the record as it was given and as it was stored, then its reward tag.
_SAVE_DIGESTS = """
UPDATE otel_traj.ledger l SET import_digests = array_remove(ARRAY[given, stored, tag], NULL)
FROM unnest(%s::text[], %s::text[], %s::text[], %s::text[]) AS added (id, given, stored, tag)
WHERE l.organization_id = %s AND l.id = added.id
"""


class _Holder(NamedTuple):
    """The run that has an id. `digests` if it was imported, and `revision` while it is stored."""

    deleted: bool
    digests: Sequence[str] | None
    created_at: datetime | None
    revision: int | None
    reward: float | None = None
    reward_time_ns: int | None = None


class _Arrival:
    """A record, with the id that it asks for and the one that it gets if another run has that."""

    def __init__(self, given: Trajectory, redactor: Redactor) -> None:
        self.record = redactor.record(given)
        origin = identity.origin(given)
        self.is_renamed = origin is not None
        self.data = read_data(self.record.data)
        self.is_session = bool(self.data and self.data.metadata.run_type == identity.SESSION and not origin)
        # A session's run is known by its id alone.
        own = self.record.id, "" if self.is_session else identity.digest(given), identity.reward_tag(given)
        self.wanted_id, digest, self.reward_tag = origin or own
        self.digests = (digest, digest if self.is_session or self.record == given else identity.digest(self.record))
        self.run_id = identity.run_id_of(given)
        self._renamed = given if origin else identity.renamed(given, digest)
        self.other_id = redactor.record(replace(self._renamed, data={})).id
        self._redactor = redactor

    def rename(self) -> None:
        self.record = self.record if self.is_renamed else self._redactor.record(self._renamed)


def import_records(
    database: Database, organization_id: str, records: list[Trajectory], reward_range: RewardRange, redactor: Redactor
) -> Counter[Fate]:
    """Imports records in one transaction. They are redacted here, since their unredacted form identifies them too."""
    arrivals = [_Arrival(record, redactor) for record in records]
    of_sessions = [each for each in arrivals if each.is_session]
    with database.transaction() as connection:
        if of_sessions:
            sessions.lock(connection, organization_id, for_import=True)
        # Whoever holds the lock of an id decides about the runs that reuse it.
        run_ids = {each.wanted_id: None if each.is_renamed else _run_id(each.record) for each in arrivals}
        entries = ledger.lock(connection, organization_id, run_ids)
        new, fates = _sort_out(connection, organization_id, [each for each in arrivals if not each.is_session])
        fuller, revised = _sort_out_sessions(connection, organization_id, of_sessions, entries, fates)
        new |= fuller
        if renamed := {key: _run_id(each.record) for key, each in new.items() if key not in entries}:
            entries |= ledger.lock(connection, organization_id, renamed)
        if new:
            rows, calls, documents = [], {}, []
            for key, each in new.items():
                row, calls[key] = _row(each)
                documents.append(Packed.of(organization_id, media.encode_posted(each.record.data or {})))
                rows.append(row | documents[-1].columns() | {"organization_id": organization_id})
            feedback = FeedbackStore(connection, organization_id, reward_range)
            for row in rows:
                entry = entries[row["id"]]
                # Spans may still finish a run that was going. A whole one is not replaced by a fragment.
                entry.frozen = entry.frozen or not (row["status"] == "running" or row["is_session"])
                entry.successor_id = None
                row |= _scores(new[entry.id].record, entry, reward_range)
                feedback.add(entry.id, new[entry.id].record.feedback)
            ledger.save(connection, organization_id, [entries[key] for key in new])
            columns = zip(*((key, *each.digests, each.reward_tag) for key, each in new.items()), strict=True)
            connection.execute(_SAVE_DIGESTS, (*map(list, columns), organization_id))
            save_histories(connection, documents)
            _insert(connection, [row for row in rows if row["id"] not in revised])
            _revise(connection, [row for row in rows if row["id"] in revised])
            replace_calls(connection, organization_id, calls)
            queue_for_processing(connection, organization_id, list(new))
            feedback.attach(list(new))
            sessions.merge_reports(connection, organization_id, list(fuller), reward_range)
    return fates


def store_id(database: Database, organization_id: str) -> str:
    """An id for the organisation's store. It changes when the database is new, emptied or restored."""
    with database.autocommit() as connection:
        [(identity_text,)] = connection.execute(_STORE)
    return hashlib.sha256(f"{identity_text} {organization_id}".encode()).hexdigest()[:32]


def _sort_out_sessions(
    connection: Connection,
    organization_id: str,
    arrivals: list[_Arrival],
    entries: dict[str, ledger.LedgerRow],
    fates: Counter[Fate],
) -> tuple[dict[str, _Arrival], set[str]]:
    """The runs that hold more than what is stored under their ids, and the ids of those that replace a stored one."""
    if not arrivals:
        return {}, set()
    rows = connection.execute(_DOCUMENTS, (organization_id, [each.wanted_id for each in arrivals]))
    extents = {key: sessions.extent(read_data(read_document(document))) for key, document in rows}
    stored, fuller = set(extents), {}
    unseen = {each.wanted_id: each.data for each in arrivals if each.data and each.wanted_id not in stored}
    deleted = sessions.deleted_as_others(connection, organization_id, unseen)
    for arrival in arrivals:
        entry, extent = entries[arrival.wanted_id], sessions.extent(arrival.data)
        if entry.deleted or entry.id in deleted:
            fates["deleted"] += 1
        elif entry.frozen or extent <= extents.get(entry.id, ()):
            fates["known"] += 1
        else:
            fates["revised" if entry.id in extents else "known" if entry.successor_id else "added"] += 1
            fuller[entry.id], extents[entry.id] = arrival, extent
    return fuller, stored & fuller.keys()


def _sort_out(
    connection: Connection, organization_id: str, arrivals: list[_Arrival]
) -> tuple[dict[str, _Arrival], Counter[Fate]]:
    """The new runs by the ids that they get, and what became of each record."""
    ids = [key for each in arrivals for key in (each.wanted_id, each.other_id)]
    holders = {row[0]: _Holder(*row[1:]) for row in connection.execute(_HOLDERS, (organization_id, ids))}
    new, fates = dict[str, _Arrival](), Counter[Fate]()

    def stored(key: str) -> Trajectory:
        [(agent_id, data)] = connection.execute(_STORED, (organization_id, key))
        return Trajectory(id=key, agent_id=agent_id, created_at="", updated_at="", data=read_document(data))

    for arrival in arrivals:
        holder = holders.get(arrival.wanted_id)
        is_same = holder and _is_same_run(arrival, holder, partial(stored, arrival.wanted_id))
        if same := holders.get(arrival.other_id) or (holder if is_same else None):
            fates["deleted" if same.deleted else "known"] += 1
            continue
        if holder:
            arrival.rename()
        record = arrival.record
        new[record.id] = arrival
        digests = arrival.digests if arrival.reward_tag is None else (*arrival.digests, arrival.reward_tag)
        holders[record.id] = _Holder(False, digests, datetime.fromisoformat(record.created_at), 1, record.reward)
        fates["added"] += 1
    return new, fates


def _is_same_run(arrival: _Arrival, holder: _Holder, stored: Callable[[], Trajectory]) -> bool:
    record = arrival.record
    if _has_another_reward(arrival, holder, stored):
        return False
    # Runs that were renamed for differing only in a secret are equal once redacted.
    if set(holder.digests or ()).intersection(arrival.digests[:1] if arrival.is_renamed else arrival.digests):
        return True
    if not arrival.is_renamed:
        # Nothing is left to compare with, or the id is itself a hash of the content.
        if not holder.digests and (holder.revision is None or identity.CONTENT_ID.fullmatch(arrival.run_id or "")):
            return True
        # An export keeps the time of creation through every revision. Two logs may just begin in the same second.
        if holder.created_at == datetime.fromisoformat(record.created_at) and not identity.is_plain_log(record):
            return True
    if holder.revision is None or (holder.digests and holder.revision == 1):
        return False
    held = stored()
    if traces := identity.trace_ids(record):
        return not set(traces).isdisjoint(identity.trace_ids(held))
    ours, theirs = identity.outline(record), identity.outline(held)
    return len(ours) == len(theirs) and all(map(_is_same_text, ours, theirs))


def _has_another_reward(arrival: _Arrival, holder: _Holder, stored: Callable[[], Trajectory]) -> bool:
    """Whether the record's reward is neither the one that the holder was imported with, nor the one that it has."""
    if arrival.reward_tag is None or (arrival.record.reward == holder.reward and not arrival.is_renamed):
        return False
    if holder.digests:
        return any(tag != arrival.reward_tag for tag in holder.digests[2:])
    if holder.revision is None or holder.created_at is None:
        return False
    # A run without digests still has the reward that it was imported with if that is dated at the run's end.
    held = stored()
    ended_at = raw_metadata(held).get("end_time") or format_time(holder.created_at)
    if holder.reward_time_ns is not None and format_time(holder.reward_time_ns + 500) != ended_at:
        return False
    as_imported = replace(held, reward=holder.reward, created_at=ended_at, updated_at=ended_at)
    return identity.reward_tag(as_imported) not in (None, arrival.reward_tag)


def _is_same_text(one: str, other: str) -> bool:
    """Compares only what lies outside the outermost marks, since different rules may have redacted the texts."""
    pieces, other_pieces = MARK.split(one), MARK.split(other)
    if len(pieces) == len(other_pieces) == 1:
        return one == other
    starts = zip(pieces[0], other_pieces[0], strict=False)
    ends = zip(reversed(pieces[-1]), reversed(other_pieces[-1]), strict=False)
    return all(a == b for a, b in chain(starts, ends))


def _insert(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    names, values = ", ".join(rows[0]), ", ".join(f"%({name})s" for name in rows[0])
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO otel_traj.trajectories ({names}) VALUES ({values})", rows)


def _revise(connection: Connection, rows: list[dict[str, Any]]) -> None:
    for row in rows:
        connection.execute(_REVISE, row)


def _run_id(record: Trajectory) -> str | None:
    return _text(identity.run_id_of(record))


def _row(arrival: _Arrival) -> tuple[dict[str, Any], RunCalls]:
    record, typed = arrival.record, arrival.data
    data = record.data or {}
    calls = RunCalls.of(typed)
    row = {
        "id": record.id,
        "agent_id": label(record.agent_id),
        "created_at": record.created_at,
        "updated_at": record.updated_at,
        "task": _text(record.task),
        "tags": labels(record.tags),
        "responses": [response_hash(turn.response_id) for turn in typed.turns if turn.response_id] if typed else [],
        **data_columns(data, typed),
        "cost_usd": calls.cost_usd,
        "is_session": arrival.is_session,
        **_judgement(record),
    }
    return row, calls


def _judgement(record: Trajectory) -> dict[str, Any]:
    """The columns for a record's judgement. With `judged_at` set, processing keeps the summary and asks no judge."""
    judging = record.processing.judge or Judging("pending")
    was_judged = bool(record.lessons) or record.judge_score is not None
    awaits_judge = record.processing.judge and judging.state == "pending"
    is_kept = was_judged or (record.searchable_summary and not awaits_judge)
    return {
        "searchable_summary": _text(record.searchable_summary),
        "lessons": [plain_text(lesson) for lesson in record.lessons],
        "score_reasoning": _text(record.score_reasoning),
        "judged_at": datetime.now(UTC) if is_kept else None,
        "judge_state": None if judging.state == "pending" else judging.state,
        "judge_reason": _text(judging.reason),
        "judge_model": _text(judging.model),
        "judge_input_tokens": count(judging.input_tokens),
        "judge_output_tokens": count(judging.output_tokens),
        "judge_cost_usd": judging.cost_usd,
    }


def _scores(record: Trajectory, entry: ledger.LedgerRow, reward_range: RewardRange) -> dict[str, Any]:
    entry.offer_feedback(record.feedback)
    # A reward that follows from the feedback is left to it, so that later feedback can change it.
    from_feedback = ledger.LedgerRow(record.id, None, None, False, False, None, None, {})
    from_feedback.offer_feedback(record.feedback)
    if record.reward != from_feedback.reward:
        # The reward is dated, so that resent spans cannot undo a correction, and a later reward that waits here wins.
        updated_ns = int(datetime.fromisoformat(record.updated_at).timestamp() * 1e9)
        entry.offer_reward(record.reward, max(0, min(updated_ns, time.time_ns())))
    given = {record.score_source or "direct": record.outcome_score}
    reward_score = given.get("reward") if entry.reward == record.reward else None
    if reward_score is None and entry.reward is not None:
        reward_score = reward_range.score(entry.reward)
    return {
        "reward": entry.reward,
        "reward_score": reward_score,
        "direct_score": given.get("direct"),
        "judge_score": given.get("judge") if record.judge_score is None else record.judge_score,
        "rank_score": record.rank_score,
    }


def _text(text: str | None) -> str | None:
    return text and plain_text(text)
