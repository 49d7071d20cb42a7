"""Coding agents' sessions. Each reader turns a file into `events`, and `runs.py` turns those into trajectories."""
