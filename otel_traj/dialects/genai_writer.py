"""Messages, requests and replies as span attributes of the OpenTelemetry GenAI conventions.

Every value is valid Unicode and fits OTLP: one that did not would cost the encoder its whole batch.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from otel_traj.dialects import names
from otel_traj.document import Media, Message, Part, Reasoning, Text, ToolDefinition
from otel_traj.jsontext import dumps, valid_text
from otel_traj.providers import Reply, Request
from otel_traj.providers.outlines import outline_of
from otel_traj.providers.owners import owner_of
from otel_traj.providers.writing import known

Attributes = dict[str, str | bool | int | float | Sequence[str]]

_FINISH_REASONS = {"tool_calls": "tool_call", "function_call": "tool_call"}
# A request's own key, and the conventions' name and type for it.
_STANDARD_SETTINGS: dict[str, tuple[str, type[int] | type[float]]] = {
    "temperature": ("temperature", float),
    "top_p": ("top_p", float),
    "top_k": ("top_k", float),
    "frequency_penalty": ("frequency_penalty", float),
    "presence_penalty": ("presence_penalty", float),
    "max_tokens": ("max_tokens", int),
    "max_completion_tokens": ("max_tokens", int),
    "max_output_tokens": ("max_tokens", int),
    "seed": ("seed", int),
    "n": ("choice.count", int),
}
# Any other text in the settings may quote the conversation, as `prediction` does.
_KEYWORD_SETTINGS = frozenset({"reasoning_effort", "service_tier", "tool_choice", "verbosity"})


def request_attributes(request: Request, *, content: bool = True, prompt: bool = True) -> Attributes:
    """Without `content`, nothing that could hold the text of a message. Without `prompt`, no messages or tools."""
    attributes = text_attributes(
        {names.REQUEST_MODEL: request.model, names.PREVIOUS_RESPONSE_ID: request.previous_response_id}
    )
    settings = request.settings
    user_id, conversation_id = owner_of(settings)
    attributes |= text_attributes({names.REQUEST_USER_ID: user_id, names.REQUEST_CONVERSATION_ID: conversation_id})
    for key, value in settings.items():
        if key in _STANDARD_SETTINGS and type(value) in (int, float) and abs(value) < 2**63:
            name, convert = _STANDARD_SETTINGS[key]
            attributes[names.REQUEST_PREFIX + name] = convert(value)
    if request.stream:
        attributes[names.REQUEST_PREFIX + "stream"] = True
    if request.carried_over is not None:
        attributes[names.CARRIED_OVER] = _json(request.carried_over)
    if request.partial:
        attributes[names.PARTIAL_INPUT] = True
        attributes |= text_attributes({names.CONVERSATION_ID: request.conversation_id})
    if content and prompt:
        attributes[names.INPUT_MESSAGES] = input_messages(request.messages)
        if request.tools is not None:
            attributes[names.TOOL_DEFINITIONS] = tool_definitions(request.tools)
    if not content:
        settings = {key: value for key, value in settings.items() if _is_free_of_content(key, value)}
    if settings:
        attributes[names.SETTINGS] = _json(settings)
    return attributes


def reply_attributes(reply: Reply, *, content: bool = True) -> Attributes:
    attributes = text_attributes({names.RESPONSE_ID: reply.id, names.RESPONSE_MODEL: reply.model})
    if any(reply.finish_reasons):
        attributes[names.FINISH_REASONS] = [valid_text(reason or "") for reason in reply.finish_reasons]
    usage = reply.usage
    for name, tokens in (
        (names.INPUT_TOKENS, usage.input_tokens),
        (names.OUTPUT_TOKENS, usage.output_tokens),
        (names.CACHE_READ_TOKENS, usage.cache_read_tokens),
        (names.CACHE_WRITE_TOKENS, usage.cache_write_tokens),
        (names.REASONING_TOKENS, usage.reasoning_tokens),
    ):
        if tokens is not None:
            attributes[name] = tokens
    if usage.billing:
        attributes[names.BILLING] = _json(usage.billing)
    if not content:
        return attributes
    if reply.choices:
        attributes[names.OUTPUT_MESSAGES] = output_messages(reply.choices, reply.finish_reasons)
    for name, numbers in (
        (names.PROMPT_TOKEN_IDS, reply.prompt_token_ids),
        (names.COMPLETION_TOKEN_IDS, reply.completion_token_ids),
        (names.LOGPROBS, reply.logprobs),
        (names.OUTPUT_ITEMS, reply.output_items),
    ):
        if numbers is not None:
            attributes[name] = _json(numbers)
    if outline := outline_of(reply):
        attributes[names.REPLY_OUTLINE] = outline
    return attributes


def text_attributes(values: dict[str, Any]) -> Attributes:
    """The values that are not None, as valid text."""
    return {name: valid_text(str(value)) for name, value in values.items() if value is not None}


def input_messages(messages: Iterable[Message]) -> str:
    return _json([written_message(message) for message in messages])


def output_messages(choices: Sequence[Message], finish_reasons: Sequence[str | None]) -> str:
    """The schema requires a finish reason, so a choice that never finished has an empty one."""
    written = [written_message(choice) for choice in choices]
    for message, reason in zip_longest(written, finish_reasons[: len(written)]):
        message["finish_reason"] = _FINISH_REASONS.get(reason or "", reason or "")
    return _json(written)


def tool_definitions(tools: Iterable[ToolDefinition]) -> str:
    return _json([written_tool(tool) for tool in tools])


def _json(value: Any) -> str:
    return dumps(value).decode()


def _is_free_of_content(key: str, value: Any) -> bool:
    return isinstance(value, int | float) or (key in _KEYWORD_SETTINGS and isinstance(value, str))


def written_tool(tool: ToolDefinition) -> dict[str, Any]:
    fields = known(type=tool.type, name=tool.name, description=tool.description, parameters=tool.parameters)
    return {**tool.options, **fields}


def written_message(message: Message) -> dict[str, Any]:
    parts = [_result(message)] if message.role == "tool" else [*map(message_part, message.content)]
    for call in message.tool_calls:
        function = call.function
        parts.append({"type": "tool_call", "id": call.id, "name": function.name, "arguments": function.arguments})
        if function.namespace:
            parts[-1]["namespace"] = function.namespace
    written = {"role": message.sent_as or message.role, "parts": parts}
    if message.sent_as == "user":
        # By that role alone, what a framework sends in the user's name would be read back as the user's words.
        written |= {"role": message.role, "sent_as": message.sent_as}
    if message.name is not None:
        written["name"] = message.name
    return written


def _result(message: Message) -> dict[str, Any]:
    content = message.content
    written: dict[str, Any] = {"type": "tool_call_response", "id": message.tool_call_id}
    if len(content) == 1 and isinstance(only := content[0], Text) and not only.refusal:
        written["response"] = only.text
    else:
        written["response"] = [message_part(part) for part in content]
    if message.is_error:
        written["is_error"] = True
    return written


def message_part(part: Part) -> dict[str, Any]:
    if isinstance(part, Text):
        if part.refusal or part.phase:
            return known(type="text", content=part.text, refusal=part.refusal or None, phase=part.phase)
        return {"type": "text", "content": part.text}
    if isinstance(part, Reasoning):
        return known(type="reasoning", content=part.text, signature=part.signature)
    if isinstance(part, Media):
        return _media(part)
    return {"type": part.kind, "value": part.value}


def _media(media: Media) -> dict[str, Any]:
    common = known(modality=media.modality, mime_type=media.mime_type)
    if media.uri is not None:
        return {"type": "uri", **common, "uri": media.uri}
    if media.file_id is not None:
        return {"type": "file", **common, "file_id": media.file_id}
    if media.data is not None:
        return {"type": "blob", **common, "content": media.data}
    return {"type": "blob", **common, "content": "", **known(size_bytes=media.size_bytes, sha256=media.sha256)}
