"""Spans and log records as every reader of OTLP gives them. Ids are lower-case hex, and all text is valid Unicode."""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct, field

Signal = Literal["traces", "logs", "metrics"]

MAX_TIME_NS = 2**63 - 1
BAD_IDS = "A span needs a trace id of 16 bytes and a span id of 8, neither all zero."


class Event(Struct):
    name: str
    time_ns: int
    attributes: dict[str, Any]


class Span(Struct, kw_only=True):
    trace_id: str
    span_id: str
    parent_id: str | None
    parent_is_remote: bool
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    events: list[Event]
    failed: bool
    status_message: str
    dropped_attributes: bool
    scope: str
    resource: dict[str, Any]
    # OTLP's SpanKind. Exporters set it, and the readers leave it at 0.
    kind: int = 0


class LogRecord(Struct, kw_only=True):
    """A log record that is an event. Its ids are empty if it was made outside any span."""

    trace_id: str
    span_id: str
    name: str
    time_ns: int
    body: Any
    attributes: dict[str, Any]
    scope: str
    resource: dict[str, Any]


class Batch(Struct):
    """What one request held. `rejection` is the reason for the first of the `rejected` spans or records."""

    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    # By dialect and kind of observation. The dialects fill it in as they read the batch.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    rejected: int = 0
    rejection: str | None = None
    # The span ids of the earlier calls that its spans refer to, and that were not found.
    missing_bases: list[str] = field(default_factory=list)

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.rejection = self.rejection or reason
