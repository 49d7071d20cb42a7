"""Clears deleted runs and erased users from staged spans. The caller holds the locks on the traces."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import msgspec
import psycopg
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.assembly import Assembled, by_trace, connected, join_keys, letta_v1
from otel_traj.assembly.erasure import ERASED, Subject, TraceGroup
from otel_traj.assembly.groups import NEEDS, OFFERS, counterpart
from otel_traj.assembly.loops import is_loop_key
from otel_traj.document import trajectory_id
from otel_traj.observation import Hosted, ModelCall, Observation, Run
from otel_traj.store.ingest import staging
from otel_traj.store.ingest.staging import UNFINISHED_WINDOW
from otel_traj.store.records import ledger

logger = logging.getLogger(__name__)

_REMEMBER = """
INSERT INTO otel_traj.erased_subjects (organization_id, digest) SELECT %s, unnest(%b::bytea[])
ON CONFLICT (organization_id, digest) DO UPDATE SET erased_at = now()
"""
_ERASED_AT = """
SELECT digest, (extract(epoch FROM erased_at) * 1e9)::int8 FROM otel_traj.erased_subjects
WHERE organization_id = %s AND digest = ANY(%b::bytea[])
"""

_FORGET_FEEDBACK = """
DELETE FROM otel_traj.feedback WHERE organization_id = %s AND trajectory_id = '' AND pending_since IS NOT NULL
    AND (response = ANY(%s::bigint[]) OR conversation_id = ANY(%s::text[]))
"""
_FORGOTTEN = """
SELECT 1 FROM otel_traj.ledger WHERE organization_id = %(organization_id)s AND last_response = %(hash)s
UNION ALL SELECT 1 FROM otel_traj.erased_subjects WHERE organization_id = %(organization_id)s AND digest = %(digest)s
"""

_TRACES_OF = """
SELECT trace_id FROM otel_traj.traces
WHERE organization_id = %(organization_id)s AND expires_at IS NOT NULL AND trajectory_ids && (%(ids)s::text[] || ARRAY(
    SELECT id FROM otel_traj.ledger WHERE organization_id = %(organization_id)s AND successor_id = ANY(%(ids)s)
) COLLATE "default")
UNION SELECT trace_id FROM otel_traj.join_keys WHERE organization_id = %(organization_id)s AND key = ANY(%(keys)s)
"""

_THESE = "organization_id = %s AND trace_id = ANY(%s)"
_LOCK = f"SELECT trace_id FROM otel_traj.traces WHERE {_THESE} AND expires_at IS NOT NULL ORDER BY trace_id FOR UPDATE"
_SIZES = f"SELECT trace_id, byte_count FROM otel_traj.traces WHERE {_THESE}"
_CLEAR = f"DELETE FROM otel_traj.staged WHERE {_THESE}"
_CLOSED = f"""
SELECT id FROM otel_traj.ledger WHERE organization_id = %s AND id = ANY(%s) AND frozen
EXCEPT SELECT unnest(trajectory_ids) FROM otel_traj.traces WHERE {_THESE}
"""
# Erasure may have removed the span that broke assembly, or the unfinished run that kept the window open.
_RETRY = f"""
UPDATE otel_traj.traces SET due_at = now(), changed = true
WHERE {_THESE} AND (error IS NOT NULL OR expires_at >= last_seen_at + %s)
"""
_CLOSE = f"""
UPDATE otel_traj.traces SET expires_at = NULL, due_at = NULL, error = NULL, changed = false WHERE {_THESE}
RETURNING trajectory_ids
"""

# Round trips are most of the cost, so small groups share them. This limit bounds the memory.
_CHUNK_BYTES = 2**20


class Ownership(NamedTuple):
    """A run's user and conversation, and a time by which it had begun."""

    run_id: str
    start_ns: int
    user_id: str | None
    conversation_id: str | None


def remember_erasure(connection: Connection, organization_id: str, subject: Subject) -> None:
    connection.execute(_REMEMBER, (organization_id, [_digest(subject.field, form) for form in subject.forms]))
    if subject.field == "conversation_id":
        forget_feedback(connection, organization_id, (), subject.forms)


def forget_feedback(
    connection: Connection, organization_id: str, responses: Collection[str], conversations: Collection[str]
) -> None:
    """Delete the feedback that waits for these erased responses and conversations, and turn away what comes later."""
    if digests := sorted(_digest("feedback", each) for each in {*responses, *conversations}):
        hashes = list(map(ledger.response_hash, responses))
        connection.execute(_FORGET_FEEDBACK, (organization_id, hashes, list(conversations)))
        connection.execute(_REMEMBER, (organization_id, digests))


def is_forgotten(connection: Connection, organization_id: str, its_id: str) -> bool:
    """Whether this response or conversation was erased."""
    keys = {"hash": ledger.response_hash(its_id), "digest": _digest("feedback", its_id)}
    return connection.execute(_FORGOTTEN, {"organization_id": organization_id, **keys}).fetchone() is not None


def begun_before_erasure(connection: Connection, organization_id: str, runs: Iterable[Ownership]) -> set[str]:
    """The ids of the runs that began before their user or conversation was erased."""
    named = [
        (run, _digest(field, value))
        for run in runs
        for field in ("user_id", "conversation_id")
        if (value := getattr(run, field))
    ]
    if not named:
        return set()
    rows = connection.execute(_ERASED_AT, (organization_id, [digest for _, digest in named]))
    erased_ns: dict[bytes, int] = dict(rows.fetchall())
    return {run.run_id for run, digest in named if run.start_ns < erased_ns.get(digest, 0)}


def forget_old_erasures(connection: Connection) -> None:
    connection.execute("DELETE FROM otel_traj.erased_subjects WHERE erased_at < now() - %s", (UNFINISHED_WINDOW,))


def traces_of(connection: Connection, organization_id: str, ids: Collection[str]) -> set[str]:
    """The traces with an open window that have been part of these trajectories, or that name their runs."""
    keys: set[str] = set()
    for run_id in ledger.run_ids_of(connection, organization_id, ids):
        hosted = Hosted(source="server", run_id=run_id)
        keys |= join_keys([Run(trace_id="", span_id="", start_ns=0, end_ns=0, run_id=run_id, hosted=hosted)])
    parameters = {"organization_id": organization_id, "ids": list(ids), "keys": list(keys)}
    return {trace_id for (trace_id,) in connection.execute(_TRACES_OF, parameters)}


def lock(connection: Connection, organization_id: str, trace_ids: Collection[str], *, wait: bool) -> list[list[str]]:
    """Lock these traces and those joined to them, and return them in groups. Without `wait`, only the free groups."""
    if not trace_ids:
        return []
    keys = staging.keys_around(connection, organization_id, trace_ids)
    rows = connection.execute(_LOCK if wait else f"{_LOCK} SKIP LOCKED", (organization_id, list(keys)))
    locked = {trace_id for (trace_id,) in rows}
    return [group for group in connected(keys) if wait or locked.issuperset(group)]


def erase(
    connection: Connection, organization_id: str, groups: list[list[str]], subject: Subject | None = None
) -> tuple[list[set[str]], int]:
    """Rewrite the groups' staged rows without deleted runs and the subject.

    Returns the run ids of each erased run, for the caller to mark as deleted, and how many traces were rewritten.
    """
    gone: list[set[str]] = []
    rewritten = 0
    for chunk in _chunks(connection, organization_id, groups):
        restaged, runs, unreadable = _without_deleted(connection, organization_id, chunk, subject)
        if changed := list(restaged):
            staging.replace_rows(connection, organization_id, restaged)
            connection.execute(_RETRY, (organization_id, changed, UNFINISHED_WINDOW))
        if unreadable:
            _close(connection, organization_id, unreadable)
        gone += runs
        rewritten += len(changed) + len(unreadable)
    return gone, rewritten


def erased_among(connection: Connection, organization_id: str, runs: list[Assembled]) -> set[str]:
    """The ids of the runs that hold an erased span, or that go on where an erased bare loop broke off.

    A loop is joined by its history, of which only the join keys are left.
    """
    erased = {run.id for run in runs if ERASED in run.data.metadata.gaps}
    loops = {run.id: run.data.metadata.trace_ids for run in runs if run.data.metadata.run_type == "loop"}
    if not (loops.keys() & erased and loops.keys() - erased):
        return erased
    keys = staging.keys_around(connection, organization_id, [trace for own in loops.values() for trace in own])
    keys = {trace: set(filter(is_loop_key, its)) for trace, its in keys.items()}
    ends = _open_ends([keys[trace] for loop in loops.keys() & erased for trace in loops[loop]])
    wanted = {counterpart(key) for key in ends}
    return erased | {loop for loop, own in loops.items() if wanted & _open_ends([keys[trace] for trace in own])}


def _digest(field: str, value: str) -> bytes:
    return hashlib.sha256(jsontext.dumps([field, value])).digest()[:16]


def _chunks(connection: Connection, organization_id: str, groups: list[list[str]]) -> Iterator[list[list[str]]]:
    traces = [trace_id for group in groups for trace_id in group]
    rows = connection.execute(_SIZES, (organization_id, traces)).fetchall() if len(groups) > 1 else []
    sizes: dict[str, int] = dict(rows)
    chunk: list[list[str]] = []
    chunk_bytes = 0
    for group in groups:
        size_bytes = sum(sizes.get(trace_id, 0) for trace_id in group)
        if chunk and chunk_bytes + size_bytes > _CHUNK_BYTES:
            yield chunk
            chunk, chunk_bytes = [], 0
        chunk.append(group)
        chunk_bytes += size_bytes
    if chunk:
        yield chunk


def _without_deleted(
    connection: Connection, organization_id: str, groups: list[list[str]], subject: Subject | None
) -> tuple[dict[str, list[Observation]], list[set[str]], list[str]]:
    """What is left of each trace that changes, the run ids of each erased run, and the unreadable traces."""
    staged = staging.load(connection, organization_id, [trace_id for group in groups for trace_id in group])
    unreadable: list[str] = []
    loaded = []
    for group in groups:
        with _noting_failure(group, unreadable):
            observations = staged.observations(sorted(group))
            spans = TraceGroup(observations, _closed_runs(connection, organization_id, group, observations))
            loaded.append((group, by_trace(observations), spans, spans.run_ids))
    ids = {trajectory_id(run_id): run_id for *_, run_ids in loaded for run_id in run_ids}
    deleted = {ids[found] for found in ledger.deleted_among(connection, organization_id, ids)}
    restaged: dict[str, list[Observation]] = {}
    gone: list[set[str]] = []
    responses: set[str] = set()
    conversations: set[str] = set()
    for group, before, spans, run_ids in loaded:
        with _noting_failure(group, unreadable):
            left, runs = spans.without(deleted & run_ids, subject)
            after = by_trace(left)
            restaged |= {trace: _distinct(after[trace]) for trace in before if after[trace] != before[trace]}
            gone += runs
            calls = (item for item in left if isinstance(item, ModelCall) and ERASED in item.gaps)
            responses |= {call.response_id for call in calls if call.response_id}
            conversations |= _conversations(chain(*before.values())) - _conversations(left)
    forget_feedback(connection, organization_id, responses, conversations)
    return restaged, gone, unreadable


def _conversations(observations: Iterable[Observation]) -> set[str]:
    holders = (holder for item in observations for holder in (item, item.run_labels) if holder)
    return {holder.conversation_id for holder in holders if holder.conversation_id}


@contextmanager
def _noting_failure(group: list[str], unreadable: list[str]) -> Iterator[None]:
    try:
        yield
    except psycopg.Error:
        raise
    except Exception as error:
        logger.warning("Dropped all staged spans of trace %s: reading raised %s.", group[0], type(error).__name__)
        unreadable += group


def _open_ends(calls: list[set[str]]) -> set[str]:
    """The keys by which a call that is not among these would come before or after one of them."""
    answered = {counterpart(key) for keys in calls for key in keys}
    sides = ({key for key in keys if key.startswith(mark)} for keys in calls for mark in (NEEDS, OFFERS))
    return {key for side in sides if side.isdisjoint(answered) for key in side}


def _closed_runs(
    connection: Connection, organization_id: str, group: list[str], observations: list[Observation]
) -> set[str]:
    """Hosted runs that have come again after their window. An open run around them is no part of them."""
    if not (ids := {trajectory_id(run_id): run_id for run_id in letta_v1.run_ids(observations)}):
        return set()
    return {ids[row[0]] for row in connection.execute(_CLOSED, (organization_id, list(ids), organization_id, group))}


def _distinct(observations: Iterable[Observation]) -> list[Observation]:
    """Drops repeats of an erased span, which would otherwise pile up."""
    return list(
        {msgspec.json.encode(item) if ERASED in item.gaps else id(item): item for item in observations}.values()
    )


def _close(connection: Connection, organization_id: str, trace_ids: list[str]) -> None:
    """Drop all staged spans of traces that cannot be read. Their other runs stay stored, but are no longer revised."""
    connection.execute(_CLEAR, (organization_id, trace_ids))
    connection.execute(f"DELETE FROM otel_traj.join_keys WHERE {_THESE}", (organization_id, trace_ids))
    rows = connection.execute(_CLOSE, (organization_id, trace_ids)).fetchall()
    ledger.freeze(connection, organization_id, [known for (ids,) in rows for known in ids])
