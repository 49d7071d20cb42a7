"""A span around the application's own code, a run or a tool, and how its scope follows work to other threads."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from opentelemetry import context
from opentelemetry.trace import set_span_in_context

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard, Patches
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.scope import OUTSIDE_ANY_RUN, Scope, current_scope, scope_now
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure

_patches = Patches()


def patch() -> None:
    if len(_patches) == len(_WRAPPERS) or recorder.active is None:
        return
    for (owner, name), wrapper in _WRAPPERS.items():
        _patches.apply(owner, name, wrapper)


def unpatch() -> None:
    _patches.undo()


def _within(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_scope.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        current_scope.reset(token)


def _submit(submit: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    scope = scope_now()
    # A pool of interpreters pickles its jobs.
    pickles = type(pool).__module__ == "concurrent.futures.interpreter"
    if recorder.active is None or pickles or not args:
        return submit(*args, **kwargs)
    # The job gets the scope, and so nothing of its worker's last job.
    # A worker that the pool starts for it must not, since it will serve others.
    return _within(OUTSIDE_ANY_RUN, submit, _within, scope, *args, **kwargs)


def _start(start: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    with Guard("following a thread"):
        scope = scope_now()
        # A daemon is most likely a worker, which serves other runs while this one lasts.
        # An opt-out goes further: to a daemon while the run lasts, and to any other thread for good.
        follows = scope.opted_out or not thread.daemon
        if recorder.active and scope is not OUTSIDE_ANY_RUN and follows and "run" not in vars(thread):
            run, lapses = thread.run, thread.daemon or not scope.opted_out

            def run_in_scope() -> None:
                vars(thread).pop("run", None)
                _within(scope._replace(lapses=lapses), run)

            vars(thread)["run"] = run_in_scope
    return start(*args, **kwargs)


_WRAPPERS: dict[tuple[type, str], Callable[..., Any]] = {
    (ThreadPoolExecutor, "submit"): _submit,
    (threading.Thread, "start"): _start,
}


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
        patch()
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
