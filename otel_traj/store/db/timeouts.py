"""How long a statement may wait for the database.

The clock runs in this process: a frozen server or a dead proxy enforces no statement_timeout, and a
transaction-mode pooler keeps none.
"""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.rows import TupleRow

_CANCEL_TIMEOUT_S = 1.0

_Result = TypeVar("_Result")


class Timeout(NamedTuple):
    timeout_s: float
    # When the request was queued, in monotonic time. If another has timed out since, this one fails without trying.
    queued_at: float | None = None


# Background work may take long, but must not wait for ever on a connection that leads nowhere.
_BACKGROUND = Timeout(600)
current = ContextVar("statement_timeout", default=_BACKGROUND)


@contextmanager
def statement_timeout(timeout_s: float, queued_at: float | None = None) -> Iterator[None]:
    """Within the block, a statement raises UnavailableError after `timeout_s` without a sign of the database."""
    token = current.set(Timeout(timeout_s, queued_at))
    try:
        yield
    finally:
        current.reset(token)


def in_background(function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
    """Calls the function on a thread of its own, which has the caller's statement timeout."""
    thread = ThreadPoolExecutor(1, "otel-traj-query")
    future = thread.submit(copy_context().run, function, *arguments)
    thread.shutdown(wait=False)
    return future


class NoAnswer(psycopg.OperationalError):
    pass


class TimeoutConnection(psycopg.Connection[TupleRow]):
    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_within(current.get().timeout_s, gen), *args, **kwargs)
        except NoAnswer:
            # A server that waits for a lock does not notice a closed socket, and would run out of connections.
            # Before libpq 17, cancelling has no time limit.
            if psycopg.capabilities.has_cancel_safe():
                with suppress(psycopg.Error):
                    self.cancel_safe(timeout=_CANCEL_TIMEOUT_S)
            self.pgconn.finish()
            raise


def _within(timeout_s: float, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Wraps a psycopg operation, and raises NoAnswer when its socket has been silent for `timeout_s`.

    This works because psycopg resumes an operation several times a second even while the socket is not ready.
    """
    try:
        awaited = next(operation)
        deadline = time.monotonic() + timeout_s
        while True:
            if ready := (yield awaited):
                deadline = time.monotonic() + timeout_s
            elif time.monotonic() > deadline:
                raise NoAnswer(f"no answer within {timeout_s:g} s")
            awaited = operation.send(ready)
    except StopIteration as end:
        return end.value
