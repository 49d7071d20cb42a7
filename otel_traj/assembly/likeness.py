"""When two renderings are the same message or the same tool call."""

import msgspec

from otel_traj import jsontext
from otel_traj.document import Message, ToolCall

encode_sorted = msgspec.json.Encoder(order="sorted").encode


def canonical(text: str) -> str:
    """JSON text without its spacing and key order. Other text without the space around it."""
    value = jsontext.parsed(text)
    return value.strip() if isinstance(value, str) else encode_sorted(value).decode()


def same_text(a: str, b: str) -> bool:
    return a == b or canonical(a) == canonical(b)


def same_arguments(a: str, b: str) -> bool:
    return same_text(a or "{}", b or "{}")


def call_key(call: ToolCall) -> str:
    return f"call {call.function.name} {canonical(call.function.arguments or '{}')}"


def reply_keys(reply: Message) -> list[str]:
    """Everything that a later replay of this reply may be known by, the surest first."""
    keys = [f"id {call.id}" for call in reply.tool_calls if call.id]
    keys += [call_key(call) for call in reply.tool_calls]
    return [*keys, f"text {text}"] if (text := reply.text.strip()) or not keys else keys
