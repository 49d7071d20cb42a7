"""Where capture's hooks find the replay that answers for them, and the spans of one that may become a fork.

otel_traj/replay/ does the rest. While no replay is open, a hook pays for one look at `open_replays`.
"""

import time
from collections.abc import Callable, Mapping, MutableMapping
from contextvars import ContextVar
from typing import Any, Protocol, cast

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanKind

from otel_traj.capture import prompts
from otel_traj.capture.guard import Guard
from otel_traj.capture.recorder import SpanStarter
from otel_traj.document import Failure
from otel_traj.providers.http_calls import Url


class Answered(Protocol):
    @property
    def status(self) -> int: ...
    @property
    def headers(self) -> dict[str, str]: ...
    @property
    def body(self) -> bytes: ...
    @property
    def unanswered(self) -> Failure | None: ...


class Replay(Protocol):
    may_go_live: bool

    def playbook(self) -> str:
        """The text that the recorded run was given, or ""."""

    def answer(
        self, method: str, url: Url, headers: Mapping[str, str], read_body: Callable[[], bytes], query: str
    ) -> Answered | None:
        """None if the request may be sent."""

    def stand_in(self, name: str, arguments: Mapping[str, Any], function: Callable[..., Any]) -> Any:
        """What to call in the place of a `@tool` function, or None."""

    def mark(self, attributes: MutableMapping[str, Any], *, replayed: bool) -> None: ...

    def when_live(self, end_span: Callable[[], None]) -> None: ...


# Oldest first. The list is replaced and never changed, so that no reader needs a lock.
open_replays: list[Replay] = []
own_replay: ContextVar[Replay | None] = ContextVar("otel_traj.replay", default=None)
# Of this process's `@tool` functions. We see each call of these, so one that we did not see was not made.
tool_names: set[str] = set()


def replay_now() -> Replay | None:
    """Code that is in no block, such as a pool's older worker, belongs to the latest: no thread may slip through."""
    replays, own = open_replays, own_replay.get()
    return own if own in replays else replays[-1] if replays else None


class ForkTracer:
    """A span that never ends is never exported. So a replay that does not go live stores nothing."""

    def __init__(self, tracer: SpanStarter) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer, name)

    def start_span(
        self, name: str, context: Context | None, kind: SpanKind, attributes: Any, /, *, start_time: int | None
    ) -> Span:
        if (replay := replay_now()) is None:
            return self._tracer.start_span(name, context, kind, attributes, start_time=start_time)
        if is_call := kind is SpanKind.CLIENT:
            replay.mark(attributes := dict(attributes), replayed=False)
        span = self._tracer.start_span(name, context, kind, attributes, start_time=start_time)
        return ForkSpan(span, replay, is_call)


class ForkSpan(NonRecordingSpan):
    """On a joined provider it is the application's current span too, so it passes everything on."""

    def __init__(self, span: Span, replay: Replay, is_call: bool) -> None:
        super().__init__(span.get_span_context())
        self._span, self._replay, self._is_call = span, replay, is_call
        self._is_replayed = False
        for name in ("set_attribute", "set_status", "is_recording", "update_name", "add_event", "record_exception"):
            setattr(self, name, getattr(span, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_span"), name)

    def note_answer(self, *, replayed: bool) -> None:
        self._is_replayed = replayed
        self.set_attributes({})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        marked = dict(attributes)
        if self._is_call:
            self._replay.mark(marked, replayed=self._is_replayed)
        self._span.set_attributes(marked)

    def end(self, end_time: int | None = None) -> None:
        span, end_ns, prompt = self._span, end_time or time.time_ns(), prompts.prompt_beside(cast(Any, self))

        def end_span() -> None:
            with Guard("ending a replayed span"), prompts.Ending(span, prompt):
                span.end(end_ns)

        self._replay.when_live(end_span)
