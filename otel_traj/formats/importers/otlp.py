"""Files that hold OTLP requests, in whatever way they were dumped."""

import re
from collections.abc import Iterator

from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Request, Source
from otel_traj.otlp import read_protobuf
from otel_traj.otlp.json_encoding import read_json_request, signals_in
from otel_traj.otlp.protobuf import signal_of

_NAMES_A_REQUEST = re.compile(r'"(resource_?(spans|logs|metrics)|batches)"\s*:', re.IGNORECASE)
_OPENING = r'\{\s*"resource_?[sSlL]'
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x10-\x19]")
_NO_REQUEST = "not an OTLP request, which has resourceSpans or resourceLogs."


def is_protobuf(source: Source) -> bool:
    """A request starts with the byte of a line feed, as text may. But text has no control bytes, or else NULs."""
    head = source.head
    return head.startswith(b"\n") and head[1:2] != b"\0" and bool(_CONTROL_BYTE.search(head[:4096]))


def read_protobuf_file(source: Source) -> Iterator[Request | Fault]:
    data = source.data()
    if signal := signal_of(data):
        yield Request(source.place, read_protobuf(data, signal))
    else:
        yield Fault(f"{source.place}: not an OTLP request in protobuf, or a damaged one.", is_foreign=True)


def is_framed(source: Source) -> bool:
    """The Collector's file exporter puts each message's length before it."""
    head = source.head
    return len(head) > 4 and head[0] < 9 and any(head[:4]) and head[4] in b"\n{\x28\x1f"


def read_frames(source: Source) -> Iterator[Request | Fault]:
    pieces, held = source.pieces(), bytearray()

    def holds(size: int) -> bool:
        while len(held) < size and (piece := next(pieces, None)) is not None:
            held.extend(piece)
        return len(held) >= size

    number = 0
    while holds(1):
        number += 1
        place = f"{source.place}, message {number}"
        if not (holds(4) and holds(end := 4 + int.from_bytes(held[:4]))):
            yield Fault(f"{place}: cut short.")
            return
        yield from _read_frame(Source.of_bytes(place, bytes(held[4:end])))
        del held[:end]


def is_json(source: Source) -> bool:
    return bool(_NAMES_A_REQUEST.search(source.head_text))


def read_json_file(source: Source) -> Iterator[Request | Fault]:
    for line, value in json_values(source.text(), opening=_OPENING):
        place = f"{source.place}:{line}"
        try:
            if isinstance(value, Broken):
                yield Fault(f"{place}: broken JSON ({value.reason}).")
            elif signals := signals_in(value):
                yield Request(place, read_json_request(value, signals))
            elif value:
                yield Fault(f"{place}: {_NO_REQUEST}")
        except InvalidInputError as error:
            yield Fault(f"{place}: {error}")


def _read_frame(source: Source) -> Iterator[Request | Fault]:
    items = read_protobuf_file(source) if is_protobuf(source) else read_json_file(source)
    yield from (Fault(item.message) if isinstance(item, Fault) else item for item in source.with_damage(items))
