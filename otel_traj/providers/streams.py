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
# By a header's type: true, false, four sizes of integer, a time and a UUID.
_FIXED_HEADER_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def read_google_stream(body: bytes) -> list[Any]:
    """A JSON array, or server-sent events, which a bare JSON error may follow."""
    if body.lstrip().startswith(b"["):
        return _array_items(body.decode("utf-8", "replace"))
    _, found, error = body.rpartition(b"\n{")
    return read_events(body) + ([jsontext.parsed("{" + error.decode("utf-8", "replace"))] if found else [])


def read_aws_events(body: bytes) -> list[tuple[str, dict[str, Any]]]:
    """The type and the JSON of each whole frame of an AWS event stream. A failure has the type `error`."""
    events, start = [], 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, _ = _PRELUDE.unpack_from(body, start)
        if size < _PRELUDE.size or start + size > len(body):
            break
        payload_start = start + _PRELUDE.size + headers_size
        headers = _aws_headers(body[start + _PRELUDE.size : min(payload_start, start + size)])
        payload = mapping(parse(body[payload_start : start + size - _CHECKSUM_BYTES]))
        if failure := headers.get(":exception-type") or headers.get(":error-code"):
            message = payload.get("message") or payload.get("Message") or headers.get(":error-message")
            events.append(("error", {"type": failure, "message": message}))
        else:
            events.append((headers.get(":event-type", ""), payload))
        start += size
    return events


def _aws_headers(data: bytes) -> dict[str, str]:
    """Each is a name, a type and a value. Values of text or bytes, like names, begin with their length."""
    headers, at = {}, 0
    while at < len(data) and (type_at := at + 1 + data[at]) < len(data):
        name, at = data[at + 1 : type_at], type_at + 1
        if (size := _FIXED_HEADER_BYTES.get(data[type_at])) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
            headers[name.decode("utf-8", "replace")] = data[at : at + size].decode("utf-8", "replace")
        at += size
    return headers


def read_bedrock_stream(body: bytes) -> list[Any]:
    """InvokeModel's frames, each of which wraps one of the model's own events or reports an exception."""
    events = []
    for _, frame in read_aws_events(body):
        wrapped = text(frame.get("bytes"))
        try:
            events.append(parse(base64.b64decode(wrapped)) if wrapped else {"error": frame})
        except ValueError:
            break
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
