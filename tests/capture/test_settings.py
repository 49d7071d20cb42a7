"""OpenTelemetry's standard settings, and its `opentelemetry-instrument` command."""

import gzip
import logging
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages

import otel_traj
from support.canned import refusing_url
from support.cli import PROGRAM
from support.llm import Answer
from support.llm_openai import reply

pytestmark = pytest.mark.usefixtures("strict_capture")

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ONE_RUN = "import otel_traj\notel_traj.instrument(capture_content=False)\nwith otel_traj.run(): pass"
# An exit waits only a few seconds, which a busy machine can spend on loading an exporter.
FLUSHED_RUN = ONE_RUN + "\nprint(otel_traj.flush(60))"

APPLICATION = """
import sys, httpx
from opentelemetry import trace

body = {"model": "m", "messages": [{"role": "user", "content": "Psst"}]}
with trace.get_tracer("app").start_as_current_span("request"):
    httpx.post(sys.argv[1] + "/chat/completions", json=body)
print(hasattr(httpx.Client.send, "__wrapped__"))
"""


def python(source, *arguments, under=(), **env):
    command = [*under, sys.executable, "-c", source, *arguments]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def resource_of(request):
    return {item.key: item.value.string_value for item in request.resource_spans[0].resource.attributes}


def test_http_headers_compression_and_resource(otlp_sink):
    python(
        FLUSHED_RUN,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{otlp_sink.url}/custom",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
        OTEL_EXPORTER_OTLP_HEADERS="x-key=a%20b",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_SERVICE_NAME="support",
        OTEL_RESOURCE_ATTRIBUTES="team=blue",
    )
    (request,) = otlp_sink.requests
    assert (request.path, request.headers["x-key"], request.headers["content-encoding"]) == ("/custom", "a b", "gzip")
    resource = resource_of(messages.ExportTraceServiceRequest.FromString(gzip.decompress(request.body)))
    assert (resource["service.name"], resource["team"]) == ("support", "blue")


def test_grpc_headers_and_resource(grpc_sink):
    done = python(
        FLUSHED_RUN,
        OTEL_EXPORTER_OTLP_ENDPOINT=grpc_sink.url,
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_HEADERS="x-key=theirs",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_SERVICE_NAME="support",
    )
    ((request, metadata),) = grpc_sink.requests
    assert (metadata["x-key"], resource_of(request)["service.name"], done.stderr) == ("theirs", "support", "")


def test_exit_outlasts_no_dead_or_stuck_endpoint_and_counts_the_loss(otlp_sink, grpc_sink):
    """The exporters would wait for longer than `python()` does."""
    otlp_sink.default = Answer([otlp_sink.gate()])
    grpc_sink.open.clear()

    def last_words(url, protocol):
        env = {"ENDPOINT": url, "PROTOCOL": protocol, "TIMEOUT": "1000"}
        return python(ONE_RUN, **{f"OTEL_EXPORTER_OTLP_{name}": value for name, value in env.items()}).stderr

    with refusing_url() as dead, ThreadPoolExecutor(4) as pool:
        urls = [otlp_sink.url, dead, grpc_sink.url, dead]
        for words in pool.map(last_words, urls, ["http/protobuf", "http/protobuf", "grpc", "grpc"]):
            (line,) = words.splitlines()
            assert line.startswith("1 spans did not reach") or line.endswith("1 spans were lost.")


@pytest.mark.parametrize(
    ("value", "kept"),
    [(value, True) for value in ("", "SPAN_ONLY", "span_and_event", "true")]
    + [(value, False) for value in ("NO_CONTENT", "EVENT_ONLY", "False", "none")],
)
def test_the_content_switch(otlp_sink, llm, openai_client, monkeypatch, caplog, value, kept):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", value)
    llm.script(reply("Hush"))
    otel_traj.instrument(endpoint=otlp_sink.url)
    openai_client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Psst"}])
    otel_traj.uninstrument()
    sent = b"".join(request.body for request in otlp_sink.requests)
    assert (b"chat m" in sent, b"Psst" in sent, b"Hush" in sent) == (True, kept, kept)
    assert len(caplog.messages) == (value == "none")


@pytest.mark.parametrize(
    ("asked", "env", "gets"),
    [
        (None, {}, "no content"),
        (True, {}, "content"),
        (None, {CONTENT: "SPAN_ONLY"}, "content"),
        (None, {"ENABLE_TRAJECTORY_CAPTURE": "true"}, "content"),
        (None, {"ENABLE_TRAJECTORY_CAPTURE": "true", CONTENT: "NO_CONTENT"}, "no content"),
        (False, {CONTENT: "SPAN_ONLY"}, "no content"),
        (True, {"OTEL_TRACES_EXPORTER": "None"}, "nothing"),
        (None, {"OTEL_TRACES_EXPORTER": "console"}, "nothing"),
        (True, {"OTEL_TRACES_EXPORTER": "console, otlp"}, "content"),
    ],
)
def test_a_standard_endpoint_gets_content_only_when_asked(
    otlp_sink, llm, openai_client, monkeypatch, caplog, asked, env, gets
):
    for name, value in (env | {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp_sink.url}).items():
        monkeypatch.setenv(name, value)
    llm.script(reply("private reply"))

    @otel_traj.tool
    def look_up(text):
        if text == "private failure":
            raise ValueError(text)
        return "private result"

    otel_traj.instrument(capture_content=asked)
    otel_traj.instrument(capture_content=asked)
    with otel_traj.run(task="private task"):
        openai_client.chat.completions.create(model="m", messages=[{"role": "user", "content": "private prompt"}])
        look_up("private argument")
        with pytest.raises(ValueError, match="private"):
            look_up("private failure")
    assert otel_traj.flush()
    sent = b"".join(request.body for request in otlp_sink.requests)
    found = set(re.findall(rb"private (reply|result|task|prompt|argument|failure)", sent))
    assert (b"chat m" in sent, len(found)) == (gets != "nothing", 6 if gets == "content" else 0)
    ways = ("capture_content=True", CONTENT, "ENABLE_TRAJECTORY_CAPTURE=true", "OTEL_TRAJ_URL")
    warnings = [all(way in line for way in ways) for line in caplog.messages]
    assert warnings == [True] * (asked is None and not env)


def test_a_named_service_gets_content_whatever_the_standard_settings_say(otlp_sink, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{otlp_sink.url}/theirs")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("OTEL_TRAJ_URL", otlp_sink.url)
    otel_traj.instrument()
    with otel_traj.run(task="Psst"):
        pass
    assert otel_traj.flush()
    assert {request.path for request in otlp_sink.requests} == {"/v1/traces"}
    assert (b"Psst" in otlp_sink.requests[-1].body, caplog.messages) == (True, [])


def test_the_run_command_does_not_ask_for_content(otlp_sink, llm):
    llm.script(reply("Hello"))
    done = python(APPLICATION, llm.url, under=[PROGRAM, "run", "--"], OTEL_EXPORTER_OTLP_ENDPOINT=otlp_sink.url)
    sent = b"".join(request.body for request in otlp_sink.requests)
    assert (b"chat m" in sent, b"Psst" in sent, done.stderr.count("capture_content=True")) == (True, False, 1)


def test_the_destination_is_logged_once_and_again_if_it_changes(otlp_sink, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "otel_traj")
    for path in ("/a", "/a", "/b"):
        monkeypatch.setenv("OTEL_TRAJ_URL", f"{otlp_sink.url}{path}?key=secret")
        otel_traj.instrument()
    assert caplog.messages == [f"otel-traj sends spans to {otlp_sink.url}{path}" for path in ("/a", "/b")]


def test_instrument_loads_no_database_model_or_web_library(otlp_sink):
    source = "import sys, otel_traj; otel_traj.instrument(); print(*sys.modules)"
    loaded = set(python(source, OTEL_TRAJ_URL=otlp_sink.url).stdout.split())
    assert not loaded & {"fastapi", "grpc", "httpx2", "numpy", "onnxruntime", "openai", "psycopg", "requests"}


def test_spans_for_another_host_go_through_the_environments_proxy():
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["content-length"])))
            seen.append((self.path, self.headers["host"], self.headers["proxy-authorization"], b"invoke_agent" in body))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        through = f"http://me:p%40ss@127.0.0.1:{proxy.server_port}"
        done = python(FLUSHED_RUN, OTEL_TRAJ_URL="http://runs.invalid:81", http_proxy=through, no_proxy="", NO_PROXY="")
    assert done.stdout.startswith("True")
    assert seen == [("http://runs.invalid:81/v1/traces", "runs.invalid:81", "Basic bWU6cEBzcw==", True)]


@pytest.mark.parametrize("switch", ["true", "", "false"])
def test_opentelemetry_instrument_joins_only_when_asked(otlp_sink, llm, switch):
    llm.script(reply("Hello"))
    done = python(
        APPLICATION,
        llm.url,
        under=[Path(PROGRAM).with_name("opentelemetry-instrument")],
        ENABLE_TRAJECTORY_CAPTURE=switch,
        OTEL_EXPORTER_OTLP_ENDPOINT=otlp_sink.url,
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="openai",
    )
    spans = {span.name: span for span in otlp_sink.spans}
    assert (done.stdout, done.stderr) == (f"{switch == 'true'}\n", "")
    if switch == "true":
        assert spans["POST"].parent_span_id == spans["chat m"].span_id
        assert spans["chat m"].trace_id == spans["request"].trace_id
    else:
        assert set(spans) == {"POST", "request"}


@pytest.mark.parametrize("order", ["theirs(); ours()", "ours(); theirs()"])
def test_a_global_provider_sees_what_it_would_without_us(otlp_sink, llm, order):
    llm.default = reply("Hello")
    setup = """
import otel_traj
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider, export

def describe(span):
    return f"{span.name} {span.parent is None} {dict(span.attributes)}\\n"

def theirs():
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=describe)))
    HTTPXClientInstrumentor().instrument()

def ours():
    otel_traj.instrument(http_spans=True)
"""
    alone, both = (
        python(setup + calls + APPLICATION, llm.url, OTEL_TRAJ_URL=otlp_sink.url) for calls in ("theirs()", order)
    )
    assert [line.split()[0] for line in both.stdout.splitlines()] == ["POST", "request", "True"]
    assert (both.stdout.splitlines()[:2], both.stderr) == (alone.stdout.splitlines()[:2], "")
    assert "chat m" in [span.name for span in otlp_sink.spans]
