"""A file as every importer gets it: decompressed, decoded, and a record at a time."""

import codecs
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.json_values import BRACKET, Broken, has_nan_reward, is_cut_short, json_values
from otel_traj.observation import Observation
from otel_traj.otlp import Batch
from otel_traj.otlp.compression import compression_of, decompressed

STANDARD_INPUT = Path("-")

_PIECE_BYTES = 2**20
_MAX_HEAD_BYTES = 64 * 2**20
# For a first record that holds images or other files.
_MAX_HEAD_WITH_FILES_BYTES = 4 * 2**30
_HOLDS_FILES = re.compile(rb'"size_bytes"|;base64,')
_SAMPLES = 50
_TYPED_RECORD = r'\{\s*"type"'
# OTLP is known by its first key, however long the request is.
_OPENS_A_RUN = re.compile(r'(?:[\s\[]|(?:#|//|```).*+)*+(?=\{(?!\s*"(resource|batches)))')

_Read = TypeVar("_Read")


class Fault(NamedTuple):
    """What could not be read, and where. `is_foreign` if the whole file seems to be about something else.

    `is_unfinished` for the last line of a session, which its agent may still be writing.
    """

    message: str
    is_foreign: bool = False
    is_unfinished: bool = False


class Request(NamedTuple):
    """Spans and log records, and where they were read. With `run_id` they are one run, which `is_open` to more."""

    place: str
    batch: Batch
    run_id: str | None = None
    is_open: bool = False


class Record(NamedTuple):
    """A whole trajectory, and where it was read. `has_id` if the file gave its `id`, as a backup does."""

    place: str
    trajectory: Trajectory
    had_nan_reward: bool = False
    has_id: bool = False


Item = Request | Record | Fault


class FileSet:
    """The files that are read together, among which one may refer to another."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.files = list(files)
        self.observations: list[Observation] = []


class Source:
    """Formats are told apart by `head`, `head_text` and `samples`. Then one reader reads it through, once."""

    def __init__(self, place: str, pieces: Iterator[bytes]) -> None:
        self.place = place
        self.path: Path | None = None
        self.file_set = FileSet()
        # Whether it will be read again when it grows.
        self.is_followed = False
        self._damage: list[Fault] = []
        self._pieces = self._until_damaged(pieces)
        self.head = b""
        self._read_head(_PIECE_BYTES)

    @classmethod
    def of_file(cls, path: Path, on_read: Callable[[int], None] | None = None) -> "Source":
        """`on_read` is told the size of each piece of the file that has been dealt with."""
        return cls(str(path), unpacked(_file_pieces(path, on_read)))

    @classmethod
    def of_bytes(cls, place: str, data: bytes) -> "Source":
        return cls(place, unpacked(iter([data])))

    @cached_property
    def head_text(self) -> str:
        return self._decoder().decode(self.head, final=True)

    @cached_property
    def samples(self) -> list[dict[str, Any]]:
        """The first JSON objects, be they lines or an array's items. The head grows until it holds the first."""
        while True:
            text = self._decoder().decode(self.head, final=True)
            opens = _OPENS_A_RUN.match(text)
            is_cut = opens and is_cut_short(text, opens.end())
            most_bytes = _MAX_HEAD_WITH_FILES_BYTES if is_cut and _HOLDS_FILES.search(self.head) else _MAX_HEAD_BYTES
            if not (is_cut and self._read_head(min(4 * len(self.head), most_bytes))):
                break
        values = (value for _, value in json_values([text], opening=_TYPED_RECORD))
        return list(islice((value for value in values if isinstance(value, dict)), _SAMPLES))

    def pieces(self) -> Iterator[bytes]:
        return chain([self.head], self._pieces)

    def data(self) -> bytes:
        return b"".join(self.pieces())

    def text(self, *, exact: bool = False) -> Iterator[str]:
        """Blocks of text, with line feeds whatever the file had. Only a very long line is split between two.

        Bytes that are not UTF-8 become U+FFFD. With `exact`, `json_values` finds their record broken instead.
        """
        decoder = self._decoder(exact=exact)
        unfinished = ""
        for piece in self.pieces():
            lines, line_feed, unfinished = (unfinished + decoder.decode(piece)).rpartition("\n")
            if line_feed:
                yield lines + line_feed
            if len(unfinished) > _PIECE_BYTES:
                yield unfinished
                unfinished = ""
        yield unfinished + decoder.decode(b"", final=True)

    def report(self, fault: Fault) -> None:
        """For a reader that cannot yield it."""
        self._damage.insert(0, fault)

    def with_damage(self, items: Iterable[_Read]) -> Iterator[_Read | Fault]:
        """A reader's items. If reading the file failed, that fault comes before the fault of the record that it cut."""
        for item in chain(items, [None]):
            while self._damage:
                yield self._damage.pop()
            if item is not None:
                yield item

    def _read_head(self, size_bytes: int) -> bool:
        head, before = bytearray(self.head), len(self.head)
        while len(head) < size_bytes and (piece := next(self._pieces, None)) is not None:
            head += piece
        self.head = bytes(head)
        return len(head) > before

    def _decoder(self, *, exact: bool = False) -> io.IncrementalNewlineDecoder:
        encoding = json.detect_encoding(self.head)
        errors = "surrogateescape" if exact and encoding.startswith("utf-8") else "replace"
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        return io.IncrementalNewlineDecoder(decoder, translate=True)

    def _until_damaged(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from pieces
        except OSError as error:
            self._damage.append(Fault(f"{self.place}: {error.strerror}."))
        except InvalidInputError as error:
            self._damage.append(Fault(f"{self.place}: {error}"))


def placed_values(source: Source, *, brackets: bool = False) -> Iterator[tuple[str, Any]]:
    """Where several objects share a line, the place of all but the first has their number too."""
    last_line = number = 0
    for line, value in json_values(source.text(exact=True), brackets=brackets):
        if value is not BRACKET:
            last_line, number = line, number + 1 if line == last_line else 1
        yield f"{source.place}:{line}" + (f", record {number}" if number > 1 else ""), value


def record_at(place: str, value: Any, read: Callable[[Any], Trajectory]) -> Record | Fault:
    """`read` raises InvalidInputError for a record that it cannot take, which is then named by file and line."""
    if isinstance(value, Broken):
        return Fault(f"{place}: broken JSON ({value.reason}).")
    try:
        trajectory = read(value)
        return Record(place, trajectory, trajectory.reward is None and has_nan_reward(value))
    except InvalidInputError as error:
        return Fault(f"{place}: {error}")
    except RecursionError:
        return Fault(f"{place}: nested too deeply.")


def _file_pieces(path: Path, on_read: Callable[[int], None] | None) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
            if on_read:
                on_read(len(piece))


def unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    if encoding := compression_of(first):
        yield from decompressed(first, encoding, pieces)
    else:
        yield from chain([first], pieces)
