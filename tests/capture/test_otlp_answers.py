"""The exporter against what OTLP lets a receiver answer, over both protocols."""

import ssl
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
import trustme
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import otel_traj
from otel_traj.otlp.answers import read_retry_after
from support.llm import Answer

pytestmark = pytest.mark.usefixtures("strict_capture")

PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "Over\nquota."})


@pytest.fixture
def send_to(monkeypatch):
    """Ends a run with this standard endpoint, and flushes."""

    def send(url, **env):
        for name, value in (env | {"OTEL_EXPORTER_OTLP_ENDPOINT": url}).items():
            monkeypatch.setenv(name, value)
        otel_traj.instrument(capture_content=True)
        with otel_traj.run():
            pass
        return otel_traj.flush(20)

    return send


def refusal(code, wait_s=None, key="grpc-status-details-bin"):
    def answer(context):
        if wait_s is not None:
            info, status = RetryInfo(retry_delay={"seconds": wait_s}), Status()
            status.details.add().Pack(info)
            context.set_trailing_metadata([(key, (status if key.startswith("grpc") else info).SerializeToString())])
        context.abort(code, "No.")

    return answer


@pytest.mark.parametrize("as_date", [False, True])
def test_neither_a_flush_nor_an_exit_sends_before_retry_after(otlp_sink, send_to, caplog, as_date):
    asked = formatdate(time.time() + 120, usegmt=True) if as_date else "120"
    otlp_sink.script(Answer([], 429, {"Retry-After": asked}))
    assert not send_to(otlp_sink.url)
    otel_traj.uninstrument()
    assert len(otlp_sink.requests) == 1
    assert caplog.messages[-1].startswith("1 spans did not reach")


def test_spans_are_sent_again_once_retry_after_has_passed(otlp_sink, send_to):
    otlp_sink.script(Answer([], 503, {"Retry-After": "1"}))
    started = time.monotonic()
    assert send_to(otlp_sink.url)
    assert (len(otlp_sink.requests), time.monotonic() - started >= 1) == (2, True)


@pytest.mark.parametrize(
    ("header", "wait_s"), [(" 7 ", 7), ("Sun Nov  6 08:49:37 1994", 0), ("", None), ("-1", None), ("soon", None)]
)
def test_odd_forms_of_retry_after(header, wait_s):
    assert read_retry_after(header) == wait_s


@pytest.mark.parametrize("key", ["grpc-status-details-bin", "google.rpc.retryinfo-bin"])
def test_retry_info_is_waited_for(grpc_sink, send_to, key):
    grpc_sink.script += [refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, wait_s, key) for wait_s in (0, 120)]
    assert not send_to(grpc_sink.url)
    otel_traj.uninstrument()
    assert len(grpc_sink.requests) == 2


def test_batches_are_whole_again_after_a_time_of_refusals(otlp_sink):
    otel_traj.instrument(endpoint=otlp_sink.url)
    for status in (413, 200):
        otlp_sink.default, before = Answer([], status), len(otlp_sink.requests)
        with otel_traj.run() as run:
            run.reward(1)
        otel_traj.flush()
    assert len(otlp_sink.requests) == before + 1


@pytest.mark.parametrize(
    ("code", "is_retried"), [("ABORTED", True), ("RESOURCE_EXHAUSTED", False), ("UNAUTHENTICATED", False)]
)
def test_which_grpc_statuses_are_retried(grpc_sink, send_to, code, is_retried):
    grpc_sink.script.append(refusal(grpc.StatusCode[code]))
    assert (send_to(grpc_sink.url), len(grpc_sink.requests)) == (is_retried, 1 + is_retried)


@pytest.mark.parametrize("over", ["protobuf", "json", "grpc"])
def test_a_partial_success_is_a_loss_and_is_not_sent_again(otlp_sink, grpc_sink, send_to, caplog, over):
    as_json = b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "Over\\nquota."}}'
    otlp_sink.script(Answer([as_json if over == "json" else PARTIAL.SerializeToString()]))
    grpc_sink.script.append(lambda context: PARTIAL)
    sink = grpc_sink if over == "grpc" else otlp_sink
    assert not send_to(sink.url)
    otel_traj.uninstrument()
    assert len(sink.requests) == 1
    assert caplog.messages == [f"{sink.url} rejected 1 of 1 spans: Over quota.", f"1 spans did not reach {sink.url}."]


@pytest.mark.parametrize("body", [b"OK", b"{", b"{}", b'{"partialSuccess": 1}', b"{\xff"])
def test_a_success_need_not_be_otlp(otlp_sink, send_to, body):
    otlp_sink.script(Answer([body]))
    assert send_to(otlp_sink.url)


@pytest.mark.parametrize(
    ("scheme", "env"),
    [
        ("http://", {}),
        ("", {"OTEL_EXPORTER_OTLP_INSECURE": "true"}),
        ("http://", {"OTEL_TRACES_EXPORTER": "otlp_proto_grpc", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}),
    ],
)
def test_a_grpc_endpoint_that_the_sdk_would_reach_gets_spans(grpc_sink, send_to, caplog, scheme, env):
    assert send_to(grpc_sink.url.replace("http://", scheme), **env)
    assert (len(grpc_sink.requests), caplog.messages) == (1, [])


def test_an_http_endpoints_refusal_is_not_hidden_by_the_try_at_grpc(otlp_sink, send_to, caplog):
    otlp_sink.script(Answer([], 404))
    assert not send_to(otlp_sink.url)
    assert "HTTP 404" in caplog.text


def test_the_standard_certificate_settings_apply(send_to, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("agent.invalid")
    files = {
        "CERTIFICATE": authority.cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    for name, content in files.items():
        content.write_to_path(tmp_path / name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        env = {f"OTEL_EXPORTER_OTLP_{name}": str(tmp_path / name) for name in files}
        assert send_to(f"https://127.0.0.1:{server.server_port}", **env)
