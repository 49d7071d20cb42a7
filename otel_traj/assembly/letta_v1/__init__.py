"""Runs that an agent server performs and names, which several routes may each report in part.

Their scattered facts become ordinary runs, calls and tool executions before the rest of assembly sees them.
"""

from otel_traj.assembly.letta_v1.exchanges import hosted_keys, resolve
from otel_traj.assembly.letta_v1.facts import without_runs

__all__ = ["hosted_keys", "resolve", "without_runs"]
