"""Typed views of JSON values that may be missing, and the parts that every provider's reader builds alike."""

import math
from collections.abc import Iterable
from typing import Any

from otel_traj.document import Function, Media, Message, Other, Part, Text, ToolCall
from otel_traj.document.media import with_content
from otel_traj.document.messages import SMALL_MEDIA_BYTES
from otel_traj.jsontext import as_text, valid_text


class ReadItems(list[Any]):
    """Stands in a request for the array of its history, which has been read into `messages`. Holds the last items."""

    def __init__(self, last: list[Any], messages: list[Message]) -> None:
        super().__init__(last)
        self.messages = messages


def already_read(history: Any) -> list[Message]:
    return history.messages.copy() if isinstance(history, ReadItems) else []


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def at(value: Any, *keys: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_list(value: Any) -> list[Any]:
    """For a field that holds a list, or its one item."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text(value: Any) -> str | None:
    """A string that is not empty."""
    return value if value and isinstance(value, str) else None


def count(value: Any) -> int | None:
    """A whole number from 0 up, within what OTLP can carry."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else None


def token_ids(value: Any) -> list[int] | None:
    return value if value and isinstance(value, list) and set(map(type, value)) == {int} else None


def logprob(value: Any) -> float | None:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return float(value) if type(value) is int and abs(value) < 2**63 else None


def joined(pieces: Iterable[str]) -> str:
    """Streamed pieces as one text. A surrogate pair may be split between two of them."""
    return valid_text("".join(pieces))


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a list, or a lone object."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def known_sum(*counts: int | None) -> int | None:
    known = [number for number in counts if number is not None]
    return count(sum(known)) if known else None


_MAX_DEPTH = 32


def other(kind: str, value: Any) -> Other:
    """Without the nulls and cache marks that a client adds when it replays the part. Large files are measured."""
    return Other(kind, _as_sent(value, 0))


def tool_call(call_id: Any, name: Any, arguments: Any, namespace: Any = None) -> ToolCall:
    function = Function(text(name) or "", "" if arguments is None else as_text(arguments), text(namespace))
    return ToolCall(id=text(call_id), function=function)


def tool_result(call_id: Any, content: list[Part], *, failed: bool = False, name: Any = None) -> Message:
    # As a span attribute, a result with no parts would read as the text "[]".
    return Message("tool", content or [Text("")], tool_call_id=text(call_id), is_error=failed or None, name=text(name))


def inline_or_linked(modality: str, data: str) -> Media:
    read = Media.from_uri if data.startswith(("data:", "http://", "https://")) else Media.from_base64
    return read(modality, None, data)


def sound(encoding: Any, data: str) -> Media:
    encoding = text(encoding)
    return Media.from_base64("audio", encoding and f"audio/{'mpeg' if encoding == 'mp3' else encoding}", data)


def _as_sent(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [_as_sent(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: item if key in ("input", "args") else _as_sent(item, depth + 1)
        for key, item in value.items()
        if item is not None and key != "cache_control"
    }
    data = text(kept.get("data")) if kept.get("type") == "base64" else None
    if data and ((media := Media.from_base64("file", None, data)).size_bytes or 0) > SMALL_MEDIA_BYTES:
        return with_content(kept, media.data or "", media.size_bytes, media.sha256)
    return kept
