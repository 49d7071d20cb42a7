"""Codex. Its log records have the prompts, the usage and the tools, but nothing that the model said."""

from otel_traj.dialects import values
from otel_traj.dialects.coding_agents.pieces import digest, log_fields, trace_of_session
from otel_traj.document import Failure
from otel_traj.observation import ModelCall, Observation, Piece, PieceKind, Run, ToolExecution
from otel_traj.otlp import LogRecord

NAME = "codex"
# Of its spans, which only time its own code.
SCOPE_PREFIX = "codex"


def event_of(record: LogRecord) -> str | None:
    """The record's own name is a line of Codex's source."""
    name = record.attributes.get("event.name")
    return name.removeprefix("codex.") if isinstance(name, str) and name.startswith("codex.") else None


def read_log(record: LogRecord) -> list[Observation]:
    get = record.attributes.get
    if not (session := values.label(get("conversation.id"))) or not (kind := _kind(record)):
        return []
    group = digest(NAME, session)
    node = log_fields(record, Piece(kind=kind, group=group), trace_of_session(group, record), session)
    if kind == "prompt":
        return [Run(**node, agent_id=NAME, task=None if get("prompt") == "[REDACTED]" else values.text(get("prompt")))]
    if kind == "tool":
        tool = ToolExecution(
            **node,
            name=values.label(get("tool_name")),
            call_id=values.label(get("call_id")),
            arguments=values.text(get("arguments")),
            result=values.text(get("output")),
            error=Failure() if get("success") in (False, "false") else None,
            gaps=["altered_content"] if values.flag(get("output_truncated")) else [],
        )
        return [tool]
    call = ModelCall(
        **node,
        may_be_resent=True,
        request_model=values.label(get("model")),
        error=_failure(record),
        input_tokens=values.count(get("input_token_count")),
        output_tokens=values.count(get("output_token_count")),
        cache_read_tokens=values.count(get("cached_token_count")),
        cache_write_tokens=values.count(get("cache_write_token_count")),
        reasoning_tokens=values.count(get("reasoning_token_count")),
    )
    return [call]


def _kind(record: LogRecord) -> PieceKind | None:
    get = record.attributes.get
    match event_of(record):
        case "user_prompt":
            return "prompt"
        case "tool_result":
            return "tool"
        case "api_request" | "websocket_request" if get("endpoint", "/responses") == "/responses":
            return "call" if _failure(record) else "request"
        # A request that only warms the connection up gives no tokens.
        case "sse_event" if get("event.kind") == "response.completed":
            return "call" if values.count(get("output_token_count")) or _failure(record) else None
    return None


def _failure(record: LogRecord) -> Failure | None:
    status, message = (
        values.count(record.attributes.get("http.response.status_code")),
        record.attributes.get("error.message"),
    )
    is_refused = status is not None and status >= 400
    return Failure(str(status) if is_refused else None, values.text(message)) if is_refused or message else None
