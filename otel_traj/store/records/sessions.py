"""Runs from coding agents' sessions, which grow, and which spans or the proxy may have reported too.

Of two reports on the same work one stays, and the other's id resolves to it. The choice is made again whenever either
is written, so their order does not matter.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from psycopg import Connection

from otel_traj.assembly.replays import looks_random
from otel_traj.document import Data, Metadata, read_data
from otel_traj.document.scores import RewardRange
from otel_traj.store.erasure import staged
from otel_traj.store.records import ledger
from otel_traj.store.records.columns import label
from otel_traj.store.records.rows import DOCUMENT, read_document

_LOCK = "SELECT pg_advisory_xact_lock{}(hashtextextended('otel_traj.sessions ' || %s, 0))"
_ANY = "SELECT 1 FROM otel_traj.trajectories WHERE organization_id = %s AND is_session LIMIT 1"

_MIDDLE = "{0}.created_at + coalesce({0}.duration_ns, 0) / 2000 * interval '1 microsecond'"
_DURING = _MIDDLE + " BETWEEN {1}.created_at AND {1}.created_at + {1}.duration_ns / 1000 * interval '1 microsecond'"
_SAME_START = """(t.organization_id, t.task) = (a.organization_id, a.task)
        AND t.created_at BETWEEN a.created_at - interval '30 s' AND a.created_at + interval '30 s'"""

# A session's run and another that have a response in common, or a conversation and their time. Gemini CLI's file has
# no response ids and its requests name no conversation, which leaves the task and the time.
# OFFSET keeps the organisation out of the inner scan. Without statistics, Postgres would read all its runs.
_PAIRS = f"""
SELECT a.is_session, a.id, b.id FROM otel_traj.trajectories a CROSS JOIN LATERAL (
    (SELECT id, is_session, organization_id FROM otel_traj.trajectories t WHERE t.responses && a.responses OFFSET 0)
    UNION ALL SELECT id, is_session, organization_id FROM otel_traj.trajectories t
    WHERE (t.organization_id, t.conversation_id) = (a.organization_id, a.conversation_id)
        AND ({_DURING.format("a", "t")} OR {_DURING.format("t", "a")})
    UNION ALL SELECT id, is_session, organization_id FROM otel_traj.trajectories t
    WHERE a.is_session AND a.responses = '{{}}' AND t.conversation_id IS NULL AND {_SAME_START}
    UNION ALL SELECT id, is_session, organization_id FROM otel_traj.trajectories t
    WHERE t.is_session AND t.responses = '{{}}' AND a.conversation_id IS NULL AND {_SAME_START}
) b WHERE a.organization_id = %s AND a.id = ANY(%s) AND b.organization_id = a.organization_id
    AND b.is_session <> a.is_session
"""

# Only assembly sets a digest. A run without one was posted, patched or imported, and could not be made again.
# One that stands for an imported run stays too, since that run is not sent again.
_REPORTS = f"""
SELECT id, task, CASE WHEN is_session THEN NOT l.frozen ELSE digest IS NOT NULL END AND NOT EXISTS (
    SELECT FROM otel_traj.ledger
    WHERE organization_id = t.organization_id AND successor_id = t.id AND import_digests IS NOT NULL
), {DOCUMENT}
FROM otel_traj.trajectories t JOIN otel_traj.ledger l USING (organization_id, id)
WHERE organization_id = %s AND id = ANY(%s)
"""

_ANY_DELETED = "SELECT 1 FROM otel_traj.ledger WHERE organization_id = %s AND was_session LIMIT 1"
_DELETED_BY_RESPONSE = """
SELECT last_response FROM otel_traj.ledger
WHERE organization_id = %s AND last_response = ANY(%s) AND (%s OR was_session)
"""
# Parallel attempts at one task may well begin alike, so it is the last call of either that the other must have.
_DELETED_BY_TIME = """
SELECT r.id FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %s::timestamptz[], %s::text[])
    AS r (id, conversation_id, began, ended, given), LATERAL (SELECT given::bigint[] AS calls) c, LATERAL (
    SELECT organization_id, was_session, listed_at, ended_at FROM otel_traj.ledger
    WHERE organization_id = %s AND conversation = hashtextextended(r.conversation_id, 0) AND (
        r.began + (r.ended - r.began) / 2 BETWEEN listed_at AND ended_at
        OR listed_at + (ended_at - listed_at) / 2 BETWEEN r.began AND r.ended
    )
    UNION ALL SELECT organization_id, was_session, listed_at, ended_at FROM otel_traj.ledger
    WHERE calls && c.calls AND (calls[cardinality(calls)] = ANY(c.calls) OR c.calls[cardinality(c.calls)] = ANY(calls))
    OFFSET 0
) l WHERE l.organization_id = %s AND l.was_session <> %s AND r.began <= l.ended_at AND l.listed_at <= r.ended
"""


class _Report(NamedTuple):
    id: str
    task: str | None
    may_go: bool
    data: Data

    @property
    def responses(self) -> set[str]:
        return {turn.response_id for turn in self.data.turns if turn.response_id}


def extent(data: Data | None) -> tuple[int, ...]:
    """A key that is greater for a later state of a run, and for the original than for a fork's copy.

    A reply is written a block at a time, so a run may look completed and then go on within its last message.
    """
    if data is None:
        return ()
    said = [m for turn in data.turns for m in turn.messages if not m.context and m.role != "system"]
    parts, characters = sum(len(m.content) + len(m.tool_calls) for m in said), sum(len(m.text) for m in said)
    ending = {"running": 0, "incomplete": 1, "completed": 2}.get(data.metadata.status, 3)
    return len(data.turns), _seen_prompts(data), len(said), parts, ending, data.metadata.total_tokens or 0, characters


def lock(connection: Connection, organization_id: str, *, for_import: bool) -> None:
    """Keeps imports and assembly apart, or two reports written at once would miss each other.

    Take it before any other lock on runs.
    """
    connection.execute(_LOCK.format("" if for_import else "_shared"), (organization_id,))


def deleted_as_others(connection: Connection, organization_id: str, runs: Mapping[str, Data]) -> set[str]:
    """The ids of the sessions' runs whose other report has been deleted, by its id or with its conversation."""
    owned = [
        staged.Ownership(key, int(datetime.fromisoformat(start).timestamp() * 1e9), None, data.metadata.conversation_id)
        for key, data in runs.items()
        if (start := data.metadata.start_time)
    ]
    erased = staged.begun_before_erasure(connection, organization_id, owned)
    return erased | _with_deleted_report(connection, organization_id, runs, are_sessions=True)


def deleted_as_sessions(connection: Connection, organization_id: str, runs: Mapping[str, Data]) -> set[str]:
    """The ids of the runs of spans whose session's run was deleted before they came."""
    if not runs or not connection.execute(_ANY_DELETED, (organization_id,)).fetchone():
        return set()
    return _with_deleted_report(connection, organization_id, runs, are_sessions=False)


def _with_deleted_report(
    connection: Connection, organization_id: str, runs: Mapping[str, Data], *, are_sessions: bool
) -> set[str]:
    responses = {
        ledger.response_hash(turn.response_id): key
        for key, data in runs.items()
        for turn in data.turns
        if turn.response_id and looks_random(turn.response_id)
    }
    rows = connection.execute(_DELETED_BY_RESPONSE, (organization_id, list(responses), are_sessions))
    found = {responses[row[0]] for row in rows}
    timed = [
        (key, about.conversation_id and label(about.conversation_id), *_times(about), _calls(data, are_sessions))
        for key, data in runs.items()
        if (about := data.metadata).start_time
    ]
    if columns := [list(column) for column in zip(*timed, strict=True)]:
        rows = connection.execute(_DELETED_BY_TIME, (*columns, organization_id, organization_id, are_sessions))
        found.update(row[0] for row in rows)
    return found


def _times(about: Metadata) -> tuple[datetime, datetime]:
    start = datetime.fromisoformat(about.start_time or "")
    return start, start + timedelta(microseconds=(about.duration_ns or 0) // 1000)


def _calls(data: Data, is_session: bool) -> str | None:
    """What stands for a run's calls once it is deleted, as an array's text. Nothing in it follows from what was said.

    A session's run goes by its responses, or without ids by its token counts. A run in no conversation goes by both.
    """
    if not is_session and data.metadata.conversation_id:
        return None
    ids = [turn.response_id for turn in data.turns if turn.response_id]
    numbers = [ledger.response_hash(each) for each in ids if looks_random(each)]
    if not (is_session and ids):
        counts = ((turn.input_tokens or 0, turn.output_tokens or 0) for turn in data.turns)
        numbers += [(sent << 32) + made for sent, made in counts if 0 < sent < 2**31 and 0 < made < 2**31]
    return f"{{{','.join(map(str, numbers))}}}" if numbers else None


def merge_reports(connection: Connection, organization_id: str, ids: Collection[str], scale: RewardRange) -> None:
    """Merges the runs that were just written with any other report on the same work."""
    if not ids or not connection.execute(_ANY, (organization_id,)).fetchone():
        return
    pairs: dict[str, set[str]] = defaultdict(set)
    for is_session, written, found in connection.execute(_PAIRS, (organization_id, list(ids))):
        pairs[found if is_session else written].add(written if is_session else found)
    for other_id, session_ids in sorted(pairs.items()):
        entries = ledger.lock(connection, organization_id, dict.fromkeys([other_id, *session_ids]))
        rows = connection.execute(_REPORTS, (organization_id, list(entries))).fetchall()
        reports = {
            key: _Report(key, task, may_go, data)
            for key, task, may_go, stored in rows
            if (data := read_data(read_document(stored)))
        }
        if not (other := reports.pop(other_id, None)):
            continue
        sessions = [report for _, report in sorted(reports.items()) if _is_same_work(report, other)]
        for gone, kept in _choices(sessions, other):
            entries[gone.id].successor_id = kept.id
            entries[kept.id].inherit(entries[gone.id])
            ledger.save(connection, organization_id, [entries[gone.id], entries[kept.id]])
            ledger.merge_rows(connection, organization_id, gone.id, kept.id)
            ledger.Rewards(connection, organization_id, scale).publish(entries[kept.id])


def _is_same_work(session: _Report, other: _Report) -> bool:
    # Some servers count their ids, so that they recur.
    if any(map(looks_random, shared := session.responses & other.responses)):
        return True
    ours, theirs = session.data.metadata, other.data.metadata
    last_start = max(ours.start_time or "", theirs.start_time or "")
    if last_start > min(ours.end_time or "", theirs.end_time or ""):
        return False
    if ours.conversation_id != theirs.conversation_id:
        is_unnamed = not (theirs.conversation_id or session.responses) and other.task == session.task
        return is_unnamed and bool(replies := _replies(session)) and replies <= _replies(other)
    # Telemetry may give the id of the request where the file has that of the reply.
    return bool(shared) or not (session.responses and other.responses) or other.task in (None, session.task)


def _replies(report: _Report) -> set[tuple[Any, ...]]:
    """A report's replies. They include token counts, since parallel attempts at one task may well begin alike."""
    return {
        (turn.input_tokens, turn.output_tokens, reply.text.strip(), *(call.function.name for call in reply.tool_calls))
        for turn in report.data.turns
        if (reply := turn.reply)
    }


def _choices(sessions: list[_Report], other: _Report) -> list[tuple[_Report, _Report]]:
    """Each report that goes, with the one that stands for it. The files' runs stay, unless the other holds more."""
    if not sessions:
        return []
    is_within = other.data.metadata.conversation_id == sessions[0].data.metadata.conversation_id or (
        bool(other.responses) and other.responses <= {each for session in sessions for each in session.responses}
    )
    covered = [session for session in sessions if _covers(other, session)]
    is_more_exact = _seen_prompts(other.data) and any(_seen_prompts(s.data) < len(s.data.turns) / 2 for s in covered)
    if other.may_go and is_within and not (is_more_exact and covered == sessions):
        return [(other, sessions[0])]
    return [(session, other) for session in covered if session.may_go]


def _covers(other: _Report, session: _Report) -> bool:
    if session.responses & other.responses:
        return session.responses <= other.responses
    return sum(bool(turn.reply) for turn in other.data.turns) >= len(session.data.turns)


def _seen_prompts(data: Data) -> int:
    return sum(turn.fidelity != "reconstructed" for turn in data.turns)
