"""Bounds the requests that one process holds at a time, over HTTP and gRPC together."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from otel_traj.errors import UnavailableError
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj.store.limits import Limits

# Where a request's ASGI scope has its Reservation.
RESERVATION = "otel_traj.reservation"

# Every request with a body reserves at least this much, which also bounds the number of requests.
_LEAST_BYTES = 2**17
_QUICK_PATHS = ("/v1/traces", "/v1/logs", "/v1/metrics", "/readyz")


class ByteBudget:
    """A budget of bytes in flight."""

    def __init__(self) -> None:
        self.held_bytes = 0
        self._lock = threading.Lock()

    @contextmanager
    def reserve(self, limits: Limits) -> Iterator["Reservation"]:
        reservation = Reservation(self, limits)
        try:
            yield reservation
        finally:
            # A thread that outlives its cancelled request must not take any more.
            reservation.is_closed = True
            self.resize(reservation, 0)

    def resize(self, reservation: "Reservation", size_bytes: int) -> bool:
        """A reservation that does not fit is released at once, so that of several growing ones, one gets through."""
        with self._lock:
            others = self.held_bytes - reservation.size_bytes
            capacity = reservation.limits.in_flight_bytes
            # On a busy service, the largest requests would never find the budget quite empty.
            fits = not reservation.is_closed and others + min(size_bytes, capacity * 3 // 4) <= capacity
            reservation.size_bytes = size_bytes if fits else 0
            self.held_bytes = others + reservation.size_bytes
        return fits


class Reservation:
    """One request's part of the budget. It may exceed the whole budget while other requests hold a quarter at most."""

    def __init__(self, budget: ByteBudget, limits: Limits) -> None:
        self.limits, self.size_bytes, self.is_closed = limits, 0, False
        self._budget = budget

    def grow_to(self, size_bytes: int) -> None:
        size_bytes = max(size_bytes, _LEAST_BYTES)
        if size_bytes > self.size_bytes and not self._budget.resize(self, size_bytes):
            raise UnavailableError(
                "The service holds all the requests it can (--max-in-flight-mib): try again shortly."
            )


class RequestLimits:
    """Gives each HTTP request a reservation, which grows as its body is read, and a timeout for its statements."""

    def __init__(self, app: ASGIApp, budget: ByteBudget, limits: Limits) -> None:
        self.app, self._budget, self._limits = app, budget, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        with self._budget.reserve(self._limits) as scope[RESERVATION], self._timeout(scope["path"]):
            await self.app(scope, receive, send)

    def _timeout(self, path: str) -> AbstractContextManager[None]:
        if path.endswith(_QUICK_PATHS):
            return statement_timeout(self._limits.ingest_timeout_s, queued_at=time.monotonic())
        return statement_timeout(self._limits.statement_timeout_s)
