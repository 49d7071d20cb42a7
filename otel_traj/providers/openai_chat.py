"""OpenAI Chat Completions, also as Azure, vLLM, Ollama, OpenRouter and DeepSeek speak it."""

from collections.abc import Iterable
from typing import Any

from otel_traj.document import (
    Failure,
    Media,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolDefinition,
)
from otel_traj.jsontext import as_text
from otel_traj.providers import usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.openai_chat_chunks import merge_chunks
from otel_traj.providers.values import (
    already_read,
    count,
    inline_or_linked,
    items,
    joined,
    logprob,
    mapping,
    objects,
    other,
    sound,
    text,
    token_ids,
    tool_call,
)

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
# The last two hold text for the model, which is content and not a setting.
_NOT_SETTINGS = frozenset({"model", "messages", "tools", "functions", "prediction", "documents"})
_REASONING_FIELDS = frozenset({"reasoning", "reasoning_content", "reasoning_details"})
_TOOL_FIELDS = frozenset({"type", "name", "description", "parameters"})


def is_request(body: Any) -> bool:
    return isinstance(mapping(body).get("messages"), list)


def read_request(body: Any) -> Request:
    body = mapping(body)
    return Request(
        model=text(body.get("model")),
        messages=already_read(body.get("messages")) or read_messages(body.get("messages")),
        tools=read_tools(items(body.get("tools")) + items(body.get("functions"))) or None,
        settings=read_settings(body, _NOT_SETTINGS),
        stream=body.get("stream") is True,
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    choices = [choice for choice in items(body.get("choices")) if isinstance(choice, dict)]
    choices.sort(key=lambda choice: count(choice.get("index")) or 0)
    first = choices[0] if choices else {}
    logprobs = items(mapping(first.get("logprobs")).get("content"))
    return Reply(
        id=text(body.get("id")),
        model=text(body.get("model")),
        choices=[read_message({**mapping(choice.get("message")), "role": "assistant"}) for choice in choices],
        finish_reasons=[text(choice.get("finish_reason")) for choice in choices],
        usage=read_usage(body.get("usage"), body),
        prompt_token_ids=token_ids(body.get("prompt_token_ids")),
        completion_token_ids=token_ids(first.get("token_ids")),
        logprobs=[logprob(mapping(entry).get("logprob")) for entry in logprobs] or None,
        error=read_error(body) or read_error(first),
        body=body,
    )


def read_stream(events: Iterable[Any]) -> Reply:
    """The reply so far, from parsed chunks. The text `[DONE]` among them marks the end, as finish reasons do."""
    body, done = merge_chunks(events)
    reply = read_reply(body)
    reply.complete = done or (bool(reply.choices) and all(reply.finish_reasons))
    return reply


def read_error(body: Any) -> Failure | None:
    body = mapping(body)
    # vLLM has also sent the error's fields at the top level.
    error = body if body.get("object") == "error" else body.get("error")
    if not error:
        return None
    if not isinstance(error, dict):
        return Failure(None, as_text(error))
    return Failure(text(error.get("code")) or text(error.get("type")), as_text(error.get("message") or error))


read_usage = usage.read_chat_usage


def read_tools(tools: Any) -> list[ToolDefinition]:
    """Definitions with OpenAI's wrapper, or flat like the legacy `functions`."""
    definitions = []
    for tool in items(tools):
        if not isinstance(tool, dict):
            continue
        kind = text(tool.get("type")) or "function"
        fields = {**tool, **mapping(tool.get(kind))}
        options = read_settings(fields, _TOOL_FIELDS | {kind})
        name = text(fields.get("name")) or text(fields.get("server_label")) or kind
        definitions.append(
            ToolDefinition(name, kind, text(fields.get("description")), fields.get("parameters"), options)
        )
    return definitions


def read_messages(messages: Any) -> list[Message]:
    return [read_message(message) for message in items(messages) if isinstance(message, dict)]


def read_message(message: dict[str, Any]) -> Message:
    sent_as = text(message.get("role"))
    role = _ROLES.get(sent_as, "user")
    parts = _read_content(message.get("content"))
    calls: list[ToolCall] = []
    if role == "assistant":
        sent_calls = objects(message.get("tool_calls"))
        parts = _assistant_parts(message, parts, sent_calls)
        calls = list(map(_read_call, sent_calls))
        if not calls and any((legacy := mapping(message.get("function_call"))).values()):
            calls = [_read_call({"function": legacy})]
    elif role == "tool" and not parts:
        parts = [Text("")]
    return Message(
        role,
        parts,
        calls,
        tool_call_id=text(message.get("tool_call_id")),
        name=text(message.get("name")),
        sent_as=None if sent_as == role else sent_as,
    )


def _assistant_parts(message: dict[str, Any], content: list[Part], calls: list[dict[str, Any]]) -> list[Part]:
    # Servers and clients swap "" and null freely for a reply without text.
    parts = [part for part in content if not isinstance(part, Text) or part.text]
    if not _REASONING_FIELDS.isdisjoint(message):
        parts = _read_reasoning(message) + parts
    for holder in (message, *calls):
        # Gemini's thought signature, which it demands back with the call.
        if "extra_content" in holder:
            google = mapping(mapping(holder["extra_content"]).get("google"))
            if signature := text(google.get("thought_signature")):
                parts.append(Reasoning("", signature))
    if "refusal" in message and (refusal := text(message["refusal"])):
        parts.append(Text(refusal, refusal=True))
    if "audio" in message and (audio := mapping(message["audio"])):
        if data := text(audio.get("data")):
            parts.append(Media.from_base64("audio", None, data))
        elif audio_id := text(audio.get("id")):
            parts.append(Media("audio", file_id=audio_id))
        if transcript := text(audio.get("transcript")):
            parts.append(Text(transcript))
    # Where OpenRouter and LiteLLM put the images that a model made.
    parts += map(_read_part, items(message.get("images")))
    if annotations := message.get("annotations"):
        parts.append(other("annotations", annotations))
    return parts


def _read_reasoning(message: dict[str, Any]) -> list[Part]:
    """OpenRouter repeats the text in `reasoning_details`, beside the signatures and encrypted forms."""
    details = objects(message.get("reasoning_details"))
    words = text(message.get("reasoning_content")) or text(message.get("reasoning"))
    if not details:
        return [Reasoning(words)] if words else []
    words = words or joined(text(detail.get("text")) or text(detail.get("summary")) or "" for detail in details)
    signatures = [found for detail in details if (found := text(detail.get("signature")) or text(detail.get("data")))]
    if not signatures:
        return [Reasoning(words)] if words else []
    return [Reasoning("" if index else words, signature) for index, signature in enumerate(signatures)]


def _read_call(call: dict[str, Any]) -> ToolCall:
    function = mapping(call.get("function") or call.get("custom"))
    return tool_call(call.get("id"), function.get("name"), function.get("arguments", function.get("input")))


def _read_content(content: Any) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)]
    if isinstance(content, list):
        return [_read_part(part) for part in content]
    return [] if content is None else [Text(as_text(content))]


def _read_part(part: Any) -> Part:
    if not isinstance(part, dict):
        return Text(as_text(part))
    kind = text(part.get("type")) or "unknown"
    value = part.get(kind)
    fields = mapping(value)
    if kind in ("text", "refusal") and isinstance(value, str):
        return Text(value, refusal=kind == "refusal")
    if kind in ("image_url", "audio_url", "video_url") and (url := text(value) or text(fields.get("url"))):
        return Media.from_uri(kind.removesuffix("_url"), None, url)
    if kind == "input_audio" and (data := text(fields.get("data"))):
        return sound(fields.get("format"), data)
    if kind == "file" and (data := text(fields.get("file_data"))):
        return inline_or_linked("document", data)
    if kind == "file" and (file_id := text(fields.get("file_id"))):
        return Media("document", file_id=file_id)
    return other(kind, part)
