"""The export thread's requests, under the environment's proxy and certificate settings."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

import otel_traj
from otel_traj.capture.export.over_http import Poster
from otel_traj.capture.export.proxies import proxy_for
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
        Poster(urlsplit("http://runs.invalid"), {})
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


SLOW_FORK = """
import os, sys

def another_librarys_handler():
    with otel_traj.run():
        pass
    print(otel_traj.flush(0.5), "httpcore" in sys.modules, flush=True)

# Registered first, so it runs after ours.
os.register_at_fork(before=another_librarys_handler)
import otel_traj
otel_traj.instrument(endpoint=sys.argv[1])
if not os.fork():
    os._exit(0)
print(otel_traj.flush())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_export_thread_begins_no_import_during_a_fork(otlp_sink):
    done = subprocess.run([sys.executable, "-c", SLOW_FORK, otlp_sink.url], capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["False", "False", "True"], done.stderr
