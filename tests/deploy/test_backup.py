"""Runs the backup and restore commands of docs/operating.md as they are written."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from otel_traj.store.embedded import EmbeddedServer
from otel_traj.store.embedded.launcher import find_installation
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import otel_traj
from support.embeddings import embeddings
from support.llm import ScriptedServer
from support.needs import ROOT
from support.replicas import assert_same_runs
from support.spans import PROTOBUF, documents, otlp
from support.varied_runs import VariedRuns

PAGE = (ROOT / "docs/operating.md").read_text().replace("\\\n", "")


def documented(program, folder, *, data_dir=None, database_url=None):
    start = rf"python -m otel_traj\.store\.embedded .*{program}" if data_dir else program
    [command] = re.findall(rf"^{start} .*", PAGE, re.MULTILINE)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(find_installation() / "bin"), os.defpath])
    variables = os.environ | {"PATH": path, "DATA_DIR": str(data_dir), "DATABASE_URL": str(database_url)}
    return subprocess.run(command, shell=True, cwd=folder, env=variables, capture_output=True, text=True)


@contextmanager
def serving(key, **place):
    with (
        ScriptedServer(embeddings()) as model,
        running(Settings(port=0, embedding_model="tiny", embedding_base_url=model.url, **place)) as service,
        httpx.Client(
            base_url=service.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60
        ) as api,
    ):
        yield service, api


def send(api, runs):
    api.post("/v1/traces", content=b"".join(map(otlp, runs)), headers=PROTOBUF).raise_for_status()


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url


@pytest.fixture
def external(database_url):
    """As on a hosted server: pgvector is enabled, and the user is no superuser."""
    with psycopg.connect(database_url, autocommit=True) as admin:
        name = admin.info.dbname
        admin.execute(f"CREATE EXTENSION vector; CREATE ROLE {name} LOGIN; GRANT CREATE ON DATABASE {name} TO {name}")
    return {"database_url": database_url.replace("postgres@", f"{name}@")}


@pytest.mark.parametrize("direction", ["embedded to external", "external to embedded"])
def test_a_backup_of_a_running_service_restores_whole(direction, external, data_dir, tmp_path):
    places = {"embedded": {"data_dir": data_dir}, "external": external}
    source, target = (places[name] for name in direction.split(" to "))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in source.items()]
    key = otel_traj("keys", "create", "--org=shop", *flags).stdout.strip()
    varied = VariedRuns(5)
    stored, staged, later = (list(varied.until(count)) for count in (8, 11, 13))

    with serving(key, **source) as (service, api):
        send(api, stored)
        assert service.drain()
        records = api.get("/v1/trajectories/").json()
        service.backend.assembler.stop()
        send(api, staged)
        done = documented("pg_dump", tmp_path, **source)
        assert (done.returncode, done.stderr) == (0, "")

    done = documented("pg_restore", tmp_path, **target)
    assert (done.returncode, done.stderr) == (0, "")
    assert "already exists" in documented("pg_restore", tmp_path, **target).stderr

    with serving(key, **target) as (service, api):
        send(api, later)
        assert service.drain()
        restored = api.get("/v1/trajectories/").json()
        assert restored[-8:] == records
        assert_same_runs(restored, documents(*stored, *staged, *later))
        found = api.post("/v1/trajectories/search", json={"query": records[0]["task"]}).json()
        assert (found["mode"], found["results"][0]["trajectory"]) == ("semantic", records[0])
        assert api.get("/v1/trajectories/", headers={"Authorization": ""}).status_code == 401


def test_a_mistyped_folder_is_not_backed_up_as_an_empty_database(data_dir, tmp_path):
    done = documented("pg_dump", tmp_path, data_dir=data_dir / "typo")
    assert (done.returncode, list(data_dir.iterdir()), list(tmp_path.iterdir())) == (1, [], [])
    assert "There is no database in" in done.stderr


def test_nothing_is_restored_under_a_running_service(data_dir, initialized, tmp_path):
    with EmbeddedServer(data_dir, own=True):
        done = documented("pg_restore", tmp_path, data_dir=data_dir)
    assert done.returncode == 1
    assert "service is using" in done.stderr
