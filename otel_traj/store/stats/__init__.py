"""Counts and aggregates over stored trajectories."""

from otel_traj.store.stats.figures import Stats
from otel_traj.store.stats.report import compute_stats

__all__ = ["Stats", "compute_stats"]
