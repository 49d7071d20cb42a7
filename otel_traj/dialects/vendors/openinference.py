"""OpenInference. An LLM span says everything twice: in flattened attributes, and in the raw request and reply."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import mixed_messages, names, payloads, shapes, values
from otel_traj.dialects.genai_messages import Memo, read_tool_definitions
from otel_traj.dialects.node import node_fields
from otel_traj.dialects.values import numbered
from otel_traj.dialects.vendors import claude_agent_sdk
from otel_traj.document import Media, Message, Part, Reasoning, Role, Text, ToolCall
from otel_traj.observation import Link, ModelCall, Observation, Run
from otel_traj.otlp import Span
from otel_traj.providers import Reply, Request
from otel_traj.providers.values import mapping, objects, tool_call, tool_result

NAME = "openinference"
CONTENT_SWITCH = "unset OPENINFERENCE_HIDE_*, and for long runs set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"

_SCOPE = "openinference.instrumentation."
_HIDDEN = "__REDACTED__"
_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}

Fields = dict[str, Any]

_CALLS, _RESPONSE = "tool-call", "tool-response"
_OBSERVATION = "Observation:\n"

# Their raw payloads are whole, and hold more than the attributes: ids, error flags, reasoning and large images.
_WHOLE_PAYLOADS = ("openai", "openai_agents", "anthropic", "langchain")
_TEXT_FIELDS = ("message.content", "message_content.text")
# The Agents SDK gives this to every streamed Chat Completions reply.
_AGENTS_SDK_NO_ID = "__fake_id__"


def read(span: Span, memo: Memo) -> Observation | list[Observation] | None:
    get = span.attributes.get
    kind = get("openinference.span.kind")
    # Processors also add these attributes to other dialects' spans, whose own say more.
    if not span.scope.startswith(_SCOPE) and (kind is None or names.OPERATION in span.attributes):
        return None
    if kind is None and span.dropped_attributes and any("put_messages." in key for key in span.attributes):
        kind = "LLM"
    library, node = span.scope.removeprefix(_SCOPE), node_fields(span)
    metadata = values.json_object(get("metadata"))
    output = _visible(get("output.value"))
    match str(kind).upper():
        case "LLM":
            return _read_call(span, node, library, metadata)
        # The Agents SDK's handoffs and tool listings are TOOL spans too.
        case "TOOL" if library != "openai_agents" or "tool.name" in span.attributes:
            call_id = values.first(span.attributes, "tool.id", "tool_call.id") or metadata.get("lc_tool_call_id")
            return payloads.read_tool(node, get("tool.name", span.name), call_id, _visible(get("input.value")), output)
        case "AGENT" if library == "openai_agents":
            return _read_agents_sdk_run(span, node)
        case "AGENT" if library == claude_agent_sdk.LIBRARY:
            return _read_claude_query(span, node)
        case "AGENT" | "CHAIN" as step:
            name = values.label(get("agent.name")) or span.name.removesuffix(".run")
            chain = payloads.read_chain(node, name, metadata, output, is_agent=step == "AGENT")
            if isinstance(chain, Run):
                chain.tags = [tag for given in values.json_array(get("tag.tags")) or [] if (tag := values.label(given))]
            return chain
    return Link(**node)


def _hides(messages: dict[int, Fields], *endings: str) -> bool:
    """Whether the application hid the value of a field whose name has one of these endings."""
    return any(v == _HIDDEN and key.endswith(endings) for fields in messages.values() for key, v in fields.items())


def _visible(value: Any) -> Any:
    return None if value == _HIDDEN else value


def _read_message(fields: Fields) -> Message:
    given_role = values.label(fields.get("message.role"))
    role = _ROLES.get(given_role, "user")
    contents = numbered(fields, "message.contents.").values()
    parts = [part for content in contents if (part := _read_part(content))]
    if not any(isinstance(part, Text) for part in parts) and (text := _text(fields.get("message.content"))):
        parts.append(Text(text))
    if role == "tool" or "message.tool_call_id" in fields:
        return tool_result(fields.get("message.tool_call_id"), parts, name=fields.get("message.name"))
    # Some instrumentors write each call in both places.
    asked = numbered(fields, "message.tool_calls.").values() or contents
    calls = [_read_tool_call(call) for call in asked if "tool_call.function.name" in call]
    if not calls and (name := fields.get("message.function_call_name")):
        calls = [tool_call(None, name, _visible(fields.get("message.function_call_arguments_json")))]
    sent_as = None if given_role in (role, "model") else given_role
    return Message("assistant" if calls else role, parts, calls, sent_as=sent_as)


def _text(value: Any) -> str | None:
    return values.text(_visible(value))


def _read_tool_call(fields: Fields) -> ToolCall:
    arguments = _visible(fields.get("tool_call.function.arguments"))
    return tool_call(values.label(fields.get("tool_call.id")), fields.get("tool_call.function.name"), arguments)


def _read_part(fields: Fields) -> Part | None:
    kind, text = fields.get("message_content.type"), _text(fields.get("message_content.text"))
    if kind in ("reasoning", "thinking"):
        signature = _text(values.first(fields, "message_content.signature", "message_content.encrypted_content"))
        return Reasoning(text or "", signature) if text or signature else None
    if kind in ("image", "audio", "video", "document"):
        url = next((_text(value) for key, value in fields.items() if key.endswith(".url")), None)
        return Media.from_uri(kind, None, url) if url else Media(kind)
    return Text(text) if text else None


def _has_prose(messages: list[Message]) -> bool:
    return any(message.sent_as in (_CALLS, _RESPONSE) for message in messages)


def _without_prose(messages: list[Message]) -> list[Message]:
    """The real calls are in the replies, and their results on the tools' spans."""
    kept: list[Message] = []
    calls: list[dict[str, Any]] = []
    for message in messages:
        if message.sent_as == _CALLS:
            calls = objects(values.literal(message.text.partition("\n")[2]))
        elif message.sent_as == _RESPONSE:
            kept += _read_response(message, calls)
            calls = []
        elif message.content or message.tool_calls:
            kept.append(message)
    return kept


def _read_response(message: Message, calls: list[dict[str, Any]]) -> list[Message]:
    if len(calls) != 1:
        return []
    function = mapping(calls[0].get("function"))
    # A CodeAgent's model writes code and calls no tool, so this is all there is of what the code did.
    if function.get("name") == "python_interpreter" and isinstance(function.get("arguments"), str):
        return [message]
    # A managed agent has no tool span, and the observation of a lone call is its result word for word.
    if message.text.startswith(_OBSERVATION):
        return [tool_result(calls[0].get("id"), [Text(message.text.removeprefix(_OBSERVATION))])]
    return []


def _read_call(span: Span, node: dict[str, Any], library: str, metadata: dict[str, Any]) -> ModelCall:
    attributes = span.attributes
    call = _read_attributes(span, node)
    call.agent_name = call.agent_name or values.label(metadata.get("lc_agent_name"))
    inputs, outputs = numbered(attributes, "llm.input_messages."), numbered(attributes, "llm.output_messages.")
    raw_input, raw_output = (jsontext.parsed(_visible(attributes.get(key))) for key in ("input.value", "output.value"))
    prefers_raw = library in _WHOLE_PAYLOADS or span.dropped_attributes
    request = payloads.read_request(raw_input) if prefers_raw or not inputs else None
    reply = payloads.read_reply(raw_output) if prefers_raw or not outputs else None
    if library == "openai_agents" and mapping(raw_output).get("object") == "response":
        request, call.request_model = _agents_sdk_request(attributes, raw_output), None
    if reply and reply.id == _AGENTS_SDK_NO_ID:
        reply.id = None
    # Hiding text leaves it in the raw payloads, where the application cannot have meant it to be read.
    if hidden_input := _hides(inputs, *_TEXT_FIELDS):
        request = None
    if (hidden_output := _hides(outputs, *_TEXT_FIELDS)) and reply:
        reply.choices = []
    payloads.fill_call(call, request, reply)
    if call.input is None and not hidden_input and _visible(attributes.get("input.value", "")) is not None:
        _read_input(call, inputs, span)
    if call.output is None and outputs and not hidden_output:
        pieces = [_read_message({**fields, "message.role": "assistant"}) for fields in outputs.values()]
        mixed_messages.set_output(call, pieces, each_finished=False)
    elif call.output is None and not outputs and not span.dropped_attributes:
        call.output = _read_completion(attributes)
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
    given = _visible(attributes.get("input.value"))
    if "input.mime_type" in attributes:
        given = values.json_array(given)
    repeated = {key: response.get(key) for key in ("instructions", "tools", "previous_response_id")}
    return payloads.read_request({**repeated, "input": given}) if given else None


def _read_input(call: ModelCall, inputs: dict[int, Fields], span: Span) -> None:
    whole = list(inputs.values())
    if span.dropped_attributes:
        whole = _newest_whole_messages(inputs, span)
        call.input_is_lossy = True
    messages = [_read_message(fields) for fields in whole]
    if not any(part != Text("") for message in messages for part in message.content):
        # Only roles and ids are left where a processor deleted the text.
        messages = []
    if _has_prose(messages):
        messages, call.input_is_lossy = _without_prose(messages), True
    call.input = messages or _read_prompt(span.attributes)
    call.altered = _hides(inputs, "")


def _newest_whole_messages(inputs: dict[int, Fields], span: Span) -> list[Fields]:
    """SDKs drop the oldest attributes or refuse the newest. A history that lost its end says nothing of this turn."""
    keys = list(span.attributes)
    last = max((at for at, key in enumerate(keys) if key.startswith("llm.input_messages.")), default=0)
    if not any(key.startswith(("llm.output_messages.", "llm.token_count.")) for key in keys[last:]):
        return []
    return [fields for fields in inputs.values() if "message.role" in fields]


def _read_prompt(attributes: dict[str, Any]) -> list[Message] | None:
    """The prompt of a text completion."""
    given = values.json_array(attributes.get("llm.prompts")) or [attributes.get("llm.prompts.0.prompt.text")]
    return [Message("user", [Text(text)])] if (text := values.text(_visible(given[0]))) else None


def _read_completion(attributes: dict[str, Any]) -> Message | None:
    """A reply that is only plain text, as LlamaIndex has a text completion's."""
    text = _text(values.first(attributes, "llm.choices.0.completion.text", "output.value"))
    is_json = attributes.get("output.mime_type") == "application/json"
    if not text or (is_json and "llm.choices.0.completion.text" not in attributes):
        return None
    return None if shapes.is_serialised(text) or text.startswith("assistant: ") else Message("assistant", [Text(text)])


def _is_cut(attributes: dict[str, Any], side: str, read: Request | Reply | None, raw: Any) -> bool:
    is_json = attributes.get(f"{side}.mime_type") == "application/json"
    return read is None and is_json and isinstance(raw, str) and raw[:1] in ("{", "[")


def _read_claude_query(span: Span, node: dict[str, Any]) -> list[Observation]:
    said = [
        _read_message({"message.content": fields.get("message.content.0"), **fields, "message.role": "assistant"})
        for fields in numbered(span.attributes, "llm.output_messages.").values()
    ]
    said = [message for message in said if message.content or message.tool_calls]
    if not said and (answer := _text(span.attributes.get("output.value"))):
        said = [Message("assistant", [Text(answer)])]
    task = _text(span.attributes.get("input.value"))
    return claude_agent_sdk.read_query(Run(**node), _read_attributes(span, node), task, said)


def _read_agents_sdk_run(span: Span, node: dict[str, Any]) -> Run:
    """The one without an agent's name is the SDK's trace, which holds the agents that hand over to each other."""
    name = values.label(values.first(span.attributes, "agent.name", "graph.node.id"))
    run = Run(**node, run_type="agent" if name else "workflow")
    run.agent_name = name or (None if span.name == "Agent workflow" else values.label(span.name))
    if span.status_message.startswith("Max turns exceeded"):
        run.stop_reason = "max_steps"
    return run
