"""Observations at rest: packed and staged on arrival, read back for assembly, and cleared."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta

from psycopg import Connection

from otel_traj.assembly import join_keys
from otel_traj.observation import Evaluation, Link, ModelCall, Observation, Run
from otel_traj.store import histories
from otel_traj.store.histories import History
from otel_traj.store.ingest.packing import (
    FORMAT,
    KEYS_FROM_TEXT,
    Packer,
    Row,
    Shared,
    Unpacker,
    inline_prompt,
    read_body,
)
from otel_traj.store.limits import Limits
from otel_traj.store.records import ledger

SET_ASIDE_DAYS = 7
# The least revision window of a run that has not ended, which may be waiting for a person.
UNFINISHED_WINDOW = timedelta(days=30)

_UNLIMITED = 2**62

# A trace that may just have ended is due at once. Any other waits, an older or larger one longer, since it has more
# to assemble. While its run goes on, the longest wait grows with it, which keeps the sum of all rounds linear.
_STAGE = f"""
WITH given AS (
    SELECT * FROM unnest(%(trace_ids)b::text[], %(relevant)b::bool[], %(bodies)b::bytea[], %(spans)b::int8[],
        %(sizes)b::int8[], %(named)b::text[]) AS g (trace_id, relevant, body, span_count, byte_count, keys)
), open AS (
    INSERT INTO otel_traj.traces AS t (organization_id, trace_id, relevant, span_count, byte_count, due_at, expires_at)
    SELECT %(organization_id)s, trace_id, relevant, span_count, byte_count,
        CASE WHEN NOT relevant THEN NULL WHEN trace_id = ANY(%(ending)b::text[]) THEN now()
             ELSE now() + interval '1 second' END,
        now() + make_interval(secs => CASE WHEN relevant THEN %(revision_s)s ELSE %(idle_s)s END)
    FROM given WHERE span_count <= %(most_spans)s ORDER BY trace_id
    ON CONFLICT (organization_id, trace_id) DO UPDATE SET
        last_seen_at = now(), changed = true, relevant = t.relevant OR excluded.relevant,
        span_count = t.span_count + excluded.span_count, byte_count = t.byte_count + excluded.byte_count,
        due_at = CASE WHEN NOT (t.relevant OR excluded.relevant) THEN NULL
            WHEN t.trace_id = ANY(%(ending)b::text[]) THEN least(t.due_at, now())
            ELSE least(t.due_at, now() + make_interval(secs => 1 + t.byte_count / 1e5) + (now() - t.first_seen_at) / 20,
                now() + make_interval(secs => greatest(30, CASE WHEN t.due_at IS NOT NULL THEN t.span_count / 5 END)))
        END,
        expires_at = CASE WHEN t.relevant THEN now() + make_interval(secs => %(revision_s)s)
                          ELSE excluded.expires_at END
    WHERE t.expires_at IS NOT NULL AND NOT (t.is_full AND %(limited)s)
        AND t.span_count + excluded.span_count <= %(most_spans)s AND t.byte_count < %(most_bytes)s
    RETURNING trace_id
), staged AS (
    INSERT INTO otel_traj.staged (organization_id, trace_id, format, body, histories)
    SELECT %(organization_id)s, trace_id, %(format)s, body, {KEYS_FROM_TEXT} FROM given JOIN open USING (trace_id)
), keys AS (
    INSERT INTO otel_traj.join_keys (organization_id, trace_id, key)
    SELECT %(organization_id)s, trace_id, key
    FROM unnest(%(key_traces)b::text[], %(keys)b::text[]) AS k (trace_id, key) JOIN open USING (trace_id)
    ON CONFLICT DO NOTHING
)
SELECT trace_id, EXISTS (
    SELECT FROM otel_traj.traces t
    WHERE t.organization_id = %(organization_id)s AND t.trace_id = refused.trace_id AND t.expires_at IS NULL
) FROM (SELECT trace_id FROM given EXCEPT SELECT trace_id FROM open) refused
"""

_LOAD = """
SELECT trace_id, format, body, histories FROM otel_traj.staged
WHERE organization_id = %s AND trace_id = ANY(%b::text[]) ORDER BY trace_id, arrival
"""
_LATEST = """
SELECT t.id, s.arrival, s.format, s.body FROM unnest(%b::text[], %b::int8[]) AS t (id, before), LATERAL (
    SELECT arrival, format, body FROM otel_traj.staged
    WHERE organization_id = %s AND trace_id = t.id AND arrival < t.before ORDER BY arrival DESC LIMIT %s
) s ORDER BY s.arrival DESC
"""
_REPLACE = f"""
WITH cleared AS (
    DELETE FROM otel_traj.staged WHERE organization_id = %(organization_id)s AND trace_id = ANY(%(trace_ids)b::text[])
)
INSERT INTO otel_traj.staged (organization_id, trace_id, format, body, histories)
SELECT %(organization_id)s, trace_id, %(format)s, body, {KEYS_FROM_TEXT}
FROM unnest(%(trace_ids)b::text[], %(bodies)b::bytea[], %(named)b::text[]) AS given (trace_id, body, keys)
"""

# A trace that has a row already made the trajectory itself, and may revise it.
_COPIES_OF_STORED = """
SELECT trace_id FROM unnest(%(trace_ids)s::text[], %(ids)s::text[]) AS given (trace_id, id)
JOIN otel_traj.ledger l USING (id) LEFT JOIN otel_traj.trajectories t USING (organization_id, id)
WHERE organization_id = %(organization_id)s AND (l.deleted OR l.successor_id IS NOT NULL OR t.key IS NOT NULL)
EXCEPT SELECT trace_id FROM otel_traj.traces
WHERE organization_id = %(organization_id)s AND trace_id = ANY(%(trace_ids)s)
"""

_ADD_KEYS = """
INSERT INTO otel_traj.join_keys (organization_id, trace_id, key) SELECT %s, * FROM unnest(%b::text[], %b::text[])
ON CONFLICT DO NOTHING
"""

# Matches keys as assembly.connected does. The two ranges hold the keys of all other sources: "0" follows "/".
_KEYS_AND_NEIGHBOURS = """
SELECT k.trace_id, k.key, ARRAY(
    SELECT o.trace_id FROM otel_traj.join_keys o
    WHERE o.organization_id = k.organization_id AND o.key = k.sought
        AND o.trace_id <> k.trace_id AND k.first_of_its_key AND k.stem = k.sought
    UNION ALL SELECT o.trace_id FROM otel_traj.join_keys o
    WHERE o.organization_id = k.organization_id AND o.key > k.stem || '/' AND o.key < k.sought
        AND k.first_of_its_key AND k.stem <> k.sought
    UNION ALL SELECT o.trace_id FROM otel_traj.join_keys o
    WHERE o.organization_id = k.organization_id AND o.key > k.sought AND o.key < k.stem || '0'
        AND k.first_of_its_key AND k.stem <> k.sought
)
FROM (
    SELECT organization_id, trace_id, key, sought, split_part(sought, '/', 1) AS stem,
        row_number() OVER (PARTITION BY key) = 1 AS first_of_its_key
    FROM otel_traj.join_keys, translate(key, '<>', '><') AS sought
    WHERE organization_id = %s AND trace_id = ANY(%b::text[])
) k
"""

# A trace that made no trajectory loses its row. Any other keeps it, so that later spans are known to be late.
# A trace that was set aside is kept a week longer, which leaves time to install a fix.
_EXPIRE = f"""
WITH expired AS (
    SELECT organization_id, trace_id, trajectory_ids FROM otel_traj.traces
    WHERE expires_at < now() AND due_at IS NULL
        AND (error IS NULL OR expires_at < now() - interval '{SET_ASIDE_DAYS} days')
    ORDER BY expires_at LIMIT %s FOR UPDATE SKIP LOCKED
), staged AS (
    DELETE FROM otel_traj.staged s USING expired e
    WHERE (s.organization_id, s.trace_id) = (e.organization_id, e.trace_id)
), keys AS (
    DELETE FROM otel_traj.join_keys k USING expired e
    WHERE (k.organization_id, k.trace_id) = (e.organization_id, e.trace_id)
), forgotten AS (
    DELETE FROM otel_traj.traces t USING expired e
    WHERE (t.organization_id, t.trace_id) = (e.organization_id, e.trace_id) AND e.trajectory_ids = '{{}}'
), closed AS (
    UPDATE otel_traj.traces t SET expires_at = NULL, error = NULL FROM expired e
    WHERE (t.organization_id, t.trace_id) = (e.organization_id, e.trace_id) AND e.trajectory_ids <> '{{}}'
)
SELECT organization_id, trajectory_ids FROM expired
"""


@dataclass(frozen=True)
class Windows:
    """How long after a trace's last span its run turns incomplete, and how long late spans still revise it."""

    idle_s: float
    revision_s: float


@dataclass(frozen=True)
class Loaded:
    """Some traces' rows in the order of their arrival, still packed, and the histories that they name."""

    rows: dict[str, list[Row]]
    histories: dict[bytes, History]

    def observations(self, trace_ids: Iterable[str]) -> list[Observation]:
        return Unpacker(self.histories).unpack(row for trace_id in trace_ids for row in self.rows.get(trace_id, ()))


def stage(
    connection: Connection,
    organization_id: str,
    traces: Mapping[str, list[Observation]],
    windows: Windows,
    limits: Limits | None = None,
    packer: Packer | None = None,
) -> dict[str, bool]:
    """Stage each trace's observations at once. Raises TooDeepError.

    Returns the traces that were not staged: with True if the revision window has closed, with False if it may be full.
    """
    traces = _without_known_exports(connection, organization_id, traces)
    packed = list(map((packer or Packer(organization_id)).pack, traces.values()))
    keys = [(trace_id, key) for trace_id, observations in traces.items() for key in join_keys(observations)]
    parameters = {
        "organization_id": organization_id,
        "trace_ids": list(traces),
        "relevant": [any(map(is_relevant, observations)) for observations in traces.values()],
        "bodies": [row.body for row in packed],
        "named": [row.keys for row in packed],
        "spans": [len(observations) for observations in traces.values()],
        "sizes": [row.size_bytes for row in packed],
        "limited": limits is not None,
        "most_spans": limits.trace_spans if limits else _UNLIMITED,
        # Requests may repeat what is staged. With this margin, a trace near its limit is not compacted for every one.
        "most_bytes": limits.trace_bytes * 5 // 4 if limits else _UNLIMITED,
        "ending": [trace_id for trace_id, observations in traces.items() if any(map(_may_end_a_run, observations))],
        "key_traces": [trace_id for trace_id, _ in keys],
        "keys": [key for _, key in keys],
        "format": FORMAT,
        "idle_s": float(windows.idle_s),
        "revision_s": float(windows.revision_s),
    }
    named = [history for row in packed for history in row.histories]
    with connection.transaction() if named else nullcontext():
        histories.save(connection, named)
        return dict(connection.execute(_STAGE, parameters).fetchall())


def is_relevant(observation: Observation) -> bool:
    return not isinstance(observation, Link) or observation.run_id is not None


def keys_around(connection: Connection, organization_id: str, trace_ids: Collection[str]) -> dict[str, set[str]]:
    """The join keys of these traces and of every trace that is joined to them, directly or not."""
    # The planner takes each range for a large one, and would spend far longer compiling the query than running it.
    connection.execute("SET LOCAL jit = off")
    keys: dict[str, set[str]] = {}
    frontier = set(trace_ids)
    while frontier:
        keys |= {trace_id: set() for trace_id in frontier}
        rows = connection.execute(_KEYS_AND_NEIGHBOURS, (organization_id, list(frontier))).fetchall()
        for trace_id, key, _ in rows:
            keys[trace_id].add(key)
        frontier = {other for *_, others in rows for other in others if other not in keys}
    return keys


def add_keys(connection: Connection, organization_id: str, keys: Collection[tuple[str, str]]) -> None:
    """Adds join keys, given as pairs of a trace's id and a key."""
    connection.execute(_ADD_KEYS, (organization_id, [trace_id for trace_id, _ in keys], [key for _, key in keys]))


def load(connection: Connection, organization_id: str, trace_ids: Collection[str]) -> Loaded:
    """Reads the traces' staged rows. The result is sure to be complete only for traces that the caller has locked."""
    rows: dict[str, list[Row]] = defaultdict(list)
    named: set[bytes] = set()
    for trace_id, row_format, body, keys in connection.execute(_LOAD, (organization_id, list(trace_ids)), binary=True):
        rows[trace_id].append((row_format, body))
        named.update(keys or ())
    return Loaded(rows, histories.load(connection, named))


def replace_rows(connection: Connection, organization_id: str, traces: Mapping[str, list[Observation]]) -> list[int]:
    """Make these observations all that is staged of their traces, which the caller has locked. Returns their sizes."""
    packed = list(map(Packer(organization_id).pack, traces.values()))
    histories.save(connection, [history for row in packed for history in row.histories])
    parameters = {"organization_id": organization_id, "trace_ids": list(traces), "format": FORMAT}
    connection.execute(_REPLACE, parameters | {"bodies": [r.body for r in packed], "named": [r.keys for r in packed]})
    return [row.size_bytes for row in packed]


def find_calls(
    connection: Connection, packer: Packer, wanted: Collection[tuple[str, str]]
) -> dict[tuple[str, str], ModelCall]:
    """The staged calls with these trace and span ids that have their prompts.

    Only the rows say whether a call is there, so one that has been erased or has expired is not found, whatever
    `packer` remembers. That only saves reading its history again.
    """
    calls: dict[tuple[str, str], ModelCall] = {}
    shared: dict[tuple[str, str], Shared] = {}
    missing = set(wanted)
    # A sender refers to its latest calls, so the search starts with each trace's last row.
    before, limit = dict.fromkeys((trace_id for trace_id, _ in missing), _UNLIMITED), 1
    while before:
        parameters = list(before), list(before.values()), packer.organization_id, limit
        rows = connection.execute(_LATEST, parameters, binary=True).fetchall()
        for _, _, row_format, packed in rows:
            body = read_body((row_format, packed))
            for at, (item, indexes) in enumerate(body.observations):
                if type(item) is ModelCall and (key := (item.trace_id, item.span_id)) in missing:
                    if indexes is not None:
                        item.input = inline_prompt(body, indexes)
                    elif at in body.shared:
                        shared[key] = body.shared[at]
                    else:
                        continue
                    calls[key] = item
                    missing.remove(key)
        unfinished = {trace_id for trace_id, _ in missing}
        before, limit = {trace_id: arrival for trace_id, arrival, *_ in rows if trace_id in unfinished}, limit * 8
    unpacker = packer.unpacker(connection, {key for each in shared.values() for key in each.keys})
    for key, each in shared.items():
        unpacker.fill(calls[key], each)
    return {key: call for key, call in calls.items() if call.input is not None}


def expire(connection: Connection, limit: int) -> int:
    """Close the window of up to `limit` traces, and say of how many."""
    rows = connection.execute(_EXPIRE, (limit,)).fetchall()
    closing: dict[str, dict[str, None]] = defaultdict(dict)
    for organization_id, ids in rows:
        closing[organization_id] |= dict.fromkeys(ids)
    for organization_id in sorted(closing):
        ledger.freeze(connection, organization_id, list(closing[organization_id]))
    return len(rows)


def _without_known_exports(
    connection: Connection, organization_id: str, traces: Mapping[str, list[Observation]]
) -> Mapping[str, list[Observation]]:
    """Leaves out the traces that are exports of runs which this store has, or has deleted."""
    exports = {
        trace_id: observations[0].copy_of_id
        for trace_id, observations in traces.items()
        if observations[0].copy_of_id and all(item.copy_of_id or isinstance(item, Evaluation) for item in observations)
    }
    if not exports:
        return traces
    parameters = {"organization_id": organization_id, "trace_ids": list(exports), "ids": list(exports.values())}
    known = {trace_id for (trace_id,) in connection.execute(_COPIES_OF_STORED, parameters)}
    return {trace_id: observations for trace_id, observations in traces.items() if trace_id not in known}


def _may_end_a_run(observation: Observation) -> bool:
    if isinstance(observation, ModelCall) and observation.output and observation.output.tool_calls:
        return False
    return isinstance(observation, Run | Evaluation) or observation.parent_id is None or observation.parent_is_remote
