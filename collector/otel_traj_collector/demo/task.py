"""A task, and one recorded attempt at it. This is all the otel-traj that an agent's author writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import openai

import otel_traj
from otel_traj_collector.demo.agent import Model, Tool, solve
from otel_traj_collector.demo.model import Script


@dataclass(frozen=True)
class World:
    """Fresh tools for one attempt. `check` takes the agent's answer, and looks at what the tools really did.

    `review` gives a supervisor's comment on the attempt, if there is one.
    """

    tools: Sequence[Tool]
    check: Callable[[str], float]
    review: Callable[[], str | None] = lambda: None


@dataclass(frozen=True, kw_only=True)
class Task:
    """The first of `scripts` solves the task. A real model never sees them."""

    agent_id: str
    instructions: str
    group: str
    request: str
    new_world: Callable[[Model], World]
    scripts: Sequence[Script]
    sub_agent_scripts: Mapping[str, Script] = field(default_factory=dict)
    stream: bool = False
    uses_playbook: bool = False


@dataclass(frozen=True)
class Attempt:
    trajectory_id: str
    reward: float
    error: openai.APIError | None


def attempt(task: Task, model: Model, tags: list[str]) -> Attempt:
    world = task.new_world(model)
    answer, failure = "", None
    try:
        with otel_traj.run(agent_id=task.agent_id, task=task.request, group=task.group, tags=tags) as run:
            rules = otel_traj.playbook() if task.uses_playbook else ""
            answer = solve(
                model, f"{task.instructions}\n\n{rules}".strip(), task.request, world.tools, stream=task.stream
            )
    except openai.APIError as error:
        failure = error
    reward = world.check(answer)
    run.reward(reward)
    if comment := world.review():
        run.feedback("supervisor", comment=comment)
    return Attempt(run.trajectory_id, reward, failure)
