"""A file as every format's reader gets it: decompressed, decoded, and a piece at a time."""

import codecs
import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.json_values import json_values
from otel_traj.otlp import Batch
from otel_traj.otlp.compression import compression_of, decompressed

STANDARD_INPUT = Path("-")

_PIECE_BYTES = 2**20
_SAMPLES = 50
_TYPED_RECORD = r'\{\s*"type"'

_Read = TypeVar("_Read")


class Fault(NamedTuple):
    """What could not be read, and where. `is_foreign` if the whole file seems to be about something else."""

    message: str
    is_foreign: bool = False


class Request(NamedTuple):
    """Spans and log records, and where they were read."""

    place: str
    batch: Batch


class Record(NamedTuple):
    """A whole trajectory, and where it was read."""

    place: str
    trajectory: Trajectory


Item = Request | Record | Fault


class Source:
    """Formats are told apart by `head`, `head_text` and `samples`. Then one reader reads it through, once."""

    def __init__(self, place: str, pieces: Iterator[bytes]) -> None:
        self.place = place
        self._damage: list[Fault] = []
        self._pieces = self._until_damaged(pieces)
        head = bytearray()
        while len(head) < _PIECE_BYTES and (piece := next(self._pieces, None)) is not None:
            head += piece
        self.head = bytes(head)

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        return cls(str(path), _unpacked(_file_pieces(path)))

    @classmethod
    def of_bytes(cls, place: str, data: bytes) -> "Source":
        return cls(place, _unpacked(iter([data])))

    @cached_property
    def head_text(self) -> str:
        return self._decoder().decode(self.head, final=True)

    @cached_property
    def samples(self) -> list[dict[str, Any]]:
        """The first JSON objects, be they lines or an array's items."""
        values = (value for _, value in json_values([self.head_text], opening=_TYPED_RECORD))
        return list(islice((value for value in values if isinstance(value, dict)), _SAMPLES))

    def pieces(self) -> Iterator[bytes]:
        return chain([self.head], self._pieces)

    def data(self) -> bytes:
        return b"".join(self.pieces())

    def text(self) -> Iterator[str]:
        """Blocks of whole lines, with line feeds between them whatever the file had."""
        decoder = self._decoder()
        unfinished: list[str] = []
        for piece in self.pieces():
            lines, line_feed, rest = decoder.decode(piece).rpartition("\n")
            if line_feed:
                yield "".join([*unfinished, lines, line_feed])
                unfinished.clear()
            unfinished.append(rest)
        yield "".join(unfinished) + decoder.decode(b"", final=True)

    def with_damage(self, items: Iterable[_Read]) -> Iterator[_Read | Fault]:
        """What a reader gave. If the file stopped early, the reason comes before the record that this broke."""
        for item in chain(items, [None]):
            while self._damage:
                yield self._damage.pop()
            if item is not None:
                yield item

    def _decoder(self) -> io.IncrementalNewlineDecoder:
        decoder = codecs.getincrementaldecoder(json.detect_encoding(self.head))("replace")
        return io.IncrementalNewlineDecoder(decoder, translate=True)

    def _until_damaged(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from pieces
        except OSError as error:
            self._damage.append(Fault(f"{self.place}: {error.strerror}."))
        except InvalidInputError as error:
            self._damage.append(Fault(f"{self.place}: {error}"))


def _file_pieces(path: Path) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    if encoding := compression_of(first):
        yield from decompressed(b"".join([first, *pieces]), encoding)
    else:
        yield from chain([first], pieces)
