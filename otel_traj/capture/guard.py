"""Keeps the application unharmed: our own faults are logged instead of raised, and every patch can be undone."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

import wrapt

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


class Patches(dict[tuple[type, str], tuple[Any, Any]]):
    """For each class and method name, what the method was before and after."""

    def apply(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        """Only the first call for a method has an effect, also among threads."""
        # It may be inherited: gevent puts a subclass in the place of Thread.
        original = inspect.getattr_static(owner, name)
        both = (original, wrapt.FunctionWrapper(original, wrapper))
        if self.setdefault((owner, name), both) is both:
            setattr(owner, name, both[1])

    def undo(self) -> None:
        for (owner, name), (original, ours) in list(self.items()):
            # Under somebody else's patch ours stays in place, and does nothing while capture is off.
            if vars(owner)[name] is ours:
                setattr(owner, name, original)
                del self[owner, name]
