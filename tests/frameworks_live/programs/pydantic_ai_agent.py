"""A support agent on Pydantic AI. The argument names the function to run."""

import asyncio
import sys

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, RunContext, Tool, UsageLimits

TASK = "Where is order A1?"
MODEL = "openai-chat:gpt-4o"


class Order(BaseModel):
    status: str


def lookup(order: str) -> str:
    if order == "broken":
        raise ConnectionError("The database is down.")
    if order != "A1":
        raise ModelRetry("No such order.")
    return "lost"


async def ask_courier(context: RunContext, question: str) -> str:
    return (await courier.run(question, usage=context.usage)).output


# Pydantic AI names each agent after its variable, which it finds in its caller's frame.
support = Agent(MODEL, instructions="Help customers.", tools=[lookup, ask_courier])
courier = Agent(MODEL, instructions="Track parcels.")


async def run():
    return (await support.run(TASK)).output


def run_sync():
    return support.run_sync(TASK).output


async def run_stream():
    async with support.run_stream(TASK) as result:
        return "".join([piece async for piece in result.stream_text(delta=True)])


def run_stream_sync():
    with support.run_stream_sync(TASK) as result:
        return "".join(result.stream_text(delta=True))


async def run_stream_events():
    async with support.run_stream_events(TASK) as events:
        return [event async for event in events][-1].result.output


async def iterate():
    async with support.iter(TASK) as nodes:
        async for _ in nodes:
            pass
    return nodes.result.output


async def abandon():
    async with support.iter(TASK) as nodes:
        async for node in nodes:
            if Agent.is_call_tools_node(node):
                break


def structured():
    return support.run_sync(TASK, output_type=Order).output.status


def limited():
    support.run_sync(TASK, usage_limits=UsageLimits(request_limit=1))


def approval():
    agent = Agent(MODEL, tools=[Tool(lookup, requires_approval=True)], output_type=[str, DeferredToolRequests])
    paused = agent.run_sync(TASK)
    approved = paused.output.build_results(approve_all=True)
    return agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=approved).output


def chat():
    support.run_sync(["And order B2?"], message_history=support.run_sync(TASK).all_messages())


async def side_by_side():
    await asyncio.gather(support.run(TASK), support.run(TASK))


def in_own_run():
    import otel_traj

    with otel_traj.run(agent_id="desk", task="Ticket 7"):
        return run_sync()


if __name__ == "__main__":
    answer = globals()[sys.argv[1]]()
    print(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)
