"""`--workers`: starts the child processes, replaces those that end, adds up their counts, and stops them."""

import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

from otel_traj.errors import SetupError
from otel_traj.store.db.database import open_database
from otel_traj_collector.http.ports import listen
from otel_traj_collector.monitoring.arrivals import REMEMBERED_SPANS, SpanKey
from otel_traj_collector.monitoring.monitor import Report, total
from otel_traj_collector.server.child import Started
from otel_traj_collector.server.listening import GRPC_OPTION, url_of
from otel_traj_collector.settings.service import Settings

logger = logging.getLogger(__name__)

_REPORT_INTERVAL_S = 1.0
_REPORT_WAIT_S = 1.0
_FIRST_DELAY_S = 0.5
_LONGEST_DELAY_S = 30.0
# A child that ends after this long is not in a crash loop.
_SETTLED_S = 60.0
_PROGRAM = "from otel_traj_collector.cli.serve import serve_as_child; serve_as_child()"


@contextmanager
def supervising(settings: Settings, options: Mapping[str, Any]) -> Iterator["Supervisor"]:
    """`options` are the command's, from which each child makes the same settings."""
    if os.name != "posix":
        raise SetupError("--workers needs Linux or macOS. Start several services on different ports instead.")
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port, "--port"))
        if settings.grpc_port:
            stack.enter_context(_reserve(settings.host, settings.grpc_port))
        stack.enter_context(open_database(settings.database_url, settings.data_dir, own=True))
        supervisor = Supervisor(settings, options, listener)
        stack.callback(supervisor.stop)
        supervisor.start()
        yield supervisor


class Supervisor:
    def __init__(self, settings: Settings, options: Mapping[str, Any], listener: socket.socket) -> None:
        self.url = url_of(settings, listener.getsockname()[1])
        self._settings, self._options, self._listener = settings, options, listener
        self._lock = threading.Lock()
        self._children: dict[int, _Child] = {}
        self._delays_s = dict.fromkeys(range(settings.workers), _FIRST_DELAY_S)
        self._vacant_until = dict.fromkeys(range(settings.workers), 0.0)
        self._past = Report()
        self._stopping = threading.Event()

    def start(self) -> None:
        self._fill()
        # Counts are collected regularly, so that few are lost when a child is killed.
        threading.Thread(target=self._keep_asking, name="otel-traj-reports", daemon=True).start()

    def has_started(self) -> bool:
        """Whether all the children serve. Raises the first one's error if any cannot."""
        for child in self._children.values():
            has_ended = child.has_ended
            if child.started and child.started.error:
                raise SetupError(child.started.error)
            if has_ended and not child.started:
                raise SetupError(f"A process of --workers {_ending(child)} as it started. The log above may say why.")
        return all(child.started for child in self._children.values())

    @property
    def is_exposed(self) -> bool:
        return any(child.started and child.started.is_exposed for child in self._children.values())

    def replace_ended(self) -> None:
        now = time.monotonic()
        for place, child in list(self._children.items()):
            if not child.has_ended:
                continue
            with self._lock:
                del self._children[place]
                child.close()
                self._past = total([self._past, child.report, Report({("restarts",): 1})])
            delay_s = _FIRST_DELAY_S if now - child.born_at > _SETTLED_S else self._delays_s[place]
            self._vacant_until[place], self._delays_s[place] = now + delay_s, min(2 * delay_s, _LONGEST_DELAY_S)
            reason = f" {child.started.error}" if child.started and child.started.error else ""
            logger.error(
                "Process %d %s, and is replaced in %g s.%s", child.process.pid, _ending(child), delay_s, reason
            )
        self._fill()

    def stop(self) -> None:
        self._stopping.set()
        self._listener.close()  # The port closes when the children have closed it too.
        for child in self._children.values():
            child.process.terminate()
        # Each child exits by this deadline, unless it is frozen.
        deadline = time.monotonic() + self._settings.drain_s + 1
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
        with self._lock:
            while self._children:
                self._children.popitem()[1].close()

    def _fill(self) -> None:
        for place, until in self._vacant_until.items():
            if place not in self._children and time.monotonic() >= until:
                with self._lock:
                    self._children[place] = _Child(self._listener, self._options, self._totals, is_first=place == 0)

    def _totals(self) -> Report:
        with self._lock:
            self._ask()
            if any(child.logged_elsewhere for child in self._children.values()):
                self._ask()
            return total([self._past, *(child.report for child in self._children.values())])

    def _keep_asking(self) -> None:
        while not self._stopping.wait(_REPORT_INTERVAL_S):
            with self._lock:
                self._ask()

    def _ask(self) -> None:
        children = list(self._children.values())

        def share(source: _Child, logged: list[SpanKey]) -> None:
            for child in children:
                if child is not source:
                    child.logged_elsewhere.extend(logged)

        asked = [(child, child.ask(share)) for child in children]
        wait([answer for child, answer in asked if child.started], _REPORT_WAIT_S)


class _Child:
    def __init__(
        self, listener: socket.socket, options: Mapping[str, Any], totals: Callable[[], Report], *, is_first: bool
    ) -> None:
        self.born_at = time.monotonic()
        self.started: Started | None = None
        self.report = Report()
        self.logged_elsewhere: deque[SpanKey] = deque(maxlen=REMEMBERED_SPANS)
        self._asker = ThreadPoolExecutor(1, thread_name_prefix="otel-traj-ask")
        self._asking: Future[None] | None = None
        (self._orders, orders), (self._questions, questions) = Pipe(), Pipe()
        with orders, questions:
            descriptors = [listener.fileno(), orders.fileno(), questions.fileno()]
            # A fresh interpreter, since neither grpc nor the model's runtime survives a fork.
            command = [sys.executable, "-P", "-c", _PROGRAM, *map(str, descriptors)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors)
        # The options may hold secrets, and other users can read a command line.
        with suppress(OSError):
            self._orders.send((dict(options), is_first))
        self._answering = threading.Thread(
            target=self._answer_questions, args=(totals,), name="otel-traj-child", daemon=True
        )
        self._answering.start()

    @property
    def has_ended(self) -> bool:
        """Once this is true, `started` no longer changes."""
        return self.process.poll() is not None and not self._answering.is_alive()

    def ask(self, share: Callable[["_Child", list[SpanKey]], None]) -> Future[None]:
        """Bring `report` up to date. A child that does not answer is asked only once."""
        if self._asking is None or self._asking.done():
            self._asking = self._asker.submit(self._exchange, share)
        return self._asking

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._asker.shutdown()
        self._orders.close()

    def _exchange(self, share: Callable[["_Child", list[SpanKey]], None]) -> None:
        with suppress(EOFError, OSError):
            self._orders.send([self.logged_elsewhere.popleft() for _ in range(len(self.logged_elsewhere))])
            self.report, logged = self._orders.recv()
            share(self, logged)

    def _answer_questions(self, totals: Callable[[], Report]) -> None:
        with self._questions, suppress(EOFError, OSError):
            while True:
                if started := self._questions.recv():
                    self.started = started
                else:
                    self._questions.send(totals())


def _reserve(host: str, port: int) -> socket.socket:
    """Keeps a second service off the gRPC port, also while no child listens there."""
    with listen(host, port, GRPC_OPTION) as probe:
        family, address = probe.family, probe.getsockname()
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(address)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder


def _ending(child: _Child) -> str:
    status = child.process.returncode
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
