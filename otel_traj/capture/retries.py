"""Tells a retry from a new request, for clients that do not say which it is."""

import time
from collections import OrderedDict
from collections.abc import Hashable

RETRY_WINDOW_S = 120
_FAILURES_KEPT = 1024

# Each caller's last failed request, so that identical rollouts side by side stay apart.
_failures: OrderedDict[Hashable, tuple[int, int, float]] = OrderedDict()


def may_be_retried(status_code: int | None) -> bool:
    """Whether SDKs try again after such an answer. None stands for no answer."""
    return status_code is None or status_code in (408, 409, 429) or status_code >= 500


def resend_count(caller: Hashable, path: str, body: bytes) -> int:
    if not _failures:
        return 0
    request, failures, failed_at = _failures.pop(caller, (0, 0, 0.0))
    return (
        failures if failures and time.monotonic() - failed_at < RETRY_WINDOW_S and request == hash((path, body)) else 0
    )


def note_failure(caller: Hashable, path: str, body: bytes, resends: int) -> None:
    _failures[caller] = (hash((path, body)), resends + 1, time.monotonic())
    if len(_failures) > _FAILURES_KEPT:
        _failures.popitem(last=False)
