"""Support agents on LlamaIndex. The argument names the function to run."""

import asyncio
import os
import sys

from llama_index.core.agent.workflow import AgentStream, AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llama_index.llms.openai import OpenAI

TASK = "Where is order A1?"
llm = OpenAI(model="gpt-4o", api_base=os.environ["OPENAI_BASE_URL"])


def lookup(order: str) -> str:
    """Look up an order."""
    if order != "A1":
        raise KeyError(order)
    return "lost"


async def ask_courier(question: str) -> str:
    """Ask the courier."""
    return str(await FunctionAgent(name="courier", llm=llm).run(question))


def orders(kind=FunctionAgent, **options):
    return kind(name="orders", description="Finds orders.", llm=llm, tools=[lookup, ask_courier], **options)


async def function_agent():
    return await orders(streaming=False).run(TASK)


async def streamed():
    handler = orders().run(user_msg=ChatMessage(TASK))
    return "".join([event.delta async for event in handler.stream_events() if isinstance(event, AgentStream)])


async def react():
    return await orders(ReActAgent).run(TASK)


async def handoff():
    triage = FunctionAgent(name="triage", description="Passes on.", llm=llm, can_handoff_to=["orders"])
    return await AgentWorkflow([triage, orders()], root_agent="triage").run(user_msg=TASK)


async def limited():
    await orders().run(TASK, max_iterations=2)


async def stop_early():
    return await orders().run(TASK, max_iterations=1, early_stopping_method="generate")


class Desk(Workflow):
    @step
    async def answer(self, start: StartEvent) -> StopEvent:
        found = await orders().run(start.question)
        return StopEvent((await llm.acomplete(f"Say politely: {found}")).text)


async def own_workflow():
    return await Desk().run(question=TASK)


async def return_direct():
    return await FunctionAgent(llm=llm, tools=[FunctionTool.from_defaults(lookup, return_direct=True)]).run(TASK)


async def cancel():
    handler = orders().run(TASK)
    async for event in handler.stream_events():
        if isinstance(event, AgentStream) and event.delta:
            await handler.cancel_run()


async def side_by_side():
    agent = orders()
    await asyncio.gather(agent.run(TASK), agent.run("Where is order B2?"))


if __name__ == "__main__":
    print(asyncio.run(globals()[sys.argv[1]]()))
