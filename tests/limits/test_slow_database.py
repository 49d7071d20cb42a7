import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import psycopg
import pytest
from google.rpc import error_details_pb2, status_pb2

from otel_traj.errors import UnavailableError
from otel_traj.store.db.timeouts import statement_timeout
from support.waiting import wait_for

WAITERS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def assert_asked_to_retry(served, run):
    refused = served.post(run)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    with pytest.raises(grpc.RpcError) as error:
        served.export(run)
    assert error.value.code() == grpc.StatusCode.UNAVAILABLE
    status = status_pb2.Status.FromString(dict(error.value.trailing_metadata())["grpc-status-details-bin"])
    assert error_details_pb2.RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 2
    assert served.api.get("/healthz").status_code == 200


def test_held_locks_are_503_and_leave_no_waiters_behind(serve, run, database_url, monkeypatch):
    monkeypatch.setattr("otel_traj.store.db.timeouts._CANCEL_TIMEOUT_S", 60)
    served = serve(statement_timeout_s=0.5)
    served.service.backend.assembler.stop()
    with psycopg.connect(database_url) as holder, psycopg.connect(database_url, autocommit=True) as observer:
        holder.execute("LOCK otel_traj.staged, otel_traj.trajectories")
        assert_asked_to_retry(served, run)
        assert served.api.get("/v1/trajectories/").status_code == 503
        with ThreadPoolExecutor(50) as threads:
            assert {response.status_code for response in threads.map(served.post, [run] * 50)} == {503}
        if psycopg.capabilities.has_cancel_safe():
            wait_for(lambda: observer.execute(WAITERS).fetchone() == (0,))
    wait_for(lambda: served.post(run).is_success)
    assert served.service.drain()
    # Under that time limit, a busy machine gives a 503 too.
    listed = wait_for(lambda: (reply := served.api.get("/v1/trajectories/")).status_code != 503 and reply)
    assert len(listed.raise_for_status().json()) == 1


def test_a_frozen_backend_is_given_up_for_a_new_one(database):
    with database.autocommit() as connection:
        pid = connection.info.backend_pid
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(UnavailableError, match="no answer"), statement_timeout(0.2), database.transaction():
            pass
        with database.autocommit() as connection:
            assert connection.execute("SELECT pg_backend_pid()").fetchone() != (pid,)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_full_backlog_is_503_until_it_is_worked_off(serve, run):
    served = serve(backlog_traces=1)
    served.service.backend.assembler.stop()
    assert served.post(run).is_success
    wait_for(lambda: served.post(run).status_code == 503)
    assert_asked_to_retry(served, run)
    assert served.service.drain()
    wait_for(lambda: served.post(run).is_success)
