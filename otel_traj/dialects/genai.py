"""The OpenTelemetry GenAI conventions, with otel-traj's own attributes and the parts that producers add."""

from collections.abc import Callable
from typing import Any

from otel_traj.dialects import genai_legacy, mixed_messages, names, values
from otel_traj.dialects.genai_messages import (
    Memo,
    read_instructions,
    read_messages,
    read_tool_definitions,
    with_instructions,
)
from otel_traj.dialects.node import limit_reached, node_fields
from otel_traj.document import Media, Message
from otel_traj.observation import SAW_THE_WIRE, CallDetail, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import LogRecord, Span
from otel_traj.providers.exchange import read_settings
from otel_traj.providers.values import objects

NAME = "genai"
SPAN_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
CONTENT_SWITCH = f"{SPAN_CONTENT}, or =true for instrumentation on the older conventions"

_NAMED_OPERATIONS = ("chat", "text_completion", "generate_content", "execute_tool", "invoke_agent")
_DETAILS = "gen_ai.client.inference.operation.details"
_LOG_NAMES = {_DETAILS, genai_legacy.CHOICE, *genai_legacy.ROLES}
_NOT_SETTINGS = {"model", "previous_response.id", "id", "type", "user", "metadata", "tools", "instructions"}
_SIGNS_OF_A_REPLY = (names.FINISH_REASONS, "gen_ai.usage.completion_tokens", "gen_ai.completion")
_CONTENT = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.SYSTEM_INSTRUCTIONS)
_REFERENCES = [(f"{name}_ref", name) for name in _CONTENT]
# Each count's name, then those that it had before.
_CACHE_READ = (names.CACHE_READ_TOKENS, "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.input_tokens.cached")
_CACHE_WRITE = (
    names.CACHE_WRITE_TOKENS,
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
)
_REASONING = (names.REASONING_TOKENS, "gen_ai.usage.reasoning_tokens")


def read(span: Span, memo: Memo) -> Observation | None:
    # The conventions' span names start with the operation, whose attribute is among the first to be dropped.
    match span.attributes.get(names.OPERATION) or _operation_in_name(span):
        case "chat" | "text_completion" | "generate_content" | "chat.completions":
            return read_any_call(span, memo)
        case "execute_tool":
            return read_tool(span)
        case "invoke_agent" | "invoke_workflow":
            return read_run(span)
        case None if _is_older_call(span.attributes):
            return read_any_call(span, memo)
        case None if names.TOOL_NAME in span.attributes and names.TOOL_CALL_ID in span.attributes:
            return _read_older_tool(span)
    return None


def read_log(record: LogRecord, piece: int, memo: Memo) -> CallDetail | None:
    """`piece` orders the records of one span that have the same time."""
    if record.name not in _LOG_NAMES:
        return None
    get = record.attributes.get
    detail = CallDetail(
        trace_id=record.trace_id,
        span_id=record.span_id,
        start_ns=record.time_ns,
        end_ns=record.time_ns,
        user_id=values.label(get(names.USER_ID)),
    )
    body = genai_legacy.body_of(record.body)
    if record.name == _DETAILS:
        detail.provider = values.label(get(names.PROVIDER))
        detail.response_id = values.label(get(names.RESPONSE_ID))
        detail.settings = _settings(record.attributes)
        read_content(detail, body | record.attributes, memo)
        # The record's settings served only to tell several choices from one reply in pieces. The span's are kept.
        detail.settings = {}
    elif record.name != genai_legacy.CHOICE:
        if messages := genai_legacy.read_prompt_message(record.name, body):
            detail.input, detail.piece = messages, piece
    elif values.count(body.get("index")):
        detail.other_choices = genai_legacy.read_choice(body)
    else:
        detail.output = next(iter(genai_legacy.read_choice(body)), None)
        detail.stop_reason = values.stop_reason(body.get("finish_reason"))
    return detail


def read_any_call(span: Span, memo: Memo) -> ModelCall:
    """A call whose content may be in any generation of the conventions."""
    call = read_call(span, memo)
    if (call.input is None or call.output is None) and span.scope != names.SCOPE:
        genai_legacy.read_prompts(call, span)
        genai_legacy.read_events(call, ((e.name, e.attributes) for e in span.events if e.name in _LOG_NAMES))
    return call


def read_call(span: Span, memo: Memo) -> ModelCall:
    get = span.attributes.get
    call = ModelCall(
        **node_fields(span),
        scope=span.scope,
        span_name=span.name,
        authority=SAW_THE_WIRE if span.scope == names.SCOPE else 0,
        provider=values.label(get(names.PROVIDER) or get("gen_ai.system")),
        request_model=values.label(get(names.REQUEST_MODEL)),
        response_model=values.label(get(names.RESPONSE_MODEL)),
        response_id=values.label(get(names.RESPONSE_ID)),
        previous_response_id=values.label(get(names.PREVIOUS_RESPONSE_ID)),
        carried_over=values.typed(get(names.CARRIED_OVER), list[str]),
        output_items=values.typed(get(names.OUTPUT_ITEMS), dict[str, list[int]]),
        input_is_partial=values.flag(get(names.PARTIAL_INPUT)),
        settings=_settings(span.attributes),
        stop_reason=values.stop_reason(get(names.FINISH_REASONS)),
        input_tokens=values.count(get(names.INPUT_TOKENS, get("gen_ai.usage.prompt_tokens"))),
        output_tokens=values.count(get(names.OUTPUT_TOKENS, get("gen_ai.usage.completion_tokens"))),
        cache_read_tokens=values.count(values.first(span.attributes, *_CACHE_READ)),
        cache_write_tokens=values.count(values.first(span.attributes, *_CACHE_WRITE)),
        reasoning_tokens=values.count(values.first(span.attributes, *_REASONING)),
        prompt_token_ids=values.typed(get(names.PROMPT_TOKEN_IDS), list[int]),
        completion_token_ids=values.typed(get(names.COMPLETION_TOKEN_IDS), list[int]),
        logprobs=values.typed(get(names.LOGPROBS), list[float | None]),
        reply_outline=values.text(get(names.REPLY_OUTLINE)),
        resend_count=values.count(get(names.RESEND_COUNT)) or 0,
        altered=values.flag(get(names.ALTERED)),
        fork_of=values.label(get(names.FORK_OF)),
        replayed=values.flag(get(names.REPLAYED)),
    )
    read_content(call, with_details(span), memo)
    return call


def with_details(span: Span) -> dict[str, Any]:
    """The span's attributes with those of its details events, among which content may be spread."""
    attributes = span.attributes
    for event in span.events:
        if event.name == _DETAILS:
            attributes = event.attributes | attributes
    return attributes


def read_content(call: ModelCall, attributes: dict[str, Any], memo: Memo) -> None:
    """Fill in the messages and tools that `attributes` holds."""
    if given := attributes.get(names.INPUT_MESSAGES):
        call.input = read_messages(given, memo)
        if call.input is None:
            call.gaps.append("unreadable_content")
        elif _is_cut(instructions := attributes.get(names.SYSTEM_INSTRUCTIONS)):
            call.gaps.append("unreadable_content")
            call.input_is_lossy = call.altered = True
        else:
            call.input = with_instructions(call.input, read_instructions(instructions))
            if instructions and call.carried_over is None:
                # By the conventions, these stand apart from the history.
                call.carried_over = []
    if given := attributes.get(names.OUTPUT_MESSAGES):
        _read_output(call, given, attributes, memo)
    if given := attributes.get(names.UNSENT_MESSAGES):
        call.unsent = read_messages(given, memo) or []
    if given := attributes.get(names.TOOL_DEFINITIONS):
        call.tools = read_tool_definitions(given)
    for reference, name in _REFERENCES:
        if reference in attributes and name not in attributes:
            call.gaps.append("uploaded_content")
            break


def read_tool(span: Span) -> ToolExecution:
    get = span.attributes.get
    return ToolExecution(
        **node_fields(span),
        name=values.label(get(names.TOOL_NAME)),
        call_id=values.label(get(names.TOOL_CALL_ID)),
        arguments=values.text(get(names.TOOL_ARGUMENTS)),
        result=values.text(get(names.TOOL_RESULT)),
        result_type=values.label(get(names.TOOL_RESULT_TYPE)),
        inferred=values.flag(get(names.TOOL_INFERRED)),
    )


def read_run(span: Span) -> Run:
    get = span.attributes.get
    run = Run(
        **node_fields(span),
        run_type="workflow" if get(names.OPERATION) == "invoke_workflow" else "agent",
        nested=values.flag(get(names.RUN_NESTED)),
        takes_over=values.flag(get(names.RUN_TAKES_OVER)),
        never_main=values.flag(get(names.RUN_NEVER_MAIN)),
        agent_id=values.label(get(names.AGENT_ID)),
        task=values.text(get(names.TASK)),
        group=values.label(get(names.GROUP)),
        stop_reason=values.stop_reason(get(names.STOP_REASON)),
        tags=values.labels(get(names.TAGS)),
        attributes=values.json_object(get(names.ATTRIBUTES)),
    )
    run.agent_name = run.agent_name or values.label(get(names.WORKFLOW_NAME))
    run.stop_reason = run.stop_reason or limit_reached(run.error)
    run.gaps += values.labels(get(names.GAPS))
    if run.hosted and run.stop_reason:
        run.hosted.part = "end"
    return run


def with_standard_parts(
    attributes: dict[str, Any], signs: tuple[str, ...], standard: Callable[[dict[str, Any]], Any]
) -> dict[str, Any]:
    """The attributes with each part put through `standard`. JSON text that holds none of `signs` is left unparsed."""
    for name in (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES):
        given = attributes.get(name)
        if isinstance(given, str) and not any(sign in given for sign in signs):
            continue
        if messages := values.json_array(given):
            mapped = [{**m, "parts": [standard(part) for part in objects(m.get("parts"))]} for m in objects(messages)]
            attributes = attributes | {name: mapped}
    return attributes


def server_tool_part(part: dict[str, Any]) -> dict[str, Any]:
    """A call or result of a tool that the provider ran itself, so that it doesn't count as one of the agent's."""
    return {"type": f"server_{part['type']}", "value": {key: item for key, item in part.items() if key != "type"}}


def lacks_media(messages: list[Message]) -> bool:
    """Whether the producer left out the data of an image or a file."""
    parts = (part for message in messages for part in message.content)
    return any(isinstance(part, Media) and not (part.uri or part.sha256 or part.file_id) for part in parts)


def modality_of(mime_type: Any) -> str:
    family = (values.label(mime_type) or "").partition("/")[0]
    return family if family in ("image", "audio", "video") else "document" if family else "file"


def _operation_in_name(span: Span) -> str | None:
    operation = span.name.partition(" ")[0]
    is_ours = span.dropped_attributes and operation in _NAMED_OPERATIONS
    return operation if is_ours and any(name.startswith("gen_ai.") for name in span.attributes) else None


def _is_older_call(attributes: dict[str, Any]) -> bool:
    """The first conventions named no operation."""
    return "gen_ai.completion.0.finish_reason" in attributes or (
        names.REQUEST_MODEL in attributes and any(name in attributes for name in _SIGNS_OF_A_REPLY)
    )


def _read_older_tool(span: Span) -> ToolExecution:
    """As Koog writes it: with no operation, and the content under OpenInference's names."""
    tool = read_tool(span)
    tool.arguments = tool.arguments or values.text(span.attributes.get("input.value"))
    tool.result = tool.result or values.text(span.attributes.get("output.value"))
    return tool


def _is_cut(instructions: Any) -> bool:
    return isinstance(instructions, str) and instructions.startswith('[{"') and not values.json_array(instructions)


def _read_output(call: ModelCall, given: Any, attributes: dict[str, Any], memo: Memo) -> None:
    if (messages := read_messages(given, memo)) is None:
        call.gaps.append("unreadable_content")
        return
    found = [message for message in messages if message.role == "assistant"]
    if len(found) == 1 and call.stop_reason:
        call.output = found[0]
        return
    reasons = [values.stop_reason(values.json_object(m).get("finish_reason")) for m in values.json_array(given) or []]
    listed = values.json_array(attributes.get(names.FINISH_REASONS)) or []
    mixed_messages.set_output(
        call, found, each_finished=all(reasons) or len(listed) == len(found) or call.scope == names.SCOPE
    )
    if len(found) > 1 and call.output and call.output.tool_calls and not call.other_choices and "tool_calls" in reasons:
        call.stop_reason = "tool_calls"
    call.stop_reason = call.stop_reason or next(filter(None, reasons), None)


def _settings(attributes: dict[str, Any]) -> dict[str, Any]:
    if names.SETTINGS in attributes:
        return values.json_object(attributes[names.SETTINGS])
    given = {
        name.removeprefix(names.REQUEST_PREFIX): value
        for name, value in attributes.items()
        if names.REQUEST_PREFIX in name
        and name.startswith(names.REQUEST_PREFIX)
        and value != ""
        and name != names.REQUEST_MODEL
    }
    return read_settings(values.json_object(given), _NOT_SETTINGS) if given else {}
