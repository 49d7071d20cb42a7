"""When two renderings are the same message or the same tool call."""

import re

from otel_traj.document import Message, ToolCall
from otel_traj.document.fingerprints import canonical as canonical
from otel_traj.document.fingerprints import encode_sorted as encode_sorted

_RANDOM = re.compile(r"[A-Za-z0-9]{20}|(?=[A-Za-z]{0,7}[0-9])[A-Za-z0-9]{8}")


def looks_random(given_id: str | None) -> bool:
    """Unlike `call_0` or `functions.search:0`, which are counted and so recur."""
    return _RANDOM.search(given_id or "") is not None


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
