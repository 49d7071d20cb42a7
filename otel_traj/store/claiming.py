"""Which due traces a round of assembly takes on.

An attempt is committed before it begins, and cleared when it ends. So a trace that kills the process shows, is tried
alone, and in the end is set aside. Choosing also postpones a trace for a moment: until the round has locked it, every
other worker would choose it too, and count an attempt each.
"""

from psycopg import Connection

MAX_ATTEMPTS = 4
NEVER_ENDED = "AssemblyNeverEnded"
POSTPONED_UNTIL = "now() + interval '2 seconds'"

_TRACES_A_ROUND = 100
_BYTES_A_ROUND = 64 * 2**20

# Traces, each by its organisation and id.
Chosen = set[tuple[str, str]]

IS_CHOSEN = "(organization_id, trace_id) IN (SELECT * FROM unnest(%b::text[], %b::text[]))"

_CHOOSE = f"""
WITH due AS (
    SELECT organization_id, trace_id, due_at, attempts, byte_count FROM otel_traj.traces
    WHERE due_at <= now() ORDER BY due_at LIMIT {_TRACES_A_ROUND} FOR UPDATE SKIP LOCKED
), ranked AS (
    SELECT organization_id, trace_id, max(attempts) OVER () AS most_attempts, row_number() OVER queue AS place,
        sum(byte_count) OVER queue AS bytes_so_far
    FROM due WINDOW queue AS (ORDER BY attempts DESC, due_at, trace_id)
)
UPDATE otel_traj.traces t SET attempts = least(t.attempts + 1, {MAX_ATTEMPTS + 1}), due_at = {POSTPONED_UNTIL}
FROM ranked r
WHERE (t.organization_id, t.trace_id) = (r.organization_id, r.trace_id)
    AND (place = 1 OR (most_attempts = 0 AND bytes_so_far <= {_BYTES_A_ROUND}))
RETURNING t.organization_id, t.trace_id, set_config('synchronous_commit', 'off', true)
"""
_FORGIVE = f"""
UPDATE otel_traj.traces SET attempts = attempts - 1, due_at = CASE WHEN due_at > now() THEN now() ELSE due_at END
WHERE (organization_id, trace_id) IN (
    SELECT organization_id, trace_id FROM otel_traj.traces
    WHERE {IS_CHOSEN} AND attempts BETWEEN 1 AND {MAX_ATTEMPTS} ORDER BY trace_id FOR UPDATE
)
"""


def choose(connection: Connection) -> Chosen:
    return {(organization_id, trace_id) for organization_id, trace_id, _ in connection.execute(_CHOOSE)}


def as_parameters(chosen: Chosen) -> tuple[list[str], list[str]]:
    """Those of IS_CHOSEN."""
    return [organization_id for organization_id, _ in chosen], [trace_id for _, trace_id in chosen]


def forgive(connection: Connection, chosen: Chosen) -> None:
    """Take back an attempt that was not made, or failed through no fault of the traces."""
    connection.execute(_FORGIVE, as_parameters(chosen))
