"""Observations in, trajectories out. Pure, and free of any vendor's name but in `letta_v1/`."""

from otel_traj.assembly.groups import by_trace, connected
from otel_traj.assembly.runs import join_keys
from otel_traj.assembly.trajectories import Assembled, Assembly, assemble

__all__ = ["Assembled", "Assembly", "assemble", "by_trace", "connected", "join_keys"]
