import math
import random

import pytest

from otel_traj.store.records.filters import Filters
from otel_traj.store.stats import compute_overview, compute_stats, report, selection, sequences
from support.stored_runs import EVERYTHING, ORG, records, rows, run_data, said, used


def add(database, tools, score=None, agent_id="support"):
    data = run_data("Help", *(used(tool, {}, "ok") for tool in tools))
    return post(database, data, score, agent_id)


def post(database, data, score=None, agent_id="support"):
    created = records(database).create(ORG, agent_id, data).id
    if score is not None:
        records(database).update(ORG, created, outcome_score=score)
    return created


def test_the_order_of_calls_is_found_where_the_same_tools_are_used(database):
    good = [add(database, ["find", "check", "refund"], 0.9) for _ in range(12)]
    for _ in range(8):
        add(database, ["find", "refund", "check"], 0.2)
    found = compute_stats(database, EVERYTHING).tool_sequences
    assert (found.scored_runs, found.compared_runs, found.notice) == (20, 20, None)
    assert {(*s.tools, s.runs_with, s.runs_without, round(s.mean_score_with, 9)) for s in found.sequences} == {
        ("find", "check", 12, 8, 0.9),
        ("check", "refund", 12, 8, 0.9),
        ("find", "refund", 8, 12, 0.2),
        ("refund", "check", 8, 12, 0.2),
    }
    # Four pairs and two triples were tried, and one way of choosing 8 runs of 20 is as extreme.
    assert found.sequences[0].p_value == pytest.approx(2 * 6 / math.comb(20, 8))
    assert found.sequences[0].example_id == good[-1]


def test_chance_and_differences_between_agents_are_no_finding(database):
    chance = random.Random(1)
    for _ in range(60):
        add(database, chance.choices("abcd", k=4), chance.random() / 2, "hard tasks")
        add(database, chance.choices("efgh", k=4), 0.5 + chance.random() / 2, "easy tasks")
    found = compute_stats(database, EVERYTHING).tool_sequences
    assert (found.compared_runs, found.sequences) == (120, [])
    assert "by more than chance" in found.notice


def test_a_sequence_does_not_cross_threads(database):
    for number in range(20):
        turns = [{"messages": used("a", {}, "ok")}, {"messages": used("b", {}, "ok"), "thread": "helper"}]
        turns[1]["thread"] = "main" if number % 2 else "helper"
        post(database, {"turns": turns}, number % 2)
    [found] = compute_stats(database, EVERYTHING).tool_sequences.sequences
    assert (found.tools, found.runs_with, found.mean_score_with) == (["a", "b"], 10, 1)


def test_what_is_sampled_or_left_out_is_said(database, monkeypatch):
    monkeypatch.setattr(selection, "MAX_RUNS_WITH_CALLS", 24)
    monkeypatch.setattr(sequences, "MAX_RUNS_PER_AGENT", 22)
    monkeypatch.setattr(report, "MAX_GROUPS", 1)
    for number in range(30):
        add(database, ["a", "b"] if number % 2 else ["a"], number % 2)
    found = compute_stats(database, EVERYTHING)
    assert (found.count, {name: tool.calls for name, tool in found.by_tool.items()}) == (30, {"a": 24})
    assert "come from a sample" in found.notices[0]
    assert found.notices[1] == "Only the 1 busiest of 2 tools are listed."
    assert "a sample of 22 of 30 scored runs" in found.tool_sequences.notice


def test_a_failed_call_counts_for_its_model_and_costs_nothing(database):
    failed = {"model": "gpt-4o", "request_model": "gpt-4o", "error": {"type": "429"}}
    answered = {"model": "gpt-4o-2024-08-06", "request_model": "gpt-4o", "input_tokens": 1000, "output_tokens": 100}
    post(database, {"turns": [failed, answered | {"cache_read_tokens": 400}]})
    found = compute_stats(database, EVERYTHING)
    assert {name: (m.calls, m.errors) for name, m in found.by_model.items()} == {"gpt-4o-2024-08-06": (2, 1)}
    assert found.cost_usd.sum == pytest.approx(0.003)


FAILED = {"error": {"type": "429", "message": "Slow down"}}


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        # Each call is a run: the name asked for, and the name that answered, if any did.
        ([("mini", None), ("mini", "mini-2024-07-18")], {"mini-2024-07-18": [0, 1]}),
        ([("mini", "mini"), (None, "mini-20240718"), ("other", None)], {"mini-20240718": [0, 1], "other": [2]}),
        ([("prod-chat", "mini-2024-07-18"), ("prod-chat", None)], {"mini-2024-07-18": [0, 1]}),
        (
            [("mini", "mini-2024-08-06"), ("mini", "mini-2024-05-13"), ("mini", None), ("mini-2024-05-13", None)],
            {"mini-2024-08-06": [0, 2], "mini-2024-05-13": [1, 3]},
        ),
        ([("auto", "big"), ("auto", "small"), ("auto", None)], {"big": [0], "small": [1], "auto": [2]}),
        ([("big", "big"), ("big", "fallback"), ("big", None)], {"big": [0, 2], "fallback": [1]}),
    ],
)
def test_an_alias_counts_for_the_model_that_answers_to_it(database, calls, expected):
    def run(asked, answered):
        turn = {"request_model": asked, "model": answered or asked} | ({} if answered else FAILED)
        return {"metadata": {"models": [turn["model"]]}, "turns": [turn]}

    def listed(model):
        return sorted(ids.index(found.id) for found in records(database).newest(Filters(ORG, model=model), limit=9))

    records(database).create("another", "support", run("other", "other-2025-01-01"))
    ids = [post(database, run(*call)) for call in calls]
    assert {name: (m.count, m.errors) for name, m in compute_stats(database, EVERYTHING).by_model.items()} == {
        name: (len(runs), sum(calls[run][1] is None for run in runs)) for name, runs in expected.items()
    }
    overview = compute_overview(database, EVERYTHING)
    assert {name: totals.runs for name, totals in overview.models.items()} == {n: len(r) for n, r in expected.items()}
    for name, runs in expected.items():
        for own_name in {name, *(calls[run][1] or calls[run][0] for run in runs)}:
            assert listed(own_name) == runs
            assert list(compute_overview(database, Filters(ORG, model=own_name)).models) == [name]


def test_calls_are_rows_that_sql_can_read_and_that_follow_their_run(database):
    asked = {"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 100, "duration_ns": 2}
    asked |= {"messages": used("find", {}, "Error: no order 7"), "tool_runs": [{"name": "find", "duration_ns": 5}]}
    created = post(database, {"turns": [{"model": "gpt-4o", **FAILED}, asked]})
    models = "SELECT turn, model, input_tokens, duration_ns, cost_usd, failed, error FROM otel_traj.model_calls"
    tools = "SELECT turn, tool, duration_ns, failed, error, error_pattern FROM otel_traj.tool_calls"
    assert rows(database, f"{models} ORDER BY turn") == [
        (0, "gpt-4o", None, None, None, True, "429: Slow down"),
        (1, "gpt-4o", 1000, 2, pytest.approx(0.0035), False, None),
    ]
    assert rows(database, tools) == [(1, "find", 5, True, "Error: no order 7", "Error: no order #")]
    # The result has no flag, and only reads as an error.
    assert compute_stats(database, Filters(ORG, failed_tool="find")).by_tool["find"].errors == 1
    assert compute_overview(database, EVERYTHING).tools == [("find", 1, 1, 1, "Error: no order 7", created)]

    records(database).update(ORG, created, data=run_data("Help", used("a\tb\\N\n", {}, "ok")))
    assert rows(database, tools) == [(0, "a\tb\\N\n", None, False, None, None)]
    assert compute_overview(database, Filters(ORG, failed_tool="find")) is None
    records(database).delete(ORG, created)
    assert rows(database, models) == rows(database, tools) == []


def test_history_and_inferred_times_do_not_count(database):
    earlier = [message | {"context": True} for message in used("earlier", {}, "No", is_error=True)]
    inferred = {"name": "own", "tool_call_id": "call-1", "duration_ns": 5, "inferred": True}
    turn = {
        "messages": earlier + used("own", {}, "ok"),
        "tool_runs": [inferred, {"name": "unasked", "duration_ns": 7}],
    }
    post(database, {"turns": [turn]})
    found = compute_stats(database, EVERYTHING)
    tools = {name: (tool.calls, tool.errors, tool.duration_ns.sum) for name, tool in found.by_tool.items()}
    assert (tools, found.tool_errors) == ({"own": (1, 0, None), "unasked": (1, 0, 7)}, [])


def test_changed_deleted_and_foreign_runs_do_not_count(database):
    changed, deleted = add(database, ["old"]), add(database, ["gone"])
    records(database).update(ORG, changed, data=run_data("Help", used("new", {}, "ok")))
    records(database).delete(ORG, deleted)
    records(database).create("another", "support", run_data("Help", used("foreign", {}, "No", is_error=True)))
    found = compute_stats(database, EVERYTHING)
    assert (found.count, list(found.by_tool), found.tool_errors) == (1, ["new"], [])


def test_data_of_any_shape_is_counted(database):
    huge = {"model": "gpt-4o", "input_tokens": 10**30, "output_tokens": -1, "duration_ns": 10**30, "start_time": "soon"}
    shapes = [
        {},
        {"turns": 3, "metadata": []},
        {"turns": [None, {"messages": "hello"}]},
        {"turns": []},
        {"turns": [huge, {"model": "\0" * 9000, "provider": "\0", "start_time": "0001-01-01T00:00:00+23:00"}]},
        {"turns": [{"messages": [said("tool", "No", is_error=True), *used("", {}, "\0", is_error=True)]}]},
    ]
    for data in shapes:
        post(database, data, 1)
    found = compute_stats(database, EVERYTHING)
    assert (found.count, found.cost_usd.sum, found.by_model["gpt-4o"].total_tokens.sum) == (len(shapes), None, None)


@pytest.mark.parametrize(
    ("error", "pattern"),
    [
        ("Order #W2378156 not found.", "Order ## not found."),
        ("No user 'mia_li_3668' or mia@example.com", "No user '#' or #"),
        ("Job 0b9f6c1e-aaaa-4bbb-8ccc-dddddddddddd took\n 3.5 s (deadbeefcafe)", "Job # took # s (#)"),
        ('Traceback (most recent call last):\n  File "a.py", line 3\nKeyError: total\n', "KeyError: total"),
    ],
)
def test_ids_and_numbers_do_not_split_an_error(database, error, pattern):
    post(database, run_data("Help", used("find", {}, error, is_error=True)))
    assert [found.pattern for found in compute_stats(database, EVERYTHING).tool_errors] == [pattern]
