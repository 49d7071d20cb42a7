"""What the HTTP hooks need of a call that they report to."""

import time
from collections.abc import Callable
from typing import Protocol

from opentelemetry.trace import Span

from otel_traj.capture.recorder import Recorder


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
