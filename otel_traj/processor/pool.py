"""Assembly state in memory, for a sink that takes finished trajectories."""

import hashlib
import logging
import time
from collections.abc import Container
from dataclasses import dataclass, field

import msgspec

from otel_traj import jsontext
from otel_traj.assembly import Assembled, assemble, by_trace, connected, join_keys
from otel_traj.observation import Link, Observation
from otel_traj.processor.sinks import Sink
from otel_traj.scores import RewardRange

logger = logging.getLogger(__name__)

# A reward usually follows its run at once, and is worth waiting for: a line cannot be taken back.
_LINGER_S = 1.0
_MAX_OBSERVATIONS = 50_000
_MAX_CLOSED = 100_000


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


class Pool:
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
            trace.observations += items
            trace.relevant |= relevant
            trace.unwritten, trace.last_seen = trace.relevant, time.monotonic()
            if trace.relevant:
                trace.keys |= join_keys(trace.observations if len(trace.observations) < 100 else items)

    def settle(self, open_traces: Container[str], *, hurry: bool = False, last: bool = False) -> None:
        """Write the runs that are ready, and forget what is idle. `last` writes everything as it stands."""
        now = time.monotonic()
        excess = sum(len(trace.observations) for trace in self._traces.values()) - _MAX_OBSERVATIONS
        groups = connected({trace_id: trace.keys for trace_id, trace in self._traces.items()})
        # When memory is short, what costs least to forget goes first.
        for group in sorted(groups, key=self._worth) if excess > 0 else groups:
            traces = {trace_id: self._traces[trace_id] for trace_id in group}
            quiet_s = now - max(trace.last_seen for trace in traces.values())
            is_open = any(trace_id in open_traces for trace_id in group)
            over = last or excess > 0 or (quiet_s >= self._idle_s and not is_open)
            if any(trace.unwritten for trace in traces.values()):
                settled = hurry or quiet_s >= self._idle_s
                changed = any(t.assembled_as != (len(t.observations), is_open) for t in traces.values())
                if over or settled or (changed and quiet_s >= _LINGER_S):
                    self._write(traces, over=over, is_open=is_open and not settled)
            if over:
                excess -= self._forget(traces)

    def _worth(self, group: list[str]) -> tuple[bool, bool, float]:
        traces = [self._traces[trace_id] for trace_id in group]
        return any(t.unwritten for t in traces), any(t.relevant for t in traces), max(t.last_seen for t in traces)

    def _write(self, traces: dict[str, _Trace], *, over: bool, is_open: bool) -> None:
        try:
            runs = assemble([o for trace in traces.values() for o in trace.observations], () if over else traces).runs
        except Exception as error:
            logger.error("Trace %s makes no trajectory: assembly raised %s.", next(iter(traces)), type(error).__name__)
            runs = []
        ready = [run for run in runs if over or _is_final(run, is_open)]
        for run in ready:
            trajectory = msgspec.to_builtins(run.trajectory(self._reward_range))
            digest = hashlib.sha256(jsontext.dumps(trajectory)).digest()
            written = traces[run.data.metadata.trace_ids[0]].written
            if written.get(run.run_id) != digest:
                self._sink.write(trajectory)
                written[run.run_id] = digest
        for trace in traces.values():
            trace.unwritten, trace.assembled_as = len(ready) < len(runs), (len(trace.observations), is_open)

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


def _is_final(run: Assembled, trace_is_open: bool) -> bool:
    """While spans are open, an agent that has ended may yet turn out to be another's sub-agent."""
    metadata = run.data.metadata
    return metadata.status != "running" and (not trace_is_open or metadata.run_type == "explicit")
