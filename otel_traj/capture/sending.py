"""The time that a model call spends inside an HTTP library."""

from contextlib import suppress
from contextvars import ContextVar

from opentelemetry import context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.trace import Span, set_span_in_context

from otel_traj.capture.scope import scope_now
from otel_traj.capture.watched import WatchedCall

_sending: ContextVar["Sending | None"] = ContextVar("otel_traj.sending", default=None)


def span_being_sent() -> Span | None:
    """The span of the model call whose request this code is sending."""
    sending = _sending.get()
    return sending.call.span if sending is not None and sending.in_progress else None


def may_start_call() -> bool:
    """A transport that forwards the request through a second client is still one call."""
    is_forwarded = (outer := _sending.get()) and outer.in_progress
    return not is_forwarded and not scope_now().opted_out and is_instrumentation_enabled()


class Sending:
    def __init__(self, call: WatchedCall) -> None:
        self.call = call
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
