import asyncio
import sys

from google.adk import Workflow
from google.adk.agents import Agent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai import types


def lookup(order: str) -> str:
    """Look up an order."""
    if order != "A1":
        raise KeyError(order)
    return "In Oslo"


def explain(tool, args, tool_context, error):
    return {"outcome": "No such order."}


def agent(name, **options):
    options = {"tools": [lookup], "on_tool_error_callback": explain, **options}
    return Agent(name=name, model="gemini-2.5-flash", instruction=f"You are the {name}.", **options)


AGENTS = {
    "plain": lambda: agent("support"),
    "unguarded": lambda: agent("support", on_tool_error_callback=None),
    "confirm": lambda: agent("support", tools=[FunctionTool(lookup, require_confirmation=True)]),
    "transfer": lambda: agent("support", sub_agents=[agent("tracker")]),
    "tool": lambda: agent("support", tools=[AgentTool(agent("tracker"))]),
    "task": lambda: agent("support", sub_agents=[agent("tracker", mode="task")]),
    "sequence": lambda: SequentialAgent(name="desk", sub_agents=[agent("tracker"), agent("writer")]),
    "workflow": lambda: Workflow(name="desk", edges=[("START", agent("tracker"), agent("writer"))]),
    "parallel": lambda: ParallelAgent(name="desk", sub_agents=[agent("tracker"), agent("writer")]),
}
CONFIGS = {"streamed": RunConfig(streaming_mode=StreamingMode.SSE), "limit": RunConfig(max_llm_calls=1)}

kind, way = sys.argv[1:]
runner = InMemoryRunner(AGENTS[kind]())
asyncio.run(runner.session_service.create_session(app_name=runner.app_name, user_id="ann", session_id="chat-1"))
message = types.Content(role="user", parts=[types.Part(text="Where is order A1?")])
arguments = {"user_id": "ann", "session_id": "chat-1", "new_message": message, "run_config": CONFIGS.get(way)}


def has_enough(event):
    return (way.endswith("until_final") and event.is_final_response()) or way == "first_event"


async def main():
    async for event in runner.run_async(**arguments):
        if has_enough(event):
            break


if way.startswith("sync"):
    for event in runner.run(**arguments):
        if has_enough(event):
            break
else:
    asyncio.run(main())
