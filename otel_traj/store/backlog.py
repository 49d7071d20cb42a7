"""What is stored, and what still waits to be done."""

from msgspec import Struct
from psycopg import Connection

_SET_ASIDE_SHOWN = 5

_COUNTS = """
WITH assembly AS (
    SELECT count(*), greatest(extract(epoch FROM now() - min(due_at)), 0)::float8 FROM otel_traj.traces
    WHERE organization_id = %(organization_id)s AND changed AND due_at IS NOT NULL
), aside AS (
    SELECT trace_id, error FROM otel_traj.traces WHERE organization_id = %(organization_id)s AND error IS NOT NULL
), stored AS (
    SELECT count(*), count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE status = 'incomplete'),
        count(*) FILTER (WHERE (processing_state <> 'done' OR judge_state = 'pending') AND NOT failed
            AND status IS DISTINCT FROM 'running'),
        count(*) FILTER (WHERE failed),
        count(*) FILTER (WHERE judge_state = 'pending'), count(*) FILTER (WHERE judge_state = 'skipped')
    FROM otel_traj.trajectories,
        LATERAL (SELECT processing_state = 'failed' OR judge_state IS NOT DISTINCT FROM 'failed' AS failed) state
    WHERE organization_id = %(organization_id)s
), reasons AS (
    SELECT DISTINCT ON (judge_state) judge_state, judge_reason FROM otel_traj.trajectories
    WHERE organization_id = %(organization_id)s AND judge_reason IS NOT NULL AND judge_state <> 'failed'
    ORDER BY judge_state, key DESC
)
SELECT stored.*, assembly.*, (SELECT count(*) FROM aside),
    ARRAY(SELECT trace_id || ' (' || error || ')' FROM aside ORDER BY trace_id LIMIT %(shown)s),
    (SELECT coalesce(json_object_agg(judge_state, judge_reason), '{}') FROM reasons)
FROM stored, assembly
"""

# The queues of all organisations. The query reads only waiting rows, so its cost does not grow with the store.
_QUEUES = """
SELECT name, count, greatest(extract(epoch FROM now() - oldest), 0)::float8 FROM (
    SELECT 'assembly', count(*), min(due_at) FROM otel_traj.traces WHERE changed AND due_at IS NOT NULL
    UNION ALL SELECT 'processing', count(*), min(due_at) FROM otel_traj.processing_queue WHERE due_at < 'infinity'
    UNION ALL SELECT 'judge', count(*), min(due_at) FROM otel_traj.judge_queue WHERE due_at < 'infinity'
    UNION ALL SELECT 'parked', count(*), NULL FROM otel_traj.processing_queue WHERE due_at = 'infinity'
    UNION ALL SELECT 'set_aside', count(*), NULL FROM otel_traj.traces WHERE error IS NOT NULL
) AS queue (name, count, oldest)
"""


class Queues(Struct):
    waiting: dict[str, tuple[int, float]]  # By queue: how many, and for how many seconds the oldest has been due.
    parked: int
    set_aside: int


def queues(connection: Connection) -> Queues:
    found = {name: (count, overdue_s) for name, count, overdue_s in connection.execute(_QUEUES)}
    return Queues(parked=found.pop("parked")[0], set_aside=found.pop("set_aside")[0], waiting=found)


class Backlog(Struct):
    """Counts from the database, which hold for all replicas."""

    trajectories: int
    running: int
    incomplete: int
    awaiting_processing: int
    failed_processing: int
    awaiting_judge: int
    skipped_by_judge: int
    traces_awaiting_assembly: int
    assembly_delay_s: float
    traces_set_aside: int
    set_aside_examples: list[str]
    # For each judge state, the latest run's reason. Reasons of failures are left out, since they may quote the run.
    judge_reasons: dict[str, str]


def backlog(connection: Connection, organization_id: str) -> Backlog:
    [row] = connection.execute(_COUNTS, {"organization_id": organization_id, "shown": _SET_ASIDE_SHOWN})
    return Backlog(*row)
