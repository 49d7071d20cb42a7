"""Tells a retry from a new request, for clients that do not say which it is."""

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable

from otel_traj.capture.scope import Scope

_WINDOW_S = 120
_FAILURES_KEPT = 1024

_failures: OrderedDict[Hashable, tuple[int, float]] = OrderedDict()


def request_key(scope: Scope, url: str, body: bytes) -> Hashable:
    """Equal for the same request from the same caller, so that identical rollouts side by side stay apart."""
    caller: Hashable = scope.span.get_span_context().span_id if scope.span is not None else None
    if not caller:
        try:
            caller = id(asyncio.current_task())
        except RuntimeError:
            caller = threading.get_ident()
    return caller, url, hash(body)


def resend_count(key: Hashable) -> int:
    failures, failed_at = _failures.pop(key, (0, 0.0))
    return failures if time.monotonic() - failed_at < _WINDOW_S else 0


def note_failure(key: Hashable, resends: int) -> None:
    _failures[key] = (resends + 1, time.monotonic())
    if len(_failures) > _FAILURES_KEPT:
        _failures.popitem(last=False)
