import json
import random
import socket
import subprocess
import sys
import threading

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

import otel_traj
from fixtures.capture import Captured, OtlpSink
from otel_traj.capture.export import delivery
from otel_traj.dialects import names
from support.llm import Answer
from support.llm_openai import reply
from support.ports import free_port
from support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("strict_capture")


@pytest.fixture
def dead_socket():
    """Holds a port on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", free_port()))
        yield held


def url_of(held):
    return f"http://127.0.0.1:{held.getsockname()[1]}"


def one_run(**labels):
    with otel_traj.run(**labels):
        pass


def text_of(span, name):
    return next(attribute.value.string_value for attribute in span.attributes if attribute.key == name)


def run_program(source, *arguments):
    return subprocess.run([sys.executable, "-c", source, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("suffix", ["", "/", "/v1/traces"])
def test_a_finished_run_leaves_without_a_flush(otlp_sink, suffix):
    otel_traj.instrument(endpoint=otlp_sink.url + suffix)
    one_run(agent_id="a")
    assert [span.name for span in wait_for(lambda: otlp_sink.spans)] == ["invoke_agent a"]
    assert otlp_sink.requests[0].path == "/v1/traces"


@pytest.mark.parametrize("winner", range(4))
def test_destination_order_and_who_gets_which_key(otlp_sink, monkeypatch, winner):
    urls = [f"{otlp_sink.url}/{rank}" if rank >= winner else "" for rank in range(4)]
    monkeypatch.setenv("OTEL_TRAJ_URL", urls[1])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", urls[2])
    monkeypatch.setattr("otel_traj.settings.DEFAULT_URL", urls[3])
    monkeypatch.setenv("OTEL_TRAJ_API_KEY", "ours")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=theirs")
    otel_traj.instrument(endpoint=urls[0])
    one_run()
    assert otel_traj.flush()
    (request,) = otlp_sink.requests
    assert request.path == f"/{winner}/v1/traces"
    keys = (request.headers.get("authorization"), request.headers.get("x-key"))
    assert keys == ((None, "theirs") if winner == 2 else ("Bearer ours", None))


def test_the_application_sees_nothing_of_our_provider(otlp_sink, llm, openai_client):
    application, provider = Captured(), trace.get_tracer_provider()
    llm.script(reply("Hello"))
    otel_traj.instrument(endpoint=otlp_sink.url)
    with application.provider.get_tracer("app").start_as_current_span("request") as request:
        state = random.getstate()
        with otel_traj.run():
            assert random.getstate() == state
            assert trace.get_current_span() is request
            openai_client.chat.completions.create(model="m", messages=[])
    assert otel_traj.flush()
    chat, root = otlp_sink.spans
    assert (chat.parent_span_id, root.parent_span_id) == (root.span_id, b"")
    assert [span.name for span in application.spans] == ["request"]
    assert trace.get_tracer_provider() is provider


def test_samplers_limits_and_bad_unicode_cost_nothing(otlp_sink, llm, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "5")
    monkeypatch.setenv("OTEL_ATTRIBUTE_COUNT_LIMIT", "2")
    bad = "a\ud800\0"
    llm.script(reply(bad))
    body = {"model": bad, "seed": 10**30, "top_p": float("nan"), "messages": [{"role": "user", "content": bad}] * 500}
    otel_traj.instrument(endpoint=otlp_sink.url)

    @otel_traj.tool(name=bad)
    def fail(text):
        raise ValueError(text)

    with otel_traj.run(agent_id=bad, task=bad, tags=[bad], attributes={bad: bad}) as run:
        httpx.post(f"{llm.url}/chat/completions", content=json.dumps(body))
        run.metric(bad, 1)
        with pytest.raises(ValueError, match="a"):
            fail(bad)
    assert otel_traj.flush()
    chat, _, tool, root = otlp_sink.spans
    assert len(json.loads(text_of(chat, names.INPUT_MESSAGES))) == 500
    assert tool.status.message == text_of(root, names.TASK) == "a\ufffd\0"


def test_one_line_if_nobody_answers_and_nothing_lost_if_somebody_comes(dead_socket, caplog):
    otel_traj.instrument(endpoint=url_of(dead_socket))
    for _ in range(2):
        one_run()
        assert not otel_traj.flush()
    (line,) = caplog.messages
    assert "otel-traj serve" in line
    port = dead_socket.getsockname()[1]
    dead_socket.close()
    with OtlpSink(port) as sink:
        wait_for(otel_traj.flush)
        assert len(sink.spans) == 2


def test_a_busy_service_is_tried_again(otlp_sink):
    otlp_sink.script(Answer([], 503))
    otel_traj.instrument(endpoint=otlp_sink.url)
    one_run()
    assert otel_traj.flush()
    refused, accepted = otlp_sink.requests
    assert refused.body == accepted.body


def test_a_refused_key_is_explained_and_the_loss_counted(otlp_sink, caplog):
    otlp_sink.default = Answer([], 401)
    otel_traj.instrument(endpoint=otlp_sink.url)
    one_run()
    otel_traj.uninstrument()
    advice, count = caplog.messages
    assert "OTEL_TRAJ_API_KEY to a key with the scope ingest" in advice
    assert count == f"1 spans did not reach {otlp_sink.url}."


def test_a_stuck_service_blocks_nothing_and_the_queue_is_bounded(otlp_sink, monkeypatch, caplog):
    monkeypatch.setattr(delivery, "QUEUE_LIMIT_BYTES", 230_000)
    monkeypatch.setattr(delivery, "BATCH_LIMIT_BYTES", 150_000)
    otlp_sink.script(Answer([gate := otlp_sink.gate()]))
    otel_traj.instrument(endpoint=otlp_sink.url)
    for _ in range(5):
        one_run(task="x" * 100_000)
    assert not otel_traj.flush(0.01)
    gate.set()
    otel_traj.uninstrument()
    assert len(otlp_sink.requests) == len(otlp_sink.spans) == 3
    assert caplog.messages[-1].startswith("2 spans did not reach")


PROGRAM = """
import multiprocessing, sys, otel_traj
otel_traj.instrument(endpoint=sys.argv[1])

def work(name):
    with otel_traj.run(agent_id=name):
        pass

work("before")
if sys.argv[2:]:
    child = multiprocessing.get_context("fork").Process(target=work, args=["child"])
    child.start()
    child.join()
work("after")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_exit_sends_what_is_left_in_parent_and_forked_child(otlp_sink):
    run_program(PROGRAM, otlp_sink.url, "fork")
    assert sorted(span.name.split()[1] for span in otlp_sink.spans) == ["after", "before", "child"]


def test_exit_with_a_dead_service_prints_one_line(dead_socket):
    (line,) = run_program(PROGRAM, url_of(dead_socket)).stderr.splitlines()
    assert line.startswith(f"Nobody answers at {url_of(dead_socket)}")
    assert line.endswith("2 spans were lost.")


@pytest.mark.parametrize("more", [0, 2])
def test_a_long_program_hears_early_and_again_only_if_more_is_lost(dead_socket, caplog, monkeypatch, more):
    monkeypatch.setattr(delivery, "_QUIET_S", 0)
    otel_traj.instrument(endpoint=url_of(dead_socket))
    one_run()
    wait_for(lambda: caplog.messages)
    for _ in range(more):
        one_run()
    otel_traj.uninstrument()
    first, *later = caplog.messages
    assert "1 spans are waiting" in first
    assert [line.partition(" http")[0] for line in later] == (["3 spans did not reach"] if more else [])


def test_a_key_that_httpx_refuses_to_send_is_not_recorded(otlp_sink, llm):
    otel_traj.instrument(endpoint=otlp_sink.url)
    body = {"model": "m", "messages": []}
    with pytest.raises(httpx.LocalProtocolError, match="secret"), otel_traj.run():
        httpx.post(f"{llm.url}/chat/completions", json=body, headers={"x-api-key": "secret\n"})
    assert otel_traj.flush()
    assert [span.status.message for span in otlp_sink.spans] == ["Illegal header value"] * 2


def test_exit_does_not_wait_for_a_stuck_service(otlp_sink):
    otlp_sink.default = Answer([otlp_sink.gate()])
    assert run_program(PROGRAM, otlp_sink.url).stderr.startswith("2 spans did not reach")


def test_a_bad_endpoint_is_refused_with_the_fix():
    with pytest.raises(otel_traj.SetupError, match=r"OTEL_TRAJ_URL.* like http://"):
        otel_traj.instrument(endpoint="127.0.0.1:1")


@pytest.mark.parametrize(("name", "value"), [("OTEL_SDK_DISABLED", "true"), ("ENABLE_TRAJECTORY_CAPTURE", "false")])
def test_switched_off_nothing_is_patched_or_started(otlp_sink, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    threads = set(threading.enumerate())
    otel_traj.instrument(endpoint=otlp_sink.url)
    assert set(threading.enumerate()) <= threads
    assert not hasattr(httpx.Client.send, "__wrapped__")


def test_joining_warns_of_a_sampler_and_limits(caplog):
    otel_traj.instrument(tracer_provider=TracerProvider(shutdown_on_exit=False))
    assert caplog.messages == []
    limits = SpanLimits(max_attribute_length=100)
    otel_traj.instrument(tracer_provider=TracerProvider(TraceIdRatioBased(0.1), span_limits=limits))
    sampler, cut = caplog.messages
    assert "sampler" in sampler
    assert "limits" in cut


POOL = """
import concurrent.futures, multiprocessing, sys, otel_traj
otel_traj.instrument(endpoint=sys.argv[1])

def work():
    with otel_traj.run() as run:
        return run.trajectory_id

with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    with otel_traj.run() as first:
        pool.submit(int).result()
    print(first.trajectory_id, pool.submit(work).result())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_worker_forked_during_a_run_does_not_stay_in_it(otlp_sink):
    first, later = run_program(POOL, otlp_sink.url).stdout.split()
    assert first != later
