import asyncio
import os
import sys
from pathlib import Path

import cloudpickle
import dspy

case, *options = sys.argv[1:]
lm = dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"], cache="cache" in options, num_retries=1)
dspy.configure(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling="text" not in options))
QUESTION = "Where is order A1?"


def lookup(order: str) -> str:
    """Look up an order."""
    if order != "A1":
        raise KeyError(order)
    return "In Oslo"


class Tracker(dspy.Signature):
    question: str = dspy.InputField()
    answer: str = dspy.OutputField()


def ask_tracker(question: str) -> str:
    """Ask a colleague."""
    return dspy.ReAct(Tracker, tools=[lookup])(question=question).answer


class Support(dspy.Module):
    def __init__(self):
        self.triage = dspy.Predict("question -> answer")
        self.tracker = dspy.ReAct(Tracker, tools=[lookup])
        self.write = dspy.Predict("facts -> answer")

    def forward(self, question, language):
        self.triage(question=question)
        return self.write(facts=self.tracker(question=question).answer)


async def stream(program):
    async for _ in dspy.streamify(program)(question=QUESTION):
        pass


async def give_up(program):
    asking = asyncio.create_task(program.acall(question=QUESTION))
    while not Path("asked").exists():
        await asyncio.sleep(0.01)
    asking.cancel()
    await asyncio.wait([asking])


agent = cloudpickle.loads(cloudpickle.dumps(dspy.Predict("question -> answer")))
if case == "sync":
    dspy.ReAct("question -> answer", tools=[lookup])(question=QUESTION)
elif case == "async":
    asyncio.run(dspy.ReAct("question -> answer", tools=[lookup]).acall(question=QUESTION))
elif case == "streamed":
    asyncio.run(stream(dspy.ReAct("question -> answer", tools=[lookup])))
elif case == "limit":
    dspy.ReAct("question -> answer", tools=[lookup], max_iters=1)(question=QUESTION)
elif case == "tool":
    dspy.ReAct("question -> answer", tools=[ask_tracker])(question=QUESTION)
elif case == "modules":
    Support()(question=QUESTION, language="Danish")
elif case == "twice":
    agent(question=QUESTION)
    agent(question=QUESTION)
elif case == "cancelled":
    asyncio.run(give_up(agent))
elif case == "anthropic":
    with dspy.context(lm=dspy.LM("anthropic/claude-sonnet-4-5", api_base=os.environ["OPENAI_BASE_URL"], cache=False)):
        agent(question=QUESTION)
elif case == "batch":
    agent.batch([dspy.Example(question=f"Where is B{n}?").with_inputs("question") for n in range(4)], num_threads=4)
