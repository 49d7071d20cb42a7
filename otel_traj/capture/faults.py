"""Keeps our own faults away from the application."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

logger = logging.getLogger("otel_traj")

_logged: set[object] = set()
_strict_faults: list[Exception] | None = None


def warn_once(message: str, *args: object) -> None:
    if message not in _logged:
        _logged.add(message)
        logger.warning(message, *args)


class Guard:
    """Wraps our bookkeeping, never the application's own call. Each kind of fault is logged once."""

    __slots__ = ("_doing",)

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(fault, Exception):
            return False
        if _strict_faults is not None:
            _strict_faults.append(fault)
            return False
        if (self._doing, kind) not in _logged:
            _logged.add((self._doing, kind))
            logger.warning("otel-traj failed while %s. Your program is not affected.", self._doing, exc_info=fault)
        return True


@contextmanager
def strict(on: bool = True) -> Iterator[list[Exception]]:
    """For tests: guards raise, and also list their faults, since SDKs and finalizers swallow exceptions."""
    global _strict_faults
    faults: list[Exception] = []
    before, _strict_faults = _strict_faults, faults if on else None
    _logged.clear()
    try:
        yield faults
    finally:
        _strict_faults = before
