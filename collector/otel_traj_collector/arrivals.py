"""What this process has received, for whoever asks why nothing shows up. Its size does not grow with the traffic."""

import os
import socket
import threading
from collections import OrderedDict, defaultdict
from copy import deepcopy
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import Struct, field

from otel_traj.dialects.reading import read_batch
from otel_traj.observation import CallDetail, ModelCall, Observation
from otel_traj.otlp import Batch, Signal

WITHOUT_CONTENT = "calls_without_content"

_REMEMBERED_SPANS = 10_000
_MAX_REASON_CHARACTERS = 300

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


class SignalCounts(Struct):
    """`requests` were accepted and `refused` ones were not. The others count spans or log records."""

    requests: Tally = field(default_factory=Tally)
    refused: Tally = field(default_factory=Tally)
    records: Tally = field(default_factory=Tally)
    unusable: Tally = field(default_factory=Tally)
    late: Tally = field(default_factory=Tally)


class Received(Struct):
    """One process's counts for one organisation. The signal `unknown` has the requests sent to a wrong path."""

    process: str
    since: datetime
    signals: dict[str, SignalCounts] = field(default_factory=dict)
    dialects: dict[str, dict[str, Tally]] = field(default_factory=dict)


class Arrivals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        process, since = f"{socket.gethostname()}:{os.getpid()}", datetime.now(UTC)
        self._received: dict[str, Received] = defaultdict(lambda: Received(process, since))
        # A call's content may come in log records, before its span or after it. Keys are organisation and span id.
        self._awaiting_content: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._content_in_logs: OrderedDict[tuple[str, str], None] = OrderedDict()

    def of(self, organization_id: str) -> Received:
        with self._lock:
            return deepcopy(self._received[organization_id])

    def refuse(self, organization_id: str, signal: str, reason: str) -> None:
        with self._lock:
            self._received[organization_id].signals.setdefault(signal, SignalCounts()).refused.add(1, reason)

    def add(self, organization_id: str, signal: Signal, batch: Batch, read: list[Observation], late: int) -> None:
        bare_calls = _dialects_of_bare_calls(batch, read)
        logged = [o.span_id for o in read if isinstance(o, CallDetail) and (o.input or o.output)]
        with self._lock:
            received = self._received[organization_id]
            counts = received.signals.setdefault(signal, SignalCounts())
            counts.requests.add(1)
            counts.records.add(len(batch.spans) + len(batch.logs))
            counts.unusable.add(batch.rejected, batch.rejection)
            counts.late.add(late)
            for (dialect, kind), count in batch.counts.items():
                received.dialects.setdefault(dialect, {}).setdefault(kind, Tally()).add(count)
            for span_id, dialect in bare_calls:
                if (organization_id, span_id) in self._content_in_logs:
                    _count_as_whole(received.dialects[dialect])
                else:
                    _remember(self._awaiting_content, (organization_id, span_id), dialect)
            for span_id in logged:
                _remember(self._content_in_logs, (organization_id, span_id), None)
                if waiting := self._awaiting_content.pop((organization_id, span_id), None):
                    _count_as_whole(received.dialects[waiting])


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


def _remember(recent: OrderedDict[tuple[str, str], _Value], key: tuple[str, str], value: _Value) -> None:
    recent[key] = value
    if len(recent) > _REMEMBERED_SPANS:
        recent.popitem(last=False)
