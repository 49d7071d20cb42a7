"""Splits a buffered stream into events: server-sent events, and the other framings that providers use."""

import base64
import json
import re
import struct
from typing import Any

import msgspec

from otel_traj import jsontext
from otel_traj.providers.values import mapping, text

_decode = msgspec.json.Decoder().decode


def split(body: bytes) -> list[bytes]:
    """The data of each event, including a last one that no blank line ends."""
    # Mostly each event is one line of data and a blank one.
    if body.startswith(b"data: ") and b"\r" not in body:
        simple = body[6:].rstrip(b"\n").split(b"\n\ndata: ")
        if b"\n" not in b"".join(simple):
            return simple
    events: list[bytes] = []
    in_event = False
    for line in body.removeprefix(b"\xef\xbb\xbf").splitlines():
        if not line:
            in_event = False
        elif line.startswith(b"data:"):
            data = line[5:].removeprefix(b" ")
            if in_event:
                events[-1] += b"\n" + data
            else:
                events.append(data)
                in_event = True
    return events


def read_events(body: bytes) -> list[Any]:
    """Each event's parsed JSON, or its text where it is not JSON, such as `[DONE]` or an event cut short."""
    return [parse(data) for data in split(body)]


def last_event(body: bytes) -> Any:
    """The last event, without the cost of parsing the others."""
    events = read_events(body[body.rfind(b"\ndata:") + 1 :])
    return events[-1] if events else None


def parse(data: bytes) -> Any:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        source = data.decode("utf-8", "replace")
    try:
        # Unlike jsontext.loads this keeps half a surrogate pair, which the next event may complete.
        return json.loads(source, strict=False) if source.startswith("{") else source
    except (ValueError, RecursionError):
        return source


_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_decode_prefix = json.JSONDecoder(strict=False).raw_decode
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4


def read_google_stream(body: bytes) -> list[Any]:
    """A JSON array, or server-sent events, which a bare JSON error may follow."""
    if body.lstrip().startswith(b"["):
        return _array_items(body.decode("utf-8", "replace"))
    _, found, error = body.rpartition(b"\n{")
    return read_events(body) + ([jsontext.parsed("{" + error.decode("utf-8", "replace"))] if found else [])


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
            events.append(parse(base64.b64decode(wrapped)) if wrapped else {"error": frame})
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
