"""Coding agents' own session files, as `otel-traj watch --once` reads them: `make test-coding-agents`.

    pytestmark = pytest.mark.npm("the-agent@1.2.3")

    def test_a_session(agent):
        agent.model.script(reply(tool_calls=[...]), reply("Done."))  # No two replies may be equal.
        agent.run("the-agent", "-p", "Check the build.", env={...})  # In agent.project, with HOME at agent.home.
        runs = agent.check(["Check the build."], files=".the-agent/sessions/**/*.jsonl")

With RECORD_SESSIONS=1, a case that passes is saved in tests/recordings/sessions, for tests/formats/test_sessions.py.
Read a new recording before you commit it: it must hold none of the product's prompts.
"""

import os

import msgspec
import pytest

from otel_traj.document import Trajectory
from support import sessions
from support.cli import PROGRAM, otel_traj


class Agent:
    def __init__(self, live, name, url):
        self.live, self.name, self.url = live, name, url
        self.model, self.home, self.project = live.model, live.home, live.home / "project"
        self.project.mkdir()

    def run(self, *command, **options):
        """Runs the agent by itself, with no capture. Takes `env` and `status`."""
        return self.live.execute(*command, cwd=self.project, **options)

    def check(self, tasks, *, files, unrecorded=lambda call: False, as_recorded=lambda call: call, trim=lambda r: r):
        """Imports the home folder twice, compares, and returns the runs in the order of their starts.

        `unrecorded` tells the calls (see `sessions.call_of`) that the agent keeps no record of, such as for a title.
        `as_recorded` takes from a call what the agent adds only as it sends. `files` and `trim` are for the recording.
        """
        calls = [call for exchange in self.model.exchanges if (call := sessions.call_of(*exchange))]
        calls = [as_recorded(call) for call in calls if not unrecorded(call)]
        # For whoever looks into a failure.
        (self.home / "calls.json").write_bytes(msgspec.json.encode({"tasks": tasks, "calls": calls}))
        exported = self._import()
        runs = [msgspec.json.decode(line, type=Trajectory) for line in exported.splitlines()]
        self.live.runs = sorted(runs, key=lambda run: run.data["metadata"]["start_time"])
        sessions.compare(runs, calls, tasks)
        assert len(self._import().splitlines()) == len(runs)
        if files and os.environ.get("RECORD_SESSIONS"):
            sessions.save(self.name, self.home, sorted(self.home.glob(files)), calls, tasks, trim)
        return self.live.runs

    def stored(self):
        """The service's runs, which the summary shows too."""
        lines = otel_traj("export", "--url", self.url).stdout.splitlines()
        self.live.runs = [msgspec.json.decode(line, type=Trajectory) for line in lines]
        return self.live.runs

    def _import(self):
        self.live.execute(PROGRAM, "watch", "--once", "--url", self.url)
        return otel_traj("export", "--url", self.url).stdout


@pytest.fixture
def agent(live, request, service):
    name = f"{request.path.stem}-{request.node.name}".replace("test_", "").replace("_", "-")
    return Agent(live, name, service.url)
