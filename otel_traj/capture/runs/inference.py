"""Puts each model call in its run. Infers the runs that nobody marked, retries, and the tools between two calls."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

from otel_traj.capture import recorder as recording
from otel_traj.capture.guard import Guard, warn_once
from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.capture.runs.pending import AgentStep, InferredRun, ToolResults, WaitingSteps
from otel_traj.capture.scope import Scope, current_scope, patch_threads
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes, text_attributes
from otel_traj.document import Failure
from otel_traj.document.fingerprints import Prompt
from otel_traj.providers import Reply, Request

RETRY_WINDOW_S = 120
IDLE_S = 300.0
SWEEP_EVERY_S = 5.0
FAILED_LIMIT = 10_000

_FAILURES_KEPT = 1024

# Each caller's last failed request, so that identical rollouts side by side stay apart.
_failures: OrderedDict[Hashable, tuple[int, int, float]] = OrderedDict()


class Client(NamedTuple):
    """Who makes a call: a task or thread of this process, or a program behind the proxy."""

    # The same for a failed call and its retry.
    caller: int
    # For a run that the call begins.
    labels: Attributes
    begin_run: Callable[[Recorder, Parent, int, Attributes], InferredRun] = InferredRun


class Body(Protocol):
    """The body of a streaming response, which keeps its run() open."""

    def is_idle_for(self, seconds: float) -> bool: ...

    def abandon(self) -> None: ...


class OpenRuns:
    """The runs that have no call in flight. Code that removes a run from here must continue it or end it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.waiting = WaitingSteps()
        # Every place where an inferred run waits. The proxy has one for each session, which keeps their runs apart.
        self._places: dict[WaitingSteps, None] = {}
        # By caller, since a client retries in the task or thread where it failed.
        self._failed: dict[int, InferredRun] = {}
        self.bodies: dict[Body, None] = {}
        self._sweeper: dict[str, threading.Event] = {}

    def await_results(self, step: AgentStep) -> None:
        oldest = step.waiting.add(step)
        self._places[step.waiting] = None
        if oldest and oldest.run:
            if oldest.calls and not oldest.answered_by:
                warn_once("otel-traj has too many runs waiting for tool results, and ends one. Use otel_traj.run().")
            oldest.run.end()
        self._keep_sweeping()

    def await_body(self, body: Body) -> None:
        self.bodies[body] = None
        self._keep_sweeping()

    def await_retry(self, caller: int, run: InferredRun) -> None:
        self.end_failed(caller)
        self._failed[caller] = run
        if len(self._failed) > FAILED_LIMIT:
            self.end_failed(next(iter(self._failed.copy())))
        self._keep_sweeping()

    def take_failed(self, caller: int) -> InferredRun | None:
        return self._failed.pop(caller, None)

    def end_failed(self, caller: int) -> None:
        if run := self.take_failed(caller):
            run.end()

    def end_all(self) -> None:
        if stop := self._sweeper.pop("stop", None):
            stop.set()
        self._end(only_idle=False)
        self.waiting = WaitingSteps()

    def _end(self, *, only_idle: bool) -> None:
        for waiting in self._places.copy():
            for step in waiting.steps():
                if step.run and (not only_idle or step.run.is_idle_for(IDLE_S)) and waiting.take(step):
                    step.run.end()
            if not waiting.steps():
                self._places.pop(waiting, None)
                # Another thread may have added a step since.
                if waiting.steps():
                    self._places[waiting] = None
        for caller, run in self._failed.copy().items():
            if not only_idle or run.is_idle_for(RETRY_WINDOW_S):
                self.end_failed(caller)
        for body in self.bodies.copy():
            if not only_idle or body.is_idle_for(IDLE_S):
                body.abandon()

    def _keep_sweeping(self) -> None:
        if self._sweeper or recording.active is None:
            return
        stop = threading.Event()
        if self._sweeper.setdefault("stop", stop) is stop:
            threading.Thread(target=self._sweep, args=(stop,), name="otel-traj-idle-runs", daemon=True).start()

    def _sweep(self, stop: threading.Event) -> None:
        while not stop.wait(SWEEP_EVERY_S):
            with Guard("ending idle runs"):
                self._end(only_idle=True)


open_runs = OpenRuns()
if hasattr(os, "register_at_fork"):
    # The parent ends its own runs.
    os.register_at_fork(after_in_child=open_runs.forget)


def may_be_retried(status_code: int | None) -> bool:
    """Whether SDKs try again after such an answer. None stands for no answer."""
    return status_code is None or status_code in (408, 409, 429) or status_code >= 500


def resend_count(caller: Hashable, path: str, body: bytes) -> int:
    if not _failures:
        return 0
    request, failures, failed_at = _failures.pop(caller, (0, 0, 0.0))
    return (
        failures if failures and time.monotonic() - failed_at < RETRY_WINDOW_S and request == hash((path, body)) else 0
    )


def note_failure(caller: Hashable, path: str, body: bytes, resends: int) -> None:
    _failures[caller] = (hash((path, body)), resends + 1, time.monotonic())
    if len(_failures) > _FAILURES_KEPT:
        _failures.popitem(last=False)


def waiting_in(scope: Scope) -> WaitingSteps:
    return open_runs.waiting if scope.waiting is None else scope.waiting


def begin_step(
    recorder: Recorder, scope: Scope, client: Client, request: Request, prompt: Prompt, start_ns: int, *, is_retry: bool
) -> AgentStep:
    run, caller, waiting = None, client.caller, waiting_in(scope)
    if is_retry:
        run = open_runs.take_failed(caller) if scope.run_id is None else None
    else:
        open_runs.end_failed(caller)
        if continued := waiting.take_continued(ToolResults(request, prompt), scope.step):
            answered, answers = continued
            run = answered.run
            _infer_tools(recorder, answered, answers, start_ns)
    if scope.run_id is None:
        run = run or client.begin_run(recorder, Parent(scope.span), start_ns, client.labels)
        run.failure, run.has_answered = None, False
    step = AgentStep(run.parent if run else scope.parent, run, waiting, caller, prompt, request)
    current_scope.set(scope._replace(step=step))
    return step


def await_tools(step: AgentStep, reply: Reply, replied_ns: int) -> None:
    """If the reply calls tools or is paused, the step waits for the request that continues it."""
    if not step.replied(reply, replied_ns):
        return
    patch_threads()
    if step.run is None:
        step.waiting.add(step)
    else:
        step.run.active_ns, step.run.has_answered = replied_ns, step.answered_by is not None
        open_runs.await_results(step)


def await_poll(step: AgentStep, queued_ns: int) -> None:
    """An inferred run stays open while its background response is being made."""
    step.catch_up = None
    if step.run is not None:
        step.run.active_ns = queued_ns
        open_runs.await_results(step)


def stop_awaiting_poll(step: AgentStep) -> None:
    if step.run is not None and not step.waiting.take(step):
        # The run was idle for so long that its span has ended.
        step.run = None


def end_step(step: AgentStep, end_ns: int, failure: Failure | None, *, cancelled: bool, may_be_retried: bool) -> None:
    step.catch_up = step.asked = None
    if (run := step.run) is None or step.replied_ns:
        return
    run.active_ns, run.failure = end_ns, failure
    if failure is not None and may_be_retried:
        open_runs.await_retry(step.caller, run)
    else:
        run.end(cancelled=cancelled)


def _infer_tools(recorder: Recorder, step: AgentStep, answers: ToolResults, end_ns: int) -> None:
    for call, result in answers.paired(step.calls) if step.replies else ():
        name = call.function.name
        if call not in step.unserved:
            continue
        step.unserved.remove(call)
        if name in step.served_names:
            step.served_names.remove(name)
            continue
        attributes = text_attributes(
            {
                names.OPERATION: "execute_tool",
                names.TOOL_NAME: name,
                names.TOOL_CALL_ID: call.id,
                names.TOOL_ARGUMENTS: call.function.arguments if recorder.content else None,
                names.TOOL_RESULT: result.text if recorder.content else None,
            }
        )
        attributes[names.TOOL_INFERRED] = True
        # The application's current span belongs to the next call, so it is no parent for this one.
        span = recorder.start(f"execute_tool {name}", attributes, step.parent, detached=True, start_ns=step.replied_ns)
        recorder.end(span, Failure("tool_error", None) if result.is_error else None, end_ns=end_ns)
