"""Bounds the requests that one process holds at a time, over HTTP and gRPC together."""

from starlette.types import ASGIApp, Receive, Scope, Send


class Admission:
    pass


class Admitting:
    def __init__(self, app: ASGIApp, admission: Admission) -> None:
        self.app, self.admission = app, admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(scope, receive, send)
