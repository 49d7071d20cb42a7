"""Closes a connection whose request was answered before its body was read, once the sender could hear the answer."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otel_traj_collector.api.bodies import MAX_BODY_BYTES

_LONGEST_PAUSE_S = 2
# Of a body that does not say how long it is.
_MOST_BYTES = MAX_BODY_BYTES * 3 // 2


class Lingering:
    """The server would discard such a body for ever. Closing at once would reset a sender that listens only later."""

    def __init__(self, app: ASGIApp, timeout_s: float) -> None:
        self.app, self._timeout_s = app, timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        declared_bytes = int(headers.get(b"content-length", 0))
        if not declared_bytes and b"transfer-encoding" not in headers:
            await self.app(scope, receive, send)
            return
        exchange = _Exchange(receive, send)
        await self.app(scope, exchange.receive, exchange.send)
        if exchange.end_is_held:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._timeout_s):
                    while exchange.is_unread and exchange.read_bytes < (declared_bytes or _MOST_BYTES):
                        await asyncio.wait_for(exchange.receive(), _LONGEST_PAUSE_S)
            await send({"type": "http.response.body"})


class _Exchange:
    """Sends all of an early answer, but does not tell the server that it is complete."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.read_bytes, self.is_unread, self.end_is_held = 0, True, False

    async def receive(self) -> Message:
        message = await self._receive()
        self.read_bytes += len(message.get("body", b""))
        self.is_unread = self.is_unread and message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if self.is_unread and message["type"] == "http.response.start":
            message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
        elif self.is_unread and not message.get("more_body"):
            message, self.end_is_held = {**message, "more_body": True}, True
        await self._send(message)
