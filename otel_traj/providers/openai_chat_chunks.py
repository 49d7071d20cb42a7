"""Splits a Chat Completions stream into chunks, and rebuilds a plain body from them, so that one reader serves both."""

import base64
import string
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from otel_traj.jsontext import as_text
from otel_traj.providers import streams
from otel_traj.providers.values import count, items, joined, mapping, text

_TEXT_FIELDS = frozenset({"content", "refusal", "reasoning_content", "reasoning"})
_BODY_FIELDS = ("id", "model", "usage", "service_tier", "prompt_token_ids", "error")


# A chunk that adds text and nothing else. Any other fails to decode as these types.
class _TextDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: msgspec.Raw
    role: str | None = None
    refusal: None = None


class _TextChoice(Struct, gc=False):
    delta: _TextDelta
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None
    token_ids: None = None
    error: None = None


class _TextChunk(Struct, gc=False):
    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None
    prompt_token_ids: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode
_decode_string = msgspec.json.Decoder(str).decode
# OpenAI ends each chunk with random characters, so that its length does not give the text away.
_PADDING = (string.ascii_letters + string.digits).encode()


def read_events(body: bytes) -> list[Any]:
    """As `streams.read_events`, but a series of text-only chunks becomes two events: its first, and all the rest."""
    events: list[Any] = []
    series: list[tuple[dict[str, str], list[bytes]]] = []
    pieces: list[bytes] | None = None
    # What stood around the text in the last chunk that was decoded. Most servers repeat it to the byte.
    head, tail, frame_bytes, is_padded = b"", b"", -1, False
    for data in streams.split(body):
        bare = data
        if is_padded:
            # A chunk that was cut within its padding never reached the agent.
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


def merge_chunks(events: Iterable[Any]) -> tuple[dict[str, Any], bool]:
    """The body, and whether `[DONE]` was seen."""
    body: dict[str, Any] = {}
    choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
    done = False
    for chunk in events:
        if not isinstance(chunk, dict):
            done = done or (isinstance(chunk, str) and chunk.startswith("[DONE]"))
            continue
        for key in _BODY_FIELDS:
            if value := chunk.get(key):
                body[key] = value
        if chunk.get("object") == "error":
            body["error"] = chunk
        for choice in items(chunk.get("choices")):
            if isinstance(choice, dict):
                index = choice.get("index")
                choices[index if isinstance(index, int) else 0].add(choice)
    body["choices"] = [choice.whole(index) for index, choice in choices.items()]
    return body, done


class _StreamedToolCall:
    def __init__(self) -> None:
        self.id: str | None = None
        self.name = ""
        self.arguments: list[str] = []
        self.extra_content: Any = None

    def add(self, function: dict[str, Any]) -> None:
        # Some servers send a name in pieces, and others repeat it whole.
        if (name := text(function.get("name"))) and name != self.name:
            self.name += name
        if (piece := function.get("arguments", function.get("input"))) is not None:
            self.arguments.append(piece if isinstance(piece, str) else as_text(piece))

    def whole(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": joined(self.arguments)}
        return {"id": self.id, "function": function, "extra_content": self.extra_content}


class _StreamedChoice:
    def __init__(self) -> None:
        self.texts: defaultdict[str, list[str]] = defaultdict(list)
        self.parts: list[Any] = []
        self.calls: list[_StreamedToolCall] = []
        self.calls_by_index: dict[int | None, _StreamedToolCall] = {}
        self.audio: list[dict[str, Any]] = []
        self.images: list[Any] = []
        self.annotations: list[Any] = []
        self.reasoning_details: list[Any] = []
        self.extra_content: Any = None
        self.logprobs: list[Any] = []
        self.token_ids: list[Any] = []
        self.finish_reason: Any = None
        self.error: Any = None

    def add(self, choice: dict[str, Any]) -> None:
        for key, value in mapping(choice.get("delta")).items():
            if not value:
                continue
            if key in _TEXT_FIELDS and isinstance(value, str):
                self.texts[key].append(value)
            elif key == "content":
                self._end_text_part()
                self.parts += items(value)
            elif key == "tool_calls":
                for call in items(value):
                    self._add_call(mapping(call))
            elif key == "function_call":
                self._add_call({"function": value})
            elif key == "audio":
                self.audio.append(mapping(value))
            elif key == "images":
                self.images += items(value)
            elif key == "annotations":
                self.annotations += items(value)
            elif key == "reasoning_details":
                self.reasoning_details += items(value)
            elif key == "extra_content":
                self.extra_content = value
        if logprobs := choice.get("logprobs"):
            self.logprobs += items(mapping(logprobs).get("content"))
        if token_ids := choice.get("token_ids"):
            self.token_ids += items(token_ids)
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self.error = choice.get("error") or self.error

    def whole(self, index: int) -> dict[str, Any]:
        self._end_text_part()
        message: dict[str, Any] = {key: joined(pieces) for key, pieces in self.texts.items()}
        message["content"] = self.parts
        message["tool_calls"] = [call.whole() for call in self.calls]
        message["images"] = self.images
        message["annotations"] = self.annotations
        message["reasoning_details"] = self.reasoning_details
        message["extra_content"] = self.extra_content
        if self.audio:
            message["audio"] = _whole_audio(self.audio)
        return {
            "index": index,
            "message": message,
            "finish_reason": self.finish_reason,
            "logprobs": {"content": self.logprobs},
            "token_ids": self.token_ids,
            "error": self.error,
        }

    def _end_text_part(self) -> None:
        if pieces := self.texts.pop("content", None):
            self.parts.append(joined(pieces))

    def _add_call(self, delta: dict[str, Any]) -> None:
        index, call_id = count(delta.get("index")), text(delta.get("id"))
        function = mapping(delta.get("function") or delta.get("custom"))
        call = self.calls_by_index.get(index)
        # Some servers give parallel calls one index, or none: only a new id with a name tells them apart.
        if call is None or (call_id and call.id and call_id != call.id and function.get("name")):
            call = self.calls_by_index[index] = _StreamedToolCall()
            self.calls.append(call)
        call.id = call.id or call_id
        call.extra_content = delta.get("extra_content") or call.extra_content
        call.add(function)


def _whole_audio(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    try:
        # Each piece is padded by itself, so the base64 texts cannot simply be joined.
        sound = b"".join([base64.b64decode(text(piece.get("data")) or "") for piece in pieces])
    except ValueError:
        sound = b""
    return {
        "id": next((piece["id"] for piece in pieces if piece.get("id")), None),
        "data": base64.b64encode(sound).decode(),
        "transcript": joined([text(piece.get("transcript")) or "" for piece in pieces]),
    }


def _text_literal(data: bytes) -> bytes | None:
    """The text as it is written, quotes included, if the chunk adds nothing else."""
    try:
        literal = bytes(_decode_text_chunk(data).choices[0].delta.content)
    except (ValueError, RecursionError):
        return None
    return literal if literal.startswith(b'"') else None
