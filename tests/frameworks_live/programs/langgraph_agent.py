import asyncio
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt

model = ChatOpenAI(model="gpt-4o-mini", stream_usage=True)
ASK = {"messages": [{"role": "user", "content": "Where is A1?"}]}
THREAD = {"configurable": {"thread_id": "t1"}}


@tool
def lookup(order: str) -> str:
    """Where an order is."""
    if order != "A1":
        raise ToolException("No such order.")
    return "In Oslo."


lookup.handle_tool_error = True
clerk = create_agent(model, [lookup], name="clerk")


@tool
def ask_clerk(question: str) -> str:
    """Asks the clerk."""
    return clerk.invoke({"messages": [("user", question)]})["messages"][-1].content


@tool
def transfer(runtime: ToolRuntime) -> Command:
    """Hands the customer to the clerk."""
    messages = [*runtime.state["messages"], ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)]
    return Command(goto="clerk", graph=Command.PARENT, update={"messages": messages})


@tool
def refund() -> str:
    """Refunds the order, if a person agrees."""
    return interrupt("Refund?")


boss = create_agent(model, [ask_clerk], name="boss")


def loop(*tools):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.bind_tools(tools).invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools))
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def desk(first, **options):
    graph = StateGraph(MessagesState).add_node("triage", first).add_node("clerk", clerk)
    return graph.add_edge(START, "triage").compile(name="desk", **options)


async def events():
    return [event async for event in boss.astream_events(ASK)]


def resumed(graph, answer):
    assert "__interrupt__" in graph.invoke(ASK, THREAD)
    return graph.invoke(Command(resume=answer), THREAD)


def approved():
    asks = HumanInTheLoopMiddleware({"lookup": True})
    agent = create_agent(model, [lookup], middleware=[asks], checkpointer=InMemorySaver())
    return resumed(agent, {"decisions": [{"type": "approve"}]})


CASES = {
    "invoke": lambda: boss.invoke(ASK),
    "ainvoke": lambda: asyncio.run(boss.ainvoke(ASK)),
    "stream": lambda: list(boss.stream(ASK, stream_mode="messages")),
    "astream_events": lambda: asyncio.run(events()),
    "batch": lambda: clerk.batch([{"messages": order} for order in ("A1", "B2")]),
    "hand_off": lambda: desk(loop(transfer).compile()).invoke(ASK),
    "in_a_subgraph": lambda: resumed(desk(loop(refund).compile(), checkpointer=InMemorySaver()), "Done."),
    "by_middleware": approved,
    "recursion_limit": lambda: loop(lookup).compile().invoke(ASK, {"recursion_limit": 4}),
    "call_limit": lambda: create_agent(model, [lookup], middleware=[ModelCallLimitMiddleware(run_limit=2)]).invoke(ASK),
}
CASES[sys.argv[1]]()
