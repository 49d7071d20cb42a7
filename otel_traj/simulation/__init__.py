"""Tries another model or prompt on recorded runs. Recorded results answer its tool calls, so no tool ever runs.

`recordings.py` reads a run as steps and tool results, and `cases.py` builds the requests to send. `tries.py` plays one
try of a case and judges it: start there. `asking.py` makes the model calls, within the caps on calls and cost, and
`report.py` runs all the tries and sums them up.
"""
