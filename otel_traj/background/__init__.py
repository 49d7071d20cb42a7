"""One worker loop, and the jobs that it runs."""

from otel_traj.background.processor import Processor

__all__ = ["Processor"]
