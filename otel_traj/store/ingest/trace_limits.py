"""Staging for a trace that has reached its limits. Repeats are cleared out first, so that they cost no real span."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from psycopg import Connection

from otel_traj.observation import Evaluation, Observation, Run
from otel_traj.store.ingest import staging
from otel_traj.store.limits import Limits

# A run's own span and its rewards come last, so a full trace keeps this much room for them.
_RESERVED_SPANS = 1000
_VERSIONS_COMPARED = 8

_ONE = "organization_id = %(organization_id)s AND trace_id = %(trace_id)s"
_LOCK = f"SELECT expires_at IS NULL, is_full, span_count, byte_count FROM otel_traj.traces WHERE {_ONE} FOR UPDATE"
_COUNT = f"UPDATE otel_traj.traces SET span_count = %(spans)s, byte_count = %(bytes)s WHERE {_ONE}"
# Its runs are assembled again, to say that spans are missing.
_MARK_FULL = f"""
UPDATE otel_traj.traces SET is_full = true, changed = true, due_at = CASE WHEN relevant THEN now() END WHERE {_ONE}
"""


class Fitted(NamedTuple):
    is_closed: bool = False
    dropped: int = 0


def stage_what_fits(
    connection: Connection, organization_id: str, incoming: list[Observation], windows: staging.Windows, limits: Limits
) -> Fitted:
    """Stages as many of one trace's observations as its limits allow. Call it in a transaction."""
    trace_id = incoming[0].trace_id
    trace = {"organization_id": organization_id, "trace_id": trace_id}
    is_closed, is_full, spans, size = connection.execute(_LOCK, trace).fetchone() or (False, False, 0, 0)
    if is_closed:
        return Fitted(is_closed=True)
    if not is_full:
        seen = _Seen()
        if known := seen.new_among(staging.load(connection, organization_id, [trace_id]).observations([trace_id])):
            spans, [size] = len(known), staging.replace_rows(connection, organization_id, {trace_id: known})
            connection.execute(_COUNT, trace | {"spans": spans, "bytes": size})
        incoming = seen.new_among(incoming)
    room = 0 if is_full or size >= limits.trace_bytes else max(limits.trace_spans - spans, 0)
    reserve = max(limits.trace_spans + _RESERVED_SPANS - spans - room, 0) if size < 2 * limits.trace_bytes else 0
    kept = incoming[:room] + [item for item in incoming[room:] if isinstance(item, Run | Evaluation)][:reserve]
    if kept:
        staging.stage(connection, organization_id, {trace_id: kept}, windows)
    if len(incoming) > len(kept) and not is_full:
        connection.execute(_MARK_FULL, trace)
    return Fitted(dropped=len(incoming) - len(kept))


class _Seen:
    def __init__(self) -> None:
        self._versions: dict[tuple[str, int, int], list[Observation]] = defaultdict(list)

    def new_among(self, observations: Iterable[Observation]) -> list[Observation]:
        new = []
        for item in observations:
            versions = self._versions[item.span_id, item.start_ns, item.end_ns]
            if item not in versions[-_VERSIONS_COMPARED:]:
                versions.append(item)
                new.append(item)
        return new
