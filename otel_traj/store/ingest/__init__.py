"""From staged observations to stored trajectories.

Read it in the order of the data. `staging.py` stores observations as they arrive, in the form that `packing.py` gives
them, and `trace_limits.py` takes over for a full trace. `rounds.py` later assembles the traces that are due, and
`revisions.py` writes the resulting runs.
"""
