"""Moves long-lived HTTP connections between the children."""

import random

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Seldom enough that the handshakes cost little.
_SHARE_CLOSED = 1 / 20


class Spreading:
    """Asks a client to reconnect now and then. A child that is less busy is likely to accept it first."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_close(message: Message) -> None:
            # A refusal may leave the request unread, and closing then could cut the answer off.
            if message["type"] == "http.response.start" and message["status"] < 300:
                message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
            await send(message)

        await self.app(scope, receive, send_and_close if random.random() < _SHARE_CLOSED else send)
