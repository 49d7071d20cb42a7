"""Trajectories out, as JSON Lines. docs/export.md explains the formats."""
