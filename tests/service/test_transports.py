import gzip
import json
import zlib
from dataclasses import replace
from importlib import import_module

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_traj_collector.http.bodies import MAX_BODY_BYTES
from support.otlp_json import as_otlp_json
from support.outage import outage
from support.ports import free_port
from support.spans import PROTOBUF, otlp
from support.waiting import wait_for

JSON = {"Content-Type": "application/json; charset=utf-8"}
COMPRESSORS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ("zstd", zstandard.compress),
]


@pytest.fixture
def settings(settings):
    return replace(settings, grpc_port=free_port())


@pytest.fixture
def export(plain_service):
    address = f"127.0.0.1:{plain_service.settings.grpc_port}"
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")


@pytest.fixture
def run(tracing):
    with tracing.agent():
        tracing.tool_loop()
    return otlp(tracing.spans)


def code_of(export, body):
    try:
        export(body)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_sdks_exporters_deliver_all_three_signals(api, plain_service, transport, caplog):
    def exporter(module, name, signal):
        kind = getattr(import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}"), name)
        if transport == "http":
            return kind(f"{plain_service.url}/v1/{signal}", compression=Compression.Deflate)
        return kind(f"http://127.0.0.1:{plain_service.settings.grpc_port}", compression=grpc.Compression.Gzip)

    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(exporter("trace_exporter", "OTLPSpanExporter", "traces")))
    logs.add_log_record_processor(SimpleLogRecordProcessor(exporter("log_exporter", "OTLPLogExporter", "logs")))
    metrics = MeterProvider(
        [PeriodicExportingMetricReader(exporter("metric_exporter", "OTLPMetricExporter", "metrics"))]
    )
    metrics.get_meter("test").create_counter("calls").add(1)
    with traces.get_tracer("test").start_as_current_span("chat m", attributes={"gen_ai.operation.name": "chat"}):
        logs.get_logger("test").emit(event_name="gen_ai.user.message", body={"content": "Where is order 7?"})
    for provider in (traces, logs, metrics):
        provider.shutdown()
    assert plain_service.drain(60)
    assert [record["task"] for record in api.get("/v1/trajectories/").json()] == ["Where is order 7?"]
    signals = api.get("/v1/diagnostics").json()["received"]["signals"]
    assert {name: (c["requests"]["count"], c["refused"]["count"]) for name, c in signals.items()} == dict.fromkeys(
        ["traces", "logs", "metrics"], (1, 0)
    )
    assert not [record for record in caplog.records if record.name.startswith("opentelemetry")]


def test_every_encoding_compression_and_path_is_answered_in_kind(api, plain_service, run, tracing):
    for headers, body, answer in [(PROTOBUF, run, b""), (JSON, json.dumps(as_otlp_json(run)).encode(), b"{}")]:
        for encoding, compress in COMPRESSORS:
            encoded = headers | {"Content-Encoding": encoding}
            response = api.post("/api/public/otel/v1/traces", content=iter([compress(body)]), headers=encoded)
            assert (response.status_code, response.content) == (200, answer)
            assert headers["Content-Type"].startswith(response.headers["content-type"])
            assert api.post("/v1/traces", content=compress(body)[:-5], headers=encoded).status_code == 400
        for signal in ("traces", "logs", "metrics"):
            assert api.post(f"/v1/{signal}", headers=headers).content == answer
            assert api.post(f"/v1/{signal}", content=b"\xff", headers=headers).status_code == 400
    assert plain_service.drain(60)
    assert [record["data"] for record in api.get("/v1/trajectories/").json()] == [tracing.document()["data"]]


def test_decompression_is_bounded(api):
    for encoding, compress in COMPRESSORS[2:]:
        body = compress(bytes(MAX_BODY_BYTES + 1))
        assert api.post("/v1/logs", content=body, headers=PROTOBUF | {"Content-Encoding": encoding}).status_code == 413


def test_each_signal_has_its_own_field_for_partial_success(api):
    spans = api.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}).json()
    logs = api.post("/v1/logs", json={"resourceLogs": [{"scopeLogs": [{"logRecords": [{}, 7]}]}]}).json()
    assert (spans["partialSuccess"]["rejectedSpans"], logs["partialSuccess"]["rejectedLogRecords"]) == ("1", "1")


def test_an_exporter_with_a_wrong_path_is_told_the_right_one(api, run):
    for path in ("/", "/v1/traces/v1/traces"):
        assert (
            "Send spans to /v1/traces"
            in Status.FromString(api.post(path, content=run, headers=PROTOBUF).content).message
        )


def test_grpc_takes_large_messages_and_reports_what_it_cannot(export, run):
    request = ExportTraceServiceRequest.FromString(run)
    request.resource_spans[0].scope_spans[0].spans.add(name="x" * (MAX_BODY_BYTES - 2**20))
    assert (
        ExportTraceServiceResponse.FromString(export(request.SerializeToString())).partial_success.rejected_spans == 1
    )
    assert code_of(export, b"\xff") == grpc.StatusCode.INVALID_ARGUMENT
    assert code_of(export, bytes(MAX_BODY_BYTES + 1)) == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_an_outage_is_unavailable_over_grpc(api, export, run, postgres, database_url):
    with outage(postgres, database_url):
        assert code_of(export, run) == grpc.StatusCode.UNAVAILABLE
        assert api.get("/v1/diagnostics").json()["database_problem"]
    wait_for(lambda: code_of(export, run) == grpc.StatusCode.OK)
