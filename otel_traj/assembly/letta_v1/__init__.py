"""Runs of Letta's V1 server, which observations call "hosted". Nothing else produces them, so do not extend this.

The server's spans, its records and its client may each report a part of one run. `resolve` turns those reports into
ordinary runs, calls and tool executions before the rest of assembly sees them. Use only the names listed here.
"""

from otel_traj.assembly.letta_v1.exchanges import join_keys, resolve
from otel_traj.assembly.letta_v1.facts import facts_about, gather, run_ids, without_runs

__all__ = ["facts_about", "gather", "join_keys", "resolve", "run_ids", "without_runs"]
