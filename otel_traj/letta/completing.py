"""Completes watched runs from the server's records, on threads of its own, and writes each run's spans once."""

import os
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

from opentelemetry.instrumentation.utils import suppress_instrumentation

from otel_traj.capture.guard import Guard, warn_once
from otel_traj.errors import Error, UnavailableError
from otel_traj.letta.watches import WatchedRun
from otel_traj.settings import switch

FETCH_VARIABLE = "OTEL_TRAJ_LETTA_FETCH_STEPS"
WAITING_LIMIT = 1000
# With _WRITING_WAIT_S, and the least that is left for sending, this stays within the 5 seconds of an exit.
EXIT_WAIT_S = 2.5

_THREADS = 4
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 30.0
_ATTEMPTS_WITHOUT_ANSWER = 3
# How long a run is waited for: one whose end the caller saw, and any other.
_SETTLING_S = 120.0
_RUNNING_S = 3600.0
# With fetching off, a caller who has polled a run to its end may be about to list its messages.
_MESSAGES_WAIT_S = 5.0
# letta-client pauses for 8 seconds at most before a retry, unless the server asks for more.
_RETRY_WAIT_S = 10.0
_WRITING_WAIT_S = 1.0
_WRITTEN_REMEMBERED = 10_000


def may_fetch() -> bool:
    return switch(FETCH_VARIABLE) is not False


@dataclass(eq=False)
class _Job:
    watch: WatchedRun
    since: float
    due: float
    pause_s: float = _FIRST_PAUSE_S
    unanswered: int = 0
    busy: bool = False
    # `hurried`: a flush waits for an attempt that has yet to start. `awaited`: that attempt is under way.
    hurried: bool = False
    awaited: bool = False


class Completer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # Its lock is reentrant, as it must be: a finalizer may end a stream while this thread holds it.
        self._changed = threading.Condition()
        self._jobs: dict[WatchedRun, _Job] = {}
        self._written: dict[str, None] = {}
        self._threads = self._writing = 0
        self._stopping = False

    def watch_of(self, run_id: str | None) -> WatchedRun | None:
        return next((watch for watch in list(self._jobs) if run_id and watch.run_id == run_id), None)

    def knows(self, run_id: str) -> bool:
        return run_id in self._written or self.watch_of(run_id) is not None

    def prepare(self) -> None:
        """Before a call is made: no thread can start while Python exits, which is when an open stream ends."""
        with self._changed:
            self._stopping = False
            if not self._threads:
                self._start_thread()

    def add(self, watch: WatchedRun) -> None:
        with self._changed:
            is_running = watch.in_background and watch.run_id and not watch.is_over
            waits = watch.access is not None or watch.retry_key is not None or is_running
            if waits and len(self._jobs) < WAITING_LIMIT:
                now = time.monotonic()
                self._jobs[watch] = _Job(
                    watch, now, now if watch.access else now + (_RUNNING_S if is_running else _RETRY_WAIT_S)
                )
                if self._threads < min(len(self._jobs), _THREADS):
                    self._start_thread()
                self._changed.notify_all()
                return
        if waits:
            warn_once("Too many Letta runs wait for their steps, so some are recorded without model and tokens.")
        self._write(watch)

    def take_for_retry(self, retry_key: Hashable) -> WatchedRun | None:
        """The watch of the attempt that a retry repeats, as it was before it failed."""
        with self._changed:
            for watch, job in list(self._jobs.items()):
                if watch.retry_key == retry_key and not (job.busy or job.hurried):
                    del self._jobs[watch]
                    watch.retry_key, watch.failure, watch.is_over = None, None, False
                    return watch
        return None

    def note_update(self, watch: WatchedRun) -> None:
        """The caller has learnt more about a run that waits."""
        with self._changed:
            if watch.is_over and (job := self._jobs.get(watch)):
                job.since = time.monotonic()
                job.due = job.since + (0 if watch.access else _MESSAGES_WAIT_S)
                self._changed.notify_all()

    def flush(self, timeout_s: float) -> None:
        """Ask about every run once more. Those that have ended are written, whatever the server says in time."""
        self._hurry(timeout_s, stopping=False)

    def stop(self) -> None:
        self._hurry(EXIT_WAIT_S, stopping=True)

    def _hurry(self, timeout_s: float, *, stopping: bool) -> None:
        with self._changed:
            self._stopping |= stopping
            jobs = list(self._jobs.values())
            for job in jobs:
                job.hurried = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not any(job.hurried or job.awaited for job in jobs), timeout_s)
        for job in jobs:
            if stopping or job.watch.is_over:
                self._finish(job)
        with self._changed:
            self._changed.wait_for(lambda: not self._writing, _WRITING_WAIT_S)

    def _start_thread(self) -> None:
        with suppress(RuntimeError):
            threading.Thread(target=self._work, name="otel-traj-letta", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        while job := self._next_job():
            done = True
            # The thread must survive a fault, also in tests, where guards raise.
            with suppress(Exception), Guard("completing a Letta run"):
                done = self._attempt(job)
            with suppress(Exception):
                if done:
                    self._finish(job)
            with self._changed:
                job.busy = job.awaited = False
                job.hurried &= job.watch in self._jobs
                self._changed.notify_all()

    def _next_job(self) -> _Job | None:
        with self._changed:
            while self._jobs or not self._stopping:
                free = [job for job in list(self._jobs.values()) if not job.busy]
                job = min(free, key=lambda job: (not job.hurried, not job.watch.is_over, job.due), default=None)
                now = time.monotonic()
                if job is not None and not job.hurried and job.due > now:
                    job = min(free, key=lambda job: job.due)
                if job is not None and (job.hurried or job.due <= now):
                    job.busy, job.awaited, job.hurried = True, job.hurried, False
                    return job
                self._changed.wait(job.due - now if job else None)
            self._threads -= 1
            return None

    def _attempt(self, job: _Job) -> bool:
        """Whether the run is to be written now."""
        watch, now = job.watch, time.monotonic()
        is_last_attempt = self._stopping or now - job.since >= (_SETTLING_S if watch.is_over else _RUNNING_S)
        if watch.access is None:
            return watch.is_over or is_last_attempt
        job.due, job.pause_s = now + job.pause_s, min(job.pause_s * 1.5, _LONGEST_PAUSE_S)
        try:
            with suppress_instrumentation():
                settled = watch.fetch(watch.access, is_last_attempt=is_last_attempt, is_taken=self.knows)
        except Exception as error:
            # Not only ours: the caller's own transport may raise anything.
            job.unanswered += 1
            if (
                isinstance(error, UnavailableError)
                and job.unanswered < _ATTEMPTS_WITHOUT_ANSWER
                and not is_last_attempt
            ):
                return False
            reason = error if isinstance(error, Error) else f"{type(error).__name__}."
            warn_once("otel-traj could not fetch a Letta run's steps, so it lacks their model and tokens: %s", reason)
            # The caller may yet poll or resume it.
            watch.access, job.due = None, job.since + _RUNNING_S
            return watch.is_over or is_last_attempt or not watch.in_background
        job.unanswered = 0
        return settled or is_last_attempt

    def _finish(self, job: _Job) -> None:
        with self._changed:
            if self._jobs.pop(job.watch, None) is None:
                return
            self._remember(job.watch)
            self._writing += 1
        try:
            self._write(job.watch)
        finally:
            with self._changed:
                self._writing -= 1
                job.hurried = job.awaited = False
                self._changed.notify_all()

    def _remember(self, watch: WatchedRun) -> None:
        with self._changed:
            if watch.run_id is not None and (watch.is_over or watch.access is not None):
                self._written[watch.run_id] = None
                if len(self._written) > _WRITTEN_REMEMBERED:
                    del self._written[next(iter(self._written))]

    def _write(self, watch: WatchedRun) -> None:
        self._remember(watch)
        with Guard("recording a Letta run"):
            watch.write()


completer = Completer()
if hasattr(os, "register_at_fork"):
    # The parent completes what it had begun.
    os.register_at_fork(after_in_child=completer.reset)
