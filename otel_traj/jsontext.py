"""JSON that survives what agents really produce: lone surrogates, NaN and arbitrary objects."""

import json
import math
import re
from typing import Any

import msgspec

_SURROGATE = re.compile("[\ud800-\udfff]")


def valid_text(text: str) -> str:
    """`text` as valid Unicode: surrogate pairs are joined and lone surrogates become U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain_text(text: str) -> str:
    """`text` as a Postgres text column can hold it, which excludes NUL too."""
    return valid_text(text).replace("\0", "\ufffd")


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


def as_text(value: Any) -> str:
    """A string as it is, any other value as JSON text on one line."""
    if isinstance(value, str):
        return valid_text(value)
    return msgspec.json.format(dumps(value), indent=0).decode()


def parsed(value: Any) -> Any:
    """The object or array that `value` spells in JSON text. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except ValueError:
            pass
    return value
