"""Strands Agents: content blocks in span events, or with its opt-in the GenAI conventions' parts."""

from typing import Any

from msgspec.structs import replace

from otel_traj.dialects import genai, genai_writer, names, values
from otel_traj.dialects.genai import lacks_media, with_standard_parts
from otel_traj.dialects.genai_messages import Memo, read_instructions, with_instructions
from otel_traj.dialects.node import read_link
from otel_traj.document import Failure, Message
from otel_traj.observation import ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Span
from otel_traj.providers import bedrock_converse
from otel_traj.providers.values import objects

NAME = "strands"
CONTENT_SWITCH = "OTEL_SEMCONV_STABILITY_OPT_IN without gen_ai_unredacted_attributes"

_FRAMEWORK = "strands-agents"
_REDACTED = "[REDACTED]"
# Stands for bytes, and for anything else that JSON can't hold.
_REPLACED = "<replaced>"
# The SDK's default. Beyond it a span loses its oldest events, which are the start of the prompt.
_EVENT_LIMIT = 128
_CHOICE = "gen_ai.choice"
_ROLES = {
    "gen_ai.system.message": "system",
    "gen_ai.user.message": "user",
    "gen_ai.assistant.message": "assistant",
    "gen_ai.tool.message": "user",
}
_OWN_PARTS = tuple(f'"{kind}"' for kind in (*bedrock_converse.MEDIA, "json", "cachePoint", "reasoningContent"))


def read(span: Span, memo: Memo) -> Observation | None:
    get = span.attributes.get
    if span.scope != "strands.telemetry.tracer" and get("gen_ai.system", get(names.PROVIDER)) != _FRAMEWORK:
        return None
    attributes = {name: value for name, value in genai.with_details(span).items() if value != _REDACTED}
    found: Observation
    match get(names.OPERATION):
        case "chat":
            found = _read_call(span, attributes, memo)
        case "execute_tool":
            found = _read_tool(span, attributes)
        case "invoke_agent":
            found = _read_run(span, attributes)
        case "invoke_swarm" | "invoke_graph":
            found = replace(genai.read_run(span), run_type="workflow")
        case _:
            found = read_link(span)
    found.cancelled |= "strands.cancellation.type" in attributes
    return found


def _read_call(span: Span, attributes: dict[str, Any], memo: Memo) -> ModelCall:
    attributes = with_standard_parts(attributes, _OWN_PARTS, _standard_part)
    instructions = attributes.pop(names.SYSTEM_INSTRUCTIONS, None)
    call = genai.read_call(replace(span, attributes=attributes, events=[]), memo)
    if call.error:
        call.error = read_link(span).error
    if call.input and (parts := values.json_array(instructions)):
        call.input = with_instructions(call.input, read_instructions([_standard_part(p) for p in objects(parts)]))
    elif call.input and genai.with_details(span).get(names.SYSTEM_INSTRUCTIONS):
        call.input_is_lossy = True
    _read_events(call, span, memo)
    if call.provider == _FRAMEWORK:
        call.provider = None
    # Strands starts its counts at 0, whether or not the provider reports any.
    if not call.input_tokens and not call.output_tokens:
        call.input_tokens = call.output_tokens = None
    if call.cache_write_tokens is None:
        call.cache_write_tokens = values.count(attributes.get("gen_ai.usage.cache_write_input_tokens"))
    call.altered |= call.input_is_lossy or lacks_media(call.input or [])
    return call


def _read_events(call: ModelCall, span: Span, memo: Memo) -> None:
    given = [(_ROLES[e.name], e.attributes.get("content")) for e in span.events if e.name in _ROLES]
    read = [_read_blocks(call, role, content, memo) for role, content in given]
    messages = [message for found in read for message in found or []]
    if any(message.role == "user" for message in messages) or (messages and None not in read):
        call.input, call.input_is_lossy = messages, None in read
    if len(span.events) >= _EVENT_LIMIT and given and given[0][0] != "system":
        call.input_is_lossy = True
        call.gaps.append("dropped_attributes")
    if choice := _event(span, _CHOICE):
        call.stop_reason = call.stop_reason or values.stop_reason(choice.get("finish_reason"))
        call.output = next(iter(_read_blocks(call, "assistant", choice.get("message"), memo) or []), None)


def _read_blocks(call: ModelCall, role: str, content: Any, memo: Memo) -> list[Message] | None:
    if not isinstance(content, str) or content == _REDACTED:
        return None
    key = f"{NAME} {role} {content}".encode(errors="replace")
    if key not in memo:
        if (blocks := values.json_array(content)) is None:
            call.gaps.append("unreadable_content")
            return None
        memo[key] = bedrock_converse.read_message({"role": role, "content": _as_converse(blocks)})
    return memo[key]


def _as_converse(blocks: Any) -> list[dict[str, Any]]:
    """Strands' content blocks are Bedrock's, but for a reply's reasoning, injected text and omitted bytes."""
    converted = []
    for block in objects(blocks):
        match block:
            case {"type": "reasoning", "text": words}:
                converted.append({"reasoningContent": {"reasoningText": {"text": words}}})
            case {"injected": {"text": words}}:
                converted.append({"text": words})
            case {"toolResult": {"content": content} as result}:
                converted.append({"toolResult": result | {"content": _as_converse(content)}})
            case _:
                converted.append({kind: _without_replaced(fields) for kind, fields in block.items()})
    return converted


def _without_replaced(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    if values.json_object(fields.get("source")).get("bytes") == _REPLACED:
        return fields | {"source": None}
    return fields | {"redactedContent": None} if fields.get("redactedContent") == _REPLACED else fields


def _as_parts(blocks: Any) -> list[dict[str, Any]]:
    """As parts of the GenAI conventions."""
    return [genai_writer.message_part(part) for part in bedrock_converse.read_content(_as_converse(blocks))]


def _standard_part(part: dict[str, Any]) -> dict[str, Any]:
    """Blocks that the conventions have no part for come as `{type, content}`. Some hold nothing to keep."""
    kind = values.label(part.get("type")) or ""
    if kind == "tool_call_response":
        return part | {"response": _as_parts(part.get("response")) or None}
    if kind in ("", "text", "reasoning", "tool_call"):
        return part
    return next(iter(_as_parts({kind: part.get("content", part)})), {"type": "text", "content": ""})


def _read_tool(span: Span, attributes: dict[str, Any]) -> ToolExecution:
    tool = genai.read_tool(replace(span, attributes=attributes))
    arguments = _event(span, "gen_ai.tool.message").get("content")
    if tool.arguments is None and arguments != _REDACTED:
        tool.arguments = values.text(arguments)
    blocks = values.json_array(tool.result or _event(span, _CHOICE).get("message"))
    if blocks is None and (parts := objects(_output(attributes).get("parts"))):
        blocks = parts[0].get("response")
    tool.result = None if blocks is None else Message("tool", bedrock_converse.read_content(_as_converse(blocks))).text
    if tool.error is None and attributes.get("gen_ai.tool.status") == "error":
        tool.error = Failure(None, tool.result)
    return tool


def _read_run(span: Span, attributes: dict[str, Any]) -> Run:
    run = genai.read_run(span)
    ending = _event(span, _CHOICE) or _output(attributes)
    run.stop_reason = run.stop_reason or values.stop_reason(ending.get("finish_reason"))
    run.cancelled |= run.stop_reason == "cancelled"
    return run


def _event(span: Span, name: str) -> dict[str, Any]:
    return next((event.attributes for event in span.events if event.name == name), {})


def _output(attributes: dict[str, Any]) -> dict[str, Any]:
    return next(iter(objects(values.json_array(attributes.get(names.OUTPUT_MESSAGES)))), {})
