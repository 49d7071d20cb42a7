"""Failure modes: each failed run is put down to its strongest evidence, and runs with the same evidence are counted."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from otel_traj.document import format_time
from otel_traj.document.outcome import total
from otel_traj.learning import significance
from otel_traj.learning.contrast import LOOKUP, Agreement, Departure, Successes
from otel_traj.learning.digests import Digest
from otel_traj.learning.effects import StateTools
from otel_traj.learning.evidence import Kind, Mark
from otel_traj.learning.significance import FailureRate, Key, PermutationTest
from otel_traj.learning.tasks import Task, mean_pass_k, short_key, task_row, tasks_of

Trend = Literal["rising", "falling", "steady"]

_PERIODS = 8
_MIN_TREND_RUNS = 20
_TREND_Z = 2.58
# Runs without times of their own that were stored within a day may be one import, whose order is no trend.
_MIN_UNDATED_SPAN_S = 86_400
_NAMED_ARGUMENTS = 3
# The successes that must show a departure for it to be usual. Two are too few: if they differ, both show one.
_MIN_USUAL = 3


class Blame(Struct, kw_only=True):
    """The step that decided a run. `turn` counts from 0, and `twin` is the success that the run was compared with."""

    id: str
    turn: int | None
    tool: str | None
    detail: str
    twin: str | None = None


class Mode(Struct, kw_only=True):
    """One way in which an agent fails.

    `marked` is of all runs that show this evidence, and `base` of all the agent's. `p_value` is of this mode alone, and
    `significant` allows for all that were tested. `periods` divide the time of the agent's runs evenly.
    """

    key: str
    agent_id: str
    kind: Kind
    title: str
    tool: str | None
    count: int
    runs: list[Blame]
    marked: FailureRate
    base: FailureRate
    p_value: float
    significant: bool = False
    tasks: int
    first_seen: str
    last_seen: str
    trend: Trend | None
    periods: list[int]
    cost_usd: float | None
    tokens: int | None


class Report(Struct, kw_only=True):
    """Modes are largest first, and tasks worst first. `pass_k[k - 1]` is the chance that k tries of a task all pass."""

    runs: int
    failed: int
    unexplained: int
    # The unexplained runs for which no successful run of the task was there to compare with.
    unexplained_without_twin: int
    modes: list[Mode]
    unexplained_runs: list[str]
    tasks: list[Task]
    all_tasks: int
    pass_k: list[float]
    state_tools: list[str]


def analyse(digests: Iterable[Digest], state_tools: StateTools | None = None) -> Report:
    """Finds the failure modes in these runs, which must include the successes. Each agent is analysed by itself."""
    runs = sorted(digests, key=lambda run: (run.time, run.id))
    by_agent: dict[str, list[Digest]] = defaultdict(list)
    for run in runs:
        by_agent[run.agent_id].append(run)
    agents = {name: _Agent(its_runs, state_tools or StateTools()) for name, its_runs in by_agent.items()}
    modes = [mode for agent in agents.values() for mode in agent.modes()]
    threshold = significance.threshold(test for agent in agents.values() for test in agent.tests.values())
    for mode in modes:
        mode.significant = mode.p_value <= threshold and mode.marked.rate > mode.base.rate
    explained = {blame.id for mode in modes for blame in mode.runs}
    unexplained = [run for run in reversed(runs) if run.failed and run.id not in explained]
    tasks = [task_row(tries) for agent in agents.values() for tries in agent.tasks]
    return Report(
        runs=len(runs),
        failed=sum(run.failed for run in runs),
        unexplained=len(unexplained),
        unexplained_without_twin=sum(not agents[run.agent_id].has_twin(run) for run in unexplained),
        modes=sorted(modes, key=lambda mode: (-mode.count, mode.p_value, mode.title, mode.agent_id)),
        unexplained_runs=[run.id for run in unexplained],
        tasks=sorted(tasks, key=lambda task: (task.pass_rate, -task.tries, task.agent_id, task.group or "", task.key)),
        all_tasks=len(tasks),
        pass_k=mean_pass_k(tasks),
        state_tools=sorted({name for agent in agents.values() for name in agent.agreement.state_operations}),
    )


class _Agent:
    """The evidence in one agent's runs, which are oldest first."""

    def __init__(self, runs: list[Digest], state_tools: StateTools) -> None:
        self.tasks, near = tasks_of(runs)
        self._task_of = {run: index for index, tries in enumerate(self.tasks) for run in tries}
        self._runs = [run for run in runs if run in self._task_of]
        self.agreement = Agreement(self.tasks, state_tools)
        # Only the runs that have a successful twin are in here.
        self._departures: dict[Digest, list[Departure]] = {}
        for tries in self.tasks:
            self._contrast(tries, Successes(tries, self.agreement))
        for alike in near:
            self._contrast(alike, Successes(alike, self.agreement, with_arguments=False))

        strata = [(tries, True) for tries in self.tasks if len(tries) > 1]
        strata += [([run for run in alike if len(self.tasks[self._task_of[run]]) == 1], False) for alike in near]
        self.tests = significance.own_mark_tests(self.tasks) | significance.contrast_tests(strata, self.agreement)

        self._marked: dict[Key, list[Digest]] = defaultdict(list)
        for run in self._runs:
            departures = self._departures.get(run, [])
            for key in {mark.key for mark in run.marks} | {(each.kind, each.operation) for each in departures}:
                self._marked[key].append(run)
        self._likeness = significance.correlation(self.tasks)

    def _contrast(self, runs: Sequence[Digest], successes: Successes) -> None:
        for run in runs:
            if run not in self._departures and successes.has_twin_for(run):
                self._departures[run] = successes.departures(run)

    def has_twin(self, run: Digest) -> bool:
        return run in self._departures

    def _rate(self, runs: Iterable[Digest]) -> FailureRate:
        return significance.rate_of([(self._task_of[run], run.failed) for run in runs], self._likeness)

    def _usual_departures(self) -> set[Key]:
        """Departures that successes show as often as failures do, as when every try names its scratch file anew."""
        runs = Counter(run.failed for run in self._departures)
        showing = Counter(
            (key, run.failed) for run, its in self._departures.items() for key in {each.mark.key for each in its}
        )
        return {
            key
            for (key, failed), count in showing.items()
            if not failed and count >= _MIN_USUAL and count * runs[True] >= showing[key, True] * runs[False]
        }

    def modes(self) -> Iterator[Mode]:
        if not any(run.failed for run in self._runs):
            return
        base = self._rate(self._runs)
        rates = {key: self._rate(runs) for key, runs in self._marked.items()}
        # A mark explains nothing unless the runs that have it fail more often than runs in general.
        telling = {key for key, marked in rates.items() if marked.rate > base.rate or marked.rate == 1}
        usual = self._usual_departures()
        decided: dict[Key, list[tuple[Digest, Mark, Departure | None]]] = defaultdict(list)
        for tries in self.tasks:
            successes = [run for run in tries if not run.failed]
            shared = Counter(key for run in successes for key in {mark.key for mark in run.marks})
            harmless = {key for key, count in shared.items() if 2 * count > len(successes)}
            for run in (run for run in tries if run.failed):
                own = [mark for mark in run.marks if mark.key in telling and mark.key not in harmless]
                departures = [each for each in self._departures.get(run, []) if each.mark.key not in usual]
                if found := strongest(run, own, departures):
                    decided[found[0].key].append((run, *found))
        timeline = _Timeline(self._runs)
        for key, found_in in decided.items():
            found_in.sort(key=lambda found: (found[0].time, found[0].id), reverse=True)
            runs, mark = [run for run, _, _ in found_in], found_in[0][1]
            costs = [run.cost_usd for run in runs if run.cost_usd is not None]
            yield Mode(
                key=short_key(runs[0].agent_id, *key),
                agent_id=runs[0].agent_id,
                kind=mark.kind,
                title=mark.title + _named_arguments([departure for _, _, departure in found_in]),
                tool=mark.tool,
                count=len(runs),
                runs=[
                    Blame(id=run.id, turn=its.turn, tool=its.tool, detail=its.detail, twin=left.twin if left else None)
                    for run, its, left in found_in
                ],
                marked=rates[key],
                base=base,
                p_value=self.tests.get(key, PermutationTest()).p_value,
                tasks=len({self._task_of[run] for run in runs}),
                first_seen=format_time(runs[-1].time),
                last_seen=format_time(runs[0].time),
                trend=timeline.trend(runs),
                periods=timeline.periods(runs),
                cost_usd=sum(costs) if costs else None,
                tokens=total(run.tokens for run in runs),
            )


def strongest(run: Digest, own: list[Mark], departures: list[Departure]) -> tuple[Mark, Departure | None] | None:
    """What best explains a failed run, among its `own` marks and its departures, which come surest first."""
    first = next(iter(departures), None)
    if first and (first.rank < LOOKUP or all(mark.kind == "feedback" for mark in own)):
        # Where the missing call was tried and refused, the error says why it is missing.
        is_refused = first.kind == "missing_call" and first.step is not None
        errors = (mark for mark in run.marks if is_refused and mark.kind == "tool_error" and mark.tool == first.tool)
        return next(errors, first.mark), first
    return (own[0], None) if own else None


def _named_arguments(departures: Sequence[Departure | None]) -> str:
    """The arguments that differ in half of a mode's runs or more, for its title."""
    counts = Counter(name for departure in departures if departure for name in departure.arguments)
    names = [name for name, count in counts.most_common(_NAMED_ARGUMENTS) if 2 * count >= len(departures)]
    return f" ({', '.join(names)})" if names else ""


class _Timeline:
    def __init__(self, runs: Sequence[Digest]) -> None:
        times = [run.time.timestamp() for run in runs]
        self._start, self._span = times[0], times[-1] - times[0]
        self._middle = times[len(times) // 2]
        self._earlier = sum(time < self._middle for time in times)
        self._later = len(times) - self._earlier
        self._is_dated = all(run.is_dated for run in runs) or self._span >= _MIN_UNDATED_SPAN_S

    def periods(self, runs: Iterable[Digest]) -> list[int]:
        places = ((run.time.timestamp() - self._start) / self._span if self._span else 1 for run in runs)
        counts = Counter(min(_PERIODS - 1, int(place * _PERIODS)) for place in places)
        return [counts[period] for period in range(_PERIODS)]

    def trend(self, runs: Sequence[Digest]) -> Trend | None:
        """Compares the mode's share of the later half of all runs with the earlier, so more traffic is no rise."""
        if not self._is_dated or 2 * min(self._earlier, self._later) < _MIN_TREND_RUNS:
            return None
        later = sum(run.time.timestamp() >= self._middle for run in runs)
        change = later / self._later - (len(runs) - later) / self._earlier
        share = len(runs) / (self._earlier + self._later)
        noise = math.sqrt(share * (1 - share) * (1 / self._earlier + 1 / self._later))
        return "steady" if abs(change) <= _TREND_Z * noise else "rising" if change > 0 else "falling"
