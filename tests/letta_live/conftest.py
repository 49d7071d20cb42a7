"""One service, one Letta server and one scripted model for all of these tests. Run them with `make test-letta`."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import letta_client
import psycopg
import pytest

import otel_traj
from letta_live.programs import MODEL, Model, letta_server
from support import cli
from support.ports import free_port
from support.waiting import wait_for


@dataclass
class Served:
    url: str
    grpc_url: str
    database_url: str
    log: Path
    client: otel_traj.Client


def _new_database(postgres, name):
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return postgres.url(name)


@pytest.fixture(scope="session")
def served(postgres, embedder, tmp_path_factory):
    """`otel-traj serve`, in a process of its own so that its whole log can be read."""
    database_url, port, grpc_port = _new_database(postgres, "trajectories"), free_port(), free_port()
    log = tmp_path_factory.mktemp("service") / "service.log"
    options = ("--port", port, "--grpc-port", grpc_port, "--database-url", database_url)
    with (
        log.open("w") as output,
        cli.started("serve", *options, stdout=output, stderr=subprocess.STDOUT) as process,
        otel_traj.Client(f"http://127.0.0.1:{port}") as client,
    ):
        wait_for(lambda: client.url in log.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, log.read_text()
        yield Served(client.url, f"http://127.0.0.1:{grpc_port}", database_url, log, client)


@pytest.fixture(scope="session")
def _provider():
    with Model() as model:
        yield model


@pytest.fixture
def model(_provider):
    _provider.replies.clear()
    _provider.chats.clear()
    return _provider


@pytest.fixture(scope="session")
def letta_url(postgres, served, _provider, tmp_path_factory):
    home = tmp_path_factory.mktemp("letta-server")
    with letta_server(home, _new_database(postgres, "letta"), _provider, served.grpc_url) as url:
        yield url


@pytest.fixture
def letta(letta_url):
    with letta_client.Letta(base_url=letta_url, api_key="unused", max_retries=0, timeout=180) as client:
        yield client


@pytest.fixture
def new_agent(letta):
    def create(name, **settings):
        models = {"model": f"openai-proxy/{MODEL}", "embedding": "openai/text-embedding-3-small"}
        return letta.agents.create(
            name=name, memory_blocks=[{"label": "notes", "value": "None."}], **models, **settings
        )

    return create


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.startswith("LETTA_")]:
        monkeypatch.delenv(name)
    print()
