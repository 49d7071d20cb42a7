"""Message histories, of which each message and each prefix is stored once within an organisation.

A row of `staged` or `trajectories` keeps a history by naming its key in the column `histories`. It keeps a
file in the same way, and a message keeps the files that were cut out of it.
"""

import hashlib
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import zstandard
from psycopg import Connection

from otel_traj.store import media
from otel_traj.store.media import File

# A shorter history is cheaper inside the row that needs it.
MIN_SHARED_BYTES = 4096

_KEY_BYTES = 16
# Most histories add a few messages to one that is stored, so the search for it starts near the end.
_FIRST_LOOKUP_NODES = 8
_CHECKS_A_TRANSACTION = 2000

# The lock keeps a row, and so all that it refers to, until this transaction's own references can be seen.
_LOCK = "SELECT key FROM otel_traj.histories WHERE key = ANY(%b::bytea[]) FOR KEY SHARE"
# The update that never happens locks a row that another writer has just added. One order prevents deadlocks.
# The histories are queued, so that they go again if the caller stores no row that names them.
_INSERT = """
WITH queued AS (INSERT INTO otel_traj.history_queue (key) SELECT unnest(%b::bytea[]))
INSERT INTO otel_traj.histories (key, parent, message, body, files)
SELECT key, parent, message, body, files::bytea[]
FROM unnest(%b::bytea[], %b::bytea[], %b::bytea[], %b::bytea[], %b::text[]) AS given (key, parent, message, body, files)
ORDER BY 1
ON CONFLICT (key) DO UPDATE SET body = NULL WHERE false
"""
_LOAD = """
SELECT n.key, n.parent, n.message, CASE WHEN row_number() OVER (PARTITION BY n.message) = 1
    THEN (SELECT body FROM otel_traj.histories WHERE key = n.message) END
FROM otel_traj.history_nodes(%b::bytea[], %b::bytea[]) n
"""


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


zstd = _Codecs()


class _Database(Protocol):
    def autocommit(self) -> AbstractContextManager[Connection]: ...
    def transaction(self) -> AbstractContextManager[Connection]: ...


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class History:
    """The history `parent`, followed by one encoded message. `files` were cut out of that message."""

    key: bytes
    parent: "History | None"
    message_key: bytes
    message: bytes
    files: Sequence[File] = ()

    def messages(self) -> list[bytes]:
        found = []
        node: History | None = self
        while node:
            found.append(node.message)
            node = node.parent
        return found[::-1]


def extend(organization_id: str, parent: History | None, message: bytes, files: Sequence[File] = ()) -> History:
    """The history `parent` with one more message, which must be redacted already, since its hash is stored.

    `files` are those that the caller has cut out of the message. Without any, they are cut out here.
    """
    if not files:
        message, files = media.cut(organization_id, message)
    message_key = _hash(b"message\0%b\0%b" % (organization_id.encode(), message))
    key = _hash(b"node\0" + message_key + (parent.key if parent else b""))
    return History(key, parent, message_key, message, files)


def save(connection: Connection, kept: Iterable[History | File]) -> None:
    """Store what is missing of these. Call it once, in the transaction that then writes the rows that name them."""
    kept = list(kept)
    nodes = _missing_nodes(connection, {each.key: each for each in kept if isinstance(each, History)}.values())
    files = [*(each for each in kept if isinstance(each, File)), *(file for node in nodes for file in node.files)]
    if not (nodes or files):
        return
    messages = {node.message_key: node for node in nodes}
    stored = _lock(connection, {*messages, *(file.key for file in files)})
    new_files = {file.key: file.data for file in files if file.data and file.key not in stored}
    rows: list[tuple[bytes | str | None, ...]] = [
        *((node.key, node.parent.key if node.parent else None, node.message_key, None, None) for node in nodes),
        *(
            (key, None, None, zstd.compress(node.message), _array(node.files))
            for key, node in messages.items()
            if key not in stored
        ),
        *((key, None, None, zstd.compress(data), None) for key, data in new_files.items()),
    ]
    leaves = {node.key for node in nodes} - {node.parent.key for node in nodes if node.parent}
    if rows:
        connection.execute(_INSERT, ([*leaves, *new_files], *map(list, zip(*rows, strict=True))))


def load(connection: Connection, keys: Collection[bytes], known: Iterable[History] = ()) -> dict[bytes, History]:
    """These histories and their prefixes, by key, back to any that are `known`. One that was deleted is left out."""
    starts = {history.key: history for history in known}
    rows = connection.execute(_LOAD, (list(keys), list(starts))).fetchall() if keys else []
    messages = {message_key: zstd.decompress(body) for _, _, message_key, body in rows if body is not None}
    children: dict[bytes | None, list[tuple[bytes, bytes]]] = {}
    for key, parent_key, message_key, _ in rows:
        children.setdefault(parent_key, []).append((key, message_key))
    found: dict[bytes, History] = {}
    parents: list[History | None] = [None, *starts.values()]
    while parents:
        parent = parents.pop()
        for key, message_key in children.pop(parent.key if parent else None, ()):
            found[key] = History(key, parent, message_key, messages[message_key])
            parents.append(found[key])
    return found


def delete_unused(database: _Database) -> None:
    """Delete what no row needs any more. Call it after the commit that deleted or replaced rows."""
    with database.autocommit() as connection:
        [(more,)] = connection.execute("SELECT EXISTS (SELECT FROM otel_traj.history_queue)")
    while more:
        with database.transaction() as connection:
            [(more,)] = connection.execute("SELECT otel_traj.delete_unused_histories(%s)", (_CHECKS_A_TRANSACTION,))


def _missing_nodes(connection: Connection, ends: Iterable[History]) -> list[History]:
    """Walks back in growing steps until each history meets a stored node, which is then locked."""
    missing: list[History] = []
    seen: set[bytes] = set()
    frontier, step = list(ends), _FIRST_LOOKUP_NODES
    while frontier:
        asked: list[History] = []
        for start in frontier:
            node: History | None = start
            limit = len(asked) + step
            while node and node.key not in seen and len(asked) < limit:
                seen.add(node.key)
                asked.append(node)
                node = node.parent
        stored = _lock(connection, [node.key for node in asked])
        new = [node for node in asked if node.key not in stored]
        missing += new
        frontier, step = [node.parent for node in new if node.parent and node.parent.key not in seen], step * 16
    return missing


def _array(files: Sequence[File]) -> str | None:
    """The files' keys as the text of an array, since a parameter cannot hold arrays of different lengths."""
    return "{" + ",".join(rf"\\x{file.key.hex()}" for file in files) + "}" if files else None


def _lock(connection: Connection, keys: Iterable[bytes]) -> set[bytes]:
    """Locks the keys that are stored, and returns them."""
    return {key for (key,) in connection.execute(_LOCK, (list(keys),))}


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_KEY_BYTES]
