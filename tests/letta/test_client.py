"""The real letta-client against the recorded server: what becomes of each call."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import letta_client
import pytest

import otel_traj
from otel_traj.dialects import names
from support import cli
from support.letta_server import SCENARIOS, LettaServer, recorded, replay, sdk_call
from support.letta_truth import assert_matches, assert_run_matches, exchanges
from support.spans import documents, otlp, said

FAILED_AT_ONCE = ("llm_500", "llm_500_client_retries")
ANSWERED = [scenario for scenario in SCENARIOS if scenario not in FAILED_AT_ONCE]


def recorded_documents(captured):
    assert otel_traj.flush()
    return documents(captured.spans)


def assert_callers_runs_match(found, scenario):
    if scenario == "sleeptime":
        # The caller learns only the id of the memory run.
        own, started = exchanges(scenario)
        [document] = found
        assert_run_matches(document, own, scenario)
        assert document["data"]["metadata"]["attributes"]["started_runs"] == [started["run_id"]]
    else:
        assert_matches(found, scenario)


@pytest.mark.parametrize("scenario", ANSWERED)
def test_each_scenario_matches_the_truth(captured, scenario):
    with LettaServer(scenario, key="key") as server:
        replay(server.url, scenario)
        assert_callers_runs_match(recorded_documents(captured), scenario)


@pytest.mark.parametrize("scenario", ANSWERED)
def test_each_scenario_matches_the_truth_with_the_async_client(captured, scenario):
    async def converse(url):
        async with letta_client.AsyncLetta(base_url=url, api_key="key", max_retries=0) as client:
            for call in recorded(scenario, "client_calls"):
                reply = await sdk_call(client, call)
                if "response_file" in call:
                    try:
                        async for _ in reply:
                            pass
                    except letta_client.APIStatusError:
                        assert scenario == "llm_500_stream"

    with LettaServer(scenario, key="key") as server:
        asyncio.run(converse(server.url))
        assert_callers_runs_match(recorded_documents(captured), scenario)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_caller_gets_what_it_would_without_us(captured, scenario):
    def results():
        with LettaServer(scenario) as server:
            found = replay(server.url, scenario)
            otel_traj.uninstrument()
        return [(type(each), each.body) if isinstance(each, Exception) else each for each in found]

    with_us = results()
    count = len(captured.spans)
    assert results() == with_us
    assert len(captured.spans) == count > 0


@pytest.mark.parametrize(("scenario", "attempts"), [("llm_500", 1), ("llm_500_client_retries", 3)])
def test_an_error_that_names_no_run_is_a_failed_run_for_each_attempt(captured, scenario, attempts):
    with LettaServer(scenario) as server:
        replay(server.url, scenario)
        found = recorded_documents(captured)
    assert [(each["data"]["metadata"]["status"], each["task"]) for each in found] == [
        ("failed", "Hello [s:fail]")
    ] * attempts
    assert all("scripted failure" in each["data"]["turns"][0]["error"]["message"] for each in found)
    # The stored runs are from another time, so they are not this call's.
    assert not any(names.HOSTED_RUN_ID in span.attributes for span in captured.spans)


def test_an_error_is_joined_to_the_one_run_that_failed_so_during_the_call(captured):
    class Now(LettaServer):
        def answer(self, request):
            if request.method == "POST":
                self.runs[0]["run"] |= dict.fromkeys(["created_at", "completed_at"], datetime.now(UTC).isoformat())
            return super().answer(request)

    with Now("llm_500") as server:
        replay(server.url, "llm_500")
        found = recorded_documents(captured)
    assert_matches(found, "llm_500")
    assert found[0]["task"] == "Hello [s:fail]"


@pytest.mark.parametrize("refusals", [2, 3])
def test_attempts_that_were_turned_away_are_part_of_the_call(captured, refusals):
    [call] = recorded("tool_call", "client_calls")
    with LettaServer("tool_call") as server, letta_client.Letta(base_url=server.url, api_key="key") as client:
        server.replies[call["path"]].extendleft([(429, {"detail": "Slow down"})] * refusals)
        with suppress(letta_client.RateLimitError):
            sdk_call(client, call)
        [document] = recorded_documents(captured)
    if refusals <= client.max_retries:
        assert_matches([document], "tool_call")
    else:
        assert document["data"]["metadata"]["error"] == {"type": "429", "message": "Slow down"}


def test_a_server_that_is_not_there_is_a_failed_run(captured):
    with LettaServer() as server:
        pass
    [error] = replay(server.url, "tool_call")
    [document] = recorded_documents(captured)
    assert isinstance(error, letta_client.APIConnectionError)
    assert (document["data"]["metadata"]["status"], document["task"]) == ("failed", "Weather in Paris? [s:tool]")


def test_a_refused_key_is_a_failed_run_and_nothing_is_fetched(captured):
    with LettaServer("tool_call", key="another") as server:
        [error] = replay(server.url, "tool_call")
        [document] = recorded_documents(captured)
    assert isinstance(error, letta_client.AuthenticationError)
    assert document["data"]["metadata"]["error"] == {"type": "401", "message": "Unauthorized"}
    assert server.reads == []


@pytest.mark.parametrize("scenario", ["stream_steps", "stream_tokens", "parallel_tools", "v2_tool_call", "max_steps"])
def test_without_fetching_tokens_are_null_and_the_server_is_asked_nothing(captured, monkeypatch, scenario):
    monkeypatch.setenv("OTEL_TRAJ_LETTA_FETCH_STEPS", "false")
    with LettaServer(scenario) as server:
        replay(server.url, scenario)
        [document] = recorded_documents(captured)
    assert_matches([document], scenario, usage=False)
    assert {(turn["model"], turn["input_tokens"]) for turn in document["data"]["turns"]} == {(None, None)}
    assert server.reads == []


def test_without_fetching_a_lone_step_has_the_usage_of_its_run(captured, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_LETTA_FETCH_STEPS", "false")
    with LettaServer("approval") as server:
        replay(server.url, "approval")
        [document] = recorded_documents(captured)
    assert [turn["input_tokens"] for turn in document["data"]["turns"]] == [1000, 1100]


def test_without_fetching_a_streams_error_event_fails_the_run(captured, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_LETTA_FETCH_STEPS", "false")
    with LettaServer("llm_500_stream") as server:
        replay(server.url, "llm_500_stream")
        [document] = recorded_documents(captured)
    assert document["data"]["metadata"]["status"] == "failed"
    assert "scripted failure" in document["data"]["metadata"]["error"]["message"]


def test_a_heartbeat_is_not_the_users_and_send_message_is_the_answer(captured):
    with LettaServer("v2_tool_call") as server:
        replay(server.url, "v2_tool_call")
        [document] = recorded_documents(captured)
    heartbeat, answer = document["data"]["turns"][1]["messages"]
    assert (heartbeat["role"], heartbeat["sent_as"]) == ("system", "user")
    assert said({"messages": [answer]}) == ["assistant: It is 18 C and clear in Paris."]


def test_a_call_inside_a_run_is_a_thread_of_that_run(captured):
    with LettaServer("tool_call") as server:
        with otel_traj.run(agent_id="planner", task="Plan a trip") as run:
            replay(server.url, "tool_call")
        [document] = recorded_documents(captured)
    assert (document["id"], document["agent_id"], document["task"]) == (run.trajectory_id, "planner", "Plan a trip")
    assert [turn["step_id"] for turn in document["data"]["turns"]] == list(exchanges("tool_call")[0]["steps"])
    outer = captured.only("invoke_agent planner")
    assert captured.only("invoke_agent agent-").parent.span_id == outer.context.span_id


def test_raw_responses_are_recorded(captured):
    with LettaServer("tool_call", "parallel_tools") as server:
        client = letta_client.Letta(base_url=server.url, api_key="key")
        assert sdk_call(client.with_raw_response, recorded("tool_call", "client_calls")[0]).parse().messages
        with sdk_call(client.with_streaming_response, recorded("parallel_tools", "client_calls")[0]) as response:
            assert response.json()["messages"]
        first, second = sorted(recorded_documents(captured), key=lambda each: each["data"]["metadata"]["start_time"])
    assert_matches([first], "tool_call")
    assert_matches([second], "parallel_tools")


def test_steps_are_fetched_through_the_callers_transport_and_path(captured):
    with LettaServer("tool_call", key="key") as server, httpx.HTTPTransport() as onward:

        def gateway(request):
            url = server.url + request.url.raw_path.decode().removeprefix("/team")
            assert request.url.path.startswith("/team/v1/")
            return onward.handle_request(
                httpx.Request(request.method, url, headers=request.headers, content=request.content)
            )

        http_client = httpx.Client(transport=httpx.MockTransport(gateway))
        replay(f"{server.url}/team", "tool_call", http_client=http_client)
        assert_matches(recorded_documents(captured), "tool_call")


@pytest.mark.parametrize("scenario", ["tool_call", "llm_500_stream", "client_tool"])
def test_with_content_off_no_text_is_recorded(captured, scenario):
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False)
    with LettaServer(scenario) as server:
        replay(server.url, scenario)
        [document] = recorded_documents(captured)
    assert document["data"]["turns"][0]["input_tokens"] == 1000
    for text in (b"[s:", b"Paris", b"scripted", b"hello", b"Let me"):
        assert text not in otlp(captured.spans)


def test_credentials_are_used_and_never_recorded(captured, caplog):
    with LettaServer("tool_call", key="sk-let-secret") as server:
        server.overrides[f"/v1/runs/{server.runs[0]['run']['id']}/messages"] = (500, {})
        replay(server.url, "tool_call", api_key="sk-let-secret", default_query={"token": "query-secret"})
        [document] = recorded_documents(captured)
    assert document["data"]["metadata"]["input_tokens"] == 2100
    assert {read.query["token"] for read in server.reads} == {"query-secret"}
    assert "secret" not in caplog.text + otlp(captured.spans).decode("latin-1")


def test_another_api_with_the_same_path_is_left_alone(captured):
    with LettaServer() as server:
        httpx.post(f"{server.url}/v1/agents/7/messages", json={"input": "Hello"})
    assert recorded_documents(captured) == []


@pytest.mark.parametrize("launcher", ["instrument", "run"])
def test_a_program_that_exits_at_once_has_its_steps(otlp_sink, launcher):
    [call] = recorded("tool_call", "client_calls")
    with LettaServer("tool_call") as server:
        script = f"""
import letta_client
client = letta_client.Letta(base_url={server.url!r}, api_key="key")
client.agents.messages.create({call["path"].split("/")[3]!r}, **{json.dumps(call["request"])})
"""
        if launcher == "run":
            cli.otel_traj("run", "--url", otlp_sink.url, "--", sys.executable, "-c", script)
        else:
            script = f"import otel_traj; otel_traj.instrument(endpoint={otlp_sink.url!r}){script}"
            subprocess.run([sys.executable, "-c", script], check=True)
    tokens = [
        pair.value.int_value for span in otlp_sink.spans for pair in span.attributes if "input_tokens" in pair.key
    ]
    assert {1000, 1100} <= set(tokens)
