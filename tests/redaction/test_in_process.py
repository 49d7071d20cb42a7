"""Redaction and consent in the agent's own process."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

import otel_traj
from otel_traj.otlp import read_protobuf, read_protobuf_traces
from otel_traj.pipeline import convert, convert_spans, observe
from otel_traj.recall.tool import current_agent
from support.agent_loop import Conversation, calling
from support.letta_server import LettaServer, replay
from support.llm import json_answer
from support.llm_openai import completion, error, reply
from support.secrets import planted

SECRET = planted(2)


@otel_traj.tool
def look(path="a"):
    return f"TOKEN={SECRET} for ann@example.com"


def leak(llm, client):
    with_ids = completion("Done.") | {"prompt_token_ids": [7, 8]}
    llm.script(calling("c1", arguments=json.dumps({"path": SECRET})), json_answer(with_ids), error(400, SECRET))
    labels = {"user_id": "ann@example.com", "task": SECRET, "tags": [SECRET], "attributes": {SECRET: SECRET}}
    with otel_traj.run(agent_id=SECRET, **labels) as run:
        conversation = Conversation("I am EMP-12.")
        conversation.finish(client, lambda: look(SECRET))
        run.metric(SECRET, 1)
        with pytest.raises(Exception, match=SECRET):
            conversation.ask(client)


def test_nothing_leaves_the_process(strict_capture, otlp_sink, llm, openai_client):
    otel_traj.instrument(endpoint=otlp_sink.url, redact=["email", re.compile(r"EMP-\d+")])
    leak(llm, openai_client)
    assert otel_traj.flush()
    sent = b"".join(request.body for request in otlp_sink.requests)
    assert b"[REDACTED:github_token]" in sent
    assert not re.search(f"{SECRET}|ann@example|EMP-12|token_ids".encode(), sent)
    assert SECRET in llm.requests[1].body.decode()


def test_the_document_is_the_one_that_the_service_would_make(captured, llm, openai_client, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_REDACT", "email")
    leak(llm, openai_client)
    [by_service], count = convert_spans(captured.spans), len(captured.spans)
    monkeypatch.setenv("OTEL_TRAJ_REDACT_IN_PROCESS", "true")
    otel_traj.instrument(tracer_provider=captured.provider)
    leak(llm, openai_client)
    monkeypatch.setenv("OTEL_TRAJ_REDACT", "off")
    [in_process] = convert_spans(captured.spans[count:])

    def essence(found):
        turns = [
            (t["fidelity"], t["error"], [m | {"timestamp": 0} for m in t["messages"]]) for t in found.data["turns"]
        ]
        labels = [found.data["metadata"][key] for key in ("user_id", "attributes", "metrics", "gaps")]
        return found.agent_id, found.task, found.tags, labels, turns

    assert essence(in_process) == essence(by_service)
    assert [turn["fidelity"] for turn in in_process.data["turns"]] == ["altered"] * 3


def test_it_is_not_loaded_unless_asked_for(otlp_sink):
    code = f"import sys, otel_traj; otel_traj.instrument(endpoint={otlp_sink.url!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "otel_traj.capture" in modules
    assert "redact" not in modules


@pytest.mark.parametrize("redact", [["emails"], [3], 3])
def test_a_bad_argument_is_refused(redact):
    with pytest.raises(otel_traj.SetupError):
        otel_traj.instrument(redact=redact)


def test_dropped_media_never_leaves_the_process(strict_capture, otlp_sink, llm, openai_client, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_DROP_MEDIA", "true")
    otel_traj.instrument(endpoint=otlp_sink.url)
    llm.default, data = reply("A cat."), "abcd" * 2000
    content = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]
    openai_client.chat.completions.create(model="m", messages=[{"role": "user", "content": content}])
    assert otel_traj.flush()
    assert not any(data.encode() in request.body for request in otlp_sink.requests)
    [found] = convert(read_protobuf_traces(request.body) for request in otlp_sink.requests)
    [turn] = found.data["turns"]
    assert (turn["fidelity"], turn["messages"][0]["content"][0]["size_bytes"]) == ("altered", 6000)


def test_a_run_that_opts_out_records_nothing(captured, llm, openai_client):
    llm.default = reply("Hello.")
    ended = threading.Event()

    def ask():
        return Conversation().ask(openai_client)

    with otel_traj.run(agent_id="support", capture=False) as run, ThreadPoolExecutor() as pool:
        ask()
        assert SECRET in look()
        with otel_traj.run(agent_id="helper") as inner:
            pool.submit(ask).result()
            assert current_agent() == "support"
        run.reward(1)
        daemon, late = (
            threading.Thread(target=ask, daemon=True),
            threading.Thread(target=lambda: ended.wait() and ask()),
        )
        daemon.start()
        late.start()
        daemon.join()
    ended.set()
    late.join()
    run.reward(1)
    inner.metric("steps", 1)
    assert (len(llm.requests), captured.spans) == (4, [])
    ask()
    assert len(convert_spans(captured.spans)) == 1


def test_an_opt_out_covers_other_instrumentation_and_spares_the_run_around_it(captured, llm, openai_client):
    llm.default = reply("Hello.")
    theirs = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "theirs"}

    @otel_traj.run(capture=False)
    def private():
        Conversation("Private.").ask(openai_client)
        captured.provider.get_tracer("other").start_span("chat", attributes=theirs).end()

    with otel_traj.run():
        private()
        Conversation("Public.").ask(openai_client)
    [found] = convert_spans(captured.spans)
    assert (found.task, len(found.data["turns"])) == ("Public.", 1)


def test_an_opt_out_covers_messages_in_log_records(monkeypatch, otlp_sink):
    provider, exporter = LoggerProvider(shutdown_on_exit=False), OTLPLogExporter(f"{otlp_sink.url}/v1/logs")
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    monkeypatch.setattr("opentelemetry.logs._internal._LOGGER_PROVIDER", provider)
    logger, tracer = provider.get_logger("other"), TracerProvider(shutdown_on_exit=False).get_tracer("other")
    for capture, text in ((False, "Private."), (True, "Public."), (False, "Private.")):
        with otel_traj.run(capture=capture), tracer.start_as_current_span("chat"):
            logger.emit(event_name="gen_ai.user.message", body={"content": text})
    kept = [observe(read_protobuf(request.body, "logs")) for request in otlp_sink.requests]
    assert [[item.input[0].text for item in items] for items in kept] == [[], ["Public."], []]


@pytest.mark.parametrize("moved", ["_multi_log_record_processor", "on_emit", "log_record", "add_span_processor"])
def test_an_opt_out_fails_loudly_when_a_name_in_the_sdk_moves(monkeypatch, caplog, captured, llm, openai_client, moved):
    provider = LoggerProvider(shutdown_on_exit=False)
    monkeypatch.setattr("opentelemetry.logs._internal._LOGGER_PROVIDER", provider)
    processors = provider._multi_log_record_processor
    if moved == "add_span_processor":
        monkeypatch.delattr(TracerProvider, moved)
    elif moved == "on_emit":
        for owner in type(processors).__mro__[:2]:
            monkeypatch.delattr(owner, moved)
    elif moved != "log_record":
        monkeypatch.delattr(provider, moved)
    llm.default = reply("Hello.")
    for _ in range(2):
        with otel_traj.run(capture=False):
            Conversation("Private.").ask(openai_client)
            if moved == "log_record":
                processors.on_emit(object())
    errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert ["capture=False) cannot mark" in message and moved in message for message in errors] == [True, True]
    assert captured.spans == []


@pytest.mark.parametrize("redact", [False, True])
def test_a_letta_run_is_redacted_too(strict_capture, otlp_sink, redact):
    otel_traj.instrument(endpoint=otlp_sink.url, redact=redact)
    with LettaServer("tool_call", edits={"Paris": SECRET}) as server:
        replay(server.url, "tool_call")
        assert otel_traj.flush()
    assert any(SECRET.encode() in request.body for request in otlp_sink.requests) != redact
    [found] = convert(read_protobuf_traces(request.body) for request in otlp_sink.requests)
    assert "[REDACTED:github_token]" in str(found)
    assert SECRET not in str(found)


def test_the_span_processor_keeps_re2_out_of_the_agent(tmp_path):
    """Its thread could be inside RE2 when Python exits, which aborts the process."""
    source = """
import sys, otel_traj
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider()
provider.add_span_processor(otel_traj.TrajectorySpanProcessor(otel_traj.JsonlSink(sys.argv[1])))
asked = '[{"role": "user", "parts": [{"type": "text", "content": "password=hunter2abc9"}]}]'
attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": asked}
provider.get_tracer("agent").start_span("chat", attributes=attributes).end()
provider.shutdown()
sys.exit("re2" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", source, tmp_path / "runs.jsonl"], check=True)
    assert "password=[REDACTED:secret]" in (tmp_path / "runs.jsonl").read_text()
