"""Our own clients, against a service with keys and with TLS."""

import asyncio
import json
import os
import subprocess
import sys

import click
import grpc
import mcp
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from otel_traj import Client
from otel_traj.capture.export.destinations import choose_destination
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.letta.tool_source import search_trajectories
from otel_traj_collector.settings import options
from otel_traj_collector.settings.access import AccessSettings
from support.cli import PROGRAM
from support.cli_in_process import error_line, otel_traj
from support.keys import grpc_status, new_key
from support.llm import json_answer
from support.spans import one_run
from support.stored_runs import run_data

AGENT = """
import httpx, otel_traj, sys
otel_traj.instrument()
with otel_traj.run(agent_id="captured"):
    httpx.post(sys.argv[1], json={"model": "m", "messages": [{"role": "user", "content": "Hi"}]}, trust_env=False)
"""


@pytest.fixture
def tls(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.private_key_pem.write_to_path(tmp_path / "other.pem")
    return {"tls_certificate": tmp_path / "cert.pem", "tls_key": tmp_path / "key.pem"}


def findings(url, exit_code, env):
    done = otel_traj("doctor", "--json", "--url", url, env=env, exit_code=exit_code)
    return {found["check"]: found for found in json.loads(done.stdout)["findings"]}


def test_commands_work_with_a_key_and_say_what_is_wrong_without(service):
    keys = {"": "is required", new_key(service, revoked=True): "was revoked"}
    keys[new_key(service, scopes=["ingest"])] = "lacks the scope read"
    for key, said in keys.items():
        env = {"OTEL_TRAJ_API_KEY": key}
        for command in (["list"], ["export", "--to", "chat"]):
            line = error_line(*command, "--url", service.url, env=env)
            assert (said in line, "OTEL_TRAJ_API_KEY" in line, "otraj_" in line) == (True, True, False)
        assert said in findings(service.url, 1, env)["access"]["fix"]
    env = {"OTEL_TRAJ_API_KEY": new_key(service), "OTEL_EXPORTER_OTLP_ENDPOINT": service.url}
    otel_traj("list", "--url", service.url, env=env)
    assert "OTEL_EXPORTER_OTLP_HEADERS" in findings(service.url, 0, env)["shell"]["fix"]


def test_every_client_works_with_a_key_and_a_private_authority(start, tls, tmp_path, monkeypatch, llm):
    service = start(**tls)
    key, authority = new_key(service, "acme"), tmp_path / "ca.pem"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
    assert service.url.startswith("https://")
    assert "SSL_CERT_FILE" in error_line("list")
    assert "SSL_CERT_FILE" in findings(service.url, 1, {})["tls"]["fix"]
    assert "no file" in error_line("list", env={"SSL_CERT_FILE": str(tmp_path / "typo")})
    assert "https://" in error_line("list", "--url", service.url.replace("https", "http"))

    with pytest.raises(UnavailableError, match=r"not trusted.*SSL_CERT_FILE"):
        choose_destination(service.url).send([])

    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("OTEL_TRAJ_SCOPE", "all")
    llm.default = json_answer({"choices": [{"message": {"role": "assistant", "content": "Hello"}}]})

    def capture():
        command = [sys.executable, "-c", AGENT, f"{llm.url}/v1/chat/completions"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stderr

    assert "refused the key" in search_trajectories("parcel")
    assert "OTEL_TRAJ_API_KEY" in capture()

    monkeypatch.setenv("OTEL_TRAJ_API_KEY", key)
    capture()
    assert (
        grpc_status(service, key, one_run(), credentials=grpc.ssl_channel_credentials(authority.read_bytes())) == "OK"
    )
    assert grpc_status(service, key) == "UNAVAILABLE"
    assert service.drain()
    with Client() as client:
        assert {record["agent_id"] for record in client.iterate()} == {"captured", "support"}
        client.create("support", run_data("Refund the parcel"))
    assert "Refund the parcel" in search_trajectories("parcel")

    async def over_stdio():
        async with mcp.Client(mcp.StdioServerParameters(command=PROGRAM, args=["mcp"], env=dict(os.environ))) as tools:
            return await tools.call_tool("search_trajectories", {"query": "parcel"})

    assert "Refund the parcel" in asyncio.run(over_stdio()).content[0].text


def settings_from(*arguments):
    context = click.Command("serve", params=options.SERVE).make_context("serve", list(map(str, arguments)))
    return options.service_settings(context.params).access


def test_options_and_their_variables(tls, monkeypatch):
    given = ["--tls-cert", tls["tls_certificate"], "--tls-key", tls["tls_key"], "--allow-no-keys"]
    assert settings_from(*given, "--allowed-host", "A:80,b", "--allowed-host", "[::2]") == AccessSettings(
        **tls, allow_no_keys=True, allowed_hosts=("a", "b", "::2")
    )
    monkeypatch.setenv("OTEL_TRAJ_ALLOWED_HOST", "a, b")
    monkeypatch.setenv("OTEL_TRAJ_ALLOW_NO_KEYS", "true")
    assert settings_from() == AccessSettings(allow_no_keys=True, allowed_hosts=("a", "b"))
    with pytest.raises(SetupError, match="must be a name"):
        settings_from("--allowed-host", "*")


def test_both_ports_take_pem_files_from_windows(start, tls, tmp_path):
    for path in tls.values():
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    service = start(**tls)
    trusting = grpc.ssl_channel_credentials((tmp_path / "ca.pem").read_bytes())
    assert grpc_status(service, new_key(service), one_run(), credentials=trusting) == "OK"


def test_unusable_certificates_stop_the_start(tls, tmp_path):
    certificate, key = tls.values()
    locked = serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    (tmp_path / "locked.pem").write_bytes(locked)
    for pair, said in [
        ((certificate, None), "both"),
        ((None, key), "both"),
        ((tmp_path / "typo", key), "Cannot read"),
        ((key, certificate), "PEM"),
        ((certificate, tmp_path / "other.pem"), "belongs together"),
        ((certificate, tmp_path / "locked.pem"), "passphrase"),
    ]:
        with pytest.raises(SetupError, match=said):
            AccessSettings(*pair)
