"""A support desk on OpenAI Agents. The argument names the function to run."""

import asyncio
import sys

from agents import Agent, GuardrailFunctionOutput, Runner, SQLiteSession, function_tool, input_guardrail
from agents.mcp import MCPServerStdio

TASK = "Where is order A1?"


@function_tool
def lookup(order: str) -> str:
    if order != "A1":
        raise KeyError(order)
    return "lost"


@function_tool(needs_approval=True)
def refund(order: str) -> str:
    return "refunded"


@input_guardrail(run_in_parallel=False)
async def on_topic(context, agent, message):
    verdict = await Runner.run(Agent(name="checker", instructions="Is this about an order?"), f"Check: {message}")
    return GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output == "no")


courier = Agent(name="courier", instructions="Track parcels.")
orders = Agent(name="orders", instructions="Find orders.", tools=[lookup, refund, courier.as_tool("ask_courier", "")])
triage = Agent(name="triage", instructions="Pass the customer on.", handoffs=[orders])


async def run():
    return (await Runner.run(triage, TASK)).final_output


def run_sync():
    return Runner.run_sync(triage, input=[{"role": "user", "content": TASK}]).final_output


async def run_streamed(agent=triage, **options):
    result = Runner.run_streamed(agent, TASK, **options)
    async for _ in result.stream_events():
        pass
    return result.final_output


def limited():
    Runner.run_sync(orders, TASK, max_turns=1)


async def limited_stream():
    await run_streamed(orders, max_turns=1)


GIVE_UP = {"max_turns": 1, "error_handlers": {"max_turns": lambda _: "I gave up."}}


def handled_limit():
    return Runner.run_sync(orders, TASK, **GIVE_UP).final_output


async def handled_limit_stream():
    return await run_streamed(orders, **GIVE_UP)


def serve_mcp():
    from mcp.server import MCPServer

    server = MCPServer()

    @server.tool()
    def track(order: str) -> str:
        raise KeyError(order)

    server.run()


async def slow_and_remote():
    @function_tool(timeout=0.01)
    async def wait() -> str:
        await asyncio.Event().wait()

    command = {"command": sys.executable, "args": [__file__, "serve_mcp"]}
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        await Runner.run(Agent(name="tracker", tools=[wait], mcp_servers=[server]), TASK)


def chat():
    session = SQLiteSession("chat-1")
    for message in (TASK, "And order B2?"):
        Runner.run_sync(orders, message, session=session)


def guarded():
    return Runner.run_sync(orders.clone(input_guardrails=[on_topic]), TASK).final_output


async def guarded_stream():
    return await run_streamed(orders.clone(input_guardrails=[on_topic]))


def stop_at_tool():
    return Runner.run_sync(orders.clone(tool_use_behavior="stop_on_first_tool"), TASK).final_output


def approval():
    paused = Runner.run_sync(orders, TASK)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    return Runner.run_sync(orders, state).final_output


async def cancel():
    result = Runner.run_streamed(orders, TASK)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            result.cancel()


if __name__ == "__main__":
    answer = globals()[sys.argv[1]]()
    print(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)
