"""`/readyz`, of the service and of a worker, while the database answers but takes no writes."""

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from otel_traj.store.db import database as store_database
from otel_traj_collector.server.probes import serving_probes
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.keys import http_client
from support.spans import PROTOBUF, one_run
from support.stored_runs import rows
from support.waiting import wait_for


@pytest.fixture
def service(database_url, no_model):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service


@pytest.fixture
def readiness(service):
    with serving_probes(service.settings, service.backend.database, service.backend.processor) as worker:
        yield lambda: {httpx.get(f"{url}/readyz", trust_env=False).status_code for url in (service.url, worker)}


@pytest.mark.parametrize(
    ("setting", "reason"),
    # The second stands for a full disk: no new file may grow.
    [("default_transaction_read_only = on", "read-only"), ("temp_file_limit = 0", "temp_file_limit")],
)
def test_it_is_not_ready_until_writes_work_again(service, readiness, postgres, database_url, setting, reason):
    name = conninfo_to_dict(database_url)["dbname"]

    def alter(change):
        with psycopg.connect(postgres.url(), autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} {change}")
            admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])

    assert readiness() == {200}
    alter(f"SET {setting}")
    with http_client(service) as api:
        wait_for(lambda: reason in (api.get("/v1/diagnostics").json().get("database_problem") or ""))
        assert readiness() == {503}
        assert [api.get(path).status_code for path in ("/healthz", "/v1/trajectories/")] == [200, 200]
    alter("RESET ALL")
    wait_for(lambda: readiness() == {200})


def test_it_is_not_ready_for_a_while_after_a_write_met_a_quota(service, readiness, monkeypatch):
    rows(
        service.backend.database,
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER quota BEFORE INSERT ON otel_traj.staged EXECUTE FUNCTION refuse()""",
    )
    with http_client(service) as api:
        assert api.post("/v1/traces", content=one_run(), headers=PROTOBUF).status_code == 503
    assert readiness() == {503}
    monkeypatch.setattr(store_database, "_OUT_OF_SPACE_S", 0)
    assert readiness() == {200}


def test_callers_do_not_set_the_rate_of_the_disks_probe(service, readiness, monkeypatch):
    rows(service.backend.database, "CREATE SEQUENCE public.probes")
    monkeypatch.setattr(store_database, "_DISK_PROBE", "SELECT nextval('public.probes')")
    monkeypatch.setattr(store_database, "_DISK_PROBE_INTERVAL_S", 3600)
    assert readiness() == readiness() == {200}
    assert rows(service.backend.database, "SELECT nextval('public.probes')") == [(2,)]
