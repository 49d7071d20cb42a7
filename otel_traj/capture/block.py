"""A span around the application's own code: a run or a tool."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from otel_traj.capture.faults import Guard, logger
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.scope import Scope, current_scope
from otel_traj.dialects.genai_writer import Attributes


class Block:
    """Our spans are its children from its creation until `end`."""

    def __init__(self, recorder: Recorder, name: str, attributes: Attributes, scope: Scope) -> None:
        self.recorder = recorder
        self.span = recorder.start(name, attributes, scope)
        self.scope = scope._replace(span=self.span, pending=None)
        self._scope_token = current_scope.set(self.scope)
        self._context_token = context.attach(set_span_in_context(self.span)) if recorder.joined else None

    def end(self, error: BaseException | None) -> None:
        with Guard("ending a run or a tool"):
            # A generator's block may end in another context than it began in, where there is nothing to undo.
            with suppress(ValueError):
                current_scope.reset(self._scope_token)
                if self._context_token is not None:
                    context.detach(self._context_token)
            self.recorder.end(self.span, failure_of(error), cancelled=is_cancellation(error))


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def refuses_generator(function: Callable[..., Any], decorator: str) -> bool:
    """A generator's call returns before its work starts, so a span around the call would say nothing true."""
    if refused := inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        logger.warning("%s does not record the generator %r. Decorate the code that consumes it.", decorator, function)
    return refused
