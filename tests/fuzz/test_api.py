"""schemathesis on every route of /openapi.json. FUZZ_API_SECONDS=600 makes it a long run, with a new seed."""

import json
import os
import subprocess
import sys

import pytest

from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import judge
from support.llm import ScriptedServer
from support.needs import ROOT

LONG_S = int(os.environ.get("FUZZ_API_SECONDS", "0"))
EFFORT = [f"--max-time={LONG_S}"] if LONG_S else ["--phases=fuzzing", "--max-examples=12", "--seed=1", "--no-shrink"]


def _any_verdict(request):
    runs = judge.runs_in(request)
    scores = [{"run": int(number), "reasoning": "Compared.", "score": 0.5} for number, _ in runs]
    return judge.says(json.dumps({"scores": scores})) if runs else judge.verdict()


@pytest.fixture
def service_url(database_url):
    """With scripted models, since a service that lacks one rightly answers 503."""
    with ScriptedServer(judge.vectors) as embedder, ScriptedServer(_any_verdict) as model:
        settings = Settings(
            port=0,
            database_url=database_url,
            embedding_model="tiny",
            embedding_base_url=embedder.url,
            judge=JudgeSettings("judge", f"{model.url}/v1", "sk-scripted"),
        )
        with running(settings) as service:
            yield service.url


@pytest.mark.slow
@pytest.mark.timeout(180 + 2 * LONG_S)
def test_no_request_gets_a_server_error(service_url, tmp_path):
    options = ["--checks=not_a_server_error", "--suppress-health-check=all", "--generation-database=none", *EFFORT]
    added = {
        "FUZZ_URL": service_url,
        "NO_PROXY": "127.0.0.1",
        "PYTHONPATH": str(ROOT / "tests"),
        "SCHEMATHESIS_HOOKS": "fuzz.api_hooks",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service_url}/openapi.json", *options]

    done = subprocess.run(command, cwd=tmp_path, env=os.environ | added, capture_output=True, text=True, check=False)

    print(done.stdout, done.stderr)
    assert done.returncode == 0
    answers = set((tmp_path / "statuses").read_text().splitlines())
    assert not {answer for answer in answers if answer.startswith("5")}
    assert answers >= {
        "200 GET /v1/trajectories/{id}",
        "200 GET /v1/trajectories/{id}/similar",
        "200 PATCH /v1/trajectories/{id}",
        "200 POST /v1/trajectories/search",
    }
