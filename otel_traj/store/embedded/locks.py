"""File locks. The kernel releases them when their holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Hold a lock and yield its descriptor. A child that inherits the descriptor goes on holding it.

    Without `wait`, raises BlockingIOError if the lock is taken.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def release(descriptor: int) -> None:
    """Release a lock, also for forked children that hold a copy of its descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def would_block(path: Path, *, shared: bool = False) -> bool:
    try:
        with locked(path, shared=shared, wait=False) as descriptor:
            release(descriptor)
            return False
    except BlockingIOError:
        return True
