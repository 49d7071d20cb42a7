"""What the HTTP hooks need of a call that they report to."""

from collections.abc import Callable
from typing import Protocol

from opentelemetry.trace import Span

from otel_traj.capture.recorder import Recorder


class WatchedCall(Protocol):
    recorder: Recorder

    @property
    def span(self) -> Span | None: ...

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None: ...

    def feed(self, chunk: bytes) -> None: ...

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None: ...
