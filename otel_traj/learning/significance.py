"""Whether runs with a mark fail more often than chance allows.

Tries of a task share its difficulty, so outcomes are only ever permuted within a task. A contrast mark is made from the
outcomes, and marks failed runs under any outcomes at all, so its test makes the marks again for each permutation.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import combinations
from operator import or_
from statistics import NormalDist

from msgspec import Struct

from otel_traj.document.scores import wilson_interval
from otel_traj.learning.contrast import Agreement
from otel_traj.learning.digests import Digest
from otel_traj.learning.evidence import Kind

Key = tuple[Kind, str]
# The values of a count, each with its probability if outcomes have nothing to do with marks.
Distribution = tuple[tuple[int, float], ...]

# The chance that a report calls any mode significant when none is: one side of a 95% interval.
_LEVEL = 0.025
# Larger tasks are tested in blocks, so that every permutation can be counted.
_BLOCK = 8
# From this variance on, a sum is close enough to normal.
_NORMAL_VARIANCE = 25
_NEGLIGIBLE = 1e-15


class FailureRate(Struct, frozen=True):
    """A failure rate with its 95% interval."""

    failed: int
    runs: int
    rate: float
    low: float
    high: float


def correlation(tasks: Sequence[Sequence[Digest]]) -> float:
    """How alike the outcomes of two tries of one task are, from 0 to 1."""
    runs = sum(map(len, tasks))
    rate = sum(run.failed for tries in tasks for run in tries) / (runs or 1)
    pairs = sum(len(tries) * (len(tries) - 1) for tries in tasks)
    if not pairs or rate in (0, 1):
        return 1.0
    products = 0.0
    for tries in tasks:
        residuals = [run.failed - rate for run in tries]
        products += sum(residuals) ** 2 - sum(residual**2 for residual in residuals)
    return min(1.0, max(0.0, products / pairs / (rate * (1 - rate))))


def rate_of(outcomes: Sequence[tuple[int, bool]], likeness: float) -> FailureRate:
    """The failure rate of (task, failed) pairs. Its Wilson interval allows for how alike a task's tries are."""
    runs, failed = len(outcomes), sum(failed for _, failed in outcomes)
    size = sum(count**2 for count in Counter(task for task, _ in outcomes).values()) / runs
    n, rate = runs / (1 + (size - 1) * likeness), failed / runs
    return FailureRate(failed, runs, rate, *wilson_interval(rate, n))


class PermutationTest:
    """A count of failed runs that have a mark, summed over independent strata."""

    def __init__(self) -> None:
        self._observed = 0
        self._strata: list[Distribution] = []

    def add(self, observed: int, distribution: Distribution) -> None:
        if len(distribution) > 1:
            self._observed += observed
            self._strata.append(distribution)

    def add_table(self, runs: int, failed: int, marked: int, observed: int) -> None:
        """A stratum in which `observed` of the `marked` runs failed."""
        self.add(observed, _hypergeometric(runs, failed, marked))

    @property
    def least_p_value(self) -> float:
        return math.prod(distribution[-1][1] for distribution in self._strata)

    @property
    def p_value(self) -> float:
        means = [sum(value * p for value, p in stratum) for stratum in self._strata]
        variance = sum((v - mean) ** 2 * p for s, mean in zip(self._strata, means, strict=True) for v, p in s)
        if variance >= _NORMAL_VARIANCE:
            return NormalDist().cdf((sum(means) - self._observed + 0.5) / math.sqrt(variance))
        sums = {0: 1.0}
        for stratum in self._strata:
            before, sums = sums, defaultdict(float)
            for total, chance in before.items():
                for value, p in stratum if chance > _NEGLIGIBLE else ():
                    sums[total + value] += chance * p
        return min(1.0, sum(chance for total, chance in sums.items() if total >= self._observed))


def threshold(tests: Iterable[PermutationTest]) -> float:
    """The p-value up to which a test is significant: Bonferroni's, over those that could reach it (Tarone's rule)."""
    least = sorted(test.least_p_value for test in tests)
    return _LEVEL / next((k for k in range(1, len(least)) if least[k] > _LEVEL / k), len(least) or 1)


def own_mark_tests(tasks: Sequence[Sequence[Digest]]) -> dict[Key, PermutationTest]:
    """A test for each mark that runs show by themselves.

    Tries are compared within each task that has the mark only at times. The other tasks count as one run each.
    """
    tests: dict[Key, PermutationTest] = defaultdict(PermutationTest)
    # For each mark, the outcomes of the tasks that always have it, and of those that have it at times.
    always: dict[Key, list[bool]] = defaultdict(list)
    at_times: dict[Key, list[bool]] = defaultdict(list)
    outcomes = [min(tries, key=lambda run: run.id).failed for tries in tasks]
    for tries, outcome in zip(tasks, outcomes, strict=True):
        marked: dict[Key, list[bool]] = defaultdict(list)
        for run in tries:
            for key in {mark.key for mark in run.marks}:
                marked[key].append(run.failed)
        failed = sum(run.failed for run in tries)
        for key, its in marked.items():
            (always if len(its) == len(tries) else at_times)[key].append(outcome)
            tests[key].add(sum(its), _hypergeometric(len(tries), failed, len(its)))
    failed = sum(outcomes)
    for key, its in always.items():
        tests[key].add(
            sum(its), _hypergeometric(len(tasks) - len(at_times[key]), failed - sum(at_times[key]), len(its))
        )
    return tests


def contrast_tests(strata: Iterable[tuple[Sequence[Digest], bool]], agreement: Agreement) -> dict[Key, PermutationTest]:
    """A test for each kind of departure from successes.

    A stratum is the tries of a task with True, or runs of near tasks with False, as their arguments are not compared.
    """
    tests: dict[Key, PermutationTest] = defaultdict(PermutationTest)
    for runs, with_arguments in strata:
        ordered = sorted((run for run in runs if agreement.can_compare(run)), key=lambda run: run.id)
        for start in range(0, len(ordered), _BLOCK):
            block = ordered[start : start + _BLOCK]
            passed = _bits(i for i, run in enumerate(block) if not run.failed)
            if 0 < passed.bit_count() < len(block):
                for key, traits in _traits(block, agreement, with_arguments).items():
                    tests[key].add(_marked(traits, passed), _permuted(traits, len(block), passed.bit_count()))
    return tests


def _traits(block: Sequence[Digest], agreement: Agreement, with_arguments: bool) -> dict[Key, frozenset[int]]:
    """For each possible mode, sets of runs as bits. The runs of a set get the mark if no success is among them."""
    making: dict[str, dict[object, int]] = defaultdict(lambda: defaultdict(int))
    for index, run in enumerate(block):
        for calls in agreement.calls(run, with_arguments=with_arguments):
            for call in calls:
                making[call[0]][call] |= 1 << index
    traits: dict[Key, frozenset[int]] = {}
    for operation, makers in making.items():
        counts = [sum(runs >> index & 1 for runs in makers.values()) for index in range(len(block))]
        cuts = sorted(set(counts))[1:]
        more = [_bits(i for i, count in enumerate(counts) if count >= cut) for cut in cuts]
        traits["extra_call", operation] = frozenset(more)
        traits["missing_call", operation] = frozenset(runs ^ (1 << len(block)) - 1 for runs in more)
        if len(makers) > 1:
            traits["other_argument", operation] = frozenset(makers.values())
    return traits


def _bits(indexes: Iterable[int]) -> int:
    return sum(1 << index for index in indexes)


def _marked(traits: frozenset[int], passed: int) -> int:
    return reduce(or_, (runs for runs in traits if not runs & passed), 0).bit_count()


@lru_cache(maxsize=4096)
def _permuted(traits: frozenset[int], runs: int, passed: int) -> Distribution:
    counts = Counter(_marked(traits, _bits(chosen)) for chosen in combinations(range(runs), passed))
    return _distribution(counts)


@lru_cache(maxsize=256)
def _hypergeometric(runs: int, failed: int, marked: int) -> Distribution:
    """The distribution of how many of the marked runs fail by chance."""

    def log_comb(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    values = range(max(0, marked - (runs - failed)), min(marked, failed) + 1)
    whole = log_comb(runs, marked)
    return tuple((k, math.exp(log_comb(failed, k) + log_comb(runs - failed, marked - k) - whole)) for k in values)


def _distribution(counts: Mapping[int, int]) -> Distribution:
    total = sum(counts.values())
    return tuple((value, counts[value] / total) for value in sorted(counts))
