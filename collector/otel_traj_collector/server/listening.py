"""The HTTP server on a port, and how it closes a connection whose body was not read."""

import asyncio
import socket
import threading
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otel_traj.errors import SetupError
from otel_traj_collector.http.bodies import MAX_BODY_BYTES
from otel_traj_collector.settings.access import AccessSettings
from otel_traj_collector.settings.service import Settings

GRPC_OPTION = "--grpc-port (0 for none)"

# Longer than the 90 s for which a Collector keeps an idle connection, so that it never sends into a closing one.
_KEEP_ALIVE_S = 120
_LONGEST_PAUSE_S = 2
# How much is drained of a body that has no Content-Length.
_MOST_BYTES = MAX_BODY_BYTES * 3 // 2


def url_of(settings: Settings, port: int) -> str:
    scheme = "https" if settings.access.tls_certificate else "http"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class HttpServer:
    """Serves on a thread of its own."""

    def __init__(self, app: ASGIApp, listener: socket.socket, access: AccessSettings, grace_s: int) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
            ssl_certfile=access.tls_certificate,
            ssl_keyfile=access.tls_key,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=grace_s,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="otel-traj-http", daemon=True)

    @property
    def is_serving(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.005)
            if not self.is_serving:
                raise SetupError("The HTTP server did not start. The log above says why.")

    def begin_to_stop(self) -> None:
        """The port closes, and requests in flight get the grace period to finish."""
        self._server.should_exit = True

    def stop(self) -> None:
        self.begin_to_stop()
        if self.is_serving:
            self._thread.join()


class DrainUnreadBodies:
    """After an early answer, reads the rest of the request's body within limits, then closes the connection.

    uvicorn alone would go on reading without a limit. Closing at once would reset the connection of a sender that reads
    the answer only after it has sent the whole body.
    """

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
