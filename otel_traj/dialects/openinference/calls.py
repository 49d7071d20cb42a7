"""An LLM span says everything twice: in flattened attributes, and in the raw `input.value` and `output.value`."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import payloads, replies, values
from otel_traj.dialects.genai_messages import read_tool_definitions
from otel_traj.dialects.openinference import flattened, smolagents
from otel_traj.dialects.openinference.flattened import Fields, visible
from otel_traj.dialects.values import numbered
from otel_traj.document import Message, Text
from otel_traj.observation import ModelCall
from otel_traj.otlp import Span
from otel_traj.providers import Reply, Request
from otel_traj.providers.values import mapping

# Their raw payloads are whole, and hold more than the attributes: ids, error flags, reasoning and large images.
_WHOLE_PAYLOADS = ("openai", "openai_agents", "anthropic", "langchain")
_TEXT_FIELDS = ("message.content", "message_content.text")
# The Agents SDK gives this to every streamed Chat Completions reply.
_AGENTS_SDK_NO_ID = "__fake_id__"


def read_call(span: Span, node: dict[str, Any], library: str, metadata: dict[str, Any]) -> ModelCall:
    attributes = span.attributes
    call = _read_attributes(span, node)
    call.agent_name = call.agent_name or values.label(metadata.get("lc_agent_name"))
    inputs, outputs = numbered(attributes, "llm.input_messages."), numbered(attributes, "llm.output_messages.")
    raw_input, raw_output = (jsontext.parsed(visible(attributes.get(key))) for key in ("input.value", "output.value"))
    prefers_raw = library in _WHOLE_PAYLOADS or span.dropped_attributes
    request = payloads.read_request(raw_input) if prefers_raw or not inputs else None
    reply = payloads.read_reply(raw_output) if prefers_raw or not outputs else None
    if library == "openai_agents" and mapping(raw_output).get("object") == "response":
        request, call.request_model = _agents_sdk_request(attributes, raw_output), None
    if reply and reply.id == _AGENTS_SDK_NO_ID:
        reply.id = None
    # Hiding text leaves it in the raw payloads, where the application cannot have meant it to be read.
    if hidden_input := flattened.hides(inputs, *_TEXT_FIELDS):
        request = None
    if (hidden_output := flattened.hides(outputs, *_TEXT_FIELDS)) and reply:
        reply.choices = []
    payloads.fill_call(call, request, reply)
    if call.input is None and not hidden_input and visible(attributes.get("input.value", "")) is not None:
        _read_input(call, inputs, span)
    if call.output is None and outputs and not hidden_output:
        pieces = [flattened.read_message({**fields, "message.role": "assistant"}) for fields in outputs.values()]
        replies.set_output(call, pieces, each_finished=False)
    if _is_cut(attributes, "input", request, raw_input) or _is_cut(attributes, "output", reply, raw_output):
        # A limit on the length of values cuts the flattened text too, and without a trace.
        call.altered = True
        if call.input is None or (call.output is None and not call.error):
            call.gaps.append("unreadable_content")
    if request and reply and reply.choices:
        call.gaps = [gap for gap in call.gaps if gap != "dropped_attributes"]
    return call


def _read_attributes(span: Span, node: dict[str, Any]) -> ModelCall:
    get = span.attributes.get
    parameters = values.json_object(get("llm.invocation_parameters"))
    schemas = [values.json_object(t.get("tool.json_schema")) for t in numbered(span.attributes, "llm.tools.").values()]
    call = ModelCall(
        **node,
        scope=span.scope,
        span_name=span.name,
        provider=values.label(values.first(span.attributes, "llm.provider", "llm.system")),
        request_model=values.label(get("llm.request.model_name") or values.first(parameters, "model", "model_name")),
        tools=read_tool_definitions(parameters.get("tools") or [schema for schema in schemas if schema]) or None,
        settings=payloads.read_settings(parameters),
        stop_reason=values.stop_reason(get("llm.finish_reason")),
        input_tokens=values.count(get("llm.token_count.prompt")),
        output_tokens=values.count(get("llm.token_count.completion")),
        cache_read_tokens=values.count(get("llm.token_count.prompt_details.cache_read")),
        cache_write_tokens=values.count(get("llm.token_count.prompt_details.cache_write")),
        reasoning_tokens=values.count(get("llm.token_count.completion_details.reasoning")),
    )
    model = values.label(values.first(span.attributes, "llm.response.model_name", "llm.model_name"))
    if call.error:
        call.request_model = call.request_model or model
    else:
        call.response_model = model
    return call


def _agents_sdk_request(attributes: dict[str, Any], response: dict[str, Any]) -> Request | None:
    """The span has only the request's input. The response repeats the rest of it."""
    given = visible(attributes.get("input.value"))
    if "input.mime_type" in attributes:
        given = values.json_array(given)
    repeated = {key: response.get(key) for key in ("instructions", "tools", "previous_response_id")}
    return payloads.read_request({**repeated, "input": given}) if given else None


def _read_input(call: ModelCall, inputs: dict[int, Fields], span: Span) -> None:
    whole = list(inputs.values())
    if span.dropped_attributes:
        whole = _newest_whole_messages(inputs, span)
        call.input_is_lossy = True
    messages = [flattened.read_message(fields) for fields in whole]
    if not any(part != Text("") for message in messages for part in message.content):
        # Only roles and ids are left where a processor deleted the text.
        messages = []
    if smolagents.has_prose(messages):
        messages, call.input_is_lossy = smolagents.without_prose(messages), True
    call.input = messages or _read_prompt(span.attributes)
    call.altered = flattened.hides(inputs, "")


def _newest_whole_messages(inputs: dict[int, Fields], span: Span) -> list[Fields]:
    """SDKs drop the oldest attributes or refuse the newest. A history that lost its end says nothing of this turn."""
    keys = list(span.attributes)
    last = max((at for at, key in enumerate(keys) if key.startswith("llm.input_messages.")), default=0)
    if not any(key.startswith(("llm.output_messages.", "llm.token_count.")) for key in keys[last:]):
        return []
    return [fields for fields in inputs.values() if "message.role" in fields]


def _read_prompt(attributes: dict[str, Any]) -> list[Message] | None:
    """A text completion's."""
    given = values.json_array(attributes.get("llm.prompts")) or [attributes.get("llm.prompts.0.prompt.text")]
    return [Message("user", [Text(text)])] if (text := values.text(visible(given[0]))) else None


def _is_cut(attributes: dict[str, Any], side: str, read: Request | Reply | None, raw: Any) -> bool:
    is_json = attributes.get(f"{side}.mime_type") == "application/json"
    return read is None and is_json and isinstance(raw, str) and raw[:1] in ("{", "[")
