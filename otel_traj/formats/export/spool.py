"""Runs kept on disk until their group is whole. A group's runs may be far apart, and a group may be any size."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from otel_traj import jsontext
from otel_traj.errors import SetupError
from otel_traj.formats.export.grouping import digest
from otel_traj.formats.export.options import Split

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
