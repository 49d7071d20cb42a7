"""What a real fork means once it is stored."""

import json
from types import SimpleNamespace

import httpx
import msgspec
import pytest

import otel_traj
from otel_traj.document import Trajectory
from otel_traj.learning.effects import StateTools
from otel_traj.simulation.cases import Change, cases_of
from otel_traj.store.judge import Ranks
from otel_traj.store.playbooks import PlaybookRows, newest_keys
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats import compute_overview
from support import cli_in_process as cli
from support import parquet
from support.agent_loop import calling
from support.llm import json_answer
from support.llm_openai import completion, tool_call
from support.stored_runs import ORG

RUNS = "/v1/trajectories"


@pytest.fixture
def forked(shelf, llm, captured):
    """A run of two turns, and a fork of it from the second, whose program names no user."""

    def agent(**labels):
        messages = [{"role": "user", "content": "Refund order 7."}]
        with otel_traj.run(agent_id="shop", group="g", attributes={"otel_traj.playbook.trial": "t"}, **labels) as run:
            for _ in range(2):
                httpx.post(f"{llm.url}/v1/chat/completions", json={"model": "gpt-4o", "messages": messages})
                messages += [{"role": "assistant", "tool_calls": [tool_call("c1", "refund", "{}")]}]
                messages += [{"role": "tool", "tool_call_id": "c1", "content": "Error: declined"}]
            run.reward(0 if labels else 1)

    def answer(text):
        return json_answer(completion(text) | {"id": text, "model": "gpt-4o"})

    llm.script(calling("c1", "refund", "{}"), answer("Sorry."), answer("Fixed."))
    agent(user_id="ann", conversation_id="chat")
    origin, own = shelf.send(captured.spans), len(captured.spans)

    def aggregates():
        paths = (f"{RUNS}/stats", f"{RUNS}/stats?by=model", f"{RUNS}/failures")
        recalled = shelf.http.post(f"{RUNS}/recall", json={"query": "Refund order 7.", "all_users": True})
        return [reply.raise_for_status().json() for reply in (*map(shelf.http.get, paths), recalled)]

    before = aggregates()
    with otel_traj.replay(shelf.http.get(f"{RUNS}/{origin}").json(), live=2):
        agent()
    fork = shelf.send(captured.spans[own:])
    assert fork != origin
    return SimpleNamespace(origin=origin, fork=fork, before=before, aggregates=aggregates)


def test_replayed_steps_are_not_counted_or_trained_on(shelf, forked, tmp_path):
    assert forked.aggregates() == forked.before
    assert forked.before[-1]["ids"] == [forked.origin]
    database, url = shelf.service.backend.database, ("--url", shelf.service.url)
    assert Ranks(database).members(Filters(ORG, group="g"), 9) == ([forked.origin], 1)
    assert len(newest_keys(database, Filters(ORG), 9)) == 1
    runs = [msgspec.convert(shelf.http.get(f"{RUNS}/{run}").json(), Trajectory) for run in (forked.origin, forked.fork)]
    _, skipped = cases_of(runs[1:], runs, Change("m"), StateTools())
    assert [(each.id, "it is a fork" in each.reason) for each in skipped] == [(forked.fork, True)]
    data = runs[1].data
    assert data["metadata"]["input_tokens"] == data["turns"][1]["input_tokens"]

    cli.otel_traj("export", "--to", "parquet", "-o", tmp_path, *url)
    with database.autocommit() as connection:
        assert [run.unit for run in PlaybookRows(connection, ORG, "shop").trial_runs("t")] == [forked.origin]
        for table, columns in (("runs", "fork_of cost_usd"), ("turns", "turn cost_usd"), ("tool_calls", "tool")):
            names = ["trajectory_id", *columns.split()]
            rows = connection.execute(f"SELECT {', '.join(names)} FROM otel_traj.v_{table}").fetchall()
            assert set(rows) == set(parquet.read(tmp_path, table, *names))
    [(_, turn, cost)] = (
        r for r in parquet.read(tmp_path, "turns", "trajectory_id", "turn", "cost_usd") if forked.fork in r
    )
    assert (turn, cost > 0) == (1, True)
    assert compute_overview(database, Filters(ORG)).fork_cost_usd.value == cost
    assert " in 1 fork<" in shelf.http.get("/overview").text
    assert (forked.origin, cost) in parquet.read(tmp_path, "runs", "fork_of", "cost_usd")
    assert parquet.read(tmp_path, "tool_calls", "trajectory_id") == [(forked.origin,)]
    assert parquet.read(tmp_path, "messages", "text", "context").count(("Refund order 7.", False)) == 1

    def exported(to):
        return [json.loads(line) for line in cli.otel_traj("export", "--to", to, *url).stdout.splitlines()]

    weights = [[m.get("weight", 1) for m in line["messages"] if m["role"] == "assistant"] for line in exported("chat")]
    assert weights == [[0, 1], [1, 1]]
    assert exported("trl-sft")[0]["completion"] == [{"role": "assistant", "content": "Fixed."}]
    assert [len(group["trajectories"]) for group in exported("art")] == [1]
    # The fork has the better reward, and so would be chosen over its origin.
    pairs = cli.otel_traj("export", "--to", "trl-dpo", *url)
    assert (pairs.stdout, "it is a fork" in pairs.stderr) == ("", True)
    steps = [step for step in exported("atif")[0]["steps"] if step["source"] == "agent"]
    assert [step.get("is_copied_context") for step in steps] == [True, None]
    for to in ("trajectory", "otlp", "atif"):
        cli.otel_traj("export", "--to", to, "-o", path := tmp_path / f"{to}.jsonl", *url)
        runs = [json.loads(line)["data"] for line in cli.otel_traj("convert", path).stdout.splitlines()]
        [again] = (run for run in runs if run["metadata"].get("fork_of") == forked.origin)
        assert [turn.get("replayed") for turn in again["turns"]] == [True, None]
        assert again["metadata"]["input_tokens"] == data["metadata"]["input_tokens"]
        assert [len(turn["messages"]) for turn in again["turns"]] == [3, 1]


def test_a_fork_is_shown_as_one_beside_its_origin(shelf, forked, page):
    shown = cli.otel_traj("show", forked.fork, "--url", shelf.service.url).stdout
    assert (f"Fork of   {forked.origin}" in shown, shown.count("\nreplayed")) == (True, 1)
    page.goto(shelf.url(forked.fork))
    assert ["replayed" in step for step in page.locator(".step").all_inner_texts()] == [True, False]
    page.get_by_role("link", name="another run").click()
    page.locator("#forks").get_by_role("link", name="2 steps").click()
    page.get_by_role("link", name="Compare with its origin").click()
    assert "a fork of A" in page.get_by_label("Run B").inner_text()


@pytest.mark.parametrize("by", ["conversation_id", "ids", "user_id, after the origin has gone"])
def test_erasure_reaches_forks(shelf, forked, by):
    if "gone" in by:
        shelf.http.delete(f"{RUNS}/{forked.origin}").raise_for_status()
        assert "not stored here" in shelf.http.get(shelf.url(forked.fork)).text
    field = by.partition(",")[0]
    value = {"user_id": "ann", "conversation_id": "chat", "ids": [forked.origin]}[field]
    assert shelf.http.post(f"{RUNS}/erase", json={field: value}).json()["erased"] == (1 if "gone" in by else 2)
    assert shelf.http.get(f"{RUNS}/").json() == []
