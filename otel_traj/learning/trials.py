"""A playbook's trial: an interval for the new version's gain that holds at every look, and the verdict.

The interval is a confidence sequence by betting (Waudby-Smith and Ramdas, "Estimating means of bounded random
variables by betting", 2024). The bets are on each unit's centred score, weighted by the chance of its side, as in
Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro, "Anytime-valid off-policy inference for contextual bandits",
2024. It rests on the random assignment alone, so tasks and scores may drift during a trial.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct, field

Verdict = Literal["better", "worse", "undecided"]

DEFAULT_SHARE = 0.5
# Each test's chance of ever being wrong. For two equal versions, twice `_SCORE_ERROR` plus `_LOSS_ERROR` makes 5%.
_SCORE_ERROR = 0.024
_UNSCORED_ERROR = 0.05
_LOSS_ERROR = 0.002
# Far weaker evidence of lost runs is enough to put a promotion off, since they may be the new version's failures.
_DOUBT_ERROR = 0.5
# Capital is spread over these shares of the largest safe bet. They suit gains from 90 points to under one.
_STAKES = tuple(0.9 * 0.6**step for step in range(10))
_MAX_LOOKS = 60
# The forecast assumes a gain of at least this, since none at all is never decided.
_SMALLEST_GAIN = 0.05


class Unit(NamedTuple):
    """A run, or the runs of one conversation. `score` is the mean of those that have one, from 0 to 1."""

    is_new: bool
    score: float | None
    time: str = ""
    runs: int = 1
    is_running: bool = False
    # The unit began so lately that others which began at the same time may not be stored yet.
    is_recent: bool = False
    # One of the unit's runs never reported its end.
    broke_off: bool = False
    # The means over the unit's runs.
    tokens: float | None = None
    cost_usd: float | None = None


class TrialSide(Struct, kw_only=True):
    """`scored` and `missing` count units. `tokens` and `cost_usd` are means for a run."""

    runs: int = 0
    units: int = 0
    scored: int = 0
    missing: int = 0
    score: float | None = None
    tokens: float | None = None
    cost_usd: float | None = None


class Look(Struct):
    """The interval after so many runs."""

    runs: int
    time: str
    difference: float | None
    low: float
    high: float


class Result(Struct, kw_only=True):
    """`difference` is the new version's mean score less the control's. `interval` is its 95% confidence sequence."""

    verdict: Verdict = "undecided"
    difference: float | None = None
    interval: tuple[float, float] = (-1.0, 1.0)
    runs_needed: int | None = None
    new: TrialSide = field(default_factory=TrialSide)
    control: TrialSide = field(default_factory=TrialSide)
    history: list[Look] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class _Bets:
    """A test by betting that the mean of values within ±`bound` is above 0. If it is not, capital rarely grows."""

    def __init__(self, bound: float) -> None:
        self._bets = [stake / bound for stake in _STAKES]
        self._log_capitals = [0.0] * len(_STAKES)
        self.count = 0

    def add(self, value: float) -> None:
        self.count += 1
        self._log_capitals = [
            capital + math.log1p(bet * value) for bet, capital in zip(self._bets, self._log_capitals, strict=True)
        ]

    def rules_out(self, mean: float, error: float) -> bool:
        """Whether the true mean is above `mean`. By Ville's inequality, the chance of ever erring is `error`."""
        logs, goal = self._log_capitals, -math.log(error)
        if mean:
            # A bet is expected to multiply its capital by 1 + bet * mean, which is at most exp(bet * mean).
            logs = [capital - bet * mean * self.count for bet, capital in zip(self._bets, logs, strict=True)]
        most = max(logs)
        return most >= goal and most + math.log(sum(math.exp(each - most) for each in logs) / len(logs)) >= goal

    def lower_bound(self, error: float) -> float:
        """The highest mean from -1 to 1 that the values rule out, found by bisection."""
        low, high = -1.0, 1.0
        for _ in range(16):
            middle = (low + high) / 2
            low, high = (middle, high) if self.rules_out(middle, error) else (low, middle)
        return low

    def values_needed(self, mean: float, mean_square: float, error: float) -> float:
        """About how many more such values it takes to rule out 0."""
        if self.rules_out(0, error):
            return 0
        # Neighbouring bets gain nearly as much as the best one.
        goal = math.log(len(_STAKES) / 2 / error)
        return min(
            (
                max(1, (goal - capital) / growth)
                for bet, capital in zip(self._bets, self._log_capitals, strict=True)
                if (growth := bet * mean - bet**2 * mean_square / 2) > 0
            ),
            default=goal * 2 * mean_square / mean**2,
        )


class _Gain:
    """The difference between the sides' means."""

    def __init__(self, share: float) -> None:
        self._share = share
        self.above, self.below = (_Bets(1 / min(share, 1 - share)) for _ in range(2))
        self._sums, self._counts = {True: 0.0, False: 0.0}, {True: 0, False: 0}
        self._squares = 0.0

    def add(self, is_new: bool, score: float) -> None:
        # Any centre that is fixed before the score is seen keeps the mean. One near the scores lowers the variance.
        centre = (sum(self._sums.values()) + 1) / (self.above.count + 2)
        value = (score - centre) / (self._share if is_new else self._share - 1)
        self.above.add(value)
        self.below.add(-value)
        self._sums[is_new] += score
        self._counts[is_new] += 1
        self._squares += value**2

    @property
    def difference(self) -> float | None:
        if not all(self._counts.values()):
            return None
        return self._sums[True] / self._counts[True] - self._sums[False] / self._counts[False]

    def interval(self) -> tuple[float, float]:
        low, high = self.above.lower_bound(_SCORE_ERROR), -self.below.lower_bound(_SCORE_ERROR)
        difference = self.difference or 0
        return min(low, difference), max(high, difference)

    def units_needed(self, gain: float, error: float) -> float:
        # The estimate starts from the largest variance that scores can have.
        mean_square = (self._squares + 1 / (self._share * (1 - self._share))) / (self.above.count + 4)
        return (self.above if gain > 0 else self.below).values_needed(abs(gain), mean_square, error)


class Comparison:
    """Compares the two sides of a trial. Units must be added in the order in which they began."""

    def __init__(self, share: float) -> None:
        self._share = share
        self.scores = _Gain(share)
        # A verdict must hold however the running units end, since failures may take longer than successes, or less.
        # The first also has every missing score as 0, so a version cannot win by leaving its failures unscored.
        self._pessimistic, self._optimistic = _Gain(share), _Gain(share)
        # Both bet that the new version has less than its share of the runs that reach their end. `_losses` leaves out
        # recent units, where a version that is merely slower would fall short too.
        self._shortfall, self._losses = (_Bets(max(share, 1 - share)) for _ in range(2))

    def add(self, unit: Unit) -> None:
        if unit.score is not None:
            for gain in (self.scores, self._pessimistic, self._optimistic):
                gain.add(unit.is_new, unit.score)
        elif unit.is_running:
            self._pessimistic.add(unit.is_new, not unit.is_new)
            self._optimistic.add(unit.is_new, unit.is_new)
        else:
            self._pessimistic.add(unit.is_new, 0)
        if unit.score is not None or not unit.broke_off:
            self._shortfall.add(self._share - unit.is_new)
            if not unit.is_recent:
                self._losses.add(self._share - unit.is_new)

    def is_short_of_runs(self, error: float) -> bool:
        return self._shortfall.rules_out(0, error)

    @property
    def loses_runs(self) -> bool:
        return self._losses.rules_out(0, _LOSS_ERROR)

    @property
    def scores_higher(self) -> bool:
        return self.scores.above.rules_out(0, _SCORE_ERROR)

    @property
    def wins_at_worst(self) -> bool:
        return self._pessimistic.above.rules_out(0, _UNSCORED_ERROR)

    @property
    def scores_lower(self) -> bool:
        return self.scores.below.rules_out(0, _SCORE_ERROR)

    @property
    def verdict(self) -> Verdict:
        if self.loses_runs or (self.scores_lower and self._optimistic.below.rules_out(0, _UNSCORED_ERROR)):
            return "worse"
        wins = self.scores_higher and self.wins_at_worst
        return "better" if wins and not self.is_short_of_runs(_DOUBT_ERROR) else "undecided"

    def units_needed(self) -> float:
        """About how many more units a verdict takes, if the difference is as it seems.

        A difference over few units is mostly noise, so it is drawn towards 20 points.
        """
        scored, ended = self.scores.above.count, self._pessimistic.above.count
        seen, scored_share = self.scores.difference or 0, (scored + 1) / (ended + 1)
        gain = math.copysign(max((abs(seen) * scored + 0.2 * 20) / (scored + 20), _SMALLEST_GAIN), seen)
        needed = self.scores.units_needed(gain, _SCORE_ERROR) / scored_share
        return max(needed, self._pessimistic.units_needed(gain * scored_share, _UNSCORED_ERROR) if gain > 0 else 0)


def evaluate(units: list[Unit], share: float) -> Result:
    """The trial as its scores stand now. A late or changed score takes its run's place."""
    comparison, history, runs = Comparison(share), [], 0
    stride = math.ceil(len(units) / _MAX_LOOKS)
    for number, unit in enumerate(units, 1):
        comparison.add(unit)
        runs += unit.runs
        if number % stride == 0 or number == len(units):
            history.append(Look(runs, unit.time, comparison.scores.difference, *comparison.scores.interval()))
    new, control = (_side([unit for unit in units if unit.is_new == is_new]) for is_new in (True, False))
    needed = comparison.units_needed() * (runs / len(units) if units else 1)
    return Result(
        verdict=comparison.verdict,
        difference=comparison.scores.difference,
        interval=comparison.scores.interval(),
        runs_needed=max(10, int(float(f"{round(needed, -1):.2g}"))) if comparison.verdict == "undecided" else None,
        new=new,
        control=control,
        history=history,
        notices=list(_notices(comparison, new, control)),
    )


def _notices(comparison: Comparison, new: TrialSide, control: TrialSide) -> Iterable[str]:
    if comparison.loses_runs:
        yield "Too few of the new version's runs reached their end. It seems to make the agent crash or hang."
    elif comparison.is_short_of_runs(_DOUBT_ERROR if comparison.scores_higher else _LOSS_ERROR):
        yield "The new version has less than its share of the runs. Some may be slow, lost or deleted."
    if not (new.scored or control.scored):
        if new.missing or control.missing:
            yield "No run has a score. Give runs a reward or feedback, or name a judge."
    elif new.missing or control.missing:
        yield (
            f"Scores are missing for {new.missing:,} of {new.units:,} with the new version, "
            f"and for {control.missing:,} of {control.units:,} without it."
        )
    if comparison.scores_higher and not comparison.wins_at_worst:
        yield "The new version scores higher, but missing scores could explain it. It must also win with those as 0."
    if comparison.scores_lower and comparison.verdict == "undecided":
        yield "The new version scores lower, but runs that have not ended could change that."


def _side(units: list[Unit]) -> TrialSide:
    return TrialSide(
        runs=sum(unit.runs for unit in units),
        units=len(units),
        scored=sum(unit.score is not None for unit in units),
        missing=sum(unit.score is None and not unit.is_running for unit in units),
        score=_mean((unit.score, 1) for unit in units),
        tokens=_mean((unit.tokens, unit.runs) for unit in units),
        cost_usd=_mean((unit.cost_usd, unit.runs) for unit in units),
    )


def _mean(weighted: Iterable[tuple[float | None, int]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None]
    return sum(value * weight for value, weight in known) / sum(weight for _, weight in known) if known else None
