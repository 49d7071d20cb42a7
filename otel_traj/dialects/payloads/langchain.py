"""LangChain's messages and results, in the several ways that they are serialised."""

from typing import Any

from otel_traj.document import Media, Message, Part, Reasoning, Role, Text
from otel_traj.providers import Reply, Request, Usage, anthropic_messages, openai_chat
from otel_traj.providers.usage import billing
from otel_traj.providers.values import count, items, known_sum, mapping, objects, text, tool_call, tool_result

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
# These blocks repeat the message's `tool_calls`.
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "function_call")


def holds_messages(given: Any) -> bool:
    messages = _first_prompt(given)
    return all(isinstance(item, dict) for item in messages) and any(map(_is_message, messages))


def fields_of(message: Any) -> dict[str, Any]:
    message = mapping(message)
    if "lc" in message:
        # Older releases name the kind of message only by its class.
        kind = str(items(message.get("id"))[-1:]).strip("[']").removesuffix("Message").lower()
        return {"type": kind, **mapping(message.get("kwargs"))}
    return {"type": message.get("type"), **mapping(message.get("data"))} if "data" in message else message


def read_request(given: Any) -> Request:
    return Request(messages=[read_message(item) for item in _first_prompt(given)])


def read_result(result: dict[str, Any]) -> Reply:
    generations = objects(_first_prompt(result.get("generations")))
    messages = [fields_of(item.get("message")) or {"content": item.get("text")} for item in generations]
    first = messages[0] if messages else {}
    about = {**mapping(result.get("llm_output")), **mapping(first.get("response_metadata"))}
    about |= mapping(generations[0].get("generation_info")) if generations else {}
    return Reply(
        id=text(about.get("id")),
        model=text(about.get("model_name")) or text(about.get("model")),
        choices=[read_message({**message, "role": "assistant"}) for message in messages],
        finish_reasons=[_finish_reason(about)],
        usage=_usage(mapping(first.get("usage_metadata"))),
    )


def _finish_reason(about: dict[str, Any]) -> str | None:
    """LangChain keeps each provider's own key. Responses has a status, which a finished reply does not need."""
    if (status := text(about.get("status"))) in ("incomplete", "queued", "in_progress", "cancelled"):
        return text(mapping(about.get("incomplete_details")).get("reason")) or status
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason")
    return next((reason for key in keys if (reason := text(about.get(key)))), None)


def read_message(message: dict[str, Any]) -> Message:
    fields = fields_of(message)
    given_role = text(fields.get("role")) or text(fields.get("type"))
    role = _ROLES.get(given_role, "tool" if fields.get("tool_call_id") else "user")
    content = fields.get("content")
    parts = [part for block in (content if isinstance(content, list) else [content]) for part in _read_block(block)]
    if role == "tool":
        failed = fields.get("status") == "error"
        return tool_result(fields.get("tool_call_id"), parts, failed=failed, name=fields.get("name"))
    if role != "assistant":
        return Message(role, parts, name=text(fields.get("name")), sent_as=None if given_role in _ROLES else given_role)
    # What LangChain has no field for stands here as the provider sent it.
    extra = openai_chat.read_message({**mapping(fields.get("additional_kwargs")), "role": "assistant"})
    asked = objects(fields.get("tool_calls")) + objects(fields.get("invalid_tool_calls"))
    calls = [tool_call(call.get("id"), call.get("name"), call.get("args")) for call in asked if "function" not in call]
    # Langfuse's JavaScript handler writes them as OpenAI does.
    calls = calls or openai_chat.read_message({"role": "assistant", "tool_calls": asked}).tool_calls
    return Message(role, extra.content + parts, extra.tool_calls or calls)


def _first_prompt(given: Any) -> list[Any]:
    """A model takes a batch of prompts, and is traced once for each."""
    batch = items(given)
    return batch[0] if batch and isinstance(batch[0], list) else batch


def _is_message(item: dict[str, Any]) -> bool:
    if "lc" in item or "additional_kwargs" in item or "additional_kwargs" in mapping(item.get("data")):
        return True
    return any("args" in call for call in objects(item.get("tool_calls")))


def _read_block(block: Any) -> list[Part]:
    if not isinstance(block, dict):
        return [Text(str(block))] if block else []
    kind = text(block.get("type"))
    if kind in _CALL_BLOCKS:
        return []
    if kind == "reasoning":
        words = text(block.get("reasoning")) or "".join(
            text(s.get("text")) or "" for s in objects(block.get("summary"))
        )
        signature = text(block.get("encrypted_content"))
        return [Reasoning(words, signature)] if words or signature else []
    if kind in ("image", "audio", "video", "file"):
        modality, mime_type = "document" if kind == "file" else kind, text(block.get("mime_type"))
        if data := text(block.get("base64")) or text(block.get("data")):
            return [Media.from_base64(modality, mime_type, data)]
        if url := text(block.get("url")):
            return [Media.from_uri(modality, mime_type, url)]
    if kind in ("thinking", "redacted_thinking") or "source" in block:
        return anthropic_messages.read_content([block])
    return openai_chat.read_message({"role": "user", "content": [block]}).content


def _usage(usage: dict[str, Any]) -> Usage:
    given, made = mapping(usage.get("input_token_details")), mapping(usage.get("output_token_details"))
    # For OpenAI's tiers, the details have the tier's name before their own.
    tier = next((name for name in ("priority", "flex") if name in given), None)
    prefix = f"{tier}_" if tier else ""
    # For Anthropic, `cache_creation` is 0 where the writes are given by lifetime.
    for_an_hour = count(given.get("ephemeral_1h_input_tokens"))
    by_lifetime = known_sum(count(given.get("ephemeral_5m_input_tokens")), for_an_hour)
    return Usage(
        input_tokens=count(usage.get("input_tokens")),
        output_tokens=count(usage.get("output_tokens")),
        cache_read_tokens=count(given.get(f"{prefix}cache_read")),
        cache_write_tokens=by_lifetime or count(given.get(f"{prefix}cache_creation")),
        reasoning_tokens=count(made.get(f"{prefix}reasoning")),
        billing=billing(
            service_tier=tier,
            cache_write_1h_tokens=for_an_hour,
            input_audio_tokens=given.get("audio"),
            output_audio_tokens=made.get("audio"),
        ),
    )
