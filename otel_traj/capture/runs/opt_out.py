"""run(capture=False): a block in which we record nothing, and what other instrumentation records is marked."""

import importlib
import weakref
from importlib.util import find_spec
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor

from otel_traj.capture.guard import logger
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.scope import Block, Scope, scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes

# The provider that instrument() joined.
joined: trace.TracerProvider | None = None

_marking: weakref.WeakSet[object] = weakref.WeakSet()
# The API's releases differ in this name.
_LOGS_API = "opentelemetry.logs" if find_spec("opentelemetry.logs") else "opentelemetry._logs"
_EXPORTS_NO_SPANS = (type(None), trace.ProxyTracerProvider, trace.NoOpTracerProvider)


def unrecorded_block(attributes: Attributes, scope: Scope) -> Block:
    return Block(Recorder(_NoTracer(), joined=False, content=False), "", attributes, scope)


def opted_out_block(attributes: Attributes, scope: Scope) -> Block:
    """What cannot be marked is reported as an error. Our own capture stays off in the block regardless."""
    for records, mark in (("spans", _mark_spans), ("log records", _mark_log_records)):
        try:
            mark()
        except Exception as error:
            _report_unmarked(records, error)
    return unrecorded_block(attributes, scope._replace(opted_out=True))


def _report_unmarked(records: str, error: Exception) -> None:
    """Every time and as an error, unlike other faults: each occasion may leak what a user asked us not to keep."""
    logger.error(
        "run(capture=False) cannot mark the %s of other instrumentation, so their content may be stored (%r). "
        "Turn that instrumentation's content off, or use the opentelemetry-sdk version that otel-traj requires.",
        records,
        error,
    )


def _mark_spans() -> None:
    provider: Any
    for provider in (joined, trace.get_tracer_provider()):
        if not isinstance(provider, _EXPORTS_NO_SPANS) and provider not in _marking:
            provider.add_span_processor(_Marker())
            _marking.add(provider)


def _mark_log_records() -> None:
    """Some instrumentation puts messages in log records. An added processor would run after the one that exports."""
    api = importlib.import_module(_LOGS_API)
    provider = api.get_logger_provider()
    # The API's own providers export nothing.
    if provider in _marking or type(provider).__module__.startswith(api.__name__):
        return
    processors = provider._multi_log_record_processor
    emit = processors.on_emit

    def on_emit(log_record: Any) -> None:
        if scope_now().opted_out:
            try:
                log_record.log_record.attributes[names.CAPTURE] = False
            except Exception as error:
                _report_unmarked("log records", error)
        emit(log_record)

    processors.on_emit = on_emit
    _marking.add(provider)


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
