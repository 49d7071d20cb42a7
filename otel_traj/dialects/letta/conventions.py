"""Letta's habits, resolved in the same way for every route that reports a Letta run."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Media, Message, Part, Reasoning, Text, ToolCall
from otel_traj.providers import values

Ending = Literal["completed", "paused", "limit", "cancelled", "failed"]

_ANSWER_TOOL = "send_message"
PAUSE = "requires_approval"

_ENDINGS: dict[str, Ending] = {
    "end_turn": "completed",
    "tool_rule": "completed",
    PAUSE: "paused",
    "max_steps": "limit",
    "cancelled": "cancelled",
    "error": "failed",
    "llm_api_error": "failed",
    "invalid_llm_response": "failed",
    "invalid_tool_call": "failed",
    "no_tool_call": "failed",
    "max_tokens_exceeded": "failed",
    "insufficient_credits": "failed",
    "context_window_overflow_in_system_prompt": "failed",
}
_STATUSES: dict[str | None, Ending] = {"completed": "completed", "failed": "failed", "cancelled": "cancelled"}
_STOP_REASONS = {"tool_rule": "end_turn", "max_tokens_exceeded": "max_tokens", PAUSE: "tool_calls"}
_AUTOMATIC = ("heartbeat", "system_alert", "login")
_OPENING, _CLOSING = "<system-reminder>", "</system-reminder>"


def ending(stop_reason: str | None, status: str | None = None) -> Ending | None:
    """How a run ended, or None if that is not known. The server stores some failed runs as `completed`."""
    by_status = _STATUSES.get(status)
    by_reason = _ENDINGS.get(stop_reason or "")
    if by_reason in ("failed", "cancelled"):
        return by_reason
    return by_status if by_status in ("failed", "cancelled") else by_reason or by_status


def common_stop_reason(stop_reason: str | None) -> str | None:
    """The document's word for one of Letta's stop reasons."""
    return _STOP_REASONS.get(stop_reason or "", stop_reason)


def read_content(content: Any) -> list[Part]:
    """A message's content as Letta's API spells it: text, or a list of parts."""
    if isinstance(content, str):
        return [Text(content)]
    return [_part(part) for part in values.objects(content)]


def user_messages(message: Message) -> list[Message]:
    """A message sent in the user's role, as what the user wrote and what Letta added, in their order."""
    pieces: list[tuple[bool, Part]] = []
    for part in message.content:
        pieces += _by_author(part.text) if isinstance(part, Text) else [(False, part)]
    messages: list[Message] = []
    for automatic, part in pieces:
        if messages and (messages[-1].role == "system") == automatic:
            messages[-1].content.append(part)
        elif automatic:
            messages.append(replace(message, role="system", sent_as="user", content=[part]))
        else:
            messages.append(replace(message, content=[part]))
    return messages or [message]


def answer_of(call: ToolCall) -> str | None:
    """What a `send_message` call tells the user. None for any other call, and for a malformed one."""
    if call.function.name != _ANSWER_TOOL:
        return None
    answer = values.mapping(jsontext.parsed(call.function.arguments)).get("message")
    return answer if isinstance(answer, str) else None


def answer_call_ids(messages: Iterable[Message]) -> set[str | None]:
    """The calls that `assistant_message` turns into text. Their results say nothing, and are left out."""
    return {call.id for message in messages for call in message.tool_calls if answer_of(call) is not None}


def assistant_message(message: Message) -> Message:
    """With each `send_message` call as the text that it sends."""
    answers = [answer_of(call) for call in message.tool_calls]
    texts = [Text(answer) for answer in answers if answer is not None]
    if not texts:
        return message
    calls = [call for call, answer in zip(message.tool_calls, answers, strict=True) if answer is None]
    return replace(message, content=[*message.content, *texts], tool_calls=calls)


def tool_result(text: str) -> tuple[str, bool | None]:
    """A result without the server's wrapper, and whether that says it failed. None if there was no wrapper."""
    wrapper = values.mapping(jsontext.parsed(text))
    if wrapper.keys() != {"status", "message", "time"} or wrapper["status"] not in ("OK", "Failed"):
        return text, None
    return jsontext.as_text(wrapper["message"]), wrapper["status"] == "Failed"


def _by_author(text: str) -> list[tuple[bool, Part]]:
    """Each piece, and whether Letta wrote it."""
    packed = values.mapping(jsontext.parsed(text))
    if "time" in packed and packed.get("type") in _AUTOMATIC:
        return [(True, Text(text))]
    if "time" in packed and packed.get("type") == "user_message" and isinstance(packed.get("message"), str):
        text = packed["message"]
    pieces = _around_reminders(text)
    if len(pieces) == 1:
        return [(False, Text(text))]
    return [(index % 2 == 1, Text(piece.strip())) for index, piece in enumerate(pieces) if piece.strip()]


def _around_reminders(text: str) -> list[str]:
    """Text and reminders by turns. A pattern would search to the end from every opening that is never closed."""
    pieces: list[str] = []
    done = 0
    while (start := text.find(_OPENING, done)) >= 0 and (end := text.find(_CLOSING, start)) >= 0:
        pieces += text[done:start], text[start : end + len(_CLOSING)]
        done = end + len(_CLOSING)
    return [*pieces, text[done:]]


def _part(part: dict[str, Any]) -> Part:
    kind = values.text(part.get("type")) or "text"
    if kind == "text" and isinstance(part.get("text"), str):
        return Text(part["text"])
    if kind == "reasoning" and isinstance(part.get("reasoning"), str):
        return Reasoning(part["reasoning"], values.text(part.get("signature")))
    if kind == "image":
        source = values.mapping(part.get("source"))
        mime_type = values.text(source.get("media_type"))
        if data := values.text(source.get("data")):
            return Media.from_base64("image", mime_type, data)
        if url := values.text(source.get("url")):
            return Media.from_uri("image", mime_type, url)
        return Media("image", mime_type, file_id=values.text(source.get("file_id")))
    return values.other(kind, part)
