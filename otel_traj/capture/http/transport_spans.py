"""http_spans=True: opentelemetry-instrumentation-httpx, confined to model calls and kept away from secrets."""

import importlib
import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.metrics import NoOpMeterProvider

from otel_traj.capture.guard import Guard
from otel_traj.capture.http.streams import span_being_sent
from otel_traj.dialects import names

_INSTRUMENTORS = {"httpx": "HTTPXClientInstrumentor", "httpx2": "HTTPX2ClientInstrumentor"}
_URL_ATTRIBUTES = ("http.url", "url.full")
_HEADER_PREFIXES = ("http.request.header.", "http.response.header.")

# The instrumentors that we turned on. Each is a singleton, which the application shares.
_ours: list[Any] = []


def turn_on(provider: trace.TracerProvider) -> None:
    for library, name in _INSTRUMENTORS.items():
        with Guard(f"turning on HTTP spans for {library}"):
            # Older releases have no instrumentor for httpx2.
            kind = getattr(importlib.import_module("opentelemetry.instrumentation.httpx"), name, None)
            if kind and importlib.util.find_spec(library) and not kind().is_instrumented_by_opentelemetry:
                _borrow(kind(), provider)


def turn_off() -> None:
    for instrumentor in list(_ours):
        with Guard("turning off HTTP spans"):
            _give_back(instrumentor)


def _borrow(instrumentor: Any, provider: trace.TracerProvider) -> None:
    def hand_over(**options: Any) -> Any:
        # The application would be told that it is on already, and get no spans.
        _give_back(instrumentor)
        return instrumentor.instrument(**options)

    instrumentor.instrument(tracer_provider=_Provider(provider), meter_provider=NoOpMeterProvider())
    instrumentor.instrument = hand_over
    _ours.append(instrumentor)


def _give_back(instrumentor: Any) -> None:
    _ours.remove(instrumentor)
    del instrumentor.instrument
    if instrumentor.is_instrumented_by_opentelemetry:
        instrumentor.uninstrument()


class _Provider:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def get_tracer(self, *args: Any, **kwargs: Any) -> "_Tracer":
        return _Tracer(self._provider.get_tracer(*args, **kwargs))


class _Tracer:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    @contextmanager
    def start_as_current_span(
        self, name: str, kind: trace.SpanKind, attributes: Mapping[str, Any], **_: Any
    ) -> Iterator[trace.Span]:
        # An invalid span also keeps `traceparent` out of the request.
        span: trace.Span = trace.INVALID_SPAN
        with Guard("starting an HTTP span"):
            if (parent := span_being_sent()) is not None:
                under = trace.set_span_in_context(parent, Context())
                span = self._tracer.start_span(name, under, kind, _without_secrets(attributes))
        # An exception's message may quote the URL or a header.
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield _FilteredSpan(span)
            except Exception as error:
                span.set_attribute(names.ERROR_TYPE, type(error).__qualname__)
                span.set_status(trace.StatusCode.ERROR)
                raise


class _FilteredSpan(trace.NonRecordingSpan):
    """The span as the instrumentation sees it."""

    def __init__(self, span: trace.Span) -> None:
        super().__init__(span.get_span_context())
        self._span = span

    def is_recording(self) -> bool:
        return self._span.is_recording()

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._span.set_attributes(_without_secrets(attributes))

    def set_status(self, status: trace.Status | trace.StatusCode, description: str | None = None) -> None:
        self._span.set_status(status, description)


def _without_secrets(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in attributes.items() if not key.startswith(_HEADER_PREFIXES)}
    for key in kept.keys() & _URL_ATTRIBUTES:
        url = urlsplit(kept[key])
        kept[key] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    return kept
