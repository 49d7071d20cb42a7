"""Full-text search: which runs hold the words of a query, and how rare each word is."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field

from psycopg import Connection

from otel_traj.store.search_scope import Scope

_MAX_TERMS = 32
# A word is followed into this many runs. One that is in more counts as common.
_MAX_POSTINGS = 200
_MAX_SCANNED = 200

# These two spell out the index trajectories_unprocessed_words.
UNPROCESSED = "t.processing_state <> 'done' AND t.status IS DISTINCT FROM 'running'"
TASK_WORDS = "otel_traj.words(left(t.task, 500))"

_POSTINGS = f"""
SELECT query, ARRAY(
    (SELECT t.key FROM otel_traj.search_words w JOIN otel_traj.trajectories t ON t.key = w.trajectory_key
     WHERE w.words @@ query::tsquery AND {{where}} LIMIT {_MAX_POSTINGS})
    UNION
    (SELECT t.key FROM otel_traj.trajectories t
     WHERE {TASK_WORDS} @@ query::tsquery AND {UNPROCESSED} AND {{where}} LIMIT {_MAX_POSTINGS}))
FROM unnest(%(queries)s::text[]) AS query
"""

_SCAN = f"""
SELECT key, code FROM (
    SELECT t.key, t.data::text AS data
    FROM otel_traj.processing_queue q JOIN otel_traj.trajectories t ON t.key = q.trajectory_key
    WHERE q.due_at < 'infinity' AND {UNPROCESSED} AND {{where}} ORDER BY q.due_at DESC LIMIT {_MAX_SCANNED}
) recent, unnest(%(codes)s::text[]) AS code
WHERE data ~* ('(?<![[:alnum:]])' || code || '(?![[:alnum:]])')
"""

_CODE = re.compile(r"(?=.*\d)(?:[a-z0-9]{4,}|[a-z][a-z0-9]{2})")


@dataclass
class WordMatches:
    """The query's stemmed words, and the runs that were seen to hold them, out of `population` runs."""

    population: int
    postings: dict[str, set[int]] = field(default_factory=dict)
    with_all: set[int] = field(default_factory=set)

    def rarity(self, keys: set[int]) -> float:
        """From 1 for what one run has, down towards 0 for what all have."""
        runs = max(self.population, 2)
        share = max(len(keys), 1) / runs
        if len(keys) >= _MAX_POSTINGS:
            share = max(share, 0.25)
        return math.log(1 + 1 / share) / math.log(1 + runs)

    def held_by(self, key: int) -> set[str]:
        return {term for term, keys in self.postings.items() if key in keys}

    def best(self, limit: int) -> set[int]:
        weights: defaultdict[int, float] = defaultdict(float)
        for keys in [*self.postings.values(), self.with_all]:
            rarity = self.rarity(keys)
            for key in keys:
                weights[key] += rarity
        return set(sorted(weights, key=lambda key: (key in self.with_all, weights[key], key))[-limit:])


def is_code(term: str) -> bool:
    """Whether this looks like an order number or an error code, which embeddings cannot tell from its neighbours."""
    return _CODE.fullmatch(term) is not None


def quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"


def find_words(connection: Connection, query: str, scope: Scope, population: int) -> WordMatches:
    """Needs a transaction."""
    terms = [row[0] for row in connection.execute("SELECT unnest(tsvector_to_array(otel_traj.words(%s)))", (query,))]
    terms = sorted(terms, key=lambda term: (is_code(term), len(term)), reverse=True)[:_MAX_TERMS]
    if not terms:
        return WordMatches(population)
    where, parameters = scope.where()
    all_terms = " & ".join(map(quoted, terms))
    # Under a LIMIT the planner bets on meeting matches early in a table scan, and loses on every rare word.
    connection.execute("SET LOCAL enable_seqscan = off")
    queries = list({*map(quoted, terms), all_terms})
    rows = connection.execute(_POSTINGS.format(where=where), parameters | {"queries": queries}, prepare=False)
    found = {query: set(keys) for query, keys in rows}
    matches = WordMatches(population, {term: found[quoted(term)] for term in terms}, found[all_terms])
    # A code is often in a tool's result, which no index covers before the run is processed.
    if codes := list(filter(is_code, terms))[:3]:
        for key, code in connection.execute(_SCAN.format(where=where), parameters | {"codes": codes}, prepare=False):
            matches.postings[code].add(key)
    connection.execute("SET LOCAL enable_seqscan TO DEFAULT")
    return matches
