"""Trajectories from a tracer provider's spans, inside the application's own process."""

from otel_traj.span_processor.processor import TrajectorySpanProcessor
from otel_traj.span_processor.sinks import JsonlSink, Sink, StagingSink

__all__ = ["JsonlSink", "Sink", "StagingSink", "TrajectorySpanProcessor"]
