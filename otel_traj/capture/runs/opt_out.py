"""run(capture=False): a block in which we record nothing, and what other instrumentation records is marked."""

import sys
import weakref
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from otel_traj.capture.guard import Guard
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.scope import Block, Scope, scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes

# The provider that instrument() joined.
joined: trace.TracerProvider | None = None

_marking: weakref.WeakSet[object] = weakref.WeakSet()
# The SDK's releases differ in the name. If neither is imported, there is no logger provider.
_LOGS_MODULES = ("opentelemetry.logs", "opentelemetry._logs")


def unrecorded_block(attributes: Attributes, scope: Scope) -> Block:
    return Block(Recorder(_NoTracer(), joined=False, content=False), "", attributes, scope)


def opted_out_block(attributes: Attributes, scope: Scope) -> Block:
    for provider in (joined, trace.get_tracer_provider()):
        if isinstance(provider, TracerProvider) and provider not in _marking:
            _marking.add(provider)
            provider.add_span_processor(_Marker())
    with Guard("marking the log records of a run that opts out"):
        _mark_log_records()
    return unrecorded_block(attributes, scope._replace(opted_out=True))


def _mark_log_records() -> None:
    """Some instrumentation puts messages there. A processor that is added would run after the one that exports."""
    module = next(filter(None, map(sys.modules.get, _LOGS_MODULES)), None)
    processors: Any = module and getattr(module.get_logger_provider(), "_multi_log_record_processor", None)
    if processors is None or processors in _marking:
        return
    _marking.add(processors)
    emit = processors.on_emit

    def on_emit(log_record: Any) -> None:
        if scope_now().opted_out:
            with Guard("marking a log record"):
                log_record.log_record.attributes[names.CAPTURE] = False
        emit(log_record)

    processors.on_emit = on_emit


class _Marker(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if scope_now().opted_out:
            span.set_attribute(names.CAPTURE, False)


class _NoSpan(trace.NonRecordingSpan):
    def __init__(self, attributes: Attributes) -> None:
        super().__init__(trace.INVALID_SPAN_CONTEXT)
        # A search from inside the run still keeps to its agent.
        self.attributes = attributes


class _NoTracer:
    def start_span(self, name: str, context: object, kind: object, attributes: Any, /, **_: Any) -> trace.Span:
        return _NoSpan(attributes)
