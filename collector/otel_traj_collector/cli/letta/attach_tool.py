"""`otel-traj letta attach-tool`."""

import os

import click

from otel_traj_collector.cli.letta.options import server_options
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.cli.terminal import one_line


@click.command()
@server_options
@click.option("--agent", required=True, metavar="ID", help="The agent that gets the tool: its id or its name.")
@url_option
@click.option("--service-url", metavar="URL", help="The service's address as Letta reaches it.  [default: --url]")
@click.option("--all-agents", is_flag=True, help="Let it search every agent's runs, not only its own.")
@click.option("--for-user", metavar="ID", help="The user whom the agent serves. It is shown that user's runs too.")
@click.option("--all-users", is_flag=True, help="Show it every user's runs, not only those that have no user.")
def attach_tool(
    base_url: str,
    api_key: str | None,
    agent: str,
    url: str | None,
    service_url: str | None,
    all_agents: bool,
    for_user: str | None,
    all_users: bool,
) -> None:
    """Give an agent on a Letta V1 server the tool search_trajectories.

    The service's address, the scope and OTEL_TRAJ_API_KEY become secrets of the agent, which keeps its other tools
    and secrets. Run it again to change them.
    """
    from otel_traj.client import Client
    from otel_traj.errors import UnavailableError
    from otel_traj.letta import tool
    from otel_traj.letta.rest import Server

    scope = tool.Scope(all_agents, for_user, all_users)
    server = Server.at(base_url, api_key)
    with Client(url, timeout_s=10) as client:
        address = tool.service_address(client.url if service_url is None else service_url)
        # A wrong address or key would otherwise show only in the middle of the agent's work.
        try:
            client.list(limit=1, include_data=False)
            unreachable = None
        except UnavailableError as error:
            unreachable = error
    key = os.environ.get("OTEL_TRAJ_API_KEY", "").strip()
    name = tool.attach(server, agent, service_url=address, service_key=key, scope=scope)
    click.echo(one_line(f"{name} has search_trajectories, over {scope} at {address}."))
    if unreachable:
        click.echo(one_line(f"The service's address and key are unchecked. {unreachable}"), err=True)
