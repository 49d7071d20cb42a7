"""OpenLLMetry (Traceloop): its decorators' spans, and its model calls in the numbered form of 2025 or in parts."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import read_link
from otel_traj.observation import ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Span

NAME = "openllmetry"
CONTENT_SWITCH = "TRACELOOP_TRACE_CONTENT=true"

_KIND = "traceloop.span.kind"
_REQUEST_TYPE = "llm.request.type"
_NAME = "traceloop.entity.name"
_OLDER_SETTINGS = {
    "llm.top_k": "top_k",
    "llm.frequency_penalty": "frequency_penalty",
    "llm.presence_penalty": "presence_penalty",
    "llm.chat.stop_sequences": "stop_sequences",
    "llm.request.reasoning_effort": "reasoning_effort",
    "llm.is_streaming": "stream",
    "gen_ai.is_streaming": "stream",
}


def read(span: Span, memo: Memo) -> Observation | None:
    attributes = span.attributes
    if not (
        _KIND in attributes
        or _REQUEST_TYPE in attributes
        or "gen_ai.is_streaming" in attributes
        or "traceloop.workflow.name" in attributes
        # This outlasts the keys above when a long prompt pushes the oldest attributes out.
        or "llm.usage.total_tokens" in attributes
    ):
        return None
    match attributes.get(_KIND):
        case "workflow" | "agent":
            return _read_run(span)
        case "tool":
            return _read_tool(span)
    if attributes.get(_REQUEST_TYPE) in ("chat", "completion"):
        return _completed(genai.read_any_call(span, memo), span)
    found = genai.read(span, memo)
    if isinstance(found, ModelCall):
        return _completed(found, span)
    # Traceloop stamps its workflow's name on other producers' spans too.
    return found or (read_link(span) if _KIND in attributes or _REQUEST_TYPE in attributes else None)


def _completed(call: ModelCall, span: Span) -> ModelCall:
    attributes = span.attributes
    call.user_id = call.user_id or values.label(values.first(attributes, "gen_ai.user", "llm.user"))
    reason = values.first(attributes, "llm.response.finish_reason", "llm.response.stop_reason")
    call.stop_reason = call.stop_reason or values.stop_reason(reason)
    if call.reasoning_tokens is None:
        call.reasoning_tokens = values.count(attributes.get("llm.usage.reasoning_tokens"))
    older = {key: attributes[name] for name, key in _OLDER_SETTINGS.items() if name in attributes}
    call.settings = values.json_object(older) | call.settings
    return call


def _read_run(span: Span) -> Run:
    run = genai.read_run(span)
    name = values.label(span.attributes.get(_NAME))
    if span.attributes[_KIND] == "workflow" and span.attributes.get(names.OPERATION) != "invoke_agent":
        run.run_type = "workflow"
    run.agent_name = run.agent_name or name
    return run


def _read_tool(span: Span) -> ToolExecution:
    get = span.attributes.get
    tool = genai.read_tool(span)
    tool.name = tool.name or values.label(get(_NAME))
    tool.arguments = values.text(_arguments(values.json_object(get("traceloop.entity.input")))) or tool.arguments
    if (given := values.text(get("traceloop.entity.output"))) is None:
        return tool
    try:
        result = jsontext.loads(given)
    except ValueError:
        # It is always JSON, so an attribute limit cut it.
        tool.gaps.append("unreadable_content")
        return tool
    # LangChain's callback wraps the result, which may be a serialised ToolMessage.
    if isinstance(result, dict) and result.keys() == {"output", "kwargs"}:
        result = result["output"]
        if isinstance(result, dict) and "lc" in result:
            message = values.json_object(result.get("kwargs"))
            tool.call_id = tool.call_id or values.label(message.get("tool_call_id"))
            result = message.get("content")
    tool.result = values.text(result)
    return tool


def _arguments(given: dict[str, Any]) -> Any:
    """None if some were passed by position, since their names are unknown."""
    if "input_str" in given:
        return given.get("inputs") or given["input_str"]
    match given.get("args"), given.get("kwargs"):
        case [], dict() as named:
            return named
        case [dict() as only], named if not named:
            return only
    return None
