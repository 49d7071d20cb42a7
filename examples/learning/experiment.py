"""Does an agent do better with what it learnt from its own runs? README.md has the method and a result."""

import csv
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import httpx
import memory
from agent import Agent
from game import Game, Task, draw_tasks
from model import LlamaCpp
from report import ARMS, COLUMNS, read_rows, report

import otel_traj

# Cut to as many tokens as the playbook has.
FILLER = (
    "The river rises in the northern hills and reaches the sea after some two hundred miles. Its upper valley is "
    "narrow and wooded, while the lower one is wide and mostly farmland. Rain falls in every month, and the water is "
    "highest in early spring. The first bridge was built of stone in the twelfth century. A canal joined the river "
    "to the coast much later, and carried grain and timber until the railway came. Herons and otters live along its "
    "banks, and salmon return each autumn. "
)


@click.command()
@click.option("--url", default="http://127.0.0.1:8080", show_default=True, help="Of llama-server.")
@click.option(
    "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="Name it again to resume."
)
@click.option("--split", type=click.Choice(["final", "pilot"]), default="final", help="Try changes on pilot.")
@click.option("--arm", "arms", type=click.Choice(list(ARMS)), multiple=True, default=list(ARMS), help="Only this one.")
def main(url: str, output: Path, split: str, arms: Sequence[str]) -> None:
    """Record an agent's runs, learn from them, and play unseen tasks with each kind of memory."""
    output.mkdir(parents=True, exist_ok=True)
    agent = Agent(Game(), LlamaCpp(url))
    tasks = draw_tasks(agent.game)
    try:
        if not (path := output / f"{split}.json").exists():
            with memory.scratch_service(output / "service") as service:
                shown = prepare(agent, tasks["training"], tasks[split], service)
            path.write_text(json.dumps(shown, indent=1) + "\n")
        evaluate(agent, tasks[split], json.loads(path.read_text()), arms, results := output / f"{split}.csv")
    except (httpx.HTTPError, otel_traj.Error) as error:
        raise click.ClickException(f"{error}. Check that llama-server is at {url}, and run this again.") from error
    click.echo(report(read_rows(results)))


def prepare(agent: Agent, training: list[Task], tasks: list[Task], service: str) -> dict[str, Any]:
    """All that any arm will be shown. The service then stops, so evaluation cannot add to memory."""
    with otel_traj.Client(service) as client:
        trainee = Agent(agent.game, LlamaCpp(agent.model.url, one_turn=True), temperature=0.7)
        memory.train(trainee, sorted(training, key=lambda task: task.room), service, client)
        playbook = memory.learn(client)
        found = {task.id: memory.recall(client, task) for task in tasks}
    texts = sorted(set(found.values()))
    return {
        "playbook": playbook,
        "filler": agent.model.text(agent.model.tokens(FILLER * 10)[: len(agent.model.tokens(playbook))]),
        "recalled": texts,
        "tasks": {task: texts.index(text) for task, text in found.items()},
    }


def evaluate(agent: Agent, tasks: list[Task], shown: dict[str, Any], arms: Sequence[str], path: Path) -> None:
    """Adds a row to `path` for each task and arm that has none."""

    def text(task: Task, arm: str) -> str:
        return shown["recalled"][shown["tasks"][task.id]] if arm == "recall" else shown.get(arm, "")

    done = {(row["task"], row["arm"]) for row in read_rows(path)}
    waiting = [(task, arm) for task in tasks for arm in arms if (task.id, arm) not in done]
    # Prompts that begin alike follow one another, for the server's prompt cache.
    waiting.sort(key=lambda game: (game[1] == "recall", text(*game), game[0].room))
    with path.open("a", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(COLUMNS)
        for count, (task, arm) in enumerate(waiting, 1):
            won, commands = agent.play(task, text(task, arm))
            writer.writerow([task.id, task.room, arm, int(won), "; ".join(commands)])
            print(f"Played {count} of {len(waiting)}", file=sys.stderr)


if __name__ == "__main__":
    main()
