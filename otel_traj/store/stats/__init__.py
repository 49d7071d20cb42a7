"""Counts and aggregates over stored trajectories."""

from otel_traj.store.stats.figures import Stats
from otel_traj.store.stats.overview import compute_overview
from otel_traj.store.stats.report import compute_stats

__all__ = ["Stats", "compute_overview", "compute_stats"]
