import grpc
import httpx
import psycopg
import pytest

from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.judge import says
from support.operating import SPANS_A_RUN, scrape, scrape_with_backlog, send
from support.ports import free_port
from support.spans import one_run
from support.waiting import wait_for


@pytest.fixture
def service(database_url, no_model):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service


@pytest.fixture
def api(service):
    with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as client:
        yield client


def test_arrivals_refusals_and_losses_are_counted(service, api):
    before, body = scrape_with_backlog(api), one_run()
    send(api, body).raise_for_status()
    assert send(api, b"\xff\xff").status_code == 400
    span = {"traceId": "0" * 32, "spanId": "1" * 16}
    api.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).raise_for_status()
    assert service.drain()
    with service.backend.database.autocommit() as connection:
        connection.execute("UPDATE otel_traj.traces SET expires_at = NULL")
    send(api, body).raise_for_status()

    after = scrape_with_backlog(api)
    assert before.keys() == after.keys()
    assert {name: value for name, value in after.items() if "_total" in name and value} == {
        "received_records_total traces": 2 * SPANS_A_RUN + 1,
        "discarded_records_total unusable traces": 1,
        "discarded_records_total late traces": SPANS_A_RUN,
        "refused_requests_total invalid traces": 1,
    }
    assert after["request_duration_seconds_count traces"] == after["request_duration_seconds_bucket +Inf traces"] == 4
    assert after["request_duration_seconds_sum traces"] > 0


def test_the_backlog_has_a_size_and_an_age(service, api):
    for _ in range(2):
        send(api, one_run()).raise_for_status()
    assert service.drain()
    service.backend.assembler.stop()
    for _ in range(3):
        send(api, one_run()).raise_for_status()
    with service.backend.database.autocommit() as connection:
        connection.execute("UPDATE otel_traj.processing_queue SET due_at = now() - interval '1 hour'")
        connection.execute("UPDATE otel_traj.traces SET due_at = now() - interval '1 day' WHERE changed")
        connection.execute("UPDATE otel_traj.traces SET error = 'KeyError' WHERE NOT changed")

    found = scrape_with_backlog(api)
    assert [found[f"backlog_size {queue}"] for queue in ("assembly", "processing", "judge")] == [3, 2, 0]
    assert [found[f"backlog_age_seconds {queue}"] // 3600 for queue in ("assembly", "processing", "judge")] == [
        24,
        1,
        0,
    ]
    assert (found["set_aside_traces"], found["database_up"]) == (2, 1)


def test_metrics_answer_while_the_database_is_stalled_or_gone(api, database_url, postgres):
    with psycopg.connect(database_url) as holder:
        holder.execute("LOCK otel_traj.judge_queue")
        assert scrape(api)["database_up"] == 0
        name = holder.info.dbname
    wait_for(lambda: scrape(api)["database_up"])
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    assert send(api, one_run()).status_code == 503
    found = scrape(api)
    assert (found["database_up"], found["refused_requests_total unavailable traces"]) == (0, 1)
    assert "backlog_size assembly" not in found


def test_failures_of_the_judge_and_of_processing_are_counted(database_url, no_model, llm, monkeypatch):
    llm.default = says("No verdict.")
    settings = Settings(port=0, database_url=database_url, processing=False, judge=JudgeSettings("j", llm.url, "key"))
    with running(settings) as service, httpx.Client(base_url=service.url, timeout=60, trust_env=False) as api:
        send(api, one_run()).raise_for_status()
        assert service.drain()
        [record] = api.get("/v1/trajectories/").json()
        api.post(f"/v1/trajectories/{record['id']}/process")
        found = scrape(api)
        assert (found["processing_failures_total judge"], found["processing_failures_total processing"]) == (1, 0)
        monkeypatch.setattr("otel_traj.background.summarizing.summarise", lambda *_: 1 / 0)
        api.post(f"/v1/trajectories/{record['id']}/process")
        assert scrape(api)["processing_failures_total processing"] > 0


def test_grpc_requests_take_the_labels_of_http(database_url, no_model):
    port = free_port()
    with (
        running(Settings(port=0, grpc_port=port, database_url=database_url, processing=False)) as service,
        httpx.Client(base_url=service.url, timeout=60, trust_env=False) as api,
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        export(one_run())
        with pytest.raises(grpc.RpcError):
            export(b"\xff\xff")
        found = scrape(api)
    assert found["refused_requests_total invalid traces"] == 1
    assert found["request_duration_seconds_count traces"] == 2
