import socket
import time

import pytest

from otel_traj.client import batches
from otel_traj.client.sender import Sender
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import cli_in_process
from support.cli import error_line, otel_traj
from support.letta_code import RECORDINGS, wait_until_stored
from support.llm import Answer
from support.needs import ROOT
from support.otlp_files import read_file
from support.waiting import wait_for

WITH_LOGS = ROOT / "tests/recordings/otlp/google-adk--weather"
MESSAGES = RECORDINGS / "two_turns/messages.jsonl"


def test_spans_and_logs_go_in_as_convert_reads_them_and_only_once(service):
    for _ in range(2):
        done = otel_traj("import", WITH_LOGS, "--url", service.url)
        assert done.stdout.startswith("Sent ")
        assert f"log records to {service.url}" in done.stdout
        wait_until_stored(service.url, WITH_LOGS)


def test_what_cannot_be_read_is_named_and_the_rest_goes_in(service, tmp_path):
    (tmp_path / "notes.txt").write_text("These are not spans.")
    given = MESSAGES.read_text() + '{"type": "mess\n'
    done = otel_traj(
        "import", tmp_path / "notes.txt", "-", input=given, env={"OTEL_TRAJ_URL": service.url}, check=False
    )
    unknown, broken = done.stderr.splitlines()
    assert "not a known format. Tried OTLP" in unknown
    assert broken.startswith("-:8: broken JSON")
    assert (done.returncode, done.stdout) == (1, f"Sent 6 spans of 2 traces to {service.url}.\n")
    wait_until_stored(service.url, MESSAGES)


def test_importing_again_after_the_revision_window_is_no_failure(database_url):
    with running(Settings(port=0, database_url=database_url, idle_s=0.2, revision_window_s=0.4)) as service:
        wait_for(lambda: "changed nothing" in otel_traj("import", MESSAGES, "--url", service.url).stdout)
        wait_until_stored(service.url, MESSAGES)


def test_a_large_batch_is_sent_in_parts(service, monkeypatch):
    monkeypatch.setattr(batches, "_REQUEST_BYTES", 1000)
    sender = Sender.to_service(service.url)
    assert not batches.send_batch(sender, read_file(WITH_LOGS / "traces-001.pb")).spans
    sender.close()
    wait_until_stored(service.url, WITH_LOGS / "traces-001.pb")


def test_an_absent_service_is_one_line():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "otel-traj serve" in error_line(
            "import", MESSAGES, "--url", f"http://127.0.0.1:{reserved.getsockname()[1]}"
        )


def test_retry_after_is_obeyed_from_the_first_request_on(otlp_sink):
    otlp_sink.script(Answer([], 503, {"Retry-After": "1"}), Answer([b"{}"]))
    started = time.monotonic()
    assert cli_in_process.otel_traj("import", MESSAGES, "--url", otlp_sink.url).stdout.startswith("Sent 6 spans")
    assert (len(otlp_sink.requests), time.monotonic() - started >= 1) == (2, True)


def test_a_service_that_stays_unavailable_says_why(otlp_sink, monkeypatch):
    monkeypatch.setattr("otel_traj_collector.cli.importing.RETRIES", 1)
    otlp_sink.default = Answer([b'{"message": "The database is out of space."}'], 503)
    assert "out of space" in cli_in_process.error_line("import", MESSAGES, "--url", otlp_sink.url)
    assert len(otlp_sink.requests) == 2


@pytest.mark.parametrize(
    ("late", "says"), [("", "It refused 3."), ("2", "It refused 1.\n2 of them"), ("3", ".\n3 of them")]
)
def test_late_spans_are_counted_by_the_header_whatever_the_reason_says(otlp_sink, late, says):
    partial = b'{"partialSuccess": {"rejectedSpans": "3", "errorMessage": "Any words."}}'
    otlp_sink.script(Answer([partial], 200, {"Otel-Traj-Late": late}))
    assert says in cli_in_process.otel_traj("import", MESSAGES, "--url", otlp_sink.url, exit_code=late != "3").stdout


@pytest.mark.parametrize("status", [200, 302, 400, 404, 500])
def test_another_web_server_is_one_line_after_one_request(otlp_sink, status):
    otlp_sink.default = Answer([b"<html>"], status)
    assert otlp_sink.url in cli_in_process.error_line("import", MESSAGES, "--url", otlp_sink.url)
    assert len(otlp_sink.requests) == 1
