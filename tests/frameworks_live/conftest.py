"""Real agent frameworks, each in an environment of its own, against a scripted model: `make test-frameworks`.

To add one, write a program in programs/ as a user would, and a test file:

    pytestmark = pytest.mark.pip("the-framework==1.2.3", "what-else-it-needs")  # or pytest.mark.npm("package@1.2.3")

    def test_a_tool_error(live):
        live.model.script(reply(tool_calls=[...]), reply("Done."))
        live.run("the_framework_agent.py", "an argument")
        live.check(task="...", turns=2, tools=["lookup"], tool_errors=1, tokens=36)

The first package names the environment and the summary's line. The mark's keywords go to `with_pip` or `with_npm`.
`pytest --setup-only` only installs, into FRAMEWORKS_DIR or else .venv-frameworks.

A file's first case imports its framework under capture. The others are forks (forking.py), in which capture finds the
framework imported. With FRAMEWORKS_FORK=0 every case is of the first kind, and several times slower.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from otel_traj.document import Trajectory, read_data
from otel_traj.document.transcript import Transcript
from support.environments import CHECKOUT, with_npm, with_pip
from support.llm import ScriptedServer

PROGRAMS = Path(__file__).parent / "programs"
FORKING = Path(__file__).with_name("forking.py")
SECONDS_FOR_A_PROGRAM = 240
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
COLUMNS = ("framework", "version", "case", "runs", "turns", "tools", "sub-agents", "tokens", "status", "result")


class Interpreters:
    """A forking.py server for each Python that is asked for."""

    def __init__(self):
        self._servers = {}

    def command(self, python):
        """What stands for `python` on a command line."""
        if os.environ.get("FRAMEWORKS_FORK") == "0":
            return [python]
        if python not in self._servers:
            address = Path(tempfile.mkdtemp()) / "socket"
            server = subprocess.Popen(
                [python, FORKING, "serve", address],
                env={"PYTHONPATH": str(CHECKOUT)},
                stdin=subprocess.DEVNULL,
                # Python remembers that these are pipes, as each program's will be.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            self._servers[python] = server, address
            assert server.stdout.readline() == b"ready\n"
        return [sys.executable, "-IS", FORKING, "run", self._servers[python][1]]

    def stop(self):
        while self._servers:
            _, (server, address) = self._servers.popitem()
            with server:
                os.killpg(server.pid, signal.SIGKILL)
            shutil.rmtree(address.parent)


class Live:
    """Runs programs in one framework's environment, and holds the trajectories that they gave."""

    def __init__(self, folder, home, model, interpreters):
        self.folder, self.home, self.model, self.interpreters = folder, home, model, interpreters
        self.output = home / "runs.jsonl"
        self.runs = []
        programs = [folder / "bin", folder / "node_modules/.bin", Path(shutil.which("node") or "/usr/bin/node").parent]
        self.environment = {
            **NO_TELEMETRY,
            "HOME": str(home),
            "PATH": os.pathsep.join([*map(str, programs), os.defpath]),
            "PYTHONPATH": str(CHECKOUT),
            "MODEL_URL": model.url,
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "ANTHROPIC_BASE_URL": model.url,
            "GOOGLE_GEMINI_BASE_URL": model.url,
            **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "scripted"),
        }
        if (folder / "node_modules").exists():
            (home / "node_modules").symlink_to(folder / "node_modules")

    def run(self, program, *arguments, **options):
        """Runs a file of programs/ with Python or Node. It is copied, since Node looks for packages beside it."""
        shutil.copy(PROGRAMS / program, self.home)
        runner = self.interpreters.command(self.folder / "bin/python") if program.endswith(".py") else ["node"]
        return self.command(*runner, program, *arguments, **options)

    def command(self, *command, options=(), env=None, status=0):
        """Runs `otel-traj run --output FILE OPTIONS -- COMMAND`, and returns the finished process."""
        python = self.interpreters.command(sys.executable)
        ours = [*python, "-m", "otel_traj_collector", "run", "--output", self.output, *options, "--"]
        done = self.execute(*ours, *command, env=env, status=None)
        lines = self.output.read_bytes().splitlines() if self.output.exists() else []
        self.runs = [msgspec.json.decode(line, type=Trajectory) for line in lines]
        assert done.returncode == status
        return done

    def execute(self, *command, cwd=None, env=None, status=0):
        """Runs the command as it is, in the scratch environment. `status=None` accepts any."""
        with subprocess.Popen(
            command,
            cwd=cwd or self.home,
            env=self.environment | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                out, err = process.communicate(timeout=SECONDS_FOR_A_PROGRAM)
            except BaseException:
                self.interpreters.stop()
                raise
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        print(out, err, sep="\n")
        assert status in (None, process.returncode)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def check_without_content(self, program, *arguments, hidden, sub_agents):
        """With content off there is one completed run, and no text in it matches `hidden`."""
        self.run(program, *arguments, env={"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "false"})
        assert [(run["sub_agents"], run["status"]) for run in self.facts()] == [(sub_agents, "completed")]
        assert not re.search(hidden, self.output.read_text())

    def facts(self):
        """For each run, in the order of their starts, the values that `check` compares."""
        return [_facts(run) for run in sorted(self.runs, key=lambda run: run.data["metadata"]["start_time"])]

    def check(self, *, task, turns, tools, tokens, status="completed", tool_errors=0, sub_agents=(), **others):
        """There is one run, and it has these facts. `others` are further keys of `_facts`. Returns its data."""
        expected = {"task": task, "turns": turns, "tools": sorted(tools), "tokens": tokens, "status": status}
        expected |= {"tool_errors": tool_errors, "sub_agents": list(sub_agents), "gaps": [], **others}
        assert [{key: facts[key] for key in expected} for facts in self.facts()] == [expected]
        return read_data(self.runs[0].data)


def _facts(run):
    data = read_data(run.data)
    return {
        "task": run.task,
        "agent": run.agent_id,
        "turns": len(data.turns),
        "turn_agents": [turn.agent for turn in data.turns],
        "tools": sorted(data.metadata.tools_used),
        "tool_errors": sum(use.flagged for use in Transcript(data).uses),
        "sub_agents": list({turn.thread: turn.agent for turn in data.turns if turn.thread != "main"}.values()),
        "tokens": data.metadata.total_tokens,
        "status": data.metadata.status,
        "stop_reason": data.metadata.stop_reason,
        "error": data.metadata.error and data.metadata.error.type,
        "gaps": data.metadata.gaps,
    }


@pytest.fixture(scope="module")
def interpreters():
    started = Interpreters()
    yield started
    started.stop()


@pytest.fixture
def live(request, tmp_path, interpreters):
    mark = next(mark for mark in request.node.iter_markers() if mark.name in ("pip", "npm"))
    name, version = re.fullmatch(r"(.+?)(?:\[.*\])?(?:==|@)(.+)", mark.args[0]).groups()
    install = with_pip if mark.name == "pip" else with_npm
    folder = install(re.sub(r"\W+", "-", name).strip("-"), *mark.args, **mark.kwargs)
    with ScriptedServer() as model:
        live = Live(folder, tmp_path, model, interpreters)
        yield live
    runs = live.facts()
    line = [
        name,
        version,
        request.node.name.removeprefix("test_"),
        len(runs),
        sum(run["turns"] for run in runs),
        ",".join(sorted({tool for run in runs for tool in run["tools"]})),
        ",".join(agent or "unnamed" for run in runs for agent in run["sub_agents"]),
        sum(run["tokens"] or 0 for run in runs),
        ",".join(dict.fromkeys(run["status"] for run in runs)),
    ]
    request.node.user_properties.append(("summary", [str(value) or "-" for value in line]))


def pytest_configure(config):
    config.addinivalue_line("markers", "pip(*packages, python): the Python environment of the `live` fixture")
    config.addinivalue_line("markers", "npm(*packages, node): the Node packages of the `live` fixture")


def pytest_itemcollected(item):
    """An environment's first test waits for its installation."""
    item.add_marker(pytest.mark.timeout(900))


def pytest_terminal_summary(terminalreporter):
    stats = terminalreporter.stats
    results = {report.nodeid: outcome for outcome in ("passed", "failed") for report in stats.get(outcome, [])}
    lines = [
        [*line, results[report.nodeid]]
        for report in stats.get("", [])
        if report.nodeid in results and (line := dict(report.user_properties).get("summary"))
    ]
    if lines:
        table = [COLUMNS, *sorted(lines, key=lambda line: line[0])]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        terminalreporter.section("frameworks")
        for line in table:
            terminalreporter.line("  ".join(map(str.ljust, line, widths)).rstrip())
