"""Runs that nobody marked with run(), and the end of runs that wait in vain for a call or a response's reader."""

import os
import threading
import time
from typing import Protocol

from otel_traj.capture import recorder as recording
from otel_traj.capture.faults import Guard, warn_once
from otel_traj.capture.pending import Step, Waiting
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.retries import RETRY_WINDOW_S
from otel_traj.capture.scope import Scope
from otel_traj.dialects import names
from otel_traj.document import Failure

IDLE_S = 300.0
SWEEP_EVERY_S = 5.0
FAILED_LIMIT = 10_000


def new_run_id() -> str:
    return os.urandom(16).hex()


class InferredRun:
    def __init__(self, recorder: Recorder, outer: Scope, start_ns: int) -> None:
        run_id = new_run_id()
        stamped = Scope(outer.span, run_id, inferred=True)
        self._span = recorder.start("invoke_agent", {names.OPERATION: "invoke_agent"}, stamped, start_ns=start_ns)
        self._recorder = recorder
        self.scope = Scope(self._span, run_id, inferred=True)
        # The last moment at which it was seen working, and so its end.
        self.active_ns = start_ns
        self.failure: Failure | None = None
        # The @tools that are running for it.
        self.tools: set[object] = set()

    def end(self, *, cancelled: bool = False) -> None:
        end_ns = time.time_ns() if self.tools else self.active_ns
        self._recorder.end(self._span, self.failure, cancelled=cancelled, end_ns=end_ns)

    def is_idle_for(self, seconds: float) -> bool:
        return not self.tools and time.time_ns() - self.active_ns >= seconds * 1e9


class Body(Protocol):
    """Of a streaming response, which keeps its run() open."""

    def is_idle_for(self, seconds: float) -> bool: ...

    def abandon(self) -> None: ...


class OpenRuns:
    """The runs that have no call in flight. Whoever takes one out must continue it or end it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.waiting = Waiting()
        # By caller, since a client retries in the task or thread where it failed.
        self._failed: dict[int, InferredRun] = {}
        self.bodies: dict[Body, None] = {}
        self._sweeper: dict[str, threading.Event] = {}

    def await_results(self, step: Step) -> None:
        if (oldest := self.waiting.add(step)) and oldest.run:
            warn_once("otel-traj has too many runs waiting for tool results, and ends the oldest. Use otel_traj.run().")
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
        self.waiting = Waiting()

    def _end(self, *, only_idle: bool) -> None:
        for step in self.waiting.steps():
            if step.run and (not only_idle or step.run.is_idle_for(IDLE_S)) and self.waiting.take(step):
                step.run.end()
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
