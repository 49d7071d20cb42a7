"""The span processor: queues spans on the application's threads, and does all else on its own."""

import atexit
import logging
import os
import threading
import weakref
from collections import OrderedDict, deque

from opentelemetry import context as otel_context
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_traj import pipeline, termination
from otel_traj.dialects import names
from otel_traj.errors import Error, SetupError
from otel_traj.otlp import read_sdk_spans
from otel_traj.redaction import Redactor
from otel_traj.span_processor.sinks import MemoryAssembler, Sink, StagingSink

logger = logging.getLogger(__name__)

_TICK_S = 0.5
_BATCH_SIZE = 512
_MAX_QUEUED_SPANS = 20_000
# Beyond the limit, the queue still takes the ends of runs and their rewards.
_ROOM_FOR_ENDS = 1.5
_MAX_DAMAGED_TRACES = 200_000
_SHUTDOWN_TIMEOUT_MS = 10_000


class TrajectorySpanProcessor(SpanProcessor):
    """Assembles a tracer provider's spans into trajectories for `sink`.

    `sink` is a JsonlSink, a TrajectoryWriter, or any object whose `write(trajectory)` takes the document as a dict.
    For all but the writer, a run whose root has not ended is written as incomplete after `idle_timeout_s` or at
    shutdown. Nothing here raises into the application or blocks it, but for `force_flush` and `shutdown`.
    The sink gets only what is left after redaction, which OTEL_TRAJ_REDACT sets.
    """

    def __init__(self, sink: Sink | StagingSink, *, idle_timeout_s: float = 300) -> None:
        if not isinstance(sink, Sink | StagingSink):
            raise SetupError("TrajectorySpanProcessor needs a sink, such as JsonlSink(path) or TrajectoryWriter().")
        self._sink, self._idle_timeout_s = sink, idle_timeout_s
        self._redactor = Redactor.from_environment().for_an_agents_threads()
        self._stopping = False
        self._start()
        termination.register(self.shutdown, before_exec=self.force_flush)
        if isinstance(sink, StagingSink):
            # An older provider's exit handler would run only after the sink's embedded database has stopped.
            atexit.register(self.shutdown)
        if hasattr(os, "register_at_fork"):
            restart = weakref.WeakMethod(self._start)
            os.register_at_fork(after_in_child=lambda: (method := restart()) and method())

    def on_start(self, span: Span, parent_context: otel_context.Context | None = None) -> None:
        termination.watch()
        if isinstance(self._target, MemoryAssembler) and not self._stopping:
            self._open[span.context.trace_id, span.context.span_id] = weakref.ref(span)

    def on_end(self, span: ReadableSpan) -> None:
        if self._stopping or span.context is None:
            return
        waiting = len(self._queue)
        if waiting >= _MAX_QUEUED_SPANS and (
            waiting >= _MAX_QUEUED_SPANS * _ROOM_FOR_ENDS or not _ends_or_rewards(span)
        ):
            self._dropped += 1
            self._damaged[span.context.trace_id] = None
            if len(self._damaged) > _MAX_DAMAGED_TRACES:
                self._damaged.popitem(last=False)
        else:
            self._queue.append(span)
            if len(self._queue) == _BATCH_SIZE:
                self._woken.set()
        self._open.pop((span.context.trace_id, span.context.span_id), None)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Hand every finished run to the sink. False if that failed or took too long."""
        if not self._thread.is_alive():
            return not self._queue
        self._flushes.append(flush := _Flush(timeout_millis / 1000))
        self._woken.set()
        return flush.done.wait(flush.timeout_s) and flush.succeeded

    def shutdown(self) -> None:
        is_first, self._stopping = not self._stopping, True
        atexit.unregister(self.shutdown)
        self._woken.set()
        if self._thread.is_alive():
            # A SIGTERM during the application's own call waits for the same work.
            self._thread.join(_SHUTDOWN_TIMEOUT_MS / 1000)
        termination.unregister(self.shutdown)
        if is_first and (lost := self._dropped + len(self._queue)):
            logger.warning("%d spans never reached the trajectory sink.", lost)

    def _start(self) -> None:
        """Also in a forked child, which leaves its parent's spans to the parent."""
        sink = self._sink
        self._target = sink if isinstance(sink, StagingSink) else MemoryAssembler(sink, self._idle_timeout_s)
        self._queue: deque[ReadableSpan] = deque()
        self._open: dict[tuple[int, int], weakref.ref[Span]] = {}
        self._flushes: deque[_Flush] = deque()
        self._dropped = 0
        # The ids of traces that have lost a span.
        self._damaged: OrderedDict[int, None] = OrderedDict()
        self._failing = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._work, name="otel-traj-processor", daemon=True)
        if not self._stopping:
            self._thread.start()

    def _work(self) -> None:
        # An instrumented database driver would otherwise trace our writes, and feed us its spans for ever.
        with suppress_instrumentation():
            self._work_until_stopped()

    def _work_until_stopped(self) -> None:
        last = False
        while not last:
            self._woken.wait(_TICK_S)
            self._woken.clear()
            last = self._stopping
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            succeeded = False
            try:
                succeeded = self._write_queued(max((flush.timeout_s for flush in flushes), default=None), last)
                self._failing = False
            except Exception as error:
                if not self._failing:
                    reason = error if isinstance(error, Error | OSError) else type(error).__name__
                    logger.warning("Trajectories are not being written; trying again. %s", reason)
                self._failing = True
            for flush in flushes:
                flush.succeeded = succeeded
                flush.done.set()

    def _write_queued(self, flush_timeout_s: float | None, last: bool) -> bool:
        # Read before the queue: a span that is no longer open is in the queue by then.
        open_spans = self._open_spans()
        target = self._target
        waiting = len(self._queue)
        while waiting > 0:
            # Spans leave the queue only once the sink has them.
            spans = [self._queue[index] for index in range(min(waiting, _BATCH_SIZE))]
            observations = pipeline.observe(read_sdk_spans(spans), self._redactor)
            for observation in observations:
                if self._damaged and int(observation.trace_id, 16) in self._damaged:
                    observation.gaps.append("dropped_spans")
            if isinstance(target, MemoryAssembler):
                target.add(observations)
            else:
                target.stage(observations)
            for _ in spans:
                self._queue.popleft()
            waiting -= len(spans)
        if isinstance(target, MemoryAssembler):
            target.settle(open_spans, hurry=flush_timeout_s is not None, last=last)
        elif last:
            target.close()
        elif flush_timeout_s is not None:
            return target.flush(flush_timeout_s)
        return True

    def _open_spans(self) -> dict[str, list[Span]]:
        by_trace: dict[str, list[Span]] = {}
        for key, reference in self._open.copy().items():
            if (span := reference()) is None:  # Never ended, and never will.
                self._open.pop(key, None)
            else:
                by_trace.setdefault(f"{key[0]:032x}", []).append(span)
        return by_trace


def _ends_or_rewards(span: ReadableSpan) -> bool:
    attributes = span.attributes or {}
    is_root = span.parent is None or span.parent.is_remote
    return is_root or attributes.get(names.OPERATION) == "invoke_agent" or names.REWARD in attributes


class _Flush:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.done = threading.Event()
        self.succeeded = False
