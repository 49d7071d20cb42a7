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
from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import count, items, joined, mapping, text

_TEXT_FIELDS = frozenset({"content", "refusal", "reasoning_content", "reasoning"})
_LIST_FIELDS = frozenset({"images", "annotations", "reasoning_details"})
_OF_ONE_CHUNK = frozenset({"choices", "object", "obfuscation"})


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
    body: dict[str, Any] = {"object": "chat.completion"}
    choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
    done = False
    for chunk in events:
        if not isinstance(chunk, dict):
            done = done or (isinstance(chunk, str) and chunk.startswith("[DONE]"))
            continue
        for key, value in chunk.items():
            if key not in _OF_ONE_CHUNK and (value or (value is not None and key not in body)):
                body[key] = value
        if chunk.get("usage"):
            body[STREAM] = {"usage": "beside" if chunk.get("choices") else "apart"}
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
        self.kind = "function"
        # Such as Gemini's `extra_content`.
        self.further: dict[str, Any] = {}

    def add(self, function: dict[str, Any]) -> None:
        # Some servers send a name in pieces, and others repeat it whole.
        if (name := text(function.get("name"))) and name != self.name:
            self.name += name
        if (piece := function.get("arguments", function.get("input"))) is not None:
            self.arguments.append(piece if isinstance(piece, str) else as_text(piece))

    def whole(self) -> dict[str, Any]:
        function = {"name": self.name, "input" if self.kind == "custom" else "arguments": joined(self.arguments)}
        return {**self.further, "id": self.id, self.kind: function}


class _StreamedChoice:
    def __init__(self) -> None:
        self.texts: defaultdict[str, list[str]] = defaultdict(list)
        self.parts: list[Any] = []
        self.calls: list[_StreamedToolCall] = []
        self.calls_by_index: dict[int | None, _StreamedToolCall] = {}
        self.audio: list[dict[str, Any]] = []
        self.lists: defaultdict[str, list[Any]] = defaultdict(list)
        self.is_legacy_call = False
        # The other fields of the message, and those of the choice, each as it last was.
        self.message: dict[str, Any] = {}
        self.choice: dict[str, Any] = {}
        self.logprobs: list[Any] = []
        self.token_ids: list[Any] = []

    def add(self, choice: dict[str, Any]) -> None:
        for key, value in mapping(choice.get("delta")).items():
            if not value:
                # An SDK gives a program the empty text that it was sent, and null if it was sent none.
                if value == "" and key in _TEXT_FIELDS:
                    self.message[key] = value
            elif key in _TEXT_FIELDS and isinstance(value, str):
                self.texts[key].append(value)
            elif key == "content":
                self._end_text_part()
                self.parts += items(value)
            elif key == "tool_calls":
                for call in items(value):
                    self._add_call(mapping(call))
            elif key == "function_call":
                self.is_legacy_call = True
                self._add_call({"function": value})
            elif key == "audio":
                self.audio.append(mapping(value))
            elif key in _LIST_FIELDS:
                self.lists[key] += items(value)
            elif key == "extra_content":
                self.message[key] = value
        if logprobs := choice.get("logprobs"):
            self.logprobs += items(mapping(logprobs).get("content"))
        if token_ids := choice.get("token_ids"):
            self.token_ids += items(token_ids)
        for key, value in choice.items():
            if value and key not in ("delta", "logprobs", "token_ids"):
                self.choice[key] = value

    def whole(self, index: int) -> dict[str, Any]:
        self._end_text_part()
        message = {"role": "assistant", "content": None, **self.message, **self.lists}
        message |= {key: joined(pieces) for key, pieces in self.texts.items()}
        if self.parts:
            is_one_text = len(self.parts) == 1 and isinstance(self.parts[0], str)
            message["content"] = self.parts[0] if is_one_text else self.parts
        if self.is_legacy_call and len(self.calls) == 1 and self.calls[0].id is None:
            message["function_call"] = self.calls[0].whole().get("function")
        elif self.calls:
            message["tool_calls"] = [call.whole() for call in self.calls]
        if self.audio:
            message["audio"] = _whole_audio(self.audio)
        choice = {"finish_reason": None, **self.choice, "index": index, "message": message}
        if self.logprobs:
            choice["logprobs"] = {"content": self.logprobs}
        return choice | {"token_ids": self.token_ids} if self.token_ids else choice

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
        call.kind = "custom" if delta.get("custom") else call.kind
        for key, value in delta.items():
            if value and key not in ("index", "function", "custom"):
                call.further[key] = value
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
