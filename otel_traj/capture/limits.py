"""Keeps a span small enough for a Collector's default gRPC limit of 4 MiB.

An otel-traj service takes far more, so what we export ourselves is cut only when its receiver is known.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Media
from otel_traj.providers.outlines import holds_tokens

SPAN_LIMIT_BYTES = 4 * 2**20 - 2**17
# What a span may hold when it starts. The rest is kept for a reply or a result.
START_LIMIT_BYTES = SPAN_LIMIT_BYTES - 2**19
TOOL_TEXT_LIMIT_BYTES = 2**20
# Our own service takes requests of 64 MiB, and so spans that are this many times as large.
DIRECT_SCALE = 12
DIRECT_TEXT_LIMIT_BYTES = 20 * 2**20

# Every text of a conversation may keep _OWN_BYTES. What it needs beyond that comes out of _SHARED_BYTES.
_OWN_BYTES = 2**11
_SHARED_BYTES = 9 * 2**18
NEVER_CUT_BYTES = _SHARED_BYTES // 2
_SHORTEST_CUT_BYTES = 2**6
_MESSAGES = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES)
# An outline may hold a text's tokens too.
TOKEN_ATTRIBUTES = (names.PROMPT_TOKEN_IDS, names.COMPLETION_TOKEN_IDS, names.LOGPROBS, names.REPLY_OUTLINE)
_REPLY = (names.OUTPUT_MESSAGES, names.OUTPUT_ITEMS, *TOKEN_ATTRIBUTES)
_STRUCTURED = (*_MESSAGES, names.TOOL_DEFINITIONS, names.SETTINGS, names.ATTRIBUTES)


def without_tokens(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """For a call whose prompt was redacted. A replay needs the outline for the order and the ids of blocks."""
    return {
        name: value
        for name, value in attributes.items()
        if name not in TOKEN_ATTRIBUTES or (name == names.REPLY_OUTLINE and not holds_tokens(value))
    }


class CallLimit:
    """Cuts the long texts of one call.

    A text's cut depends only on the texts before it. So it is the same in the reply that held it first and in every
    request that repeats it, and assembly knows it for one message.
    """

    def __init__(self, request: Attributes, scale: int = 1) -> None:
        self._scale = scale
        self._shared_bytes = _SHARED_BYTES * scale
        self._uncounted = request.get(names.INPUT_MESSAGES)
        self._request_bytes = size_of(request)
        # No text is cut while all of them together fit in half of what is shared.
        if self._request_bytes > NEVER_CUT_BYTES:
            self._uncounted = None
            self._fit(request, names.INPUT_MESSAGES, START_LIMIT_BYTES * scale)
            self._request_bytes = size_of(request)

    def fit_reply(self, reply: Attributes) -> None:
        if self._shared_bytes == _SHARED_BYTES and self._request_bytes + size_of(reply) <= NEVER_CUT_BYTES:
            return
        if self._uncounted is not None:
            self._fit({names.INPUT_MESSAGES: self._uncounted}, names.INPUT_MESSAGES, START_LIMIT_BYTES)
        self._fit(reply, names.OUTPUT_MESSAGES, SPAN_LIMIT_BYTES * self._scale - self._request_bytes)

    def _fit(self, attributes: Attributes, name: str, limit_bytes: int) -> None:
        """Images and files get the room that text leaves, the newest first. The others keep their size and hash."""
        if not isinstance(text := attributes.get(name), str):
            fit(attributes, limit_bytes)
            return
        messages = jsontext.loads(text)
        data = [_take_data(blob) for blob in _blobs(messages)]
        if (cut := _map_texts(messages, self._cut_in_turn)) != messages:
            attributes[names.ALTERED] = True
        attributes[name] = _json(cut)
        fit(attributes, limit_bytes)
        if any(data) and isinstance(text := attributes.get(name), str):
            room_bytes = limit_bytes - size_of(attributes)
            messages = jsontext.loads(text)
            for blob, content in zip(reversed(list(_blobs(messages))), reversed(data), strict=False):
                if content and (size := _json_bytes(content)) <= room_bytes:
                    blob["content"], room_bytes = content, room_bytes - size
                    del blob["size_bytes"], blob["sha256"]
            attributes[name] = _json(messages)

    def _cut_in_turn(self, text: str) -> str:
        beyond_bytes = _json_bytes(text) - _OWN_BYTES
        if beyond_bytes > self._shared_bytes // 2:
            # A power of two, so that a small change in the history before it makes no difference.
            kept_bytes = max(1 << (self._shared_bytes // 16).bit_length(), _OWN_BYTES)
            text, beyond_bytes = cut_text(text, kept_bytes), kept_bytes - _OWN_BYTES
        self._shared_bytes -= max(beyond_bytes, 0)
        return text


def fit_span(attributes: Attributes, scale: int = 1) -> None:
    """Cuts a span that has ended as it would have been cut at its start and its end."""
    if names.INPUT_MESSAGES not in attributes and names.OUTPUT_MESSAGES not in attributes:
        fit(attributes, SPAN_LIMIT_BYTES * scale)
        return
    reply = {name: attributes.pop(name) for name in _REPLY if name in attributes}
    CallLimit(attributes, scale).fit_reply(reply)
    attributes |= reply


def size_of(attributes: Mapping[str, object]) -> int:
    """The bytes of text in `attributes`."""
    total = 0
    for value in attributes.values():
        if type(value) is str and value.isascii():
            total += len(value)
        elif not isinstance(value, int):
            total += _bytes(value)
    return total


def fit(attributes: Attributes, limit_bytes: int) -> None:
    """Shrink the largest attributes until all fit."""
    if (excess := size_of(attributes) - limit_bytes) <= 0:
        return
    attributes[names.ALTERED] = True
    # Messages come last, since a cut made here differs from call to call.
    for name in sorted(attributes, key=lambda name: (name in _MESSAGES, -_bytes(attributes[name]))):
        value = attributes[name]
        size = _bytes(value)
        if excess <= 0 or size <= (0 if name in _MESSAGES else limit_bytes // 32):
            continue
        room_bytes = max(size - excess, limit_bytes // 32)
        smaller = None
        if isinstance(value, str) and name in _STRUCTURED:
            smaller = _cut_json(jsontext.loads(value), room_bytes, cut_text)
        elif isinstance(value, str) and name not in TOKEN_ATTRIBUTES:
            smaller = cut_text(value, room_bytes)
        if smaller is None:
            del attributes[name]
        else:
            attributes[name] = smaller
        excess -= size - _bytes(smaller)


def cut_text(text: str, limit_bytes: int) -> str:
    """`text` within about `limit_bytes` as a JSON string. A JSON object or array stays valid JSON."""
    if _json_bytes(text) <= limit_bytes:
        return text
    if isinstance(value := jsontext.parsed(text), str):
        return _cut_plain(text, limit_bytes)
    # Half, because it is escaped once more.
    return _cut_json(value, limit_bytes // 2, _cut_plain) or _json({"cut": _cut_plain(text, limit_bytes // 2 - 8)})


def _cut_plain(text: str, limit_bytes: int) -> str:
    if _json_bytes(text) <= limit_bytes:
        return text
    note = f"[cut from {len(text)} characters]"
    room_bytes = max(limit_bytes - len(note), 2)
    head = text[:room_bytes]
    while (size := _json_bytes(head)) > room_bytes:
        head = head[: len(head) * room_bytes // size]
    return head + note


def _cut_json(value: Any, limit_bytes: int, cut: Callable[[str, int], str]) -> str | None:
    """The longest texts are cut to one length. None if even the structure is too large."""
    sizes: list[int] = []

    def measure(text: str) -> str:
        sizes.append(_json_bytes(text))
        return text

    room_bytes = limit_bytes - len(jsontext.dumps(_map_texts(value, measure))) + sum(sizes)
    each_bytes = 1 << limit_bytes.bit_length()
    while each_bytes >= _SHORTEST_CUT_BYTES and sum(min(size, each_bytes) for size in sizes) > room_bytes:
        each_bytes //= 2
    if each_bytes < _SHORTEST_CUT_BYTES:
        return None
    return _json(_map_texts(value, lambda text: cut(text, each_bytes)))


def _blobs(messages: Any) -> Iterator[dict[str, Any]]:
    for message in messages:
        for part in message["parts"]:
            inner = part.get("response") if part["type"] == "tool_call_response" else [part]
            if isinstance(inner, list):
                yield from (each for each in inner if each["type"] == "blob" and "content" in each)


def _take_data(blob: dict[str, Any]) -> str:
    if content := blob["content"]:
        media = Media.from_base64("file", None, content)
        blob.update(content="", size_bytes=media.size_bytes, sha256=media.sha256)
    return str(content)


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = {key: _map_texts(item, change) for key, item in value.items()}
    if value.get("type") == "blob" and changed.get("content") != value.get("content"):
        # Part of a base64 text is of no use.
        changed["content"] = ""
    return changed


def _json(value: Any) -> str:
    return jsontext.dumps(value).decode()


def _json_bytes(text: str) -> int:
    return len(jsontext.dumps(text))


def _bytes(value: object) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode("utf-8", "replace"))
    return sum([_bytes(item) + 8 for item in value]) if isinstance(value, list) else 0
