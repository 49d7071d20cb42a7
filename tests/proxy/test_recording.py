"""The runs that the proxy records, from clients that capture does not see."""

import asyncio
import http.client
import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import cramjam
import httpx
import pytest
import requests
import urllib3

import otel_traj
from otel_traj.capture import guard
from otel_traj.capture.http import proxies
from otel_traj.dialects import genai_writer, names
from otel_traj.document import read_data
from otel_traj.pipeline import convert_spans
from otel_traj_collector.proxy import Proxy, recording
from support import llm_responses
from support.canned import refusing_url
from support.llm import Answer, json_answer, pieces
from support.llm_openai import completion, error, reply, streamed, tool_call
from support.waiting import wait_for

PATH = "/v1/chat/completions"
CALL = tool_call("c1", "weather", "{}")
ASK = [{"role": "user", "content": "Weather?"}]
ANSWERED = [*ASK, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "Sun"}]


def send(proxy, body, headers=None, path=PATH, method="POST"):
    connection = http.client.HTTPConnection(urlsplit(proxy.urls[0]).netloc, timeout=10)
    content = {"model": "m", "messages": body} if isinstance(body, list) else body
    connection.request(method, path, json.dumps(content) if isinstance(content, dict) else content, headers or {})
    return connection


def post(*args, **kwargs):
    with closing(send(*args, **kwargs)) as connection:
        return connection.getresponse().read()


def runs(captured):
    otel_traj.uninstrument()
    return [read_data(trajectory.data) for trajectory in convert_spans(captured.spans)]


def outline(run):
    return run.metadata.status, len(run.turns), run.metadata.gaps


@pytest.mark.parametrize("header", ["X-Claude-Code-Session-Id", "session-id", "x-opencode-session-id"])
def test_a_tool_loop_is_one_run_with_the_labels_in_its_headers(llm, captured, header):
    llm.script(streamed(tool_calls=[CALL]), reply("Sunny"))
    headers = {header: "s1", "X-Otel-Traj-Agent": "bot", "X-Otel-Traj-User": "José"}
    with Proxy([llm.url], agent_id="other") as proxy:
        post(proxy, ASK, headers)
        post(proxy, ANSWERED, headers)
    (run,) = runs(captured)
    assert outline(run) == ("completed", 2, [])
    (trajectory,) = convert_spans(captured.spans)
    assert (trajectory.agent_id, run.metadata.user_id, run.metadata.conversation_id) == ("bot", "José", "s1")
    assert (run.metadata.tools_used, run.metadata.total_tokens, proxy.calls) == (["weather"], 36, 2)
    assert {span.attributes[names.SERVER_PORT] for span in captured.seen} == {urlsplit(llm.url).port}
    assert set(llm.requests[0].headers) == {"host", "accept-encoding", "content-length", header.lower()}


@pytest.mark.parametrize("header", ["session-id", "x-otel-traj-user", "x-otel-traj-agent", "x-otel-traj-run"])
def test_the_same_words_from_another_session_or_user_never_continue_a_run(llm, captured, header):
    llm.script(reply(tool_calls=[CALL]), reply("For B"), reply("For nobody"), reply("For A"))
    with Proxy([llm.url]) as proxy:
        post(proxy, ASK, {header: "a"})
        for headers in ({header: "b"}, {}, {header: "a"}):
            post(proxy, ANSWERED, headers)
    found = {run.turns[-1].messages[-1].text: len(run.turns) for run in runs(captured)}
    assert found == {"For A": 2, "For B": 1, "For nobody": 1}


def test_calls_that_name_a_run_are_one_run_for_each_user(llm, captured):
    llm.script(reply("One"), reply("Two"), error(400, "No."))
    with Proxy([llm.url]) as proxy:
        for user, text in [("a", "Plan"), ("a", "Do"), ("b", "Plan")]:
            post(proxy, [{"role": "user", "content": text}], {"x-otel-traj-run": "1", "x-otel-traj-user": user})
    found = {run.metadata.user_id: outline(run) for run in runs(captured)}
    assert found == {"a": ("completed", 2, []), "b": ("failed", 1, [])}


def test_a_named_run_ends_when_idle_and_a_later_call_still_joins_it(llm, captured, monkeypatch):
    monkeypatch.setattr(recording.inference, "IDLE_S", 0)
    monkeypatch.setattr(recording.inference, "SWEEP_EVERY_S", 0.01)
    llm.script(reply(tool_calls=[CALL]), reply("Sunny"))
    with Proxy([llm.url]) as proxy:
        post(proxy, ASK, {"x-otel-traj-run": "1"})
        wait_for(lambda: captured.named("invoke_agent"))
        post(proxy, ANSWERED, {"x-otel-traj-run": "1"})
    assert [outline(run) for run in runs(captured)] == [("completed", 2, [])]


def test_calls_join_the_run_around_the_proxy(llm, captured):
    llm.script(reply(tool_calls=[CALL]), reply("Sunny"), reply("A title"))
    with otel_traj.run(task="Look outside"), Proxy([llm.url]) as proxy:
        for messages in (ASK, ANSWERED, [{"role": "user", "content": "Title?"}]):
            post(proxy, messages, {"session-id": "s1"})
    (run,) = runs(captured)
    assert (outline(run), run.metadata.conversation_id) == (("completed", 3, []), "s1")
    assert len(captured.named("execute_tool")) == 1


@pytest.mark.parametrize("headers", [{}, {"session-id": "s", "x-stainless-retry-count": "0"}])
def test_retries_stay_in_their_runs_while_others_call(llm, captured, headers):
    llm.script(error(529, "Busy"), error(429, "Slow down"), reply("Other"), reply("Sunny"), reply("Sunny"))
    with Proxy([llm.url]) as proxy:
        for messages in (ASK, ASK[:1] * 2, [{"role": "user", "content": "Else"}], ASK, ASK[:1] * 2):
            post(proxy, messages, headers)
    assert [run.metadata.status for run in runs(captured)] == ["completed"] * 3


def test_a_client_may_go_on_before_the_upstream_ends_its_stream(llm, captured):
    first = streamed(tool_calls=[CALL])
    whole = b"".join(first.chunks)
    first.chunks.append(llm.gate())
    llm.script(first, reply("Sunny"))
    with Proxy([llm.url]) as proxy, closing(send(proxy, ASK)) as connection:
        assert connection.getresponse().read(len(whole)) == whole
        post(proxy, ANSWERED)
    assert [outline(run) for run in runs(captured)] == [("completed", 2, [])]


def test_a_background_response_is_recorded_from_its_poll(llm, captured):
    done = llm_responses.response(llm_responses.message("Sunny"))
    llm.script(json_answer(done | {"status": "queued", "output": []}), json_answer(done))
    with Proxy([llm.url]) as proxy:
        post(proxy, {"model": "m", "input": "Weather?", "background": True}, path="/v1/responses")
        post(proxy, None, path=f"/v1/responses/{done['id']}", method="GET")
    (run,) = runs(captured)
    assert (outline(run), run.turns[0].messages[-1].text) == (("completed", 1, []), "Sunny")


@pytest.mark.parametrize(
    ("encoding", "codec"), [("gzip", "gzip"), ("deflate", "zlib"), ("br", "brotli"), ("zstd",) * 2]
)
def test_compressed_bodies_pass_as_they_are_and_are_recorded(llm, captured, encoding, codec):
    bodies = [json.dumps(body).encode() for body in ({"model": "m", "messages": ASK}, completion("Sunny"))]
    request, answer = (bytes(getattr(cramjam, codec).compress(body)) for body in bodies)
    llm.script(Answer(pieces(answer, 50), headers={"content-encoding": encoding}))
    with Proxy([llm.url]) as proxy:
        assert post(proxy, request, {"content-encoding": encoding}) == answer
    assert llm.requests[0].body == request
    assert [message.text for message in runs(captured)[0].turns[0].messages] == ["Weather?", "Sunny"]


def test_keys_reach_the_upstream_and_no_span_even_if_it_quotes_them(llm, captured):
    llm.script(error(401, "Neither planted-one nor planted-two nor planted/three is valid."))
    headers = {"Authorization": "Bearer planted-one", "x-api-key": "planted-two"}
    with Proxy([llm.url]) as proxy:
        assert b"planted-one" in post(proxy, ASK, headers, f"{PATH}?key=planted%2Fthree")
    assert llm.requests[0].path.endswith("?key=planted%2Fthree")
    assert captured.only().status.description == "Neither [key] nor [key] nor [key] is valid."
    assert not any("planted" in span.to_json() for span in captured.spans)


def test_a_call_goes_through_whatever_keeps_it_from_being_recorded(llm, captured, monkeypatch, caplog):
    llm.default = Answer([b"fine"])
    monkeypatch.setattr(genai_writer, "request_attributes", lambda *_, **__: 1 / 0)
    large = json.dumps({"model": "m", "messages": ASK}).encode() + b" " * (recording.BODY_LIMIT_BYTES + 2**18)
    with guard.strict(False), Proxy([llm.url]) as proxy:
        assert [post(proxy, body) for body in (ASK, b"{no JSON", {"input": "else"}, large)] == [b"fine"] * 4
    assert llm.requests[-1].body == large
    assert captured.spans == []
    assert all(words in caplog.text for words in ("failed while recording", "not JSON", "more than 64 MiB"))


@pytest.mark.parametrize("library", ["httpx", "aiohttp", "requests", "pool manager", "pool"])
def test_capture_and_the_proxy_record_a_call_once_and_an_opted_out_one_never(llm, captured, monkeypatch, library):
    async def ask(url):
        options = {"json": {"model": "m", "messages": ASK}, "headers": {"x-own": "1"}}
        if library == "httpx":
            httpx.post(url, **options, trust_env=False)
        elif library == "requests":
            requests.post(url, **options)
        elif library == "pool manager":
            with urllib3.PoolManager(headers=options["headers"]) as manager:
                manager.urlopen("POST", url, body=json.dumps(options["json"]))
                assert manager.headers == {"x-own": "1"}
        elif library == "pool":
            with urllib3.connection_from_url(url) as pool:
                pool.urlopen("POST", PATH, json.dumps(options["json"]), options["headers"])
                assert options["headers"] == {"x-own": "1"}
        else:
            async with aiohttp.request("POST", url, **options) as response:
                await response.read()

    llm.default = reply("Sunny")
    with Proxy([llm.url]) as proxy:
        for name, value in proxy.environment({}).items():
            monkeypatch.setenv(name, value)
        asyncio.run(ask(proxy.urls[0] + PATH))
        with otel_traj.run(capture=False):
            asyncio.run(ask(proxy.urls[0] + PATH))
    assert (proxy.calls, captured.only().attributes[names.SERVER_PORT]) == (0, urlsplit(llm.url).port)
    assert [[name for name in request.headers if name.startswith("x-")] for request in llm.requests] == [["x-own"]] * 2


def test_calls_go_through_while_the_service_is_down_and_while_recording_is_stuck(llm, monkeypatch):
    llm.default, gate, begin = reply("Sunny"), threading.Event(), recording.Recording.begin
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    monkeypatch.setattr(recording.Recording, "begin", lambda *args: gate.wait(30) and begin(*args))
    with refusing_url() as url, ExitStack() as stack:
        otel_traj.instrument(endpoint=url)
        stack.callback(otel_traj.uninstrument)
        proxy = stack.enter_context(Proxy([llm.url]))
        assert (b"Sunny" in post(proxy, ASK), proxy.calls) == (True, 0)
        gate.set()
        wait_for(lambda: proxy.calls)
        assert not otel_traj.flush(0.05)
        assert b"Sunny" in post(proxy, ASK)


def test_a_killed_proxys_port_is_an_address_like_any_other(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with proxies.announced(1, ("model.invalid", 443)):
        assert proxies.upstream_behind("localhost", 1) == ("model.invalid", 443)
        assert proxies.upstream_behind("other.invalid", 1) is None
        (file,) = tmp_path.rglob("1")
        # Above the largest process id of any system.
        file.write_text(json.dumps([2**30, "model.invalid", 443]))
        assert proxies.upstream_behind("localhost", 1) is None


def test_the_command_needs_no_server_extra_and_records_what_nothing_else_has(
    llm, otlp_sink, captured, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    llm.script(reply(tool_calls=[CALL]), reply("Captured"), reply("Through two proxies"))
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['uvicorn', 'starlette', 'fastapi', 'zstandard', 'psycopg']));"
        "from otel_traj_collector.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "proxy", "--upstream", f"{llm.url}/v1", "--port=0", "--url", otlp_sink.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, upstream = process.stdout.readline().strip().split(" forwards to ")
            post(SimpleNamespace(urls=[url]), ASK)
            httpx.post(f"{url}/chat/completions", json={"model": "m", "messages": ASK}, trust_env=False)
            with Proxy([url]) as nearer:
                post(nearer, ASK)
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stderr.read(), upstream) == (0, "", f"{llm.url}/v1")
    assert [span.name for span in otlp_sink.spans] == ["chat m", "invoke_agent"]
    assert len(captured.named("chat")) == 2
    assert list((tmp_path / "otel-traj/proxies").iterdir()) == []
