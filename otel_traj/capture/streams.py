"""Transparent proxies for a response's byte stream. They pass each chunk on at once, and report how it ended."""

from collections.abc import Iterator
from time import time_ns
from typing import TYPE_CHECKING, Any, Self

from otel_traj.capture.watched import WatchedCall

if TYPE_CHECKING:
    # wrapt 1 has no types, and wrapt 2's differ between releases.
    class ObjectProxy:
        __wrapped__: Any

        def __init__(self, wrapped: Any) -> None: ...

else:
    from wrapt import ObjectProxy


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
