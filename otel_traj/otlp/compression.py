"""Decompression, for files and request bodies alike."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

from otel_traj.errors import InvalidInputError

ENCODINGS = ("gzip", "deflate", "zstd")

# Input is fed in pieces, since zstandard cannot bound its output. A piece grows to about 4 MiB at most.
_PIECE_BYTES = {"gzip": 4096, "deflate": 4096, "zstd": 128}
LEAST_PIECE_BYTES = min(_PIECE_BYTES.values())


def compression_of(data: bytes) -> str | None:
    return "gzip" if data.startswith(b"\x1f\x8b") else "zstd" if data.startswith(b"\x28\xb5\x2f\xfd") else None


def decompressed(data: bytes, encoding: str, more: Iterable[bytes] = ()) -> Iterator[bytes]:
    """The content of `data` and then `more`, in bounded pieces. Those before any damage come before the error."""
    new_frame, damage = _decompressor(data, encoding)
    frame, size, cut_short = None, _PIECE_BYTES[encoding], False
    try:
        for block in chain([data], more):
            for start in range(0, len(block), size):
                piece = block[start : start + size]
                while piece:
                    frame = frame or new_frame()
                    yield frame.decompress(piece)
                    piece, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
        cut_short = frame is not None
    except damage:
        cut_short = True
    if cut_short:
        raise InvalidInputError(f"The {encoding} data is damaged or cut short.")


def _decompressor(data: bytes, encoding: str) -> tuple[Callable[[], Any], type[Exception]]:
    if encoding == "gzip":
        return lambda: zlib.decompressobj(zlib.MAX_WBITS | 16), zlib.error
    if encoding == "deflate":
        # HTTP means zlib's format by this name, but some senders leave its header out.
        has_header = len(data) > 1 and data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0
        return lambda: zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS), zlib.error
    try:
        zstandard = import_module("zstandard")
    except ImportError:
        raise InvalidInputError("This is zstd data. To read it: pip install zstandard") from None
    return zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
