import math
import random

import pytest

from otel_traj.store.stats import compute_stats, report, selection, sequences
from support.stored_runs import EVERYTHING, ORG, records, run_data, said, used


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
