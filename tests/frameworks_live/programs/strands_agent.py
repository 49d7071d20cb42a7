import asyncio
import os
import sys

from pydantic import BaseModel
from strands import Agent, ToolContext, tool
from strands.models import BedrockModel
from strands.multiagent import GraphBuilder, Swarm
from strands.session import FileSessionManager

TASK = "Where is order A1?"
case = sys.argv[1]
model = BedrockModel(model_id="amazon.nova-pro-v1:0", endpoint_url=os.environ["MODEL_URL"], streaming=case != "plain")


@tool
def lookup(order: str) -> str:
    """Look up an order."""
    if order != "A1":
        raise KeyError(order)
    return "In Oslo"


@tool(context=True)
def refund(tool_context: ToolContext) -> str:
    """Refund the order."""
    return tool_context.interrupt("approval")


@tool
def cancel(agent) -> str:
    """Give up."""
    agent.cancel()
    return "Cancelled"


@tool
def ask_tracker(question: str) -> str:
    """Ask a colleague."""
    return str(agent("tracker")(question))


class Place(BaseModel):
    city: str


def agent(name, **options):
    return Agent(model, name=name, callback_handler=None, **{"tools": [lookup, refund, cancel], **options})


async def stream():
    async for event in agent("support").stream_async([{"text": TASK}]):
        if "result" in event:
            break


if case in ("sync", "plain"):
    agent("support")(TASK)
elif case == "async":
    asyncio.run(agent("support").invoke_async([{"role": "user", "content": [{"text": TASK}]}]))
elif case == "streamed":
    asyncio.run(stream())
elif case == "structured":
    agent("support")(TASK, structured_output_model=Place)
elif case == "structured_output":
    agent("support").structured_output(Place, TASK)
elif case == "limit":
    agent("support")(TASK, limits={"turns": 1})
elif case == "chat":
    support = agent("support", session_manager=FileSessionManager("chat-1", storage_dir="sessions"))
    support(TASK)
    support("And B2?")
elif case == "ask_tracker":
    agent("support", tools=[ask_tracker])(TASK)
elif case == "tracker":
    agent("support", tools=[agent("tracker").as_tool()])(TASK)
elif case in ("swarm", "swarm_limit"):
    Swarm([agent("support"), agent("tracker")], max_handoffs=1 if case == "swarm_limit" else 9)(TASK)
elif case == "graph":
    builder = GraphBuilder()
    builder.add_edge(builder.add_node(agent("tracker")), builder.add_node(agent("writer")))
    builder.build()(TASK)
