"""What `otel-traj run --output` keeps until its program ends: a line for each span, with what was observed of it.

The program can have an environment of its own, so the writer and the reader may be different versions of otel-traj.
"""

from collections.abc import Iterator

import msgspec

from otel_traj import jsontext
from otel_traj.formats.files.sources import Fault, Source
from otel_traj.observation import Observation


class _Line(msgspec.Struct):
    otel_traj_observed: list[Observation]


_OPENING = b'{"otel_traj_observed":'
_decode = msgspec.json.Decoder(_Line).decode


def write_line(observations: list[Observation]) -> bytes:
    return jsontext.dumps(_Line(observations)) + b"\n"


def detect(source: Source) -> bool:
    return source.head.startswith(_OPENING)


def read(source: Source) -> Iterator[Fault]:
    """Adds to the source's file set, since a run can be spread over several files."""
    for number, line in enumerate(_lines(source), 1):
        try:
            source.file_set.observations += _decode(line).otel_traj_observed
        except (ValueError, RecursionError):
            # A line without an end is one that its process did not live to finish.
            if line.endswith(b"\n") and line.strip():
                place = f"{source.place}:{number}"
                yield Fault(f"{place}: this span is damaged, or from a newer otel-traj. It is left out.")


def _lines(source: Source) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for piece in source.pieces():
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*unfinished, end, b"\n"])
            unfinished = []
        unfinished.append(rest)
    yield b"".join(unfinished)
