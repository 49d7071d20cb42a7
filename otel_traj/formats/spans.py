"""Files that hold OTLP requests, in whatever way they were dumped."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError
from otel_traj.otlp import Batch, read_protobuf
from otel_traj.otlp.compression import compression_of, decompressed
from otel_traj.otlp.json_encoding import read_json_request, signals_in
from otel_traj.otlp.protobuf import signal_of

STANDARD_INPUT = Path("-")

_DUMP_SUFFIXES = {".pb", ".binpb", ".proto", ".protobuf", ".otlp", ".bin"}
_STARTS_AS_JSON = re.compile(r'[\s\ufeff]*(\{\s*["}]|\[\s*[\[\]{])')
_NAMES_A_REQUEST = re.compile(r'"(resource_?(spans|logs|metrics)|batches)"\s*:', re.IGNORECASE)
_NEXT_VALUE = re.compile(r"[^\s,\ufeff\x1a\0]")
_NEXT_OUTER_VALUE = re.compile(r"\n(?=\ufeff?[\[{]|[^\n]*\{\s*\"resource_?[sSlL])")
_NO_REQUEST = "not an OTLP request, which has resourceSpans or resourceLogs."


class Fault(NamedTuple):
    """What could not be read, and where. `is_foreign` if the whole file seems to be about something else."""

    message: str
    is_foreign: bool = False


class Request(NamedTuple):
    place: str
    batch: Batch


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with each folder replaced by the files under it that are not hidden."""
    for path in paths:
        if path.is_dir():
            found = (file for file in path.rglob("*") if file.is_file())
            yield from sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(path).parts))
        else:
            yield path


def requests_in(path: Path) -> Iterator[Request | Fault]:
    """Every request in the file that can be read, and a fault for each part that cannot."""
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    except OSError as error:
        yield Fault(f"{path}: {error.strerror}.")
        return
    for item in _read(data, str(path)):
        yield Fault(item.message) if isinstance(item, Fault) and _DUMP_SUFFIXES & set(path.suffixes) else item


def read_file(path: Path) -> Batch:
    """The whole file as one batch. Raises InvalidInputError at its first fault."""
    whole = Batch()
    for item in requests_in(path):
        if isinstance(item, Fault):
            raise InvalidInputError(item.message)
        whole.spans += item.batch.spans
        whole.logs += item.batch.logs
        whole.rejected += item.batch.rejected
        whole.rejection = whole.rejection or item.batch.rejection
    return whole


def _read(data: bytes, place: str, *, is_framed: bool = False) -> Iterator[Request | Fault]:
    if encoding := compression_of(data):
        pieces: list[bytes] = []
        try:
            for piece in decompressed(data, encoding):
                pieces.append(piece)
        except InvalidInputError as error:
            yield Fault(f"{place}: {error}")
        data = b"".join(pieces)
    if not data:
        return
    # A request in protobuf starts with the byte of a line feed, and the next may be that of a brace.
    if data.startswith(b"\n") and (signal := signal_of(data)):
        yield Request(place, read_protobuf(data, signal))
    elif not is_framed and _starts_with_length(data):
        yield from _read_frames(data, place)
    elif _is_json(text := _decoded(data)):
        yield from _read_json(text, place)
    elif text.strip():
        yield Fault(f"{place}: not a known format. Tried OTLP traces and logs, in protobuf and JSON.", not is_framed)


def _starts_with_length(data: bytes) -> bool:
    return data[0] < 9 and 0 < int.from_bytes(data[:4]) <= len(data) - 4 and data[4] in b"\n{\x28\x1f"


def _read_frames(data: bytes, place: str) -> Iterator[Request | Fault]:
    """The Collector's file exporter puts each message's length before it."""
    start = number = 0
    while start < len(data):
        number += 1
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            yield Fault(f"{place}, message {number}: cut short.")
            return
        yield from _read(data[start + 4 : end], f"{place}, message {number}", is_framed=True)
        start = end


def _decoded(data: bytes) -> str:
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _is_json(text: str) -> bool:
    return bool(_STARTS_AS_JSON.match(text) or _NAMES_A_REQUEST.search(text))


def _read_json(text: str, place: str) -> Iterator[Request | Fault]:
    if not _NAMES_A_REQUEST.search(text):
        if text.strip() not in ("{}", "[]"):
            yield Fault(f"{place}: {_NO_REQUEST}", is_foreign=True)
        return
    for line, value in _json_values(text):
        here = f"{place}:{line}"
        if isinstance(value, ValueError):
            yield Fault(f"{here}: broken JSON ({value}).")
            continue
        for request in value if isinstance(value, list) else [value]:
            try:
                if signals := signals_in(request):
                    yield Request(here, read_json_request(request, signals))
                elif request != {}:
                    yield Fault(f"{here}: {_NO_REQUEST}")
            except InvalidInputError as error:
                yield Fault(f"{here}: {error}")


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each outermost value with its line, whether it has one line or many. A broken one is a ValueError."""
    decoder = json.JSONDecoder(strict=False)
    position, counted, line = 0, 0, 1
    while found := _NEXT_VALUE.search(text, position):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        end = text.find("\n", start) % (len(text) + 1)
        try:
            try:
                value, position = jsontext.loads(text[start:end]), end
            except ValueError:
                value, position = decoder.raw_decode(text, start)
                value = jsontext.valid_json(value)
        except (ValueError, RecursionError) as error:
            following = _NEXT_OUTER_VALUE.search(text, start)
            position = following.start() if following else len(text)
            last = len(text[:position].rstrip()) if position > end else end
            lines_in = text.count("\n", start, min(getattr(error, "pos", start), last))
            yield line + lines_in, ValueError(getattr(error, "msg", "nested too deeply").removesuffix(" at"))
        else:
            yield line, value
