"""Typed decoding of the commonest Chat Completions messages and chunks, which capture reads on the agent's time.

The types are strict. Whatever does not fit goes the general way, which gives the same result for what does.
"""

import string
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from otel_traj.document import Function, Message, Text, ToolCall
from otel_traj.providers import streams

_NotEmpty = Annotated[str, Meta(min_length=1)]


class _Function(Struct, gc=False):
    name: str
    arguments: str


class _Call(Struct, gc=False):
    function: _Function
    id: _NotEmpty | None = None
    extra_content: None = None


class _Plain(Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    content: _NotEmpty | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: _NotEmpty | None = None
    name: _NotEmpty | None = None
    # What a reply holds when it is appended to the history as it came.
    refusal: None = None
    audio: None = None
    function_call: None = None
    annotations: tuple[()] | None = None


_PlainHistory = list[_Plain]


def read_plain_message(message: dict[str, Any]) -> Message | None:
    try:
        return _as_message(msgspec.convert(message, _Plain))
    except (msgspec.ValidationError, UnicodeError):
        return None


def read_plain_messages(messages: Any) -> list[Message] | None:
    """All of them in one step, or None."""
    try:
        history = msgspec.convert(messages, _PlainHistory)
    except (msgspec.ValidationError, UnicodeError):
        return None
    read = [message for plain in history if (message := _as_message(plain)) is not None]
    return read if len(read) == len(history) else None


def _as_message(plain: _Plain) -> Message | None:
    calls: list[ToolCall] = []
    if plain.tool_calls:
        if plain.role != "assistant":
            return None
        for call in plain.tool_calls:
            calls.append(ToolCall(id=call.id, function=Function(call.function.name, call.function.arguments)))
    elif plain.content is None:
        return None
    content = plain.content
    return Message(plain.role, [Text(content)] if content else [], calls, plain.tool_call_id, None, plain.name)


class _Delta(Struct, forbid_unknown_fields=True, gc=False):
    content: msgspec.Raw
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
_decode_string = msgspec.json.Decoder(str).decode
# OpenAI ends each chunk with random characters, so that its length does not give the text away.
_PADDING = (string.ascii_letters + string.digits).encode()


def read_events(body: bytes) -> list[Any]:
    """As `sse.read_events`, but with each series of chunks that only add text as two: its first, and the rest."""
    events: list[Any] = []
    series: list[tuple[dict[str, str], list[bytes]]] = []
    pieces: list[bytes] | None = None
    # What stood around the text in the last chunk that was decoded. Most servers repeat it to the byte.
    head, tail, frame_bytes, is_padded = b"", b"", -1, False
    for data in streams.split(body):
        bare = data
        if is_padded:
            # One that was cut within its padding never reached the agent.
            bare = data[:-2].rstrip(_PADDING) if data.endswith(b'"}') else b""
        piece = bare.removeprefix(head).removesuffix(tail)
        if len(bare) - len(piece) == frame_bytes and pieces is not None:
            pieces.append(piece)
            continue
        if (literal := _text_literal(data)) is None:
            events.append(streams.parse(data))
            pieces = None
            continue
        if pieces is None:
            # The first is read whole, for the id and the model that they all repeat.
            delta: dict[str, str] = {}
            series.append((delta, pieces := []))
            events += [streams.parse(data), {"choices": [{"delta": delta}]}]
        else:
            pieces.append(literal[1:-1])
        if (at := data.find(literal)) == data.rfind(literal):
            bare = data.removesuffix(b'"}').rstrip(_PADDING)
            is_padded = bare.endswith(b'"obfuscation":"')
            head, tail = data[: at + 1], (bare if is_padded else data)[at + len(literal) - 1 :]
            frame_bytes = len(head) + len(tail)
    try:
        for delta, pieces in series:
            delta["content"] = _decode_string(b'"%b"' % b"".join(pieces))
    except ValueError:
        # Some piece was more than text, or half a character.
        return streams.read_events(body)
    return events


def _text_literal(data: bytes) -> bytes | None:
    """The text as it is written, quotes included, if the chunk adds nothing else."""
    try:
        literal = bytes(_decode_text_chunk(data).choices[0].delta.content)
    except (ValueError, RecursionError):
        return None
    return literal if literal.startswith(b'"') else None
