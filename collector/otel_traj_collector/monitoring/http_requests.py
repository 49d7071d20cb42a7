"""Counts and times HTTP requests."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otel_traj_collector.monitoring.counts import Counts

_PROBES = ("/healthz", "/readyz", "/metrics")
_KINDS = {
    "/v1/traces": "traces",
    "/v1/logs": "logs",
    "/v1/trajectories/search": "search",
    "/v1/trajectories/recall": "search",
    "/mcp": "mcp",
}
ROUTES = (*dict.fromkeys(_KINDS.values()), "other")


class Metered:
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
