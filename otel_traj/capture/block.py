"""A span around the application's own code: a run or a tool."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from otel_traj.capture import handover
from otel_traj.capture.faults import Guard
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.scope import Scope, current_scope
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure


class Ending(NamedTuple):
    time_ns: int
    failure: Failure | None
    cancelled: bool

    @classmethod
    def of(cls, error: BaseException | None) -> "Ending":
        return cls(time.time_ns(), failure_of(error), is_cancellation(error))


class Block:
    """Our spans are its children from its creation until `end`, except while it is paused.

    Its span ends with it, or with the last response that holds it open.
    """

    def __init__(self, recorder: Recorder, name: str, attributes: Attributes, scope: Scope) -> None:
        handover.patch()
        self.recorder = recorder
        self.ended = False
        self.on_end: Callable[[], object] | None = None
        self.span = recorder.start(name, attributes, scope)
        self.scope = scope._replace(
            span=self.span, step=None, block=self, outermost=scope.outermost or self, lapses=False
        )
        self._outer = scope.block
        # Sets and lists, whose single operations need no lock: a finalizer may release a hold at any moment.
        self._holders: set[object] = set()
        self._own_ending: list[Ending] = []
        self._later_endings: list[Ending] = []
        self._inner_scope = self.scope
        self._inner_context = set_span_in_context(self.span) if recorder.joined else None
        self.resume()

    def resume(self) -> None:
        self._scope_token = current_scope.set(self._inner_scope)
        self._context_token = None if self._inner_context is None else context.attach(self._inner_context)

    def pause(self) -> None:
        """For a generator's yield: its consumer is outside the block."""
        self._inner_scope = current_scope.get()
        if self._inner_context is not None:
            self._inner_context = context.get_current()
        # A generator's block may end in another context than it began in, where there is nothing to undo.
        with suppress(ValueError):
            current_scope.reset(self._scope_token)
            if self._context_token is not None:
                context.detach(self._context_token)

    def end(self, error: BaseException | None) -> None:
        with Guard("ending a run or a tool"):
            self.pause()
            self._own_ending.append(Ending.of(error))
            # A handler that raises sends no response.
            if error is not None or not self._holders:
                self._end_span()

    def with_outer(self) -> Iterator["Block"]:
        block: Block | None = self
        while block is not None:
            yield block
            block = block._outer

    def hold(self, holder: object) -> None:
        self._holders.add(holder)

    def release(self, holder: object, ending: Ending | None = None) -> None:
        """While the block's own code runs, how that ends is all that counts."""
        with Guard("ending a run after its response"):
            if ending is not None and self._own_ending:
                self._later_endings.append(ending)
            self._holders.discard(holder)
            if not self._holders:
                self._end_span()

    def _end_span(self) -> None:
        try:
            own = self._own_ending.pop()
        except IndexError:
            return
        self.ended, later = True, self._later_endings
        failure = next((each.failure for each in (own, *later) if each.failure), None)
        cancelled = own.cancelled or (bool(later) and all(each.cancelled for each in later))
        self.recorder.end(self.span, failure, cancelled=cancelled, end_ns=max(each.time_ns for each in (own, *later)))
        if self.on_end is not None:
            self.on_end()
