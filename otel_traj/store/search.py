"""The runs that may answer a query, by meaning or by words, with the evidence for each."""

from dataclasses import dataclass
from typing import Any

from psycopg import Connection

from otel_traj.document import Trajectory
from otel_traj.store.columns import read_record, record_columns
from otel_traj.store.database import Database
from otel_traj.store.embeddings import Embeddings, Probe
from otel_traj.store.filters import Filters
from otel_traj.store.search_scope import Scope
from otel_traj.store.search_words import TASK_WORDS, UNPROCESSED, WordMatches, find_words

# HNSW misses most neighbours under a narrow filter. So runs are compared one by one if the filters
# leave no more than this many, or no more than a twentieth of the store.
EXACT_SCAN_LIMIT = 20_000
_SPARE_CANDIDATES = 40

_POPULATION = """
SELECT (SELECT count(*) FROM (SELECT FROM otel_traj.trajectories t WHERE {where} LIMIT bound + 1) matching), bound
FROM (SELECT greatest(%(exact)s, reltuples / 20)::bigint AS bound
      FROM pg_class WHERE oid = 'otel_traj.trajectories'::regclass) store
"""

_EVIDENCE = f"""
SELECT t.key, extract(epoch FROM t.created_at)::float8, t.outcome_score, 1 - {{distance}},
    CASE WHEN e.model IS NULL THEN left(t.task, 2000) END,
    ARRAY(SELECT unnest(%(terms)s::text[]) INTERSECT SELECT unnest(
        tsvector_to_array(w.words) || CASE WHEN {UNPROCESSED} THEN tsvector_to_array({TASK_WORDS}) END))
FROM otel_traj.trajectories t
LEFT JOIN otel_traj.search_words w ON w.trajectory_key = t.key
LEFT JOIN otel_traj.embeddings e ON e.trajectory_key = t.key AND e.model = %(embedding_model)s
WHERE t.key = ANY(%(keys)s::bigint[])
"""


@dataclass
class Candidate:
    key: int
    created_s: float
    score: float | None
    # None if this model has not embedded the run. Only then is `task` given.
    cosine: float | None
    task: str | None
    terms: set[str]


@dataclass(frozen=True)
class Search:
    database: Database

    def candidates(
        self, query: str, probe: Probe | None, scope: Scope, limit: int
    ) -> tuple[list[Candidate], WordMatches]:
        wanted = limit + _SPARE_CANDIDATES
        embeddings = Embeddings(self.database)
        with self.database.transaction() as connection:
            connection.execute("SET LOCAL jit = off")  # Compiling takes longer than any of these queries.
            population, exact = _population(connection, scope)
            keys: set[int] = set()
            if probe and probe.is_indexed and not exact:
                keys = embeddings.nearest_by_index(connection, probe, scope, wanted)
            if probe and len(keys) < wanted:
                keys = embeddings.nearest_exactly(connection, probe, scope, wanted)
            words = find_words(connection, query, scope, population)
            rows = connection.execute(
                _EVIDENCE.format(distance=embeddings.distance(probe) if probe else "NULL::float8"),
                {"keys": list(keys | words.best(wanted) | words.with_all), "terms": list(words.postings)}
                | (probe.parameters() if probe else {"embedding_model": None}),
                prepare=False,
            ).fetchall()
        return [
            Candidate(key, created_s, score, cosine, task, {*terms, *words.held_by(key)})
            for key, created_s, score, cosine, task, terms in rows
        ], words

    def any_match(self, filters: Filters, *, without: str | None = None) -> bool:
        where, parameters = Scope(filters, without).where()
        return self._finds(f"SELECT 1 FROM otel_traj.trajectories t WHERE {where} LIMIT 1", parameters)

    def is_reembedding(self, model: str) -> bool:
        """Whether some runs have only another model's vectors."""
        query = "SELECT 1 FROM otel_traj.reembedding_queue WHERE model = %(model)s LIMIT 1"
        return self._finds(query, {"model": model})

    def _finds(self, query: str, parameters: dict[str, Any]) -> bool:
        with self.database.autocommit() as connection:
            return connection.execute(query, parameters, prepare=False).fetchone() is not None

    def records(self, keys: list[int], *, include_data: bool) -> dict[int, Trajectory]:
        query = (
            f"SELECT {record_columns(include_data=include_data)}, t.key FROM otel_traj.trajectories t "
            "WHERE t.key = ANY(%s::bigint[])"
        )
        with self.database.autocommit() as connection:
            return {row[-1]: read_record(row) for row in connection.execute(query, (keys,), prepare=False)}


def _population(connection: Connection, scope: Scope) -> tuple[int, bool]:
    """How many runs pass the filters, counting no further than needed, and whether to compare them all."""
    where, parameters = scope.where()
    [(count, bound)] = connection.execute(
        _POPULATION.format(where=where), parameters | {"exact": EXACT_SCAN_LIMIT}, prepare=False
    )
    return count, count <= bound
