"""Connections to Postgres, their timeouts, and the schema's migrations.

Start with `open_database` in `database.py`. It makes the pool in `connections.py` and runs `migrate.py`. `timeouts.py`
limits how long each statement may wait.
"""
