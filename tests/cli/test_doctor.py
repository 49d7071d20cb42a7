import json
import socket

import httpx
import pytest

from otel_traj_collector.doctor import machine, shell
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli_in_process import otel_traj
from support.embeddings import embeddings, refusal
from support.llm import ScriptedServer
from support.needs import ROOT
from support.ports import free_port
from support.spans import otlp
from support.stored_runs import rows, store

ENDPOINT, PROTOCOL = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL"


@pytest.fixture
def url(database_url, no_model):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service.url


def send(url, body, path="/v1/traces"):
    httpx.post(
        url + path, content=body, headers={"Content-Type": "application/x-protobuf"}, timeout=60, trust_env=False
    )


def doctor(url, **env):
    """The exit status, and each check's words by its name and level."""
    done = otel_traj("doctor", "--url", url, "--json", exit_code=None, env={"OTEL_TRAJ_GRPC_PORT": 0} | env)
    found = {}
    for finding in json.loads(done.stdout)["findings"]:
        assert finding["fix"] or finding["level"] == "ok"
        key = finding["check"], finding["level"]
        found[key] = f"{found.get(key, '')} {finding['message']} {finding['fix']}"
    assert done.exit_code == any(level == "problem" for _, level in found)
    return done.exit_code, found


def test_it_follows_a_service_from_silence_to_runs(url, tracing):
    assert "No spans have arrived" in doctor(url)[1]["arrivals", "warning"]
    with tracing.span("GET /"):
        pass
    send(url, otlp(tracing.spans))
    assert "none is a model call" in doctor(url)[1]["arrivals", "problem"]
    with tracing.agent():
        tracing.tool_loop()
    send(url, otlp(tracing.spans))
    printed = otel_traj("doctor", "--url", url).stdout
    assert "calls: 2" in printed


def test_refusals_and_missing_content_come_with_their_fix(url, tracing):
    tracing.chat(None, None)
    send(url, otlp(tracing.spans))
    send(url, b"\xff", "/v1/logs")
    send(url, b"", "/")
    _, found = doctor(url)
    assert "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in found["content", "problem"]
    assert "OTEL_LOGS_EXPORTER" in found["content", "problem"]
    assert "not an OTLP ExportLogsServiceRequest" in found["refused", "problem"]
    assert "Nothing receives at '/'" in found["refused", "problem"]


@pytest.mark.parametrize("signals", [("traces", "logs"), ("logs", "traces")])
def test_content_in_log_records_counts_as_content(url, signals):
    for signal in signals:
        for path in (ROOT / "tests/recordings/otlp").glob(f"*--weather/{signal}-*.pb"):
            if any(path.parent.glob("logs-*")):
                send(url, path.read_bytes(), f"/v1/{signal}")
    _, found = doctor(url)
    assert "log records" in found["arrivals", "ok"]
    assert not [words for (check, _), words in found.items() if check == "content"]


def test_it_names_a_pgvector_that_can_corrupt_its_index(url, database, database_url):
    def findings():
        nobody = f"http://127.0.0.1:{free_port()}"
        return [doctor(each, OTEL_TRAJ_DATABASE_URL=database_url)[1] for each in (url, nobody)]

    # This also holds the embedded server to a safe version.
    assert not any(("pgvector", "warning") in found for found in findings())
    rows(database, "UPDATE pg_extension SET extversion = '0.8.3' WHERE extname = 'vector'")
    assert all("pgvector 0.8.3" in found["pgvector", "warning"] for found in findings())


def test_without_a_service_it_says_whether_one_could_start(no_model, tmp_path, empty_database_url):
    url = f"http://127.0.0.1:{free_port()}"
    _, found = doctor(url, OTEL_TRAJ_DATA_DIR=tmp_path / "new")
    assert "is free" in found["service", "problem"]
    assert {("database", "ok"), ("model", "warning")} <= set(found)
    assert not (tmp_path / "new").exists()
    assert "pgvector" in doctor(url, OTEL_TRAJ_DATABASE_URL=empty_database_url)[1]["database", "ok"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        nowhere = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db"
        _, found = doctor(url, OTEL_TRAJ_DATABASE_URL=nowhere, OTEL_TRAJ_GRPC_PORT=taken.getsockname()[1])
    assert "hunter2" not in found["database", "problem"]
    assert "is taken" in found["ports", "problem"]


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({ENDPOINT: "http://localhost:6318", PROTOCOL: "http/protobuf"}, "none of the usual"),
        ({ENDPOINT: "localhost:6317"}, "none of the usual"),
        ({ENDPOINT: "http://localhost:4318"}, "is a Collector's"),
        ({ENDPOINT: "http://localhost:6318", PROTOCOL: "grpc"}, "gRPC to the HTTP port"),
        ({ENDPOINT: "http://localhost:6317", PROTOCOL: "http/json"}, "HTTP to the gRPC port"),
        ({ENDPOINT: "http://localhost:6318/v1/traces"}, "add the path again"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://localhost:6318"}, "lacks /v1/traces"),
        ({"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "True"}, "means no content"),
        ({"OTEL_SDK_DISABLED": "true"}, "switches all telemetry off"),
    ],
)
def test_the_usual_mistakes_in_a_shell(environment, words, monkeypatch):
    monkeypatch.setattr(shell, "is_listening", lambda *_: False)  # This machine may run a Collector.
    (finding,) = shell.examine(environment, httpx.URL("http://127.0.0.1:6318"), 6317)
    assert words in finding.message


def test_it_checks_the_models_that_are_named(no_model, monkeypatch):
    def findings():
        address = httpx.URL(f"http://127.0.0.1:{free_port()}")
        return {finding.check: finding for finding in machine.examine(address, "")}

    monkeypatch.setenv("OTEL_TRAJ_GRPC_PORT", "0")
    with ScriptedServer(embeddings()) as endpoint:
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_BASE_URL", endpoint.url)
        assert findings()["model"].level == "problem"
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_MODEL", "remote")
        assert (findings()["model"].level, "judge" in findings()) == ("ok", False)
        endpoint.default = refusal(401)
        monkeypatch.setenv("OTEL_TRAJ_JUDGE_MODEL", "judge")
        found = findings()
    assert (found["model"].level, "answered 401" in found["model"].fix) == ("warning", True)
    assert (found["judge"].level, "OTEL_TRAJ_JUDGE_API_KEY" in found["judge"].fix) == ("problem", True)


def test_it_counts_what_the_judge_has_not_done(url, database):
    for state in ("pending", "failed", "failed", "skipped", "done"):
        run = store(database, "Refund my parcel")
        change = f"processing_state = 'done', judge_state = '{state}', judge_reason = 'It is {state}.'"
        rows(database, f"UPDATE otel_traj.trajectories SET {change} WHERE id = '{run}'")
    _, found = doctor(url)
    assert "await processing: 1." in found["processing", "warning"]
    assert "processing failed: 2." in found["processing", "warning"]
    assert "await the judge: 1. This service has none" in found["judge", "warning"]
    assert "skipped: 1. The latest: It is skipped." in found["judge", "ok"]
    assert "It is failed." not in str(found)
