"""Tests practices against the outcomes of runs.

Each run follows a practice, breaks it, or has no occasion to. Sets of runs are the bits of an integer.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from otel_traj.learning.episodes import Episode
from otel_traj.learning.findings import Finding, Subject
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.significance import PermutationTest
from otel_traj.learning.tasks import tasks_of

# For each family of practices, the chance that it gives a rule if outcomes have nothing to do with actions.
LEVEL = 0.005
# If outcomes do depend on actions, the share of a family's rules that may be due to chance.
_FALSE_SHARE = 0.025
# Of two practices that mark the same runs, the one that says more is chosen unless its evidence is clearly weaker.
_PREFERENCE = {"before": 1.3, "pair": 1.25, "value": 1.25, "procedure": 1.2, "after": 1.1, "first": 1.1, "cue": 0.9}
_SAME_RUNS = 0.7
_MIN_GAIN = 0.15
# The share of successes that must follow a practice. One that changes state must be what nearly every task needs.
SOME, HALF, MOST = 0.3, 0.5, 0.7
# Fewer near tasks than this are too few to be compared among themselves.
_MIN_NEAR = 10


@dataclass(frozen=True)
class Practice:
    subject: Subject
    text: str
    follows: int
    breaks: int
    # The names of the actions that the practice is about.
    names: frozenset[str]
    share: float = SOME
    topic: Subject | None = None


class Outcomes:
    """Which runs failed, and which may be compared: the tries of a task, else one try each of near tasks."""

    def __init__(self, runs: Sequence[Episode]) -> None:
        # A model's outage is no choice of the agent.
        runs = [run for run in runs if run.digest.is_decided and all(m.kind != "model_error" for m in run.digest.marks)]
        scores = [run.score for run in runs if run.score is not None]
        self.runs = [run for run in runs if run.score is not None or run.digest.failed or not scores]
        self.all = (1 << len(self.runs)) - 1
        self.failed = bits(run.digest.failed for run in self.runs)
        if scores and self.failed in (0, self.all):
            mean = fmean(scores)
            self.failed = bits((run.score or 0) < mean for run in self.runs)
        self.passed = self.all ^ self.failed
        bit = {run.digest: 1 << at for at, run in enumerate(self.runs)}
        tasks, near = tasks_of(bit)
        self._tasks = [sum(bit[run] for run in tries) for tries in tasks if len(tries) > 1]
        firsts = {tries[0] for tries in tasks}
        self._near = [sum(bit[run] for run in alike) for alike in near if len(firsts & set(alike)) >= _MIN_NEAR]
        self._near.append(self.all ^ sum(self._near))

    def members(self, runs: int) -> list[Episode]:
        return [run for at, run in enumerate(self.runs) if runs >> at & 1]

    def findings(self, families: Iterable[Iterable[Practice]]) -> list[Finding]:
        """The practices that beat chance, strongest first, and each thing said once.

        At least one must pass Bonferroni's correction, which shows that actions matter at all. The Benjamini-Hochberg
        procedure then admits the others.
        """
        tested = [self._tested(family) for family in families]
        if not any(p_value <= LEVEL / tried for tried, its in tested for p_value, _ in its):
            return []
        found = []
        for tried, its in tested:
            distinct = enumerate({(each.follows, each.breaks): p_value for p_value, each in its}.values(), 1)
            most = max((p_value for rank, p_value in distinct if p_value <= _FALSE_SHARE * rank / tried), default=-1)
            found += [each for each in its if each[0] <= most]
        found.sort(key=lambda each: math.log(each[0] or 1e-300) * _PREFERENCE.get(each[1].subject[0], 1))
        return _distinct([practice for _, practice in found], self)

    def _tested(self, family: Iterable[Practice]) -> tuple[int, list[tuple[float, Practice]]]:
        """How many practices have enough runs on both sides, and those that would be worth a rule, by p-value."""
        testable = [each for each in family if min(each.follows.bit_count(), each.breaks.bit_count()) >= MIN_SUPPORT]
        tested = []
        for each in testable:
            good, bad = (each.follows & self.passed).bit_count(), (each.breaks & self.passed).bit_count()
            gain = good / each.follows.bit_count() - bad / each.breaks.bit_count()
            if gain >= _MIN_GAIN and good >= each.share * (good + bad):
                tested.append((self._p_value(each), each))
        # Practices that split the runs alike are one test.
        return len({(each.follows, each.breaks) for each in testable}), sorted(tested, key=lambda each: each[0])

    def _p_value(self, practice: Practice) -> float:
        follows, breaks = practice.follows, practice.breaks
        # Runs that meet one condition are alike already.
        near = [self.all] if practice.subject[0] == "cue" else self._near
        strata, rest = [], follows | breaks
        for task in self._tasks:
            tries = task & rest
            rest ^= tries
            if tries & follows and tries & breaks:
                strata.append(tries)
            else:
                rest |= tries & -tries
        # Tasks whose tries are split alike can be pooled, since their difficulty weighs on both sides equally.
        pooled: dict[tuple[int, int], int] = defaultdict(int)
        for tries in strata:
            pooled[(tries & follows).bit_count(), tries.bit_count()] |= tries
        others = [alike & rest for alike in near]
        return min(self._test([*each, *others], breaks).p_value for each in (strata, pooled.values()))

    def _test(self, strata: Iterable[int], breaks: int) -> PermutationTest:
        test = PermutationTest()
        for runs in strata:
            counts = (runs, runs & self.failed, runs & breaks, runs & breaks & self.failed)
            test.add_table(*(each.bit_count() for each in counts))
        return test


def _distinct(ranked: Sequence[Practice], outcomes: Outcomes) -> list[Finding]:
    chosen: dict[Practice, Finding] = {}
    for practice in ranked:
        if same := next((each for each in chosen if _says_the_same(each, practice)), None):
            chosen[same].merged.append(practice.subject)
        elif not any(practice.topic and each.topic == practice.topic for each in chosen):
            good, bad = practice.follows & outcomes.passed, practice.breaks & outcomes.failed
            evidence = (
                f"{good.bit_count()} of {practice.follows.bit_count()} runs that kept to it succeeded, "
                f"and {practice.breaks.bit_count() - bad.bit_count()} of {practice.breaks.bit_count()} that did not."
            )
            # A warning rests on the failures, and advice on the successes.
            runs = outcomes.members(bad if practice.subject[0] in ("avoid", "avoid value", "repeat") else good)
            chosen[practice] = Finding(practice.subject, practice.text, "contrast", evidence, runs, practice.topic)
    return list(chosen.values())


def _says_the_same(one: Practice, other: Practice) -> bool:
    """Whether they are about the same actions, and the same runs follow them. A procedure says more than one call."""
    if other.subject[0] == "procedure" and one.subject[0] in ("call", "avoid", "repeat"):
        return False
    if (one.subject[0], other.subject[0]) == ("avoid", "repeat") and one.names == other.names:
        return True
    a, b, c, d = ((x & y).bit_count() for x in (one.follows, one.breaks) for y in (other.follows, other.breaks))
    spread = math.sqrt((a + b) * (c + d) * (a + c) * (b + d))
    is_alike = bool(spread) and (a * d - b * c) / spread >= _SAME_RUNS
    return one.subject == other.subject or (is_alike and not one.names.isdisjoint(other.names))


def bits(flags: Iterable[bool]) -> int:
    return sum(1 << at for at, flag in enumerate(flags) if flag)
