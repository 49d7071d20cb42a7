"""JSON that survives what agents really produce, such as lone surrogates and NaN, and the text in a JSON value."""

import json
import math
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

# Far enough below Python's recursion limit that whatever is kept can be read again from any depth of stack.
MAX_DEPTH = 256

_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_SURROGATE = re.compile("[\ud800-\udfff]")


def valid_text(text: str) -> str:
    """`text` as valid Unicode: surrogate pairs are joined and lone surrogates become U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain_text(text: str) -> str:
    """`text` as a Postgres text column can hold it, which excludes NUL too."""
    return (text if text.isascii() else valid_text(text)).replace("\0", "\ufffd")


def valid_json(value: Any) -> Any:
    """A copy of `value` in JSON's own types. NaN and infinities become null, unknown objects their `str()`."""
    if isinstance(value, str):
        return valid_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {valid_text(str(key)): valid_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [valid_json(item) for item in value]
    return valid_json(msgspec.to_builtins(value, enc_hook=str))


_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode = msgspec.json.Decoder().decode
# Equal values give equal bytes. The ids of imported runs depend on this spelling.
dumps_sorted = msgspec.json.Encoder(order="sorted").encode


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        return _encode(valid_json(value))


def loads(text: str | bytes) -> Any:
    """Parse JSON, also with NaN, lone surrogates or invalid UTF-8. Raises ValueError for anything else."""
    try:
        try:
            return _decode(text)
        except ValueError:
            source = text if isinstance(text, str) else text.decode("utf-8", "replace")
            return valid_json(json.loads(source, strict=False))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def is_too_deep(text: str | bytes, limit: int = MAX_DEPTH) -> bool:
    """Whether this JSON text nests more than `limit` levels."""
    if len(text) <= 2 * limit:
        return False
    data = text.encode("utf-8", "replace") if isinstance(text, str) else text
    if data.count(b"[") + data.count(b"{") <= limit:
        return False
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_DEPTH_STEPS, _NOT_STRUCTURE)
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(array("b", steps)), default=0) > limit


def as_text(value: Any) -> str:
    """A string as it is, any other value as JSON text on one line."""
    if isinstance(value, str):
        return valid_text(value)
    return msgspec.json.format(dumps(value), indent=0).decode()


def parsed(value: Any) -> Any:
    """The object or array that `value` spells in JSON text. Any other value, or one too deep, comes back as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") and not is_too_deep(value):
        try:
            return loads(value)
        except ValueError:
            pass
    return value


def canonical(text: str) -> str:
    """JSON text without its spacing and key order. Other text without the space around it."""
    value = parsed(text)
    return value.strip() if isinstance(value, str) else dumps_sorted(value).decode()


def shorten(text: str, limit: int) -> str:
    """`text` on one line of at most `limit` characters, cut between words where possible."""
    line = " ".join(text.lstrip()[: limit * 8].split())
    if len(line) <= limit:
        return line
    cut = line[: limit - 1]
    return (cut[:space] if (space := cut.rfind(" ")) > limit // 2 else cut).rstrip(" ,;:.") + "…"


def leaves(value: Any) -> Iterator[tuple[str, str]]:
    """The strings and numbers in `value` in order, each with its nearest key. JSON inside strings is opened."""
    stack = [("", value)]
    while stack:
        key, item = stack.pop()
        item = parsed(item)
        if isinstance(item, dict):
            stack.extend(reversed(item.items()))
        elif isinstance(item, list):
            stack.extend((key, element) for element in reversed(item))
        elif item is not None and (text := as_text(item)).strip():
            yield key, text
