"""`playbook()` against a scripted service. tests/service/test_playbooks.py has it with the real one."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_traj
from otel_traj.capture import guard
from otel_traj.learning import playbook_text, written_rule
from otel_traj.pipeline import convert_spans
from otel_traj.recall import playbook
from support.agent_loop import Conversation, documents
from support.canned import refusing_url
from support.llm import Answer, ScriptedServer, json_answer
from support.llm_openai import reply
from support.waiting import wait_for

VERSION, TRIAL = "otel_traj.playbook.version", "otel_traj.playbook.trial"


def offering(current="old", share=0.5):
    candidate = {"version": 2, "text": "new", "trial": "t1", "share": share}
    return json_answer({"offer": {"current": {"version": 1, "text": current}, "candidate": candidate}})


@pytest.fixture
def offers(monkeypatch):
    with ScriptedServer(offering()) as server:
        monkeypatch.setenv("OTEL_TRAJ_URL", server.url)
        yield server


def test_a_run_and_a_conversation_keep_their_text_with_one_request(offers, captured):
    def texts(conversation_id):
        with otel_traj.run(agent_id="shop", conversation_id=conversation_id), otel_traj.run(agent_id="helper"):
            return {otel_traj.playbook() for _ in range(3)}

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(texts, [f"c{number // 3}" for number in range(36)]))
    assert (found[::3], set(map(tuple, found))) == (found[1::3], {("old",), ("new",)})
    assert {request.path for request in offers.requests} == {"/v1/playbook?agent_id=shop"}
    assert (len(offers.requests) < 4, len(captured.named("otel_traj.playbook"))) == (True, 36)


def test_only_a_recorded_run_that_asks_is_in_the_trial(offers, captured, llm, openai_client, caplog):
    offers.default, llm.default = offering(share=1), reply("Done.")
    assert otel_traj.playbook("shop") == "old"
    assert "inside run()" in caplog.text
    with otel_traj.run(agent_id="shop", capture=False):
        assert otel_traj.playbook() == "old"
    for asked in ([], [None], ["shop", "helper"]):
        with otel_traj.run(agent_id="shop"):
            assert [otel_traj.playbook(agent_id) for agent_id in asked] == ["new"] * len(asked)
            Conversation().ask(openai_client)
    own = {VERSION: 2, TRIAL: "t1"}
    helper = {"otel_traj.playbook.helper.version": 2, "otel_traj.playbook.helper.trial": "t1"}
    assert [data.metadata.attributes for data in documents(captured)] == [{}, own, own | helper]


def test_another_program_may_record_its_version_on_its_resource():
    provider, exporter = TracerProvider(resource=Resource({VERSION: "2", TRIAL: "t1"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("app").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    [record] = convert_spans(exporter.get_finished_spans())
    assert record.data["metadata"]["attributes"] == {VERSION: 2, TRIAL: "t1"}


def test_a_replay_gives_each_run_its_recorded_text_with_no_service(offers, captured, llm, openai_client):
    def agent(agent_id):
        with otel_traj.run(agent_id=agent_id):
            messages = [{"role": "system", "content": f"Help.\n{otel_traj.playbook()}"}]
            openai_client.chat.completions.create(model="m", messages=[*messages, {"role": "user", "content": "Go."}])
            return otel_traj.playbook()

    text, llm.default = playbook_text([written_rule("Be brief.")]), reply("Done.")
    offers.script(offering("", share=0), offering(text, share=0))
    assert [agent("shop"), agent("travel")] == ["", text]
    with otel_traj.replay(list(convert_spans(captured.spans))):
        assert [agent("other"), agent("other")] == ["", text]
    assert not any("other" in request.path for request in offers.requests)


def test_a_dead_or_misnamed_service_gives_nothing_and_no_trial(captured, monkeypatch):
    with refusing_url() as dead:
        for url in (dead, "not a url"):
            monkeypatch.setenv("OTEL_TRAJ_URL", url)
            with otel_traj.run(agent_id="shop"):
                assert otel_traj.playbook() == ""
    assert captured.named("otel_traj.playbook") == []


def test_an_outage_is_logged_only_once_a_run_asks(offers, caplog, monkeypatch):
    monkeypatch.setattr(guard, "_logged", set())
    monkeypatch.setattr(playbook, "_IDLE_REFRESH_S", 0.01)
    assert otel_traj.playbook("shop") == "old"
    offers.default, before = json_answer({}, 503), len(offers.requests)
    wait_for(lambda: len(offers.requests) > before + 2)
    assert "nothing new" not in caplog.text
    assert otel_traj.playbook("shop") == "old"
    assert "nothing new" in caplog.text


def test_a_hanging_service_is_waited_for_once_and_the_cache_outlasts_an_outage(offers, strict_capture, monkeypatch):
    answered = threading.Event()
    offers.script(Answer([answered, *offering().chunks]))
    monkeypatch.setattr(playbook, "_REFRESH_S", 0.01)
    monkeypatch.setattr(playbook, "_FIRST_WAIT_S", 0.05)
    assert otel_traj.playbook("shop") == ""
    # A second wait would outlast the test.
    monkeypatch.setattr(playbook, "_FIRST_WAIT_S", 3600)
    assert [otel_traj.playbook(agent_id) for agent_id in ("shop", "travel")] == ["", ""]
    answered.set()
    wait_for(lambda: otel_traj.playbook("shop") == "old")
    offers.default, before = json_answer({}, 503), len(offers.requests)
    wait_for(lambda: otel_traj.playbook("shop") != "old" or len(offers.requests) > before + 3)
    assert otel_traj.playbook("shop") == "old"
    offers.default = offering("newer")
    wait_for(lambda: otel_traj.playbook("shop") == "newer")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_the_cache_and_refreshes_it(offers, strict_capture):
    assert otel_traj.playbook("shop") == "old"
    offers.default = offering("newer")
    if not (child := os.fork()):
        try:
            os._exit(otel_traj.playbook("travel") != "newer" or not otel_traj.playbook("shop"))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
