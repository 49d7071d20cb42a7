"""One messages.jsonl, read as it grows."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from otel_traj import jsontext
from otel_traj.formats.letta_code.transcript import Transcript
from otel_traj.formats.letta_code.turns import UserTurn
from otel_traj.formats.sources import Fault

_BLOCK_BYTES = 2**20
_MARK_BYTES = 4096


class Tail:
    transcript: Transcript
    _offset: int
    _line: int
    _mark: tuple[int, bytes, bytes] | None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._start_over()

    def read(self) -> Iterator[UserTurn | Fault]:
        """The turns that have closed since the last call. If it is not read to its end, make a new Tail."""
        with self._path.open("rb") as file:
            if self._offset and self._mark_of(file) != self._mark:
                self._start_over()
            file.seek(self._offset)
            while lines := file.readlines(_BLOCK_BYTES):
                if is_half_written := _is_half_written(lines[-1]):
                    lines.pop()
                block = b"".join(lines)
                yield from self.transcript.feed([block.decode("utf-8", "replace")], self._line)
                self._offset, self._line = self._offset + len(block), self._line + block.count(b"\n")
                if is_half_written:
                    break
            self._mark = self._mark_of(file)

    def _start_over(self) -> None:
        self.transcript = Transcript(str(self._path))
        self._offset, self._line = 0, 1
        self._mark = None

    def _mark_of(self, file: BinaryIO) -> tuple[int, bytes, bytes]:
        """Both ends of what has been read. Letta Code rewrites files in place, with new ids on every row."""
        size = min(_MARK_BYTES, self._offset)
        file.seek(0)
        head = file.read(size)
        file.seek(self._offset - size)
        return os.fstat(file.fileno()).st_ino, head, file.read(size)


def _is_half_written(line: bytes) -> bool:
    if line.endswith(b"\n"):
        return False
    try:
        return not isinstance(jsontext.loads(line), dict)
    except ValueError:
        return True
