"""The body of a streaming response that was made inside a run. It works in that run, which ends when it does."""

import contextvars
import time
from collections.abc import AsyncIterable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import Any, Self

from opentelemetry import context

from otel_traj.capture import recorder
from otel_traj.capture.block import Ending
from otel_traj.capture.faults import Guard
from otel_traj.capture.inferred import open_runs
from otel_traj.capture.scope import Scope, current_scope


def in_run(body: Any, scope: Scope, app_context: context.Context | None, *, prefers_async: bool) -> Any:
    """`body` as it is, unless producing it runs the application's code. Servers know files by their type."""
    is_file = hasattr(type(body), "read") or type(body).__name__.endswith("FileWrapper")
    if is_file or isinstance(body, Sized | _Body) or not isinstance(body, Iterable | AsyncIterable):
        return body
    is_async = isinstance(body, AsyncIterable) and (prefers_async or not isinstance(body, Iterable))
    return (_AsyncBody if is_async else _SyncBody)(_Sending(body, scope, app_context))


class _Sending:
    """Apart from the wrapper that the response holds, so that this can be kept while that is collected."""

    def __init__(self, body: Any, scope: Scope, app_context: context.Context | None) -> None:
        self.body = body
        self.iterator: Any = None
        self.is_exhausted = False
        self._scope, self._context = scope, app_context
        self._is_working = False
        self._active_ns = time.time_ns()
        self._blocks = list(scope.block.with_outer()) if scope.block else []
        for block in self._blocks:
            block.hold(self)
        if recorder.active is not None:
            open_runs.await_body(self)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Only for one step at a time: between two, the thread or task is the server's."""
        scope_token = current_scope.set(self._scope)
        context_token = None if self._context is None else context.attach(self._context)
        try:
            yield
        finally:
            # A coroutine that is collected ends in another context than it began in, where there is nothing to undo.
            with suppress(ValueError):
                inner = current_scope.get()
                current_scope.reset(scope_token)
                self._scope = inner
                if context_token is not None:
                    self._context = context.get_current()
                    context.detach(context_token)

    @contextmanager
    def producing(self) -> Iterator[None]:
        self._is_working = True
        try:
            with self.entered():
                yield
        except (StopIteration, StopAsyncIteration):
            self.is_exhausted = True
            self._release(Ending.of(None))
            raise
        except BaseException as error:
            self._release(Ending.of(error))
            raise
        finally:
            self._is_working, self._active_ns = False, time.time_ns()

    def is_idle_for(self, seconds: float) -> bool:
        return not self._is_working and time.time_ns() - self._active_ns >= seconds * 1e9

    def abandon(self) -> None:
        """Unless the body has ended, its client has gone or never got it."""
        self._release(Ending(time.time_ns() if self._is_working else self._active_ns, None, cancelled=True))

    def drop(self) -> None:
        # A generator's `finally` runs when it is let go, or in a task that is made then.
        with self.entered():
            self.body = self.iterator = None
        self.abandon()

    def _release(self, ending: Ending) -> None:
        blocks, self._blocks = self._blocks, []
        open_runs.bodies.pop(self, None)
        for block in blocks:
            block.release(self, ending)


class _Body:
    def __init__(self, sending: _Sending) -> None:
        self._sending = sending

    def __getattr__(self, name: str) -> Any:
        if name == "_sending":
            raise AttributeError(name)
        return getattr(self._sending.body, name)

    def close(self) -> None:
        """Werkzeug and Django call this when the response is over, whether or not it was sent."""
        try:
            if close := getattr(self._sending.body, "close", None):
                with self._sending.entered():
                    close()
        finally:
            self._sending.abandon()

    def _start_again(self) -> Self:
        """What can be iterated twice still can."""
        if self._sending.is_exhausted:
            self._sending.iterator, self._sending.is_exhausted = None, False
        return self

    def __del__(self) -> None:
        with Guard("dropping a response"):
            contextvars.copy_context().run(self._sending.drop)


class _SyncBody(_Body):
    def __iter__(self) -> Self:
        return self._start_again()

    def __next__(self) -> Any:
        sending = self._sending
        with sending.producing():
            if sending.iterator is None:
                sending.iterator = iter(sending.body)
            return next(sending.iterator)


class _AsyncBody(_Body):
    def __aiter__(self) -> Self:
        return self._start_again()

    async def __anext__(self) -> Any:
        sending = self._sending
        with sending.producing():
            if sending.iterator is None:
                sending.iterator = aiter(sending.body)
            return await anext(sending.iterator)

    async def aclose(self) -> None:
        sending = self._sending
        try:
            if close := getattr(sending.body, "aclose", None) or getattr(sending.iterator, "aclose", None):
                with sending.entered():
                    await close()
        finally:
            sending.abandon()


def abandon(body: Any) -> None:
    if isinstance(body, _Body):
        body._sending.abandon()
