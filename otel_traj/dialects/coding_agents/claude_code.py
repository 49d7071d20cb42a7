"""Claude Code. Its spans have the tree and the tools' output, and its log records the replies and the raw bodies."""

import json
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import names, payloads, values
from otel_traj.dialects.coding_agents.pieces import digest, log_fields, trace_of_session
from otel_traj.dialects.node import node_fields
from otel_traj.document import Failure, Message, Reasoning, Text
from otel_traj.observation import Link, ModelCall, Observation, Piece, PieceKind, Run, ToolExecution
from otel_traj.otlp import LogRecord, Span
from otel_traj.providers import anthropic_messages
from otel_traj.providers.usage import billing
from otel_traj.providers.values import known_sum

NAME = "claude-code"

_HIDDEN = "<REDACTED>"
_MAIN_SOURCES = ("sdk", "repl_main_thread")
_HISTORY = '"messages":'
_LOG_KINDS: dict[str, PieceKind] = {
    "user_prompt": "prompt",
    "api_request_body": "request",
    "api_request": "call",
    "api_error": "call",
    "api_response_body": "reply",
    "assistant_response": "text",
    "tool_decision": "tool",
    "tool_result": "tool",
}
# All that a tool's span keeps of the arguments, by attribute.
_ARGUMENTS = {"full_command": "command", "file_path": "file_path"}


def read_span(span: Span) -> Observation:
    attributes, get = span.attributes, span.attributes.get
    node = node_fields(span)
    # In a sub-agent, gen_ai.conversation.id is the sub-agent's id.
    node["conversation_id"] = values.label(get("session.id")) or node["conversation_id"]
    match span.name:
        case "claude_code.interaction":
            piece = _piece("prompt", attributes, is_span=True)
            return Run(**node, part_of=piece, agent_id=NAME, task=_visible(get("user_prompt")))
        case "claude_code.llm_request":
            call = _call(node | {"part_of": _piece("call", attributes, is_span=True)}, attributes)
            if get("agent_id"):
                call.agent_name = (values.label(get("query_source_safe")) or "").rpartition(".")[2] or None
            call.request_model = values.label(get("model"))
            call.response_model = values.label(get(names.RESPONSE_MODEL))
            call.response_id = values.label(get(names.RESPONSE_ID))
            call.stop_reason = values.stop_reason(get("stop_reason"))
            call.reasoning_tokens = values.count(get(names.REASONING_TOKENS))
            if text := _visible(get("response.model_output")):
                call.output = Message("assistant", [Text(text)])
            return call
        case "claude_code.tool":
            output = next((event.attributes for event in span.events if event.name == "tool.output"), {})
            known = {name: attributes[key] for key, name in _ARGUMENTS.items() if key in attributes}
            return ToolExecution(
                **node,
                part_of=_piece("tool", attributes, is_span=True),
                name=values.label(get("tool_name")),
                call_id=values.label(get("tool_use_id")),
                arguments=values.text(known or None),
                result=values.text(values.first(output, "output", "content", "diff")),
            )
        case "claude_code.tool.execution" if node["error"] and get("tool_use_id"):
            # The tool's own span does not fail with it.
            piece = _piece("tool", attributes, is_span=True)
            return ToolExecution(**node, part_of=piece, call_id=values.label(get("tool_use_id")))
    return Link(**node)


def read_log(record: LogRecord) -> list[Observation]:
    attributes, get = record.attributes, record.attributes.get
    event = record.name.removeprefix("claude_code.")
    if not (kind := _LOG_KINDS.get(event)) or (event == "tool_decision" and get("decision") != "reject"):
        return []
    piece, trace_id = _piece(kind, attributes), record.trace_id
    if not trace_id:
        piece.group = digest(NAME, get("session.id"), get("prompt.id"))
        trace_id = piece.group if get("prompt.id") else trace_of_session(piece.group, record)
    node = log_fields(record, piece, trace_id, get("session.id"))
    # Times are whole milliseconds, and several records may share one.
    node["end_ns"] += (values.count(get("event.sequence")) or 0) % 10**6
    match kind:
        case "prompt":
            return [Run(**node, agent_id=NAME, task=_visible(get("prompt")))]
        case "tool":
            return [_logged_tool(node, attributes)]
        case "call":
            call = _call(node, attributes)
            call.agent_name = values.label(get("agent.name"))
            if event == "api_error":
                call.request_model = values.label(get("model"))
                call.error = Failure(values.label(get("status_code")), values.text(get("error")))
            else:
                call.response_model = values.label(get("model"))
        case "text":
            if not (text := _visible(get("response"))):
                return []
            call = ModelCall(**node, output=Message("assistant", [Text(text)]))
            call.altered = (values.count(get("response_length")) or 0) > len(text.encode("utf-16-le")) // 2
        case _:
            call = ModelCall(**node, response_id=values.label(get("message.id")))
            _read_body(call, attributes, is_request=kind == "request")
    return [call]


def _piece(kind: PieceKind, attributes: dict[str, Any], *, is_span: bool = False) -> Piece:
    source = values.label(values.first(attributes, "query_source", "query_source_safe")) or "sdk"
    thread = values.label(attributes.get("agent_id"))
    is_own = source.startswith(_MAIN_SOURCES)
    is_aside = not is_own and not source.startswith("agent")
    return Piece(
        kind=kind,
        is_span=is_span,
        thread=f"{thread} {source}" if is_aside else thread or (None if is_own else source),
        is_aside=is_aside,
        request_id=values.label(attributes.get("request_id")),
    )


def _call(node: dict[str, Any], attributes: dict[str, Any]) -> ModelCall:
    fresh, read, written, written_for_1h = (
        values.count(attributes.get(f"{name}_tokens"))
        for name in ("input", "cache_read", "cache_creation", "cache_creation_1h")
    )
    return ModelCall(
        **node,
        provider="anthropic",
        input_tokens=None if fresh is None else known_sum(fresh, read, written),
        output_tokens=values.count(attributes.get("output_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
        billing=billing(
            None, cache_write_1h_tokens=written_for_1h, speed="fast" if attributes.get("speed") == "fast" else None
        ),
    )


def _logged_tool(node: dict[str, Any], attributes: dict[str, Any]) -> ToolExecution:
    get = attributes.get
    tool = ToolExecution(
        **node,
        name=values.label(get("tool_name")),
        call_id=values.label(get("tool_use_id")),
        arguments=values.text(get("tool_input")),
    )
    if get("decision") == "reject":
        tool.error = Failure("refused", "The tool call was refused.")
    elif get("success") in (False, "false"):
        tool.error = Failure(values.label(get("error_type")), values.text(get("error")))
    return tool


def _read_body(call: ModelCall, attributes: dict[str, Any], *, is_request: bool) -> None:
    given = values.text(attributes.get("body")) or ""
    if not (body := values.json_object(given)):
        call.gaps.append("uploaded_content" if "body_ref" in attributes else "unreadable_content")
        if is_request and (messages := _history_before_the_cut(given)):
            call.input, call.input_is_lossy = anthropic_messages.read_messages(messages), True
    elif is_request:
        payloads.fill_call(call, anthropic_messages.read_request(body), None)
    else:
        payloads.fill_call(call, None, anthropic_messages.read_reply(body))
    if _HIDDEN in given:
        shown = [*(call.input or []), call.output]
        call.input = call.input and list(map(_without_placeholders, call.input))
        call.output = call.output and _without_placeholders(call.output)
        call.altered = shown != [*(call.input or []), call.output]


def _history_before_the_cut(body: str) -> Any:
    """Bodies are cut at 60 KiB. The messages come first, and are often whole."""
    try:
        return jsontext.valid_json(json.JSONDecoder().raw_decode(body.partition(_HISTORY)[2])[0])
    except (ValueError, RecursionError):
        return None


def _without_placeholders(message: Message) -> Message:
    """Claude Code never exports the text of reasoning."""
    parts = [replace(p, text="") if isinstance(p, Reasoning) and p.text == _HIDDEN else p for p in message.content]
    return replace(message, content=parts)


def _visible(value: Any) -> str | None:
    return None if value == _HIDDEN else values.text(value)
