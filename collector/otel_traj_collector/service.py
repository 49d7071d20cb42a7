"""Starts and stops the whole service: ports, database, background workers, and the HTTP and gRPC servers."""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from otel_traj.errors import SetupError
from otel_traj.processing import Processor
from otel_traj.processing.embedder import configured_embedder
from otel_traj.store.assembler import Assembler
from otel_traj.store.database import open_database
from otel_traj.store.records import Records
from otel_traj_collector.access.gate import Gate
from otel_traj_collector.access.settings import AccessSettings
from otel_traj_collector.admission import Admission
from otel_traj_collector.api.context import Backend
from otel_traj_collector.app import create_app
from otel_traj_collector.arrivals import Arrivals
from otel_traj_collector.retention import pruning
from otel_traj_collector.settings import Settings

# Longer than the 90 s for which a Collector keeps an idle connection, so that it never sends into a closing one.
_KEEP_ALIVE_S = 120
_GRACE_S = 10


@dataclass(frozen=True)
class Service:
    url: str
    is_private: bool  # Only this machine can reach it.
    settings: Settings
    backend: Backend
    _thread: threading.Thread

    @property
    def is_serving(self) -> bool:
        return self._thread.is_alive()

    def drain(self, timeout_s: float = 60) -> bool:
        """Wait until all that was received is assembled and, if processing is on, processed. False on a time-out."""
        deadline = time.monotonic() + timeout_s
        if not self.backend.assembler.drain(timeout_s):
            return False
        return not self.settings.processing or self.backend.processor.drain(deadline - time.monotonic())


@contextmanager
def running(settings: Settings) -> Iterator[Service]:
    """Serve in a background thread. Whatever has started is stopped again, also when a later step fails."""
    with ExitStack() as stack:
        embedder = configured_embedder(settings.embedding_model, settings.embedding_base_url)
        # The ports come first: finding one busy should not cost the start of a database.
        listener = stack.enter_context(_listen(settings.host, settings.port, "--port"))
        address, port = listener.getsockname()[:2]
        if settings.grpc_port:
            # grpc binds the port itself, but would only say that it failed, and in a log of its own.
            _listen(settings.host, settings.grpc_port, "--grpc-port (0 for none)").close()
            # It is slow to load, and the database's start leaves time for that.
            loading = threading.Thread(target=import_module, args=("grpc",), name="otel-traj-import")
            loading.start()
            stack.callback(loading.join)
        database = open_database(settings.database_url, settings.data_dir, own=True)
        stack.callback(database.close)
        gate = Gate(database, settings.access, is_loopback=ip_address(address).is_loopback)

        processor = Processor(database, embedder=embedder, judge=settings.judge)
        stack.callback(processor.stop)

        assembler = Assembler(
            database,
            reward_range=settings.reward_range,
            idle_s=settings.idle_s,
            revision_window_s=settings.revision_window_s,
            limits=settings.limits,
            on_stored=processor.wake,
        )
        assembler.start()
        stack.callback(assembler.stop)
        stack.enter_context(pruning(database, settings.retention))

        records = Records(database, settings.reward_range)
        backend = Backend(database, records, assembler, processor, Arrivals(), settings, gate, Admission())
        app = create_app(backend)
        # Before HTTP, so that /readyz speaks for both ports.
        if settings.grpc_port:
            loading.join()
            from otel_traj_collector.receiver import grpc_server

            stack.enter_context(grpc_server.serving(backend, address, settings.grpc_port, _GRACE_S))
        thread = stack.enter_context(_serving(app, listener, settings.access))
        # Last, since loading the model would compete with the steps above.
        processor.start(work=settings.processing)
        yield Service(_url(settings, port), ip_address(address).is_loopback, settings, backend, thread)


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        # IPv4 first, since that is what most clients make of "localhost".
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # asyncio switches Nagle's algorithm off only on sockets that name their protocol.
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError):
        raise SetupError(f"Cannot listen on {host!r}. Give --host an address of this machine.") from None
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what listens there, or choose another {option}.") from None
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or {option}.") from None
    return listener


@contextmanager
def _serving(app: FastAPI, listener: socket.socket, access: AccessSettings) -> Iterator[threading.Thread]:
    config = uvicorn.Config(
        app,
        ws="none",
        ssl_certfile=access.tls_certificate,
        ssl_keyfile=access.tls_key,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_GRACE_S,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="otel-traj-http", daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.005)
            if not thread.is_alive():
                raise SetupError("The HTTP server did not start. The log above says why.")
        yield thread
    finally:
        server.should_exit = True
        thread.join()


def _url(settings: Settings, port: int) -> str:
    scheme = "https" if settings.access.tls_certificate else "http"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
