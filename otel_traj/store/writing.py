"""Writes a round's assembled runs, and queues the finished ones for processing, in one statement."""

from typing import Any

from psycopg import Connection

from otel_traj import jsontext
from otel_traj.store.columns import DATA_COLUMNS

# These travel as one JSON array, which costs far less on both sides than a parameter for each value.
_KEPT = {"id": "text", "tags": "text[]", "reward": "float8", "reward_score": "float8"}
_REVISED = {
    "agent_id": "text",
    "task": "text",
    "created_at": "timestamptz",
    "run_tags": "text[]",
    "responses": "bigint[]",
    "cost_usd": "float8",
    **DATA_COLUMNS,
}
_PLAIN = _KEPT | _REVISED
_BINARY = ("digest", "packed_data", "model_calls", "tool_calls")

# Follows a WITH that names the rows `written`.
QUEUE_WRITTEN = """
INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
SELECT key, revision FROM written WHERE status IS DISTINCT FROM 'running'
ON CONFLICT (trajectory_key) DO UPDATE SET revision = excluded.revision, due_at = now(), attempts = 0
"""

_WRITE = f"""
WITH written AS (
    INSERT INTO otel_traj.trajectories AS t (organization_id, {", ".join([*_PLAIN, *_BINARY])})
    SELECT %s, * FROM ROWS FROM (
        json_to_recordset(%b::text::json) AS ({", ".join(f"{name} {kind}" for name, kind in _PLAIN.items())}),
        {", ".join(["unnest(%b::bytea[])"] * len(_BINARY))}
    )
    ON CONFLICT (organization_id, id) DO UPDATE SET data = NULL,
        {", ".join(f"{name} = excluded.{name}" for name in [*_REVISED, *_BINARY])},
        tags = t.tags || ARRAY(SELECT tag FROM unnest(excluded.run_tags) tag WHERE tag <> ALL(t.tags || t.run_tags)),
        revision = t.revision + 1, updated_at = now(), processing_state = 'pending', processing_error = NULL
    RETURNING key, revision, status
){QUEUE_WRITTEN}"""


def write_assembled(connection: Connection, organization_id: str, rows: list[dict[str, Any]]) -> None:
    if rows := list({row["id"]: row for row in rows}.values()):
        plain = jsontext.dumps([{name: row[name] for name in _PLAIN} for row in rows]).decode()
        connection.execute(_WRITE, (organization_id, plain, *([row[name] for row in rows] for name in _BINARY)))
