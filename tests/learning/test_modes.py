"""A report's figures: rates, significance, trends and the table of tasks."""

import json
import random
import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from otel_traj.learning import analyse, digest
from support import needs
from support.tries import call, run

CANCEL = call("cancel_order", id=1)
BROKEN = call("get_stock", "Error: away")


def tries(tasks, *kinds):
    """For each task, a try of each kind, which is a reward and then calls."""
    return [digest(run(*kind, group=f"task-{n}"), cost_usd=0.5) for n in range(tasks) for kind in kinds]


def test_a_mode_that_recurs_is_significant_and_has_its_figures():
    report = analyse(tries(8, (0, CANCEL), (0, CANCEL), (1,), (1,)))
    (mode,) = report.modes
    assert mode.title == "cancel_order was called where successful runs don't call it"
    assert (mode.count, mode.tasks, mode.cost_usd, sum(mode.periods)) == (16, 8, 8, 16)
    assert (mode.marked.failed, mode.marked.runs, mode.base.rate) == (16, 16, 0.5)
    assert mode.significant
    assert mode.p_value == pytest.approx(6**-8)
    assert json.loads(msgspec.json.encode(report))["modes"][0]["runs"][0]["tool"] == "cancel_order"


def test_one_task_with_many_tries_or_many_with_two_can_show_a_cause():
    assert analyse(tries(1, *[(0, CANCEL), (1,)] * 20)).modes[0].significant
    assert analyse(tries(12, (0, CANCEL), (1,))).modes[0].significant


def test_a_difference_that_any_outcomes_would_make_is_not_significant():
    (mode,) = analyse(tries(20, *[(int(n == 0), call("pay", sum=n)) for n in range(4)])).modes
    assert (mode.count, mode.marked.rate, mode.significant) == (60, 1, False)


def test_tries_of_one_hard_task_count_as_one():
    solved = tries(12, (1,), (1,))
    one_task = [digest(run(0, BROKEN, group="hard")) for _ in range(12)]
    many_tasks = [replace(each, group=each.id) for each in one_task]
    (alone,), (spread,) = analyse(solved + one_task).modes, analyse(solved + many_tasks).modes
    assert (alone.significant, spread.significant) == (False, True)
    assert alone.marked.low < 0.3 < 0.7 < spread.marked.low


def test_many_modes_in_noise_are_seldom_significant():
    generator = random.Random(0)
    stock = [call(f"set_{n}", generator.choice(["ok", "Error: no"]), to=n % 2) for n in range(24)]
    runs = [digest(run(1, *generator.sample(stock, 3), group=f"task-{n // 4}")) for n in range(48)]
    reports = [analyse(replace(each, failed=generator.random() < 0.5) for each in runs) for _ in range(40)]
    assert sum(len(report.modes) for report in reports) > 5 * len(reports)
    assert sum(any(mode.significant for mode in report.modes) for report in reports) <= 2


def test_a_trend_is_of_the_share_of_runs_and_needs_their_times():
    def on(day, *kind):
        return digest(run(*kind, group=None, ask=f"day{day}", created_at=f"2026-03-{day:02}T00:00:00Z"))

    runs = [on(day, *((0, BROKEN) if day > 18 else (1,))) for day in range(1, 31)]
    (mode,) = analyse(runs).modes
    assert (mode.trend, mode.first_seen[:10], mode.periods[0], mode.periods[-1]) == ("rising", "2026-03-19", 0, 4)
    assert analyse(on(day, *((0, BROKEN) if day % 2 else (1,))) for day in range(1, 31)).modes[0].trend == "steady"
    assert analyse(tries(15, (0, BROKEN), (0, BROKEN))).modes[0].trend is None


def test_the_table_of_tasks():
    rewards = {"solved": [1, 1, 1, 1], "flaky": [1, 0, 1, 0], "always_failing": [0, 0, 0, 0]}
    report = analyse(digest(run(reward, group=name)) for name, its in rewards.items() for reward in its)
    assert [(task.group, task.state, task.pass_rate) for task in report.tasks] == [
        ("always_failing", "always_failing", 0),
        ("flaky", "flaky", 0.5),
        ("solved", "solved", 1),
    ]
    assert report.tasks[1].pass_k == pytest.approx([1 / 2, 1 / 6, 0, 0])
    assert report.pass_k == pytest.approx([1 / 2, 7 / 18, 1 / 3, 1 / 3])
    assert analyse([]).pass_k == []


def test_the_right_tool_is_named_in_tau_bench():
    runs = needs.shared("public/tau-bench/airline.jsonl")
    command = [sys.executable, needs.ROOT / "benchmarks/failures.py", runs, "--seeds", "0", "--scale", "0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "blaming the last write" in done.stdout
