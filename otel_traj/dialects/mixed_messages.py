"""Messages in OpenAI's layout whose content may be any provider's, and replies as a model call's output."""

from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.document import Message, Reasoning
from otel_traj.observation import ModelCall
from otel_traj.providers import anthropic_messages, gemini, openai_chat
from otel_traj.providers.exchange import Reply, Usage

ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "server_tool_use")
_BLOCKS = (*ANTHROPIC_BLOCKS, "text", "image_url", "input_audio", "file", "refusal")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def read_message(fields: dict[str, Any]) -> list[Message]:
    role = (values.label(fields.get("role")) or "user").lower()
    role = _ROLES.get(role, role)
    if isinstance(fields.get("content"), list):
        fields = _with_openai_parts(fields, role)
    content = fields.get("content")
    if role == "thinking":
        return [Message("assistant", [Reasoning(words)] if (words := values.text(content)) else [])]
    if isinstance(content, dict) and "parts" in content:
        return gemini.read_messages([{"role": "model" if role == "assistant" else "user"} | content])
    # An array attribute cannot hold objects, so each call may be JSON text.
    asked = map(jsontext.parsed, values.json_array(fields.get("tool_calls")) or [])
    calls = [_wrapped(call) for call in asked if isinstance(call, dict)]
    fields = fields | {"role": role, "tool_calls": calls}
    if role == "tool" or not _has_block(content, ANTHROPIC_BLOCKS):
        # A tool may return any JSON. In other messages, objects with a type are parts, if of an unknown kind.
        is_own_json = isinstance(content, list) and not _has_block(content, _BLOCKS if role == "tool" else None)
        return [openai_chat.read_message(fields | {"content": values.text(content)} if is_own_json else fields)]
    messages = anthropic_messages.read_message(fields)
    if calls and not messages[0].tool_calls:
        messages[0] = replace(messages[0], tool_calls=openai_chat.read_message(fields).tool_calls)
    return messages


def read_messages(items: list[Any]) -> list[Message]:
    return [message for item in items if isinstance(item, dict) for message in read_message(item)]


def unpacked(content: Any) -> Any:
    """The content blocks that `content` spells in JSON text. Text that only happens to be JSON stays text."""
    blocks = jsontext.parsed(content)
    return blocks if _has_block(blocks, _BLOCKS) and all(_has_block([block]) for block in blocks) else content


def joined(pieces: list[Message]) -> Message:
    """One reply from the messages that a producer made of its blocks or items."""
    return replace(
        pieces[0],
        content=[part for piece in pieces for part in piece.content],
        tool_calls=[call for piece in pieces for call in piece.tool_calls],
    )


def set_output(call: ModelCall, replies: list[Message], *, each_finished: bool) -> None:
    """Several messages are choices, or one reply in pieces. `each_finished`: all have a finish reason of their own."""
    if len(replies) > 1 and not _are_choices(call, replies, each_finished):
        replies = [joined(replies)]
    if replies:
        call.output, *call.other_choices = replies


def add_reply(call: ModelCall, reply: Reply) -> None:
    """Fill in what the call lacks."""
    if call.output is None and reply.choices:
        call.output, *call.other_choices = reply.choices
    call.response_id = call.response_id or reply.id
    call.response_model = call.response_model or reply.model
    call.stop_reason = call.stop_reason or values.stop_reason(reply.finish_reasons)
    call.prompt_token_ids = call.prompt_token_ids or reply.prompt_token_ids
    call.completion_token_ids = call.completion_token_ids or reply.completion_token_ids
    call.logprobs = call.logprobs or reply.logprobs
    add_usage(call, reply.usage)


def add_usage(call: ModelCall, usage: Usage) -> None:
    """Fill in the counts that the call lacks. A producer's own counts leave out a provider's further iterations."""
    overrides = bool(usage.billing and usage.billing.iterations)
    for name in usage.__struct_fields__:
        if overrides or getattr(call, name) is None:
            setattr(call, name, getattr(usage, name))


def _with_openai_parts(fields: dict[str, Any], role: str) -> dict[str, Any]:
    """Rewrites parts of the form `{type, value}`, as LLaMA-Factory has them, and the Responses API's text."""
    parts, calls, thoughts = [], [], []
    for part in fields["content"]:
        match part:
            case {"type": "text", "value": str(words)} | {"type": "input_text" | "output_text", "text": str(words)}:
                parts.append({"type": "text", "text": words})
            case {"type": "reasoning", "value": str(words)} if role == "assistant":
                thoughts.append(words)
            case {"type": "tool_call", "value": given} if role == "assistant" and "name" in values.json_object(given):
                calls.append(values.json_object(given))
            case {"type": "image_url" | "audio_url" | "video_url" as kind, "value": str(url)}:
                parts.append({"type": kind, kind: url})
            case {"text": str(words), **rest} if not rest and role != "tool":
                parts.append({"type": "text", "text": words})
            case _:
                parts.append(part)
    found = {"tool_calls": calls, "reasoning_content": "".join(thoughts)}
    content = parts if parts or role == "tool" else None
    return fields | {"content": content} | {key: value for key, value in found.items() if value}


def _has_block(content: Any, kinds: tuple[str, ...] | None = None) -> bool:
    return isinstance(content, list) and any(
        isinstance(block, dict) and "type" in block and (kinds is None or block["type"] in kinds) for block in content
    )


def _wrapped(call: dict[str, Any]) -> dict[str, Any]:
    return call if "function" in call or "custom" in call else {"id": call.get("id"), "function": call}


def _are_choices(call: ModelCall, replies: list[Message], each_finished: bool) -> bool:
    if asked_for := values.count(values.first(call.settings, "choice.count", "n", "candidate_count")):
        return asked_for > 1
    # Anthropic's Messages and OpenAI's Responses never give more than one.
    if (call.provider or "").lower() == "anthropic" or (call.response_id or "").startswith(("msg_", "resp_")):
        return False
    return each_finished and all(
        reply.tool_calls or not all(isinstance(part, Reasoning) for part in reply.content) for reply in replies
    )
