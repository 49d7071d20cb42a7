"""Files that hold OTLP requests."""

import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from otel_traj.errors import InvalidInputError
from otel_traj.otlp import Batch, read_protobuf_logs, read_protobuf_traces

STANDARD_INPUT = Path("-")


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with each folder replaced by the files under it that are not hidden."""
    for path in paths:
        if path.is_dir():
            found = (file for file in path.rglob("*") if file.is_file())
            yield from sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(path).parts))
        else:
            yield path


def read_file(path: Path) -> Batch:
    try:
        body = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}.") from None
    try:
        return _read_protobuf(gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body)
    except (OSError, EOFError, zlib.error):
        raise InvalidInputError(f"{path}: the gzip data is damaged or cut short.") from None
    except InvalidInputError:
        raise InvalidInputError(f"{path}: not a known format. Tried OTLP traces in protobuf, plain and gzip.") from None


def _read_protobuf(body: bytes) -> Batch:
    """Nothing in a request names its signal, but only traces give spans with valid ids."""
    with suppress(InvalidInputError):
        if (batch := read_protobuf_traces(body)).spans:
            return batch
    return read_protobuf_logs(body)
