"""Counts and times requests, as plain numbers, so that those of several processes can be added up."""

import threading
import time
from bisect import bisect_left
from collections import defaultdict

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A metric's name, then its labels' values.
Series = tuple[str, ...]

DURATION_BOUNDS_S = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
# By HTTP status. Any other client error is "invalid", and any other server error "internal".
REFUSALS = {
    400: "invalid",
    401: "unauthorized",
    403: "unauthorized",
    413: "too_large",
    429: "unavailable",
    500: "internal",
    503: "unavailable",
}
_PROBES = ("/healthz", "/readyz", "/metrics")
_KINDS = {
    "/v1/traces": "traces",
    "/v1/logs": "logs",
    "/v1/trajectories/search": "search",
    "/v1/trajectories/recall": "search",
    "/mcp": "mcp",
}
ROUTES = (*dict.fromkeys(_KINDS.values()), "other")


class Counts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[Series, float] = defaultdict(float)

    def add(self, *series: str, amount: float = 1) -> None:
        with self._lock:
            self._values[series] += amount

    def add_request(self, route: str, status: int, duration_s: float) -> None:
        with self._lock:
            self._values["duration_bucket", route, str(bisect_left(DURATION_BOUNDS_S, duration_s))] += 1
            self._values["duration_sum", route] += duration_s
            if status >= 400:
                self._values["refused", route, REFUSALS.get(status, "invalid" if status < 500 else "internal")] += 1

    def values(self) -> dict[Series, float]:
        with self._lock:
            return dict(self._values)


class RequestMetrics:
    def __init__(self, app: ASGIApp, counts: Counts) -> None:
        self.app, self.counts = app, counts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (path := scope["path"].removesuffix("/")) in _PROBES:
            await self.app(scope, receive, send)
            return
        route = next((kind for ending, kind in _KINDS.items() if path.endswith(ending)), "other")
        started = time.perf_counter()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.counts.add_request(route, message["status"], time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, send_and_count)
