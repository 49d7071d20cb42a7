"""One round of assembly: claim the traces that are due, assemble them, and store the result."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import psycopg
from psycopg import Connection

from otel_traj.assembly import Assembled, Assembly, assemble, by_trace, connected, join_keys, letta_v1
from otel_traj.assembly.groups import FROM
from otel_traj.document import trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.observation import Evaluation, Observation, Run, ToolExecution
from otel_traj.store.erasure.staged import Ownership
from otel_traj.store.ingest import staging
from otel_traj.store.ingest.revisions import Revisions
from otel_traj.store.records import ledger

logger = logging.getLogger(__name__)

# Where prompts and tool-call ids repeat, the join keys of separate runs match, and steady traffic would chain them into
# one group that grows for ever. Runs that are over are taken out of such a group, each whole.
LARGE_GROUP_TRACES = 200

# A bare loop's traces lose all their keys. Other traces lose the keys that follow from content, and keep run ids.
_UNLINK = """
DELETE FROM otel_traj.join_keys WHERE organization_id = %s AND trace_id = ANY(%b::text[])
    AND (trace_id = ANY(%b::text[]) OR key ~ '[<>/]') AND left(key, 1) <> '='
"""

# An attempt is counted and committed before it begins, and the count is cleared when it ends. So a trace that kills the
# process keeps its count, is then tried alone, and in the end is set aside.
MAX_ATTEMPTS = 4
NEVER_ENDED = "AssemblyNeverEnded"
# Choosing postpones a trace until the round has locked it. Else other workers would choose it and count attempts.
_POSTPONED_UNTIL = "now() + interval '2 seconds'"

_TRACES_A_ROUND = 100
_BYTES_A_ROUND = 64 * 2**20

# A set of traces, each as its organisation and its id.
Chosen = set[tuple[str, str]]

_IS_CHOSEN = "(organization_id, trace_id) IN (SELECT * FROM unnest(%b::text[], %b::text[]))"

_CHOOSE = f"""
WITH due AS (
    SELECT organization_id, trace_id, due_at, attempts, byte_count FROM otel_traj.traces
    WHERE due_at <= now() ORDER BY due_at LIMIT {_TRACES_A_ROUND} FOR UPDATE SKIP LOCKED
), ranked AS (
    SELECT organization_id, trace_id, max(attempts) OVER () AS most_attempts, row_number() OVER queue AS place,
        sum(byte_count) OVER queue AS bytes_so_far
    FROM due WINDOW queue AS (ORDER BY attempts DESC, due_at, trace_id)
)
UPDATE otel_traj.traces t SET attempts = least(t.attempts + 1, {MAX_ATTEMPTS + 1}), due_at = {_POSTPONED_UNTIL}
FROM ranked r
WHERE (t.organization_id, t.trace_id) = (r.organization_id, r.trace_id)
    AND (place = 1 OR (most_attempts = 0 AND bytes_so_far <= {_BYTES_A_ROUND}))
RETURNING t.organization_id, t.trace_id, set_config('synchronous_commit', 'off', true)
"""
_UNDO_ATTEMPT = f"""
UPDATE otel_traj.traces SET attempts = attempts - 1, due_at = CASE WHEN due_at > now() THEN now() ELSE due_at END
WHERE (organization_id, trace_id) IN (
    SELECT organization_id, trace_id FROM otel_traj.traces
    WHERE {_IS_CHOSEN} AND attempts BETWEEN 1 AND {MAX_ATTEMPTS} ORDER BY trace_id FOR UPDATE
)
"""

# Postgres ends a round that is silent for longer, so that a worker that hangs or is cut off gives up its locks.
LONGEST_SILENCE_S = 300

_COLUMNS = "organization_id, trace_id, last_seen_at, expires_at, trajectory_ids, now(), attempts, is_full, changed"
# The claim is the lock on the traces' rows, so a worker that dies leaves them due.
_CLAIM = f"""
SELECT {_COLUMNS} FROM otel_traj.traces WHERE {_IS_CHOSEN} AND due_at <= {_POSTPONED_UNTIL}
ORDER BY due_at FOR UPDATE SKIP LOCKED
"""
_CLAIM_JOINED = f"""
SELECT {_COLUMNS} FROM otel_traj.traces WHERE organization_id = %s AND trace_id = ANY(%s) FOR UPDATE SKIP LOCKED
"""
_RELEASE = """
UPDATE otel_traj.traces t SET due_at = r.due_at, expires_at = r.expires_at, error = r.error, changed = r.changed,
    trajectory_ids = string_to_array(r.ids, ' '), attempts = r.attempts
FROM unnest(%b::text[], %b::timestamptz[], %b::timestamptz[], %b::text[], %b::bool[], %b::text[], %b::int[])
    AS r (trace_id, due_at, expires_at, error, changed, ids, attempts)
WHERE t.organization_id = %s AND t.trace_id = r.trace_id
"""

# Faults of a document itself, which trying again cannot cure.
_PERMANENT_ERRORS = (
    psycopg.DataError,
    psycopg.IntegrityError,
    psycopg.errors.InternalError_,
    psycopg.errors.ProgramLimitExceeded,
    psycopg.errors.StatementTooComplex,
)
_FIRST_RETRY_DELAY = timedelta(minutes=5)


@dataclass
class _Trace:
    organization_id: str
    id: str
    last_seen_at: datetime
    expires_at: datetime
    trajectory_ids: list[str]
    now: datetime
    attempts: int
    is_full: bool
    was_changed: bool
    due_at: datetime | None = None
    error: str | None = None
    changed: bool = False
    attempts_to_keep: int = 0

    def try_again_shortly(self) -> None:
        self.due_at, self.changed = self.now + timedelta(milliseconds=100), True

    def look_again_later(self) -> None:
        """Retry with backoff, until the trace expires."""
        later = self.now + max(timedelta(seconds=1), (self.now - self.last_seen_at) / 2)
        if later < self.expires_at:
            self.due_at = min(self.due_at or later, later)


@dataclass
class _Group:
    traces: list[_Trace]
    assembly: Assembly = field(default_factory=lambda: Assembly([], []))
    evaluations: list[Evaluation] = field(default_factory=list)
    closed_ids: list[str] = field(default_factory=list)
    without_calls: list[Ownership] = field(default_factory=list)


def choose(connection: Connection) -> Chosen:
    return {(organization_id, trace_id) for organization_id, trace_id, _ in connection.execute(_CHOOSE)}


def undo_attempt(connection: Connection, chosen: Chosen) -> None:
    """Take back an attempt that was not made, or failed through no fault of the traces."""
    connection.execute(_UNDO_ATTEMPT, _as_parameters(chosen))


def assemble_due(connection: Connection, chosen: Chosen, windows: staging.Windows, reward_range: RewardRange) -> Chosen:
    """Assembles and stores the chosen traces. Returns those that were still due and not locked by another worker."""
    connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{LONGEST_SILENCE_S}s'")
    claimed: dict[str, dict[str, _Trace]] = defaultdict(dict)
    rows = connection.execute(_CLAIM, _as_parameters(chosen)).fetchall()
    for trace in (_Trace(*row) for row in rows):
        claimed[trace.organization_id][trace.id] = trace
    for organization_id in sorted(claimed):
        _Round(Revisions(connection, organization_id, reward_range), claimed[organization_id], windows).run()
    return {(row[0], row[1]) for row in rows}


def _detach_finished(
    connection: Connection, organization_id: str, runs: list[Assembled], busy: Container[str]
) -> set[str]:
    """Give each finished run of one group a key of its own in place of its others. Returns the traces that left.

    A late span brings its run's keys back, as assembly adds any that are missing.
    """
    held = {trace_id for run in runs if not _has_finished(run, busy) for trace_id in run.data.metadata.trace_ids}
    finished = [run for run in runs if held.isdisjoint(run.data.metadata.trace_ids)]
    if len(runs) < 2 or not finished:
        return set()
    links = [(trace_id, run) for run in finished for trace_id in run.data.metadata.trace_ids]
    trace_ids = [trace_id for trace_id, _ in links]
    in_loops = [trace_id for trace_id, run in links if run.data.metadata.run_type == "loop"]
    keys = [(trace_id, "=" + hashlib.sha256(run.id.encode()).hexdigest()[:32]) for trace_id, run in links]
    connection.execute(_UNLINK, (organization_id, trace_ids, in_loops))
    staging.add_keys(connection, organization_id, keys)
    return set(trace_ids)


def _missing_keys(observations: list[Observation], stored: set[str]) -> set[str]:
    """The join keys that a trace lacks.

    A call's own keys are staged with it, so they are computed again only for a detached trace or an older version's.
    """
    is_complete = any(FROM in key for key in stored) and not any(key.startswith("=") for key in stored)
    return join_keys(observations, of_each_call=not is_complete) - stored


def _has_finished(run: Assembled, busy: Container[str]) -> bool:
    metadata = run.data.metadata
    # A paused run may be answered hours later.
    may_go_on = metadata.status == "incomplete" and metadata.run_type != "loop"
    return not may_go_on and not any(trace_id in busy for trace_id in metadata.trace_ids)


def _as_parameters(chosen: Chosen) -> tuple[list[str], list[str]]:
    """The parameters of _IS_CHOSEN."""
    return [organization_id for organization_id, _ in chosen], [trace_id for _, trace_id in chosen]


class _Round:
    def __init__(self, revisions: Revisions, traces: dict[str, _Trace], windows: staging.Windows) -> None:
        self.revisions, self.traces = revisions, traces
        self.connection, self.organization_id = revisions.connection, revisions.organization_id
        self.idle = timedelta(seconds=windows.idle_s)
        self.revision_window = timedelta(seconds=windows.revision_s)

    def run(self) -> None:
        keys = staging.keys_around(self.connection, self.organization_id, self.traces)
        if joined := [trace_id for trace_id in keys if trace_id not in self.traces]:
            rows = self.connection.execute(_CLAIM_JOINED, (self.organization_id, joined))
            self.traces |= {trace.id: trace for row in rows if (trace := _Trace(*row)).expires_at}
        loadable = []
        for trace_ids in connected(keys):
            group = _Group([self.traces[trace_id] for trace_id in trace_ids if trace_id in self.traces])
            # Checked before the spans are loaded, since loading them may be what killed the process.
            if any(trace.attempts > MAX_ATTEMPTS for trace in group.traces):
                _suspend(group)
            elif group.traces:
                loadable.append(trace_ids)
        staged = staging.load(self.connection, self.organization_id, [one for ids in loadable for one in ids])
        groups = []
        for trace_ids in loadable:
            group = _Group([self.traces[trace_id] for trace_id in trace_ids if trace_id in self.traces])
            # Another worker or a request may hold some of the group.
            if len(group.traces) == len(trace_ids) and self._assemble(group, staged, keys):
                groups.append(group)
            elif not group.traces[0].error:
                for trace in group.traces:
                    trace.try_again_shortly()
        self._store(groups)
        self._release()

    def _assemble(self, group: _Group, staged: staging.Loaded, keys: dict[str, set[str]]) -> bool:
        try:
            observations = staged.observations(trace.id for trace in group.traces)
            # Some keys show only when a trace's requests are seen together. Other workers must see them first.
            traces = by_trace(observations).items()
            new_keys = {trace_id: new for trace_id, items in traces if (new := _missing_keys(items, keys[trace_id]))}
            if not new_keys:
                group.assembly = assemble(self._without_closed_runs(group, observations), self._busy(group))
                _note_dropped_spans(group)
                group.evaluations = [item for item in observations if isinstance(item, Evaluation)]
                group.without_calls = _without_calls(observations, group.assembly)
        except psycopg.Error:
            raise
        except Exception as error:
            _set_aside(group, type(error).__name__)
            return False
        if new_keys:
            pairs = [(trace_id, key) for trace_id, new in new_keys.items() for key in new]
            staging.add_keys(self.connection, self.organization_id, pairs)
        return not new_keys

    def _busy(self, group: _Group) -> set[str]:
        return {trace.id for trace in group.traces if trace.last_seen_at + self.idle > trace.now}

    def _without_closed_runs(self, group: _Group, observations: list[Observation]) -> list[Observation]:
        """Leaves out hosted runs that came again after their window closed. They must not merge with an open run."""
        ids = {trajectory_id(run_id): run_id for run_id in letta_v1.run_ids(observations)}
        if not (new := ids.keys() - {known for trace in group.traces for known in trace.trajectory_ids}):
            return observations
        group.closed_ids = ledger.frozen_among(self.connection, self.organization_id, list(new))
        return letta_v1.without_runs(observations, {ids[found] for found in group.closed_ids})

    def _store(self, groups: list[_Group]) -> None:
        runs = [run for group in groups for run in group.assembly.runs]
        earlier_ids = {known for group in groups for trace in group.traces for known in trace.trajectory_ids}
        evaluations = [given for group in groups for given in group.evaluations]
        closed_ids = [closed for group in groups for closed in group.closed_ids]
        without_calls = [run for group in groups for run in group.without_calls]
        try:
            with self.connection.transaction():
                revisable = self.revisions.store(runs, earlier_ids, evaluations, closed_ids, without_calls)
                waiting = self.revisions.rewards.give(given for group in groups for given in group.assembly.unclaimed)
        except Exception as error:
            if isinstance(error, psycopg.Error) and not isinstance(error, _PERMANENT_ERRORS):
                raise
            if len(groups) == 1:
                _set_aside(groups[0], type(error).__name__)
            else:
                for group in groups:
                    self._store([group])
            return
        for group in groups:
            self._note_result(group)
            runs, detached = group.assembly.runs, set()
            if len(group.traces) > LARGE_GROUP_TRACES:
                detached = _detach_finished(self.connection, self.organization_id, runs, self._busy(group))
            self._set_expiry(group, any(run.may_resume and run.id in revisable for run in runs), detached)
        for reward in waiting:
            self.traces[reward.trace_id].look_again_later()

    def _set_expiry(self, group: _Group, is_unfinished: bool, detached: set[str]) -> None:
        """Makes a group's traces expire together, or a run would be assembled again from only some of its traces."""
        usual = max(
            # An earlier round's extension is taken back.
            t.expires_at
            if t.expires_at < t.last_seen_at + staging.UNFINISHED_WINDOW
            else t.last_seen_at + self.revision_window
            for t in group.traces
        )
        extended = max(usual, max(trace.last_seen_at for trace in group.traces) + staging.UNFINISHED_WINDOW)
        for trace in group.traces:
            trace.expires_at = extended if is_unfinished and trace.id not in detached else usual

    def _note_result(self, group: _Group) -> None:
        for run in group.assembly.runs:
            traces = [self.traces[trace_id] for trace_id in run.data.metadata.trace_ids]
            ids = dict.fromkeys([run.id, *map(trajectory_id, sorted(run.hosted_ids))])
            for trace in traces:
                trace.trajectory_ids += [new for new in ids if new not in trace.trajectory_ids]
            if run.data.metadata.status == "running":
                latest = max(traces, key=lambda trace: trace.last_seen_at)
                latest.due_at = latest.last_seen_at + self.idle

    def _release(self) -> None:
        rows = [
            (t.id, t.due_at, t.expires_at, t.error, t.changed, " ".join(t.trajectory_ids), t.attempts_to_keep)
            for t in self.traces.values()
        ]
        self.connection.execute(_RELEASE, (*map(list, zip(*rows, strict=True)), self.organization_id))


def _without_calls(observations: list[Observation], assembly: Assembly) -> list[Ownership]:
    """The runs that have made no call. They have no trajectory, but erasure has to reach their spans."""
    assembled = {run_id for run in assembly.runs for run_id in run.possible_ids}
    found = []
    for item in observations:
        if isinstance(item, Run | ToolExecution) and item.run_id and item.run_id not in assembled:
            conversation_id = item.run_labels.conversation_id if item.run_labels else item.conversation_id
            is_nested = isinstance(item, Run) and item.nested
            found.append(Ownership(item.run_id, item.start_ns, item.user_id, None if is_nested else conversation_id))
    return found


def _note_dropped_spans(group: _Group) -> None:
    """Marks every run of a full trace as lacking spans, since the refused spans may belong to any of them."""
    full = {trace.id for trace in group.traces if trace.is_full}
    for metadata in (run.data.metadata for run in group.assembly.runs):
        if not full.isdisjoint(metadata.trace_ids):
            metadata.gaps = sorted({*metadata.gaps, "dropped_spans"})


def _suspend(group: _Group) -> None:
    """Set aside a group whose attempts never ended, and retry it with backoff: it may not have caused the crashes."""
    now = group.traces[0].now
    if not any(trace.was_changed for trace in group.traces):
        for trace in group.traces:
            trace.try_again_shortly()
            trace.attempts_to_keep = MAX_ATTEMPTS - 1
        return
    _set_aside(group, NEVER_ENDED)
    later = now + max(_FIRST_RETRY_DELAY, 3 * min(now - trace.last_seen_at for trace in group.traces))
    is_still_kept = later < max(trace.expires_at for trace in group.traces) + timedelta(days=staging.SET_ASIDE_DAYS)
    for trace in group.traces:
        trace.due_at, trace.attempts_to_keep = later if is_still_kept else None, MAX_ATTEMPTS + 1


def _set_aside(group: _Group, error: str) -> None:
    """Sets a group aside as failed. Its spans stay staged, to be tried again.

    `error` is only a type's name, since a message may quote a conversation.
    """
    logger.error("Set trace %s aside: %s.", group.traces[0].id, error)
    for trace in group.traces:
        trace.error = error
