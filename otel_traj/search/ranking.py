"""Ranks runs by one similarity out of meaning and words, and says why a search found nothing."""

import math
import string
from dataclasses import fields, replace
from typing import Literal

from msgspec import Struct, structs

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.errors import Error, InvalidInputError
from otel_traj.search.embedder import ModelLoader
from otel_traj.store.db.database import Database
from otel_traj.store.records.filters import Filters, Scope
from otel_traj.store.search.candidates import Candidate, SearchStore
from otel_traj.store.search.vectors import Probe, cosine
from otel_traj.store.search.words import WordMatches, is_code

# Below this similarity a run is about something else.
MIN_SIMILARITY = 0.3
# Short texts lie near each other whatever they say: "order" is at 0.38 from "hi". So the least cosine that counts
# as close rises with each short side, a query's or a task's.
_SHORT_QUERY_BYTES, _SHORT_TASK_BYTES = 25, 16
_CLOSE_IF_SHORT_QUERY, _CLOSE_IF_BOTH_SHORT = 0.33, 0.5

_MAX_QUERY_LENGTH = 4000
_MAX_EMBEDDED_ON_THE_SPOT = 3
# The model's time grows with the text, and under a backlog every search pays it.
_CHARACTERS_ON_THE_SPOT = 300
_DOWNLOADING = "The embedding model is still being downloaded."
_LOADING = "The embedding model is not ready yet."
_REEMBEDDING = "Some runs have yet to be embedded with this model, and are matched by words until then."
_HOW_TO_SCORE = "Give runs a reward, or name a judge in OTEL_TRAJ_JUDGE_MODEL and run `otel-traj process`."


class Hit(Struct):
    trajectory: Trajectory
    similarity: float


class SearchResult(Struct):
    """Hits in descending order of similarity. `notice` says why there are none, or why they may fall short."""

    results: list[Hit]
    mode: Literal["semantic", "words"]
    notice: str | None = None


class Match(Struct):
    """A related run, and why: the query's `words` that it holds, as typed, and whether its meaning is close."""

    id: str
    similarity: float
    words: list[str]
    is_close: bool
    # The query is its id.
    is_named: bool = False


class Matches(Struct):
    """As a SearchResult, for a reader who wants every related run and no other."""

    results: list[Match]
    mode: Literal["semantic", "words"]
    notice: str | None = None


class Searcher:
    """Finds stored runs by meaning and by words, or by words alone while the embedding model is away."""

    def __init__(self, database: Database, model: ModelLoader) -> None:
        self._store = SearchStore(database)
        self._model = model

    def search(
        self,
        query: str,
        filters: Filters,
        *,
        limit: int,
        include_data: bool | None = None,
        without: str | None = None,
    ) -> SearchResult:
        """`without` is the id of a run to leave out."""
        weighed, found = self._weigh(query, Scope(filters, without), limit)
        standings = ((near, -1 if c.score is None else c.score, c.created_s, c.key) for near, c in weighed)
        ranked = sorted(standings, reverse=True)[:limit]
        records = self._store.records([key for *_, key in ranked], include_data=include_data)
        hits = [Hit(records[key], similarity) for similarity, *_, key in ranked if key in records]
        return structs.replace(found, results=hits)

    def matches(self, query: str, filters: Filters, *, limit: int) -> Matches:
        """Ties go to the newer run, whatever its score, so that giving a reward does not reorder a list."""
        weighed, found = self._weigh(query, Scope(filters, None), limit)
        terms = self._store.terms_by_word(_usable(query))
        # To the model one order number is much like another, so a query of codes alone asks for exactly those.
        codes_alone = all(any(map(is_code, stems)) for stems in terms.values())
        matches = []
        for near, run in sorted(weighed, key=lambda each: (each[0], each[1].created_s, each[1].key), reverse=True):
            words = [word.strip(string.punctuation) for word, stems in terms.items() if stems and stems <= run.terms]
            is_close = (run.cosine or 0) >= _least_close(query, run)
            if words if codes_alone or found.mode == "words" else near >= MIN_SIMILARITY and (words or is_close):
                matches.append(Match(run.id, near, words, is_close))
        if not matches and found.mode == "semantic" and weighed:
            reason = "No run is close to this in meaning, or has enough of its words. Try others."
            return Matches([], found.mode, f"{reason} {found.notice or ''}".strip())
        return Matches(matches[:limit], found.mode, (found if matches else self.explained(found, filters)).notice)

    def _weigh(self, query: str, scope: Scope, limit: int) -> tuple[list[tuple[float, Candidate]], SearchResult]:
        """Each candidate with its similarity, and a result without hits that says how they were matched."""
        store, model, query = self._store, self._model, _usable(query)
        if not query:
            raise InvalidInputError("query is empty. Describe the task, or give a word that the run contains.")
        if limit < 1:
            raise InvalidInputError("limit must be at least 1.")
        embedder, probe, problem = model.get(), None, model.problem or (_LOADING if model.loading else _DOWNLOADING)
        lookup = store.look_up(query, scope, by_meaning=embedder is not None)
        if embedder:
            try:
                probe = Probe(embedder.name, model.embed_query([query])[0])
            except Error as error:
                problem = str(error)

        candidates, words = store.candidates(query, probe, scope, limit, lookup)
        scale = _Scale(words, candidates)
        if probe:
            for candidate in candidates:
                if candidate.cosine is not None:
                    candidate.cosine = _above(model.baseline, candidate.cosine)
            _embed_best_waiting(model, probe, candidates, scale)
        measure = scale.similarity if probe else scale.coverage
        weighed = [(round(measure(candidate), 4), candidate) for candidate in candidates]
        if probe:
            return weighed, SearchResult([], "semantic", _REEMBEDDING if store.is_reembedding(probe.model) else None)
        return weighed, SearchResult([], "words", f"Matched by words, not by meaning. {problem}")

    def similar(
        self, run: Trajectory, filters: Filters, *, limit: int, include_data: bool | None = None
    ) -> SearchResult:
        """The other runs that are nearest to what `run` was asked and what it did."""
        query = run.searchable_summary or run.task or ""
        if not query.strip():
            raise InvalidInputError(f"{run.id} has no task, and no summary yet. Try again once it is processed.")
        return self.search(query, filters, limit=limit, include_data=include_data, without=run.id)

    def explained(self, found: SearchResult, filters: Filters, *, like: str | None = None) -> SearchResult:
        """`found`, with the reason in its notice if it is empty. `like` is the run that the search left out."""
        if found.results:
            return found
        reason = _why_empty(self._store, filters, like, by_words=found.mode == "words")
        return structs.replace(found, notice=f"{reason} {found.notice}" if found.notice else reason)

    def any_match(self, filters: Filters) -> bool:
        return self._store.any_match(filters)


def without_scores(filters: Filters) -> Filters:
    return replace(filters, min_score=None, max_score=None)


def _least_close(query: str, run: Candidate) -> float:
    if len(query.encode(errors="replace")) >= _SHORT_QUERY_BYTES:
        return MIN_SIMILARITY
    return _CLOSE_IF_BOTH_SHORT if run.task_bytes < _SHORT_TASK_BYTES else _CLOSE_IF_SHORT_QUERY


def _usable(query: str) -> str:
    return jsontext.plain_text(query.strip()[:_MAX_QUERY_LENGTH])


class _Scale:
    """Weighs the evidence for one query."""

    def __init__(self, words: WordMatches, candidates: list[Candidate]) -> None:
        self._rarity = {term: words.rarity(keys, term) for term, keys in words.postings.items()}
        self._whole = self._weight(set(self._rarity))
        self._codes = {term for term, keys in words.postings.items() if keys and is_code(term)}
        with_all = words.with_all | {c.key for c in candidates if len(c.terms) == len(self._rarity)}
        self._rarity_of_all = words.rarity(with_all)

    def coverage(self, candidate: Candidate) -> float:
        """The share of the query's words that the run holds, rare words counting for more."""
        return self._weight(candidate.terms) / self._whole if candidate.terms else 0.0

    def similarity(self, candidate: Candidate) -> float:
        """The cosine, moved towards 1 by as much as the shared words single this run out."""
        coverage = self.coverage(candidate)
        lift = 0.3 * coverage**2
        if candidate.terms and len(candidate.terms) == len(self._rarity):
            lift = max(lift, 0.9 * self._rarity_of_all)
        near = coverage / 2 if candidate.cosine is None else min(max(candidate.cosine, 0.0), 1.0)
        if self._codes:
            lift = max(lift, 0.7 * self._weight(candidate.terms & self._codes) / len(self._codes))
            # To the model, order 4821 and order 4822 are nearly the same thing.
            near *= 1 - 0.25 * self._weight(self._codes - candidate.terms) / len(self._codes)
        return near + (1 - near) * lift

    def _weight(self, terms: set[str]) -> float:
        return math.fsum(map(self._rarity.__getitem__, terms))


def _embed_best_waiting(model: ModelLoader, probe: Probe, candidates: list[Candidate], scale: _Scale) -> None:
    """Let the best of the runs that the queue has not reached compete on equal terms."""
    waiting = sorted((c for c in candidates if c.task), key=lambda c: (scale.coverage(c), c.created_s), reverse=True)
    if best := waiting[:_MAX_EMBEDDED_ON_THE_SPOT]:
        try:
            vectors = model.embed_query([(each.task or "")[: _CHARACTERS_ON_THE_SPOT // len(best)] for each in best])
        except Error:
            return
        for candidate, vector in zip(best, vectors, strict=True):
            candidate.cosine = max(_above(model.baseline, cosine(probe.vector, vector)), scale.coverage(candidate) / 2)


def _above(baseline: float, nearness: float) -> float:
    """A cosine on a scale on which unrelated texts are at 0, whatever the model."""
    return (nearness - baseline) / (1 - baseline)


def _why_empty(store: SearchStore, filters: Filters, like: str | None, *, by_words: bool) -> str:
    def any_match(filters: Filters) -> bool:
        return store.any_match(filters, without=like)

    if any_match(filters):
        if by_words:
            return "No run has these words. Try others."
        return "The runs that could match are still running or waiting to be embedded. Try again shortly."
    everything = Filters(filters.organization_id)
    if not any_match(everything):
        if like:
            return "No other run is stored yet."
        return "There are no trajectories yet. Call otel_traj.instrument() in your agent, or try `otel-traj demo`."
    if any_match(unscored := without_scores(filters)):
        reason = "Runs exist that pass all but the score filter, but none has"
        if any_match(replace(unscored, min_score=0.0)):
            return f"{reason} the score that was asked for. Widen min_score or max_score."
        return f"{reason} a score yet. An unscored run never passes min_score or max_score. {_HOW_TO_SCORE}"
    given = {f.name: value for f in fields(filters) if (value := getattr(filters, f.name)) is not None}
    del given["organization_id"]
    if barren := [name for name, value in given.items() if not any_match(replace(everything, **{name: value}))]:
        return f"No run passes the filter {' or '.join(barren)}. Check its value, or leave it out."
    return f"No run passes the filters {' and '.join(given)} together. Leave one out."
