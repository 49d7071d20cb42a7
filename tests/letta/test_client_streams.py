"""Letta calls whose end the caller does not simply receive: streams that break, and background runs."""

import asyncio
import gc
import json
import threading
import time
from collections import deque

import httpx
import letta_client
import pytest

import otel_traj
from otel_traj.capture.export import delivery
from otel_traj.dialects import names
from otel_traj.letta import completing
from support.letta_server import LettaServer, events_of, recorded, replay, sdk_call
from support.letta_truth import assert_matches
from support.spans import documents
from support.waiting import wait_for

[CALL] = recorded("stream_tokens", "client_calls")
EVENTS = events_of("stream_tokens", CALL)
RUN = recorded("stream_tokens", "rest")[0]["run"]


@pytest.fixture
def server(captured):
    with LettaServer("stream_tokens") as server:
        yield server
        otel_traj.uninstrument()


@pytest.fixture
def client(server):
    with letta_client.Letta(base_url=server.url, api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture
def held(server):
    """The server stops in the middle of the first step's text."""
    go_on = threading.Event()
    server.replies[CALL["path"]] = deque([(200, [*EVENTS[:3], go_on, *EVENTS[3:]])])
    yield go_on
    go_on.set()


@pytest.fixture
def no_fetching(monkeypatch):
    monkeypatch.setenv(completing.FETCH_VARIABLE, "false")


def event(message):
    return f"data: {json.dumps(message)}\n\n".encode()


def only_document(captured):
    otel_traj.flush()
    captured.only("invoke_agent")
    [document] = documents(captured.spans)
    return document


def test_chunks_arrive_while_the_server_is_still_sending(captured, client, held):
    stream = sdk_call(client, CALL)
    assert [next(stream).message_type for _ in range(3)] == ["ping", "assistant_message", "assistant_message"]
    assert captured.spans == []
    held.set()
    list(stream)
    assert_matches([only_document(captured)], "stream_tokens")


@pytest.mark.parametrize("ending", ["closed", "dropped", "uninstrumented"])
def test_a_stream_that_is_left_ends_once_as_cancelled(captured, client, held, no_fetching, ending):
    stream = sdk_call(client, CALL)
    for _ in range(3):
        next(stream)
    if ending == "closed":
        stream.close()
    elif ending == "uninstrumented":
        otel_traj.uninstrument()
    del stream
    gc.collect()
    document = only_document(captured)
    assert (document["data"]["run_id"], document["data"]["metadata"]["status"]) == (RUN["id"], "cancelled")
    assert document["data"]["turns"][0]["messages"][-1]["content"] == [{"type": "text", "text": "Let me "}]
    assert names.STOP_REASON not in captured.only("invoke_agent").attributes


def test_a_cancelled_task_passes_its_cancellation_on_and_the_run_is_completed(captured, server, held):
    async def read(reading):
        async with letta_client.AsyncLetta(base_url=server.url, api_key="key") as client:
            async for _ in await sdk_call(client, CALL):
                reading.set()

    async def cancel():
        task = asyncio.create_task(read(reading := asyncio.Event()))
        await reading.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert_matches([only_document(captured)], "stream_tokens")


def test_a_broken_connection_is_raised_and_is_not_the_runs_failure(captured, server, client):
    server.replies[CALL["path"]] = deque([(200, [*EVENTS[:3], EVENTS[3][:40], None])])
    with pytest.raises(httpx.RemoteProtocolError):
        list(sdk_call(client, CALL))
    assert_matches([only_document(captured)], "stream_tokens")


def test_events_split_anywhere_are_read_whole(captured, server, client, no_fetching):
    body = b"".join(EVENTS).replace(b"\n", b"\r\n")
    server.replies[CALL["path"]] = deque([(200, [body[at : at + 37] for at in range(0, len(body), 37)])])
    list(sdk_call(client, CALL))
    assert_matches([only_document(captured)], "stream_tokens", usage=False)


def test_an_unknown_message_type_is_a_gap(captured, server, client):
    novel = event({"message_type": "dream_message", "run_id": RUN["id"]})
    server.replies[CALL["path"]] = deque([(200, [EVENTS[0], novel, *EVENTS[1:]])])
    list(sdk_call(client, CALL))
    document = only_document(captured)
    assert_matches([document], "stream_tokens")
    assert "unknown_message" in document["data"]["metadata"]["gaps"]


def test_a_server_that_hangs_holds_up_neither_the_caller_nor_flush(captured, server, client):
    release = threading.Event()
    server.overrides[f"/v1/runs/{RUN['id']}"] = lambda: release.wait(60) and None
    list(sdk_call(client, CALL))
    otel_traj.flush(0.2)
    found = documents(captured.spans)
    release.set()
    assert_matches(found, "stream_tokens", usage=False)
    assert only_document(captured)["data"]["metadata"]["input_tokens"] is None


def test_at_exit_the_wait_for_letta_is_taken_from_the_wait_for_the_service(strict_capture, otlp_sink, monkeypatch):
    waits, drain, release = [], delivery.Delivery._drain, threading.Event()

    def note_wait(self, deadline):
        waits.append(deadline() - time.monotonic())
        return drain(self, deadline)

    monkeypatch.setattr(delivery.Delivery, "_drain", note_wait)
    monkeypatch.setattr(completing, "EXIT_WAIT_S", 0.1)
    otel_traj.instrument(endpoint=otlp_sink.url)
    with LettaServer("stream_tokens") as server:
        server.overrides[f"/v1/runs/{RUN['id']}"] = lambda: release.wait(60) and None
        replay(server.url, "stream_tokens")
        otel_traj.uninstrument()
        release.set()
    assert waits[0] <= delivery._EXIT_WAIT_S - 0.1
    assert any(span.name.startswith("invoke_agent") for span in otlp_sink.spans)


@pytest.mark.parametrize("answer", [(404, {}), (503, {}), (200, "no object"), (401, {})])
def test_a_failed_fetch_loses_only_model_and_tokens(captured, server, client, answer):
    server.overrides[f"/v1/runs/{RUN['id']}"] = answer
    list(sdk_call(client, CALL))
    assert_matches([only_document(captured)], "stream_tokens", usage=False)


def test_runs_beyond_the_waiting_limit_are_recorded_as_seen(captured, server, client, monkeypatch):
    monkeypatch.setattr(completing, "WAITING_LIMIT", 0)
    list(sdk_call(client, CALL))
    assert_matches(documents(captured.spans), "stream_tokens", usage=False)
    assert server.reads == []


def test_a_background_run_is_recorded_when_it_ends_without_the_callers_help(captured):
    with LettaServer("async_run") as server:
        run = server.runs[0]["run"]
        server.overrides[f"/v1/runs/{run['id']}"] = (200, run | {"status": "running"})
        replay(server.url, "async_run")
        assert otel_traj.flush()
        assert captured.spans == []
        server.overrides.clear()
        wait_for(lambda: captured.named("invoke_agent"))
    assert_matches(documents(captured.spans), "async_run")


def test_a_background_run_that_outlives_the_program_is_not_called_finished(captured):
    with LettaServer("async_run") as server:
        entry = server.runs[0]
        entry["run"] |= {"status": "running", "stop_reason": None, "completed_at": None}
        entry["steps"], entry["messages"] = [], []
        replay(server.url, "async_run")
        otel_traj.uninstrument()
    [document] = documents(captured.spans)
    assert (document["data"]["metadata"]["status"], document["task"]) == ("incomplete", "Weather in Paris? [s:tool]")


def test_without_fetching_a_background_run_is_known_from_the_callers_polling(captured, no_fetching):
    with LettaServer("async_run") as server, letta_client.Letta(base_url=server.url, api_key="key") as client:
        [run] = replay(server.url, "async_run")
        assert client.runs.retrieve(run.id).status == "completed"
        assert list(client.runs.messages.list(run.id))
        assert_matches([only_document(captured)], "async_run", usage=False)


@pytest.mark.parametrize(("numbered", "starting_after"), [(True, 3), (True, 0), (False, 0)])
@pytest.mark.parametrize("through", ["runs", "conversations"])
def test_a_resumed_stream_continues_its_run(captured, server, client, no_fetching, numbered, starting_after, through):
    events = [
        event(json.loads(each[5:]) | {"seq_id": number}) if numbered else each
        for number, each in enumerate(EVENTS[:-1], 1)
    ]
    target = RUN["id"] if through == "runs" else "default"
    server.replies[CALL["path"]] = deque([(200, events[:3])])
    server.replies[f"/v1/{through}/{target}/stream"] = deque([(200, events[starting_after:]), (200, events)])
    list(sdk_call(client, CALL | {"request": CALL["request"] | {"background": True}}))
    list(getattr(client, through).messages.stream(target, starting_after=starting_after))
    assert_matches([only_document(captured)], "stream_tokens", usage=False)
    list(getattr(client, through).messages.stream(target))
    only_document(captured)
