"""The events of a buffered stream that is not, or not only, server-sent events. Any of them may be cut short."""

import base64
import json
import re
import struct
from typing import Any

from otel_traj import jsontext
from otel_traj.providers import sse
from otel_traj.providers.values import mapping, text

_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_decode_prefix = json.JSONDecoder(strict=False).raw_decode
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4


def read_google_stream(body: bytes) -> list[Any]:
    """A JSON array, or server-sent events, which a bare JSON error may follow."""
    if body.lstrip().startswith(b"["):
        return _array_items(body.decode("utf-8", "replace"))
    _, found, error = body.rpartition(b"\n{")
    return sse.read_events(body) + ([jsontext.parsed("{" + error.decode("utf-8", "replace"))] if found else [])


def read_bedrock_stream(body: bytes) -> list[Any]:
    """AWS event stream frames, each of which wraps one of the model's own events or reports an exception."""
    events, start = [], 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, _ = _PRELUDE.unpack_from(body, start)
        if size < _PRELUDE.size or start + size > len(body):
            break
        payload = body[start + _PRELUDE.size + headers_size : start + size - _CHECKSUM_BYTES]
        try:
            frame = mapping(jsontext.loads(payload))
            wrapped = text(frame.get("bytes"))
            events.append(sse.parse(base64.b64decode(wrapped)) if wrapped else {"error": frame})
        except ValueError:
            break
        start += size
    return events


def _array_items(source: str) -> list[Any]:
    found: list[Any] = []
    position = source.index("[") + 1
    while gap := _BETWEEN_ITEMS.match(source, position):
        try:
            item, position = _decode_prefix(source, gap.end())
        except (ValueError, RecursionError):
            break
        found.append(item)
    return found
