"""Statistics of a large table, which two connections read half each."""

import threading

import psycopg
import pytest

from otel_traj.errors import UnavailableError
from otel_traj.store.db import connections
from otel_traj.store.db.database import open_database
from otel_traj.store.db.timeouts import in_background, patience
from otel_traj.store.stats import compute_stats, snapshot
from support.stored_runs import EVERYTHING, rows, store, used
from support.waiting import wait_for


@pytest.fixture
def in_one_piece(database, monkeypatch):
    """The statistics of 1,000 runs, which from then on count as a large table."""
    store(database, "Help", used("find", {}, "ok"), agent_id="0")
    rows(
        database,
        """INSERT INTO otel_traj.trajectories (organization_id, id, agent_id, created_at, step_count, packed_data,
            model_calls, tool_calls)
        SELECT organization_id, n, n % 3, created_at, n, packed_data, model_calls, tool_calls
        FROM otel_traj.trajectories, generate_series(1, 999) n;
        ANALYZE otel_traj.trajectories""",
    )
    found = compute_stats(database, EVERYTHING)
    assert (found.count, found.by_tool["find"].calls) == (1000, 1000)
    monkeypatch.setattr(snapshot, "MIN_SHARED_PAGES", 2)
    return found


@pytest.fixture
def beside(monkeypatch):
    """The future of each second connection's work."""
    futures = []

    def noted(function):
        futures.append(in_background(function))
        return futures[-1]

    monkeypatch.setattr(snapshot, "in_background", noted)
    return futures


def before_statements(monkeypatch, action):
    execute = psycopg.Connection.execute

    def hooked(connection, query, *arguments, **options):
        action(connection, str(query))
        return execute(connection, query, *arguments, **options)

    monkeypatch.setattr(psycopg.Connection, "execute", hooked)


def test_both_halves_see_the_same_runs(database, in_one_piece, monkeypatch):
    both_are_reading, readers = threading.Barrier(2), set()

    def change_the_runs_midway(connection, query):
        if "SET TRANSACTION SNAPSHOT" in query:
            rows(database, "DELETE FROM otel_traj.trajectories WHERE key % 2 = 0")
        elif "t.ctid" in query:
            readers.add(connection.info.backend_pid)
            both_are_reading.wait(60)

    before_statements(monkeypatch, change_the_runs_midway)
    assert compute_stats(database, EVERYTHING) == in_one_piece
    assert len(readers) == 2


def test_one_connection_reads_both_halves_if_there_is_no_other(database_url, in_one_piece, monkeypatch):
    monkeypatch.setattr(connections, "_POOL_SIZE", 1)
    halves = []
    before_statements(monkeypatch, lambda _, query: "t.ctid" in query and halves.append(query))
    with open_database(database_url) as narrow:
        assert compute_stats(narrow, EVERYTHING) == in_one_piece
    assert len(halves) == 2


def test_a_connection_that_comes_too_late_puts_no_error_in_the_servers_log(database, in_one_piece, monkeypatch):
    late = []
    monkeypatch.setattr(snapshot, "in_background", late.append)
    assert compute_stats(database, EVERYTHING) == in_one_piece
    assert [read() for read in late] == [[]]


@pytest.mark.parametrize("command", ["VACUUM FULL", "REINDEX TABLE"])
def test_a_command_that_waits_for_the_first_connection_is_not_waited_for(
    database, in_one_piece, beside, monkeypatch, command
):
    def waiting():
        query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        return len(rows(database, query))

    def queue_up(_, query):
        if "pg_export_snapshot" in query:
            commands.append(in_background(rows, database, f"{command} otel_traj.trajectories"))
            wait_for(lambda: waiting() == 1)
        elif "t.ctid <" in query:
            wait_for(lambda: waiting() == 2)

    commands = []
    before_statements(monkeypatch, queue_up)
    with patience(60):
        assert compute_stats(database, EVERYTHING) == in_one_piece
    assert (commands[0].result(60), beside[0].result(60)) == (None, [])


def test_nothing_more_is_asked_of_a_database_that_left_the_second_half_unanswered(database, in_one_piece, monkeypatch):
    both_are_reading, first = threading.Barrier(2), []

    def stall(connection, query):
        if "t.ctid" in query:
            both_are_reading.wait(60)
        if "t.ctid <" in query:
            first.append(connection)
        elif "t.ctid >=" in query:
            with patience(0.01):
                connection.execute("SELECT pg_sleep(60)")

    before_statements(monkeypatch, stall)
    with pytest.raises(UnavailableError, match="no answer"):
        compute_stats(database, EVERYTHING)
    assert first[0].closed
