"""`otel-traj rank`: have the judge compare the runs of a group."""

import click

from otel_traj.client import Client
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.cli.terminal import note, one_line, write, write_json


@click.command()
@click.argument("names", metavar="[GROUP | ID...]", nargs=-1)
@click.option("--group", metavar="NAME", help="The same as GROUP.")
@click.option("--agent-id", "--agent", "agent_id", metavar="ID", help="Only this agent's runs of the group.")
@click.option("--json", "as_json", is_flag=True, help="Print the ranking as JSON.")
@url_option
def rank(names: tuple[str, ...], group: str | None, agent_id: str | None, as_json: bool, url: str | None) -> None:
    """Score runs of one task against each other.

    The service's judge compares the runs of GROUP, or those with these ids, in one call. Each gets a rank_score.
    """
    if bool(names) == (group is not None):
        raise click.ClickException("Name either a group, or the ids of two or more runs.")
    if len(names) == 1 and not names[0].startswith("trajectory-"):
        group, names = names[0], ()
    # The service bounds the wait for its judge.
    with Client(url, timeout_s=None) as client:
        ranking = client.rank(group, ids=names or None, agent_id=agent_id)
    if as_json:
        write_json(ranking)
        return
    write(f"{run['rank_score']:.2f}  {run['id']}  {one_line(run['reasoning'])}" for run in ranking["results"])
    for run in ranking["unranked"]:
        note(f"{run['id']} was left out. {run['reason']}")
    cost = "" if ranking["cost_usd"] is None else f" for ${ranking['cost_usd']:.4f}"
    note(one_line(f"Compared by {ranking['model']}{cost}."))
