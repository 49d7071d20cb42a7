"""The real Letta server and Letta Code, which `make test-letta` installs, kept to loopback and a scratch home."""

import contextlib
import json
import os
import subprocess
from collections import deque
from pathlib import Path

import httpx
from psycopg.conninfo import conninfo_to_dict

from support.any_method import AnyMethodServer
from support.llm import json_answer
from support.llm_openai import error
from support.needs import ROOT
from support.ports import free_port
from support.waiting import wait_for

INSTALLED = ROOT / ".venv-letta"
MODEL = "scripted-1"


class Model(AnyMethodServer):
    """An OpenAI-style provider. Chat requests take `replies` in order, and are kept in `chats`."""

    def __init__(self):
        super().__init__(self._respond)
        self.replies = deque()
        self.chats = []

    def _respond(self, request):
        if request.path == "/v1/models":
            return json_answer(
                {"object": "list", "data": [{"id": MODEL, "object": "model", "context_length": 200_000}]}
            )
        if request.path != "/v1/chat/completions":
            return error(404, "No such route.")
        self.chats.append(request.json)
        answer = self.replies.popleft() if self.replies else error(400, "The script has run out.")
        return answer(request) if callable(answer) else answer


def _environment(home, **settings):
    """Nothing else is inherited, so that no real key or address is in reach."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", **settings}


@contextlib.contextmanager
def letta_server(home, database_url, model, otlp_endpoint):
    """The server's URL, once it answers."""
    port, database = free_port(), conninfo_to_dict(database_url)
    url = f"http://127.0.0.1:{port}"
    environment = _environment(
        home,
        LETTA_OTEL_EXPORTER_OTLP_ENDPOINT=otlp_endpoint,
        LETTA_PG_URI=f"postgresql://postgres@localhost/{database['dbname']}?host={database['host']}",
        LETTA_DEFAULT_BASE_URL=url,
        OPENAI_API_KEY="scripted",
        OPENAI_BASE_URL=f"{model.url}/v1",
        OTEL_BSP_SCHEDULE_DELAY="500",
        TIKTOKEN_CACHE_DIR=str(next(INSTALLED.glob("server/lib/*/site-packages/llama_index/core/_static/tiktoken_*"))),
    )
    command = [INSTALLED / "server/bin/python", Path(__file__).with_name("start_server.py"), str(port)]
    log = home / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, cwd=home, stdout=output, stderr=output) as server,
    ):

        def answers():
            assert server.poll() is None, log.read_text()[-4000:]
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{url}/v1/health/", trust_env=False).is_success

        try:
            wait_for(answers, 300)
            yield url
        finally:
            server.kill()


class LettaCode:
    def __init__(self, home, model):
        self.home = home
        self._project = home / "project"
        self._project.mkdir()
        providers = ("LETTA_BASE_URL", "OLLAMA_BASE_URL", "LMSTUDIO_BASE_URL", "LLAMA_CPP_BASE_URL")
        switches = ("DISABLE_AUTOUPDATER", "LETTA_CODE_OFFLINE", "LETTA_SKIP_KEYCHAIN_CHECK")
        settings = dict.fromkeys(providers, model.url) | dict.fromkeys(switches, "1")
        self._environment = _environment(home, LETTA_CODE_TELEM="0", **settings)
        self._environment["PATH"] = f"{INSTALLED / 'code/bin'}{os.pathsep}{os.environ['PATH']}"
        provider = ("openai-compatible", "--base-url", f"{model.url}/v1", "--api-key", "scripted")
        self.run("--backend", "local", "connect", *provider)

    def run(self, *arguments):
        done = subprocess.run(
            [INSTALLED / "code/bin/letta", *arguments],
            env=self._environment,
            cwd=self._project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )
        assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        return done.stdout

    def turn(self, prompt, agent_id=None):
        """One headless turn's stream-json."""
        agent = ("--agent", agent_id) if agent_id else ("--new-agent", "-m", f"openai-compatible/{MODEL}")
        options = ("--backend", "local", "--output-format", "stream-json", "--reflection-trigger", "off")
        return self.run("-p", prompt, *agent, *options)

    def add_mcp_server(self, agent_id, server):
        """Writes what `/mcp add` writes: that command needs a terminal."""
        path = self.home / ".letta/settings.json"
        settings = json.loads(path.read_text())
        next(agent for agent in settings["agents"] if agent["agentId"] == agent_id)["mcpServers"] = [server]
        path.write_text(json.dumps(settings))
