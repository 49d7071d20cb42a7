import asyncio
import inspect
import json

import pytest
from opentelemetry import trace

import otel_traj
from otel_traj.dialects import names
from otel_traj.document import trajectory_id
from support.llm_openai import reply, tool_call

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@otel_traj.tool
def weather(city: str, unit: str = "C") -> dict:
    """The weather in a city."""
    return {"city": city, "degrees": 14}


def test_a_run_holds_its_calls_tools_and_sub_agents(llm, openai_client, captured):
    llm.script(reply("Hello"))
    labels = {"group": "g", "conversation_id": "c", "user_id": 7, "tags": ["t"], "attributes": {"k": 1}}
    with otel_traj.run(agent_id="support", task="Help", **labels) as run:
        weather("Paris")
        with otel_traj.run(agent_id="helper") as nested:
            openai_client.chat.completions.create(**ASK)
    tool, chat, helper, root = captured.spans
    run_id = root.attributes[names.RUN_ID]
    assert dict(root.attributes) == {
        names.SEQUENCE: 4,
        names.OPERATION: "invoke_agent",
        names.AGENT_ID: "support",
        names.AGENT_NAME: "support",
        names.TASK: "Help",
        names.GROUP: "g",
        names.CONVERSATION_ID: "c",
        names.USER_ID: "7",
        names.TAGS: ("t",),
        names.ATTRIBUTES: '{"k": 1}',
        names.RUN_ID: run_id,
    }
    assert run.trajectory_id == nested.trajectory_id == trajectory_id(run_id)
    assert {span.attributes[names.RUN_ID] for span in captured.spans} == {run_id}
    assert helper.attributes[names.RUN_NESTED] is True
    assert [span.parent for span in captured.spans] == [root.context, helper.context, root.context, None]
    assert tool.attributes[names.TOOL_ARGUMENTS] == '{"city": "Paris"}'
    assert chat.name == "chat m"


def test_joined_spans_nest_with_the_applications(captured):
    tracer = captured.provider.get_tracer("app")
    with tracer.start_as_current_span("request") as request:
        with otel_traj.run():
            tracer.start_span("query").end()
        assert trace.get_current_span() is request
    assert captured.only("invoke_agent").parent == request.get_span_context()
    assert captured.only("query").parent == captured.only("invoke_agent").context


def test_a_decorator_makes_a_fresh_run_of_each_call(llm, async_openai_client, captured):
    llm.default = reply("Hello")

    @otel_traj.run(agent_id="a")
    async def rollout():
        await async_openai_client.chat.completions.create(**ASK)

    async def main():
        async with async_openai_client:
            await asyncio.gather(*[rollout() for _ in range(50)])

    asyncio.run(main())
    runs = {span.attributes[names.RUN_ID]: span.context for span in captured.named("invoke_agent")}
    assert len(runs) == 50
    assert {span.attributes[names.RUN_ID]: span.parent for span in captured.named("chat")} == runs


@pytest.mark.parametrize(
    ("raised", "error_type", "cancelled"),
    [
        (ValueError("Bad."), "ValueError", None),
        (SystemExit(2), "SystemExit", None),
        (SystemExit(0), None, None),
        (KeyboardInterrupt(), None, True),
        (asyncio.CancelledError(), None, True),
    ],
)
def test_how_a_run_and_a_tool_end(captured, raised, error_type, cancelled):
    @otel_traj.run()
    @otel_traj.tool
    def work():
        raise raised

    with pytest.raises(type(raised)) as caught:
        work()
    assert caught.value is raised
    assert [
        (span.attributes.get(names.ERROR_TYPE), span.attributes.get(names.CANCELLED)) for span in captured.spans
    ] == [(error_type, cancelled)] * 2


def test_rewards_and_metrics_inside_and_after(captured, caplog):
    with otel_traj.run() as run:
        run.metric("cost", 2)
        assert len(captured.spans) == 1
    run.reward(0.5)
    run.reward(float("nan"))
    run.metric("cost", None)
    metric, root, reward = captured.spans
    run_id = root.attributes[names.RUN_ID]
    assert dict(metric.attributes) == {"otel_traj.metric.cost": 2.0, names.RUN_ID: run_id}
    assert dict(reward.attributes) == {names.REWARD: 0.5, names.RUN_ID: run_id}
    assert (metric.parent, reward.parent) == (root.context, None)
    assert caplog.text.count("Give a finite number") == 2


def test_without_instrument_nothing_happens(strict_capture):
    with otel_traj.run(task="t") as run:
        assert weather("Paris")["degrees"] == 14
    run.reward(1)
    assert run.trajectory_id.startswith("trajectory-")
    assert otel_traj.flush()


def test_a_tool_keeps_its_signature():
    assert str(inspect.signature(weather)) == "(city: str, unit: str = 'C') -> dict"
    assert (weather.__name__, weather.__doc__) == ("weather", "The weather in a city.")


def test_a_tool_finds_its_call_by_arguments(llm, openai_client, captured):
    cities = {"a": "Paris", "b": "Rome", "c": "Rome"}
    llm.script(reply(tool_calls=[tool_call(i, "weather", json.dumps({"city": city})) for i, city in cities.items()]))
    openai_client.chat.completions.create(**ASK)
    for city in ("Rome", "Rome", "Rome", "Oslo", "Paris"):
        weather(city)
    tools = captured.named("execute_tool weather")
    assert [span.attributes.get(names.TOOL_CALL_ID) for span in tools] == ["b", "c", None, None, "a"]
    assert tools[0].attributes[names.TOOL_RESULT] == '{"city": "Rome", "degrees": 14}'


def test_an_async_tool_finds_a_call_made_in_another_task(llm, async_openai_client, captured):
    llm.script(reply(tool_calls=[tool_call("a", "look_up", '{"key": 1}')]))

    class Index:
        @otel_traj.tool(name="look_up")
        async def find(self, key):
            return "found"

    async def main():
        async with async_openai_client as client, otel_traj.run():
            await asyncio.create_task(client.chat.completions.create(**ASK))
            return await Index().find(1)

    assert asyncio.run(main()) == "found"
    attributes = captured.only("execute_tool look_up").attributes
    assert (attributes[names.TOOL_CALL_ID], attributes[names.TOOL_ARGUMENTS]) == ("a", '{"key": 1}')


def test_a_tool_may_take_and_return_anything(captured):
    cycle = []
    cycle.append(cycle)
    assert otel_traj.tool(lambda value: value)(cycle) is cycle
    assert captured.only().attributes[names.TOOL_RESULT] == "<list>"
