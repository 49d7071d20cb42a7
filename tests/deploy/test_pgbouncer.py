"""The whole service behind PgBouncer in transaction mode, on a database with unusual settings."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from otel_traj import Client
from otel_traj.errors import Error
from otel_traj.judge.settings import JudgeSettings
from otel_traj.store.db.database import open_database
from otel_traj.store.embedded import EmbeddedServer
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import needs
from support.cli_in_process import otel_traj
from support.embeddings import embeddings
from support.judge import verdict
from support.llm import ScriptedServer
from support.ports import free_port
from support.replicas import assert_same_runs
from support.spans import PROTOBUF, documents, otlp
from support.varied_runs import VariedRuns
from support.waiting import wait_for

# Fewer server connections than clients, taken in turn and never reset: state left on one would show.
SETTINGS = """\
[databases]
pooled = host={host} dbname={dbname} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
log_connections = 0
log_disconnections = 0
"""
# PgBouncer itself sets application_name, and each BEGIN sets the other three anew.
LEFT_ON_THE_SESSION = """
SELECT name FROM pg_settings WHERE source = 'session'
    AND name NOT IN ('application_name', 'transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
UNION ALL SELECT name FROM pg_prepared_statements
UNION ALL SELECT name FROM pg_cursors WHERE name <> ''
UNION ALL SELECT pg_listening_channels()
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
"""
# Supabase has the first.
UNUSUAL_SETTINGS = [
    "extra_float_digits = 0",
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "TimeZone = 'Australia/Lord_Howe'",
    "bytea_output = escape",
    "standard_conforming_strings = off",
]


@pytest.fixture
def database_url(data_dir, initialized):
    with EmbeddedServer(data_dir) as server:
        with psycopg.connect(server.url(), autocommit=True) as admin:
            for setting in UNUSUAL_SETTINGS:
                admin.execute(f"ALTER DATABASE postgres SET {setting}")
        yield server.url()


@pytest.fixture
def pooled_url(database_url, data_dir):
    command, port = [needs.program("pgbouncer"), data_dir / "pgbouncer.ini"], free_port()
    command[1].write_text(SETTINGS.format(**conninfo_to_dict(database_url), listen_port=port))
    command[1].chmod(0o644)
    if os.geteuid() == 0:
        # Like Postgres it refuses root. As Postgres's user it reaches the socket, once it may pass this test's folder.
        (data_dir / "postgres").chmod(0o711)
        command.insert(1, "--user=nobody")

    def listens():
        assert pooler.poll() is None
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with subprocess.Popen(command) as pooler:
        try:
            wait_for(listens)
            yield f"postgresql://postgres@127.0.0.1:{port}/pooled"
        finally:
            pooler.kill()


def test_numbers_and_times_come_back_exactly(pooled_url, no_model):
    third, cost_usd = 1 / 3, 0.1 + 0.2
    # The clocks of the database's zone go back between the two.
    times = [datetime(2026, 4, 4, 14, 50, 0, 123456, UTC), datetime(2026, 4, 4, 15, 10, tzinfo=UTC)]
    with running(Settings(port=0, database_url=pooled_url, processing=False)) as service, Client(service.url) as client:
        run = client.create("support", {"task": "Refund my parcel"})["id"]
        with service.backend.database.autocommit() as connection:
            connection.execute(
                "UPDATE otel_traj.trajectories SET judge_state = 'done', judge_cost_usd = %s", [cost_usd]
            )
            [(first, second)] = connection.execute("SELECT %s, %s", times)
        assert second - first == times[1] - times[0]
        client.reward(run, third)
        for record in (client.get(run), *client.list(), *client.export()):
            assert (record["reward"], record["outcome_score"]) == (third, third)
            assert record["processing"]["judge"]["cost_usd"] == cost_usd
        assert client.stats()["reward"]["max"] == third


def test_everything_works_and_nothing_is_left_on_a_session(pooled_url):
    with ThreadPoolExecutor(3) as starts:
        list(starts.map(lambda url: open_database(url).close(), [pooled_url] * 3))
    key = otel_traj("keys", "create", "--org=shop", "--database-url", pooled_url).stdout.strip()
    runs = list(VariedRuns(4).until(20))

    with ScriptedServer(embeddings()) as embedder, ScriptedServer(verdict(tags=[])) as judge:
        settings = Settings(
            port=0,
            database_url=pooled_url,
            embedding_model="tiny",
            embedding_base_url=embedder.url,
            judge=JudgeSettings.read({"judge_model": "gpt-4o-mini", "judge_base_url": judge.url}),
        )
        with running(settings) as service, Client(service.url, api_key=key) as client:
            headers = PROTOBUF | {"Authorization": f"Bearer {key}"}
            with httpx.Client(base_url=service.url, headers=headers, trust_env=False, timeout=60) as http:
                with ThreadPoolExecutor(6) as senders:
                    replies = senders.map(lambda spans: http.post("/v1/traces", content=otlp(spans)), runs)
                    assert {reply.status_code for reply in replies} == {200}
                assert service.drain()

            records = list(client.export())
            assert {(r["processing"]["state"], r["judge_score"]) for r in records} == {("done", 0.9)}
            judged = [d | {"outcome_score": 0.9} if d["reward"] is None else d for d in documents(*runs)]
            assert_same_runs(records, judged)
            [best] = client.search(records[0]["task"], limit=1)
            assert best["trajectory"] == records[0]
            assert client.stats()["count"] == 20
            client.delete(records[0]["id"])
            assert len(client.list()) == 19

            otel_traj("keys", "revoke", key, "--database-url", pooled_url)
            with pytest.raises(Error, match="revoked"):
                client.list()

    # Open transactions hold on to all three server connections.
    with psycopg.connect(pooled_url) as one, psycopg.connect(pooled_url) as two, psycopg.connect(pooled_url) as three:
        assert [each.execute(LEFT_ON_THE_SESSION).fetchall() for each in (one, two, three)] == [[]] * 3
