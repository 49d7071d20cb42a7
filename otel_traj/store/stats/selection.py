"""The runs that a request selects, on one snapshot, and the SQL that statistics and the overview share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import Connection
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format

from otel_traj.store.db.database import Database
from otel_traj.store.records.filters import MODEL_ALIASES, Filters

# Bounds the time and memory that a request takes.
MAX_RUNS_WITH_CALLS = 250_000

# Grouping by sort would write every row to disk. Compiling and parallel workers cost more than they save.
_SETTINGS = """
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0
"""

# The first condition spares a small store the walk.
_CALLS_AFTER = """
SELECT t.created_at FROM otel_traj.trajectories t
WHERE (SELECT max(key) - min(key) FROM otel_traj.trajectories) >= %(most)s AND {where}
ORDER BY t.created_at DESC OFFSET %(most)s LIMIT 1
"""

# Begins a query. `kinds` are the errors of one tool and pattern, and `examples` adds one from the newest run to each.
TOOL_ERRORS = """
WITH failures AS MATERIALIZED (
    SELECT c.tool, c.error_pattern, t.key, t.created_at FROM {tool_calls} AND c.failed
), kinds AS (
    SELECT tool, error_pattern, count(*) AS calls, count(DISTINCT key) AS runs,
        (array_agg(key ORDER BY created_at DESC, key DESC))[1] AS newest
    FROM failures GROUP BY tool, error_pattern
), examples AS NOT MATERIALIZED (
    SELECT *, (SELECT id FROM otel_traj.trajectories WHERE key = newest) AS example_id, (
        SELECT error FROM otel_traj.tool_calls c
        WHERE (trajectory_key, c.tool, c.error_pattern) = (newest, kinds.tool, kinds.error_pattern)
        ORDER BY position LIMIT 1
    ) AS example FROM kinds
)
"""


class _ArrayLoader(Loader):
    """Reads a float8[] that has one dimension and no nulls, without a Python object for each value."""

    format = Format.BINARY

    def load(self, data: Buffer) -> NDArray[np.float64]:
        return np.frombuffer(data, [("length", ">i4"), ("value", ">f8")], offset=20)["value"]


@dataclass(frozen=True)
class Selection:
    connection: Connection
    where: str
    parameters: dict[str, Any]
    # The model that each alias stands for.
    aliases: dict[str, str]
    # Set if there are too many runs to read the calls of all.
    calls_after: datetime | None

    def query(self, sql: str, **parameters: Any) -> list[Any]:
        """In `sql`, `{runs}`, `{model_calls}` and `{tool_calls}` stand for a FROM list and its WHERE clause.

        Runs are `t` and calls are `c`. A float8[] comes back as a NumPy array.
        """
        runs = f"otel_traj.trajectories t WHERE {self.where}"
        joined = f"c, {runs} AND t.key = c.trajectory_key"
        if self.calls_after:
            joined += " AND t.created_at > %(calls_after)s"
        sql = sql.format(runs=runs, **{name: f"otel_traj.{name} {joined}" for name in ("model_calls", "tool_calls")})
        parameters |= self.parameters | {"calls_after": self.calls_after}
        with self.connection.cursor() as cursor:
            cursor.adapters.register_loader(cursor.adapters.types["float8"].array_oid, _ArrayLoader)
            return cursor.execute(sql, parameters).fetchall()


@contextmanager
def select(database: Database, filters: Filters) -> Iterator[Selection]:
    where, parameters = filters.as_evidence().where()
    with database.transaction() as connection:
        connection.execute(_SETTINGS)
        aliases = {row[0]: row[1] for row in connection.execute(MODEL_ALIASES, parameters)}
        oldest = connection.execute(_CALLS_AFTER.format(where=where), parameters | {"most": MAX_RUNS_WITH_CALLS})
        yield Selection(connection, where, parameters, aliases, next((at for (at,) in oldest), None))
