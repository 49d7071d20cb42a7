"""Ports, and the HTTP server on one."""

import errno
import os
import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from otel_traj.errors import SetupError
from otel_traj_collector.settings.access import AccessSettings
from otel_traj_collector.settings.service import Settings

GRPC_OPTION = "--grpc-port (0 for none)"

# Longer than the 90 s for which a Collector keeps an idle connection, so that it never sends into a closing one.
_KEEP_ALIVE_S = 120


def listen(host: str, port: int, option: str, host_option: str = "--host") -> socket.socket:
    try:
        # IPv4 first, since that is what most clients make of "localhost".
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # asyncio switches Nagle's algorithm off only on sockets that name their protocol.
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError):
        raise SetupError(f"Cannot listen on {host!r}. Give {host_option} an address of this machine.") from None
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what listens there, or choose another {option}.") from None
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Change {host_option} or {option}."
        ) from None
    return listener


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
