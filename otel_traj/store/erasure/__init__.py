"""Deleting trajectories for good, staged spans included."""
