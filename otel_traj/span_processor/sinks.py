"""Where the span processor's output goes, and assembly in memory for a sink that takes finished trajectories."""

import hashlib
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from otel_traj import jsontext, pipeline
from otel_traj.assembly import Assembled, assemble, by_trace, connected, join_keys
from otel_traj.document import Message
from otel_traj.document.scores import RewardRange
from otel_traj.errors import SetupError
from otel_traj.observation import Link, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import read_sdk_spans
from otel_traj.redaction import Redactor

logger = logging.getLogger(__name__)

# A reward usually follows its run at once, and is worth waiting for: a line cannot be taken back.
_REWARD_WAIT_S = 1.0
_RETRY_S = 5.0
_MAX_OBSERVATIONS = 50_000
_MAX_CLOSED = 100_000


@runtime_checkable
class Sink(Protocol):
    """Takes each finished trajectory, and takes it again under the same id if later spans revise it."""

    def write(self, trajectory: dict[str, Any]) -> None: ...


@runtime_checkable
class StagingSink(Protocol):
    """A sink that keeps the assembly state itself."""

    def stage(self, observations: list[Observation]) -> None: ...

    def flush(self, timeout_s: float) -> bool: ...

    def close(self) -> None: ...


class JsonlSink:
    """Appends one trajectory a line to a file, which processes may share. Of lines with one id, the last holds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise SetupError(
                f"Cannot write trajectories to {self.path}: {error.strerror}. Choose another path."
            ) from None

    def write(self, trajectory: dict[str, Any]) -> None:
        self._append(jsontext.dumps(trajectory) + b"\n")

    def _append(self, line: bytes) -> None:
        # Opened for each line, so that the file can be rotated. Private, since it holds whole conversations.
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if line and file.seekable() and file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A crash or a full disk cut the last line short.
                    line = b"\n" + line
            file.write(line)


@dataclass
class _Trace:
    observations: list[Observation] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    relevant: bool = False
    last_seen: float = 0.0
    # It may hold a run that has not been written as it now is.
    unwritten: bool = False
    # What it was when it was last assembled: its size, and whether it had open spans.
    assembled_as: tuple[int, bool] | None = None
    written: dict[str, bytes] = field(default_factory=dict)
    # Why the sink last refused one of its runs, and when.
    refusal: Exception | None = None
    refused_at: float = 0.0
    last_input: list[Message] = field(default_factory=list)

    def keep(self, observations: list[Observation]) -> None:
        """Every call repeats the history, which is held once."""
        for call in observations:
            if isinstance(call, ModelCall) and call.input:
                for index, (known, message) in enumerate(zip(self.last_input, call.input, strict=False)):
                    if known == message:
                        call.input[index] = known
                self.last_input = call.input
        self.observations += observations


class MemoryAssembler:
    """Holds a trace until it has been idle for `idle_s`. Spans that come later than that are dropped."""

    def __init__(self, sink: Sink, idle_s: float) -> None:
        self._sink, self._idle_s = sink, idle_s
        self._reward_range = RewardRange.from_environment()
        self._traces: dict[str, _Trace] = {}
        # The ids of traces and runs that were written and forgotten.
        self._closed: dict[str, None] = {}
        self._warned = False

    def add(self, observations: list[Observation]) -> None:
        for trace_id, items in by_trace(observations).items():
            relevant = any(not isinstance(item, Link) for item in items)
            if trace_id in self._closed or any(item.run_id in self._closed for item in items):
                self._warn_of_late_spans(relevant)
                continue
            trace = self._traces.setdefault(trace_id, _Trace())
            trace.keep(items)
            trace.relevant |= relevant
            trace.unwritten, trace.last_seen = trace.relevant, time.monotonic()
            if trace.relevant:
                trace.keys |= join_keys(trace.observations if len(trace.observations) < 100 else items)

    def settle(self, open_spans: Mapping[str, Sequence[ReadableSpan]], *, hurry: bool, last: bool) -> None:
        """Write the runs that are ready, and forget what is idle. Then raise whatever the sink has refused a run with.

        `open_spans` is by trace. `hurry` waits only for open agents and tools. `last` writes everything as it stands.
        """
        now = time.monotonic()
        refusal = None
        excess = sum(len(trace.observations) for trace in self._traces.values()) - _MAX_OBSERVATIONS
        groups = connected({trace_id: trace.keys for trace_id, trace in self._traces.items()})
        # When memory is short, what costs least to forget goes first.
        for group in sorted(groups, key=self._eviction_order) if excess > 0 else groups:
            traces = {trace_id: self._traces[trace_id] for trace_id in group}
            quiet_s = now - max(trace.last_seen for trace in traces.values())
            still_open = [span for trace_id in group for span in open_spans.get(trace_id, ())]
            must_go = last or excess > 0
            over = must_go or (quiet_s >= self._idle_s and not still_open)
            backing_off = any(trace.refusal and now < trace.refused_at + _RETRY_S for trace in traces.values())
            if any(trace.unwritten for trace in traces.values()) and (must_go or hurry or not backing_off):
                waiting = _has_open_run_or_tool(still_open) if hurry or quiet_s >= self._idle_s else bool(still_open)
                changed = any(t.assembled_as != (len(t.observations), waiting) for t in traces.values())
                if over or (changed and (hurry or quiet_s >= _REWARD_WAIT_S)):
                    self._write(traces, over=over, is_open=waiting)
            refused = next((trace.refusal for trace in traces.values() if trace.refusal), None)
            if must_go or (over and not refused):
                excess -= self._forget(traces)
            refusal = refusal or refused
        if refusal:
            raise refusal.with_traceback(None)

    def _eviction_order(self, group: list[str]) -> tuple[bool, bool, float]:
        traces = [self._traces[trace_id] for trace_id in group]
        return any(t.unwritten for t in traces), any(t.relevant for t in traces), max(t.last_seen for t in traces)

    def _write(self, traces: dict[str, _Trace], *, over: bool, is_open: bool) -> None:
        try:
            runs = assemble([o for trace in traces.values() for o in trace.observations], () if over else traces).runs
        except Exception as error:
            logger.error("Trace %s makes no trajectory: assembly raised %s.", next(iter(traces)), type(error).__name__)
            runs = []
        ready = [run for run in runs if over or _is_final(run, is_open)]
        refusal = None
        for run in ready:
            trajectory = msgspec.to_builtins(run.trajectory(self._reward_range))
            digest = hashlib.sha256(jsontext.dumps(trajectory)).digest()
            written = traces[run.data.metadata.trace_ids[0]].written
            if written.get(run.run_id) != digest:
                try:
                    self._sink.write(trajectory)
                    written[run.run_id] = digest
                except Exception as error:
                    refusal = error.with_traceback(None)
        for trace in traces.values():
            trace.refusal, trace.refused_at = refusal, time.monotonic()
            trace.unwritten = refusal is not None or len(ready) < len(runs)
            trace.assembled_as = None if refusal else (len(trace.observations), is_open)

    def _forget(self, traces: dict[str, _Trace]) -> int:
        for trace_id, trace in traces.items():
            del self._traces[trace_id]
            # Only runs are closed if their ids are stamped: a long trace may go on to hold more of them.
            stamped = {item.run_id for item in trace.observations}
            self._closed |= dict.fromkeys(run_id if run_id in stamped else trace_id for run_id in trace.written)
        while len(self._closed) > _MAX_CLOSED:
            del self._closed[next(iter(self._closed))]
        return sum(len(trace.observations) for trace in traces.values())

    def _warn_of_late_spans(self, relevant: bool) -> None:
        if relevant and not self._warned:
            self._warned = True
            logger.warning(
                "Dropped spans or a reward for a run that was written more than %g s ago. "
                "Raise idle_timeout_s, or use TrajectoryWriter, which takes them for longer.",
                self._idle_s,
            )


def _has_open_run_or_tool(open_spans: list[ReadableSpan]) -> bool:
    # Nothing of these is kept, so nothing needs redacting.
    observations = pipeline.observe(read_sdk_spans(open_spans), Redactor(kinds=()))
    return any(isinstance(item, Run | ToolExecution) for item in observations)


def _is_final(run: Assembled, trace_is_open: bool) -> bool:
    """While spans are open, an agent that has ended may yet turn out to be another's sub-agent."""
    metadata = run.data.metadata
    return metadata.status != "running" and (not trace_is_open or metadata.run_type == "explicit")
