"""Does an agent do better when it can search its own past runs? README.md has the method and a result."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click
import helpdesk
import memory
import openai
from agent import Agent
from helpdesk import Task, action_in
from report import CONDITIONS, Row, read_rows, report

import otel_traj

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("--base-url", envvar="OPENAI_BASE_URL", required=True, help="Its key, if any, is OPENAI_API_KEY.")
@click.option("--model", required=True)
@click.option("--output", type=_FOLDER, required=True, help="A folder for memory and results. Name it again to resume.")
@click.option("--split", type=click.Choice(["test", "dev"]), default="test", help="Try changes on dev.")
@click.option("--seed", default=1, help="Draws the house rules, the items and the random successes.")
@click.option("--training-tasks", type=click.IntRange(1, 30), default=30)
@click.option("--tasks", type=click.IntRange(1, 100), default=100, help="The most tasks to evaluate.")
@click.option("--max-tokens", type=click.IntRange(1), default=6, help="Of a reply. A reasoning model needs more.")
def main(base_url: str, output: Path, **settings: Any) -> None:
    """Train an agent's memory, then test it with no memory, a random success, and search."""
    _keep_settings(output, settings)
    client = openai.OpenAI(base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY") or "none")
    agent = Agent(client, settings["model"], settings["max_tokens"])
    training = helpdesk.tasks("train", settings["seed"])[: settings["training_tasks"]]
    tasks = helpdesk.tasks(settings["split"], settings["seed"])[: settings["tasks"]]
    try:
        if not (output / "shown.json").exists():
            _prepare(agent, training, tasks, settings["seed"], output)
        rows = _evaluate(agent, tasks, output)
    except (openai.OpenAIError, otel_traj.Error) as error:
        raise click.ClickException(f"{str(error).rstrip('.')}. Mend that and run the same command again.") from error
    click.echo(report(rows))


def _keep_settings(output: Path, settings: dict[str, Any]) -> None:
    output.mkdir(parents=True, exist_ok=True)
    if not (path := output / "settings.json").exists():
        _write(path, json.dumps(settings, sort_keys=True) + "\n")
    elif json.loads(path.read_text()) != settings:
        raise click.ClickException(f"This run began with other settings: see {path}, or give another --output.")


def _prepare(agent: Agent, training: list[Task], tasks: list[Task], seed: int, output: Path) -> None:
    """Every search is made here and the service then stops, so evaluation cannot add to memory."""
    with memory.scratch_service(output / "service") as url, otel_traj.Client(url) as client:
        runs = memory.train(agent, training, url, client)
        if not (successes := [run for run in runs if run["reward"] == 1]):
            raise click.ClickException("No training task was solved. Try a higher --max-tokens, or another model.")
        shown = {task.id: memory.recall(client, task, successes, seed) for task in tasks}
    click.echo(f"Memory holds {len(runs)} runs, of which {len(successes)} succeeded.", err=True)
    labels = {task.id: {"task": task.id, "kind": task.kind, "action": task.action} for task in training}
    sources = {run["id"]: labels[memory.task_id(run)] for run in successes}
    _write(output / "memory.jsonl", "".join(json.dumps(run) + "\n" for run in runs))
    _write(output / "shown.json", json.dumps({"runs": sources, "tasks": shown}))


def _evaluate(agent: Agent, tasks: list[Task], output: Path) -> list[Row]:
    shown = json.loads((output / "shown.json").read_text())
    rows = read_rows(path := output / "results.jsonl")
    _write(path, "".join(json.dumps(row) + "\n" for row in rows))
    done = {(row["task"], row["condition"]) for row in rows}
    waiting = [
        (task, condition, shown["tasks"][task.id][condition])
        for task in tasks
        for condition in CONDITIONS
        if (task.id, condition) not in done
    ]
    # Prompts that begin alike follow one another, for the server's prompt cache.
    for task, condition, past in sorted(waiting, key=lambda episode: episode[2]["text"]):
        replies = agent.work(task, past["text"])
        row = {
            "task": task.id,
            "kind": task.kind,
            "condition": condition,
            "shown": [shown["runs"][run_id] for run_id in past["ids"]],
            "replies": replies,
            "action": action_in(replies[-1]),
            "solved": task.accepts(replies[-1]),
        }
        rows.append(row)
        with path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        if len(rows) % 10 == 0:
            print(f"Evaluated {len(rows)} of {len(tasks) * len(CONDITIONS)}", file=sys.stderr)
    return rows


def _write(path: Path, text: str) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)


if __name__ == "__main__":
    main()
