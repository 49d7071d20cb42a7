"""Cuts large files out of encoded JSON, so that each is stored once within an organisation, and puts them back.

A placeholder takes the place of a file's `data`. It holds a token that follows from the bytes, and that only an
uploader of those bytes is told, so naming a `sha256` gets nobody a file. Files are rows of `histories`.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import zstandard
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document.media import HEAD_LENGTH, LEFT_OUT, PLACEHOLDER, Object, decoded, map_files, with_content
from otel_traj.document.messages import SMALL_MEDIA_BYTES, Media

_BEFORE, _AFTER = b'"data":"', b'","size_bytes":'
_SMALL_LENGTH = (SMALL_MEDIA_BYTES + 2) // 3 * 4
_PLACEHOLDER = re.compile(PLACEHOLDER.encode())
_HEAD = re.compile(rb"[A-Za-z0-9+/]{0,%d}" % HEAD_LENGTH)
_MAY_HOLD_FILES = re.compile(rb'"sha256":|"data":"[^"]{%d}' % _SMALL_LENGTH)

_FIND = "SELECT key FROM otel_traj.histories WHERE key = ANY(%b::bytea[])"
_LOAD = "SELECT key, body FROM otel_traj.histories WHERE key = ANY(%b::bytea[])"


class File(NamedTuple):
    """A large file. `data` is its base64, or None if the file was cut out earlier."""

    key: bytes
    data: bytes | None


def cut(organization_id: str, encoded: bytes) -> tuple[bytes, list[File]]:
    """The JSON with placeholders, and the files that they stand for. It must be redacted already."""
    files: dict[bytes, bytes | None] = {}

    def placeholder(data: bytes) -> bytes:
        if len(data) > _SMALL_LENGTH:
            digest = hashlib.sha256(b"file\0")
            digest.update(data)
            token = digest.hexdigest()[:32].encode()
            files[_key(organization_id, token)] = data
            return b"#%b#%b" % (token, _HEAD.findall(data[:HEAD_LENGTH])[0])
        if found := _PLACEHOLDER.fullmatch(data):
            files.setdefault(_key(organization_id, found[1]), None)
        return data

    return _map_data(encoded, placeholder), [File(*item) for item in files.items()]


def restored(connection: Connection, organization_id: str, encoded: bytes) -> bytes:
    """Reverses `cut`, and puts the files back. A file that has been deleted keeps only its size and hash."""
    keys = [file.key for file in cut(organization_id, encoded)[1]]
    bodies: dict[bytes, bytes] = dict(connection.execute(_LOAD, (keys,)).fetchall()) if keys else {}

    def content(found: re.Match[bytes]) -> bytes | None:
        body = bodies.get(_key(organization_id, found[1]))
        return body and zstandard.decompress(body)

    return _map_placeholders(encoded, content)


def count_files(encoded: bytes) -> int:
    """How many placeholders the JSON has."""
    found: list[re.Match[bytes]] = []
    _map_placeholders(encoded, found.append)
    return len(found)


def count_missing(connection: Connection, organization_id: str, encoded: bytes) -> int:
    """How many of the JSON's placeholders stand for a file that is not stored."""
    named = {file.key for file in cut(organization_id, encoded.replace(LEFT_OUT.encode(), b""))[1] if not file.data}
    return len(named) - len(connection.execute(_FIND, (list(named),)).fetchall())


def without_files(encoded: bytes) -> bytes:
    return _map_placeholders(encoded, lambda _: None)


def with_heads(encoded: bytes) -> bytes:
    """The JSON with only the first characters of each file as its `data`."""
    return _map_placeholders(encoded, lambda found: found[2] + b"...")


def by_hash(encoded: bytes) -> dict[str, Object]:
    """The files of a document that have `data`, or a placeholder for it."""
    files: dict[str, Object] = {}

    def note(file: Object) -> Object:
        if isinstance(data := file.get("data"), str) and data:
            files[str(file.get("sha256") or Media.from_base64("file", None, data).sha256)] = file
        return file

    map_files(jsontext.loads(encoded), note)
    return files


def encode_posted(data: dict[str, Any]) -> bytes:
    """A document from outside, with its large files measured and in the form that `cut` finds."""

    def measured(file: Object) -> Object:
        content = file.get("data")
        if isinstance(content, str) and re.fullmatch(PLACEHOLDER, content):
            return with_content(file, content, file.get("size_bytes"), file.get("sha256"))
        if not isinstance(content, str) or len(content) <= _SMALL_LENGTH or decoded(content) is None:
            return file
        media = Media.from_base64("file", None, content)
        return with_content(file, media.data, media.size_bytes, media.sha256)

    encoded = jsontext.dumps(data)
    return jsontext.dumps(map_files(data, measured)) if _MAY_HOLD_FILES.search(encoded) else encoded


def _key(organization_id: str, token: bytes) -> bytes:
    return hashlib.sha256(b"file\0%b\0%b" % (organization_id.encode(), token)).digest()[:16]


def _map_placeholders(encoded: bytes, change: Callable[[re.Match[bytes]], bytes | None]) -> bytes:
    return _map_data(encoded, lambda data: change(found) if (found := _PLACEHOLDER.fullmatch(data)) else data)


def _map_data(encoded: bytes, change: Callable[[bytes], bytes | None]) -> bytes:
    """Changes each `data` that `size_bytes` follows. None removes it."""
    if _AFTER not in encoded:
        return encoded
    *pieces, last = encoded.split(_AFTER)
    written: list[bytes] = []
    for piece in pieces:
        before, key, data = piece.rpartition(_BEFORE)
        if not before.endswith((b",", b"{")) or b'"' in data:
            written += piece, _AFTER
        elif (changed := change(data)) is None:
            written += before, _AFTER.removeprefix(b'",')
        else:
            written += before, key, changed, _AFTER
    return b"".join([*written, last])
