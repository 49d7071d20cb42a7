"""The Vercel AI SDK: its own `ai.*` attributes up to version 6, and the GenAI conventions from version 7."""

from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai import modality_of, server_tool_part
from otel_traj.dialects.genai_messages import Memo, read_message, read_tool_definitions
from otel_traj.dialects.node import node_fields, read_link
from otel_traj.document import Message, ToolDefinition
from otel_traj.observation import ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Span
from otel_traj.providers.exchange import read_settings
from otel_traj.providers.values import objects

NAME = "vercel-ai"
CONTENT_SWITCH = "experimental_telemetry: { isEnabled: true, recordInputs: true, recordOutputs: true }"

_RUNS = {"ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject"}
# Where the application's own values stand, before and from version 7.
_METADATA = ("ai.telemetry.metadata.", "ai.settings.context.")
_SESSION_KEYS = ("sessionId", "session_id", "conversationId", "conversation_id", "threadId", "thread_id", "chatId")
_SESSION = tuple(prefix + key for prefix in _METADATA for key in _SESSION_KEYS)
_USER = tuple(prefix + key for prefix in _METADATA for key in ("userId", "user_id"))


def read(span: Span, memo: Memo) -> Observation | None:
    operation = span.attributes.get("ai.operationId")
    found: Observation | None = None
    if isinstance(operation, str):
        found = _read_own(span, operation, memo)
    elif span.scope == "gen_ai":  # Version 7 names its tracer so.
        found = _read_conventions(span, memo)
    if found:
        found.conversation_id = found.conversation_id or values.label(values.first(span.attributes, *_SESSION))
        found.user_id = found.user_id or values.label(values.first(span.attributes, *_USER))
    return found


def _read_conventions(span: Span, memo: Memo) -> Observation | None:
    found = genai.read(span, memo)
    if isinstance(found, ToolExecution):
        found.result = _decoded(found.result)
    elif isinstance(found, ModelCall):
        # The calls under one step's span are attempts at one request.
        found.may_be_resent = True
        found.tools = _read_tools(span.attributes.get(names.TOOL_DEFINITIONS))
        if found.reasoning_tokens is None:
            found.reasoning_tokens = values.count(span.attributes.get("ai.usage.outputTokenDetails.reasoningTokens"))
    return found


def _read_own(span: Span, operation: str, memo: Memo) -> Observation:
    attributes = span.attributes
    found: Observation
    if operation in _RUNS:
        found = Run(**node_fields(span))
    elif operation.rpartition(".")[0] in _RUNS:
        found = _read_call(span, memo)
    elif operation == "ai.toolCall":
        found = ToolExecution(
            **node_fields(span),
            name=values.label(attributes.get("ai.toolCall.name")),
            call_id=values.label(attributes.get("ai.toolCall.id")),
            arguments=values.text(values.first(attributes, "ai.toolCall.args", "ai.toolCall.input")),
            result=_decoded(values.text(values.first(attributes, "ai.toolCall.result", "ai.toolCall.output"))),
        )
    else:
        found = read_link(span)
    found.agent_name = found.agent_name or values.label(attributes.get("ai.telemetry.functionId"))
    return found


def _read_call(span: Span, memo: Memo) -> ModelCall:
    attributes = span.attributes
    call = genai.read_call(span, memo)

    def tokens(*keys: str) -> int | None:
        return values.count(values.first(attributes, *(f"ai.usage.{key}" for key in keys)))

    # A provider's id is its name and the API, as in `openai.chat`.
    call.provider = (values.label(attributes.get("ai.model.provider")) or "").partition(".")[0] or call.provider
    call.request_model = call.request_model or values.label(attributes.get("ai.model.id"))
    call.response_model = call.response_model or values.label(attributes.get("ai.response.model"))
    call.response_id = call.response_id or values.label(attributes.get("ai.response.id"))
    call.stop_reason = call.stop_reason or values.stop_reason(attributes.get("ai.response.finishReason"))
    if call.input_tokens is None:
        call.input_tokens = tokens("inputTokens", "promptTokens")
    if call.output_tokens is None:
        call.output_tokens = tokens("outputTokens", "completionTokens")
    call.cache_read_tokens = tokens("inputTokenDetails.cacheReadTokens", "cachedInputTokens")
    call.cache_write_tokens = tokens("inputTokenDetails.cacheWriteTokens")
    call.reasoning_tokens = tokens("outputTokenDetails.reasoningTokens", "reasoningTokens")
    # Each attempt has a span of its own, with no number.
    call.may_be_resent = values.count(attributes.get("ai.settings.maxRetries")) != 0
    call.tools = _read_tools(attributes.get("ai.prompt.tools"))
    if choice := values.json_object(attributes.get("ai.prompt.toolChoice")):
        call.settings["tool_choice"] = choice
    if prompt := attributes.get("ai.prompt.messages"):
        if (items := values.json_array(prompt)) is None:
            call.gaps.append("unreadable_content")
        else:
            call.input = [message for item in objects(items) for message in _read_message(item)]
    _read_reply(call, attributes)
    return call


def _read_reply(call: ModelCall, attributes: dict[str, Any]) -> None:
    text = attributes.get("ai.response.text", attributes.get("ai.response.object"))
    reasoning, given_calls = attributes.get("ai.response.reasoning"), attributes.get("ai.response.toolCalls")
    calls = values.json_array(given_calls)
    if given_calls and calls is None:
        call.gaps.append("unreadable_content")
    elif text is not None or reasoning or calls:
        content = [{"type": "reasoning", "text": reasoning}, {"type": "text", "text": text}]
        content += [{**item, "type": "tool-call"} for item in objects(calls)]
        call.output = _read_message({"role": "assistant", "content": content})[0]


def _read_message(item: dict[str, Any]) -> list[Message]:
    role, content = item.get("role"), item.get("content")
    parts = [_as_part(part, role) for part in objects(content)] if isinstance(content, list) else content
    return read_message({"role": role, "parts": parts})


def _as_part(part: dict[str, Any], role: Any = None) -> dict[str, Any]:
    """One of the SDK's parts as a part of the GenAI conventions."""
    tool = {"id": part.get("toolCallId"), "name": part.get("toolName")}
    match part.get("type"):
        case "tool-call":
            asked = {"type": "tool_call", **tool, "arguments": part.get("input", part.get("args"))}
            return server_tool_part(asked) if part.get("providerExecuted") else asked
        case "tool-result":
            answered = {"type": "tool_call_response", **tool, **_read_output(part)}
            return server_tool_part(answered) if role == "assistant" else answered
        case "text" | "reasoning" as kind:
            signature = values.json_object(values.json_object(part.get("providerOptions")).get("anthropic"))
            return {"type": kind, "content": part.get("text") or "", "signature": signature.get("signature")}
        case "file" | "image" | "media" | "image-data" | "file-data" | "image-url" | "file-url" as kind:
            mime_type, data = values.first(part, "mediaType", "mimeType"), values.first(part, "data", "image", "url")
            modality = "image" if kind.startswith("image") else modality_of(mime_type)
            is_uri = isinstance(data, str) and ":" in data[:16]
            return {"type": "blob", "modality": modality, "mime_type": mime_type, "uri" if is_uri else "content": data}
    return {key: item for key, item in part.items() if key != "providerOptions"}


def _read_output(part: dict[str, Any]) -> dict[str, Any]:
    output = part.get("output")
    if not isinstance(output, dict):
        return {"response": part.get("result", output), "is_error": part.get("isError")}
    kind, value = output.get("type"), output.get("value", output.get("reason"))
    return {
        "response": [_as_part(item) for item in objects(value)] if kind == "content" else values.text(value),
        "is_error": kind in ("error-text", "error-json", "execution-denied"),
    }


def _read_tools(given: Any) -> list[ToolDefinition] | None:
    """Up to version 6, each tool is a JSON text of its own."""
    tools = [tool for item in values.json_array(given) or [] if (tool := values.json_object(item))]
    renamed = [{"parameters" if key == "inputSchema" else key: item for key, item in tool.items()} for tool in tools]
    # A hosted tool's arguments can hold its credentials.
    return [replace(t, options=read_settings(t.options, ())) for t in read_tool_definitions(renamed) or []] or None


def _decoded(result: str | None) -> str | None:
    """Results are JSON-encoded, also when they are text."""
    try:
        return values.text(jsontext.loads(result)) if result and result.startswith('"') else result
    except ValueError:
        return result
