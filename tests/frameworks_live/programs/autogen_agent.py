import asyncio
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient

TASK = "Where is order A1?"
model = OpenAIChatCompletionClient(model="gpt-4o")
streaming_model = OpenAIChatCompletionClient(model="gpt-4o", stream_options={"include_usage": True})


def lookup(order: str) -> str:
    """Look up an order."""
    if order != "A1":
        raise KeyError(order)
    return "In Oslo"


def agent(name, client=model, **options):
    return AssistantAgent(name, client, **{"tools": [lookup], "max_tool_iterations": 3, **options})


async def main(case):
    done = TextMentionTermination("DONE") | MaxMessageTermination(4)
    if case == "run":
        await agent("support").run(task=TASK)
    elif case == "run_stream":
        async for _ in agent("support", streaming_model, model_client_stream=True).run_stream(task=TASK):
            pass
    elif case == "on_messages":
        await agent("support").on_messages([TextMessage(content=TASK, source="user")], CancellationToken())
    elif case == "one_round":
        await agent("support", max_tool_iterations=1).run(task=TASK)
    elif case == "tool":
        await agent("support", tools=[AgentTool(agent("tracker"))]).run(task=TASK)
    elif case == "swarm":
        await Swarm([agent("support", handoffs=["tracker"]), agent("tracker")], termination_condition=done).run(
            task=TASK
        )
    elif case == "round_robin":
        team = RoundRobinGroupChat([agent("writer"), agent("critic")], name="desk", termination_condition=done)
        async for _ in team.run_stream(task=TASK):
            pass
    elif case == "selector":
        members = [agent("writer"), agent("critic")]
        await SelectorGroupChat(members, model, termination_condition=done, allow_repeated_speaker=True).run(task=TASK)
    elif case == "side_by_side":
        await asyncio.gather(*(agent(f"agent_{n}").run(task=f"Where is B{n}?") for n in range(3)))


asyncio.run(main(sys.argv[1]))
