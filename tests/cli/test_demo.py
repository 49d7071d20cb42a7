import json
import re
import shlex
import uuid
from collections import defaultdict

import click
import httpx
import pytest

from otel_traj import Client, Error
from otel_traj_collector.demo import tour
from otel_traj_collector.demo.model import ADVICE, scripted_model
from otel_traj_collector.demo.rollouts import ROLLOUTS, SCRIPTS
from otel_traj_collector.demo.task import Attempt
from otel_traj_collector.demo.tasks.support import TRIAL_TASKS
from support import llm_responses
from support.canned import canned_server
from support.cli import error_line, otel_traj
from support.terminal import on_terminal
from support.waiting import wait_for

CALL_AND_RESULT = ("function_call", "function_call_output")


@pytest.fixture
def scratch(data_dir, monkeypatch):
    """The demo's temporary folder, which must be empty again afterwards."""
    monkeypatch.setenv("TMPDIR", str(data_dir))
    yield data_dir
    assert list(data_dir.glob("otel-traj*")) == []


def test_in_a_pipe_it_ends_by_itself_and_ignores_the_users_settings(scratch, tmp_path):
    with canned_server(500) as elsewhere:
        addresses = ["OPENAI_BASE_URL", "OTEL_TRAJ_URL", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http_proxy"]
        env = dict.fromkeys(addresses, elsewhere.url) | {
            "no_proxy": "",
            "NO_PROXY": "",
            "OPENAI_API_KEY": "the-users-key",
            "OTEL_SDK_DISABLED": "true",
            "OTEL_TRAJ_DATABASE_URL": f"postgresql:///mine?host={tmp_path}",
            "OTEL_TRAJ_DATA_DIR": tmp_path / "mine",
            "OTEL_TRAJ_EMBEDDING_MODEL_DIR": tmp_path / "no-model-here",
        }
        shown = otel_traj("demo", env=env, cwd=tmp_path).stdout
    assert (elsewhere.requests, list(tmp_path.iterdir())) == ([], [])
    assert "SCRIPTED" in shown
    assert f"Stored all {len(ROLLOUTS)} runs" in shown
    assert "│ sub-agent log-reader" in shown
    assert "\x1b" not in shown
    by_words = shown.partition("3. Search by words")[2]
    assert "OTEL_TRAJ_EMBEDDING_MODEL_DIR" in by_words
    assert re.search(r"\d\.\d\d  The teapot", by_words)
    assert re.search(r"\d+  travel: \w+ was .*\n.* failed", shown.partition("4. Why the agents fail")[2])
    trial = shown.partition("5. Learn a rule")[2]
    assert all(words in trial for words in (ADVICE, "SCRIPTED", "Better", "gives the rule to every run"))
    assert re.findall(r"^(version 1|no playbook) +\d+ +0 +(\S+)", trial, re.MULTILINE) == [
        ("version 1", "1.00"),
        ("no playbook", "0.00"),
    ]


@pytest.mark.slow
def test_on_a_terminal_it_stays_up_with_varied_runs_and_commands_that_work(scratch, embedder):
    with on_terminal("demo") as screen:
        wait_for(lambda: "Ctrl-C stops" in screen.text or screen.process.poll() is not None, 150)
        shown = click.unstyle(screen.text)
        assert screen.process.poll() is None, shown
        url = re.search(r"export OTEL_TRAJ_URL=(\S+)", shown)[1]
        commands = re.findall(r"^  \S*otel-traj (.+)$", shown, re.MULTILINE)
        assert len(commands) == 5
        for command in commands:
            assert "trajectory-" in otel_traj(*shlex.split(command), env={"OTEL_TRAJ_URL": url}).stdout
        runs_page, playbook_page = re.findall(r"^  (http\S+)", shown, re.MULTILINE)
        with httpx.Client(headers={"Accept": "text/html"}, trust_env=False, timeout=60) as browser:
            listed = browser.get(runs_page).text
            assert ("teapot" in listed, TRIAL_TASKS[0].request in listed) == (True, False)
            assert ADVICE in browser.get(playbook_page).text
        with Client(url) as client:
            records = list(client.iterate(tag="demo"))
    assert screen.process.returncode == 0
    assert "3. Search by meaning" in shown
    assert re.findall(r"^\d\.\d\d  (The teapot|.*)", shown, re.MULTILINE) == ["The teapot"] * 3

    assert len(records) == len(ROLLOUTS) >= 24
    assert all("scripted" in record["tags"] for record in records)
    rewards = defaultdict(set)
    for record in records:
        rewards[record["data"]["metadata"]["group"]].add(record["reward"])
    assert all({0, 1} <= group for group in rewards.values())
    assert {record["data"]["outcome"]["type"] for record in records} == {"success", "partial_success", "failure"}
    turns = [turn for record in records for turn in record["data"]["turns"]]
    assert {turn["model"] for turn in turns} == {"scripted-demo-model"}
    assert {turn["attempts"] for turn in turns} == {1, 2, 3}
    assert {turn["agent"] for turn in turns} == {"analyst", "log-reader", "on-call", "support", "travel"}
    assert all(turn["output_tokens"] or turn["error"] for turn in turns)


@pytest.mark.slow
def test_model_and_base_url_swap_in_another_model(scratch, no_model):
    # Without the demo's header, this server always gives a task's first script, which solves it.
    with scripted_model(SCRIPTS) as url:
        shown = otel_traj("demo", "--model", "mine", env={"OPENAI_BASE_URL": url}).stdout
    assert "SCRIPTED" not in shown
    assert ("Found no rule" in shown, "Trial against" in shown) == (True, False)
    assert re.findall(r"^\S+ +\d+ +\d+ +0 +(\S+)$", shown, re.MULTILINE) == ["1.00"] * 4


def follow_the_first_script(request):
    items = request.json["input"]
    assert all(tool["name"] and tool["parameters"] for tool in request.json["tools"])
    calls, results = ([i["call_id"] for i in items if i.get("type") == kind] for kind in CALL_AND_RESULT)
    assert calls == results
    step = SCRIPTS[items[1]["content"], 0][sum(item.get("encrypted_content") == "sealed" for item in items)]
    output = [llm_responses.reasoning("Next step.", "sealed")]
    output += [llm_responses.message(step.text)] if step.text else []
    output += [llm_responses.function_call(uuid.uuid4().hex, name, json.dumps(given)) for name, given in step.calls]
    return llm_responses.reply(*output, id=f"resp_{uuid.uuid4().hex}")(request)


@pytest.mark.slow
def test_a_model_that_refuses_tools_on_chat_completions_gets_them_on_responses(scratch, llm, no_model):
    llm.default = llm_responses.only(follow_the_first_script)
    shown = otel_traj("demo", "--model", "mine", env={"OPENAI_BASE_URL": f"{llm.url}/v1"}).stdout
    assert re.findall(r"^\S+ +\d+ +\d+ +0 +(\S+)$", shown, re.MULTILINE) == ["1.00"] * 4
    assert [request.path for request in llm.requests].count("/v1/chat/completions") == 1
    assert any(request.json.get("stream") for request in llm.requests)


@pytest.mark.slow
def test_a_model_that_cannot_work_is_one_line_after_one_call(scratch):
    assert "OPENAI_BASE_URL" in error_line("demo", "--model", "mine")
    with canned_server(404, b'{"error": {"message": "no such model"}}') as server:
        env = {"OPENAI_BASE_URL": server.url, "HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_PROGRESS_BARS": 1}
        done = otel_traj("demo", "--model", "mine", env=env, check=False)
    assert (done.returncode, len(server.requests), "Traceback" in done.stderr) == (1, 1, False)
    assert re.search("no such model.*Check --model", done.stderr.splitlines()[-1])


def test_it_fails_if_a_run_is_missing(service):
    with Client(service.url) as client:
        arrived = client.create("support", {"metadata": {"status": "completed"}})["id"]
        client.reward(arrived, 1)
        assert len(tour.stored(client, [Attempt(arrived, 1, None)])) == 1
        with pytest.raises(Error, match="2 runs, 1 were stored"):
            tour.stored(client, [Attempt(arrived, 1, None), Attempt("trajectory-lost", 1, None)])
