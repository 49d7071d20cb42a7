"""Scores the runs of a group against each other in one call, as RULER does."""

import random
from collections.abc import Sequence

from msgspec import Struct

from otel_traj.errors import InvalidInputError, NotFoundError, UnavailableError
from otel_traj.judge.limits import LimitedJudge
from otel_traj.judge.material import has_content, passages_of
from otel_traj.judge.questions import NO_CONTENT, about_group, places_in
from otel_traj.llm.chat import LlmError
from otel_traj.store.db.database import Database
from otel_traj.store.judge import Ranks
from otel_traj.store.processing import RunRevision, read_revision
from otel_traj.store.records.filters import Filters

MAX_RUNS = 32


class Ranked(Struct):
    """A run's score relative to the others."""

    id: str
    rank_score: float
    reasoning: str


class Unranked(Struct):
    """A run that was left out of the comparison."""

    id: str
    reason: str


class Ranking(Struct):
    """The runs, best first, and what the call cost."""

    results: list[Ranked]
    unranked: list[Unranked]
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


def group_members(database: Database, filters: Filters) -> list[str]:
    ids, count = Ranks(database).members(filters, MAX_RUNS)
    if not ids:
        whose = f" of the agent {filters.agent_id!r}" if filters.agent_id else ""
        raise NotFoundError(
            f"No trajectory{whose} is in the group {filters.group!r}. "
            "Give runs a group with otel_traj.run(group=...), or rank them by id."
        )
    _check_size(count)
    return ids


def rank(database: Database, judge: LimitedJudge, organization_id: str, ids: Sequence[str]) -> Ranking:
    _check_size(len(set(ids)))
    read = (read_revision(database, organization_id, trajectory_id) for trajectory_id in dict.fromkeys(ids))
    named = {run.id: run for run in read}  # Two ids may stand for one run after a merge.
    unranked = [Unranked(run.id, reason) for run in named.values() if (reason := _why_not(run))]
    runs = [run for run in named.values() if all(run.id != left.id for left in unranked)]
    if len(runs) < 2:
        raise InvalidInputError(
            f"Ranking compares two or more finished runs with content, and this has {len(runs)}. "
            "Run the task again in the same group, or score one run with `otel-traj process ID`."
        )
    random.SystemRandom().shuffle(runs)  # Judges favour some positions. Nobody's seed should fix the order.
    answer = judge.ask(about_group([passages_of(run.task, run.data()) for run in runs], judge.settings))
    try:
        places = list(zip(runs, places_in(answer, len(runs)), strict=True))
    except LlmError as error:
        advice = "" if answer.question_was_cut else ": try again, or name a stronger --judge-model"
        raise LlmError(f"{error} Nothing was stored{advice}.") from None
    if not Ranks(database).save({(run.key, run.revision): score for run, (score, _) in places}):
        raise UnavailableError("A run changed while the judge compared them, so nothing was stored. Rank them again.")
    results = [Ranked(run.id, score, reasoning) for run, (score, reasoning) in places]
    return Ranking(sorted(results, key=lambda run: (-run.rank_score, run.id)), unranked, **vars(answer.usage))


def _why_not(run: RunRevision) -> str | None:
    if run.running:
        return "The run has not ended."
    return None if has_content(run.data()) else NO_CONTENT


def _check_size(count: int) -> None:
    if count > MAX_RUNS:
        raise InvalidInputError(
            f"{count:,} runs are too many to compare in one call, which takes up to {MAX_RUNS}. Rank some by id."
        )
