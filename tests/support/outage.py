from contextlib import contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict

from support.waiting import wait_for

# A backend holds this lock from before it is let in until pg_stat_activity shows it.
_CONNECTING = """
SELECT FROM pg_locks l JOIN pg_database d ON (l.classid, l.objid) = (d.tableoid, d.oid) WHERE datname = %s
"""
_END_ALL = "SELECT pg_terminate_backend(pid, %s) FROM pg_stat_activity WHERE datname = %s"


@contextmanager
def outage(postgres, database_url):
    """Within the block, the database has no connection and takes none."""
    name = conninfo_to_dict(database_url)["dbname"]
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        wait_for(lambda: not admin.execute(_CONNECTING, [name]).rowcount)
        # Signal all before waiting for any, or a client could fail on one connection and then succeed on the next.
        for wait_ms in (0, 60_000):
            admin.execute(_END_ALL, [wait_ms, name])
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
