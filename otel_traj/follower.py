"""Follows the files in which agents keep their sessions, and sends each run when it is new or has changed."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from otel_traj import jsontext
from otel_traj.client.batches import RecordBatcher, send_batch, store_id
from otel_traj.client.sender import Sender
from otel_traj.document import trajectory_id
from otel_traj.errors import SetupError
from otel_traj.formats.files.sources import Fault, Record, Request, Source, unpacked
from otel_traj.formats.importers.protocol import Format, Found
from otel_traj.formats.importers.sessions.events import Session
from otel_traj.formats.importers.sessions.runs import runs_of

_TABLE = "CREATE TABLE IF NOT EXISTS sent (url TEXT, name TEXT, version TEXT, PRIMARY KEY (url, name)) WITHOUT ROWID"
_STORE = "store"

_BLOCK_BYTES = 2**20
# At most this much work is repeated after a crash.
_CHECKPOINT_S = 2


class SentLog:
    """The version of each run, and of each whole file, that went to one service. It holds no content."""

    def __init__(self, path: Path, url: str) -> None:
        self._path, self._url = path, url
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=30)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        try:
            self._run(_TABLE)
        except SetupError:
            self.close()
            raise

    def version(self, name: str) -> str | None:
        rows = self._run("SELECT version FROM sent WHERE url = ? AND name = ?", self._url, name)
        return rows[0][0] if rows else None

    def note(self, versions: Mapping[str, str]) -> None:
        for name, version in versions.items():
            self._run("INSERT OR REPLACE INTO sent VALUES (?, ?, ?)", self._url, name, version)
        self._run("COMMIT" if versions else "")

    def forget(self) -> None:
        self._run("DELETE FROM sent WHERE url = ?", self._url)
        self._run("COMMIT")

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *parameters: str) -> list[tuple[str]]:
        try:
            return self._database.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> SetupError:
        return SetupError(f"Cannot keep state in {self._path} ({error}). Delete it, or pass another file as --state.")


class Place(NamedTuple):
    """A folder, and the format of the sessions to find in it."""

    format: Format
    folder: Path


class File(NamedTuple):
    """A file of sessions as it stands. The size, time and version cover the files that belong to it."""

    format: Format
    path: Path
    size_bytes: int
    modified_s: float
    version: str


class Sent(NamedTuple):
    """A run that the service has acknowledged."""

    id: str
    agent: str
    task: str | None = None
    is_running: bool = False


class _Read(NamedTuple):
    """A session that has been read to its end, with no run left open."""

    name: str
    version: str


def files_at(places: Iterable[Place]) -> list[File]:
    """The newest first."""
    files = []
    for place in places:
        for found in place.format.agent.discover(place.folder.absolute()) if place.format.agent else ():
            # It may have been deleted this moment.
            with suppress(OSError):
                files.append(_file(place.format, found))
    return sorted(files, key=lambda file: -file.modified_s)


def _file(format: Format, found: Found) -> File:
    stats = [found.path.stat(), *(path.stat() for path in sorted(found.others) if path.exists())]
    version = " ".join(f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}" for stat in stats)
    return File(format, found.path, sum(s.st_size for s in stats), max(s.st_mtime for s in stats), version)


class Follower:
    """The files are the queue: what was not acknowledged is read from them again.

    A file that has not changed for `idle_s` is taken to have stopped, and its open run with it.
    """

    def __init__(self, sender: Sender, log: SentLog, idle_s: float) -> None:
        self._sender, self._log, self._idle_s = sender, log, idle_s
        # The version of each file when it was last read, and whether it was idle by then.
        self._read: dict[Path, tuple[str, bool]] = {}
        self._reported: set[Fault] = set()

    def check_store(self) -> bool:
        """False if the service has other data than it had, as after a new database. Then all is sent again."""
        earlier, current = self._log.version(_STORE), store_id(self._sender)
        if is_replaced := bool(earlier and current and earlier != current):
            self._log.forget()
            self._read.clear()
        if current and current != earlier:
            self._log.note({_STORE: current})
        return not is_replaced

    def changed(self, files: Iterable[File]) -> list[File]:
        found = []
        for file in files:
            if self._read.get(file.path) == (state := (file.version, self._is_idle(file))):
                continue
            if self._log.version(file.path.as_uri()) == file.version:
                self._read[file.path] = state
            else:
                found.append(file)
        return found

    def send(self, files: Iterable[File], on_read: Callable[[int], None] = lambda _: None) -> Iterator[Sent | Fault]:
        """Yields each run once it is acknowledged, and each fault once. After UnavailableError, call it again."""
        delivery, read = _Delivery(self._sender, self._log), {}
        for file in files:
            is_idle, is_open = self._is_idle(file), False
            for item in self._items(file, is_idle):
                if isinstance(item, Request) and item.is_open and not is_idle:
                    is_open = True
                else:
                    is_open |= delivery.add(item, file)
                if delivery.is_due:
                    yield from self._unreported(delivery.finish())
            if not is_open:
                delivery.add(_Read(file.path.as_uri(), file.version), file)
            read[file.path] = file.version, is_idle
            on_read(file.size_bytes)
        yield from self._unreported(delivery.finish())
        self._read |= read

    def _is_idle(self, file: File) -> bool:
        return time.time() - file.modified_s >= self._idle_s

    def _unreported(self, outcomes: list[Sent | Fault]) -> Iterator[Sent | Fault]:
        for outcome in outcomes:
            if outcome not in self._reported:
                self._reported.update([outcome] if isinstance(outcome, Fault) else [])
                yield outcome

    def _items(self, file: File, is_idle: bool) -> Iterator["Request | Record | Fault | _Read | _Unreadable"]:
        try:
            with file.path.open("rb") as opened:
                lines = iter(lambda: opened.readlines(_BLOCK_BYTES), [])
                pieces = map(_whole if file.path.suffix == ".jsonl" else b"".join, lines)
                source = Source(str(file.path), unpacked(pieces))
                source.path, source.is_followed = file.path, True
                for item in source.with_damage(file.format.read(source)):
                    yield from self._runs(item, file, is_idle) if isinstance(item, Session) else [item]
        except FileNotFoundError:
            pass
        except Exception as error:  # One odd file must not keep the others out.
            yield _Unreadable(f"{file.path}: {getattr(error, 'strerror', None) or f'cannot be read ({error!r:.200})'}.")

    def _runs(self, session: Session, file: File, is_idle: bool) -> Iterator[Record | _Read]:
        name, is_open = f"{file.path.as_uri()}#{session.id}", False
        if session.version and self._log.version(name) == session.version:
            return
        for run in runs_of(session, is_growing=not is_idle):
            is_open |= _is_running(record := Record(str(file.path), run))
            yield record
        if session.version and not is_open:
            yield _Read(name, session.version)


class _Unreadable(NamedTuple):
    message: str


class _Delivery:
    """Sends what has changed. The log learns of it only once the service has it."""

    def __init__(self, sender: Sender, log: SentLog) -> None:
        self._sender, self._log = sender, log
        self._outcomes: list[Sent | Fault] = []
        self._versions: dict[str, str] = {}
        self._records = RecordBatcher(sender, self._note_refusal)
        # The runs and the files read, by their names in the log, that wait for the service's answer.
        self._held: dict[str, tuple[Sent, File]] = {}
        self._read: list[tuple[_Read, File]] = []
        self._with_refusals: set[Path] = set()
        self._began_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._began_at >= _CHECKPOINT_S

    def add(self, item: Request | Record | Fault | _Read | _Unreadable, file: File) -> bool:
        """Whether the file must be read again, even if it does not change."""
        if isinstance(item, Record):
            run = item.trajectory
            if self._is_new(name := f"{file.path.as_uri()} {run.id}", run):
                self._held[name] = Sent(run.id, run.agent_id, run.task, _is_running(item)), file
                self._records.add(name, run)
            return _is_running(item)
        if isinstance(item, Request):
            if self._is_new(item.batch.spans[0].trace_id, item.batch.spans):
                if (rejection := send_batch(self._sender, item.batch)).lost:
                    self._outcomes.append(
                        Fault(f"{item.place}: the service refused {rejection.lost} span(s). {rejection.reason}")
                    )
                agent = file.format.agent.name if file.format.agent else file.format.name
                self._outcomes += [Sent(trajectory_id(item.run_id), agent)] if item.run_id else []
        elif isinstance(item, _Read):
            self._read.append((item, file))
        else:
            self._outcomes.append(item if isinstance(item, Fault) else Fault(item.message))
        return isinstance(item, _Unreadable)

    def finish(self) -> list[Sent | Fault]:
        self._records.flush()
        self._log.note(self._versions | dict(read for read, file in self._read if file.path not in self._with_refusals))
        outcomes = [*self._outcomes, *(sent for name, (sent, _) in self._held.items() if name in self._versions)]
        self._outcomes, self._versions, self._held, self._read, self._began_at = [], {}, {}, [], time.monotonic()
        return outcomes

    def _note_refusal(self, name: str, reason: str) -> None:
        """The run is sent again at the next start, when a limit on size may have been raised."""
        sent, file = self._held[name]
        self._versions.pop(name, None)
        self._with_refusals.add(file.path)
        self._outcomes.append(Fault(f"{file.path}, {sent.id}: {reason}"))

    def _is_new(self, name: str, content: object) -> bool:
        version = hashlib.sha256(jsontext.dumps(content)).hexdigest()[:16]
        if is_new := self._log.version(name) != version:
            self._versions[name] = version
        return is_new


def _is_running(record: Record) -> bool:
    return bool((record.trajectory.data or {}).get("metadata", {}).get("status") == "running")


def _whole(lines: list[bytes]) -> bytes:
    """Without a last line that is still being written."""
    if not lines[-1].endswith(b"\n"):
        try:
            jsontext.loads(lines[-1])
        except ValueError:
            lines.pop()
    return b"".join(lines)
