"""Coding agents' sessions. Each reader turns a file into `events`, and `runs.py` turns those into trajectories.

Start with `events.py`, then a short reader such as `pi.py`, then `runs.py`. Each reader is named after its agent, and
has `detect` and `read`. `sub_agents.py` places a sub-agent's work in the run during which it began.
"""
