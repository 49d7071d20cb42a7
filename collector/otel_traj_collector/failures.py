"""Failure modes of stored runs: what the runs themselves show, and then what the judge said of the rest."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct, field, structs

from otel_traj.background import Processor
from otel_traj.document import format_time
from otel_traj.document.outcome import total
from otel_traj.errors import SetupError
from otel_traj.judge.causes import grouped
from otel_traj.learning import Blame, Digest, FailureRate, Mode, StateTools, Task, analyse, digest
from otel_traj.learning.tasks import mean_pass_k, short_key, tasks_of
from otel_traj.store.db.database import Database
from otel_traj.store.failures import Cause, Causes, Inquiry, choose_sample, read_sample
from otel_traj.store.records.filters import Filters
from otel_traj_collector.http.replies import invalid

# So that one request has a cost that the user can foresee.
MAX_EXPLAINED_AT_ONCE = 200


class FailureMode(Struct, kw_only=True):
    """One way in which an agent fails. `marked` is of all runs with its evidence, and `base` of those like them.

    The kind `judge` is the judge's opinion of failed runs alone, so it has no rates and is never `significant`.
    """

    key: str
    agent_id: str
    kind: str
    title: str
    tool: str | None = None
    count: int
    runs: list[Blame]
    marked: FailureRate | None = None
    base: FailureRate | None = None
    p_value: float | None = None
    significant: bool = False
    tasks: int | None = None
    first_seen: str
    last_seen: str
    trend: Literal["rising", "falling", "steady"] | None = None
    periods: list[int] = field(default_factory=list)
    cost_usd: float | None
    tokens: int | None


class JudgeProgress(Struct):
    """Of the unexplained runs: those that the judge can still be asked about, and those that wait for it.

    `error` says why its latest call gave no answer.
    """

    unasked: int
    pending: int
    error: str | None


class Failures(Struct, kw_only=True):
    """Of `runs` runs, which are fewer than `matching` in a sample. Modes are largest first, and tasks worst first."""

    runs: int
    matching: int
    failed: int
    unexplained: int
    modes: list[FailureMode]
    unexplained_runs: list[str]
    tasks: list[Task]
    pass_k: list[float]
    state_tools: list[str]
    # Null where no judge is named.
    judge: JudgeProgress | None
    notice: str | None


class Queued(Struct):
    """How many runs the judge will be asked about, and how many are left for another request."""

    queued: int
    left: int


@dataclass(frozen=True)
class _Run:
    key: int
    revision: int
    digest: Digest


class Analysis:
    """Reads the runs as a stream, and keeps only their digests."""

    def __init__(self, database: Database, filters: Filters, sample_size: int, state_tools: StateTools) -> None:
        self._causes = Causes(database)
        self._sample = choose_sample(database, filters, sample_size)
        self._runs = {
            run.record.id: _Run(run.key, run.revision, digest(run.record, run.cost_usd))
            for run in read_sample(database, self._sample)
        }
        self._report = analyse((run.digest for run in self._runs.values()), state_tools)
        # The report also covers the runs that were read only for comparison.
        self._matching = {run_id: run.digest for run_id, run in self._runs.items() if run.key in self._sample.matching}
        self._unexplained = [run_id for run_id in self._report.unexplained_runs if run_id in self._matching]

    @cached_property
    def _tasks(self) -> list[list[Digest]]:
        """The tries of each task that has a matching run."""
        by_agent: dict[str, list[Digest]] = defaultdict(list)
        for run in self._runs.values():
            by_agent[run.digest.agent_id].append(run.digest)
        tasks = (tries for runs in by_agent.values() for tries in tasks_of(runs)[0])
        return [tries for tries in tasks if any(run.id in self._matching for run in tries)]

    @cached_property
    def _inquiries(self) -> dict[str, Inquiry]:
        keys = {self._runs[run_id].key: run_id for run_id in self._unexplained}
        stored = self._causes.of(list(keys))
        return {run_id: stored[key] for key, run_id in keys.items() if key in stored}

    @property
    def _unasked(self) -> list[str]:
        asked = {run_id for run_id, inquiry in self._inquiries.items() if inquiry.state != "failed"}
        # Those that failed before come last, so that they cannot keep the others from their turn.
        return sorted((run_id for run_id in self._unexplained if run_id not in asked), key=self._inquiries.__contains__)

    def failures(self, processor: Processor) -> Failures:
        report, inquiries = self._report, self._inquiries.values()
        judged = self._judged_modes(processor.model.baseline)
        explained = {blame.id for mode in judged for blame in mode.runs}
        unexplained = [run_id for run_id in self._unexplained if run_id not in explained]
        found = [mode for whole in report.modes if (mode := self._narrowed(whole))]
        tried = {run.id for tries in self._tasks for run in tries}
        tasks = [task for task in report.tasks if (task.failed_id or task.passed_id) in tried]
        pending = sum(inquiry.state == "pending" for inquiry in inquiries)
        error = next((inquiry.reason for inquiry in inquiries if inquiry.reason), None)
        return Failures(
            runs=len(self._matching),
            matching=self._sample.all_matching,
            failed=sum(run.failed for run in self._matching.values()),
            unexplained=len(unexplained),
            modes=sorted([*found, *judged], key=lambda mode: -mode.count),
            unexplained_runs=unexplained,
            tasks=tasks,
            pass_k=mean_pass_k(tasks),
            state_tools=report.state_tools,
            judge=JudgeProgress(len(self._unasked), pending, error) if processor.has_judge else None,
            notice=self._notice(),
        )

    def ask_judge(self) -> Queued:
        """Queues the newest of the unexplained runs that have no answer."""
        tries_of = {run.id: tries for tries in self._tasks for run in tries}
        unasked = self._unasked
        runs = [self._runs[run_id] for run_id in unasked[:MAX_EXPLAINED_AT_ONCE]]
        evidence = {(run.key, run.revision): _evidence(run.digest, tries_of.get(run.digest.id, [])) for run in runs}
        return Queued(self._causes.ask(evidence), len(unasked) - len(runs))

    def _notice(self) -> str | None:
        if self._sample.is_whole:
            return None
        if len(self._matching) == self._sample.all_matching:
            return "Every matching run was read, and compared with a sample of the others. Rates are of that sample."
        return (
            f"This is a sample of {len(self._matching):,} of the {self._sample.all_matching:,} matching runs: tasks "
            "drawn at random with their tries, and equally from each agent. Every figure is of the sample."
        )

    def _narrowed(self, whole: Mode) -> FailureMode | None:
        """The mode's matching runs. Its rates stay those of all runs, and its trend is unknown for a part."""
        mode = msgspec.convert(whole, FailureMode, from_attributes=True)
        runs = [run for run in whole.runs if run.id in self._matching]
        if len(runs) in (0, whole.count):
            return mode if runs else None
        totals = _totals([self._matching[run.id] for run in runs])
        return structs.replace(mode, runs=runs, tasks=None, trend=None, periods=[], **totals)

    def _judged_modes(self, baseline: float) -> list[FailureMode]:
        by_agent: dict[str, dict[str, Cause]] = defaultdict(dict)
        for run_id, inquiry in self._inquiries.items():
            by_agent[self._runs[run_id].digest.agent_id][run_id] = inquiry.cause
        return [
            _judged_mode(title, [self._runs[run_id].digest for run_id in ids], causes)
            for causes in by_agent.values()
            for title, ids in grouped(causes, baseline).items()
        ]


def _judged_mode(title: str, runs: list[Digest], causes: dict[str, Cause]) -> FailureMode:
    runs = sorted(runs, key=lambda run: (run.time, run.id), reverse=True)
    given = [(run.id, causes[run.id]) for run in runs]
    tools = {cause.tool for _, cause in given}
    return FailureMode(
        key=short_key(runs[0].agent_id, "judge", title),
        agent_id=runs[0].agent_id,
        kind="judge",
        title=title,
        tool=tools.pop() if len(tools) == 1 else None,
        runs=[Blame(id=run_id, turn=its.turn, tool=its.tool, detail=its.detail or title) for run_id, its in given],
        **_totals(runs),
    )


def _totals(runs: list[Digest]) -> dict[str, Any]:
    costs = [run.cost_usd for run in runs if run.cost_usd is not None]
    return {
        "count": len(runs),
        "first_seen": format_time(min(run.time for run in runs)),
        "last_seen": format_time(max(run.time for run in runs)),
        "cost_usd": sum(costs) if costs else None,
        "tokens": total(run.tokens for run in runs),
    }


def _evidence(run: Digest, tries: list[Digest]) -> list[str]:
    """Of other runs it gives only counts, so that erasing one of them leaves nothing of it here."""
    passed = sum(not each.failed for each in tries)
    if not passed:
        contrast = f"Of {max(len(tries), 1)} tries of this task, none succeeded, so there is none to compare with."
    else:
        contrast = f"Of {len(tries)} tries of this task, {passed} succeeded."
        contrast += " This run's state-changing calls do not set it apart from them." * run.is_comparable
    return [contrast, *(f"Seen, but not thought decisive: {mark.detail}" for mark in run.marks), *run.notes]


def state_tools_with(asked: str) -> StateTools:
    """The service's own setting, corrected by a request's `state_tools`."""
    try:
        return StateTools(StateTools.from_environment().patterns + StateTools.parse(asked).patterns)
    except SetupError as error:
        raise invalid("state_tools", str(error).rstrip(".")) from None
