"""Deleting trajectories for good, staged spans included.

Start with `deletion.py`, which chooses and deletes runs. It calls `staged.py` to rewrite the traces that held them.
"""
