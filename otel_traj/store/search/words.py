"""Full-text search: which runs hold the words of a query, and how rare each word is."""

import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from psycopg import Connection

from otel_traj.store.records.filters import Scope
from otel_traj.store.records.rows import unpack

_MAX_TERMS = 32
# At most this many runs are listed for a word. A word that is in more runs counts as common.
MAX_POSTINGS = 200
_MAX_SCANNED = 200
# Among so few runs, reading the words of each is quicker than looking common words up in the whole store's index.
_MAX_READ_WHOLE = 2500
_STATISTICS_KEPT_S = 60

# These two spell out the index trajectories_unprocessed_words.
UNPROCESSED = "t.processing_state <> 'done' AND t.status IS DISTINCT FROM 'running'"
TASK_WORDS = "otel_traj.words(left(t.task, 500))"

_IN_PROCESSED = """ARRAY(
    SELECT t.key FROM otel_traj.search_words w JOIN otel_traj.trajectories t ON t.key = w.trajectory_key
    WHERE w.words @@ query::tsquery AND {where} LIMIT {limit})"""
_IN_UNPROCESSED = f"""ARRAY(
    SELECT t.key FROM otel_traj.trajectories t
    WHERE {TASK_WORDS} @@ query::tsquery AND {UNPROCESSED} AND {{where}} LIMIT {{limit}})"""

# strip() unpacks a long row once, not once for each word.
_READ_WHOLE = """
SELECT {postings} FROM (
    SELECT trajectory_key AS key, strip(words) AS words FROM otel_traj.search_words
    WHERE trajectory_key = ANY({keys}) OFFSET 0) w
"""

_STATISTICS = """
SELECT reltuples, most_common_elems::text::text[], most_common_elem_freqs FROM pg_stats, pg_class
WHERE (schemaname, tablename, attname) = ('otel_traj', 'search_words', 'words') AND most_common_elems IS NOT NULL
    AND pg_class.oid = 'otel_traj.search_words'::regclass
"""

_NEWEST_UNPROCESSED = f"""
SELECT t.key, t.packed_data FROM otel_traj.processing_queue q JOIN otel_traj.trajectories t ON t.key = q.trajectory_key
WHERE q.due_at < 'infinity' AND {UNPROCESSED} AND {{where}} ORDER BY q.due_at DESC LIMIT {_MAX_SCANNED}
"""

_CODE = re.compile(r"(?=.*\d)(?:[a-z0-9]{4,}|[a-z][a-z0-9]{2})")


@dataclass
class WordMatches:
    """The query's stemmed words, and the runs that were seen to hold them, out of `population` runs."""

    population: int
    postings: dict[str, set[int]] = field(default_factory=dict)
    with_all: set[int] = field(default_factory=set)
    # The terms that are known to be in too many runs, and so were not looked up.
    common: set[str] = field(default_factory=set)

    def rarity(self, keys: set[int], term: str | None = None) -> float:
        """How rare a term is: 1 if one run has it, and down towards 0 if all do."""
        runs = max(self.population, 2)
        holders = MAX_POSTINGS if term in self.common else max(len(keys), 1)
        share = holders / runs
        if holders >= MAX_POSTINGS:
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


class WordShares:
    """The share of runs that hold each frequent word, as the database's last ANALYZE saw it."""

    def __init__(self) -> None:
        self._read_at = -math.inf
        self._known: tuple[float, dict[str, float]] = 0, {}

    def common(self, connection: Connection, terms: list[str], among: int | None) -> set[str]:
        """The terms that are expected in too many of `among` runs to look up. None stands for the whole store."""
        if time.monotonic() > self._read_at + _STATISTICS_KEPT_S:
            runs, words, shares = connection.execute(_STATISTICS).fetchone() or (0, [], [])
            self._known, self._read_at = (runs, dict(zip(words, shares, strict=False))), time.monotonic()
        runs, known = self._known
        return {term for term in terms if not is_code(term) and known.get(term, 0) * (among or runs) > MAX_POSTINGS}


def is_code(term: str) -> bool:
    """Whether this looks like an order number or an error code, which embeddings cannot tell from its neighbours."""
    return _CODE.fullmatch(term) is not None


def quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"


def holding(words: str, queries: list[str]) -> tuple[list[str], dict[str, Any]]:
    """For each query, SQL for whether the tsvector `words` satisfies it. Then the named parameters."""
    parameters = {f"query_{n}": query for n, query in enumerate(queries)}
    return [f"{words} @@ %({name})s::tsquery" for name in parameters], parameters


def find_words(
    connection: Connection, query: str, scope: Scope, population: int, shares: WordShares | None
) -> WordMatches:
    """Finds the runs that hold the query's words. It needs a transaction in which enable_seqscan is off.

    Without `shares`, even common words are looked up.
    """
    terms = [row[0] for row in connection.execute("SELECT unnest(tsvector_to_array(otel_traj.words(%s)))", (query,))]
    terms = sorted(terms, key=lambda term: (is_code(term), len(term)), reverse=True)[:_MAX_TERMS]
    if not terms:
        return WordMatches(population)
    where, parameters = scope.where()
    is_listed = scope.listed is not None
    read_whole = is_listed and population <= _MAX_READ_WHOLE
    common = shares.common(connection, terms, population if is_listed else None) if shares and not read_whole else set()
    all_terms = " & ".join(map(quoted, terms))
    queries = list({*(quoted(term) for term in terms if term not in common), all_terms})
    postings = (_IN_UNPROCESSED if read_whole else f"{_IN_PROCESSED} || {_IN_UNPROCESSED}").format(
        where=where, limit=MAX_POSTINGS
    )
    rows = connection.execute(
        f"SELECT query, {postings} FROM unnest(%(queries)s::text[]) AS query", parameters | {"queries": queries}
    )
    found = {query: set(keys) for query, keys in rows}
    if read_whole:
        for each, keys in zip(queries, _read_whole(connection, queries, scope), strict=True):
            found[each].update(keys or [])
    matches = WordMatches(
        population, {term: found.get(quoted(term), set()) for term in terms}, found[all_terms], common
    )
    # A code is often in a tool's result, which no index covers before the run is processed.
    if codes := list(filter(is_code, terms))[:3]:
        for key, stored in connection.execute(_NEWEST_UNPROCESSED.format(where=where), parameters, binary=True):
            data = unpack(stored).lower()
            for code in codes:
                if _holds_code(data, code.encode()):
                    matches.postings[code].add(key)
    return matches


def holding_all(connection: Connection, terms: list[str], scope: Scope, limit: int) -> set[int]:
    """The runs that hold all the terms, for a search that wants more runs than `find_words` lists."""
    where, parameters = scope.where()
    postings = f"{_IN_PROCESSED} || {_IN_UNPROCESSED}".format(where=where, limit=limit)
    query = f"SELECT {postings} FROM (VALUES (%(query)s::text)) AS asked (query)"
    [(keys,)] = connection.execute(query, parameters | {"query": " & ".join(map(quoted, terms))})
    return set(keys)


def _holds_code(data: bytes, code: bytes) -> bool:
    # In JSON text a line may begin after the letter n.
    whole_word = rb"%b(?![a-z0-9])(?:(?<![a-z0-9]%b)|(?<=\\[nrt]%b))" % (code, code, code)
    return code in data and re.search(whole_word, data) is not None


def _read_whole(connection: Connection, queries: list[str], scope: Scope) -> tuple[list[int] | None, ...]:
    (keys, of_keys), (holds, parameters) = scope.keys(), holding("words", queries)
    postings = ", ".join(f"(array_agg(key) FILTER (WHERE {held}))[:{MAX_POSTINGS}]" for held in holds)
    [row] = connection.execute(_READ_WHOLE.format(postings=postings, keys=keys), parameters | of_keys, binary=True)
    return row
