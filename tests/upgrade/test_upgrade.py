"""Databases that earlier releases filled (see make_release.py) open whole under this one."""

import base64
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from otel_traj import jsontext, pipeline
from otel_traj.otlp import read_protobuf_traces
from otel_traj.store.database import open_database
from otel_traj.store.embedded.launcher import find_installation
from otel_traj.store.migrate import bundled_migrations, migrate
from otel_traj_collector.service import running
from otel_traj_collector.settings import Settings
from support.cli import error_line
from support.embeddings import embeddings
from support.llm import ScriptedServer
from support.replicas import PROTOBUF

RELEASES = sorted(Path(__file__).parent.glob("releases/*.sql"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request, database_url):
    """Loads the dump, and returns what that release answered."""
    return load(request.param, database_url)


def load(dump, url):
    psql = [find_installation() / "bin/psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction"]
    subprocess.run([*psql, "--file", dump, url], check=True, stdout=subprocess.DEVNULL)
    answers = json.loads(dump.with_suffix(".json").read_bytes())
    return answers | {"spans": {name: base64.b64decode(body) for name, body in answers["spans"].items()}}


@contextmanager
def serving(url, **settings):
    with (
        ScriptedServer(embeddings()) as model,
        running(
            Settings(port=0, database_url=url, embedding_model="tiny", embedding_base_url=model.url, **settings)
        ) as service,
        httpx.Client(base_url=f"{service.url}/v1/trajectories/", trust_env=False, timeout=60) as api,
    ):
        assert service.drain()
        yield service, api


def as_known_to(old, new):
    """`new` without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_known_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_known_to, old, new))
    return new


def assert_assembled(api, body):
    documents = jsontext.loads(jsontext.dumps(pipeline.convert([read_protobuf_traces(body)])))
    for document in documents:
        record = api.get(document["id"]).raise_for_status().json()
        assert (record["data"], record["reward"]) == (document["data"], document["reward"])
        assert record["processing"]["state"] == "done"
    return len(documents)


def test_records_search_and_statistics_are_as_they_were(release, database_url):
    with serving(database_url, processing=False) as (_, api):
        records = {record["id"]: record for record in api.get("").json()}
        for old in release["records"]:
            new = records.pop(old["id"])
            assert as_known_to(old, new) == old
            assert json.dumps(new["data"]) == json.dumps(old["data"])
        assert all(
            any(old[name] for old in release["records"]) for name in ("reward", "tags", "judge_score", "lessons")
        )
        for superseded, successor in release["superseded"].items():
            assert api.get(superseded).json()["id"] == successor

        # What is left was only staged when the release answered.
        assert len(records) == 3
        for new_id in records:
            api.delete(new_id).raise_for_status()
        assert as_known_to(release["stats"], api.get("stats").json()) == release["stats"]
        # Processing is off, so these are the release's own vectors.
        found = api.post("search", json={"query": release["query"], "include_data": False}).json()
        assert found["mode"] == "semantic"
        assert as_known_to(release["found"], found["results"]) == release["found"] != []


def test_staged_spans_assemble_late_ones_revise_and_the_deleted_stay_deleted(release, database_url):
    spans = release["spans"]
    with serving(database_url) as (service, api):
        assert assert_assembled(api, spans["staged"]) == 3
        for name in ("unsent", "deleted"):
            api.post(f"{service.url}/v1/traces", content=spans[name], headers=PROTOBUF).raise_for_status()
        assert service.drain()
        assert assert_assembled(api, spans["unfinished"]) == 1
        assert api.get(release["deleted"]).status_code == 404
        assert len(api.get("").json()) == len(release["records"]) + 3


def test_the_releases_documents_are_patched_processed_and_deleted(release, database_url):
    done = [record["id"] for record in release["records"] if record["processing"]["state"] == "done"]
    patched, processed, deleted = done[:3]
    forms = "SELECT data IS NULL, packed_data IS NULL FROM otel_traj.trajectories WHERE id = %s"
    with serving(database_url) as (service, api), psycopg.connect(database_url, autocommit=True) as connection:
        api.patch(patched, json={"data": {"task": "Feed the zebra"}}).raise_for_status()
        api.post(f"{processed}/process").raise_for_status()
        api.delete(deleted).raise_for_status()
        assert service.drain()
        record = api.get(patched).json()
        assert (record["data"], record["searchable_summary"]) == (
            {"task": "Feed the zebra"},
            "Request: Feed the zebra.",
        )
        assert api.get(processed).json()["processing"]["state"] == "done"
        # No copy of what was replaced stays behind.
        stored = [connection.execute(forms, [key]).fetchone() for key in (patched, processed, deleted)]
        assert stored == [(True, False), (False, True), None]


@pytest.mark.parametrize("version", [1, 2])
def test_the_first_schemas_open_whole(database_url, version):
    """No release had them, so they get the oldest release's rows, in the columns that they know and unprocessed."""
    release = load(RELEASES[0], database_url)
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("ALTER SCHEMA otel_traj RENAME TO released")
        migrate(connection, bundled_migrations()[:version])
        tables = connection.execute(
            """SELECT table_name::text, string_agg(column_name, ', ') FROM information_schema.columns
            WHERE table_schema = 'otel_traj' AND table_name <> 'migrations' AND is_generated = 'NEVER'
                AND is_identity = 'NO' GROUP BY 1"""
        )
        for table, columns in tables.fetchall():
            connection.execute(f"INSERT INTO otel_traj.{table} ({columns}) SELECT {columns} FROM released.{table}")
        connection.execute(
            """DROP SCHEMA released CASCADE;
            UPDATE otel_traj.trajectories SET processing_state = 'pending', searchable_summary = NULL;
            INSERT INTO otel_traj.processing_queue (trajectory_key, revision)
            SELECT key, revision FROM otel_traj.trajectories WHERE status IS DISTINCT FROM 'running'"""
        )

    with serving(database_url) as (_, api):
        kept = ("id", "agent_id", "task", "data", "tags", "reward", "outcome_score", "judge_score", "created_at")
        for old in release["records"]:
            new = api.get(old["id"]).json()
            assert [new[name] for name in kept] == [old[name] for name in kept]
        for superseded, successor in release["superseded"].items():
            assert api.get(superseded).json()["id"] == successor
        staged = assert_assembled(api, release["spans"]["staged"]) if version > 1 else 0
        assert api.get("stats").json()["count"] == len(release["records"]) + staged
        oldest = release["records"][-1]
        found = api.post("search", json={"query": oldest["task"]}).json()
        assert (found["mode"], found["results"][0]["trajectory"]["id"]) == ("semantic", oldest["id"])


def test_serve_refuses_a_newer_schema_and_says_what_to_do(database_url):
    latest = bundled_migrations()[-1].version
    with open_database(database_url) as database, database.autocommit() as connection:
        connection.execute("INSERT INTO otel_traj.migrations (version, name) VALUES (%s, 'later')", [latest + 1])
    line = error_line("serve", "--port=0", "--grpc-port=0", "--database-url", database_url)
    assert f"schema version {latest + 1}, from a newer otel-traj; this one knows up to {latest}: upgrade" in line
