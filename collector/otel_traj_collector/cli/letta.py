"""`otel-traj letta`: attach the search tool, backfill a server's runs, and follow Letta Code."""

import sys
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import click

from otel_traj import settings
from otel_traj.client.sender import RETRIES, Sender
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.follower import Follower, Place, SentLog, files_at
from otel_traj.formats.importers.letta import code_store
from otel_traj.otlp.answers import ReceiverError, backoff_s
from otel_traj_collector.cli.options import since_option, together, url_option
from otel_traj_collector.cli.watch import follow_files, idle_option, report_sent, state_option
from otel_traj_collector.terminal import one_line

_REPORT_EVERY_S = 5

_server_options = together(
    click.option(
        "--base-url", required=True, envvar="LETTA_BASE_URL", metavar="URL", help="The Letta server's address."
    ),
    click.option(
        "--api-key", envvar="LETTA_API_KEY", metavar="KEY", help="Its key or password.  [default: LETTA_API_KEY]"
    ),
)


@click.command()
@_server_options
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
    name = tool.attach(server, agent, service_url=address, service_key=settings.service_key(), scope=scope)
    click.echo(one_line(f"{name} has search_trajectories, over {scope} at {address}."))
    if unreachable:
        click.echo(one_line(f"The service's address and key are unchecked. {unreachable}"), err=True)


@click.command()
@_server_options
@click.option("--agent", metavar="ID", help="Only this agent's runs: its id or its name.")
@since_option
@click.option("--follow", is_flag=True, help="Keep going, and send each run when it finishes.")
@click.option(
    "--interval",
    callback=lambda _context, _option, text: settings.duration_s(text, "--interval"),
    default="5s",
    show_default=True,
    metavar="DURATION",
    help="How often --follow asks for new runs.",
)
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file that remembers how far it got.  [default: one under ~/.local/state/otel-traj]",
)
@click.option("--restart", is_flag=True, help="Forget how far it got, and send every run again.")
@url_option
def backfill(
    base_url: str,
    api_key: str | None,
    agent: str | None,
    since: datetime | None,
    follow: bool,
    interval: float,
    state: Path | None,
    restart: bool,
    url: str | None,
) -> None:
    """Send a Letta server's finished runs to the service.

    It goes on from where it last stopped, and sending a run twice does no harm. The exit status is 1 if a run could
    not be read or sent; the next backfill tries that run again.
    """
    from otel_traj.letta.backfill import Backfill, Tally
    from otel_traj.letta.progress import Progress, default_path
    from otel_traj.letta.rest import Server

    sender = click.get_current_context().with_resource(closing(Sender.to_service(url, retries=RETRIES)))
    server = Server.at(base_url, api_key)
    agent_id = server.find_agent(agent) if agent else None
    subject = f"{server.name} {agent_id or 'all agents'} {sender.name}"
    progress = Progress(state or default_path(subject), subject, since, restart=restart)
    reported_at = time.monotonic()
    warned: set[str] = set()

    def report(tally: Tally) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= _REPORT_EVERY_S:
            reported_at = time.monotonic()
            click.echo(f"Sent {tally.sent} of {tally.found} runs so far.", err=True)

    def warn(message: str) -> None:
        if message not in warned:
            warned.add(message)
            click.echo(one_line(message), err=True)

    job = Backfill(server, sender, progress, agent_id=agent_id, report=report, warn=warn)
    tally = job.catch_up()
    click.echo(tally.summary())
    while follow:
        time.sleep(interval)
        try:
            if (tally := job.catch_up()).sent:
                click.echo(tally.summary())
        except (UnavailableError, ReceiverError) as error:
            warn(f"{error} Still trying.")
            time.sleep(max(backoff_s(0, error) - interval, 0))
    if tally.failed:
        sys.exit(1)


@click.command()
@click.option(
    "--store",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Letta Code's store.  [default: LETTA_LOCAL_BACKEND_DIR, else ~/.letta/lc-local-backend]",
)
@url_option
@state_option("letta-watch.sqlite")
@idle_option("Send an unfinished turn once its file has not changed for this long.")
@click.option("--once", is_flag=True, help="Send what is there, and stop.")
def watch(store: Path | None, url: str | None, state: Path, idle_s: float, once: bool) -> None:
    """Follow Letta Code's local store, and send each finished user turn once.

    Turns that are already there are sent first. Each trajectory's id is printed once the service has it. A turn that
    never finishes is sent when the next begins, or after --idle, and again if it goes on. While the service is down,
    turns wait in the store.
    """
    places = [Place(code_store.FORMAT, store := (store or code_store.AGENT.folder()).expanduser())]
    with closing(Sender.to_service(url)) as sender, closing(SentLog(state, sender.name)) as log:
        if not (files := files_at(places)):
            absent = f"No conversations are in {store}. Run Letta Code with --backend local, or pass --store."
            if once:
                raise SetupError(absent)
            click.echo(f"{absent} Waiting for the first.", err=True)
        follower = Follower(sender, log, idle_s)
        if once:
            # With nothing to send, no service is needed.
            with suppress(UnavailableError):
                follower.check_store()
            sys.exit(0 if report_sent(follower.send(follower.changed(files)), lambda sent: click.echo(sent.id)) else 1)
        click.echo(f"Watching {store}, and sending to {sender.name}. Stop with Ctrl-C.", err=True)
        follow_files(follower, places, lambda sent: click.echo(sent.id))


@click.group("letta", commands=[attach_tool, backfill, watch])
def letta() -> None:
    """Bring in Letta's runs, and let its agents search them."""
