"""MLflow Tracing, in its own attributes or translated to the GenAI conventions. It writes every value as JSON."""

import re
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import genai, names, payloads, shapes, values
from otel_traj.dialects.genai_messages import Memo, read_tool_definitions
from otel_traj.dialects.node import node_fields
from otel_traj.document import Message, Text
from otel_traj.observation import Link, ModelCall, Observation, ToolExecution
from otel_traj.otlp import Span
from otel_traj.providers import Reply, Request

NAME = "mlflow"
CONTENT_SWITCH = "call mlflow.<library>.autolog(), and let no span processor clear inputs and outputs"

_SPAN_TYPE, _INPUTS, _OUTPUTS = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"
# What is recorded of a stream that MLflow does not follow.
_OBJECT = re.compile(r"<.+ at 0x[0-9a-fA-F]+>")
_IDS = ("conversation_id", "user_id", "agent_name")


def read(span: Span, memo: Memo) -> Observation | None:
    if _SPAN_TYPE in span.attributes:
        observation = _read_native(span)
    elif span.scope.startswith("mlflow."):
        observation = _read_translated(span, memo)
    else:
        return None
    for name in _IDS:
        if (given := getattr(observation, name)) and given.startswith('"'):
            setattr(observation, name, values.label(_decoded(given)))
    return observation


def _decoded(value: Any) -> Any:
    try:
        return jsontext.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _read_native(span: Span) -> Observation:
    get, node = span.attributes.get, node_fields(span)
    metadata = values.json_object(get("metadata"))
    node["conversation_id"] = node["conversation_id"] or values.label(metadata.get("thread_id"))
    match _decoded(get(_SPAN_TYPE)):
        case "CHAT_MODEL" | "LLM":
            return _read_call(span, node, metadata)
        case "TOOL":
            call_id = _decoded(get("tool_call_id"))
            return payloads.read_tool(node, span.name, call_id, get(_INPUTS), _decoded(get(_OUTPUTS)))
        case "AGENT" | "CHAIN" | "WORKFLOW" as kind:
            return payloads.read_chain(node, span.name, metadata, get(_OUTPUTS), is_agent=kind == "AGENT")
    return Link(**node)


def _read_call(span: Span, node: dict[str, Any], metadata: dict[str, Any]) -> ModelCall:
    get = span.attributes.get
    usage, parameters = (values.json_object(get(key)) for key in ("mlflow.chat.tokenUsage", "invocation_params"))
    call = ModelCall(
        **node,
        scope=span.scope,
        span_name=span.name,
        provider=values.label(_decoded(get("mlflow.llm.provider"))),
        request_model=values.label(parameters.get("model") or _decoded(get("model"))),
        response_model=None if node["error"] else values.label(_decoded(get("mlflow.llm.model"))),
        tools=read_tool_definitions(get("mlflow.chat.tools")) or None,
        settings=payloads.read_settings(parameters),
        input_tokens=values.count(usage.get("input_tokens")),
        output_tokens=values.count(usage.get("output_tokens")),
        cache_read_tokens=values.count(usage.get("cache_read_input_tokens")),
        cache_write_tokens=values.count(usage.get("cache_creation_input_tokens")),
    )
    call.agent_name = call.agent_name or values.label(metadata.get("lc_agent_name"))
    inputs, outputs = _decoded(get(_INPUTS)), _decoded(get(_OUTPUTS))
    if isinstance(outputs, str) and _OBJECT.fullmatch(outputs):
        outputs = None
    request, reply = payloads.read_request(inputs), payloads.read_reply(outputs)
    # Text that was cut does not decode, and so is still the attribute itself.
    if isinstance(inputs, str) and inputs != get(_INPUTS):
        request = Request(messages=[Message("user", [Text(inputs)])])
    if isinstance(outputs, str) and outputs and outputs != get(_OUTPUTS):
        reply = Reply(choices=[Message("assistant", [Text(outputs)])])
    is_flattened = any(isinstance(side, str) and shapes.is_serialised(side) for side in (inputs, outputs))
    if (inputs and request is None) or (outputs and reply is None) or is_flattened:
        call.gaps.append("unreadable_content")
    payloads.fill_call(call, request, reply)
    return call


def _read_translated(span: Span, memo: Memo) -> Observation:
    get = span.attributes.get
    observation = genai.read(span, memo) or Link(**node_fields(span))
    if isinstance(observation, ToolExecution):
        call_id = observation.call_id or _decoded(get("tool_call_id"))
        result = _decoded(get(names.TOOL_RESULT))
        return payloads.read_tool(node_fields(span), observation.name, call_id, observation.arguments, result)
    if isinstance(observation, ModelCall) and (asked_for := values.label(_decoded(get("model")))):
        # The conventions' attribute for the requested model holds the reported one.
        observation.response_model = observation.response_model or observation.request_model
        observation.request_model = asked_for
    return observation
