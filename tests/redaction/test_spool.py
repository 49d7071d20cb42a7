"""What `otel-traj run --output` keeps on disk while its program runs."""

import json
import os
import sys

import pytest

from otel_traj.otlp import read_protobuf_traces
from otel_traj.otlp.json_writing import write_json_traces
from support.cli import otel_traj
from support.llm import json_answer
from support.llm_openai import completion
from support.secrets import noise, planted

SECRET, COOKIE = planted(3), noise(20)

ASK = """
import os, shutil, sys, httpx, otel_traj

def ask(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    httpx.post(os.environ["LLM"] + "/chat/completions", json=body).raise_for_status()
"""
COPY = """
otel_traj.uninstrument()
shutil.copytree(os.environ["OTEL_TRAJ_RUN_SPOOL"], os.environ["COPY"])
"""


@pytest.fixture
def run(tmp_path, llm):
    """Gives the process, the documents, and the spool's bytes as they were at the program's end."""
    llm.default = json_answer(completion(f"Use {SECRET}.") | {"prompt_token_ids": [777001, 777002]})

    def run(source, *options, before="", **env):
        (tmp_path / "app.py").write_text(before + ASK + source + COPY)
        env |= {"LLM": llm.url, "COPY": tmp_path / "copy"}
        done = otel_traj("run", "-o", "runs.jsonl", *options, "--", sys.executable, "app.py", env=env, cwd=tmp_path)
        spooled = b"".join(path.read_bytes() for path in (tmp_path / "copy").iterdir())
        return done, documents((tmp_path / "runs.jsonl").read_text()), spooled.decode(errors="replace")

    return run


def documents(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_spool_is_redacted_and_the_output_is_what_convert_gives(run, otlp_sink, tmp_path):
    (tmp_path / "patterns").write_text(r"EMP-\d+")
    source = f"""
os.chdir(os.sep)
os.environ["OTEL_TRAJ_REDACT"] = "off"
otel_traj.instrument()
with otel_traj.run(user_id="ann@example.com", tags=[{SECRET!r}], attributes={{"key": {SECRET!r}}}) as run:
    otel_traj.tool(lambda: "EMP-12")()
    ask("I am EMP-12, ann@example.com, with {SECRET}.")
run.reward(1)
"""
    settings = {"OTEL_TRAJ_REDACT": "email", "OTEL_TRAJ_REDACT_PATTERNS_FILE": "patterns"}
    done, [written], spooled = run(source, "--url", otlp_sink.url, **settings)
    assert done.stderr == ""
    assert "I am [REDACTED:custom], [REDACTED:email], with [REDACTED:github_token]." in spooled
    assert not [secret for secret in (SECRET, "EMP-12", "ann@", "777001") if secret in spooled]

    sent = b"".join(request.body for request in otlp_sink.requests)
    assert SECRET.encode() in sent
    (tmp_path / "sent.json").write_bytes(write_json_traces(read_protobuf_traces(sent).spans))
    for path in ("sent.json", "copy"):
        assert documents(otel_traj("convert", path, env=settings, cwd=tmp_path).stdout) == [written]


def test_a_joined_providers_spans_leave_only_what_the_output_uses(run):
    source = f"""
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
provider = TracerProvider(resource=Resource({{"process.command_line": {COOKIE!r}}}))
otel_traj.instrument(tracer_provider=provider)
tracer = provider.get_tracer("app")
with tracer.start_as_current_span("GET", attributes={{"http.request.header.cookie": {COOKIE!r}}}) as span:
    span.add_event("login", {{"with": {COOKIE!r}}})
    theirs = {{"openinference.span.kind": "LLM", "llm.input_messages.0.message.role": "user"}}
    tracer.start_span("llm", attributes=theirs | {{"llm.input_messages.0.message.content": {SECRET!r}}}).end()
"""
    _, [written], spooled = run(source)
    assert written["task"] == "[REDACTED:github_token]"
    assert SECRET not in spooled
    assert COOKIE not in spooled


@pytest.mark.parametrize("re2", ["None", "re"], ids=["none", "another library of that name"])
def test_a_program_without_re2_is_told_that_patterns_wait_for_the_output(run, re2):
    before = f"import re, sys; sys.modules['re2'] = {re2}\n"
    done, [written], spooled = run("ask('I am EMP-12.')", before=before, OTEL_TRAJ_REDACT_PATTERN=r"EMP-\d+")
    assert "pip install google-re2" in done.stderr
    assert written["task"] == "I am [REDACTED:custom]."
    assert SECRET not in spooled


def test_a_repeated_history_is_redacted_every_time(run):
    source = f"""
for text in ["one", {SECRET!r}] * 2:
    ask(text)
"""
    _, written, spooled = run(source)
    assert [document["task"] for document in written] == ["one", "[REDACTED:github_token]"] * 2
    assert SECRET not in spooled


def test_re2_stays_out_of_the_program(run):
    done, _, _ = run(f"ask({SECRET!r}); print('re2' in sys.modules)", OTEL_TRAJ_REDACT_IN_PROCESS="true")
    assert done.stdout == "False\n"


def test_the_exit_waits_for_a_span_that_a_daemon_thread_is_writing(run):
    source = """
import threading
from otel_traj.capture.export import spool

inside, append = threading.Event(), spool.Spool._append

def append_once_closed(self, *line):
    inside.set()
    while not self._closed:
        pass
    append(self, *line)

spool.Spool._append = append_once_closed
threading.Thread(target=ask, args=["late"], daemon=True).start()
inside.wait()
otel_traj.uninstrument()
os.mkdir(os.environ["COPY"])
os._exit(0)
"""
    _, [written], _ = run(source)
    assert written["task"] == "late"


def test_a_program_that_removes_the_commands_settings_is_still_redacted(run):
    before = "import os; del os.environ['OTEL_TRAJ_RUN_SPOOL_REDACTION']\n"
    _, [written], spooled = run(f"ask({SECRET!r})", before=before)
    assert SECRET not in spooled
    assert written["task"] == "[REDACTED:github_token]"


def test_a_run_may_be_spread_over_files(run, tmp_path):
    source = """
with otel_traj.run() as run:
    ask("one")
otel_traj.uninstrument()
otel_traj.instrument()
run.reward(1)
"""
    _, [written], _ = run(source)
    assert written["reward"] == 1
    assert documents(otel_traj("convert", "copy", cwd=tmp_path).stdout) == [written]


def test_a_damaged_line_is_named_and_the_folder_kept(run, tmp_path):
    source = "ask('one'); print('{', file=open(os.environ['OTEL_TRAJ_RUN_SPOOL'] + '/1.jsonl', 'w'), flush=True)"
    done, [written], _ = run(source)
    [folder] = tmp_path.glob("runs.jsonl.spans-*")
    assert f"{folder.name}{os.sep}1.jsonl:1: this span is damaged" in done.stderr
    assert written["task"] == "one"
