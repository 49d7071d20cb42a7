"""Sends a Letta server's finished runs to the service, oldest first."""

import functools
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from otel_traj.capture import settings
from otel_traj.capture.export.delivery import BATCH_LIMIT_BYTES
from otel_traj.capture.export.destinations import Destination
from otel_traj.capture.limits import size_of
from otel_traj.capture.recorder import safe_message
from otel_traj.dialects import names
from otel_traj.dialects.letta.spans import PlannedSpan
from otel_traj.errors import InvalidInputError, SetupError, UnavailableError
from otel_traj.letta import records
from otel_traj.letta.messages import read_messages
from otel_traj.letta.progress import Progress
from otel_traj.letta.records import Json, is_finished, time_ns
from otel_traj.letta.rest import BusyError, Server, Stored, UnreadableError
from otel_traj.letta.spans import plan
from otel_traj.otlp.answers import ReceiverError, Rejection
from otel_traj.providers import values

_RESOURCE = Resource({"service.name": "letta"})
_SCOPE = InstrumentationScope(f"{names.SCOPE}.letta")

_RUNS_PER_BATCH = 20
_READERS = 4
# A step that is still pending this long after its run's end never will finish.
_SETTLING_NS = 600 * 10**9
_LONGEST_RECHECK_S = 600


@dataclass
class Tally:
    found: int = 0
    sent: int = 0
    unfinished: int = 0
    failed: int = 0

    def summary(self) -> str:
        text = f"Sent {self.sent} {'run' if self.sent == 1 else 'runs'}."
        if self.unfinished:
            text += f" {self.unfinished} not finished yet."
        if self.failed:
            text += f" {self.failed} failed, and will be tried again."
        return text


@dataclass
class _PendingRun:
    id: str
    created_ns: int
    # The run as the server listed it. None for a run that an earlier pass left unsent, which is fetched again.
    run: Json | None = None
    spans: list[ReadableSpan] = field(default_factory=list)
    unknown_types: set[str] = field(default_factory=set)
    problem: str | None = None
    unfinished: bool = False


class Backfill:
    def __init__(
        self,
        server: Server,
        destination: Destination,
        progress: Progress,
        *,
        agent_id: str | None,
        report: Callable[[Tally], None],
        warn: Callable[[str], None],
    ) -> None:
        self._server, self._destination, self._progress = server, destination, progress
        self._agent_id, self._report, self._warn = agent_id, report, warn
        self._content = settings.allows_content()
        self._agent_name = functools.lru_cache(maxsize=4096)(server.agent_name)
        self._recheck_at: dict[str, float] = {}
        self._sleeptime_runs: list[_PendingRun] = []

    def catch_up(self) -> Tally:
        """Send the new runs and those left unsent. Raises if Letta or the service is unreachable; progress is kept."""
        entries = self._owed() + self._new()
        self._sleeptime_runs = [entry for entry in entries if entry.run and _is_sleeptime(entry.run)]
        tally = Tally(found=len(entries))
        pool = ThreadPoolExecutor(_READERS)
        try:
            for start in range(0, len(entries), _RUNS_PER_BATCH):
                batch = entries[start : start + _RUNS_PER_BATCH]
                list(pool.map(self._read, batch))
                self._send(batch)
                for entry in batch:
                    self._note(entry, tally)
                self._progress.save()
                self._report(tally)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return tally

    def _owed(self) -> list[_PendingRun]:
        now = time.monotonic()
        return [_PendingRun(*each) for each in self._progress.owed.items() if self._recheck_at.get(each[0], now) <= now]

    def _new(self) -> list[_PendingRun]:
        """Listed from the newest back, since any run that could serve as a bookmark may have been deleted."""
        oldest_ns = self._progress.oldest_wanted_ns
        listed = (
            _PendingRun(run["id"], time_ns(run.get("created_at")) or oldest_ns, _without_result(run))
            for run in self._server.runs(agent_id=self._agent_id)
            if values.text(run.get("id"))
        )
        try:
            wanted = list(takewhile(lambda entry: entry.created_ns >= oldest_ns, listed))
        except UnreadableError as error:
            if error.status_code is not None and error.status_code >= 500:
                raise UnavailableError(f"{error} See its log.") from error
            fix = "Check --base-url and --agent. For Letta Code, use `otel-traj letta watch`."
            raise SetupError(f"{error} {fix}") from error
        return [entry for entry in reversed(wanted) if not self._progress.has_passed(entry.id)]

    def _read(self, entry: _PendingRun) -> None:
        run = entry.run
        try:
            run = run or self._server.run(entry.id)
            stored = Stored(run, self._server.steps(entry.id) if is_finished(run) else [])
            end_ns = time_ns(run.get("completed_at")) or entry.created_ns
            if not is_finished(run) or (not stored.is_settled and time.time_ns() - end_ns < _SETTLING_NS):
                entry.unfinished = True
                return
            stored.messages = self._server.messages(entry.id)
            record = self._record(entry, stored)
        # The key was good for the list, so a refusal is about this run.
        except (UnreadableError, BusyError, SetupError) as error:
            was_deleted = run is None and isinstance(error, UnreadableError) and error.status_code == 404
            entry.problem = None if was_deleted else str(error)
            return
        entry.unknown_types = record.unknown_types
        entry.spans = _spans_of(entry.id, record, content=self._content)

    def _record(self, entry: _PendingRun, stored: Stored) -> records.LettaRun:
        record = read_messages((message, None) for message in stored.messages)
        record.id = entry.id
        record.add_run(stored.run)
        step_ids = [step["id"] for step in stored.steps if values.text(step.get("id"))]
        record.add_steps(stored.steps, {step_id: self._server.step_metrics(step_id) for step_id in step_ids})
        record.agent_name = self._agent_name(record.agent_id) if record.agent_id else None
        record.start_ns = entry.created_ns
        # A cancelled run is dated at the request, and its last step may end later.
        dates = [stored.run.get("completed_at"), *(message.get("date") for message in stored.messages)]
        record.end_ns = max(entry.created_ns, *(time_ns(date) or 0 for date in dates))
        if not _is_sleeptime(stored.run):
            record.started_runs = self._started_by(record, stored.steps)
        return record

    def _started_by(self, record: records.LettaRun, steps: list[Json]) -> list[str]:
        """The server keeps no link to a sleeptime run, but the two share a trace."""
        traces = _traces(steps)
        started = []
        for entry in self._sleeptime_runs if traces else ():
            if record.start_ns <= entry.created_ns <= record.end_ns + 10**9:
                try:
                    started += [entry.id] if traces & _traces(self._server.steps(entry.id)) else []
                except UnreadableError:
                    continue  # The failure is reported when that run is read.
        return started

    def _send(self, entries: list[_PendingRun]) -> None:
        try:
            requests = _requests(span for entry in entries for span in entry.spans)
            rejection = Rejection.total(map(self._destination.send, requests))
        except (InvalidInputError, ReceiverError) as error:
            if len(entries) == 1:
                entries[0].problem = str(error)
                return
            for entry in entries:
                self._send([entry])
            if sum(bool(entry.spans) for entry in entries) > 1 and all(each.problem for each in entries if each.spans):
                raise
            return
        if rejection.lost and len(entries) == 1:
            entries[0].problem = f"{self._destination.name} rejected {rejection.lost} of its spans. {rejection.reason}"
        elif rejection.lost:
            # The answer does not say whose spans they were.
            for entry in entries:
                self._send([entry])

    def _note(self, entry: _PendingRun, tally: Tally) -> None:
        owed = entry.unfinished or entry.problem is not None
        self._progress.note(entry.id, entry.created_ns, owed=owed)
        self._recheck_at.pop(entry.id, None)
        if owed:
            # A crash leaves runs that never finish, so the older a run is, the less often it is asked for.
            age_s = (time.time_ns() - entry.created_ns) / 1e9
            self._recheck_at[entry.id] = time.monotonic() + min(age_s / 20, _LONGEST_RECHECK_S)
        if entry.problem is not None:
            tally.failed += 1
            self._warn(f"Skipped {entry.id}: {entry.problem}")
        elif entry.unfinished:
            tally.unfinished += 1
        elif entry.spans:
            tally.sent += 1
        for kind in sorted(entry.unknown_types):
            self._warn(f"Left out messages of the unknown type {kind!r}. Their runs have the gap unknown_message.")
        entry.run, entry.spans = None, []


def _spans_of(run_id: str, record: records.LettaRun, *, content: bool) -> list[ReadableSpan]:
    root, children = plan(record, "history", content=content)
    # The run's own span comes last, so that the service never sees a finished run without its steps.
    return [_span(run_id, planned, root, content) for planned in [*children, root]]


def _context(run_id: str, key: str) -> SpanContext:
    trace_id = hashlib.sha256(run_id.encode()).digest()[:16]
    span_id = hashlib.sha256(f"{run_id}\n{key}".encode()).digest()[:8]
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), is_remote=False)


def _span(run_id: str, planned: PlannedSpan, root: PlannedSpan, content: bool) -> ReadableSpan:
    attributes, status = planned.attributes, Status()
    if failure := planned.failure:
        attributes[names.ERROR_TYPE] = failure.type or "_OTHER"
        status = Status(StatusCode.ERROR, safe_message(failure.message) if content else None)
    elif planned.cancelled:
        attributes[names.CANCELLED] = True
    return ReadableSpan(
        planned.name,
        _context(run_id, planned.key),
        None if planned is root else _context(run_id, root.key),
        _RESOURCE,
        attributes,
        kind=planned.kind,
        status=status,
        start_time=planned.start_ns,
        end_time=planned.end_ns,
        instrumentation_scope=_SCOPE,
    )


def _is_sleeptime(run: Json) -> bool:
    return str(values.mapping(run.get("metadata")).get("run_type")).startswith("sleeptime")


def _traces(steps: list[Json]) -> set[str]:
    return {trace_id for step in steps if (trace_id := values.text(step.get("trace_id"))) and trace_id.strip("0")}


def _without_result(run: Json) -> Json:
    """The whole list is held in memory, and a background run carries a copy of its messages."""
    values.mapping(run.get("metadata")).pop("result", None)
    return run


def _requests(spans: Iterable[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
    request: list[ReadableSpan] = []
    total = 0
    for span in spans:
        total += (size := size_of(span.attributes or {}))
        if request and total > BATCH_LIMIT_BYTES:
            yield request
            request, total = [], size
        request.append(span)
    if request:
        yield request
