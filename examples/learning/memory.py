"""The agent's memory: a scratch otel-traj service, filled by its captured runs and read through the recall route."""

import os
import random
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agent import Agent
from helpdesk import ACTIONS, Task, action_in

import otel_traj

AGENT_ID = "helpdesk"
MAX_TRIES = 8

_TIMEOUT_S = 300


@contextmanager
def scratch_service(folder: Path) -> Iterator[str]:
    """Its URL. The user's own settings are withheld, so that it touches no other database and calls no judge."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OTEL_TRAJ_") or name == "OTEL_TRAJ_EMBEDDING_MODEL_DIR"
    }
    program = Path(sysconfig.get_path("scripts")) / "otel-traj"
    command = [str(program), "serve", "--port", "0", "--grpc-port", "0", "--data-dir", str(folder)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as service:
        try:
            if not (service.stdout and (greeting := service.stdout.readline())):
                sys.exit("The scratch service did not start. The line above says why.")
            yield greeting.split()[-1]
        finally:
            service.terminate()


def train(agent: Agent, tasks: list[Task], url: str, client: otel_traj.Client) -> list[dict[str, Any]]:
    """Each try is a run with its reward, and is not offered what was refused.

    Returns every stored run, once search can find them.
    """
    earlier = list(client.iterate())
    made = len(earlier)
    otel_traj.instrument(endpoint=url, capture_content=True)
    try:
        for task in tasks:
            rewards = [record["reward"] for record in earlier if task_id(record) == task.id]
            replies: list[str] = []
            while 1 not in rewards and len(rewards) < MAX_TRIES:
                menu = [action for action in ACTIONS if action not in map(action_in, replies)]
                with otel_traj.run(agent_id=AGENT_ID, task=task.text, group=task.id) as run:
                    replies += agent.work(task, menu=menu, temperature=0.7)
                    rewards.append(int(task.accepts(replies[-1])))
                    run.reward(rewards[-1])
                made += 1
            if replies:
                print(f"{task.id}: {'solved' if 1 in rewards else 'unsolved'} after {len(rewards)}", file=sys.stderr)
    finally:
        otel_traj.uninstrument()

    def is_ready() -> bool:
        states = [record["processing"]["state"] for record in client.iterate(include_data=False)]
        return len(states) >= made and set(states) == {"done"}

    _wait_until(is_ready, "The runs were not stored and embedded. Is capture switched off, or the model out of reach?")
    return list(client.iterate())


def recall(client: otel_traj.Client, task: Task, successes: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    """The `text` and `ids` that each condition is shown for `task`."""
    found = client.recall(task.text, limit=1, min_score=1, agent_id=AGENT_ID)
    nothing = {"text": "", "ids": []}
    if not found["ids"]:
        # The control gets nothing either: only the choice of run may differ between the two.
        return {"none": nothing, "random": nothing, "search": nothing}
    chosen = random.Random(f"{task.id} {seed}").choice(sorted(successes, key=task_id))
    # A group holds one success, so the same route renders exactly the chosen run.
    drawn = client.recall(chosen["task"], limit=1, min_score=1, group=task_id(chosen))
    return {"none": nothing, "random": drawn, "search": found}


def task_id(record: dict[str, Any]) -> str:
    return str(record["data"]["metadata"]["group"])


def _wait_until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(complaint)
        time.sleep(0.2)
