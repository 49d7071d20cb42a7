"""A trajectory's `data` as its row holds it: compressed, or as plain JSON in a row from before schema 11."""

import threading
from typing import Any

import zstandard

# An expression over `otel_traj.trajectories t`, whose value `json_of` takes.
STORED_DATA = "coalesce(convert_to(t.data::text, 'UTF8'), t.packed_data)"


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def stored_columns(data_json: bytes) -> dict[str, Any]:
    return {"data": None, "packed_data": _codecs.compress(data_json)}


def json_of(stored: bytes) -> bytes:
    return _codecs.decompress(stored) if stored.startswith(zstandard.FRAME_HEADER) else stored
