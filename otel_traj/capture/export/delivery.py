"""Queues finished spans and sends them from a thread.

The SDK's batch processor counts spans where ours must count bytes, gives a batch up during an outage, and ignores
the time limit of a flush.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from otel_traj.capture.export.batches import BatchSender, Queued
from otel_traj.capture.export.destinations import Destination
from otel_traj.capture.guard import Guard, logger
from otel_traj.capture.prompts import prompt_beside
from otel_traj.dialects import names
from otel_traj.errors import Error, InvalidInputError, SetupError, TooLargeError, UnavailableError
from otel_traj.otlp.answers import BusyError, NoAnswerError, Rejection, backoff_s

QUEUE_LIMIT_BYTES = 128 * 2**20
BATCH_LIMIT_BYTES = 2 * 2**20
# The longest wait at exit, for a destination that keeps taking spans.
EXIT_LIMIT_S = 30.0

# Prompts are what fills a queue. So room beyond the limit is kept for calls without their prompts and for tools, and
# beyond that for runs and rewards.
_ROOM_FOR_STEPS = 1.25
_ROOM_FOR_RUNS = 1.5
_BATCH_DELAY_S = 0.5
# How long the exit waits for an answer. An otel-traj service reads and redacts a request first, so it gets more.
_EXIT_WAIT_S = 4.0
_EXIT_WAIT_S_PER_MIB = 3.0
# A program that ends this soon hears only at its exit that nobody answers, in one line with the count.
_QUIET_S = 5.0


class _PartialSuccessError(InvalidInputError):
    """A class of its own, since each class of problem is logged once."""


@dataclass(slots=True)
class _SharedHistory:
    """What the queued calls of one conversation have in common, which counts once."""

    calls: int = 0
    size_bytes: int = 0


class Delivery(SpanProcessor):
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._closing = self._closed = False
        self._batch_limit_bytes = BATCH_LIMIT_BYTES
        self._reset()
        self._start_thread()

    def _reset(self) -> None:
        # Its lock is reentrant, as it must be: a finalizer may end a span while this thread holds it.
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._queue: deque[Queued] = deque()
        self._histories: dict[object, _SharedHistory] = {}
        self._sender = BatchSender(self._destination)
        self._queued_bytes = 0
        self._accepted = 0
        self._settled = 0
        self._lost = 0
        self._flushes = 0
        # The receiver has asked for no request before this time.
        self._retry_at = 0.0
        self._settled_at = 0.0
        self._is_failing = False
        self._unanswered_attempts = 0
        self._ever_answered = False
        # Why and since when an address has never answered, and how many spans the line about it named.
        self._silence: tuple[NoAnswerError, float] | None = None
        self._reported = 0
        self._warned: set[type] = set()
        self._thread: threading.Thread | None = None

    def after_fork(self) -> None:
        """The parent sends what it had queued. The child starts a thread with its first span."""
        self._reset()
        self._destination.disconnect()

    def on_end(self, span: ReadableSpan) -> None:
        queued = Queued.of(span, prompt_beside(span))
        if self._add(queued, QUEUE_LIMIT_BYTES):
            return
        room = _ROOM_FOR_RUNS if _is_run_or_reward(span) else _ROOM_FOR_STEPS
        if not self._add(queued.without_prompt() if queued.prompt else queued, QUEUE_LIMIT_BYTES * room):
            with self._changed:
                self._lost += 1
        # Never log under the lock: a finalizer may end a span while a log handler holds its own.
        full = f"The queue for {self._destination.name} is full, so prompts are dropped, and then calls."
        self._warn(OverflowError(f"{full} Their runs will show a gap. Check that it is running and keeps up."))

    def _add(self, queued: Queued, limit_bytes: float) -> bool:
        """False if there is no room."""
        prompt = queued.prompt
        with self._changed:
            if self._closing:
                return True
            history = self._histories.get(prompt.line if prompt else None) or _SharedHistory()
            grown = max(prompt.size_bytes - prompt.new_bytes - history.size_bytes, 0) if prompt else 0
            if self._queued_bytes + (size := _own_bytes(queued) + grown) > limit_bytes:
                return False
            if prompt:
                self._histories[prompt.line] = history
                history.calls += 1
                history.size_bytes += grown
            self._queue.append(queued)
            self._queued_bytes += size
            self._accepted += 1
            if self._thread is None:
                self._start_thread()
            if len(self._queue) == 1:
                self._changed.notify_all()
            return True

    def _release(self, queued: Queued) -> None:
        """The caller holds the lock."""
        self._queued_bytes -= _own_bytes(queued)
        if queued.prompt:
            history = self._histories[queued.prompt.line]
            history.calls -= 1
            if not history.calls:
                self._queued_bytes -= self._histories.pop(queued.prompt.line).size_bytes

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether every span that had ended was delivered. An address that has never answered is not waited for."""
        deadline = time.monotonic() + timeout_millis / 1000
        if not (delivered := self._drain(lambda: deadline)):
            self._warn_of_silence()
        return delivered

    def _drain(self, deadline: Callable[[], float]) -> bool:
        with self._changed:
            target, lost, attempts = self._accepted, self._lost, self._unanswered_attempts
            self._flushes += 1
            self._hurry.set()
            try:
                while self._settled < target and not self._closed:
                    until, now = deadline(), time.monotonic()
                    is_silent = not self._ever_answered and self._unanswered_attempts > attempts
                    if is_silent or now >= until or self._retry_at > until:
                        break
                    self._changed.wait(until - now)
            finally:
                self._flushes -= 1
            return self._settled >= target and self._lost == lost

    def shutdown(self, spent_s: float = 0.0, limit_s: float = EXIT_LIMIT_S) -> None:
        """Waits while the destination works. `spent_s` is how long the exit has waited for other things already."""
        self._closing = True
        started = time.monotonic() - min(spent_s, _EXIT_WAIT_S * 3 / 4)

        def deadline() -> float:
            is_reading = self._destination.takes_references and not self._is_failing
            reading_s = _EXIT_WAIT_S_PER_MIB * self._sender.size_bytes / 2**20 if is_reading else 0
            return min(max(started, self._settled_at) + _EXIT_WAIT_S + reading_s, started + limit_s)

        self._drain(deadline)
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._hurry.set()
            self._changed.notify_all()
            lost = self._lost + len(self._queue)
        if self._silence is not None and not self._reported:
            logger.warning("%s %d spans were lost.", self._silence[0], lost)
        elif lost and (self._silence is None or lost > self._reported):
            # A refusal has had a line of its own, with the fix.
            was_refused = any(issubclass(kind, SetupError | InvalidInputError) for kind in self._warned)
            advice = "" if was_refused else " Check that it is running and keeps up."
            logger.warning("%d spans did not reach %s.%s", lost, self._destination.name, advice)

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._work, name="otel-traj-export", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        failures = 0
        with suppress_instrumentation():
            while batch := self._next_batch():
                if self._send(batch):
                    failures = 0
                else:
                    self._pause(backoff_s(0 if self._flushes else failures))
                    failures += 1
                    while (wait_s := self._retry_at - time.monotonic()) > 0 and not self._closed:
                        self._pause(wait_s)
        self._destination.disconnect()

    def _pause(self, seconds: float) -> None:
        self._hurry.wait(seconds)
        self._hurry.clear()

    def _next_batch(self) -> list[Queued]:
        """The oldest spans, which stay in the queue until they are settled. Empty once closed."""
        with self._changed:
            if not self._queue and not self._closed:
                # A flush that is over must not send the next span off alone.
                self._hurry.clear()
            self._changed.wait_for(lambda: self._queue or self._closed)
        if self._queued_bytes < self._batch_limit_bytes and not self._flushes:
            self._pause(_BATCH_DELAY_S)
        batch: list[Queued] = []
        total = 0
        with self._changed:
            while len(batch) < len(self._queue) and not self._closed:
                queued = self._queue[len(batch)]
                total += _own_bytes(queued)
                if batch and total > self._batch_limit_bytes:
                    break
                batch.append(queued)
        return batch

    def _send(self, oldest: list[Queued]) -> bool:
        """False if the next attempt should wait."""
        answered = None
        problem: Error | None = None
        with Guard("sending spans"):
            try:
                answered = self._sender.send(oldest, self._batch_limit_bytes)
            except Error as error:
                problem = error
        batch = oldest[: self._sender.count]
        rejection = answered or Rejection(len(batch))
        if isinstance(problem, TooLargeError) and self._make_smaller(batch, problem):
            return True
        if rejection.reason:
            said = f"rejected {rejection.spans} of {len(batch)} spans" if rejection.spans else "warns"
            problem = (_PartialSuccessError if rejection.spans else Error)(
                f"{self._destination.name} {said}: {rejection.reason}"
            )
        if isinstance(problem, NoAnswerError) and not self._ever_answered:
            self._silence = self._silence or (problem, time.monotonic())
            if time.monotonic() - self._silence[1] >= _QUIET_S:
                self._warn_of_silence()
        else:
            self._silence = None
            if problem is not None:
                self._warn(problem)
        with self._changed:
            if isinstance(problem, NoAnswerError):
                self._unanswered_attempts += 1
            else:
                self._ever_answered = True
            if isinstance(problem, BusyError) and problem.wait_s:
                self._retry_at = time.monotonic() + problem.wait_s
            if settled := not isinstance(problem, UnavailableError):
                for _ in batch:
                    self._release(self._queue.popleft())
                self._settled += len(batch)
                self._settled_at = time.monotonic()
                self._lost += min(rejection.spans, len(batch))
                if not self._queue:
                    # gRPC has one status for a large message and a spent quota, and a quota comes back.
                    self._batch_limit_bytes = BATCH_LIMIT_BYTES
            self._is_failing = not settled
            self._changed.notify_all()
        return settled

    def _make_smaller(self, batch: list[Queued], refusal: TooLargeError) -> bool:
        """Batches are half as large until the queue is empty. A span too large alone is cut, then loses its prompt."""
        if len(batch) > 1:
            self._batch_limit_bytes = self._sender.size_bytes // 2
            return True
        (queued,) = batch
        with self._changed:
            if queued.may_be_cut and not queued.must_be_cut and self._destination.takes_references:
                self._queue[0] = queued._replace(must_be_cut=True)
            elif queued.prompt:
                self._release(queued)
                self._queue[0] = smaller = queued.without_prompt()
                self._queued_bytes += smaller.span_bytes
            else:
                return False
        self._warn(refusal)
        return True

    def _warn_of_silence(self) -> None:
        if (silence := self._silence) is not None and not self._reported and not self._closed:
            self._reported = len(self._queue)
            logger.warning("%s %d spans are waiting, and are lost if it stays so.", silence[0], self._reported)

    def _warn(self, problem: Exception) -> None:
        if type(problem) not in self._warned and not self._closed:
            self._warned.add(type(problem))
            logger.warning("%s", problem)


def _own_bytes(queued: Queued) -> int:
    return queued.span_bytes + (queued.prompt.new_bytes if queued.prompt else 0)


def _is_run_or_reward(span: ReadableSpan) -> bool:
    attributes = span.attributes or {}
    return attributes.get(names.OPERATION) == "invoke_agent" or any(
        name.startswith((names.REWARD, names.METRIC_PREFIX, names.EVALUATION_NAME)) for name in attributes
    )
