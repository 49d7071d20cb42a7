"""Why a search found nothing."""

from dataclasses import fields, replace

from msgspec import structs

from otel_traj.processing.search import SearchResult
from otel_traj.store.filters import Filters
from otel_traj.store.search import Search

_HOW_TO_SCORE = "Give runs a reward, or name a judge in OTEL_TRAJ_JUDGE_MODEL and run `otel-traj process`."


def without_scores(filters: Filters) -> Filters:
    return replace(filters, min_score=None, max_score=None)


def explained(found: SearchResult, store: Search, filters: Filters, *, like: str | None = None) -> SearchResult:
    """`found`, with the reason in its notice if it is empty. `like` is the run that the search left out."""
    if found.results:
        return found
    reason = _reason(store, filters, like, by_words=found.mode == "words")
    return structs.replace(found, notice=f"{reason} {found.notice}" if found.notice else reason)


def _reason(store: Search, filters: Filters, like: str | None, *, by_words: bool) -> str:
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
