"""Google's Agent Development Kit: the GenAI conventions, or Gemini's own shapes in its older telemetry."""

from typing import Any

from msgspec.structs import replace

from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai import lacks_media, modality_of, with_standard_parts
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import node_fields, read_link
from otel_traj.document import Failure, Message
from otel_traj.observation import CallDetail, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import LogRecord, Span
from otel_traj.providers import gemini

NAME = "google-adk"
CONTENT_SWITCH = genai.SPAN_CONTENT

_SCOPE = "gcp.vertex.agent"
_EVENT_ID = "gcp.vertex.agent.event_id"
_REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
# What ADK writes in place of a value that it hides or doesn't have.
_ABSENT = ("{}", "<elided>", "<not specified>", "<not serializable>", '{"result": "<not specified>"}')
_NOT_SETTINGS = ("http_options", "labels")
_OWN_PARTS = ('"blob"', '"file_data"')


def read(span: Span, memo: Memo) -> Observation | None:
    if span.scope != _SCOPE and _EVENT_ID not in span.attributes:
        return None
    operation = span.attributes.get(names.OPERATION)
    if operation == "execute_tool":
        # Parallel calls get one more span, for their results together.
        return read_link(span) if span.attributes.get(names.TOOL_NAME) == "(merged tools)" else _read_tool(span)
    if operation == "generate_content" or span.name == "call_llm":
        return _read_call(span, memo)
    if span.name.partition(" ")[0] == "invocation":
        return Run(**node_fields(span), run_type="workflow")
    if span.name.startswith("agent_run ["):
        return replace(genai.read_run(span), agent_name=values.label(span.name.removeprefix("agent_run [")[:-1]))
    if operation == "invoke_workflow":
        # It is named after the root agent, which may be a pipeline that calls no model itself.
        run = genai.read_run(span)
        return replace(run, agent_id=run.agent_id or run.agent_name)
    return genai.read(span, memo) or read_link(span)


def read_log(record: LogRecord, piece: int, memo: Memo) -> CallDetail | None:
    """None if the record is not one of ADK's about a model call."""
    if record.scope != _SCOPE:
        return None
    if record.name not in ("gen_ai.system.message", "gen_ai.user.message", "gen_ai.choice"):
        attributes = with_standard_parts(record.attributes, _OWN_PARTS, _standard_part)
        if detail := genai.read_log(replace(record, attributes=attributes), piece, memo):
            _tidy(detail)
        return detail
    detail = CallDetail(
        trace_id=record.trace_id, span_id=record.span_id, start_ns=record.time_ns, end_ns=record.time_ns
    )
    detail.user_id = values.label(record.attributes.get(names.USER_ID))
    body = values.json_object(record.body)
    if not (content := body.get("content")) or content in _ABSENT:
        return detail
    if record.name != "gen_ai.choice":
        # Messages of every role come as `gen_ai.user.message`.
        field = "contents" if record.name == "gen_ai.user.message" else "system_instruction"
        detail.input, detail.piece = gemini.read_request({field: content}).messages, piece
    elif body.get("finish_reason"):
        # One without a reason is a chunk of a stream.
        detail.output = gemini.read_reply({"candidates": [body]}).choices[0]
    return detail


def _read_call(span: Span, memo: Memo) -> ModelCall:
    attributes = with_standard_parts(span.attributes, _OWN_PARTS, _standard_part)
    call = genai.read_call(replace(span, attributes=attributes), memo)
    call.conversation_id = call.conversation_id or values.label(attributes.get("gcp.vertex.agent.session_id"))
    # Older releases say `gemini` whatever the model.
    if call.provider == _SCOPE or (call.provider == "gemini" and "gem" not in (call.request_model or "")):
        call.provider = None
    # With content off, or on log records, the span lists the tools without their parameters.
    if call.tools and not call.input and all(tool.parameters is None for tool in call.tools):
        call.tools = None
    if body := _read_body(call, attributes.get(_REQUEST)):
        _read_request(call, body)
    if body := _read_body(call, attributes.get(_RESPONSE)):
        _read_response(call, body)
    _tidy(call)
    return call


def _read_body(call: ModelCall, given: Any) -> dict[str, Any]:
    body = values.json_object(given)
    if given and not body and given != "{}":
        call.gaps.append("unreadable_content")
    return body


def _read_request(call: ModelCall, body: dict[str, Any]) -> None:
    config = {key: item for key, item in values.json_object(body.get("config")).items() if key not in _NOT_SETTINGS}
    request = gemini.read_request({**config, "contents": body.get("contents")})
    call.input, call.tools, call.settings = request.messages, request.tools, request.settings
    call.request_model = call.request_model or values.label(body.get("model"))


def _read_response(call: ModelCall, body: dict[str, Any]) -> None:
    reply = gemini.read_reply({**body, "candidates": [body]})
    if body.get("content"):
        call.output = reply.choices[0]
    elif code := values.label(body.get("error_code")):
        call.error = call.error or Failure(code, values.text(body.get("error_message")))
    call.response_model = call.response_model or reply.model
    call.stop_reason = call.stop_reason or values.stop_reason(reply.finish_reasons)
    if (usage := reply.usage).input_tokens is not None:
        call.input_tokens, call.output_tokens = usage.input_tokens, usage.output_tokens
        call.cache_read_tokens, call.reasoning_tokens = usage.cache_read_tokens, usage.reasoning_tokens
        call.billing = usage.billing


def _standard_part(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") not in ("blob", "file_data"):
        return part
    data = None if part.get("data") in _ABSENT else part.get("data")
    return {"modality": modality_of(part.get("mime_type")), "content": data, **part, "type": "blob"}


def _tidy(call: ModelCall) -> None:
    if call.input:
        call.input = _without_made_up_ids(call.input)
        call.altered |= lacks_media(call.input)
    if call.output:
        [call.output] = _without_made_up_ids([call.output])
        # Gemini stops for a tool as it does at the end of its turn.
        if call.output.tool_calls and call.stop_reason == "end_turn":
            call.stop_reason = "tool_calls"


def _without_made_up_ids(messages: list[Message]) -> list[Message]:
    """For a missing id ADK writes the tool's name and the part's position, which call and result don't share."""
    unnumbered: set[str] = set()
    kept = []
    for message in messages:
        made_up = [call for call in message.tool_calls if _name_in(call.id) == call.function.name]
        name = _name_in(message.tool_call_id)
        if made_up:
            unnumbered |= {call.function.name for call in made_up}
            calls = [replace(call, id=None) if call in made_up else call for call in message.tool_calls]
            kept.append(replace(message, tool_calls=calls))
        else:
            kept.append(replace(message, tool_call_id=None, name=name) if name in unnumbered else message)
    return kept


def _name_in(call_id: str | None) -> str | None:
    name, _, position = (call_id or "").rpartition("_")
    return name if position.isdigit() else None


def _read_tool(span: Span) -> ToolExecution:
    get = span.attributes.get
    tool = genai.read_tool(span)
    arguments, result = get("gcp.vertex.agent.tool_call_args"), get("gcp.vertex.agent.tool_response")
    if tool.arguments is None and arguments not in _ABSENT:
        tool.arguments = values.text(arguments)
    if tool.result is None and result not in _ABSENT:
        tool.result = values.text(result)
    if tool.call_id in _ABSENT:
        tool.call_id = None
    # The status repeats the error's type, which is not what the tool said.
    if tool.error and tool.error.message == tool.error.type:
        tool.error = Failure(tool.error.type, None)
    return tool
