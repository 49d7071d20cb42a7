"""The demo from start to end, and what it prints."""

import os
import shlex
import shutil
import signal
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.document.failures import run_result
from otel_traj.errors import Error
from otel_traj.search.local_model import FOLDER_VARIABLE
from otel_traj_collector.demo.agent import Model
from otel_traj_collector.demo.model import MODEL_NAME
from otel_traj_collector.demo.rollouts import ROLLOUTS, open_model, run_all, run_trial
from otel_traj_collector.demo.task import Attempt
from otel_traj_collector.demo.tasks import TASKS
from otel_traj_collector.demo.tasks.support import TRIAL_TASKS
from otel_traj_collector.server.service import Service, running
from otel_traj_collector.settings.service import Settings
from otel_traj_collector.terminal import dim, failures, listing, one_line, paragraph, playbook, write
from otel_traj_collector.terminal.transcript import transcript

PARAPHRASE = "money back for a broken kettle"
WORDS = "refund for a teapot"
LEARNER = TRIAL_TASKS[0].agent_id

# The first start also downloads the embedding model.
_DRAIN_TIMEOUT_S = 180


def tour(model_name: str | None) -> None:
    _clear_environment()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # As for Ctrl-C: stop Postgres, and remove its folder.
    with open_model(model_name) as model:
        _introduce(model_name)
        with _scratch_service() as service, Client(service.url) as client:
            attempts = _run_agents(model, service)
            service.drain(_DRAIN_TIMEOUT_S)
            _report(stored(client, attempts))
            _heading("2. Read one trajectory")
            write(transcript(client.get(attempts[0].trajectory_id)))
            _search(client)
            _failures(client)
            _learn(model, service, client)
            _heading("6. Your turn")
            if sys.stdin.isatty() and sys.stdout.isatty():
                _stay_up(service.url, attempts[1].trajectory_id)
            else:
                paragraph("On a terminal, the demo stays up here so that you can browse these runs.")
                _point_onwards()


def stored(client: Client, attempts: list[Attempt]) -> list[dict[str, Any]]:
    """The service's records, which must be exactly these runs, finished and with their rewards."""
    records = list(client.iterate())
    finished = [record for record in records if record["data"]["metadata"]["status"] in ("completed", "failed")]
    rewards = {record["id"]: record["reward"] for record in finished}
    whole = sum(rewards.get(each.trajectory_id) == each.reward for each in attempts)
    if not whole == len(attempts) == len(records):
        raise Error(
            f"Of the demo's {len(attempts)} runs, {whole} were stored whole, among {len(records)} trajectories. "
            "This is a fault in otel-traj: please report it, with any warnings above."
        )
    return records


def _clear_environment() -> None:
    """The user's OTEL_* variables could redirect, sample or switch off the demo's spans."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "ENABLE_TRAJECTORY_")) and name != FOLDER_VARIABLE:
            del os.environ[name]
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(filter(None, [exempt, "127.0.0.1"]))


@contextmanager
def _scratch_service() -> Iterator[Service]:
    with tempfile.TemporaryDirectory(prefix="otel-traj-demo-") as folder:
        if os.geteuid() == 0:
            Path(folder).chmod(0o711)  # Postgres then runs as another user, who has to pass through.
        with running(Settings(port=0, data_dir=Path(folder))) as service:
            yield service


def _introduce(model_name: str | None) -> None:
    if model_name is None:
        paragraph(
            "The model in this demo is SCRIPTED: its replies are fixed, and its token counts are estimates. "
            "The rest is real: the openai client, the tools, the checks behind the rewards, OTLP, PostgreSQL, "
            "search, the learner and the trial. For a real model, set OPENAI_BASE_URL and pass --model."
        )
    else:
        paragraph(
            f"This demo makes {len(ROLLOUTS)} runs with the model {one_line(model_name)}, a few calls each, "
            f"and up to {len(TRIAL_TASKS)} more if it learns a rule to try."
        )
    agents = len({task.agent_id for task in TASKS})
    _heading(f"1. Run {agents} agents on {len(TASKS)} tasks, {len(ROLLOUTS)} runs in all")


def _run_agents(model: Model, service: Service) -> list[Attempt]:
    paragraph(f"Their spans go over OTLP to a scratch service at {service.url}.")
    hidden = not sys.stderr.isatty()
    with (
        closing(run_all(model, service.url)) as attempts,
        click.progressbar(attempts, len(ROLLOUTS), show_pos=True, file=sys.stderr, hidden=hidden) as progress,
    ):
        return list(progress)


def _report(records: list[dict[str, Any]]) -> None:
    write([f"Stored all {len(records)} runs as trajectories.", ""])
    write([dim(f"{'AGENT':<10}{'RUNS':>4}{'PASSED':>8}{'FAILED':>8}{'MEAN REWARD':>13}")])
    for agent in sorted({record["agent_id"] for record in records}):
        own = [record for record in records if record["agent_id"] == agent]
        results = Counter(run_result(run["outcome_score"], run["data"]["metadata"]["status"]) for run in own)
        mean = sum(record["reward"] for record in own) / len(own)
        write([f"{agent:<10}{len(own):>4}{results['passed']:>8}{results['failed']:>8}{mean:>13.2f}"])


def _search(client: Client) -> None:
    results = client.search(PARAPHRASE, limit=3)
    if results.mode == "semantic":
        _heading(f'3. Search by meaning: "{PARAPHRASE}"')
    else:
        _heading(f'3. Search by words: "{WORDS}"')
        results = client.search(WORDS, limit=3)
    if results.notice:
        paragraph(one_line(results.notice))
        write([""])
    if not results:
        raise Error("The demo's search found nothing. This is a fault in otel-traj: please report it.")
    write(listing.matches(results))


def _failures(client: Client) -> None:
    found = client.failures()
    _heading("4. Why the agents fail")
    # Modes come largest first, so this keeps the first of each agent.
    agents = dict.fromkeys(mode["agent_id"] for mode in found["modes"])
    top = [next(mode for mode in found["modes"] if mode["agent_id"] == agent) for agent in agents]
    write([failures.headline(found)])
    if top:
        write(["Each agent's top failure mode, found with no LLM:", *failures.modes(top, examples=1)])


def _learn(model: Model, service: Service, client: Client) -> None:
    _heading(f"5. Learn a rule for {LEARNER}, and put it on trial")
    paragraph("A supervisor, played by code, commented on each refund that was paid without a look at the policy.")
    learnt = client.learn(LEARNER)
    write(["", *playbook.revised(learnt), ""])
    if learnt["result"] != "created":
        return
    paragraph("More customers ask for refunds until there is a verdict. Chance decides which runs get the playbook.")
    if model.name == MODEL_NAME:
        paragraph(
            "Here the SCRIPTED model skips the policy unless that rule's text is in its prompt, so it gains far more "
            "than a real model would."
        )
    with closing(run_trial(model, service.url)) as batches:
        for _ in batches:
            client.wait(_DRAIN_TIMEOUT_S)
            version = client.playbook(LEARNER)["versions"][-1]
            if version["trial"]["verdict"] != "undecided":
                break
    write(["", *playbook.trial(version), ""])
    if version["state"] == "current":
        paragraph("From here on, otel_traj.playbook() gives the rule to every run.")
    elif version["trial"]["verdict"] == "worse" and model.name == MODEL_NAME:
        paragraph("This verdict is wrong, by chance, as a 95% interval allows. Run the demo again for another draw.")
    paragraph(f"`otel-traj playbook --agent {LEARNER}` and the Playbook page show the evidence and the trial.")


def _stay_up(url: str, trajectory_id: str) -> None:
    program = _program()
    paragraph("The service stays up. Open it in a browser:")
    write(["", f"  {url}/?tag=demo    the runs of step 1", f"  {url}/playbook?agent_id={LEARNER}", ""])
    paragraph("Or try these in another terminal:")
    commands = [
        f"export OTEL_TRAJ_URL={url}",
        f"{program} failures --tag demo",
        f"{program} playbook --agent {LEARNER}",
        f"{program} list --tag demo --result failed",
        f"{program} show {trajectory_id}",
        f'{program} search "the website is sluggish" --min-score 0.5',
        f"curl {url}/v1/trajectories/stats",
    ]
    write(["", *(f"  {command}" for command in commands), ""])
    _point_onwards()
    try:
        paragraph("Ctrl-C stops the demo and removes its data.")
        threading.Event().wait()
    except KeyboardInterrupt:
        return


def _program() -> str:
    """How to start otel-traj in a shell that, as after `make demo`, may not have it on its path."""
    if shutil.which("otel-traj"):
        return "otel-traj"
    script = Path(sys.argv[0]).absolute()
    return shlex.join([str(script)] if script.name == "otel-traj" else [sys.executable, "-m", "otel_traj_collector"])


def _point_onwards() -> None:
    paragraph("To read and search the sessions of your coding agents, such as Claude Code, run `otel-traj watch`.")
    paragraph("To record your own agent, start `otel-traj serve` and add this line to it:")
    write(["", "  import otel_traj; otel_traj.instrument()", ""])


def _heading(text: str) -> None:
    write(["", click.style(text, bold=True, fg="blue"), ""])
