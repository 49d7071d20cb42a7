"""Server-sent events, split from a whole buffered body."""

import json
from typing import Any

import msgspec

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
