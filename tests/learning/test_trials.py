"""Seeded simulations with a look after every run. benchmarks/trials.py has more and longer ones."""

import random
from collections import Counter

import pytest

from otel_traj.client.offers import Candidate, Offer
from otel_traj.learning.trials import Comparison, Unit, evaluate


def units(chance, control, new, runs=600, change=lambda unit, chance: unit):
    for _ in range(runs):
        is_new = chance.random() < 0.5
        if unit := change(Unit(is_new, float(chance.random() < (new if is_new else control))), chance):
            yield unit


def verdicts(trials, *arguments, **options):
    chance, ended = random.Random(22), Counter()
    for _ in range(trials):
        comparison = Comparison(0.5)
        for unit in units(chance, *arguments, **options):
            comparison.add(unit)
            if comparison.verdict != "undecided":
                break
        ended[comparison.verdict] += 1
    return ended


def test_identical_versions_are_rarely_decided():
    assert verdicts(60, 0.5, 0.5, runs=300)["undecided"] >= 57


@pytest.mark.parametrize("base", [0.1, 0.4, 0.7])
def test_a_gain_of_20_points_is_confirmed_within_600_runs(base):
    assert verdicts(15, base, base + 0.2)["better"] >= 12


def test_a_harmful_version_is_withdrawn_soon():
    assert verdicts(10, 0.55, 0.03, runs=100) == {"worse": 10}


def test_leaving_failures_unscored_does_not_win():
    def hide(unit, chance):
        return unit._replace(score=None) if unit.is_new and not unit.score else unit

    result = evaluate(list(units(random.Random(1), 0.5, 0.5, change=hide)), 0.5)
    assert (result.verdict, result.interval[0] > 0, result.control.missing) == ("undecided", True, 0)
    assert f"missing for {result.new.missing} of {result.new.units} with the new version" in result.notices[0]
    assert "missing scores could explain it" in result.notices[1]


@pytest.mark.parametrize("crashed", [None, Unit(True, None, broke_off=True)], ids=["never stored", "killed"])
def test_a_version_that_makes_runs_crash_is_withdrawn(crashed):
    def crash(unit, chance):
        return crashed if unit.is_new and chance.random() < 0.7 else unit

    assert verdicts(5, 0.5, 0.5, change=crash) == {"worse": 5}


@pytest.mark.parametrize("slow_score", [0, 1])
def test_no_verdict_comes_from_which_runs_end_first(slow_score):
    def delay(unit, chance):
        return Unit(True, None, is_running=True) if unit.is_new and unit.score == slow_score else unit

    assert verdicts(3, 0.5, 0.5, runs=300, change=delay) == {"undecided": 3}


def test_a_slower_version_is_not_taken_for_one_that_crashes():
    result = evaluate([Unit(False, 1, is_recent=True)] * 32, 0.5)
    assert (result.verdict, "less than its share" in result.notices[0]) == ("undecided", True)


def test_higher_scores_wait_while_the_new_version_is_short_of_runs():
    tried = [Unit(True, 1), Unit(False, 1), Unit(False, 0)] * 40
    result = evaluate([unit._replace(is_recent=True) for unit in tried], 0.5)
    assert (result.verdict, result.interval[0] > 0) == ("undecided", True)
    assert "less than its share" in result.notices[0]


def test_the_interval_narrows_around_the_gain_and_the_forecast_is_near():
    seen = list(units(random.Random(3), 0.4, 0.5, runs=4000))
    early, late = evaluate(seen[:100], 0.5), evaluate(seen, 0.5)
    assert all(look.low <= 0.1 <= look.high for look in late.history)
    assert late.interval[1] - late.interval[0] < 0.15 < early.interval[1] - early.interval[0]
    assert (early.verdict, late.verdict, late.runs_needed, late.history[-1].runs) == ("undecided", "better", None, 4000)
    assert 100 < early.runs_needed < 6000
    assert 200 < evaluate([], 0.5).runs_needed < 400


def test_a_share_of_runs_gets_the_new_version_and_a_conversation_keeps_its_side():
    offer, other = (Offer(candidate=Candidate(1, "new", trial, 0.25)) for trial in ("t1", "t2"))
    sides = [offer.assign(None, f"run-{n}")[0].version for n in range(2000)]
    assert sum(sides) == pytest.approx(500, abs=60)
    assert sum(other.assign(None, f"run-{n}")[0].version for n in range(2000) if sides[n]) == pytest.approx(125, abs=35)
    assert all(offer.assign(f"c{n}", "one") == offer.assign(f"c{n}", "two") for n in range(20))
    assert offer.assign(None, None)[1] == {"otel_traj.playbook.version": 0}
