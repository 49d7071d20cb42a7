"""Which stored runs an agent is shown. This module runs in the service, and `tool.py` in the agent."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import Struct

from otel_traj.capture.guard import warn_once
from otel_traj.document import Trajectory
from otel_traj.document.failures import GOOD_SCORE
from otel_traj.document.recalled import GO_ON, Notice, without_recalled
from otel_traj.errors import NotFoundError
from otel_traj.recall import text, tool_schema
from otel_traj.recall.causes import cause_of
from otel_traj.recall.digests import Digest, digest_of, folded, task_of
from otel_traj.search.ranking import MIN_SIMILARITY, Searcher, SearchResult, without_scores
from otel_traj.store.media import without_files
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import Records

_CANDIDATES = 100
# Only so many candidates are read whole, since a run's data can be large.
_MAX_READ = 30
_MAX_READ_OF_ONE_TASK = 8
# A run whose similarity is this far below the best one's is about something else.
_MAX_BEHIND = 0.4
# How much similarity the whole range of scores is worth.
_SCORE_WEIGHT = 0.3


class Recalled(Struct, omit_defaults=True):
    """Text for a model to read, and the trajectories that it quotes, in order."""

    text: str
    ids: list[str]
    # Whether matching runs were left out because they are other users'. Only the developer is told, not the model.
    other_users_hidden: bool = False


@dataclass(frozen=True)
class Chooser:
    searcher: Searcher
    records: Records

    def recall(self, query: str, filters: Filters, *, audience: str | None, limit: int, max_tokens: int) -> Recalled:
        """The text about the runs that are most useful for `query`. `audience` comes from `tool_schema.audience`."""
        query, filters = without_recalled(query) or query, filters.as_evidence()
        hidden = audience is not None and self.searcher.any_match(replace(filters, hidden_from=audience))
        filters = replace(filters, visible_to=audience)
        found = self.searcher.search(query, filters, limit=_CANDIDATES, include_data=False)
        chosen: dict[object, Digest] = {}
        for digest in self._read(_ranked(found)):
            # The filter reads a column, which holds only the first of a run's users.
            if not digest.is_visible_to(audience):
                hidden = True
                continue
            # One warning for a task is enough.
            repeats = digest.is_warning and any(
                other.is_warning and folded(other.task) == folded(digest.task) for other in chosen.values()
            )
            if not repeats:
                chosen.setdefault(digest.behaviour(), digest)
            if len(chosen) == limit:
                break
        if hidden:
            warn_once(tool_schema.RUNS_HIDDEN)
        if not chosen:
            return Recalled(text.notice(self._why_none(query, filters, found) + GO_ON), [], hidden)
        for digest in chosen.values():
            if digest.is_warning:
                digest.cause = cause_of(digest, self.records, filters)
        return Recalled(*text.results(list(chosen.values()), max_tokens), hidden)

    def _read(self, ranked: list[Trajectory]) -> Iterator[Digest]:
        read: Counter[str] = Counter()
        for record in ranked:
            if read.total() == _MAX_READ:
                return
            if read[task := _task(record)] == _MAX_READ_OF_ONE_TASK:
                continue
            try:
                digest = digest_of(self.records.get(record.organization_id, record.id, without_files))
            except NotFoundError:
                continue  # It was deleted a moment ago.
            read[record.id if digest.running else task] += 1
            if not (digest.running or digest.is_empty):
                yield digest

    def _why_none(self, query: str, filters: Filters, found: SearchResult) -> Notice:
        unbounded = without_scores(filters)
        if not self.searcher.any_match(unbounded):
            return Notice.NONE_STORED
        if filters != unbounded and not _ranked(found):
            similar = _ranked(self.searcher.search(query, unbounded, limit=_CANDIDATES, include_data=False))
            if similar:
                any_scored = any(record.outcome_score is not None for record in similar)
                return Notice.NONE_GOOD_ENOUGH if any_scored else Notice.NONE_SCORED
        if found.mode == "words":
            return Notice.NONE_BY_WORDS
        return Notice.NONE_SIMILAR


def _ranked(found: SearchResult) -> list[Trajectory]:
    """The related runs, most useful first. Rollouts of one task are equally near, so their scores decide."""
    nearest: dict[str, float] = {}
    for hit in found.results:
        nearest.setdefault(_task(hit.trajectory), hit.similarity)
    floor = max(MIN_SIMILARITY, max(nearest.values(), default=0) - _MAX_BEHIND)

    def worth(record: Trajectory) -> float:
        score = GOOD_SCORE if record.outcome_score is None else record.outcome_score
        return nearest[_task(record)] + _SCORE_WEIGHT * score

    related = [hit.trajectory for hit in found.results if nearest[_task(hit.trajectory)] >= floor]
    return sorted(related, key=worth, reverse=True)


def _task(record: Trajectory) -> str:
    return folded(task_of(record)) or record.id
