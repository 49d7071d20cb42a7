import asyncio
import html
import json
import re
import zlib

import httpx
import pytest
from click.testing import CliRunner

from otel_traj import AsyncClient, Client
from otel_traj.errors import Error, InvalidInputError
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.cli.failures import failures
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.judge import says, shown
from support.llm import ScriptedServer, json_answer

EXTRA = "cancel_order"


def run(name, group, reward, *tools, agent="shop", **metadata):
    turns = [
        {
            "messages": [
                {
                    "role": "assistant",
                    "content": [],
                    "tool_calls": [{"id": f"c{at}", "function": {"name": tool, "arguments": "{}"}}],
                },
                {"role": "tool", "tool_call_id": f"c{at}", "content": [{"type": "text", "text": "ok"}]},
            ]
        }
        for at, tool in enumerate(("get_order", *tools))
    ]
    task = f"<b>Help</b> with {group}"
    turns[0]["messages"].insert(0, {"role": "user", "content": [{"type": "text", "text": f"{task} for {name}"}]})
    data = {"turns": turns, "metadata": {"status": "completed", "group": group, **metadata}}
    times = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
    return {"id": name, "agent_id": agent, "task": task, "reward": reward, "data": data, **times}


RUNS = [
    *(run(f"good-{task}", f"t{task}", 1, "send_refund") for task in range(6)),
    *(run(f"bad-{task}", f"t{task}", 0, "send_refund", EXTRA, user_id=f"u{task}") for task in range(6)),
    *(run(f"odd-{task}", f"hard{task}", 0, agent="quiet") for task in range(4)),
]


def by_last_word(request):
    """Titles that end alike are near, and any other text is far from all."""
    places = [zlib.crc32(text.rpartition(" ")[2].encode()) % 64 for text in request.json["input"]]
    data = [{"index": at, "embedding": [float(n == place) for n in range(64)]} for at, place in enumerate(places)]
    return json_answer({"object": "list", "model": "tiny", "data": data})


def test_every_surface_names_the_mode_and_its_step(service):
    with Client(service.url) as client:
        assert "No runs yet" in httpx.get(f"{service.url}/failures").text
        assert client.import_(RUNS)["added"] == len(RUNS)
        found = client.failures()
        [mode] = found["modes"]
        assert (found["failed"], found["unexplained"], mode["count"], found["notice"]) == (10, 4, 6, None)
        assert {(each["id"], each["turn"], each["tool"]) for each in mode["runs"]} == {
            (f"bad-{task}", 2, EXTRA) for task in range(6)
        }

        # Filters that keep only failures leave the comparison and its rates as they are.
        assert client.failures(max_score=0)["modes"] == [mode]
        one = client.failures(group="t1", max_score=0)
        assert (one["runs"], one["modes"][0]["runs"][0]["twin"], len(one["tasks"])) == (1, "good-1", 1)

        sample = client.failures(sample=6)
        assert (sample["runs"], sample["matching"]) == (6, 16)
        assert "6 of the 16" in sample["notice"]
        assert {(task["agent_id"], task["tries"]) for task in sample["tasks"]} == {("shop", 2), ("quiet", 1)}

        assert EXTRA not in client.failures(state_tools="!cancel_*")["state_tools"]
        with pytest.raises(InvalidInputError, match="state_tools"):
            client.failures(state_tools="!")
        with pytest.raises(Error, match="No judge"):
            client.explain_failures()
        for user, seen in (("u1", ["bad-1"]), ("", []), ("null", [])):
            assert [each["id"] for its in client.failures(for_user=user)["modes"] for each in its["runs"]] == seen

    async def ask():
        async with AsyncClient(service.url) as client:
            return await client.failures()

    assert asyncio.run(ask()) == found

    def command(*arguments):
        return CliRunner().invoke(failures, ["--url", service.url, *arguments], catch_exceptions=False).output

    assert json.loads(command("--json")) == found
    assert all(text in command() for text in (mode["title"], "step 3", "4 unexplained"))
    assert re.search(r"t0 +shop +flaky +2 +1 +50%", command("--tasks"))

    page = httpx.get(f"{service.url}/failures").text
    assert mode["title"] in html.unescape(page)
    assert ("/trajectories/bad-0?step=3" in page, "<b>Help" in page) == (True, False)

    def tool(query):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_failure_modes"}}
        headers = {"accept": "application/json, text/event-stream"}
        answer = httpx.post(f"{service.url}/mcp?{query}", json=call, headers=headers, timeout=60).json()
        return set(re.findall(r"bad-\d", answer["result"]["content"][0]["text"]))

    assert (tool("agent_id=shop"), tool("user_id=u1")) == (set(), {"bad-1"})
    assert len(tool("all_users=true")) >= 2


def test_the_judge_explains_the_rest_once_and_its_causes_go_with_their_runs(database, database_url, llm, monkeypatch):
    titles = {"odd-0": "Broke a rule", "odd-1": "Ignored the rule", "odd-2": "Wrong sum", "odd-3": None}

    def cause(request):
        name = re.search(r"odd-\d", shown(request))[0]
        step = 9 if name == "odd-2" else 1
        return says(json.dumps({"title": titles[name], "cause": "DB_PASSWORD=hunter2x9", "step": step, "tool": "x"}))

    llm.default = cause
    judge = JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted", sample_rate=0)
    with ScriptedServer(by_last_word) as embeddings:
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_MODEL", "tiny")
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_BASE_URL", embeddings.url)
        with (
            running(Settings(port=0, database_url=database_url, judge=judge)) as service,
            Client(service.url) as client,
        ):
            client.import_(RUNS[-4:])
            assert "Ask the judge about 4 runs" in httpx.get(f"{service.url}/failures").text
            assert client.explain_failures(group="hard0") == {"queued": 1, "left": 0}
            assert httpx.post(f"{service.url}/failures/explain", headers={"origin": service.url}).status_code == 303
            service.drain(30)
            found = client.failures()
            assert [(mode["kind"], {run["id"]: run["turn"] for run in mode["runs"]}) for mode in found["modes"]] == [
                ("judge", {"odd-0": 0, "odd-1": 0}),
                ("judge", {"odd-2": None}),
            ]
            assert (found["unexplained_runs"], found["judge"]["unasked"]) == (["odd-3"], 0)
            assert "hunter2" not in json.dumps(found)
            assert all('{"step":"1"}' in shown(each) and "none succeeded" in shown(each) for each in llm.requests)
            assert client.explain_failures()["queued"] == 0
            assert "Wrong sum" in httpx.get(f"{service.url}/failures").text

            client.delete("odd-0")
            client.update("odd-1", data=RUNS[-1]["data"])
            with database.autocommit() as connection:
                assert connection.execute(
                    "SELECT array_agg(title ORDER BY title) FROM otel_traj.causes"
                ).fetchone() == (["Wrong sum", None],)
                assert connection.execute("SELECT sum(tokens) > 0 FROM otel_traj.judge_usage").fetchone() == (True,)
