"""What `otel-traj run --output` keeps until its program ends: a line for each span, with what was observed of it.

The program can have an environment of its own, so the writer and the reader may be different versions of otel-traj.
"""

from collections.abc import Iterator

import msgspec

from otel_traj import jsontext
from otel_traj.dialects.references import Reference, expand
from otel_traj.document import Message
from otel_traj.formats.files.sources import Fault, Source
from otel_traj.observation import ModelCall, Observation


class _Line(msgspec.Struct, omit_defaults=True):
    otel_traj_observed: list[Observation]
    # In place of a call's input: its difference from a call further up in the file.
    reference: Reference | None = None
    new_messages: list[Message] = []


_OPENING = b'{"otel_traj_observed":'
_decode = msgspec.json.Decoder(_Line).decode


def write_line(observations: list[Observation], reference: Reference | None = None) -> bytes:
    """With `reference`, there is one call, whose input holds only the new messages."""
    if reference is not None and isinstance(call := observations[0], ModelCall):
        return jsontext.dumps(_Line([msgspec.structs.replace(call, input=None)], reference, call.input or [])) + b"\n"
    return jsontext.dumps(_Line(observations)) + b"\n"


def detect(source: Source) -> bool:
    return source.head.startswith(_OPENING)


def read(source: Source) -> Iterator[Fault]:
    """Adds to the source's file set, since a run can be spread over several files."""
    calls: dict[str, ModelCall] = {}
    for number, line in enumerate(_lines(source), 1):
        try:
            source.file_set.observations += _expanded(_decode(line), calls)
        except (ValueError, RecursionError):
            # A line without an end is one that its process did not live to finish.
            if line.endswith(b"\n") and line.strip():
                place = f"{source.place}:{number}"
                yield Fault(f"{place}: this span is damaged, or from a newer otel-traj. It is left out.")


def _expanded(line: _Line, calls: dict[str, ModelCall]) -> list[Observation]:
    """A call whose base is damaged stays without input."""
    for call in line.otel_traj_observed:
        if isinstance(call, ModelCall):
            if (reference := line.reference) and (base := calls.get(reference.span_id)) and base.input is not None:
                call.input = expand(reference, base.input, line.new_messages)
                call.tools = base.tools if reference.tools else call.tools
            calls[call.span_id] = call
    return line.otel_traj_observed


def _lines(source: Source) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for piece in source.pieces():
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*unfinished, end, b"\n"])
            unfinished = []
        unfinished.append(rest)
    yield b"".join(unfinished)
