"""Spans for our own provider, which samples everything and has no limits.

They skip the SDK's sampling, locking and cleaning of attributes, which were a quarter of what capture adds to a call.
Our attributes are valid as they are written, and one task at a time holds a span.
"""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from otel_traj.dialects import names

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_SCOPE = InstrumentationScope(names.SCOPE)
_UNSET = Status()


class SystemIds(RandomIdGenerator):
    """The SDK draws from `random`: that would shift a seeded program's numbers, and repeat ids after each seed."""

    def generate_span_id(self) -> int:
        return int.from_bytes(os.urandom(8)) or 1

    def generate_trace_id(self) -> int:
        return int.from_bytes(os.urandom(16)) or 1


class OwnTracer:
    def __init__(self, resource: Resource, processors: Sequence[SpanProcessor]) -> None:
        self.resource, self.processors = resource, processors
        self._ids = SystemIds()

    def start_span(
        self, name: str, context: Context | None, kind: SpanKind, attributes: Any, *, start_time: int | None
    ) -> trace.Span:
        parent = trace.get_current_span(context).get_span_context() if context else None
        trace_id = parent.trace_id if parent else self._ids.generate_trace_id()
        span = _Span(SpanContext(trace_id, self._ids.generate_span_id(), False, _SAMPLED))
        span.opening = self, name, parent, kind, start_time or time.time_ns()
        span.attributes = dict(attributes)
        return span


class _Span(trace.NonRecordingSpan):
    """Records what capture gives it: attributes and a status."""

    opening: tuple[OwnTracer, str, SpanContext | None, SpanKind, int]
    attributes: dict[str, Any]
    _status = _UNSET
    _ended = False

    def is_recording(self) -> bool:
        return not self._ended

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if not self._ended:
            self.attributes.update(attributes)

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._status = status if isinstance(status, Status) else Status(status, description)

    def end(self, end_time: int | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        tracer, name, parent, kind, start_time = self.opening
        finished = ReadableSpan(
            name,
            self.get_span_context(),
            parent,
            tracer.resource,
            self.attributes,
            kind=kind,
            status=self._status,
            start_time=start_time,
            end_time=end_time or time.time_ns(),
            instrumentation_scope=_SCOPE,
        )
        for processor in tracer.processors:
            processor.on_end(finished)
