"""run(capture=False): a block in which we record nothing, and other instrumentation's spans are marked as opted out."""

import weakref
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from otel_traj.capture.block import Block
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.scope import Scope, scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes

# The provider that instrument() joined.
joined: trace.TracerProvider | None = None

_marking: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


def unrecorded_block(attributes: Attributes, scope: Scope) -> Block:
    for provider in (joined, trace.get_tracer_provider()):
        if isinstance(provider, TracerProvider) and provider not in _marking:
            _marking.add(provider)
            provider.add_span_processor(_Marker())
    return Block(Recorder(_NoTracer(), joined=False, content=False), "", attributes, scope._replace(opted_out=True))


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
