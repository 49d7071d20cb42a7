"""The export thread's requests, under the environment's proxy and certificate settings."""

import os
import subprocess
import sys

import pytest
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

import otel_traj
from fixtures.capture import Captured
from otel_traj.client.sender import Sender, proxy_for
from support.canned import refusing_url


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "port", "is_direct"),
    [
        ("runs.invalid", 81, True),
        (".invalid", 81, True),
        ("runs.invalid:81", 81, True),
        ("runs.invalid:443", None, True),
        ("runs.invalid:82", 81, False),
    ],
)
def test_no_proxy_may_name_a_port(monkeypatch, no_proxy, port, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for("https", "runs.invalid", port) is None) == is_direct


@pytest.mark.parametrize(("host", "is_direct"), [("10.1.2.3", True), ("fd00::5", True), ("11.1.2.3", False)])
def test_no_proxy_may_name_a_range(monkeypatch, host, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", ".svc, 10.0.0.0/8,fd00::/8")
    assert (proxy_for("http", host, 4318) is None) == is_direct


@pytest.mark.parametrize(
    ("proxy", "says"),
    [
        ("socks5://me:hunter2@127.0.0.1:1", "pip install socksio"),
        ("socks4://me:hunter2@127.0.0.1:1", "no http, https or socks5 URL"),
        ("http://me:hunter2/x@127.0.0.1:1", "no http, https or socks5 URL"),
    ],
)
def test_a_proxy_that_cannot_work_is_explained_without_its_password(monkeypatch, proxy, says):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(otel_traj.SetupError, match=says) as raised:
        Sender.to_service("http://runs.invalid").send([])
    assert "hunter2" not in str(raised.value)


def test_a_missing_certificate_file_is_named_in_one_line(strict_capture, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with refusing_url() as url:
        otel_traj.instrument(endpoint=url.replace("http:", "https:"))
        with otel_traj.run():
            pass
        assert not otel_traj.flush()
    assert "missing.pem. Set SSL_CERT_FILE" in caplog.text


def test_a_host_name_that_cannot_be_sent_is_refused_at_once():
    with pytest.raises(otel_traj.SetupError, match="no HTTP URL"):
        otel_traj.instrument(endpoint="http://runs..invalid")


def test_requests_name_their_program(strict_capture, otlp_sink):
    otel_traj.instrument(endpoint=otlp_sink.url)
    with otel_traj.run():
        pass
    assert otel_traj.flush()
    assert otlp_sink.requests[0].headers["user-agent"] == "otel-traj"


LATE_IMPORTS = """
import logging, sys, threading, otel_traj

def note(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

logging.basicConfig(level=logging.INFO, stream=sys.stdout)
logging.getLogger("otel_traj").setLevel(logging.ERROR)
otel_traj.instrument()
sys.addaudithook(note)
with otel_traj.run():
    pass
print(otel_traj.flush(60))
"""


@pytest.mark.parametrize("variable", ["OTEL_TRAJ_URL", "OTEL_EXPORTER_OTLP_ENDPOINT"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_export_thread_imports_nothing_and_logs_no_request(otlp_sink, variable, scheme):
    """A fork, or openai's look for httpx in sys.modules, would find half a module."""
    with refusing_url() as closed:
        url = otlp_sink.url if scheme == "http" else closed.replace("http", "https")
        env = os.environ | {variable: url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
        done = subprocess.run([sys.executable, "-c", LATE_IMPORTS], env=env, capture_output=True, text=True, timeout=90)
    assert done.stdout.split() == [str(scheme == "http")], done.stderr


def test_exports_are_not_traced_by_the_httpx_instrumentation(strict_capture, otlp_sink):
    application, instrumentor = Captured(), HTTPXClientInstrumentor()
    instrumentor.instrument(tracer_provider=application.provider)
    try:
        otel_traj.instrument(endpoint=otlp_sink.url)
        with otel_traj.run():
            pass
        assert otel_traj.flush()
    finally:
        instrumentor.uninstrument()
    assert (len(otlp_sink.spans), list(application.spans)) == (1, [])
