"""The runs that may answer a query, by meaning or by words, with the evidence for each."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from psycopg import Connection

from otel_traj.document import Trajectory
from otel_traj.store.db.database import Database
from otel_traj.store.db.timeouts import in_background
from otel_traj.store.records.filters import Filters, Scope
from otel_traj.store.records.rows import read_listed, record_columns
from otel_traj.store.search.vectors import Embeddings, Probe
from otel_traj.store.search.words import (
    MAX_POSTINGS,
    TASK_WORDS,
    UNPROCESSED,
    WordMatches,
    WordShares,
    find_words,
    holding,
    holding_all,
    quoted,
)

# HNSW misses most neighbours under a narrow filter. So runs are compared one by one if the filters
# leave no more than this many, or no more than a twentieth of the store.
EXACT_SCAN_LIMIT = 20_000
_SPARE_CANDIDATES = 40

_MAX_WIDE_FILTERS, _WIDE_FOR_S = 256, 60

_POPULATION = """
SELECT cardinality(keys), CASE WHEN cardinality(keys) <= bound THEN keys::text END
FROM (SELECT greatest(%(exact)s, reltuples / 20)::bigint AS bound
      FROM pg_class WHERE oid = 'otel_traj.trajectories'::regclass) store,
    LATERAL (SELECT ARRAY(SELECT t.key FROM otel_traj.trajectories t WHERE {where} LIMIT bound + 1) OFFSET 0)
        found (keys)
"""

_EVIDENCE = f"""
SELECT t.key, t.id, coalesce(octet_length(t.task), 0), extract(epoch FROM t.created_at)::float8, t.outcome_score,
    1 - {{distance}}, CASE WHEN e.model IS NULL THEN left(t.task, 2000) END, ARRAY[{{holds}}]::boolean[]
FROM otel_traj.trajectories t
LEFT JOIN otel_traj.search_words w ON w.trajectory_key = t.key
LEFT JOIN otel_traj.embeddings e ON e.trajectory_key = t.key AND e.model = %(embedding_model)s,
LATERAL (SELECT coalesce(w.words, '') || CASE WHEN {UNPROCESSED} THEN coalesce({TASK_WORDS}, '') ELSE '' END OFFSET 0)
    words (held)
WHERE t.key = ANY(%(keys)s::bigint[])
"""


@dataclass
class Candidate:
    key: int
    id: str
    task_bytes: int
    created_s: float
    score: float | None
    # None if this model has not embedded the run. Only then is `task` given.
    cosine: float | None
    task: str | None
    terms: set[str]


@dataclass(frozen=True)
class Lookup:
    """The part of a search that needs no vector, and so goes on while the query is embedded and compared."""

    by_meaning: bool
    # How many runs are in scope, and the scope itself, which lists its runs if they are few enough to compare all.
    survey: Future[tuple[int, Scope]]
    words: Future[WordMatches]


@dataclass(frozen=True)
class SearchStore:
    database: Database
    _shares: WordShares = field(default_factory=WordShares)
    # A cache of the filters that leave too many runs for an exact scan: when the entry expires, and the count.
    _wide: dict[Filters, tuple[float, int]] = field(default_factory=dict)

    def look_up(self, query: str, scope: Scope, *, by_meaning: bool) -> Lookup:
        def words() -> WordMatches:
            population, surveyed = survey.result()
            with self._transaction() as connection:
                return find_words(connection, query, surveyed, population, self._shares if by_meaning else None)

        survey = in_background(self._survey, scope)
        return Lookup(by_meaning, survey, in_background(words))

    def candidates(
        self, query: str, probe: Probe | None, scope: Scope, limit: int, lookup: Lookup | None = None
    ) -> tuple[list[Candidate], WordMatches]:
        if not lookup or (lookup.by_meaning and not probe):
            lookup = self.look_up(query, scope, by_meaning=probe is not None)
        wanted = limit + _SPARE_CANDIDATES
        # No connection is held while waiting for the lookup, which may itself be waiting for one.
        _, scope = lookup.survey.result()
        nearest = in_background(self._nearest, probe, scope, wanted)
        words = lookup.words.result()
        keys, found = words.best(wanted) | words.with_all, []
        if len(words.with_all) >= MAX_POSTINGS and wanted > MAX_POSTINGS:
            with self._transaction() as connection:
                keys |= holding_all(connection, list(words.postings), scope, wanted)
        if not nearest.done():
            found = self._evidence(keys, probe, words)
        found += self._evidence((keys | nearest.result()) - {candidate.key for candidate in found}, probe, words)
        return found, words

    def _nearest(self, probe: Probe | None, scope: Scope, wanted: int) -> set[int]:
        keys: set[int] = set()
        if probe:
            embeddings = Embeddings(self.database)
            with self._transaction() as connection:
                if probe.is_indexed and scope.listed is None:
                    keys = embeddings.nearest_by_index(connection, probe, scope, wanted)
                if len(keys) < wanted:
                    keys = embeddings.nearest_exactly(connection, probe, scope, wanted)
        return keys

    def _evidence(self, keys: set[int], probe: Probe | None, words: WordMatches) -> list[Candidate]:
        if not keys:
            return []
        holds, parameters = holding("held", list(map(quoted, words.postings)))
        distance = Embeddings(self.database).distance(probe) if probe else "NULL::float8"
        parameters |= probe.parameters() if probe else {"embedding_model": None}
        query = _EVIDENCE.format(distance=distance, holds=", ".join(holds))
        with self.database.autocommit() as connection:
            rows = connection.execute(query, parameters | {"keys": _array(keys)}).fetchall()
        found = []
        for key, id_, task_bytes, created_s, score, cosine, task, held in rows:
            terms = {*compress(words.postings, held), *words.held_by(key)}
            found.append(Candidate(key, id_, task_bytes, created_s, score, cosine, task, terms))
        return found

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.database.transaction() as connection:
            # Compiling takes longer than any of these queries. And under a LIMIT the planner bets on meeting matches
            # early in a table scan, and loses on every rare word.
            connection.execute("SET LOCAL jit = off; SET LOCAL enable_seqscan = off")
            yield connection

    def _survey(self, scope: Scope) -> tuple[int, Scope]:
        """How many runs are in scope, counted only as far as the limit for an exact scan."""
        until, count = self._wide.get(scope.filters, (0.0, 0))
        if time.monotonic() < until:
            return count, scope
        where, parameters = scope.where()
        query = _POPULATION.format(where=where)
        with self._transaction() as connection:
            [(count, listed)] = connection.execute(query, parameters | {"exact": EXACT_SCAN_LIMIT})
        if listed is not None:
            return count, replace(scope, listed=listed)
        if len(self._wide) >= _MAX_WIDE_FILTERS:
            self._wide.clear()
        self._wide[scope.filters] = time.monotonic() + _WIDE_FOR_S, count
        return count, scope

    def terms_by_word(self, query: str) -> dict[str, set[str]]:
        """The stems of each word of the query. One that is too common to search for has none."""
        stems = "SELECT word, tsvector_to_array(otel_traj.words(word)) FROM unnest(%s::text[]) AS word"
        with self.database.autocommit() as connection:
            return {word: set(terms) for word, terms in connection.execute(stems, (query.split(),))}

    def any_match(self, filters: Filters, *, without: str | None = None) -> bool:
        where, parameters = Scope(filters, without).where()
        return self._finds(f"SELECT 1 FROM otel_traj.trajectories t WHERE {where} LIMIT 1", parameters)

    def is_reembedding(self, model: str) -> bool:
        """Whether some runs have only another model's vectors."""
        query = "SELECT 1 FROM otel_traj.reembedding_queue WHERE model = %(model)s LIMIT 1"
        return self._finds(query, {"model": model})

    def _finds(self, query: str, parameters: dict[str, Any]) -> bool:
        with self.database.autocommit() as connection:
            return connection.execute(query, parameters).fetchone() is not None

    def records(self, keys: list[int], *, include_data: bool | None) -> dict[int, Trajectory]:
        columns = record_columns(include_data=include_data)
        query = f"SELECT {columns}, t.key FROM otel_traj.trajectories t WHERE t.key = ANY(%s::bigint[])"
        with self.database.autocommit() as connection:
            rows = connection.execute(query, (keys,)).fetchall()
        return {row[-1]: read_listed(self.database.autocommit, row) for row in rows}


def _array(keys: set[int]) -> str:
    """The keys as the text of an array, which is several times quicker than letting psycopg adapt a list."""
    return f"{{{','.join(map(str, keys))}}}"
