"""Follows a request through an HTTP library, and its response through transparent proxies for the byte stream."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from time import time_ns
from typing import TYPE_CHECKING, Any, Protocol, Self

from opentelemetry import context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.trace import Span, set_span_in_context

from otel_traj.capture.guard import Guard
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.scope import scope_now

if TYPE_CHECKING:
    # wrapt 1 has no types, and wrapt 2's differ between releases.
    class ObjectProxy:
        __wrapped__: Any

        def __init__(self, wrapped: Any) -> None: ...

else:
    from wrapt import ObjectProxy


class Received:
    """A reply's bytes as they came, and when each chunk did."""

    __slots__ = ("chunks", "times_ns")

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.times_ns: list[int] = []

    def add(self, chunk: bytes) -> None:
        # The time comes first, so that another thread finds one for every chunk.
        self.times_ns.append(time.time_ns())
        self.chunks.append(chunk)

    def release(self) -> None:
        """Keeps only the first and the last time, since an agent may hold its response for long."""
        self.chunks.clear()
        del self.times_ns[1:-1]


class WatchedCall(Protocol):
    recorder: Recorder
    received: Received

    @property
    def span(self) -> Span | None: ...

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None: ...

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None: ...


_sending: ContextVar["Sending | None"] = ContextVar("otel_traj.sending", default=None)


def span_being_sent() -> Span | None:
    """The span of the model call whose request this code is sending."""
    sending = _sending.get()
    return sending.call.span if sending is not None and sending.in_progress else None


def may_start_call(wire: object = None) -> bool:
    """A transport that forwards the request through a second client is still one call.

    But a request that may be for a web app's own route hides no call that the app makes in this process, as in a test.
    """
    outer = _sending.get()
    is_forwarded = outer and outer.in_progress and getattr(outer.call, "unsure_wire", None) in (None, wire)
    return not is_forwarded and not scope_now().opted_out and is_instrumentation_enabled()


class Sending:
    """The block in which an HTTP library sends the call's request. An error that leaves it ends the call.

    `read_failure` first gives the call the response that such an error may carry.
    """

    def __init__(self, call: WatchedCall, read_failure: Callable[[WatchedCall, Any], None] | None = None) -> None:
        self.call = call
        self._read_failure = read_failure
        self.in_progress = True

    def __enter__(self) -> None:
        call = self.call
        self._token = _sending.set(self)
        span = call.span if call.recorder.joined else None
        self._context_token = None if span is None else context.attach(set_span_in_context(span))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.in_progress = False
        # The garbage collector closes an abandoned coroutine in any context.
        with suppress(ValueError):
            _sending.reset(self._token)
            if self._context_token is not None:
                context.detach(self._context_token)
        if error is not None:
            if self._read_failure:
                with Guard("reading a failed response"):
                    self._read_failure(self.call, error)
            self.call.end(error)


class Stream(ObjectProxy):
    def __init__(self, stream: Any, call: WatchedCall) -> None:
        super().__init__(stream)
        self._self_call = call

    def __del__(self) -> None:
        self._self_call.end(dropped=True)


class SyncStream(Stream):
    def __iter__(self) -> Iterator[bytes]:
        call = self._self_call
        chunks, times_ns = call.received.chunks, call.received.times_ns
        try:
            for chunk in self.__wrapped__:
                # `Received.add`, without the cost of a call for every chunk.
                times_ns.append(time_ns())
                chunks.append(chunk)
                yield chunk
        except GeneratorExit:
            call.end(dropped=True)
            raise
        except BaseException as error:
            call.end(error)
            raise
        call.end(drained=True)

    def close(self) -> None:
        self._self_call.end()
        self.__wrapped__.close()


class AsyncStream(Stream):
    def __aiter__(self) -> "_AsyncChunks":
        return _AsyncChunks(self.__wrapped__.__aiter__(), self._self_call)

    async def aclose(self) -> None:
        self._self_call.end()
        await self.__wrapped__.aclose()


class _AsyncChunks(ObjectProxy):
    """Not an async generator: the event loop would finalize that in a race with the one it wraps."""

    def __init__(self, chunks: Any, call: WatchedCall) -> None:
        super().__init__(chunks)
        self._self_call = call

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self.__wrapped__.__anext__()
        except StopAsyncIteration:
            self._self_call.end(drained=True)
            raise
        except BaseException as error:
            self._self_call.end(error)
            raise
        self._self_call.received.add(chunk)
        return chunk
