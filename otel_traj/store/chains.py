"""Keeps groups of traces small.

Where prompts and tool-call ids repeat, the join keys of separate runs match, and steady traffic would chain them into
one group that grows for ever. Runs that are over are taken out of such a group, each whole.
"""

import hashlib
from collections.abc import Container

from psycopg import Connection

from otel_traj.assembly import Assembled

LARGE_GROUP_TRACES = 200

# A loop's traces have no other keys than those by which loops are found. Other runs keep those that name them.
_UNLINK = """
DELETE FROM otel_traj.join_keys WHERE organization_id = %s AND trace_id = ANY(%b::text[])
    AND (trace_id = ANY(%b::text[]) OR key ~ '[<>/]') AND left(key, 1) <> '='
"""
_LINK = """
INSERT INTO otel_traj.join_keys (organization_id, trace_id, key) SELECT %s, * FROM unnest(%b::text[], %b::text[])
ON CONFLICT DO NOTHING
"""


def detach_finished(
    connection: Connection, organization_id: str, runs: list[Assembled], busy: Container[str]
) -> set[str]:
    """`runs` are those of one group. Returns the traces that left it.

    A late span brings its run's keys back, as assembly adds any that are missing.
    """
    held = {trace_id for run in runs if not _is_over(run, busy) for trace_id in run.data.metadata.trace_ids}
    finished = [run for run in runs if held.isdisjoint(run.data.metadata.trace_ids)]
    if len(runs) < 2 or not finished:
        return set()
    links = [(trace_id, run) for run in finished for trace_id in run.data.metadata.trace_ids]
    trace_ids = [trace_id for trace_id, _ in links]
    in_loops = [trace_id for trace_id, run in links if run.data.metadata.run_type == "loop"]
    keys = ["=" + hashlib.sha256(run.id.encode()).hexdigest()[:32] for _, run in links]
    connection.execute(_UNLINK, (organization_id, trace_ids, in_loops))
    connection.execute(_LINK, (organization_id, trace_ids, keys))
    return set(trace_ids)


def _is_over(run: Assembled, busy: Container[str]) -> bool:
    metadata = run.data.metadata
    # A paused run may be answered hours later.
    may_go_on = metadata.status == "incomplete" and metadata.run_type != "loop"
    return not may_go_on and not any(trace_id in busy for trace_id in metadata.trace_ids)
