"""The trajectory document, defined once. docs/document.md explains it."""

from otel_traj.document.data import (
    SCHEMA_VERSION,
    Data,
    Failure,
    Fidelity,
    Metadata,
    Outcome,
    OutcomeType,
    Status,
    ToolDefinition,
    ToolRun,
    Turn,
)
from otel_traj.document.messages import Function, Media, Message, Other, Part, Reasoning, Role, Text, ToolCall
from otel_traj.document.prompts import prompts
from otel_traj.document.record import (
    DEFAULT_ORGANIZATION,
    Judging,
    Processing,
    Trajectory,
    format_time,
    json_schema,
    read_data,
    trajectory_id,
)

__all__ = [
    "DEFAULT_ORGANIZATION",
    "SCHEMA_VERSION",
    "Data",
    "Failure",
    "Fidelity",
    "Function",
    "Judging",
    "Media",
    "Message",
    "Metadata",
    "Other",
    "Outcome",
    "OutcomeType",
    "Part",
    "Processing",
    "Reasoning",
    "Role",
    "Status",
    "Text",
    "ToolCall",
    "ToolDefinition",
    "ToolRun",
    "Trajectory",
    "Turn",
    "format_time",
    "json_schema",
    "prompts",
    "read_data",
    "trajectory_id",
]
