"""Trajectories and assembly state in Postgres."""
