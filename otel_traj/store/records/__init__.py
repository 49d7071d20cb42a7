"""Stored trajectories: their rows, filters and lists, and the ledger of their ids.

Start with `trajectories.py`, then `ledger.py`, whose locks order all writes to a run. `rows.py`, `columns.py`,
`context.py` and `calls.py` say how a document is stored. `filters.py`, `listing.py`, `prefixes.py` and
`conversations.py` find runs. `imports.py`, `uploads.py` and `sessions.py` add whole ones, `feedback.py` attaches
feedback, and `linking.py` joins runs into conversations.
"""
