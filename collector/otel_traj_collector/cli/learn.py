"""`learn`: the next version of an agent's playbook."""

import click

from otel_traj.client import Client
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.terminal import one_line, write, write_json

_TIMEOUT_S = 600


@click.command()
@click.option("--agent", "--agent-id", "agent_id", metavar="ID", required=True, help="Whose runs to learn from.")
@click.option("--replace", is_flag=True, help="Stop a trial that is under way, and build on its version.")
@click.option("--json", "as_json", is_flag=True, help="Print the version, as JSON.")
@url_option
def learn(agent_id: str, replace: bool, as_json: bool, url: str | None) -> None:
    """Learn rules from an agent's runs, and start their trial."""
    with Client(url, timeout_s=_TIMEOUT_S) as client:
        found = client.learn(agent_id, replace=replace)
    if as_json:
        write_json(found)
    else:
        write(map(one_line, [found["notice"], *(f"{edit['kind']}: {edit['text']}" for edit in found["edits"])]))
