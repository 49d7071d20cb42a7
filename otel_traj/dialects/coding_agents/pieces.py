"""What the coding agents' readers share: a log record's place, as a piece of a run."""

import hashlib
from typing import Any

from otel_traj.dialects import values
from otel_traj.observation import Piece
from otel_traj.otlp import LogRecord

# These tell apart the records of one millisecond. A Collector may add or change other attributes on the way.
_MARKS = (
    "event.sequence",
    "call_id",
    "prompt_id",
    "tool_name",
    "function_name",
    "function_args",
    "role",
    "duration_ms",
)
_TRACE_NS = 60 * 10**9


def digest(*marks: object) -> str:
    """A hash with the length of a trace id."""
    return hashlib.sha256(ascii(marks).encode()).hexdigest()[:32]


def trace_of_session(group: str, record: LogRecord) -> str:
    """For a record that names only its session. A trace for each minute lets that outlast the revision window."""
    return digest(group, record.time_ns // _TRACE_NS)


def log_fields(record: LogRecord, piece: Piece, trace_id: str, conversation_id: Any) -> dict[str, Any]:
    """Keyword arguments for an observation of this record. Its id follows from it, so a resent one counts once."""
    get = record.attributes.get
    duration_ms = min(max(values.number(get("duration_ms")) or 0, 0), record.time_ns / 10**6)
    return {
        "trace_id": trace_id,
        "span_id": digest(piece.kind, record.name, record.time_ns, conversation_id, *map(get, _MARKS))[:16],
        "start_ns": max(record.time_ns - int(duration_ms * 10**6), 0),
        "end_ns": record.time_ns,
        "service": values.label(record.resource.get("service.name")),
        "conversation_id": values.label(conversation_id),
        "user_id": values.label(get("user.id")),
        "part_of": piece,
    }
