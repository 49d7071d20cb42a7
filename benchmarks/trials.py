"""How often a playbook's trial reaches each verdict, in seeded simulations with a look after every run.

python benchmarks/trials.py --trials 500
"""

import argparse
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

from otel_traj.client.offers import Candidate, Offer
from otel_traj.learning.trials import Comparison, Unit, Verdict

MAX_FALSE_VERDICTS = 0.05
MIN_POWER = 0.8


@dataclass(frozen=True)
class Case:
    """`control` and `new` are chances of success. A check gets the shares of `better` and `worse`."""

    name: str
    control: float
    new: float
    check: Callable[[float, float], bool]
    runs: int = 600
    share: float = 0.5
    # The chance that a run has no score, and that a failure of the new version has none.
    unscored: float = 0
    failures_unscored: float = 0
    # The chance that a run of the new version crashes before anything is stored.
    crashes: float = 0
    # Added to both sides' chances in every other stretch of 100 runs.
    drift: float = 0
    # A score comes up to so many runs late, and that of a success twice as late.
    delay: int = 0


def is_rarely_decided(better: float, worse: float) -> bool:
    return better + worse <= MAX_FALSE_VERDICTS


def is_confirmed(better: float, worse: float) -> bool:
    return better >= MIN_POWER


def is_withdrawn(better: float, worse: float) -> bool:
    return worse >= MIN_POWER and better <= MAX_FALSE_VERDICTS


def rarely_wins(better: float, worse: float) -> bool:
    return better <= MAX_FALSE_VERDICTS


CASES = [
    *(Case(f"Identical, {rate:.0%}", rate, rate, is_rarely_decided) for rate in (0.1, 0.5, 0.9)),
    Case("Identical, 5,000 runs", 0.5, 0.5, is_rarely_decided, runs=5000),
    Case("Identical, a share of 10%", 0.5, 0.5, is_rarely_decided, share=0.1),
    Case("Identical, drifting by 50 points", 0.2, 0.2, is_rarely_decided, drift=0.5),
    Case("Identical, late scores", 0.5, 0.5, is_rarely_decided, runs=300, delay=20),
    Case("Identical, half of new failures unscored", 0.5, 0.5, rarely_wins, failures_unscored=0.5),
    *(Case(f"{n}0% to {n + 2}0%", n / 10, n / 10 + 0.2, is_confirmed) for n in range(1, 8)),
    Case("40% to 60%, a fifth unscored", 0.4, 0.6, is_confirmed, runs=900, unscored=0.2),
    Case("60% to 40%", 0.6, 0.4, is_withdrawn),
    Case("55% to 3%", 0.55, 0.03, is_withdrawn),
    Case("Half of new runs crash unseen", 0.5, 0.5, is_withdrawn, crashes=0.5),
]


def units(case: Case, chance: random.Random) -> Iterator[Unit | None]:
    offer = Offer(candidate=Candidate(1, "new", str(chance.random()), case.share))
    for number in range(case.runs):
        is_new = bool(offer.assign(None, str(number))[0].version)
        passed = chance.random() < (case.new if is_new else case.control) + case.drift * (number // 100 % 2)
        unscored = chance.random() < (case.failures_unscored if is_new and not passed else case.unscored)
        yield None if is_new and chance.random() < case.crashes else Unit(is_new, None if unscored else float(passed))


def looks(case: Case, chance: random.Random) -> Iterator[Verdict]:
    comparison = Comparison(case.share)
    waiting: list[tuple[Unit, float]] = []
    for number, unit in enumerate(units(case, chance)):
        if unit and case.delay:
            waiting.append((unit, number + chance.random() * case.delay * (1 + (unit.score or 0))))
        elif unit:
            comparison.add(unit)
        while waiting and waiting[0][1] <= number:
            comparison.add(waiting.pop(0)[0])
        # As in the service, each look takes the scores as they stand.
        now = deepcopy(comparison) if waiting else comparison
        for late, scored_at in waiting:
            now.add(late if scored_at <= number else late._replace(score=None))
        yield now.verdict


def simulate(case: Case, trials: int) -> tuple[float, float, float | None]:
    """The shares of trials that end as better and as worse, and the median number of runs that those took."""
    chance, verdicts, lengths = random.Random(case.name), Counter[Verdict](), list[int]()
    for _ in range(trials):
        if ended := next(((n, each) for n, each in enumerate(looks(case, chance), 1) if each != "undecided"), None):
            lengths.append(ended[0])
            verdicts[ended[1]] += 1
    return verdicts["better"] / trials, verdicts["worse"] / trials, statistics.median(lengths) if lengths else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500, help="for each case of 600 runs; costlier ones get fewer")
    asked, missed = parser.parse_args(), []
    print("| Case | Trials | Runs | Better | Worse | Median runs to a verdict |\n| --- | --- | --- | --- | --- | --- |")
    for case in CASES:
        trials = asked.trials // (4 if case.delay or case.runs > 1000 else 1)
        better, worse, length = simulate(case, trials)
        median = f"{length:.0f}" if length and better + worse > 0.5 else ""
        print(f"| {case.name} | {trials} | {case.runs} | {better:.1%} | {worse:.1%} | {median} |", flush=True)
        missed += [case.name] * (not case.check(better, worse))
    if missed:
        raise SystemExit(f"Missed the aim: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
