"""Trajectories from a tracer provider's spans, inside the application's own process."""

from otel_traj.processor.sinks import JsonlSink, Sink, StagingSink
from otel_traj.processor.span_processor import TrajectorySpanProcessor

__all__ = ["JsonlSink", "Sink", "StagingSink", "TrajectorySpanProcessor"]
