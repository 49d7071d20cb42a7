import gzip
from dataclasses import replace

import httpx
import psycopg
import pytest
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_traj_collector.http.bodies import MAX_BODY_BYTES
from otel_traj_collector.server.service import running
from support.needs import ROOT
from support.outage import outage
from support.spans import PROTOBUF
from support.waiting import wait_for

ALL = "/v1/trajectories/"
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def weather():
    folder = ROOT / "tests/recordings/otlp/otel-genai-openai--weather"
    return [(folder / name).read_bytes() for name in ("traces-001.pb", "traces-002.pb")]


def export(api, content, headers=None):
    return api.post("/v1/traces", content=content, headers=PROTOBUF | (headers or {}))


def refusal(response):
    assert response.headers["content-type"] == "application/x-protobuf"
    status = Status.FromString(response.content)
    assert status.message
    return response.status_code, status.code


def test_a_recorded_run_is_read_back_once_however_it_is_sent(api, plain_service, weather):
    for body in weather:
        in_two_members = gzip.compress(body[:50]) + gzip.compress(body[50:])
        for response in [
            export(api, iter([body[:50], body[50:]])),
            export(api, in_two_members, GZIP),
            api.post("/v1/traces/", content=body, headers=PROTOBUF),
        ]:
            assert (response.status_code, response.content) == (200, b"")
    assert plain_service.drain(60)
    (record,) = api.get(ALL).json()
    metadata = record["data"]["metadata"]
    assert (metadata["status"], metadata["step_count"], metadata["total_tokens"]) == ("completed", 2, 352)
    assert metadata["tools_used"] == ["get_weather"]


def test_the_sdk_exporter_is_understood(api, plain_service):
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{plain_service.url}/v1/traces", compression=Compression.Gzip)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    with tracer.start_as_current_span("invoke_agent helper", attributes=agent):
        tracer.start_span("chat m", attributes={"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}).end()
    provider.shutdown()
    (record,) = wait_for(lambda: api.get(ALL, params={"status": "completed"}).json())
    assert (record["agent_id"], record["data"]["metadata"]["models"]) == ("helper", ["m"])


def test_an_empty_request_succeeds(api):
    assert export(api, b"").status_code == 200


def test_an_unusable_span_is_a_partial_success(api, weather):
    request = ExportTraceServiceRequest.FromString(weather[0])
    request.resource_spans[0].scope_spans[0].spans.add(name="no ids")
    response = export(api, request.SerializeToString()).raise_for_status()
    partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    assert partial.rejected_spans == 1
    assert partial.error_message


def test_spans_after_the_revision_window_are_a_partial_success(settings, weather):
    brief = replace(settings, idle_s=1, revision_window_s=1)
    with running(brief) as service, httpx.Client(base_url=service.url, timeout=60, trust_env=False) as api:
        export(api, b"".join(weather)).raise_for_status()
        assert service.drain(60)
        with psycopg.connect(settings.database_url, autocommit=True) as connection:
            wait_for(lambda: connection.execute("SELECT 1 FROM otel_traj.ledger WHERE frozen").fetchone())
        partial = ExportTraceServiceResponse.FromString(export(api, b"".join(weather)).content).partial_success
    assert partial.rejected_spans > 0
    assert "--revision-window" in partial.error_message


def test_refusals_are_rpc_statuses(api, weather):
    invalid = code_pb2.INVALID_ARGUMENT
    assert refusal(export(api, b"\xff not protobuf")) == (400, invalid)
    assert refusal(export(api, weather[0], GZIP)) == (400, invalid)
    assert refusal(export(api, gzip.compress(weather[0])[:-9], GZIP)) == (400, invalid)
    assert refusal(export(api, weather[0], {"Content-Type": "text/plain"})) == (415, invalid)
    assert refusal(export(api, weather[0], {"Content-Encoding": "br"})) == (415, invalid)
    assert refusal(api.get("/v1/traces")) == (405, code_pb2.UNIMPLEMENTED)
    as_json = api.post("/v1/traces", json=[])
    assert (as_json.status_code, as_json.json()["code"]) == (400, invalid)


def test_an_oversized_body_is_413(api):
    zeros = bytes(MAX_BODY_BYTES + 1)
    assert refusal(export(api, iter([zeros]))) == (413, code_pb2.RESOURCE_EXHAUSTED)
    assert refusal(export(api, gzip.compress(zeros, 1), GZIP)) == (413, code_pb2.RESOURCE_EXHAUSTED)


def test_an_outage_is_503_and_ends_without_a_restart(api, plain_service, postgres, database_url, weather):
    with outage(postgres, database_url):
        refused = export(api, weather[0])
        assert refusal(refused) == (503, code_pb2.UNAVAILABLE)
        assert int(refused.headers["retry-after"]) > 0
        assert [api.get(path).status_code for path in (ALL, "/readyz", "/healthz")] == [503, 503, 200]
    wait_for(lambda: api.get("/readyz").is_success)
    wait_for(lambda: export(api, b"".join(weather)).is_success)
    assert len(wait_for(lambda: api.get(ALL, params={"status": "completed"}).json())) == 1
