"""Vectors of tasks and summaries, with an HNSW index for each model, and the nearest of them to a query."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pgvector import HalfVector
from psycopg import Connection, sql

from otel_traj.store.db.database import Database
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj.store.records.filters import Scope

Vector = Sequence[float]

MAX_WIDTH = 16_000  # What a halfvec can hold.
MAX_INDEXED_WIDTH = 4000  # pgvector's limit for an index on halfvec.

# The index proposes at least this many runs, and their two vectors then decide.
_MIN_PROPOSED, _MAX_EF_SEARCH = 200, 1000

_NEAREST_EXACTLY = """
SELECT t.key FROM (
    SELECT e.trajectory_key, {distance} AS distance FROM otel_traj.embeddings e
    WHERE e.model = %(embedding_model)s AND e.trajectory_key = ANY({keys})
    ORDER BY distance FETCH FIRST %(limit)s ROWS WITH TIES
) nearest JOIN otel_traj.trajectories t ON t.key = trajectory_key
ORDER BY distance, t.outcome_score DESC NULLS LAST, t.created_at DESC LIMIT %(limit)s
"""

_NEAREST_BY_INDEX = """
SELECT t.key, {distance}, t.outcome_score
FROM otel_traj.embeddings e JOIN otel_traj.trajectories t ON t.key = e.trajectory_key
WHERE e.model = %(embedding_model)s AND {where} ORDER BY {blend_distance} LIMIT %(proposed)s
"""

_QUEUE_FOR_OTHERS = """
INSERT INTO otel_traj.reembedding_queue (model, trajectory_key)
SELECT model, %s FROM otel_traj.embedding_models WHERE model <> %s ORDER BY model
ON CONFLICT (model, trajectory_key) DO UPDATE SET due_at = now(), attempts = 0, holder = NULL
"""


@dataclass(frozen=True)
class Embedded:
    """One run as one model sees it."""

    model: str
    task: Vector | None
    summary: Vector
    # With this hash, later runs of the same task reuse its vector.
    task_hash: bytes | None = None


@dataclass(frozen=True)
class Probe:
    """A query as one model sees it."""

    model: str
    vector: Vector

    @property
    def is_indexed(self) -> bool:
        return len(self.vector) <= MAX_INDEXED_WIDTH

    def parameters(self) -> dict[str, object]:
        return {"embedding_model": self.model, "vector": HalfVector(list(self.vector))}


@dataclass(frozen=True)
class VectorIndexes:
    database: Database

    def ensure(self, model: str, width: int) -> None:
        """Register the model, and build its index unless that exists."""
        with self.database.autocommit() as connection:
            connection.execute(
                "INSERT INTO otel_traj.embedding_models (model) VALUES (%s) ON CONFLICT DO NOTHING", (model,)
            )
        if width > MAX_INDEXED_WIDTH:
            return
        with statement_timeout(math.inf), self.database.transaction() as connection:
            connection.execute("SET LOCAL statement_timeout = 0")
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('otel_traj.embeddings'))")
            # IF NOT EXISTS would lock the table even when there is nothing to do.
            [(missing,)] = connection.execute("SELECT to_regclass(%s) IS NULL", (f"otel_traj.{index_name(model)}",))
            if missing:
                connection.execute(
                    f"CREATE INDEX {index_name(model)} ON otel_traj.embeddings USING hnsw "
                    f"(({self.blend(width)}) {self.schema}.halfvec_cosine_ops) "
                    f"WHERE model = {sql.Literal(model).as_string(connection)}"
                )

    def blend(self, width: int, row: str = "") -> str:
        """SQL for the vector midway between task and summary. One index on it costs half as much as one on each."""
        unit, plus = f"{self.schema}.l2_normalize", f"OPERATOR({self.schema}.+)"
        task, summary = f"coalesce({row}task, {row}summary)", f"{row}summary"
        return f"({unit}({task}) {plus} {unit}({summary}))::{self.schema}.halfvec({width})"

    @property
    def schema(self) -> str:
        """The quoted name of pgvector's schema."""
        return sql.Identifier(self.database.vector_schema).as_string()


@dataclass(frozen=True)
class Embeddings:
    database: Database

    def replace(self, connection: Connection, key: int, embedded: Embedded | None) -> None:
        """Drop the run's vectors, which describe an older summary, and keep these. Other models catch up later."""
        connection.execute("DELETE FROM otel_traj.embeddings WHERE trajectory_key = %s", (key,))
        if embedded:
            self.add(connection, key, embedded)
            connection.execute(_QUEUE_FOR_OTHERS, (key, embedded.model))

    def add(self, connection: Connection, key: int, embedded: Embedded) -> None:
        task = None if embedded.task is None else HalfVector(list(embedded.task))
        connection.execute(
            "INSERT INTO otel_traj.embeddings (trajectory_key, model, task, summary, task_hash) "
            "VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            (key, embedded.model, task, HalfVector(list(embedded.summary)), embedded.task_hash),
        )

    def of_task(self, model: str, task_hash: bytes) -> Vector | None:
        """The vector that a stored run of this task has. Nothing else keeps it, so it goes with the last such run."""
        query = "SELECT task::real[] FROM otel_traj.embeddings WHERE task_hash = %s AND model = %s LIMIT 1"
        with self.database.autocommit() as connection:
            row = connection.execute(query, (task_hash, model), binary=True).fetchone()
        return row[0] if row else None

    def distance(self, probe: Probe) -> str:
        """SQL for the cosine distance from the probe to the nearer vector of `otel_traj.embeddings e`."""
        return f"least({self._distance('e.task', probe)}, {self._distance('e.summary', probe)})"

    def nearest_exactly(self, connection: Connection, probe: Probe, scope: Scope, limit: int) -> set[int]:
        keys, parameters = scope.keys()
        rows = connection.execute(
            _NEAREST_EXACTLY.format(distance=self.distance(probe), keys=keys),
            parameters | probe.parameters() | {"limit": limit},
        )
        return {row[0] for row in rows}

    def nearest_by_index(self, connection: Connection, probe: Probe, scope: Scope, limit: int) -> set[int]:
        """The nearest runs by the HNSW index, which is only good if the filters pass many runs. Needs a transaction."""
        proposed, (where, parameters) = max(_MIN_PROPOSED, 2 * limit), scope.where()
        connection.execute(
            "SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', %s, true),"
            " set_config('enable_sort', 'off', true)",
            (str(min(proposed, _MAX_EF_SEARCH)),),
        )
        blend_distance = self._distance(VectorIndexes(self.database).blend(len(probe.vector), "e."), probe)
        rows = connection.execute(
            _NEAREST_BY_INDEX.format(distance=self.distance(probe), where=where, blend_distance=blend_distance),
            parameters | probe.parameters() | {"proposed": proposed},
        ).fetchall()
        connection.execute("SET LOCAL enable_sort TO DEFAULT")
        rows.sort(key=lambda row: (row[1], 1 if row[2] is None else -row[2], -row[0]))
        return {row[0] for row in rows[:limit]}

    def _distance(self, vector: str, probe: Probe) -> str:
        return f"{vector} OPERATOR({self._schema}.<=>) %(vector)s::{self._schema}.halfvec({len(probe.vector)})"

    @property
    def _schema(self) -> str:
        return VectorIndexes(self.database).schema


def hash_task(organization_id: str, task: str) -> bytes:
    return hashlib.sha256(f"{organization_id}\0{task}".encode()).digest()[:16]


def index_name(model: str) -> str:
    return f"embeddings_blend_{hashlib.sha256(model.encode()).hexdigest()[:16]}"


def cosine(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1.0)
