"""Trajectories and assembly state in Postgres.

Start with `records/trajectories.py`, which reads and changes stored runs. `ingest/` stages spans and stores what
assembly makes of them, `erasure/` deletes, and `search/` and `stats/` answer questions. `db/` connects and migrates,
and `embedded/` runs a local Postgres. `histories.py` and `media.py` store repeated content once. Background jobs lease
their work through `queue.py`, and save results through `processing.py`, `judge.py` and `failures.py`.
"""
