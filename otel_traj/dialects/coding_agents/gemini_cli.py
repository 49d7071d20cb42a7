"""Gemini CLI. Each call is a trace of its own, and the id of the user's prompt is what they have in common.

Its spans have the instructions and the tools. They cut messages at 10,000 characters, and its log records do not.
"""

import re
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import names, payloads, values
from otel_traj.dialects.coding_agents.pieces import digest, log_fields
from otel_traj.dialects.node import node_fields
from otel_traj.document import Failure, Message, Text
from otel_traj.observation import Link, ModelCall, Observation, Piece, PieceKind, Run, ToolExecution
from otel_traj.otlp import LogRecord, Span
from otel_traj.providers import gemini
from otel_traj.providers.values import known_sum, mapping

NAME = "gemini-cli"

# A sub-agent's prompt id is its own id and the number of its turn.
_SUB_AGENT = re.compile(r"(.*[^#])#\d+")
_LOG_KINDS: dict[str, PieceKind] = {
    "gemini_cli.user_prompt": "prompt",
    "gemini_cli.api_request": "request",
    "gemini_cli.api_response": "call",
    "gemini_cli.api_error": "call",
    "gemini_cli.tool_call": "tool",
}


def read_span(span: Span) -> Observation:
    get = span.attributes.get
    node = node_fields(span)
    # Every span has the product's name there, in a sub-agent too.
    node["agent_name"] = None
    match get(names.OPERATION):
        case "llm_call":
            tools = gemini.read_tools(values.json_array(get(names.TOOL_DEFINITIONS)))
            is_aside = get(names.TOOL_DEFINITIONS) == "[]"
            piece = _piece("call", node["conversation_id"], get("gen_ai.prompt.name"), "aside" if is_aside else None)
            call = ModelCall(**node, part_of=replace(piece, is_span=True), provider="gcp.gemini", tools=tools or None)
            _read_traced_call(call, span.attributes)
            return call
        case "tool_call":
            request = values.json_object(get(names.INPUT_MESSAGES))
            outcome = values.json_object(get(names.OUTPUT_MESSAGES))
            response = mapping(outcome.get("response"))
            piece = _piece("tool", node["conversation_id"], request.get("prompt_id"))
            tool = ToolExecution(**node, part_of=replace(piece, is_span=True), name=values.label(get(names.TOOL_NAME)))
            tool.call_id = _wire_id(values.label(get("gen_ai.tool.call_id")), tool.name)
            tool.arguments = values.text(request.get("args"))
            if results := gemini.read_messages([{"role": "user", "parts": response.get("responseParts")}]):
                tool.result = results[0].text if results[0].role == "tool" else None
            if outcome.get("status") in ("error", "cancelled"):
                tool.error = tool.error or Failure(values.label(response.get("errorType") or outcome["status"]))
            return tool
    return Link(**node)


def read_log(record: LogRecord) -> list[Observation]:
    if not (kind := _LOG_KINDS.get(record.name)):
        return []
    get = record.attributes.get
    session = values.label(get("session.id") or record.resource.get("session.id"))
    role = values.label(get("role")) or ""
    piece = _piece(kind, session, get("prompt_id"), role if role.startswith("utility") else None)
    if not (piece.group or record.trace_id):
        return []
    # A trace for each, as with the spans: a later process may use the prompt id again, after the first trace closed.
    node = log_fields(record, piece, record.trace_id or digest(piece.group, record.time_ns), session)
    if kind == "prompt":
        return [Run(**node, agent_id=NAME, task=values.text(get("prompt")))]
    error = Failure(values.label(get("error_type") or get("error.type")), values.text(get("error")))
    if kind == "tool":
        name, failed = values.label(get("function_name")), get("success") is False
        arguments = values.text(values.json_object(get("function_args")) or None)
        return [ToolExecution(**node, name=name, arguments=arguments, error=error if failed else None)]
    call, model = ModelCall(**node, provider="gcp.gemini", may_be_resent=True), values.label(get("model"))
    if kind == "request":
        call.request_model = model
        call.input = gemini.read_messages(values.json_array(get("request_text"))) or None
        # Only the span has the instructions.
        call.gaps = ["no_input"] if call.input else []
    elif record.name == "gemini_cli.api_error":
        call.request_model, call.error = model, error
    else:
        call.response_model = model
        call.input_tokens = values.count(get("input_token_count"))
        call.reasoning_tokens = values.count(get("thoughts_token_count"))
        call.output_tokens = known_sum(values.count(get("output_token_count")), call.reasoning_tokens)
        call.cache_read_tokens = values.count(get("cached_content_token_count"))
        call.stop_reason = values.stop_reason(get("finish_reasons"))
        _read_reply(call, jsontext.parsed(get("response_text")))
    return [call]


def _piece(kind: PieceKind, session: str | None, prompt_id: Any, aside: str | None = None) -> Piece:
    prompt = values.label(prompt_id)
    sub_agent = _SUB_AGENT.fullmatch(prompt or "")
    thread = sub_agent[1] if sub_agent else None
    return Piece(
        kind=kind,
        group=digest(NAME, session, prompt) if prompt and not sub_agent else None,
        thread=f"{thread} {aside}" if aside else thread,
        is_aside=bool(aside),
    )


def _read_traced_call(call: ModelCall, attributes: dict[str, Any]) -> None:
    get = attributes.get
    call.may_be_resent = True
    call.request_model = values.label(get(names.REQUEST_MODEL))
    call.input_tokens, call.output_tokens = (
        values.count(get(names.INPUT_TOKENS)),
        values.count(get(names.OUTPUT_TOKENS)),
    )
    instructions = values.text(get(names.SYSTEM_INSTRUCTIONS)) or ""
    # The instructions are JSON: a string, or Gemini's content.
    given = (values.json_array(f"[{instructions}]") or [None])[0]
    said = [Text(given)] if isinstance(given, str) else [p for m in gemini.read_messages(given) for p in m.content]
    messages = gemini.read_messages(values.json_array(get(names.INPUT_MESSAGES)))
    call.input = ([Message("system", list(said))] if said else []) + messages or None
    if not messages:
        call.input_is_lossy = True
        call.gaps.append("unreadable_content" if get(names.INPUT_MESSAGES) else "no_input")
    output = jsontext.parsed(get(names.OUTPUT_MESSAGES))
    if isinstance(output, list | dict):
        contents = output if isinstance(output, list) else [output]
        _read_reply(call, [{"candidates": [{"content": content}]} for content in contents])
    elif output:
        call.gaps.append("unreadable_content")


def _read_reply(call: ModelCall, body: Any) -> None:
    """`body` is a reply, or a stream's chunks."""
    if not body or not isinstance(body, list | dict):
        return
    payloads.fill_call(call, None, gemini.read_stream(body if isinstance(body, list) else [body]))
    if call.output:
        asked = [replace(each, id=_wire_id(each.id, each.function.name)) for each in call.output.tool_calls]
        call.output = replace(call.output, tool_calls=asked)


def _wire_id(call_id: str | None, name: str | None) -> str | None:
    """Gemini CLI puts the tool's name before a call's id, and takes it off for the model."""
    return call_id and call_id.removeprefix(f"{name}__")
