"""Where an export's lines go: standard output, or files that get their names only when they are whole."""

import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from otel_traj.errors import SetupError

Write: TypeAlias = Callable[[bytes], object]


@contextmanager
def writing(*paths: Path | None) -> Iterator[list[Write]]:
    """A function for each path, where None is standard output. No file is replaced unless all were written."""
    renames: dict[Path, Path] = {}
    try:
        with ExitStack() as files:
            yield [_open(path, files, renames) if path else sys.stdout.buffer.write for path in paths]
            sys.stdout.buffer.flush()
        for partial in renames:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        for partial, final in renames.items():
            partial.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        names = " and ".join(str(path or "standard output") for path in paths)
        raise SetupError(f"Cannot write {names}: {error.strerror}. Check the folder and its free space.") from error
    finally:
        for partial in renames:
            with suppress(OSError):
                partial.unlink()


def _open(path: Path, files: ExitStack, renames: dict[Path, Path]) -> Write:
    if path.exists() and not path.is_file():
        # A pipe or a device must not be replaced.
        file = files.enter_context(path.open("wb"))
    else:
        final = path.resolve()
        partial = final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.partial")
        renames[partial] = final
        file = files.enter_context(partial.open("xb"))
        if final.exists():
            shutil.copymode(final, partial)
    if path.suffix == ".gz":
        return files.enter_context(gzip.GzipFile(path.name, "wb", compresslevel=6, fileobj=file)).write
    return file.write
