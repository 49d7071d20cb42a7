"""`otel-traj replay` as a user runs it. Real frameworks and Node are in frameworks_live/test_replay.py."""

import json
import sys

import httpx
import pytest

import otel_traj as library
from otel_traj.errors import ReplayError
from otel_traj.pipeline import convert_spans
from otel_traj.replay.recording import Recording
from otel_traj.replay.replayer import Replayer
from otel_traj_collector.proxy import Proxy
from support.cli import error_line, otel_traj
from support.llm import ScriptedServer
from support.llm_openai import reply, tool_call

# Capture does not know urllib, so with `-I` this stands for a program in another language.
PROGRAM = """
import json, os, subprocess, sys, urllib.request

def ask(messages):
    url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": messages}
    if sys.flags.isolated:
        return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))["choices"][0]["message"]
    import httpx
    return httpx.post(url, json=body).json()["choices"][0]["message"]

def lookup(order: str, connection: object) -> dict:
    print("looked up")
    return {"status": os.environ.get("STATUS", "shipped")}

class Connection: pass

if not sys.flags.isolated:
    import otel_traj
    lookup = otel_traj.tool(lookup)
    if "OTEL_TRAJ_RUN_REPLAY" in os.environ:
        print(otel_traj.playbook("support"), end="")

if sys.argv[1] == "parent":
    for task in sys.argv[2:]:
        subprocess.run([sys.executable, *["-I"] * sys.flags.isolated, __file__, task])
else:
    try:
        messages = [{"role": "user", "content": sys.argv[1]}]
        messages.append(ask(messages))
        found = lookup("A1", Connection())
        messages.append({"role": "tool", "tool_call_id": "c1", "content": json.dumps(found)})
        print(ask(messages)["content"])
    except Exception:
        print("swallowed")
"""
ASKS = reply(tool_calls=[tool_call("c1", "lookup", '{"order": "A1"}')])
TASKS = ["Where is my parcel?", "Is it late?"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two runs in one file, each from a process of its own."""
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "app.py").write_text(PROGRAM)
    with ScriptedServer() as model:
        model.script(ASKS, reply("It has shipped."), ASKS, reply("No."))
        command = [sys.executable, "app.py", "parent", *TASKS]
        env = {"OPENAI_BASE_URL": model.url, "HOME": folder}
        otel_traj("run", "--agent", "support", "--output", "runs.jsonl", "--", *command, env=env, cwd=folder)
    return folder


@pytest.fixture
def replay(recorded, llm):
    def run(*tasks, options=(), foreign=False, **env):
        command = [sys.executable, *["-I"] * foreign, recorded / "app.py", "parent", *tasks]
        env["HOME"] = recorded
        env |= dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], llm.url)
        return otel_traj("replay", recorded / "runs.jsonl", *options, "--", *command, env=env, check=False)

    return run


@pytest.mark.slow
def test_processes_share_the_record_and_no_tool_function_runs(replay, llm):
    done = replay(*TASKS[::-1])
    assert (done.returncode, done.stdout, done.stderr, llm.requests) == (0, "No.\nIt has shipped.\n", "", [])


@pytest.mark.slow
def test_a_difference_that_a_child_swallows_fails_the_command(replay, llm):
    done = replay(TASKS[0], options=["--run-tools"], STATUS="lost")
    assert (done.returncode, done.stdout, llm.requests) == (1, "looked up\nswallowed\n", [])
    assert "shipped" in done.stderr
    assert "lost" in done.stderr


@pytest.mark.slow
def test_a_program_without_hooks_reaches_no_model_and_must_not_stop_early(replay, llm):
    done = replay(TASKS[0], foreign=True)
    assert (done.returncode, done.stdout, llm.requests) == (1, "looked up\nIt has shipped.\n", [])
    assert "stopped early, after 2 of 4" in done.stderr
    assert "The file holds 2 runs" in done.stderr


@pytest.mark.slow
def test_a_program_that_fails_by_itself_keeps_its_status(recorded):
    done = otel_traj("replay", recorded / "runs.jsonl", "--", "sh", "-c", "exit 7", env={"HOME": recorded}, check=False)
    assert (done.returncode, "stopped early, after 0 of 4" in done.stderr) == (7, True)


@pytest.mark.slow
@pytest.mark.parametrize("foreign", [False, True])
def test_going_live_stores_a_fork(replay, llm, recorded, tmp_path, foreign):
    llm.script(reply("It is lost."))
    options = ["--proxy", "--live", "difference", "--run-tool", "lookup", "--output", tmp_path / "fork.jsonl"]
    done = replay(TASKS[0], options=options, foreign=foreign, STATUS="lost")
    assert (done.returncode, done.stdout, done.stderr, len(llm.requests)) == (0, "looked up\nIt is lost.\n", "", 1)
    fork = json.loads((tmp_path / "fork.jsonl").read_text())
    origins = {run["task"]: run["id"] for run in map(json.loads, (recorded / "runs.jsonl").read_text().splitlines())}
    assert (fork["agent_id"], fork["data"]["metadata"]["fork_of"]) == ("support", origins[TASKS[0]])
    assert [turn.get("replayed", False) for turn in fork["data"]["turns"]] == [True, False]


@pytest.mark.slow
def test_a_stored_run_is_named_by_its_first_digits(recorded, service, llm):
    otel_traj("import", recorded / "runs.jsonl", "--url", service.url)
    run = json.loads((recorded / "runs.jsonl").read_text().splitlines()[0])
    prefix, command = (
        run["id"].removeprefix("trajectory-")[:8],
        [sys.executable, recorded / "app.py", run["task"]],
    )
    done = otel_traj(
        "replay",
        prefix,
        "--url",
        service.url,
        "--proxy",
        "--",
        *command,
        env={"OPENAI_BASE_URL": llm.url, "HOME": recorded},
    )
    assert (done.stdout.splitlines()[-1] in ("It has shipped.", "No."), done.stderr, llm.requests) == (True, "", [])


@pytest.mark.slow
def test_a_missing_file_is_refused_before_the_program_starts():
    assert "There is no file gone.jsonl" in error_line("replay", "gone.jsonl", "--", "true")


def test_the_proxy_forwards_only_what_is_allowed(captured, llm):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    llm.default = reply("Hello")
    with httpx.Client(trust_env=False, verify=False) as client:
        client.post(f"{llm.url}/chat/completions", json=body)
        library.uninstrument()
        replayer = Replayer(Recording(convert_spans(captured.spans)), allow=["/embeddings"])
        with Proxy([llm.url], replayer=replayer) as proxy:
            (url,) = proxy.urls
            assert "Hello" in client.post(f"{url}/chat/completions", json=body | {"stream": True}).text
            assert [client.request(method, f"{url}/models").status_code for method in ("GET", "HEAD")] == [404, 404]
            assert client.post(f"{url}/embeddings", json={"input": "Hi"}).status_code == 200
            replayer.finish()
            assert client.post(f"{url}/moderations", json={}).status_code == 400
    assert [(request.path, request.json) for request in llm.requests[1:]] == [("/embeddings", {"input": "Hi"})]
    with pytest.raises(ReplayError, match="/moderations"):
        replayer.finish()
