from contextlib import ExitStack

import pytest

from otel_traj import Client
from otel_traj.background import Processor
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.judge import vectors, verdict
from support.llm import ScriptedServer


@pytest.fixture(autouse=True)
def embeddings(_no_settings_from_the_shell, monkeypatch):
    with ScriptedServer(vectors) as server:
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_MODEL", "tiny")
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_BASE_URL", server.url)
        yield server


@pytest.fixture
def judge_env(llm):
    llm.default = verdict()
    return {"OTEL_TRAJ_JUDGE_MODEL": "judge", "OTEL_TRAJ_JUDGE_BASE_URL": f"{llm.url}/v1"}


@pytest.fixture
def judge_settings(llm):
    llm.default = verdict()
    return lambda **more: JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted", **more)


@pytest.fixture
def judging(database, judge_settings):
    """Starts a processor whose judge is `llm`."""
    with ExitStack() as stack:

        def start(work=True, **settings):
            processor = Processor(database, judge=judge_settings(**settings))
            stack.callback(processor.stop)
            processor.start(work=work)
            return processor

        yield start


@pytest.fixture
def serving(database_url, judge_settings):
    """Starts a service that processes only on request, and returns its client."""
    with ExitStack() as stack:

        def start(named=True, **settings):
            judge = judge_settings(**settings) if named else JudgeSettings()
            service = stack.enter_context(
                running(Settings(port=0, database_url=database_url, processing=False, judge=judge))
            )
            return stack.enter_context(Client(service.url))

        yield start
