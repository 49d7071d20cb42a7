import asyncio
import os
import sys

from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, listen, start
from crewai.tools import tool

llm = LLM(model="openai/gpt-4o-mini", base_url=os.environ["OPENAI_BASE_URL"])


@tool("lookup")
def lookup(order: str) -> str:
    """Where an order is."""
    return {"A1": "In Oslo."}[order]


@tool("remember")
def remember(question: str) -> str:
    """Asks the agent that keeps our memory."""
    from letta_client import Letta

    letta = Letta(base_url=os.environ["LETTA_URL"], api_key="scripted")
    return letta.agents.messages.create(os.environ["LETTA_AGENT"], input=question).messages[-1].content


def agent(role, **options):
    return Agent(**{"role": role, "goal": "Help", "backstory": "Works in a shop.", "llm": llm, **options})


def crew(*agents, helpers=(), **options):
    descriptions = ["Where is {order}?", "Write to the customer."]
    tasks = [
        Task(description=description, expected_output="A sentence", agent=each)
        for description, each in zip(descriptions, agents, strict=False)
    ]
    return Crew(agents=[*agents, *helpers], tasks=tasks, **options)


def team(**options):
    boss = agent("Boss", allow_delegation=True)
    return crew(boss, agent("Writer"), helpers=[agent("Clerk", tools=[lookup])], **options)


class Support(Flow):
    @start()
    def find(self):
        return crew(agent("Clerk", tools=[lookup])).kickoff({"order": self.state["order"]}).raw

    @listen(find)
    async def answer(self, found):
        return (await agent("Writer").kickoff(f"Say politely: {found}")).raw


class TextOnly(type(llm)):
    def supports_function_calling(self):
        return False


def streamed():
    output = team(stream=True).kickoff(INPUTS)
    assert list(output)
    return output.result


async def side_by_side():
    crews = {order: crew(agent(f"Clerk {order}")) for order in ("A1", "B2")}
    return await asyncio.gather(*(each.kickoff_async({"order": order}) for order, each in crews.items()))


INPUTS = {"order": "A1"}
CASES = {
    "kickoff": lambda: team().kickoff(INPUTS),
    "akickoff": lambda: asyncio.run(team().akickoff(INPUTS)),
    "stream": streamed,
    "flow": lambda: Support().kickoff(INPUTS),
    "side_by_side": lambda: asyncio.run(side_by_side()),
    "limit": lambda: crew(agent("Clerk", tools=[lookup], max_iter=1), name="desk").kickoff(INPUTS),
    "failure": lambda: crew(agent("Clerk", max_retry_limit=0)).kickoff(INPUTS),
    "text": lambda: crew(agent("Clerk", tools=[lookup], llm=TextOnly(model="gpt-4o-mini"))).kickoff(INPUTS),
    "memory": lambda: crew(agent("Clerk"), memory=True).kickoff(INPUTS),
    "letta": lambda: crew(agent("Clerk", tools=[remember])).kickoff(INPUTS),
}
print(CASES[sys.argv[1]]())
