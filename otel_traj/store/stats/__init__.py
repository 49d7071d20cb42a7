"""Counts and aggregates over stored trajectories.

Start with `report.py`, which fills in the types of `figures.py`. `selection.py` chooses the runs, `columns.py` reads
them into arrays, and `slices.py` and `sequences.py` break them down. `overview.py`, with `periods.py`, computes the
overview page.
"""

from otel_traj.store.stats.figures import Stats
from otel_traj.store.stats.overview import compute_overview
from otel_traj.store.stats.report import compute_stats

__all__ = ["Stats", "compute_overview", "compute_stats"]
