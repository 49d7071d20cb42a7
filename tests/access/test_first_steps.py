"""The slips of someone who sets up keys, TLS and pruning for the first time."""

import json

import httpx
import pytest
import trustme

from otel_traj.errors import UnavailableError
from otel_traj.settings import age_s
from otel_traj.store.db import database as databases
from otel_traj.store.keys import Keys
from otel_traj_collector.doctor import shell
from otel_traj_collector.server.retention import pruning
from otel_traj_collector.settings.service import RetentionSettings
from support.canned import canned_server
from support.cli_in_process import error_line, otel_traj
from support.keys import new_key
from support.operating import serving
from support.outage import outage
from support.waiting import wait_for


def problems(url, key=""):
    done = otel_traj("doctor", "--json", "--url", url, env={"OTEL_TRAJ_API_KEY": key}, exit_code=1)
    return {found["check"]: found for found in json.loads(done.stdout)["findings"] if found["level"] == "problem"}


def test_a_new_key_names_its_database_and_says_if_that_is_new(data_dir):
    first, second = (otel_traj("keys", "create", "--org", "a", "--data-dir", data_dir).stderr for _ in range(2))
    assert f"a new database, {data_dir} " in first
    assert f"It is in {data_dir} " in second


@pytest.mark.parametrize("command", [["list"], ["revoke", "key-0"]])
def test_only_creating_a_key_makes_a_database(command, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "default_data_dir", lambda: tmp_path / "default")
    env = {"OTEL_TRAJ_DATA_DIR": None, "OTEL_TRAJ_DATABASE_URL": None}
    assert f"no database in {tmp_path / 'default'}." in error_line("keys", *command, env=env)
    assert f"no database in {tmp_path}." in error_line("keys", *command, "--data-dir", tmp_path, env=env)
    assert not list(tmp_path.iterdir())


def test_the_doctor_finds_the_right_scheme(start, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair := tmp_path / "pair.pem")
    for service, wrong in ((start(), "https"), (start(tls_certificate=pair, tls_key=pair), "http")):
        found = problems(f"{wrong}://{service.url.partition('://')[2]}")
        assert list(found) == ["tls"]
        assert found["tls"]["fix"].endswith(f" {service.url}.")


def test_the_doctor_sees_an_exporter_with_the_wrong_scheme():
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:6318"}
    [finding] = shell.examine(environment, httpx.URL("https://127.0.0.1:6318"), 6317)
    assert (finding.level, "=https://127.0.0.1:6318 " in finding.fix) == ("problem", True)


def test_the_doctor_does_not_ask_to_replace_an_agents_key(service):
    assert (
        "OTEL_TRAJ_API_KEY=KEY otel-traj doctor"
        in problems(service.url, new_key(service, scopes=["ingest"]))["access"]["fix"]
    )


def test_the_doctor_sees_an_outage_in_which_no_key_can_be_checked(service, postgres, database_url):
    key = new_key(service)
    assert httpx.get(f"{service.url}/v1/diagnostics").status_code == 401
    with outage(postgres, database_url):
        assert list(problems(service.url, key)) == ["database"]


@pytest.mark.parametrize("failure", [UnavailableError("The database is only mentioned."), ZeroDivisionError()])
def test_the_doctor_blames_neither_the_database_nor_the_port_for_another_failure(service, monkeypatch, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr(service.backend.gate, "identify", fail)
    monkeypatch.setattr(service.backend.gate, "identify_in_outage", fail)
    found = problems(service.url)
    assert (list(found), "gives no diagnostics" in found["service"]["message"]) == (["service"], True)


def test_the_doctor_does_not_take_another_server_at_its_word(no_model, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_GRPC_PORT", "0")
    with canned_server(503, b'{"detail": "The database of another program is down."}') as other:
        assert "is taken" in problems(other.url)["service"]["message"]


@pytest.mark.parametrize("age", ["6m", "6M"])
def test_an_age_that_could_mean_months_deletes_nothing(service, api, age):
    api.post("/v1/trajectories/", json={"agent_id": "a", "data": {}}).raise_for_status()
    assert "Write 180d or 6min" in error_line("prune", "--older-than", age, "--url", service.url)
    assert age_s("6min", "") == 360


def test_an_erasure_that_finds_nothing_says_where_to_look(service, api):
    stored = api.post("/v1/trajectories/", json={"agent_id": "a", "data": {}}).json()["id"]
    unknown = "trajectory-00000000-0000-0000-0000-000000000000"
    assert "own organisation" in otel_traj("prune", "--erase-id", unknown, "--url", service.url).stderr
    assert not otel_traj("prune", "--erase-id", stored, "--url", service.url).stderr


def test_a_rule_for_an_unknown_organisation_is_warned_of(store, caplog):
    Keys(store.database).create("acme", ["read"])
    store.records.create("lab", "support", {})
    with pruning(store.database, RetentionSettings(keep={None: 5, "acme": 5, "lab": None, "zlab": None})):
        wait_for(lambda: "'zlab'" in caplog.text)
    assert caplog.text.count("Check its name") == 1


def test_the_service_says_by_which_rules_it_deletes(database_url, no_model):
    arguments = ("--database-url", database_url, "--no-processing", "--prune-keep", 9)
    with serving(*arguments, env={"OTEL_TRAJ_PRUNE_OLDER_THAN": "90d,lab=off"}) as (process, _):
        process.terminate()
        assert "Runs are deleted by --prune-older-than 90d,lab=off --prune-keep 9\n" in process.stdout.read()
