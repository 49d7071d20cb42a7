"""A span around the application's own code: a run or a tool."""

from collections.abc import Callable
from contextlib import suppress

from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from otel_traj.capture import handover
from otel_traj.capture.faults import Guard
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.scope import Scope, current_scope
from otel_traj.dialects.genai_writer import Attributes


class Block:
    """Our spans are its children from its creation until `end`, except while it is paused."""

    def __init__(self, recorder: Recorder, name: str, attributes: Attributes, scope: Scope) -> None:
        handover.patch()
        self.recorder = recorder
        self.ended = False
        self.on_end: Callable[[], object] | None = None
        self.span = recorder.start(name, attributes, scope)
        self.scope = scope._replace(span=self.span, step=None, outermost=scope.outermost or self, lapses=False)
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
            self.ended = True
            self.pause()
            self.recorder.end(self.span, failure_of(error), cancelled=is_cancellation(error))
            if self.on_end is not None:
                self.on_end()
