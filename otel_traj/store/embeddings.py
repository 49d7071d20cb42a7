"""Vectors of tasks and summaries, kept apart by model, and the nearest of them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import Connection, sql

from otel_traj.store.database import Database
from otel_traj.store.search_scope import Scope

Vector = Sequence[float]

MAX_WIDTH = 16_000  # What a halfvec can hold.

_COLUMNS = ("task", "summary")
_MAX_INDEXED_WIDTH = 4000  # pgvector's limit for an index on halfvec.
_MIN_EF_SEARCH, _MAX_EF_SEARCH = 100, 1000

_MATCHING = "otel_traj.embeddings e JOIN otel_traj.trajectories t ON t.key = e.trajectory_key"

_QUEUE_FOR_OTHERS = """
INSERT INTO otel_traj.reembedding_queue (model, trajectory_key)
SELECT model, %s FROM otel_traj.embedding_models WHERE model <> %s ORDER BY model
ON CONFLICT (model, trajectory_key) DO UPDATE SET due_at = now()
"""


@dataclass(frozen=True)
class Embedded:
    """One run as one model sees it."""

    model: str
    task: Vector | None
    summary: Vector


@dataclass(frozen=True)
class Probe:
    """A query as one model sees it."""

    model: str
    vector: Vector

    @property
    def is_indexed(self) -> bool:
        return len(self.vector) <= _MAX_INDEXED_WIDTH

    def parameters(self) -> dict[str, object]:
        return {"embedding_model": self.model, "vector": _literal(self.vector)}


@dataclass(frozen=True)
class Embeddings:
    database: Database

    def ensure_indexes(self, model: str, width: int) -> None:
        with self.database.autocommit() as connection:
            connection.execute(
                "INSERT INTO otel_traj.embedding_models (model) VALUES (%s) ON CONFLICT DO NOTHING", (model,)
            )
        if width > _MAX_INDEXED_WIDTH:
            return
        with self.database.transaction() as connection:
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('otel_traj.embeddings'))")
            for column in _COLUMNS:
                name = _index_name(model, column)
                # IF NOT EXISTS would lock the table even when there is nothing to do.
                if connection.execute("SELECT 1 WHERE to_regclass(%s) IS NULL", (f"otel_traj.{name}",)).fetchone():
                    connection.execute(
                        f"CREATE INDEX {name} ON otel_traj.embeddings USING hnsw "
                        f"(({column}::{self._schema}.halfvec({width})) {self._schema}.halfvec_cosine_ops) "
                        f"WHERE model = {sql.Literal(model).as_string(connection)}"
                    )

    def drop_indexes(self, connection: Connection, model: str) -> None:
        names = ", ".join(f"otel_traj.{_index_name(model, column)}" for column in _COLUMNS)
        connection.execute(f"DROP INDEX IF EXISTS {names}")

    def replace(self, connection: Connection, key: int, embedded: Embedded | None) -> None:
        """Drop the run's vectors, which describe an older summary, and keep these. Other models catch up later."""
        connection.execute("DELETE FROM otel_traj.embeddings WHERE trajectory_key = %s", (key,))
        if embedded:
            self.add(connection, key, embedded)
            connection.execute(_QUEUE_FOR_OTHERS, (key, embedded.model))

    def add(self, connection: Connection, key: int, embedded: Embedded) -> None:
        task = None if embedded.task is None else _literal(embedded.task)
        connection.execute(
            "INSERT INTO otel_traj.embeddings (trajectory_key, model, task, summary) VALUES (%s, %s, %s, %s) "
            "ON CONFLICT DO NOTHING",
            (key, embedded.model, task, _literal(embedded.summary)),
        )

    def distance(self, probe: Probe) -> str:
        """SQL for the cosine distance from the probe to the nearer vector of `otel_traj.embeddings e`."""
        return f"least({', '.join(self._distance(column, probe) for column in _COLUMNS)})"

    def nearest_exactly(self, connection: Connection, probe: Probe, scope: Scope, limit: int) -> set[int]:
        order = f"{self.distance(probe)}, t.outcome_score DESC NULLS LAST, t.created_at DESC"
        return self._nearest(connection, probe, scope, limit, order)

    def nearest_by_index(self, connection: Connection, probe: Probe, scope: Scope, limit: int) -> set[int]:
        """Approximate, and only good if the filters let a fair share of the store through. Needs a transaction."""
        connection.execute(
            "SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', %s, true),"
            " set_config('enable_sort', 'off', true)",
            (str(min(max(limit, _MIN_EF_SEARCH), _MAX_EF_SEARCH)),),
        )
        found = [self._nearest(connection, probe, scope, limit, self._distance(c, probe)) for c in _COLUMNS]
        connection.execute("SET LOCAL enable_sort TO DEFAULT")
        return set().union(*found)

    def _nearest(self, connection: Connection, probe: Probe, scope: Scope, limit: int, order: str) -> set[int]:
        where, parameters = scope.where()
        rows = connection.execute(
            f"SELECT t.key FROM {_MATCHING} WHERE e.model = %(embedding_model)s AND {where} "
            f"ORDER BY {order} LIMIT %(limit)s",
            parameters | probe.parameters() | {"limit": limit},
            prepare=False,  # A generic plan could not use one model's partial index.
        )
        return {row[0] for row in rows}

    def _distance(self, column: str, probe: Probe) -> str:
        halfvec = f"{self._schema}.halfvec({len(probe.vector)})"
        return f"e.{column}::{halfvec} OPERATOR({self._schema}.<=>) %(vector)s::{halfvec}"

    @property
    def _schema(self) -> str:
        return sql.Identifier(self.database.vector_schema).as_string()


def cosine(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1.0)


def _index_name(model: str, column: str) -> str:
    return f"embeddings_{column}_{hashlib.sha256(model.encode()).hexdigest()[:16]}"


def _literal(vector: Vector) -> str:
    return f"[{','.join([f'{value:.5g}' for value in vector])}]"
