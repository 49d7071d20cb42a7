"""Pydantic AI, from version 2 of its telemetry on."""

from typing import Any

from msgspec.structs import replace

from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai import modality_of, server_tool_part, with_standard_parts
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import read_link
from otel_traj.document import Media, Message
from otel_traj.observation import ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Span

NAME = "pydantic-ai"
CONTENT_SWITCH = "Agent.instrument_all(InstrumentationSettings(include_content=True))"

_OWN_PARTS = ('"builtin"', '"binary"', '"blob"', '-url"')
_LIMITS = {"request_limit": "max_steps", "tool_calls_limit": "max_steps", "tokens_limit": "max_tokens"}


def read(span: Span, memo: Memo) -> Observation | None:
    if span.scope != "pydantic-ai":
        return None
    attributes = span.attributes
    found: Observation
    if attributes.get(names.OPERATION) == "chat":
        found = _read_call(span, memo)
    elif names.TOOL_NAME in attributes:
        found = _read_tool(span)
    elif attributes.get(names.OPERATION) == "invoke_agent" or "agent_name" in attributes:
        found = _read_run(span, memo)
    else:
        found = genai.read(span, memo) or read_link(span)
    # A sub-agent gets a conversation id of its own.
    found.conversation_id = values.label(attributes.get("pydantic_ai.root_conversation_id")) or found.conversation_id
    return found


def _read_call(span: Span, memo: Memo) -> ModelCall:
    attributes = with_standard_parts(span.attributes, _OWN_PARTS, _standard_part)
    call = genai.read_call(replace(span, attributes=attributes), memo)
    if call.reasoning_tokens is None:
        details = "gen_ai.usage.details.reasoning_tokens", "gen_ai.usage.details.thoughts_tokens"
        call.reasoning_tokens = values.count(values.first(attributes, *details))
    # With content off, the messages still come, as empty shells.
    if call.input and not any(_holds_content(message) for message in call.input):
        call.input = call.output = None
    return call


def _holds_content(message: Message) -> bool:
    if message.role not in ("user", "tool"):
        return False
    return any(not isinstance(part, Media) or part.uri or part.sha256 or part.file_id for part in message.content)


def _standard_part(part: dict[str, Any]) -> dict[str, Any]:
    kind = values.label(part.get("type")) or ""
    if kind and part.get("builtin"):
        return server_tool_part(part)
    if kind.endswith("-url"):
        return {"type": "uri", "modality": kind.removesuffix("-url"), "uri": part.get("url")}
    if kind in ("binary", "blob"):
        mime_type = values.first(part, "mime_type", "media_type")
        return {"modality": modality_of(mime_type), **part, "type": "blob", "mime_type": mime_type}
    return part


def _read_tool(span: Span) -> ToolExecution:
    tool = genai.read_tool(span)
    if tool.arguments is None:
        tool.arguments = values.text(span.attributes.get("tool_arguments"))
    if tool.result is None:
        tool.result = values.text(span.attributes.get("tool_response"))
    return tool


def _read_run(span: Span, memo: Memo) -> Run:
    run = genai.read_run(span)
    run.agent_name = run.agent_name or values.label(span.attributes.get("agent_name"))
    if run.error and (run.error.type or "").endswith("UsageLimitExceeded"):
        run.stop_reason = next((stop for limit, stop in _LIMITS.items() if limit in (run.error.message or "")), None)
    if run.error or run.cancelled:
        run.last_input = _last_prompt(span, memo)
    return run


def _last_prompt(span: Span, memo: Memo) -> list[Message] | None:
    """A failed call's span has no messages, but the agent's has the history that led up to it."""
    history = {names.INPUT_MESSAGES: span.attributes.get("pydantic_ai.all_messages")}
    messages = _read_call(replace(span, attributes=span.attributes | history), memo).input or []
    # A stream that broke off leaves its partial reply at the end.
    return (messages[:-1] if messages and messages[-1].role == "assistant" else messages) or None
