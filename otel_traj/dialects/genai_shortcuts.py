"""Typed decoding of the commonest messages in the GenAI conventions' form.

The types are strict. Whatever does not fit goes the general way, which gives the same result for what does.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from otel_traj.dialects import values
from otel_traj.document import Function, Message, Part, Text, ToolCall

_NotEmpty = Annotated[str, Meta(min_length=1)]


class _Text(Struct, tag="text", forbid_unknown_fields=True, gc=False):
    content: _NotEmpty


class _Call(Struct, tag="tool_call", forbid_unknown_fields=True):
    name: str
    id: str | None = None
    arguments: Any = None


class _Result(Struct, tag="tool_call_response", forbid_unknown_fields=True, gc=False):
    response: _NotEmpty
    id: str | None = None


class _Plain(Struct, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: str | None = None


_decode = msgspec.json.Decoder(_Plain).decode


def read_plain_message(text: bytes) -> list[Message] | None:
    try:
        plain = _decode(text)
    except (ValueError, RecursionError):
        return None
    content: list[Part] = []
    calls: list[ToolCall] = []
    for part in plain.parts:
        if isinstance(part, _Text):
            content.append(Text(part.content))
        elif isinstance(part, _Call):
            function = Function(values.label(part.name) or "", values.text(part.arguments) or "")
            calls.append(ToolCall(id=values.label(part.id), function=function))
        elif len(plain.parts) == 1:
            return [Message("tool", [Text(part.response)], tool_call_id=values.label(part.id), is_error=False)]
        else:
            return None
    return [Message("assistant" if calls else plain.role, content, calls)]
