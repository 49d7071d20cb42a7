"""Starts and stops the whole service: ports, database, background jobs, and the HTTP and gRPC servers."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from ipaddress import ip_address

import psycopg

from otel_traj.background import Processor
from otel_traj.background.assembly import Assembler
from otel_traj.errors import UnavailableError
from otel_traj.search.embedder import configured_embedder
from otel_traj.search.ranking import Searcher
from otel_traj.store.db.database import open_database
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.access.gate import Gate
from otel_traj_collector.backend import Backend
from otel_traj_collector.http.backpressure import ByteBudget
from otel_traj_collector.http.ports import listen
from otel_traj_collector.monitoring.arrivals import Arrivals
from otel_traj_collector.monitoring.counts import RequestMetrics
from otel_traj_collector.monitoring.monitor import Monitor, report_of
from otel_traj_collector.server.app import create_app
from otel_traj_collector.server.child import Link, RebalanceConnections
from otel_traj_collector.server.listening import GRPC_OPTION, DrainUnreadBodies, HttpServer, url_of
from otel_traj_collector.server.retention import pruning
from otel_traj_collector.settings.service import Settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 4 * 2**20
_LAST_ASSEMBLY_S = 2


@dataclass(frozen=True)
class Service:
    url: str
    is_private: bool  # Only this machine can reach it.
    settings: Settings
    backend: Backend
    _http: HttpServer

    @property
    def is_serving(self) -> bool:
        return self._http.is_serving

    def drain(self, timeout_s: float = 60) -> bool:
        """Wait until all that was received is assembled, linked and, if that is on, processed. False on a time-out."""
        deadline = time.monotonic() + timeout_s
        if not self.backend.assembler.drain(timeout_s):
            return False
        return self.backend.processor.drain(deadline - time.monotonic())


@contextmanager
def running(settings: Settings, *, link: Link | None = None, assemble_last: bool = False) -> Iterator[Service]:
    """Serve in a background thread. Whatever has started is stopped again, also when a later step fails.

    With `link`, this is one of the processes of --workers, whose supervisor holds the ports and owns the database.
    """
    _release_large_blocks()
    with ExitStack() as stack:
        embedder = configured_embedder(settings.embedding_model, settings.embedding_base_url)
        # The ports come first: finding one busy should not cost the start of a database.
        listener = stack.enter_context(link.listener if link else listen(settings.host, settings.port, "--port"))
        address, port = listener.getsockname()[:2]
        if settings.grpc_port:
            # grpc binds the port itself, but would only say that it failed, and in a log of its own.
            if not link:
                listen(settings.host, settings.grpc_port, GRPC_OPTION).close()
            # grpc is slow to import, and the database's start leaves time for that.
            loading = threading.Thread(target=import_module, args=("grpc",), name="otel-traj-import")
            loading.start()
            stack.callback(loading.join)
        database = open_database(settings.database_url, settings.data_dir, own=not link)
        stack.callback(database.close)
        gate = Gate(database, settings.access, is_loopback=ip_address(address).is_loopback)

        processor = Processor(database, embedder=embedder, judge=settings.judge, redactor=settings.redactor)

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
        if not link or link.is_first:
            stack.enter_context(pruning(database, settings.retention))
        if assemble_last:
            stack.callback(_assemble_briefly, assembler)
        # Callbacks run in reverse, so job leases are released before the slower steps above.
        stack.callback(processor.stop)

        records = Records(database, settings.reward_range)
        arrivals = Arrivals(os.getppid() if link else None)
        searcher = Searcher(database, processor.model)
        backend = Backend(database, records, assembler, processor, searcher, arrivals, settings, gate, ByteBudget())
        app = create_app(backend)
        report = partial(report_of, arrivals, processor)
        if link:
            link.report_from(arrivals, report)
        app.state.monitor = Monitor(database, link.totals if link else report)
        metered = RequestMetrics(RebalanceConnections(app) if link else app, arrivals.counts)
        http = HttpServer(
            DrainUnreadBodies(metered, settings.limits.body_timeout_s), listener, settings.access, settings.grace_s
        )
        stack.callback(http.stop)
        # Before HTTP, so that /readyz speaks for both ports.
        if settings.grpc_port:
            loading.join()
            from otel_traj_collector.receiver import grpc_server

            stack.enter_context(grpc_server.serving(backend, address, settings.grpc_port, settings.grace_s))
        # Both ports drain at the same time.
        stack.callback(http.begin_to_stop)
        http.start()
        # Last, since loading the model would compete with the steps above.
        processor.start(work=settings.processing)
        yield Service(url_of(settings, port), ip_address(address).is_loopback, settings, backend, http)


def _assemble_briefly(assembler: Assembler) -> None:
    # Unassembled spans stay staged, for another replica or the next start. The assembler's loop logs any error.
    with suppress(UnavailableError, psycopg.Error):
        assembler.drain(_LAST_ASSEMBLY_S)


def _release_large_blocks() -> None:
    """Has glibc return large blocks at once. By default it keeps up to 32 MiB a thread, and copies growing blocks."""
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
