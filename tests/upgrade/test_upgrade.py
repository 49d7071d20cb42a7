"""Databases that earlier releases filled (see make_release.py) open whole under this one."""

import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from otel_traj import jsontext, pipeline
from otel_traj.document import read_data
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.judge.settings import JudgeSettings
from otel_traj.otlp import read_protobuf_traces
from otel_traj.store.db import migrate
from otel_traj.store.db.database import open_database
from otel_traj.store.db.migrate import bundled_migrations
from otel_traj.store.embedded.launcher import find_installation
from otel_traj.store.records import calls
from otel_traj.store.records.columns import data_columns
from otel_traj.store.records.filters import Filters
from otel_traj.store.stats import compute_stats
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import cli_in_process
from support.cli import error_line
from support.embeddings import embeddings
from support.judge import verdict
from support.keys import bearer
from support.letta_server import LettaServer
from support.llm import ScriptedServer
from support.spans import PROTOBUF
from support.waiting import wait_for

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
def serving(url, release, embedding_model="tiny", **settings):
    settings |= {"port": 0, "database_url": url, "embedding_model": embedding_model}
    options = {"headers": bearer(release["keys"]["default"]), "trust_env": False, "timeout": 60}
    with (
        ScriptedServer(embeddings()) as model,
        running(Settings(embedding_base_url=model.url, **settings)) as service,
        httpx.Client(base_url=f"{service.url}/v1/trajectories/", **options) as api,
    ):
        assert service.drain()
        yield service, api


def schema_version(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT max(version) FROM otel_traj.migrations").fetchone()[0]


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


def listed(api, **options):
    return {record["id"]: record for record in api.get("?limit=1000", **options).raise_for_status().json()}


def what_happened(record):
    """The part of a run that no better assembly may change."""
    data = record["data"]
    turns = [{name: turn[name] for name in ("model", "messages")} for turn in data["turns"]]
    return [record["task"], record["reward"], data["metadata"]["status"], data["metadata"].get("user_id"), turns]


def test_records_search_and_statistics_are_as_they_were(release, database_url):
    with serving(database_url, release, processing=False) as (_, api):
        records = listed(api)
        for old in release["records"]:
            new = records.pop(old["id"])
            assert as_known_to(old, new) == old
            assert json.dumps(new["data"]) == json.dumps(old["data"])
        filled = ("reward", "tags", "judge_score", "rank_score", "lessons")
        assert all(any(old[name] for old in release["records"]) for name in filled)
        for superseded, successor in release["superseded"].items():
            assert api.get(superseded).json()["id"] == successor

        # What is left was only staged when the release answered.
        staged = {old["id"]: what_happened(old) for old in release["staged_records"]}
        assert sorted(records) == sorted(staged) != []
        for new_id, new in records.items():
            assert as_known_to(staged[new_id], what_happened(new)) == staged[new_id]
            api.delete(new_id).raise_for_status()
        assert as_known_to(release["stats"], api.get("stats").json()) == release["stats"]
        # Processing is off, so these are the release's own vectors.
        found = api.post("search", json={"query": release["query"], "include_data": False}).json()
        assert found["mode"] == "semantic"
        assert as_known_to(release["found"], found["results"]) == release["found"] != []


def test_stored_costs_stay_when_prices_have_changed(release, database_url, monkeypatch):
    monkeypatch.setattr(calls, "cost_of", lambda *_: 1000.0)
    with open_database(database_url) as database:
        found = jsontext.loads(jsontext.dumps(compute_stats(database, Filters("default"))))
    assert found["cost_usd"] == release["stats"]["cost_usd"]
    assert {name: model["cost_usd"] for name, model in found["by_model"].items()} == {
        name: model["cost_usd"] for name, model in release["stats"]["by_model"].items()
    }


def test_an_interrupted_upgrade_leaves_nothing_and_replicas_then_start_together(release, database_url, monkeypatch):
    def copy_and_lose_the_connection(connection, runs):
        calls.copy_calls(connection, runs)
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(migrate, "_BATCH_SIZE", 5)
    monkeypatch.setattr(migrate, "copy_calls", copy_and_lose_the_connection)
    with pytest.raises(UnavailableError):
        open_database(database_url)
    monkeypatch.setattr(migrate, "copy_calls", calls.copy_calls)
    assert schema_version(database_url) == 12
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: open_database(database_url).close(), range(4)))
    with open_database(database_url) as database:
        found = compute_stats(database, Filters("default"))
    for part in ("by_model", "by_tool"):
        expected = {name: figures["calls"] for name, figures in release["stats"][part].items()}
        assert {name: figures.calls for name, figures in getattr(found, part).items()} == expected


def test_a_document_in_the_unpacked_column_stops_the_upgrade(release, database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute(
            "UPDATE otel_traj.trajectories SET data = '{}', packed_data = NULL WHERE id = %s",
            [release["records"][0]["id"]],
        )
    with pytest.raises(SetupError, match=r"holds 1 of the runs\. Nothing was changed: save .* new database\.$"):
        open_database(database_url)
    assert schema_version(database_url) == 12


def test_keys_keep_their_organisations_and_scopes(release, database_url):
    keys = release["keys"]
    with serving(database_url, release, processing=False) as (_, api):
        statuses = {name: api.get("stats", headers=bearer(key)).status_code for name, key in keys.items()}
        assert statuses == {"default": 200, "acme": 200, "ingest": 403, "revoked": 401}
        records = list(listed(api, headers=bearer(keys["acme"])).values())
        assert as_known_to(release["acme_records"], records) == release["acme_records"] != []


def test_staged_spans_assemble_late_ones_revise_and_the_deleted_stay_deleted(release, database_url):
    spans = release["spans"]
    with serving(database_url, release) as (service, api):
        assert assert_assembled(api, spans["staged"]) == 3
        for name in ("unsent", "deleted"):
            api.post(f"{service.url}/v1/traces", content=spans[name], headers=PROTOBUF).raise_for_status()
        assert service.drain()
        assert assert_assembled(api, spans["unfinished"]) == 1
        assert {api.get(deleted).status_code for deleted in release["deleted"]} == {404}
        assert len(listed(api)) == len(release["records"]) + len(release["staged_records"])
        # The revised run's calls have taken the place of those that the migration gave it.
        turns = [turn for record in listed(api).values() for turn in record["data"].get("turns", [])]
        by_model = api.get("stats").json()["by_model"]
        assert sum(model["calls"] for model in by_model.values()) == sum(bool(turn.get("model")) for turn in turns)


def test_importing_and_backfilling_again_add_nothing(release, database_url, tmp_path):
    (logs := tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, release["chat_logs"])))
    with serving(database_url, release, processing=False) as (service, api), LettaServer("tool_call") as letta:
        before = listed(api)
        env = {"OTEL_TRAJ_URL": service.url, "OTEL_TRAJ_API_KEY": release["keys"]["default"]}
        cli_in_process.otel_traj("import", logs, env=env)
        cli_in_process.otel_traj("letta", "backfill", "--base-url", letta.url, "--state", tmp_path / "state", env=env)
        assert service.drain()
        assert sorted(listed(api)) == sorted(before)


def test_a_user_is_erased_from_stored_and_staged_runs(release, database_url):
    with serving(database_url, release, processing=False) as (_, api):
        for user_id in ("ann", "bob"):
            assert f"I am {user_id}." in api.get("export").text
            api.post("erase", json={"user_id": user_id}).raise_for_status()
            assert f"I am {user_id}." not in api.get("export").text


def test_queued_work_is_done(release, database_url):
    with ScriptedServer(verdict()) as model:
        judge = JudgeSettings.read({"judge_model": "judge", "judge_base_url": model.url})
        with serving(database_url, release, embedding_model="small", judge=judge) as (_, api):
            wait_for(lambda: all(api.get(queued).json()["judge_score"] == 0.9 for queued in release["queued"]))
            oldest = release["records"][-1]
            found = api.post("search", json={"query": oldest["task"]}).json()
    assert (found["mode"], found["results"][0]["trajectory"]["task"]) == ("semantic", oldest["task"])


def test_the_releases_documents_are_patched_processed_and_deleted(release, database_url):
    done = [record["id"] for record in release["records"] if record["processing"]["state"] == "done"]
    patched, processed, deleted = done[:3]
    with serving(database_url, release) as (service, api):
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
        assert api.get(deleted).status_code == 404


def test_serve_refuses_a_newer_schema_and_says_what_to_do(database_url):
    latest = bundled_migrations()[-1].version
    with open_database(database_url) as database, database.autocommit() as connection:
        connection.execute("INSERT INTO otel_traj.migrations (version, name) VALUES (%s, 'later')", [latest + 1])
    line = error_line("serve", "--port=0", "--grpc-port=0", "--database-url", database_url)
    assert f"schema version {latest + 1}, from a newer otel-traj; this one knows up to {latest}: upgrade" in line


def test_stored_runs_get_the_columns_that_a_new_run_gets(release, database_url):
    names = ("attributes", "metrics", "system_prompt_hash", "system_prompt_start")
    with open_database(database_url) as database, database.autocommit() as connection:
        query = f"SELECT id, {', '.join(names)} FROM otel_traj.trajectories WHERE organization_id = 'default'"
        stored = {row[0]: dict(zip(names, row[1:], strict=True)) for row in connection.execute(query)}
    for old in release["records"]:
        columns = data_columns(old["data"], read_data(old["data"]))
        assert stored[old["id"]] == {name: columns[name] for name in names}
    assert all(any(row[name] for row in stored.values()) for name in ("attributes", "system_prompt_hash"))
