"""A kill leaves the system's page cache whole, so the settings that guard against a power cut are checked apart."""

import psycopg
import pytest

from otel_traj.store.db.database import open_database
from otel_traj.store.embedded import EmbeddedServer
from support.replicas import Replica, assert_same_runs, converted, kill_postgres
from support.spans import otlp
from support.varied_runs import VariedRuns
from support.waiting import wait_for

DURABLE = ("fsync", "synchronous_commit", "full_page_writes")


def test_serve_brings_its_own_postgres_back_and_has_lost_nothing(data_dir, initialized, tmp_path, no_model):
    bodies = list(map(otlp, VariedRuns(2).until(30)))
    with Replica(tmp_path / "serve.log", "--data-dir", data_dir) as service:
        wait_for(service.is_ready)
        for at, body in enumerate(bodies):
            wait_for(lambda body=body: service.acknowledges(body))
            if at in (7, len(bodies) - 1):
                kill_postgres(data_dir)
        wait_for(service.is_ready)
        assert_same_runs(service.records_once_assembled(), converted(tmp_path, bodies))


def test_no_setting_makes_the_embedded_server_lax_or_puts_content_in_its_log(data_dir, initialized):
    lax = dict.fromkeys(DURABLE, "off") | {
        "log_statement": "all",
        "log_min_duration_statement": "0",
        "log_min_messages": "info",
        "log_min_error_statement": "error",
        "log_error_verbosity": "verbose",
        "log_parameter_max_length": "-1",
        "log_parameter_max_length_on_error": "-1",
    }
    with EmbeddedServer(data_dir) as server:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            for name, value in lax.items():
                connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            connection.execute("SELECT pg_reload_conf()")
        with psycopg.connect(server.url(), autocommit=True) as connection:
            wait_for(lambda: connection.execute("SHOW log_statement").fetchone() == ("all",))
            assert [connection.execute(f"SHOW {name}").fetchone() for name in DURABLE] == [("on",)] * 3

            connection.execute("CREATE TABLE said (words text PRIMARY KEY, other text NOT NULL)")
            connection.execute("INSERT INTO said VALUES (%s, '')", ["my diagnosis"])
            for failing in (
                "INSERT INTO said VALUES (%s, '')",
                "INSERT INTO said VALUES (%s, NULL)",
                "SELECT words::int FROM said WHERE words = %s",
                "SELECT %s::json",
            ):
                with pytest.raises(psycopg.Error, match="my"):
                    connection.execute(failing, ["my diagnosis"])
    log = (data_dir / "postgres/server.log").read_text()
    assert "INSERT INTO said" in log
    assert "diagnosis" not in log


def test_no_table_is_emptied_by_a_crash(database):
    unlogged = "SELECT relname FROM pg_class WHERE relnamespace = 'otel_traj'::regnamespace AND relpersistence <> 'p'"
    with database.autocommit() as connection:
        assert connection.execute(unlogged).fetchall() == []


def test_a_lax_server_is_named_at_the_start(database_url, caplog):
    open_database(database_url).close()
    assert caplog.messages == []
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
    open_database(database_url).close()
    [warning] = caplog.messages
    assert "synchronous_commit off" in warning
