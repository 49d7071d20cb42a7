import json
import re

import httpx
import pytest

from otel_traj.client import Filters
from otel_traj_collector.cli.stats import stats
from support.cli_in_process import otel_traj
from support.spans import SECOND, Tracing, assistant, call, otlp, result, user
from support.stored_runs import run_data, used
from support.waiting import wait_for

DAY = 86_400 * SECOND
NOISY = "a\x1b[2Jb\x07c\x9b1md\re\u202ef"


def model(name):
    return {"gen_ai.response.model": name, "gen_ai.provider.name": "openai"}


def lookup_run(tracing, agent, first, second, *, tool_seconds, error=None):
    """Two model calls of a second each, with a tool between them. The run takes six seconds more than the tool."""
    question, asks = user("Where is my order?"), assistant(None, call("c1", "lookup"))
    with tracing.agent(agent):
        tracing.chat([question], asks, tokens=(1000, 100), **model(first))
        with tracing.tool("c1", "lookup", error=error):
            tracing.now += (tool_seconds - 1) * SECOND
        history = [question, asks, result("c1", error or "shipped")]
        tracing.chat(history, assistant("Done."), tokens=(2000, 200), **model(second))


@pytest.fixture
def ids(client):
    """In dollars a million tokens, gpt-4o takes 2.50 in and 10 out, and gpt-4o-mini 0.15 and 0.60."""
    tracing = Tracing()
    lookup_run(tracing, "support", "gpt-4o", "gpt-4o", tool_seconds=1, error="No order 1234")  # 0.0035 + 0.007
    lookup_run(tracing, "support", "gpt-4o-mini", "gpt-4o", tool_seconds=3, error="No order A-77")  # 0.00021 + 0.007
    tracing.now += DAY
    lookup_run(tracing, "support", "gpt-4o", "home-made", tool_seconds=8)  # 0.0035 + unknown
    with tracing.agent("travel"):
        tracing.tool_loop()  # No span measures its tool, and its model has no price.
    headers = {"content-type": "application/x-protobuf"}
    httpx.post(f"{client.url}/v1/traces", content=otlp(tracing.spans), headers=headers).raise_for_status()
    wait_for(lambda: len(client.list(status="completed")) == 4)
    ids = [record["id"] for record in reversed(client.list())]
    for trajectory_id, reward in zip(ids, (0, 0.5, 1), strict=False):
        client.reward(trajectory_id, reward)
    return ids


def seconds(figures):
    return [figures["duration_ns"][name] / SECOND for name in ("mean", "median", "p95")]


def test_the_figures_are_those_worked_out_by_hand(client, ids):
    found = json.loads(otel_traj("stats", "--json").stdout)
    assert found == client.stats()
    assert (found["count"], found["total_tokens"]["sum"], found["notices"]) == (4, 3 * 3300 + 220, [])
    assert (found["cost_usd"]["count"], found["cost_usd"]["sum"]) == (2, pytest.approx(0.01771))

    support, travel = found["by_agent"].values()
    assert (support["count"], support["outcome_score"]["mean"], seconds(support)) == (3, 0.5, [10, 9, 14])
    assert (travel["cost_usd"]["count"], travel["cost_usd"]["sum"]) == (0, None)

    models = {
        name: (m["count"], m["calls"], m["input_tokens"]["sum"], m["output_tokens"]["sum"], m["cost_usd"]["sum"])
        for name, m in found["by_model"].items()
    }
    assert models == {
        "gpt-4o": (3, 4, 6000, 600, pytest.approx(0.021)),
        "model-1": (1, 2, 200, 20, None),
        "gpt-4o-mini": (1, 1, 1000, 100, pytest.approx(0.00021)),
        "home-made": (1, 1, 2000, 200, None),
    }
    assert seconds(found["by_model"]["gpt-4o"]) == [1, 1, 1]
    assert all(client.stats(model=name)["count"] == figures[0] for name, figures in models.items())

    lookup = found["by_tool"]["lookup"]
    assert (lookup["calls"], lookup["errors"], lookup["duration_ns"]["count"], seconds(lookup)) == (4, 2, 3, [4, 3, 8])
    assert {day: figures["count"] for day, figures in found["by_day"].items()} == {"2026-09-21": 2, "2026-09-22": 2}
    error = {"tool": "lookup", "pattern": "No order #", "calls": 2, "runs": 2, "example": "No order A-77"}
    assert found["tool_errors"] == [error | {"example_id": ids[1]}]


def test_the_tables_mark_what_is_unknown(ids):
    text = otel_traj("stats", "--limit", 3).stdout
    lines = [re.sub(" +", " ", line) for line in text.splitlines()]
    for expected in (
        "failed 1 run, 25% (5-70, n=4)",
        "cost total $0.0177 · mean $0.0089 · median $0.0089 · p95 $0.0105 · known for 2 of 4 runs",
        "support 3 33% (6-79, n=3) 0.50 9,900 $0.0177+ 10.0 s 9.0 s 14.0 s",
        "travel 1 0% (0-79, n=1) - 220 - 5.0 s 5.0 s 5.0 s",
        "gpt-4o 3 33% (6-79, n=3) 0.50 4 0 6,600 $0.0210 1.0 s 1.0 s 1.0 s",
        "… and 1 more. Raise --limit to see them.",
        "lookup 4 25% (5-70, n=4) 0.50 4 2 4.0 s 3.0 s 8.0 s",
        "lookup: No order #",
        f" 2 calls in 2 runs · such as {ids[1]}",
        "Too few scored runs to compare tool sequences: an agent needs 20, and the most is 3.",
    ):
        assert expected in lines, text
    assert otel_traj("stats", "--agent", "travel").stdout.startswith("1 run\n")


def test_the_score_decides_what_has_failed_and_else_the_status(client):
    def add(agent, status, reward=None):
        run_id = client.create(agent, run_data("Go", status=status) | {"outcome": {"type": "success"}})["id"]
        return run_id if reward is None else client.reward(run_id, reward)["id"]

    expected = {
        "failed": [add("quiet", "completed", 0), add("busy", "failed")],
        "passed": [add("busy", "completed"), add("busy", "failed", 0.5)],
        "undecided": [add("busy", "running"), add("busy", "cancelled"), add("busy", None)],
    }
    assert {name: [run["id"] for run in client.list(result=name)][::-1] for name in expected} == expected
    found = client.stats()
    assert (found["by_result"], found["failure_rate"]["rate"]) == ({"failed": 2, "passed": 2, "undecided": 3}, 0.5)
    texts = [otel_traj(*words).stdout for words in (["stats", "-n", 1], ["list"], ["show", expected["failed"][0]])]
    assert "Of those, quiet fails most often: 100% (21-100, n=1)" in texts[0]
    assert re.search(r"quiet +failed +0.00", texts[1])
    assert "failed · status completed · reward 0" in texts[2]
    assert "success" not in "".join(texts).lower()


def test_every_filter_is_an_option_and_nothing_found_is_explained(client):
    assert set(Filters.__annotations__) <= {parameter.name for parameter in stats.params}
    assert "no trajectories yet" in otel_traj("stats").stderr
    assert "matches these filters" in otel_traj("stats", "--tag", "none").stderr


def test_recorded_text_cannot_control_the_terminal(client):
    client.create("free-form", {"metadata": {"status": NOISY}})
    for number in range(20):
        data = run_data("Help", *[used(NOISY, {}, NOISY, is_error=True)] * (number % 2))
        data["turns"][0]["model"] = NOISY
        client.reward(client.create(NOISY, data)["id"], 1 - number % 2)
    text, as_json = otel_traj("stats").stdout, otel_traj("stats", "--json").stdout
    assert "score 0.00 in 10 runs with it · 1.00 in 10 without" in text
    assert not set(text + as_json) & set("\x1b\x07\x9b\r\u202e")
    assert list(json.loads(as_json)["by_tool"]) == [NOISY]
