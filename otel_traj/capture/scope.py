"""Where in a run the current code is, the run() and @tool blocks that change that, and how it reaches other threads.

The scope is kept apart from OpenTelemetry's context, which is the application's.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, Token
from typing import Any, NamedTuple

from opentelemetry import context
from opentelemetry.trace import Span, set_span_in_context

from otel_traj.capture import command, recorder
from otel_traj.capture.guard import Guard, Patches
from otel_traj.capture.recorder import Parent, Recorder, failure_of, is_cancellation
from otel_traj.capture.runs.labels import Labels
from otel_traj.capture.runs.pending import AgentStep, WaitingSteps
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure

_patches = Patches()


class Scope(NamedTuple):
    # The first four are the fields of Parent.
    span: Span | None = None
    run_id: str | None = None
    inferred: bool = False
    labels: Labels | None = None
    # The run's replies whose tool calls are unanswered. A reply may be fetched in a task of its own.
    waiting: WaitingSteps | None = None
    # The last model call of this task or thread.
    step: AgentStep | None = None
    # The innermost run() or @tool.
    block: "Block | None" = None
    # The outermost run() or @tool, and whether this scope counts only until that ends.
    outermost: "Block | None" = None
    expires: bool = False
    # Whether a run() around this code was given a conversation's id.
    has_conversation_id: bool = False
    # Whether a run() around this code has capture=False.
    opted_out: bool = False
    # The user of the innermost run() that names one, whether or not that run is recorded.
    user_id: str | None = None

    @property
    def parent(self) -> Parent:
        return Parent(self.span, self.run_id, self.inferred, self.labels)


# Under `otel-traj run --one-run`, code that is in no run of its own is in the command's.
OUTSIDE_ANY_RUN = Scope(*command.read_run())

current_scope: ContextVar[Scope] = ContextVar("otel_traj.scope", default=OUTSIDE_ANY_RUN)


def scope_now() -> Scope:
    scope = current_scope.get()
    return OUTSIDE_ANY_RUN if scope.expires and scope.outermost and scope.outermost.ended else scope


def caller_now() -> int:
    """An id of the running task, else of the thread."""
    # The one way to ask for the loop that does not raise, which would cost every call outside one.
    loop = asyncio._get_running_loop()
    return threading.get_ident() if loop is None else id(asyncio.current_task(loop))


class Ending(NamedTuple):
    time_ns: int
    failure: Failure | None
    cancelled: bool

    @classmethod
    def of(cls, error: BaseException | None) -> "Ending":
        return cls(time.time_ns(), failure_of(error), is_cancellation(error))


class End(NamedTuple):
    """How a framework says that its run or tool ended, where no exception shows it."""

    failure: Failure | None = None
    stop_reason: str | None = None
    cancelled: bool = False


class Block:
    """A span around the application's own code: a run or a tool.

    Our spans are its children from its creation until `end`, except while it is paused. The span ends with the block,
    or with the last streaming response that holds it open.
    """

    def __init__(self, recorder: Recorder, name: str, attributes: Attributes, scope: Scope) -> None:
        patch_threads()
        self.recorder = recorder
        self.ended = False
        self.on_end: Callable[[], object] | None = None
        self.noted: End | None = None
        # Set if a framework's hook began the block: the object that it stands for, and the hook.
        self.hooked: tuple[object, object] | None = None
        self.tool_name = attributes.get(names.TOOL_NAME)
        self.given = set(attributes)
        self.span = recorder.start(name, attributes, scope.parent)
        self.scope = scope._replace(
            span=self.span, step=None, block=self, outermost=scope.outermost or self, expires=False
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
        self._scope_token: Token[Scope] | None = current_scope.set(self._inner_scope)
        self._context_token = None if self._inner_context is None else context.attach(self._inner_context)

    def pause(self) -> None:
        """For a generator's yield: its consumer is outside the block."""
        token, self._scope_token = self._scope_token, None
        if token is None:
            return
        self._inner_scope = current_scope.get()
        if self._inner_context is not None:
            self._inner_context = context.get_current()
        # A generator's block may end in another context than it began in, where there is nothing to undo.
        with suppress(ValueError):
            current_scope.reset(token)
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
        """A holder's `ending` is ignored while the block's own code still runs."""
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
        self.ended, later, noted = True, self._later_endings, self.noted or End()
        failure = next((each.failure for each in (own, *later) if each.failure), None)
        cancelled = own.cancelled or (bool(later) and all(each.cancelled for each in later))
        if failure is None and not cancelled:
            failure, cancelled = noted.failure, noted.cancelled
            if noted.stop_reason:
                self.span.set_attribute(names.STOP_REASON, noted.stop_reason)
        self.recorder.end(self.span, failure, cancelled=cancelled, end_ns=max(each.time_ns for each in (own, *later)))
        if self.on_end is not None:
            self.on_end()


def patch_threads() -> None:
    if len(_patches) == len(_WRAPPERS) or recorder.active is None:
        return
    for (owner, name), wrapper in _WRAPPERS.items():
        _patches.apply(owner, name, wrapper)


def unpatch_threads() -> None:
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
            run, expires = thread.run, thread.daemon or not scope.opted_out

            def run_in_scope() -> None:
                vars(thread).pop("run", None)
                _within(scope._replace(expires=expires), run)

            vars(thread)["run"] = run_in_scope
    return start(*args, **kwargs)


_WRAPPERS: dict[tuple[type, str], Callable[..., Any]] = {
    (ThreadPoolExecutor, "submit"): _submit,
    (threading.Thread, "start"): _start,
}
