"""What capture writes, the pipeline reads."""

import contextlib

import openai
import pytest

import otel_traj
from otel_traj.document import Failure, Reasoning, Text, read_data
from otel_traj.pipeline import convert_spans
from otel_traj.providers import openai_chat
from support.llm_openai import error, reply, streamed, tool_call

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def document(captured):
    (trajectory,) = convert_spans(captured.spans)
    return trajectory, read_data(trajectory.data)


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_loop(llm, openai_client, captured, stream):
    call = tool_call("c1", "weather", '{ "city":"Paris"}')
    llm.script(error(500, "Boom."), reply(tool_calls=[call]), reply("Mild.", reasoning_content="Hm."))
    client = openai_client.with_options(max_retries=1)
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Paris?"}]
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters, "strict": True}}]

    @otel_traj.tool
    def weather(city):
        return "14 C"

    def ask():
        list(client.chat.completions.create(model="m", messages=messages, tools=tools, stream=stream))

    with otel_traj.run(agent_id="support", group="g", tags=["t"]) as run:
        ask()
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "c1", "content": weather("Paris")})
        ask()
        run.metric("cost", 2)
    run.reward(1)

    trajectory, data = document(captured)
    assert (trajectory.id, trajectory.agent_id, trajectory.task) == (run.trajectory_id, "support", "Paris?")
    assert (trajectory.reward, trajectory.tags, data.metadata.metrics) == (1.0, ["t"], {"cost": 2.0})
    assert (data.metadata.status, data.metadata.total_tokens, data.metadata.gaps) == ("completed", 36, [])
    assert data.tools == openai_chat.read_tools(tools)
    first, second = data.turns
    assert (first.attempts, first.error, first.stop_reason) == (2, None, "tool_calls")
    assert [message.sent_as or message.role for message in first.messages] == ["developer", "user", "assistant", "tool"]
    assert first.messages[2].tool_calls[0].function.arguments == '{ "city":"Paris"}'
    assert [(ran.tool_call_id, ran.inferred) for ran in first.tool_runs] == [("c1", False)]
    assert [message.content for message in second.messages] == [[Reasoning("Hm."), Text("Mild.")]]


def test_media_and_odd_parts_arrive_as_they_were_read(llm, openai_client, captured):
    llm.script(reply(refusal="No."))
    parts = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 8000}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "scent", "scent": "rose"},
    ]
    messages = [{"role": "user", "content": parts}]
    openai_client.chat.completions.create(model="m", messages=messages)
    asked, answered = document(captured)[1].turns[0].messages
    assert asked.content == openai_chat.read_messages(messages)[0].content
    assert answered.content == [Text("No.", refusal=True)]


def test_a_failed_call_fails_the_run(llm, openai_client, captured):
    llm.script(error(500, "Boom."))
    with otel_traj.run(), contextlib.suppress(openai.InternalServerError):
        openai_client.chat.completions.create(**ASK)
    data = document(captured)[1]
    assert (data.metadata.status, data.turns[0].error) == ("failed", Failure("500", "Boom."))


def test_a_run_cancelled_in_mid_stream_keeps_the_text_so_far(llm, openai_client, captured):
    answer = streamed("Hello")
    answer.chunks.insert(2, llm.gate())
    llm.script(answer)
    create = openai_client.chat.completions.create
    with contextlib.suppress(KeyboardInterrupt), otel_traj.run(), create(**ASK, stream=True) as stream:
        next(stream), next(stream)
        raise KeyboardInterrupt
    data = document(captured)[1]
    (turn,) = data.turns
    assert (data.metadata.status, turn.messages[-1].text, turn.output_tokens) == ("cancelled", "Hell", None)
