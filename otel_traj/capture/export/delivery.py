"""Queues finished spans and sends them from a thread.

The SDK's batch processor counts spans where ours must count bytes, gives a batch up during an outage, and ignores
the time limit of a flush.
"""

import threading
import time
from collections import deque
from typing import Any

from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from otel_traj.capture.export.destinations import Destination
from otel_traj.capture.guard import Guard, logger
from otel_traj.capture.limits import size_of
from otel_traj.dialects import names
from otel_traj.errors import Error, InvalidInputError, SetupError, TooLargeError, UnavailableError
from otel_traj.otlp.answers import BusyError, NoAnswerError, Rejection, backoff_s

QUEUE_LIMIT_BYTES = 128 * 2**20
BATCH_LIMIT_BYTES = 2 * 2**20

# Prompts fill a queue, since each repeats its history. So room beyond the limit is kept for calls without their
# prompts and for tools, and beyond that for runs and rewards.
_ROOM_FOR_STEPS = 1.25
_ROOM_FOR_RUNS = 1.5
_PROMPT = (names.INPUT_MESSAGES, names.TOOL_DEFINITIONS, names.PROMPT_TOKEN_IDS)
_SPAN_OVERHEAD_BYTES = 1024
_BATCH_DELAY_S = 0.5
_EXIT_WAIT_S = 4.0
# A program that ends this soon hears only at its exit that nobody answers, in one line with the count.
_QUIET_S = 5.0


class _PartialSuccessError(InvalidInputError):
    """A class of its own, since each class of problem is logged once."""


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
        self._queue: deque[tuple[ReadableSpan, int]] = deque()
        self._queued_bytes = 0
        self._accepted = 0
        self._settled = 0
        self._lost = 0
        self._flushes = 0
        # The receiver has asked for no request before this time.
        self._retry_at = 0.0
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
        if self._add(span, QUEUE_LIMIT_BYTES):
            return
        room = _ROOM_FOR_RUNS if _is_run_or_reward(span) else _ROOM_FOR_STEPS
        if not self._add(_without_prompt(span) or span, QUEUE_LIMIT_BYTES * room):
            with self._changed:
                self._lost += 1
        # Never log under the lock: a finalizer may end a span while a log handler holds its own.
        full = f"The queue for {self._destination.name} is full, so prompts are dropped, and then calls."
        self._warn(OverflowError(f"{full} Their runs will show a gap. Check that it is running and keeps up."))

    def _add(self, span: ReadableSpan, limit_bytes: float) -> bool:
        """False if there is no room."""
        size = _size(span)
        with self._changed:
            if self._closing:
                return True
            if self._queued_bytes + size > limit_bytes:
                return False
            self._queue.append((span, size))
            self._queued_bytes += size
            self._accepted += 1
            if self._thread is None:
                self._start_thread()
            if len(self._queue) == 1:
                self._changed.notify_all()
            return True

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether every span that had ended was delivered. An address that has never answered is not waited for."""
        if not (delivered := self._drain(timeout_millis / 1000)):
            self._warn_of_silence()
        return delivered

    def _drain(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        with self._changed:
            target, lost, attempts = self._accepted, self._lost, self._unanswered_attempts
            self._flushes += 1
            self._hurry.set()
            try:
                self._changed.wait_for(
                    lambda: (
                        self._settled >= target
                        or self._closed
                        or self._retry_at > deadline
                        or (not self._ever_answered and self._unanswered_attempts > attempts)
                    ),
                    timeout_s,
                )
            finally:
                self._flushes -= 1
            return self._settled >= target and self._lost == lost

    def shutdown(self, spent_s: float = 0.0) -> None:
        """`spent_s` is how long the exit has waited for other things already."""
        self._closing = True
        self._drain(max(_EXIT_WAIT_S - spent_s, _EXIT_WAIT_S / 4))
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

    def _next_batch(self) -> list[ReadableSpan]:
        """The oldest spans, which stay in the queue until they are settled. Empty once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
        if self._queued_bytes < self._batch_limit_bytes and not self._flushes:
            self._pause(_BATCH_DELAY_S)
        batch: list[ReadableSpan] = []
        total = 0
        with self._changed:
            while len(batch) < len(self._queue) and not self._closed:
                span, size = self._queue[len(batch)]
                total += size
                if batch and total > self._batch_limit_bytes:
                    break
                batch.append(span)
        return batch

    def _send(self, batch: list[ReadableSpan]) -> bool:
        """False if the next attempt should wait."""
        rejection = Rejection(len(batch))
        problem: Error | None = None
        with Guard("sending spans"):
            try:
                rejection = self._destination.send(batch)
            except Error as error:
                problem = error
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
                freed = sum([self._queue.popleft()[1] for _ in batch])
                self._queued_bytes -= freed
                self._settled += len(batch)
                self._lost += min(rejection.spans, len(batch))
                if not self._queue:
                    # gRPC has one status for a large message and a spent quota, and a quota comes back.
                    self._batch_limit_bytes = BATCH_LIMIT_BYTES
            self._changed.notify_all()
        return settled

    def _make_smaller(self, batch: list[ReadableSpan], refusal: TooLargeError) -> bool:
        """Batches are half as large until the queue is empty. A span that is too large alone loses its prompt."""
        if len(batch) > 1:
            self._batch_limit_bytes = sum(map(_size, batch)) // 2
            return True
        if (smaller := _without_prompt(batch[0])) is None:
            return False
        with self._changed:
            self._queued_bytes += (size := _size(smaller)) - self._queue[0][1]
            self._queue[0] = smaller, size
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


def _size(span: ReadableSpan) -> int:
    # The SDK's mapping costs a Python call for each value that is read, and its copy is a dict.
    attributes: Any = span.attributes
    return _SPAN_OVERHEAD_BYTES + size_of(attributes.copy() if attributes else {})


def _is_run_or_reward(span: ReadableSpan) -> bool:
    attributes = span.attributes or {}
    return attributes.get(names.OPERATION) == "invoke_agent" or any(
        name.startswith((names.REWARD, names.METRIC_PREFIX)) for name in attributes
    )


def _without_prompt(span: ReadableSpan) -> ReadableSpan | None:
    """None if it has none. The call keeps its reply and its token counts, and assembly gives it the gap `no_input`."""
    attributes = span.attributes or {}
    if names.INPUT_MESSAGES not in attributes:
        return None
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {name: value for name, value in attributes.items() if name not in _PROMPT},
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
