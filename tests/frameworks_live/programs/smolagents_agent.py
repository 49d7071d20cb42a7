import sys

from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

model = OpenAIModel("gpt-4o-mini")
TASK = "Where is A1?"


@tool
def lookup(order: str) -> str:
    """Where an order is.

    Args:
        order: Its number.
    """
    return {"A1": "In Oslo."}[order]


def clerk(kind, **options):
    return kind([lookup], model, name="clerk", description="Finds orders.", verbosity_level=0, **options)


def boss(kind):
    return kind([], model, name="boss", managed_agents=[clerk(kind)], verbosity_level=0)


CASES = {
    "tools": lambda: boss(ToolCallingAgent).run(TASK, additional_args={"shop": "North"}),
    "stream": lambda: list(boss(ToolCallingAgent).run(TASK, stream=True))[-1].output,
    "code": lambda: boss(CodeAgent).run(TASK),
    "limit": lambda: clerk(ToolCallingAgent).run(TASK, max_steps=1),
    "interrupt": lambda: clerk(ToolCallingAgent, step_callbacks=[lambda step, agent: agent.interrupt()]).run(TASK),
}
print(CASES[sys.argv[1]]())
