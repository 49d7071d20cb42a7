import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import PROGRAM, error_line, otel_traj, started
from support.llm_openai import reply, tool_call
from support.waiting import wait_for

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

ASK = """
import os, sys

def ask(text):
    import httpx
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    httpx.post(os.environ["LLM"] + "/chat/completions", json=body).raise_for_status()
"""

WORKERS = """
import concurrent.futures, multiprocessing, subprocess

if sys.argv[1] == "child":
    ask("child")
elif __name__ == "__main__":
    ask("parent")
    subprocess.run([sys.executable, __file__, "child"], check=True)
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(2) as pool:
        pool.map(ask, ["pool 1", "pool 2"], chunksize=1)
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        executor.submit(ask, "executor").result()
"""


@pytest.fixture
def app(tmp_path, llm, monkeypatch):
    """Writes a program that can `ask()`, and returns the command for it."""
    llm.default = reply("Hello")
    monkeypatch.setenv("LLM", llm.url)

    def write(source):
        (tmp_path / "app.py").write_text(ASK + source)
        return "--", sys.executable, tmp_path / "app.py"

    return write


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "runs.jsonl"


@pytest.fixture(params=["file", "service"])
def destination(request, output, otlp_sink):
    return ("--output", output) if request.param == "file" else ("--url", otlp_sink.url)


def lines(output):
    return [json.loads(line) for line in output.read_text().splitlines()]


def chats(sink):
    return [span for span in sink.spans if span.name.startswith("chat")]


def test_output_gets_each_run_and_the_service_nothing(app, output, otlp_sink):
    command = app("ask('one'); ask('two')")
    env = {"OTEL_TRAJ_URL": otlp_sink.url, "OTEL_SERVICE_NAME": "support"}
    assert otel_traj("run", "--output", output, *command, env=env).stderr == ""
    found = [(run["agent_id"], run["task"], run["data"]["metadata"]["status"]) for run in lines(output)]
    assert found == [("support", "one", "completed"), ("support", "two", "completed")]
    assert list(output.parent.iterdir()) == [output]
    assert otlp_sink.requests == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["spawn", pytest.param("fork", marks=posix), pytest.param("forkserver", marks=posix)]
)
def test_children_and_workers_lose_no_run(app, output, otlp_sink, method):
    done = otel_traj("run", "--output", output, "--url", otlp_sink.url, *app(WORKERS), method)
    assert sorted(run["task"] for run in lines(output)) == ["child", "executor", "parent", "pool 1", "pool 2"]
    assert len(chats(otlp_sink)) == 5, done.stderr
    assert "otel" not in done.stderr


@posix
def test_a_terminated_worker_sends_its_run_and_still_dies_of_the_signal(app, otlp_sink):
    source = """
import multiprocessing, signal

def work(asked):
    ask("one")
    asked.send(None)
    signal.pause()

ours, theirs = multiprocessing.Pipe()
worker = multiprocessing.get_context("fork").Process(target=work, args=[theirs])
worker.start()
ours.recv()
worker.terminate()
worker.join()
print(worker.exitcode)
"""
    assert int(otel_traj("run", "--url", otlp_sink.url, *app(source)).stdout) in (-signal.SIGTERM, 143)
    assert len(chats(otlp_sink)) == 1


@pytest.mark.parametrize("call", ["", "otel_traj.instrument()", "otel_traj.instrument(endpoint=sys.argv[1])"])
def test_a_program_that_uses_the_library_is_captured_once(app, output, otlp_sink, call):
    source = f"import otel_traj\n{call}\nwith otel_traj.run(agent_id='a') as run: ask('one')\n"
    otel_traj("run", "--output", output, *app(source + "otel_traj.flush(); run.reward(1)"), otlp_sink.url)
    (run,) = lines(output)
    assert (run["agent_id"], run["reward"], len(run["data"]["turns"])) == ("a", 1, 1)
    assert len(chats(otlp_sink)) == ("endpoint" in call)


def test_a_program_under_opentelemetry_instrument_is_captured_apart(app, destination, output, otlp_sink):
    launcher = Path(PROGRAM).with_name("opentelemetry-instrument")
    env = {
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "openai",
    }
    done = otel_traj("run", *destination, "--", launcher, *app("ask('a prompt')")[1:], env=env)
    assert len(lines(output) if "--output" in destination else chats(otlp_sink)) == 1
    assert json.loads(done.stdout)["name"] == "POST"


def test_a_crash_loses_no_call_and_a_span_cut_short_is_skipped(app, llm, output):
    llm.script(reply(tool_calls=[tool_call("c1", "search", "{}")]))
    source = """
import glob
ask("one")
with open(glob.glob(os.environ["OTEL_TRAJ_RUN_SPOOL"] + "/*")[0], "ab") as file:
    file.write(b"\\n\\x7fcut")
os._exit(3)
"""
    assert otel_traj("run", "--output", output, *app(source), check=False).returncode == 3
    assert [run["task"] for run in lines(output)] == ["one"]


def test_streams_arguments_and_status_pass_through(app, destination):
    source = "ask('one'); print(input(), *sys.argv[1:]); print('oops', file=sys.stderr); sys.exit(7)"
    done = otel_traj("run", *destination, *app(source)[1:], "--url", "-h", input="in\n", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "in --url -h\n", "oops\n")


@posix
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_program_and_ends_us_as_it_ends_it(app, destination, output, number):
    command = app("import time; ask('one'); print('ready', flush=True); time.sleep(150)")
    with started("run", *destination, *command, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert process.wait(60) == -number
    if "--output" in destination:
        assert len(lines(output)) == 1


@posix
def test_spans_can_be_recovered_if_we_are_killed(app, output):
    with started("run", "--output", output, *app("ask('one'); os.kill(os.getppid(), 9)")) as process:
        wait_for(lambda: process.poll() is not None)
        process.stdout.read()
    assert json.loads(otel_traj("convert", *output.parent.glob("runs.jsonl.spans-*")).stdout)["task"] == "one"


def test_pythonpath_and_sitecustomize_keep_working(app, output, tmp_path):
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text("import httpx\nMARK = 1")
    (folder / "mine.py").touch()
    command = app("import mine, sitecustomize; ask('one'); print(sitecustomize.MARK)")
    assert otel_traj("run", "--output", output, *command, env={"PYTHONPATH": folder}).stdout == "1\n"
    assert len(lines(output)) == 1


def test_a_process_that_calls_no_model_loads_nothing(app, output):
    done = otel_traj("run", "--output", output, *app("print(*sys.modules)"))
    assert not {"httpx", "httpx2", "opentelemetry", "otel_traj"} & set(done.stdout.split())
    assert "no model call" in done.stderr


@posix
def test_a_python_without_otel_traj_runs_and_is_named(tmp_path, otlp_sink):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    done = otel_traj("run", "--url", otlp_sink.url, "--", tmp_path / "bare/bin/python", "-c", "print('fine')")
    first, last = done.stderr.splitlines()
    assert done.stdout == "fine\n"
    assert "not installed" in first
    assert "no model call" in last


def test_switched_off_nothing_is_patched_or_started(app, destination, output):
    source = "import httpx, threading; ask('one'); print(hasattr(httpx.Client.send, '__wrapped__'))\n"
    command = app(source + "print(threading.active_count())")
    done = otel_traj("run", *destination, *command, env={"ENABLE_TRAJECTORY_CAPTURE": "false"})
    assert done.stdout == "False\n1\n"
    assert not output.exists()


def test_bad_input_is_refused_before_the_program_starts(app, tmp_path):
    command = app("print('started')")
    assert "no HTTP URL" in error_line("run", "--url", "127.0.0.1:1", *command)
    assert "Choose another path" in error_line("run", "--output", tmp_path / "app.py" / "runs.jsonl", *command)


def test_a_missing_program_exits_as_in_a_shell(destination, tmp_path):
    done = otel_traj("run", *destination, "--", tmp_path / "missing", check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (127, 1)
    assert not list(tmp_path.rglob("*.spans-*"))


ONE_RUN = """
import subprocess, threading

if sys.argv[1] == "child":
    ask("child")
else:
    import otel_traj
    with otel_traj.run(agent_id="own", task="its own", tags=["t"]):
        ask("main")
    worker = threading.Thread(target=ask, args=["thread"], daemon=True)
    worker.start()
    worker.join()
    subprocess.run([sys.executable, __file__, "child"], check=True)
    sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        pytest.param((), 0, ("own", "its own", "completed", None), marks=pytest.mark.slow),
        (("--agent", "bot", "--task", "Do it"), 3, ("bot", "Do it", "failed", "exit_status")),
        pytest.param((), 130, ("own", "its own", "cancelled", None), marks=pytest.mark.slow),
    ],
)
def test_one_run_holds_threads_and_children_and_ends_as_the_command_does(app, output, options, status, expected):
    done = otel_traj("run", "--one-run", *options, "--output", output, *app(ONE_RUN), str(status), check=False)
    assert (done.returncode, done.stderr) == (status, "")
    (run,) = lines(output)
    metadata = run["data"]["metadata"]
    assert (run["agent_id"], run["task"], metadata["status"], (metadata["error"] or {}).get("type")) == expected
    assert [turn["thread"] for turn in run["data"]["turns"]] == ["sub-1", "main", "main"]
    assert (run["tags"], metadata["gaps"]) == (["t"], [])


@pytest.mark.slow
def test_agent_and_task_name_every_run(app, output):
    command = app("import otel_traj; ask('one')\nwith otel_traj.run(agent_id='own'): ask('two')")
    otel_traj("run", "--agent", "bot", "--task", "Do it", "--output", output, *command)
    assert [(run["agent_id"], run["task"]) for run in lines(output)] == [("bot", "Do it")] * 2


@pytest.mark.slow
def test_the_task_is_content(app, otlp_sink):
    env = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "NO_CONTENT"}
    otel_traj("run", "--one-run", "--task", "private", "--url", otlp_sink.url, *app("ask('one')"), env=env)
    assert len(otlp_sink.spans) == 2
    assert "private" not in str(otlp_sink.spans)


@posix
@pytest.mark.parametrize(("source", "notices"), [("pass", 1), pytest.param("ask('one')", 0, marks=pytest.mark.slow)])
def test_a_command_without_a_model_call_gets_one_line(app, destination, tmp_path, source, notices):
    (temporary := tmp_path / "tmp").mkdir()
    shell = ("sh", "-c", '"$0" -c pass; "$0" "$1"', *app(source)[1:])
    done = otel_traj("run", *destination, "--", *shell, env={"TMPDIR": temporary})
    assert ["--proxy" in line for line in done.stderr.splitlines()] == [True] * notices
    assert not list(temporary.iterdir())


@posix
@pytest.mark.slow
def test_a_plain_run_becomes_the_program_and_leaves_it_no_child(app, otlp_sink):
    command = app("print(os.getpid(), flush=True); os.wait()")
    with started("run", "--url", otlp_sink.url, *command) as process:
        assert int(process.stdout.readline()) == process.pid
        assert process.wait(60) == 1


@pytest.mark.slow
@pytest.mark.parametrize("library", ["requests", "urllib3"])
def test_each_http_library_starts_capture(app, output, library):
    body = {"model": "m", "messages": [{"role": "user", "content": "one"}]}
    command = app(f"import {library}; {library}.request('POST', os.environ['LLM'] + '/chat/completions', json={body})")
    assert otel_traj("run", "--output", output, *command).stderr == ""
    assert [run["task"] for run in lines(output)] == ["one"]
