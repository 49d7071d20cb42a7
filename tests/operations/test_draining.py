from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from support.cli import started
from support.judge import after, verdict
from support.operating import is_closed, scrape_with_backlog, send, serving
from support.spans import one_run
from support.waiting import wait_for

WAITS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
STAGING_WAITS = WAITS + " AND query LIKE '%WITH given AS%'"


def value(database_url, query):
    with psycopg.connect(database_url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_request_in_flight_is_answered_and_assembled(database_url, no_model, workers):
    with (
        serving("--database-url", database_url, "--workers", workers) as (process, api),
        ThreadPoolExecutor() as pool,
    ):
        with psycopg.connect(database_url) as holder:
            holder.execute("LOCK otel_traj.staged")
            answer = pool.submit(send, api, one_run())
            wait_for(lambda: value(database_url, STAGING_WAITS))
            process.terminate()
            wait_for(lambda: is_closed(api.base_url.port))
        assert answer.result().status_code == 200
        assert process.wait(60) == 0
    assert value(database_url, "SELECT count(*) FROM otel_traj.trajectories WHERE status = 'completed'") == 1


def test_a_stalled_database_does_not_hold_the_exit_up(database_url, no_model):
    with (
        serving("--database-url", database_url, "--drain-timeout", "1s") as (process, api),
        ThreadPoolExecutor() as pool,
        psycopg.connect(database_url) as holder,
    ):
        holder.execute("LOCK otel_traj.traces, otel_traj.staged")  # In the assembler's order, or they may deadlock.
        pool.submit(send, api, one_run())
        wait_for(lambda: value(database_url, WAITS) >= 2)  # The assembler and the request.
        process.terminate()
        assert process.wait(30) == 0
        assert "--drain-timeout" in process.stderr.read()


def test_a_worker_is_probed_and_gives_back_the_run_that_a_hanging_judge_holds(database_url, no_model, llm):
    from otel_traj_collector.server.service import running
    from otel_traj_collector.settings.service import Settings

    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as api:
            send(api, one_run()).raise_for_status()
        assert service.drain()
    llm.default = after(llm.gate(), verdict())
    judge = ("--judge-model", "judge", "--judge-base-url", f"{llm.url}/v1")
    with started("worker", "--database-url", database_url, "--metrics-port", 0, *judge) as process:
        url = next(line for line in process.stdout if "Metrics" in line).split()[-1].removesuffix("/metrics")
        wait_for(lambda: llm.requests)
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as api:
            assert [api.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
            assert scrape_with_backlog(api)["backlog_size judge"] == 1
        process.terminate()
        assert process.wait(30) == 0
    assert value(database_url, "SELECT holder IS NULL AND due_at <= now() FROM otel_traj.judge_queue")
