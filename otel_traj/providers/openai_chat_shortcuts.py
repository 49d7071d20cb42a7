"""Typed decoding of the commonest Chat Completions messages and chunks, which capture reads on the agent's time.

The types are strict. Whatever does not fit goes the general way, which gives the same result for what does.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from otel_traj.document import Message, Text, ToolCall
from otel_traj.providers import sse

_NotEmpty = Annotated[str, Meta(min_length=1)]


class _Plain(Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    content: _NotEmpty | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: _NotEmpty | None = None
    name: _NotEmpty | None = None
    # What a reply holds when it is appended to the history as it came.
    refusal: None = None
    audio: None = None
    function_call: None = None
    annotations: tuple[()] | None = None


def read_plain_message(message: dict[str, Any]) -> Message | None:
    try:
        plain = msgspec.convert(message, _Plain)
    except (msgspec.ValidationError, UnicodeError):
        return None
    calls = plain.tool_calls
    if calls:
        if plain.role != "assistant" or "" in [call.id for call in calls]:
            return None
    elif plain.content is None:
        return None
    content = plain.content
    return Message(plain.role, [Text(content)] if content else [], calls or [], plain.tool_call_id, None, plain.name)


class _Delta(Struct, forbid_unknown_fields=True, gc=False):
    content: str
    role: str | None = None
    refusal: None = None


class _Choice(Struct, gc=False):
    delta: _Delta
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None
    token_ids: None = None
    error: None = None


class _TextChunk(Struct, gc=False):
    choices: tuple[_Choice]
    usage: None = None
    error: None = None
    prompt_token_ids: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


def read_events(body: bytes) -> list[Any]:
    """As `sse.read_events`, but with each series of chunks that only add text as two: its first, and the rest."""
    events: list[Any] = []
    pieces: list[str] | None = None
    series: list[tuple[dict[str, Any], list[str]]] = []
    for data in sse.split(body):
        try:
            piece = _decode_text_chunk(data).choices[0].delta.content
        except (ValueError, RecursionError):
            events.append(sse.parse(data))
            pieces = None
            continue
        if pieces is None:
            # The first is read whole, for the id and the model that they all repeat.
            delta: dict[str, str] = {}
            series.append((delta, pieces := []))
            events += [sse.parse(data), {"choices": [{"delta": delta}]}]
        else:
            pieces.append(piece)
    for delta, pieces in series:
        delta["content"] = "".join(pieces)
    return events
