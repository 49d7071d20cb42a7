"""Follows Letta Code's local store, and sends each finished user turn once."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from otel_traj import jsontext
from otel_traj.client.batches import send_batch
from otel_traj.client.sender import Sender
from otel_traj.errors import SetupError
from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.letta.code_store import ConversationReader, files_in_store
from otel_traj.formats.importers.letta.code_turns import UserTurn
from otel_traj.letta.progress import state_folder

_TABLE = "CREATE TABLE IF NOT EXISTS sent (url TEXT, name TEXT, version TEXT, PRIMARY KEY (url, name)) WITHOUT ROWID"

_BLOCK_BYTES = 2**20
_MARK_BYTES = 4096


def default_state() -> Path:
    return state_folder() / "letta-watch.sqlite"


class SentLog:
    """The version of each turn, and of each whole file, that went to one service. It holds no content."""

    def __init__(self, path: Path, url: str) -> None:
        self._path, self._url = path, url
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        try:
            self._run(_TABLE)
        except SetupError:
            self.close()
            raise

    def has(self, name: str, version: str) -> bool:
        return self._run("SELECT version FROM sent WHERE url = ? AND name = ?", self._url, name) == [(version,)]

    def note(self, name: str, version: str) -> None:
        self._run("INSERT OR REPLACE INTO sent VALUES (?, ?, ?)", self._url, name, version)

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *parameters: str) -> list[tuple[str]]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> SetupError:
        return SetupError(f"Cannot keep state in {self._path} ({error}). Delete it, or pass another file as --state.")


class Watcher:
    """The store is the queue: what was not acknowledged is read from it again."""

    def __init__(self, store: Path, sender: Sender, sent: SentLog, idle_s: float) -> None:
        self._store, self._sender, self._sent, self._idle_s = store.absolute(), sender, sent, idle_s
        self._tails: dict[Path, _Tail] = {}
        # The version of each file when it was last read, and whether it was idle by then.
        self._read: dict[Path, tuple[str, bool]] = {}
        self._reported: set[Fault] = set()

    def poll(self) -> Iterator[UserTurn | Fault]:
        """Send what is new, and yield each turn once it is acknowledged. After UnavailableError, poll again later."""
        paths = files_in_store(self._store)
        for gone in self._tails.keys() - set(paths):
            del self._tails[gone]
        for path in paths:
            for item in self._guarded(path):
                if not isinstance(item, Fault):
                    yield item
                elif item not in self._reported:
                    self._reported.add(item)
                    yield item

    def _guarded(self, path: Path) -> Iterator[UserTurn | Fault]:
        try:
            yield from self._follow(path)
        except FileNotFoundError:
            pass  # Its conversation has just been deleted.
        except OSError as error:
            yield Fault(f"{path}: {error.strerror}.")

    def _follow(self, path: Path) -> Iterator[UserTurn | Fault]:
        stat = path.stat()
        version = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"
        is_idle = time.time() - stat.st_mtime >= self._idle_s
        if self._read.get(path) == (version, is_idle):
            return
        if not self._sent.has(path.as_uri(), version):
            # Kept only after success, so that a failure leads to reading the file from its start.
            tail = self._tails.pop(path, None) or _Tail(path)
            for item in tail.read():
                yield from [item] if isinstance(item, Fault) else self._send(item, path)
            if (is_idle or tail.transcript.is_answered) and (turn := tail.transcript.latest()):
                yield from self._send(turn, path)
            if is_idle:
                self._sent.note(path.as_uri(), version)
            else:
                self._tails[path] = tail
        self._read[path] = version, is_idle

    def _send(self, turn: UserTurn, path: Path) -> Iterator[UserTurn | Fault]:
        # Only a turn that went on after it was given up has a second version. A rewritten file makes none.
        steps = [(len(step.earlier_attempts), len(step.results), step.end_ns) for step in turn.steps]
        version = hashlib.sha256(jsontext.dumps([turn.has_ended, turn.end_ns, steps])).hexdigest()[:16]
        if self._sent.has(turn.trace_id, version):
            return
        rejection = send_batch(self._sender, turn.batch())
        self._sent.note(turn.trace_id, version)
        if rejection.lost:
            yield Fault(f"{path}: the service refused {rejection.lost} span(s). {rejection.reason}")
        yield turn


class _Tail:
    """Reads what was appended to one conversation's file, and starts again if the file was rewritten."""

    transcript: ConversationReader
    _offset: int
    _line: int
    _mark: tuple[int, bytes, bytes] | None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._start_over()

    def read(self) -> Iterator[UserTurn | Fault]:
        """The turns that have closed since the last call. If it is not read to its end, make a new _Tail."""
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
        self.transcript = ConversationReader(str(self._path))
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
