"""A run's labels, repeated on the spans inside it. Its own span ends last, and a killed or paused run has none."""

import itertools
import weakref

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from otel_traj.capture import limits
from otel_traj.capture.guard import Guard
from otel_traj.capture.scope import scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes

# Each label's name on the run's span, and on the others.
_NAMES = {
    names.AGENT_ID: names.RUN_AGENT_ID,
    names.CONVERSATION_ID: names.RUN_CONVERSATION_ID,
    **{name: name for name in (names.USER_ID, names.GROUP, names.TAGS, names.TASK, names.ATTRIBUTES)},
}
# Erasure goes by these. A sub-agent's count where the run has none.
_OWNERS = (names.USER_ID, names.RUN_NESTED_USER_ID, names.RUN_CONVERSATION_ID)
_SHORT_BYTES = 2**10
# It fits in the margin that a span's limit leaves.
_LIMIT_BYTES = 2**16
# What the application's own spans get: no content.
_NAMES_ONLY = (names.AGENT_ID, names.CONVERSATION_ID, names.USER_ID, names.GROUP, names.TAGS)

_labelled: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


class Labels:
    def __init__(self, of_run: Attributes, outer: "Labels | None") -> None:
        """`of_run` are the attributes of a run's span, and `outer` the labels of the run around it."""
        given = {name: of_run[own] for own, name in _NAMES.items() if own in of_run}
        if outer is not None:
            given = {name: given[name] for name in _OWNERS if name in given} | outer._all
            if (user_id := of_run.get(names.USER_ID)) and user_id != given[names.USER_ID]:
                given[names.RUN_NESTED_USER_ID] = user_id
        limits.fit(given, _LIMIT_BYTES)
        given.pop(names.ALTERED, None)
        self._all: Attributes = given
        self._short: Attributes = {
            name: value
            for name, value in given.items()
            if name in _OWNERS or limits.size_of({name: value}) <= _SHORT_BYTES
        }
        self._calls: itertools.count[int] = outer._calls if outer else itertools.count(1)

    def add_to(self, attributes: Attributes, *, is_call: bool) -> None:
        """Long labels go on calls 1, 2, 4, 8 and so on: a lost call does not lose them, and a long run pays little."""
        labels = self._all if is_call and next(self._calls).bit_count() == 1 else self._short
        if attributes.get(names.OPERATION) == "invoke_agent":
            # On a sub-agent's span the other names stand for its own labels.
            labels = {name: labels[name] for name in labels.keys() & {names.USER_ID, names.RUN_NESTED_USER_ID}}
        attributes.update(labels | attributes)


def label_other_spans(provider: trace.TracerProvider | None) -> None:
    """On a provider that we joined, a run's model calls may all be another instrumentation's."""
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = trace.get_tracer_provider()
    if isinstance(provider, TracerProvider) and provider not in _labelled:
        _labelled.add(provider)
        provider.add_span_processor(_Labeller())


class _Labeller(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = scope_now()
        if scope.labels is None or scope.outermost is None or not scope.outermost.recorder.joined:
            return
        with Guard("labelling a span"):
            # From the run's span, where they are redacted already.
            given = getattr(scope.outermost.span, "attributes", None) or {}
            is_ours = span.instrumentation_scope and span.instrumentation_scope.name == names.SCOPE
            if not is_ours and span.context.trace_id == scope.outermost.span.get_span_context().trace_id:
                labels = {_NAMES[name]: given[name] for name in _NAMES_ONLY if name in given}
                if nested := (getattr(scope.span, "attributes", None) or {}).get(names.RUN_NESTED_USER_ID):
                    labels[names.RUN_NESTED_USER_ID] = nested
                span.set_attributes({name: labels[name] for name in labels.keys() - (span.attributes or {}).keys()})
