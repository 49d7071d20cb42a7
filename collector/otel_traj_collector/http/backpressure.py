"""Bounds the requests that one process holds at a time, over HTTP and gRPC together."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from otel_traj.errors import UnavailableError
from otel_traj.store.db.timeouts import patience
from otel_traj.store.limits import Limits

# Where a request's ASGI scope has its Reservation.
RESERVATION = "otel_traj.share"

# What a request with a body counts as at least, which bounds their number too.
_LEAST_BYTES = 2**17
_QUICK_PATHS = ("/v1/traces", "/v1/logs", "/v1/metrics", "/readyz")


class ByteBudget:
    """A budget of bytes in flight."""

    def __init__(self) -> None:
        self.held_bytes = 0
        self._lock = threading.Lock()

    @contextmanager
    def share(self, limits: Limits) -> Iterator["Reservation"]:
        share = Reservation(self, limits)
        try:
            yield share
        finally:
            # A thread that outlives its cancelled request must not take any more.
            share.is_closed = True
            self.resize(share, 0)

    def resize(self, share: "Reservation", size_bytes: int) -> bool:
        """A share that does not fit is given up at once, so that of several growing ones, one always gets through."""
        with self._lock:
            others = self.held_bytes - share.size_bytes
            budget = share.limits.in_flight_bytes
            # On a busy service, the largest requests would never find the budget quite empty.
            fits = not share.is_closed and others + min(size_bytes, budget * 3 // 4) <= budget
            share.size_bytes = size_bytes if fits else 0
            self.held_bytes = others + share.size_bytes
        return fits


class Reservation:
    """One request's part of the budget. While the others hold a quarter at most, it may have more than all of it."""

    def __init__(self, admission: ByteBudget, limits: Limits) -> None:
        self.limits, self.size_bytes, self.is_closed = limits, 0, False
        self._admission = admission

    def grow_to(self, size_bytes: int) -> None:
        size_bytes = max(size_bytes, _LEAST_BYTES)
        if size_bytes > self.size_bytes and not self._admission.resize(self, size_bytes):
            raise UnavailableError(
                "The service holds all the requests it can (--max-in-flight-mib): try again shortly."
            )


def patience_for(scope: Scope) -> AbstractContextManager[None]:
    """How long this HTTP request waits for the database."""
    limits: Limits = scope["app"].state.backend.settings.limits
    if scope["path"].endswith(_QUICK_PATHS):
        return patience(limits.ingest_timeout_s, queued_at=time.monotonic())
    return patience(limits.statement_timeout_s)


class RequestLimits:
    """Gives each request a share, which grows as its body is read, and a time limit for its statements."""

    def __init__(self, app: ASGIApp, admission: ByteBudget) -> None:
        self.app, self.admission = app, admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        with (
            self.admission.share(scope["app"].state.backend.settings.limits) as scope[RESERVATION],
            patience_for(scope),
        ):
            await self.app(scope, receive, send)
