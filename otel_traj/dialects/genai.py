"""The current OpenTelemetry GenAI conventions, with otel-traj's own attributes."""

from typing import Any

import msgspec

from otel_traj.dialects import names, values
from otel_traj.dialects.genai_messages import (
    Memo,
    read_instructions,
    read_messages,
    read_tool_definitions,
    with_instructions,
)
from otel_traj.dialects.node import limit_reached, node_fields
from otel_traj.observation import SAW_THE_WIRE, CallDetail, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import LogRecord, Span

NAME = "genai"
CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"

_DETAILS = "gen_ai.client.inference.operation.details"
_SETTINGS_READ_ELSEWHERE = {names.REQUEST_MODEL, names.PREVIOUS_RESPONSE_ID}


def read(span: Span, memo: Memo) -> Observation | None:
    match span.attributes.get(names.OPERATION):
        case "chat" | "text_completion" | "generate_content":
            return read_call(span, memo)
        case "execute_tool":
            return read_tool(span)
        case "invoke_agent" | "invoke_workflow":
            return read_run(span)
    return None


def read_log(record: LogRecord, piece: int, memo: Memo) -> CallDetail | None:
    """`piece` orders the records of one span that have the same time."""
    if record.name != _DETAILS:
        return None
    detail = CallDetail(
        trace_id=record.trace_id, span_id=record.span_id, start_ns=record.time_ns, end_ns=record.time_ns
    )
    detail.user_id = values.label(record.attributes.get(names.USER_ID))
    read_content(detail, record.attributes, memo)
    return detail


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
        settings=_settings(span.attributes),
        stop_reason=values.stop_reason(get(names.FINISH_REASONS)),
        input_tokens=values.count(get(names.INPUT_TOKENS, get("gen_ai.usage.prompt_tokens"))),
        output_tokens=values.count(get(names.OUTPUT_TOKENS, get("gen_ai.usage.completion_tokens"))),
        cache_read_tokens=values.count(get(names.CACHE_READ_TOKENS)),
        cache_write_tokens=values.count(get(names.CACHE_WRITE_TOKENS, get("gen_ai.usage.cache_creation.input_tokens"))),
        reasoning_tokens=values.count(get(names.REASONING_TOKENS)),
        prompt_token_ids=_array_of(list[int], get(names.PROMPT_TOKEN_IDS)),
        completion_token_ids=_array_of(list[int], get(names.COMPLETION_TOKEN_IDS)),
        logprobs=_array_of(list[float | None], get(names.LOGPROBS)),
        resend_count=values.count(get(names.RESEND_COUNT)) or 0,
        altered=values.flag(get(names.ALTERED)),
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
        else:
            call.input = with_instructions(call.input, read_instructions(attributes.get(names.SYSTEM_INSTRUCTIONS)))
    if given := attributes.get(names.OUTPUT_MESSAGES):
        choices = read_messages(given, memo)
        if choices is None:
            call.gaps.append("unreadable_content")
        elif replies := [message for message in choices if message.role == "assistant"]:
            call.output, *call.other_choices = replies
            if call.stop_reason is None and (items := values.json_array(given)):
                call.stop_reason = values.stop_reason(values.json_object(items[0]).get("finish_reason"))
    if given := attributes.get(names.TOOL_DEFINITIONS):
        call.tools = read_tool_definitions(given)


def read_tool(span: Span) -> ToolExecution:
    get = span.attributes.get
    return ToolExecution(
        **node_fields(span),
        name=values.label(get(names.TOOL_NAME)),
        call_id=values.label(get(names.TOOL_CALL_ID)),
        arguments=values.text(get(names.TOOL_ARGUMENTS)),
        result=values.text(get(names.TOOL_RESULT)),
        inferred=values.flag(get(names.TOOL_INFERRED)),
    )


def read_run(span: Span) -> Run:
    get = span.attributes.get
    run = Run(
        **node_fields(span),
        run_type="workflow" if get(names.OPERATION) == "invoke_workflow" else "agent",
        nested=values.flag(get(names.RUN_NESTED)),
        agent_id=values.label(get(names.AGENT_ID)),
        task=values.text(get(names.TASK)),
        group=values.label(get(names.GROUP)),
        stop_reason=values.stop_reason(get(names.STOP_REASON)),
        tags=[tag for given in values.json_array(get(names.TAGS)) or [] if (tag := values.label(given))],
        attributes=values.json_object(get(names.ATTRIBUTES)),
    )
    run.agent_name = run.agent_name or values.label(get(names.WORKFLOW_NAME))
    run.stop_reason = run.stop_reason or limit_reached(run.error)
    return run


def _settings(attributes: dict[str, Any]) -> dict[str, Any]:
    if names.SETTINGS in attributes:
        return values.json_object(attributes[names.SETTINGS])
    given = {
        name.removeprefix(names.REQUEST_PREFIX): value
        for name, value in attributes.items()
        if name.startswith(names.REQUEST_PREFIX) and name not in _SETTINGS_READ_ELSEWHERE
    }
    return values.json_object(given) if given else {}


def _array_of(kind: Any, value: Any) -> Any:
    try:
        return None if value is None else msgspec.convert(values.json_array(value), kind)
    except msgspec.ValidationError:
        return None
