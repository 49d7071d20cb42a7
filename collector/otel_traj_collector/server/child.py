"""A child process's link to its supervisor, and how long-lived connections are spread among the children."""

import random
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otel_traj.errors import UnavailableError
from otel_traj_collector.monitoring.arrivals import Arrivals
from otel_traj_collector.monitoring.monitor import Report

_ANSWER_WAIT_S = 5
# The share of answers that close their connection: few enough that the handshakes cost little.
_SHARE_CLOSED = 1 / 20


@dataclass(frozen=True)
class Started:
    """A child's first message."""

    error: str | None = None
    is_exposed: bool = False


class Link:
    """On `orders` the supervisor asks and the child answers. On `questions` it is the other way round."""

    def __init__(self, listener_fd: int, orders_fd: int, questions_fd: int) -> None:
        self.listener = socket.socket(fileno=listener_fd)
        self._orders, self._questions = Connection(orders_fd), Connection(questions_fd)
        self._lock = threading.Lock()
        self._source: tuple[Arrivals, Callable[[], Report]] | None = None
        self.options: dict[str, Any]
        self.is_first: bool
        self.options, self.is_first = self._orders.recv()

    def follow(self, on_orphaned: Callable[[], None]) -> None:
        threading.Thread(target=self._answer, args=(on_orphaned,), name="otel-traj-link", daemon=True).start()

    def report_from(self, arrivals: Arrivals, report: Callable[[], Report]) -> None:
        self._source = arrivals, report

    def tell(self, started: Started) -> None:
        with self._lock, suppress(OSError):
            self._questions.send(started)

    def totals(self) -> Report:
        """Over all the children, past ones too."""
        with self._lock, suppress(EOFError, OSError):
            while self._questions.poll():
                self._questions.recv()  # An answer that came too late.
            self._questions.send(None)
            if self._questions.poll(_ANSWER_WAIT_S):
                totals: Report = self._questions.recv()
                return totals
        raise UnavailableError("The service's main process does not answer: try again shortly.")

    def _answer(self, on_orphaned: Callable[[], None]) -> None:
        # However the supervisor ends, the kernel closes its end.
        try:
            with suppress(EOFError, OSError):
                while True:
                    logged_elsewhere = self._orders.recv()
                    if self._source:
                        arrivals, report = self._source
                        logged_here = arrivals.exchange_logged(logged_elsewhere)
                        self._orders.send((report(), logged_here))
                    else:
                        self._orders.send((Report(), []))
        finally:
            on_orphaned()


class RebalanceConnections:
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
