"""The older GenAI conventions' events, one for each message. They come as span events and as log records."""

from collections.abc import Iterable
from typing import Any

from otel_traj.dialects import mixed_messages, replies, values
from otel_traj.document import Message
from otel_traj.observation import ModelCall

CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}

# Google's instrumentation writes this where content is switched off.
_HIDDEN = "<elided>"


def read_events(call: ModelCall, events: Iterable[tuple[str, Any]]) -> None:
    """Fill in the call from its events, each a name and a body."""
    prompt: list[Message] = []
    choices: list[Message] = []
    for name, given in events:
        body = body_of(given)
        if name in ROLES:
            prompt += read_prompt_message(name, body)
        elif name == CHOICE:
            choices += read_choice(body)
            call.stop_reason = call.stop_reason or values.stop_reason(body.get("finish_reason"))
    call.input = call.input or prompt or None
    if call.output is None:
        replies.set_output(call, choices, each_finished=True)


def body_of(given: Any) -> dict[str, Any]:
    """Span events cannot nest, so some producers put the whole body in one attribute."""
    body = values.json_object(given)
    return values.json_object(body.get("gen_ai.event.content")) or body


def read_prompt_message(name: str, body: dict[str, Any]) -> list[Message]:
    """Empty if content is switched off."""
    call_id = values.first(body, "tool_call_id", "id") if ROLES[name] == "tool" else None
    return _read(body | {"role": body.get("role") or ROLES[name], "tool_call_id": values.label(call_id)})


def read_choice(body: dict[str, Any]) -> list[Message]:
    """Empty if content is switched off."""
    given = body.get("message")
    message = values.json_object(given)
    if isinstance(given, str) and not message.keys() & {"role", "content", "tool_calls"}:
        message = {"content": given}
    return _read(body | {key: value for key, value in message.items() if value} | {"role": "assistant"})


def _read(fields: dict[str, Any]) -> list[Message]:
    content = fields.get("content")
    if content == _HIDDEN:
        return []
    messages = mixed_messages.read_message(fields | {"content": mixed_messages.unpacked(content)})
    # With content off, a tool call still has its id and name.
    has_arguments = any(_has_arguments(call) for call in values.json_array(fields.get("tool_calls")) or [])
    return messages if content is not None or has_arguments or fields.get("refusal") else []


def _has_arguments(call: Any) -> bool:
    call = values.json_object(call)
    return values.json_object(call.get("function", call)).get("arguments") is not None
