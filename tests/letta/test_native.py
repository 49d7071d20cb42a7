"""The Letta server's own export."""

import json
import logging
import random

import grpc
import jsonschema
import pytest
import zstandard

import otel_traj
from otel_traj import pipeline
from otel_traj.document import json_schema
from otel_traj.observation import Link
from otel_traj.otlp import Batch, Event
from otel_traj.store.ingest.staging import is_relevant
from otel_traj.store.records.linking import INFERRED
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import cli
from support.letta_native import documents, named, native, requests_of
from support.letta_truth import FOLDER, SCENARIOS, assert_matches, truth_of
from support.ports import free_port

SECRET = "planted-agent-secret"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def without(batch, *endings):
    return Batch(spans=[span for span in batch.spans if not span.name.endswith(endings)])


def replace_everywhere(batch, old, new, only=""):
    for span in named(batch, only):
        span.attributes = {k: v.replace(old, new) if isinstance(v, str) else v for k, v in span.attributes.items()}


def roles(turn):
    return [message["role"] + "*" * message.get("context", False) for message in turn["messages"]]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_matches_its_truth(scenario):
    found = documents(native(scenario))

    assert_matches(found, scenario)
    was_cut = scenario == "parallel_tools_disabled"
    for document in found:
        jsonschema.Draft202012Validator(json_schema()).validate(document)
        assert document["data"]["metadata"]["gaps"] == ["altered_content"] * was_cut
        first, *later = (turn["fidelity"] for turn in document["data"]["turns"] if turn["thread"] == "main")
        assert first == ("altered" if was_cut else "exact") or scenario in ("sleeptime", "v2_tool_call")
        # Each later prompt holds a tool's result, which has lost its wrapper.
        assert set(later) <= {"altered"}
        assert not any(turn["history_rewritten"] for turn in document["data"]["turns"])
    spent = sum(request["prompt_tokens"] or 0 for request in truth_of(scenario)["model_requests"])
    assert sum(document["data"]["metadata"]["input_tokens"] or 0 for document in found) == spent


def test_convert_reads_the_dumps_as_one_pool():
    done = cli.otel_traj("convert", *sorted(FOLDER.glob("*/native_otlp.jsonl.gz")))

    apart = [document for scenario in SCENARIOS for document in documents(native(scenario))]
    assert {d["id"]: d for d in map(json.loads, done.stdout.splitlines())} == {d["id"]: d for d in apart}


@pytest.mark.slow
def test_over_grpc_in_any_order(database_url):
    dice = random.Random(5)
    requests = [request for scenario in SCENARIOS for request in requests_of(scenario)]
    requests += dice.sample(requests, len(requests) // 3)
    dice.shuffle(requests)
    with running(Settings(port=0, grpc_port=free_port(), database_url=database_url, processing=False)) as service:
        with grpc.insecure_channel(f"127.0.0.1:{service.settings.grpc_port}") as channel:
            for index, request in enumerate(requests):
                channel.unary_unary(EXPORT)(request.SerializeToString(), timeout=60)
                assert index % 10 or service.drain(60)
        assert service.drain(60)
        stored = {document["id"]: document["data"] for document in otel_traj.Client(service.url).iterate()}
    # Only the store links runs into conversations, and three of these are one.
    linked = [data for data in stored.values() if (data["metadata"]["conversation_id"] or "").startswith(INFERRED)]
    assert (len(linked), len({data["metadata"]["conversation_id"] for data in linked})) == (3, 1)
    for data in linked:
        data["metadata"]["conversation_id"] = None
    assert stored == {document["id"]: document["data"] for document in documents(*map(native, SCENARIOS))}


def test_earlier_runs_are_context_and_a_compaction_is_a_thread_of_its_own():
    last = documents(native("compaction"))[-1]
    step, summary = last["data"]["turns"]

    assert last["task"] == "Three [s:big]"
    assert roles(step) == ["system", "user*", "assistant*", "user*", "assistant*", "user", "assistant"]
    assert (summary["thread"], summary["agent"], summary["input_tokens"]) == ("sub-1", "compaction", 500)


def test_a_failed_compaction_does_not_fail_the_run():
    batch = native("compaction")
    batch.spans.remove(named(batch, "convert_response_to_chat_completion")[-1])
    named(batch, "request_async")[-1].failed = True
    data = documents(batch)[-1]["data"]

    assert (data["metadata"]["status"], data["turns"][-1]["stop_reason"]) == ("completed", "error")


def test_a_sleeptime_run_is_linked_both_ways():
    first, second = (document["data"] for document in documents(native("sleeptime")))

    assert first["metadata"]["attributes"] == {"started_runs": [second["run_id"]]}
    assert second["metadata"]["attributes"] == {"started_by_run": first["run_id"]}


def test_a_heartbeat_is_not_the_user():
    [document] = documents(native("v2_tool_call"))
    heartbeat = document["data"]["turns"][1]["messages"][0]

    assert (heartbeat["role"], heartbeat["sent_as"]) == ("system", "user")
    assert document["task"] == "Weather in Paris? [s:tool]"
    assert document["data"]["metadata"]["tools_used"] == ["get_weather"]


def test_parallel_tools_each_have_their_own_time():
    batch = native("parallel_tools")
    [document] = documents(batch)
    took = {
        span.attributes["parameter.tool_args"]: span.end_ns - span.start_ns for span in named(batch, "_execute_tool")
    }

    runs = document["data"]["turns"][0]["tool_runs"]
    assert [run["duration_ns"] for run in runs] == [took["{'city': 'Paris'}"], took["{'city': 'Oslo'}"]]


@pytest.mark.parametrize("scenario", ["tool_call", "v2_tool_call", "approval", "llm_500"])
def test_a_prompt_that_was_cut_is_pieced_together(scenario):
    batch = native(scenario)
    for span in named(batch, "Client.request_async"):
        span.attributes["parameter.request_data"] = span.attributes["parameter.request_data"][:90] + "... (truncated)"
    [document] = documents(without(batch, "convert_response_to_chat_completion"))

    assert_matches([document], scenario)
    assert document["task"]
    assert {turn["fidelity"] for turn in document["data"]["turns"]} == {"reconstructed"}
    assert "unreadable_content" in document["data"]["metadata"]["gaps"]


def test_a_call_id_that_the_prompt_shortens_is_still_one_call():
    batch = native("tool_call")
    long_id = "chatcmpl-tool-" + "0123456789abcdef" * 2
    replace_everywhere(batch, "call_6249cc4af14b", long_id[:29], only="request_async")
    replace_everywhere(batch, "call_6249cc4af14b", long_id)
    first, second = documents(batch)[0]["data"]["turns"]

    assert first["messages"][-1]["tool_call_id"] == long_id
    assert (roles(second), second["history_rewritten"]) == (["assistant"], False)


CALL = {"name": "get_weather", "arguments": {"city": "Paris"}, "id": "call_6249cc4af14b"}
RESULT = '{"status": "OK", "message": "18 C, clear in Paris", "time": "now"}'


def anthropic_prompt(size):
    messages = [
        {"role": "user", "content": "Weather in Paris? [s:tool]"},
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "Let me check."},
                {"type": "tool_use", "id": CALL["id"], "name": CALL["name"], "input": CALL["arguments"]},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": CALL["id"], "content": RESULT}]},
    ]
    return {"system": "Be brief.", "messages": messages[:size], "mcp_servers": [{"authorization_token": SECRET}]}


def gemini_prompt(size):
    answer = {"name": CALL["name"], "response": {"name": CALL["name"], "content": RESULT}}
    contents = [
        {"role": "user", "parts": [{"text": "Weather in Paris? [s:tool]"}]},
        {"role": "model", "parts": [{"functionCall": {"name": CALL["name"], "args": CALL["arguments"]}}]},
        {"role": "function", "parts": [{"functionResponse": answer}]},
    ]
    return {"contents": contents[:size], "config": {"temperature": 1.0, "http_options": {"headers": {"k": SECRET}}}}


@pytest.mark.parametrize(("client", "prompt"), [("Anthropic", anthropic_prompt), ("GoogleVertex", gemini_prompt)])
def test_other_providers_prompts_are_read(client, prompt):
    batch = without(native("tool_call"), "convert_response_to_chat_completion")
    for span, size in zip(named(batch, "Client.request_async"), (1, 3), strict=True):
        span.name, span.attributes["parameter.request_data"] = f"{client}Client.request_async", repr(prompt(size))
    [document] = documents(batch)

    assert_matches([document], "tool_call")
    first, second = document["data"]["turns"]
    assert (second["fidelity"], roles(second)) == ("altered", ["assistant"])
    assert first["messages"][-1]["content"] == [{"type": "text", "text": "18 C, clear in Paris"}]
    assert SECRET not in json.dumps(document)


@pytest.mark.parametrize("with_prompts", [True, False])
def test_a_failed_tool_is_an_error_that_the_run_gets_over(with_prompts):
    batch = native("tool_call") if with_prompts else without(native("tool_call"), "request_async")
    replace_everywhere(batch, '"status": "OK"', '"status": "Failed"')
    data = documents(batch)[0]["data"]

    assert (data["turns"][0]["messages"][-1]["is_error"], data["metadata"]["status"]) == (True, "completed")


def test_a_run_that_failed_before_any_step_is_recorded():
    batch = native("llm_500")
    batch.spans = [span for span in batch.spans if "parameter.step_id" not in span.attributes]
    [document] = documents(batch)

    assert (document["task"], document["data"]["metadata"]["status"]) == ("Hello [s:fail]", "failed")
    assert document["agent_id"] == documents(native("llm_500"))[0]["agent_id"]


def test_a_run_whose_end_is_missing_is_incomplete():
    [document] = documents(without(native("tool_call"), "update_run_by_id_async"))

    assert (document["data"]["metadata"]["status"], document["data"]["metadata"]["gaps"]) == ("incomplete", ["no_root"])


def test_other_requests_are_ordinary_traces():
    batch = native("tool_call")
    batch.spans = [span for span in batch.spans if span.name.startswith(("POST", "AgentManager", "UserManager"))]
    observations = pipeline.observe(batch)

    assert {type(item) for item in observations} == {Link}
    assert not any(map(is_relevant, observations))


def test_any_part_of_the_spans_assembles():
    dice = random.Random(5)
    for scenario in SCENARIOS:
        spans = native(scenario).spans
        run_ids = {run["run_id"] for run in truth_of(scenario)["as_stored_by_server"]}
        for share in (0.3, 0.6, 0.9):
            found = documents(Batch(spans=dice.sample(spans, int(len(spans) * share))))
            assert {document["data"]["run_id"] for document in found} <= run_ids


def test_no_secret_reaches_the_database_or_the_log(store, caplog):
    caplog.set_level(logging.DEBUG)
    batch = Batch(spans=[*native("custom_search_tool").spans, *native("llm_500").spans])
    names = "secrets agent_create request sandbox_env_vars llm_config target_tool error_message error_traceback new"
    for index, span in enumerate(batch.spans):
        span.attributes |= {f"parameter.{name}": repr({"key": SECRET}) for name in names.split()}
        span.attributes |= dict.fromkeys(["http.request.body.secrets", "http.url", "db.statement"], SECRET)
        span.resource = span.resource | {"host.name": SECRET}
        span.events = [Event(event.name, event.time_ns, {"agent_state": SECRET}) for event in span.events]
        span.events.append(Event("exception", span.end_ns, {"exception.message": SECRET}))
        span.failed, span.status_message = True, f"IntegrityError: ({SECRET})"
        if update := span.attributes.get("parameter.update"):
            span.attributes["parameter.update"] = update.replace("scripted failure", SECRET)
        if not index % 2 and span.name.startswith("redis"):
            span.scope = "opentelemetry.instrumentation.sqlalchemy"
    store.assembler.stage(store.organization_id, pipeline.observe(batch))
    assert store.assembler.drain(60)

    with store.database.autocommit() as connection:
        staged = b"".join(
            zstandard.decompress(body) for (body,) in connection.execute("SELECT body FROM otel_traj.staged")
        )
    assert b"I found one earlier run." in staged
    assert len(store.all()) == 2
    assert SECRET not in staged.decode() + json.dumps(store.all()) + caplog.text
