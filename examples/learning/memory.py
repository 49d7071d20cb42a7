"""The agent's memory: a scratch otel-traj service, filled by its runs and read as recall or a playbook."""

import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agent import Agent
from game import Task

import otel_traj

AGENT_ID = "tidier"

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


def train(agent: Agent, tasks: list[Task], url: str, client: otel_traj.Client) -> None:
    """Plays each task once, without memory, as a run with its reward. Returns once search can find the runs."""
    played = {run["task"] for run in client.iterate(include_data=False) if run["reward"] is not None}
    otel_traj.instrument(endpoint=url, capture_content=True)
    try:
        for task in tasks:
            if task.text not in played:
                with otel_traj.run(agent_id=AGENT_ID, task=task.text) as run:
                    won, commands = agent.play(task)
                    run.reward(int(won))
                print(task.id, int(won), "; ".join(commands), file=sys.stderr)
    finally:
        otel_traj.uninstrument()

    def is_ready() -> bool:
        states = [run["processing"]["state"] for run in client.iterate(include_data=False)]
        return len(states) >= len(tasks) and set(states) == {"done"}

    _wait_until(is_ready, "The runs were not stored and embedded. Is capture switched off, or the model out of reach?")


def learn(client: otel_traj.Client) -> str:
    """The text of the first playbook. With no judge, its rules are the learner's plain statements."""
    client.learn(AGENT_ID)
    if not client.playbook(AGENT_ID)["versions"]:
        sys.exit("The training runs bear out no rule, so there is no playbook to test.")
    return client.playbook_text(AGENT_ID, version=1)["text"]


def recall(client: otel_traj.Client, task: Task) -> str:
    return client.recall(task.text, agent_id=AGENT_ID, min_score=1, limit=1)["text"]


def _wait_until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(complaint)
        time.sleep(0.2)
