"""A stored run as finished spans. Their ids follow from the run's, so sending it twice adds nothing."""

import hashlib

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from otel_traj.capture.recorder import safe_message
from otel_traj.dialects import names
from otel_traj.letta import records
from otel_traj.letta.spans import Planned, plan

_RESOURCE = Resource({"service.name": "letta"})
_SCOPE = InstrumentationScope(f"{names.SCOPE}.letta")


def spans_of(run_id: str, record: records.Run, *, content: bool) -> list[ReadableSpan]:
    root, children = plan(record, "history", content=content)
    # The run's own span comes last, so that the service never sees a finished run without its steps.
    return [_span(run_id, planned, root, content) for planned in [*children, root]]


def _context(run_id: str, key: str) -> SpanContext:
    trace_id = hashlib.sha256(run_id.encode()).digest()[:16]
    span_id = hashlib.sha256(f"{run_id}\n{key}".encode()).digest()[:8]
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), is_remote=False)


def _span(run_id: str, planned: Planned, root: Planned, content: bool) -> ReadableSpan:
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
