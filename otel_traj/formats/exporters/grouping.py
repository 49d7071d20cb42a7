"""Which runs belong together, which are the same, and on which side of a split. A group waits on disk until whole."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Trajectory, read_data
from otel_traj.document.record import raw_metadata
from otel_traj.errors import SetupError
from otel_traj.formats.exporters.registry import Options, Split

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE groups (key BLOB UNIQUE, name BLOB, split TEXT);
CREATE TABLE runs (key BLOB, reward REAL, body BLOB);
CREATE INDEX by_reward ON runs (key, reward DESC);
"""


@dataclass(frozen=True)
class Group:
    """`members` are rewards and the numbers that `Spool.body` takes, best first."""

    name: Any
    split: Split
    members: list[tuple[float, int]]


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, name: object, split: Split, reward: float, run: object) -> None:
        key = digest(name)
        self._connection.execute("INSERT OR IGNORE INTO groups VALUES (?, ?, ?)", (key, jsontext.dumps(name), split))
        self._connection.execute("INSERT INTO runs VALUES (?, ?, ?)", (key, reward, jsontext.dumps(run)))

    def groups(self) -> Iterator[Group]:
        for key, name, split in self._connection.execute("SELECT key, name, split FROM groups ORDER BY rowid"):
            query = "SELECT reward, rowid FROM runs WHERE key = ? ORDER BY reward DESC, rowid"
            yield Group(jsontext.loads(name), split, self._connection.execute(query, (key,)).fetchall())

    def body(self, number: int) -> bytes:
        body: bytes = self._connection.execute("SELECT body FROM runs WHERE rowid = ?", (number,)).fetchone()[0]
        return body


@contextmanager
def spooling() -> Iterator[Spool]:
    try:
        # With no name, SQLite makes a private file that goes away even if the process is killed.
        with closing(sqlite3.connect("", check_same_thread=False)) as connection:
            connection.executescript(_TABLES)
            yield Spool(connection)
    except sqlite3.OperationalError as error:
        raise SetupError(f"Cannot keep runs in a temporary file ({error}). Set TMPDIR to a disk with room.") from error


def digest(value: object) -> bytes:
    return hashlib.blake2b(jsontext.dumps(value), digest_size=16).digest()


def group_of(trajectory: Trajectory, options: Options) -> dict[str, str] | None:
    if group := _label(trajectory, "group"):
        return {"group": group}
    task = (trajectory.task or "").strip()
    return {"task": task} if task and options.group_by_task else None


def split_of(trajectory: Trajectory, options: Options) -> Split:
    """By a hash and not by chance, so that a later export with more runs moves no group to the other side."""
    if not options.validation_share:
        return "train"
    # A conversation's later runs hold its earlier ones as context.
    # A fork holds its origin's turns in the same way.
    earlier = _label(trajectory, "conversation_id") or _label(trajectory, "fork_of")
    together = group_of(trajectory, options) or earlier or trajectory.id
    return "validation" if int.from_bytes(digest(together)) < options.validation_share * 2**128 else "train"


def fingerprint(trajectory: Trajectory) -> bytes:
    """Equal for runs with the same tools and messages, whatever their ids, times and scores."""
    data = read_data(trajectory.data)
    if data is None:
        return digest(trajectory.data or trajectory.id)
    said = [
        (turn.thread, message.role, message.context, message.content, [call.function for call in message.tool_calls])
        for turn in data.turns
        for message in turn.messages
    ]
    # Runs whose content was not recorded only look alike.
    if not any(content for _, _, _, content, _ in said):
        return digest(trajectory.id)
    # A fork must not take the place of its origin, whose turns are all trained on.
    return digest((data.tools, said, sum(turn.replayed is True for turn in data.turns)))


def _label(trajectory: Trajectory, name: str) -> str | None:
    value = raw_metadata(trajectory).get(name)
    return value if isinstance(value, str) else None
