"""Another program's SQLite database, read beside that program."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from otel_traj.formats.files.sources import Fault, Source

_Read = TypeVar("_Read")


def log_of(path: Path) -> Path:
    """The write-ahead log, which has the latest changes while the database is open."""
    return path.with_name(f"{path.name}-wal")


def is_database(source: Source) -> bool:
    return source.head.startswith(b"SQLite format 3\0")


def has_tables(source: Source, *names: str) -> bool:
    if not (source.path and is_database(source)):
        return False
    try:
        with opened(source.path) as database:
            return {*names} <= {row["name"] for row in database.execute("select name from sqlite_master")}
    except sqlite3.Error:
        return False


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Fetch each query's rows at once, since an open cursor keeps the owner from emptying its log."""
    # Without a log nobody has the database open, and even a read-only connection would create one.
    mode = "mode=ro" if log_of(path).exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
        database.row_factory = sqlite3.Row
        database.text_factory = lambda data: data.decode(errors="replace")
        yield database


def until_error(source: Source, items: Iterable[_Read]) -> Iterator[_Read]:
    """The items that come before an error of the database's, which is reported."""
    try:
        yield from items
    except sqlite3.Error as error:
        source.report(Fault(f"{source.place}: the database cannot be read ({error})."))
