import os
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.db import connections
from otel_traj.store.db.database import default_data_dir, open_database
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj.store.embedded import EmbeddedServer
from support.waiting import wait_for


def value(database, query):
    with database.autocommit() as connection:
        return connection.execute(query).fetchone()[0]


@pytest.fixture
def numbers(database):
    with database.autocommit() as connection:
        connection.execute(
            "CREATE TABLE otel_traj.numbers (n int PRIMARY KEY); INSERT INTO otel_traj.numbers VALUES (1)"
        )
    return lambda: value(database, "SELECT array_agg(n ORDER BY n) FROM otel_traj.numbers")


def insert(database, *values):
    with database.transaction() as connection:
        for n in values:
            connection.execute("INSERT INTO otel_traj.numbers VALUES (%s)", [n])


def test_a_transaction_commits_whole_or_not_at_all(database, numbers):
    insert(database, 2, 3)
    with pytest.raises(psycopg.errors.UniqueViolation):
        insert(database, 4, 1)
    assert numbers() == [1, 2, 3]


def test_a_swallowed_error_does_not_pass_for_a_commit(database):
    with (
        pytest.raises(psycopg.errors.InFailedSqlTransaction),
        database.transaction() as connection,
        pytest.raises(psycopg.errors.DivisionByZero),
    ):
        connection.execute("SELECT 1 / 0")


def test_more_threads_than_connections_share_the_pool(database, numbers):
    with ThreadPoolExecutor(40) as threads:
        list(threads.map(lambda n: insert(database, n), range(2, 200)))
    assert numbers() == list(range(1, 200))
    clients = "datname = current_database() AND backend_type = 'client backend'"
    assert value(database, f"SELECT count(*) FROM pg_stat_activity WHERE {clients}") <= 16


def test_connections_are_reused_and_prepare_nothing(database):
    assert len({value(database, "SELECT pg_backend_pid()") for _ in range(20)}) == 1
    assert value(database, "SELECT count(*) FROM pg_prepared_statements") == 0


def test_a_full_pool_is_unavailable_until_a_connection_returns(database, monkeypatch):
    monkeypatch.setattr(connections, "_POOL_TIMEOUT_S", 0.01)
    with ExitStack() as held:
        for _ in range(16):
            held.enter_context(database.autocommit())
        with pytest.raises(UnavailableError, match="busy"):
            value(database, "SELECT 1")
    assert value(database, "SELECT 1") == 1


def test_a_deadlock_makes_one_side_unavailable(database):
    both_hold_one = threading.Barrier(2, timeout=60)

    def lock(first, second):
        with database.transaction() as connection:
            connection.execute("SET LOCAL deadlock_timeout = '20ms'")
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [first])
            both_hold_one.wait()
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [second])

    with ThreadPoolExecutor(2) as threads:
        attempts = [threads.submit(lock, 1, 2), threads.submit(lock, 2, 1)]
    assert {type(attempt.exception()) for attempt in attempts} == {type(None), UnavailableError}


def test_a_limit_that_no_retry_can_meet_is_not_an_outage(database):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        value(database, "SELECT repeat('ab', 1000000000)")


def test_a_connection_lost_in_a_transaction_is_an_outage(database):
    with pytest.raises(UnavailableError), database.transaction() as connection:
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    assert value(database, "SELECT 1") == 1


def test_a_connection_lost_while_idle_is_replaced_unnoticed(database, database_url):
    pid = value(database, "SELECT pg_backend_pid()")
    with psycopg.connect(database_url) as admin:
        admin.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
    assert value(database, "SELECT pg_backend_pid()") != pid


def test_the_first_call_after_an_outage_succeeds(data_dir, initialized):
    with EmbeddedServer(data_dir) as server, open_database(server.url()) as database:
        server.close()
        for _ in range(20):
            with pytest.raises(UnavailableError, match="unavailable"):
                value(database, "SELECT 1")
        with EmbeddedServer(data_dir):
            assert value(database, "SELECT 1") == 1


def test_a_closed_database_is_unavailable(database):
    database.close()
    with pytest.raises(UnavailableError, match="shutting down"):
        value(database, "SELECT 1")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connections_alone(database):
    parents = value(database, "SELECT pg_backend_pid()")
    if (child := os.fork()) == 0:
        status = 1
        try:
            with database:
                status = int(value(database, "SELECT pg_backend_pid()") == parents)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert value(database, "SELECT pg_backend_pid()") == parents


def refusal(url):
    with pytest.raises(SetupError) as raised:
        open_database(url)
    assert "\n" not in str(raised.value)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2%zz@127.0.0.1/db",
        "postgresql://me:a@hunter2@127.0.0.1/db",
        "postgresql://me:hunter2/a@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:hunter2@127.0.0.1/db?nonsense=1",
        " ",
    ],
)
def test_a_malformed_url_is_explained(url):
    assert "write it as postgresql://" in refusal(url)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+pg8000"])
def test_a_port_where_nobody_listens_is_explained(scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        message = refusal(f"{scheme}://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/db")
    assert "check that Postgres is running" in message


def test_a_missing_database_or_user_is_explained(postgres):
    assert "CREATE DATABASE" in refusal(postgres.url("missing") + "&password=hunter2")
    assert "check the user" in refusal(postgres.url() + "&user=missing&password=hunter2")


def test_a_wrong_password_is_explained(data_dir, initialized):
    with EmbeddedServer(data_dir) as server, psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute("ALTER USER postgres PASSWORD 'right'")
        (data_dir / "postgres/data/pg_hba.conf").write_text("local all all password\n")
        admin.execute("SELECT pg_reload_conf()")
        wait_for(lambda: psycopg.pq.PGconn.connect(server.url().encode()).status == psycopg.pq.ConnStatus.BAD)
        url = server.url() + "&require_auth=password&password="
        assert "check the user and password" in refusal(url + "hunter2")
        open_database(url + "right").close()


def test_roots_default_folder_is_outside_its_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert default_data_dir().is_relative_to(tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert all(folder.stat().st_mode & 0o001 for folder in default_data_dir().parents)


@pytest.mark.parametrize(
    "operation",
    [
        lambda connection: connection.execute("SELECT pg_sleep(60)"),
        lambda connection: connection.cursor("named").execute("SELECT pg_sleep(60)").fetchall(),
        lambda connection: connection.cursor().copy("COPY (SELECT pg_sleep(60)) TO STDOUT").__enter__().read(),
    ],
    ids=["statement", "server-side cursor", "copy"],
)
def test_psycopg_still_waits_where_the_timeout_is_kept(database, operation):
    """If this fails after an upgrade of psycopg, store/db/timeouts.py has lost its hold on `Connection.wait`."""
    with (
        pytest.raises(UnavailableError, match="no answer"),
        database.transaction() as connection,
        statement_timeout(0.05),
    ):
        operation(connection)
