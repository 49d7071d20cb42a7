import asyncio
import contextlib
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

import otel_traj
from otel_traj.capture.runs import inference, pending
from otel_traj.dialects import names
from support.agent_loop import Conversation, calling, documents, outline, two_tools_then_done
from support.llm import json_answer
from support.llm_openai import error, reply, streamed, tool_call
from support.waiting import wait_for

BROKE_OFF = ("incomplete", ["no_final_reply", "no_tool_result"], [("main", ["Go.", ""], [])])
with_and_without_run = pytest.mark.parametrize("block", [otel_traj.run, contextlib.nullcontext])
with_and_without_tool = pytest.mark.parametrize("decorated", [False, True], ids=["inferred", "decorated"])


def looking(result, decorated):
    return otel_traj.tool(lambda: result, name="look") if decorated else lambda: result


def rollout(result="seen", decorated=False):
    ran = [not decorated]
    return "completed", [], [("main", ["Go.", "", result], ran), ("main", ["", result], ran), ("main", ["Done."], [])]


def outlines(captured):
    return [outline(data) for data in documents(captured)]


@with_and_without_run
@with_and_without_tool
def test_a_loop_is_one_run_with_a_span_for_each_tool(llm, openai_client, captured, block, decorated):
    llm.default = two_tools_then_done("c")
    for _ in range(2):
        with block():
            Conversation().finish(openai_client, looking("seen", decorated))
    assert outlines(captured) == [rollout("seen", decorated)] * 2
    *children, root = captured.spans[:6]
    assert [span.name for span in children] == ["chat m", "execute_tool look"] * 2 + ["chat m"]
    for span in children:
        assert span.parent == root.context
        assert span.attributes[names.RUN_ID] == root.attributes[names.RUN_ID]
        assert span.attributes.get(names.RUN_INFERRED, False) is (block is not otel_traj.run)
    times = [time for span in children for time in (span.start_time, span.end_time)]
    assert [root.start_time, *times, root.end_time] == sorted([root.start_time, *times, root.end_time])


@pytest.mark.slow
@with_and_without_run
@with_and_without_tool
@pytest.mark.parametrize("call_id", ["c", None])
@pytest.mark.parametrize("side_by_side", ["tasks", "threads"])
def test_fifty_identical_rollouts(
    llm, openai_client, async_openai_client, captured, block, decorated, call_id, side_by_side
):
    llm.default = two_tools_then_done(call_id)

    def in_thread(number, together):
        conversation = Conversation()
        with block():
            while conversation.step(openai_client, looking(f"{number:02}", decorated)):
                together.wait()

    async def in_task(number, together):
        conversation = Conversation()
        with block():
            while calls := conversation.hear(await conversation.ask(async_openai_client)):
                await together.wait()
                conversation.answer(calls[0], looking(f"{number:02}", decorated)())

    async def main():
        async with async_openai_client:
            together = asyncio.Barrier(50)
            await asyncio.gather(*[in_task(number, together) for number in range(50)])

    if side_by_side == "tasks":
        asyncio.run(main())
    else:
        with ThreadPoolExecutor(50) as pool:
            list(pool.map(in_thread, range(50), [threading.Barrier(50, timeout=60)] * 50))
    assert sorted(outlines(captured)) == [rollout(f"{number:02}", decorated) for number in range(50)]
    assert (len(captured.named("invoke_agent")), len(captured.named("execute_tool"))) == (50, 100)


@pytest.mark.parametrize("call_id", ["c", None])
def test_each_step_in_a_context_of_its_own(llm, openai_client, captured, call_id):
    llm.default = two_tools_then_done(call_id)
    conversations = dict(enumerate(Conversation() for _ in range(3)))
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        for number in order:
            contextvars.Context().run(conversations[number].step, openai_client, looking(str(number), False))
    assert sorted(outlines(captured)) == [rollout(str(number)) for number in range(3)]


def test_with_content_off_steps_tokens_and_tool_names_survive(llm, openai_client, captured):
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False)
    llm.script(calling("a", "look", '{"for": "secret"}'), calling("b", "fetch"), reply("secret"))
    Conversation("secret").finish(openai_client, lambda: "secret")
    (data,) = documents(captured)
    assert (data.metadata.status, data.metadata.step_count, data.metadata.total_tokens) == ("completed", 3, 54)
    assert [[ran.name for ran in turn.tool_runs] for turn in data.turns] == [["look"], ["fetch"], []]
    assert not [span for span in captured.spans if "secret" in span.to_json()]


def test_a_previous_response_id_continues_the_run(llm, captured):
    def response(number, item):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return json_answer(
            {"id": f"r{number}", "object": "response", "status": "completed", "output": [item], "usage": usage}
        )

    llm.script(
        response(1, {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}),
        response(2, {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}),
    )
    result = {"type": "function_call_output", "call_id": "c", "output": "seen"}
    for body in ({"input": "Go."}, {"input": [result], "previous_response_id": "r1"}):
        contextvars.Context().run(httpx.post, f"{llm.url}/v1/responses", json={"model": "m", **body})
    assert outlines(captured) == [("completed", [], [("main", ["Go.", "", "seen"], [True]), ("main", ["Done."], [])])]


def test_a_bare_clients_retry_stays_in_the_run(llm, captured):
    llm.script(error(503, "Busy."), reply("Done."))
    for _ in range(2):
        httpx.post(f"{llm.url}/v1/chat/completions", json={"model": "m", "messages": Conversation().messages})
    (data,) = documents(captured)
    assert (data.metadata.status, [turn.attempts for turn in data.turns]) == ("completed", [2])


def test_an_sdks_retries_stay_in_the_run(llm, openai_client, captured):
    llm.script(
        error(500, "Boom."), calling("a"), error(429, "Slow."), error(503, "Busy."), calling("b"), reply("Done.")
    )
    Conversation().finish(openai_client.with_options(max_retries=2))
    (data,) = documents(captured)
    assert (outline(data), [turn.attempts for turn in data.turns]) == (rollout(), [2, 3, 1])
    assert captured.only("invoke_agent").status.is_ok
    assert len(captured.named("execute_tool")) == 2


@pytest.mark.parametrize("status", [400, 500])
def test_a_failed_call_ends_the_run(llm, openai_client, captured, status):
    llm.script(calling("a"), error(status, "No."), reply("Done."))
    with pytest.raises(openai.APIStatusError):
        Conversation().finish(openai_client)
    Conversation().finish(openai_client)
    assert [(data.metadata.status, len(data.turns)) for data in documents(captured)] == [
        ("failed", 2),
        ("completed", 1),
    ]
    root = captured.named("invoke_agent")[0]
    assert (root.attributes[names.ERROR_TYPE], root.end_time) == (str(status), captured.named("chat")[1].end_time)


@pytest.mark.parametrize("cause", ["exit", "idleness", "too many"])
def test_an_abandoned_run_ends_when_it_was_last_seen(llm, openai_client, captured, monkeypatch, cause):
    llm.default = calling("a")
    if cause == "idleness":
        monkeypatch.setattr(inference, "IDLE_S", 0)
        monkeypatch.setattr(inference, "SWEEP_EVERY_S", 0.01)
    Conversation().ask(openai_client)
    if cause == "exit":
        otel_traj.uninstrument()
    elif cause == "too many":
        monkeypatch.setattr(pending, "WAITING_LIMIT", 1)
        Conversation().ask(openai_client)
    (root,) = wait_for(lambda: captured.named("invoke_agent"))
    assert root.end_time == captured.named("chat")[0].end_time
    assert outlines(captured)[0] == BROKE_OFF


def test_on_our_own_provider_an_open_run_is_sent_at_exit(llm, openai_client, otlp_sink, strict_capture):
    otel_traj.instrument(endpoint=otlp_sink.url)
    llm.default, conversation = two_tools_then_done("c"), Conversation()
    conversation.step(openai_client)
    conversation.step(openai_client, looking("seen", True))
    otel_traj.uninstrument()
    *children, root = otlp_sink.spans
    assert [(span.name, span.parent_span_id) for span in children] == [
        (name, root.span_id) for name in ["chat m", "execute_tool look"] * 2
    ]
    assert root.end_time_unix_nano >= children[-1].end_time_unix_nano


def test_no_thread_or_patch_outlives_capture(llm, openai_client, captured):
    llm.script(calling("a"))
    Conversation().ask(openai_client)
    otel_traj.uninstrument()
    with otel_traj.run():
        assert not hasattr(threading.Thread.start, "__wrapped__")
    wait_for(lambda: "otel-traj-idle-runs" not in [thread.name for thread in threading.enumerate()])


@with_and_without_run
@pytest.mark.parametrize("inner_block", [otel_traj.run, contextlib.nullcontext])
def test_a_loop_inside_a_tool_is_a_sub_agent(llm, openai_client, captured, block, inner_block):
    llm.script(calling("c", "delegate"), calling("c"), reply("Found."), reply("Done."))

    @otel_traj.tool
    def delegate():
        with inner_block():
            return Conversation("Find.").finish(openai_client)

    with block():
        Conversation().finish(openai_client, delegate)
    (data,) = documents(captured)
    assert outline(data)[2] == [
        ("main", ["Go.", "", "Found."], [False]),
        ("sub-1", ["Find.", "", "seen"], [True]),
        ("sub-1", ["Found."], []),
        ("main", ["Done."], []),
    ]
    assert (data.metadata.status, data.turns[1].parent_tool_call_id) == ("completed", "c")


def test_a_tool_that_cannot_tell_its_call_is_not_doubled(llm, openai_client, captured):
    llm.script(reply(tool_calls=[tool_call(key, "look", f'{{"at": "{key}"}}') for key in "ab"]), reply("Done."))
    Conversation().finish(openai_client, looking("seen", True))
    assert [names.TOOL_INFERRED in span.attributes for span in captured.named("execute_tool")] == [False, False]
    assert [ran.inferred for ran in documents(captured)[0].turns[0].tool_runs] == [False, False]


@with_and_without_tool
def test_an_agent_that_stops_reading_at_the_finish_reason(llm, openai_client, captured, decorated):
    call = tool_call("c", "look", "{}")
    answer = streamed(tool_calls=[call])
    answer.chunks.insert(-1, llm.gate())
    llm.script(answer, reply("Done."))
    conversation = Conversation()
    with conversation.ask(openai_client, stream=True) as stream:
        while not next(stream).choices[0].finish_reason:
            pass
        result = {"role": "tool", "tool_call_id": "c", "content": looking("seen", decorated)()}
        conversation.messages += [{"role": "assistant", "tool_calls": [call]}, result]
        conversation.finish(openai_client)
    ((status, _, turns),) = outlines(captured)
    assert (status, turns) == ("completed", [("main", ["Go.", "", "seen"], [not decorated]), ("main", ["Done."], [])])


def test_calls_stay_under_the_applications_spans(llm, openai_client, captured):
    llm.default = two_tools_then_done("c")
    tracer, conversation = captured.provider.get_tracer("app"), Conversation()
    for _ in range(3):
        with tracer.start_as_current_span("request"):
            conversation.step(openai_client)
    requests = captured.named("request")
    assert [span.parent for span in requests] == [None] * 3
    assert [span.parent for span in captured.named("chat")] == [span.context for span in requests]
    assert outlines(captured) == [rollout()]


def test_another_instrumentations_agent_span_outranks_inferred_runs(llm, openai_client, captured):
    llm.default = two_tools_then_done("c")
    agent = {names.OPERATION: "invoke_agent", names.AGENT_NAME: "theirs"}
    with captured.provider.get_tracer("app").start_as_current_span("agent", attributes=agent):
        for question in ("One.", "Two."):
            Conversation(question).finish(openai_client)
    (data,) = documents(captured)
    assert [(turn.agent, turn.thread, len(turn.tool_runs)) for turn in data.turns] == [
        ("theirs", "main", tools) for tools in (1, 1, 0, 1, 1, 0)
    ]
