"""Counts of what this process has received, from which `doctor` explains missing runs. Memory use is bounded."""

import logging
import os
import socket
import threading
from collections import OrderedDict, defaultdict, deque
from copy import deepcopy
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import Struct, field

from otel_traj.dialects import diagnosis
from otel_traj.dialects.reading import read_batch
from otel_traj.observation import CallDetail, ModelCall, Observation
from otel_traj.otlp import Batch, Signal
from otel_traj_collector.monitoring.counts import Counts

logger = logging.getLogger(__name__)

WITHOUT_CONTENT = "calls_without_content"
REMEMBERED_SPANS = 10_000

_MAX_REASON_CHARACTERS = 300

SpanKey = tuple[str, str]  # An organisation and a span id.
_Value = TypeVar("_Value")


class Tally(Struct):
    """How many, when the last came, and for what was not kept, the last reason."""

    count: int = 0
    last_at: datetime | None = None
    last_reason: str | None = None

    def add(self, count: int, reason: str | None = None) -> None:
        if count:
            self.count += count
            self.last_at = datetime.now(UTC)
            self.last_reason = reason and reason[:_MAX_REASON_CHARACTERS]

    def include(self, other: "Tally") -> None:
        self.count += other.count
        if other.last_at and (not self.last_at or other.last_at > self.last_at):
            self.last_at, self.last_reason = other.last_at, other.last_reason


class SignalCounts(Struct):
    """`requests` were accepted and `refused` ones were not. The others count spans or log records."""

    requests: Tally = field(default_factory=Tally)
    refused: Tally = field(default_factory=Tally)
    records: Tally = field(default_factory=Tally)
    unusable: Tally = field(default_factory=Tally)
    late: Tally = field(default_factory=Tally)
    over_limit: Tally = field(default_factory=Tally)


class Received(Struct):
    """One service's counts for one organisation. The signal `unknown` has the requests sent to a wrong path."""

    process: str
    since: datetime
    signals: dict[str, SignalCounts] = field(default_factory=dict)
    dialects: dict[str, dict[str, Tally]] = field(default_factory=dict)

    def counts(self) -> dict[tuple[str, str], int]:
        return {(name, kind): tally.count for name, kinds in self.dialects.items() for kind, tally in kinds.items()}

    def include(self, other: "Received") -> None:
        for signal, counts in other.signals.items():
            own = self.signals.setdefault(signal, SignalCounts())
            for name in SignalCounts.__struct_fields__:
                getattr(own, name).include(getattr(counts, name))
        for dialect, kinds in other.dialects.items():
            for kind, tally in kinds.items():
                self.dialects.setdefault(dialect, {}).setdefault(kind, Tally()).include(tally)
        self.since = min(self.since, other.since)


class Arrivals:
    def __init__(self, pid: int | None = None) -> None:
        """`pid` is the process that stands for the service, if that is not this one."""
        self.counts = Counts()
        self._lock = threading.Lock()
        process, since = f"{socket.gethostname()}:{pid or os.getpid()}", datetime.now(UTC)
        self._received: dict[str, Received] = defaultdict(lambda: Received(process, since))
        # A call's content may come in log records, before its span or after it, and to another process.
        self._awaiting_content: OrderedDict[SpanKey, str] = OrderedDict()
        self._content_in_logs: OrderedDict[SpanKey, None] = OrderedDict()
        # The organisations that have sent a call, and the advice that each of the others was given in the log.
        self._with_calls: set[str] = set()
        self._advised: set[tuple[str, str]] = set()
        self._newly_logged: deque[SpanKey] = deque(maxlen=REMEMBERED_SPANS)

    def of(self, organization_id: str) -> Received:
        with self._lock:
            return deepcopy(self._received[organization_id])

    def of_all(self) -> dict[str, Received]:
        with self._lock:
            return deepcopy(dict(self._received))

    def exchange_logged(self, elsewhere: list[SpanKey]) -> list[SpanKey]:
        """Takes the spans whose content other processes got in log records. Returns this one's new such spans."""
        with self._lock:
            for key in elsewhere:
                self._note_logged(key)
            here = list(self._newly_logged)
            self._newly_logged.clear()
            return here

    def refuse(self, organization_id: str, signal: str, reason: str) -> None:
        with self._lock:
            self._received[organization_id].signals.setdefault(signal, SignalCounts()).refused.add(1, reason)

    def add(
        self,
        organization_id: str,
        signal: Signal,
        batch: Batch,
        read: list[Observation],
        late: int,
        over_limit: int = 0,
    ) -> None:
        self.counts.add("received", signal, amount=len(batch.spans) + len(batch.logs) + batch.rejected)
        for reason, count in (("unusable", batch.rejected), ("late", late), ("over_limit", over_limit)):
            self.counts.add("discarded", signal, reason, amount=count)
        bare_calls = _dialects_of_bare_calls(batch, read)
        logged = [o.span_id for o in read if isinstance(o, CallDetail) and (o.input or o.output)]
        with self._lock:
            received = self._received[organization_id]
            counts = received.signals.setdefault(signal, SignalCounts())
            counts.requests.add(1)
            counts.records.add(len(batch.spans) + len(batch.logs))
            counts.unusable.add(batch.rejected, batch.rejection)
            counts.late.add(late)
            counts.over_limit.add(over_limit)
            for (dialect, kind), count in batch.counts.items():
                received.dialects.setdefault(dialect, {}).setdefault(kind, Tally()).add(count)
            for span_id, dialect in bare_calls:
                if (organization_id, span_id) in self._content_in_logs:
                    _count_as_whole(received.dialects[dialect])
                else:
                    _remember(self._awaiting_content, (organization_id, span_id), dialect)
            for span_id in logged:
                self._newly_logged.append((organization_id, span_id))
                self._note_logged((organization_id, span_id))
            if organization_id not in self._with_calls:
                self._warn_of_no_calls(organization_id, received.counts())

    def _warn_of_no_calls(self, organization_id: str, counts: diagnosis.Counts) -> None:
        # A coding agent reports its prompt a moment before its first call.
        if diagnosis.has_calls(counts) or any(kind.startswith("prompts") for _, kind in counts):
            self._with_calls.add(organization_id)
        elif (
            any(counts.values()) and (key := (organization_id, diagnosis.how_to_get_calls(counts))) not in self._advised
        ):
            self._advised.add(key)
            seen = diagnosis.what_was_seen(counts)
            logger.warning("Telemetry arrives, but no model call so far, and so no run. Seen %s. %s", seen, key[1])

    def _note_logged(self, key: SpanKey) -> None:
        _remember(self._content_in_logs, key, None)
        if waiting := self._awaiting_content.pop(key, None):
            _count_as_whole(self._received[key[0]].dialects[waiting])


def _dialects_of_bare_calls(batch: Batch, read: list[Observation]) -> list[tuple[str, str]]:
    """The span id and the dialect of each call that came without content."""
    if not (dialects := _lacking_content(batch)):
        return []
    bare = [o.span_id for o in read if isinstance(o, ModelCall) and not (o.input or o.output or o.error)]
    if len(dialects) == 1:
        return [(span_id, dialects[0]) for span_id in bare]
    wanted = set(bare)
    singles = [Batch([span]) for span in batch.spans if span.span_id in wanted]
    for single in singles:
        read_batch(single)
    return [(single.spans[0].span_id, dialect) for single in singles for dialect in _lacking_content(single)]


def _lacking_content(batch: Batch) -> list[str]:
    return [dialect for dialect, kind in batch.counts if kind == WITHOUT_CONTENT]


def _count_as_whole(kinds: dict[str, Tally]) -> None:
    kinds[WITHOUT_CONTENT].count -= 1
    kinds.setdefault("calls", Tally()).add(1)


def _remember(recent: OrderedDict[SpanKey, _Value], key: SpanKey, value: _Value) -> None:
    recent[key] = value
    if len(recent) > REMEMBERED_SPANS:
        recent.popitem(last=False)
