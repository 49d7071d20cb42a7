"""The supervisor's hold on one child."""

import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from otel_traj_collector.monitoring.arrivals import REMEMBERED_SPANS, SpanKey
from otel_traj_collector.monitoring.reports import Report
from otel_traj_collector.workers.link import Started

_PROGRAM = "from otel_traj_collector.cli.serve import serve_as_child; serve_as_child()"


class Child:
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
        # Not on the command line, which other users can read.
        with suppress(OSError):
            self._orders.send((dict(options), is_first))
        self._hearing = threading.Thread(target=self._hear, args=(totals,), name="otel-traj-child", daemon=True)
        self._hearing.start()

    @property
    def has_ended(self) -> bool:
        """Once this is true, `started` has its last word."""
        return self.process.poll() is not None and not self._hearing.is_alive()

    def ask(self, share: Callable[["Child", list[SpanKey]], None]) -> Future[None]:
        """Bring `report` up to date. A child that does not answer is asked only once."""
        if self._asking is None or self._asking.done():
            self._asking = self._asker.submit(self._exchange, share)
        return self._asking

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._asker.shutdown()
        self._orders.close()

    def _exchange(self, share: Callable[["Child", list[SpanKey]], None]) -> None:
        with suppress(EOFError, OSError):
            self._orders.send([self.logged_elsewhere.popleft() for _ in range(len(self.logged_elsewhere))])
            self.report, logged = self._orders.recv()
            share(self, logged)

    def _hear(self, totals: Callable[[], Report]) -> None:
        with self._questions, suppress(EOFError, OSError):
            while True:
                if started := self._questions.recv():
                    self.started = started
                else:
                    self._questions.send(totals())
