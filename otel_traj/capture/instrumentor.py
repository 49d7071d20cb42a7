"""The entry point that `opentelemetry-instrument` loads."""

from collections.abc import Collection
from typing import Any

from opentelemetry import trace
from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from otel_traj.capture import settings
from otel_traj.capture.lifecycle import instrument, uninstrument


class TrajectoryInstrumentor(BaseInstrumentor):
    """Waits to be asked: merely installing otel-traj must not send prompts to the application's backend."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **options: Any) -> None:
        self._joined = settings.is_asked_for()
        if self._joined:
            instrument(tracer_provider=options.get("tracer_provider") or trace.get_tracer_provider())
        elif settings.is_under_run_command():
            # The sitecustomize of opentelemetry-instrument hides ours.
            instrument()

    def _uninstrument(self, **options: Any) -> None:
        if self._joined:
            uninstrument()
