"""`otel-traj letta backfill`."""

import os
import sys
import time
from datetime import datetime
from pathlib import Path

import click

from otel_traj_collector.cli.letta.options import server_options
from otel_traj_collector.cli.options import since_option, url_option
from otel_traj_collector.cli.terminal import one_line

_REPORT_EVERY_S = 5


@click.command()
@server_options
@click.option("--agent", metavar="ID", help="Only this agent's runs: its id or its name.")
@since_option
@click.option("--follow", is_flag=True, help="Keep going, and send each run when it finishes.")
@click.option(
    "--interval",
    type=click.FloatRange(0, min_open=True),
    default=5,
    show_default=True,
    metavar="SECONDS",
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
    from otel_traj.capture.destinations import DEFAULT_URL, choose_destination
    from otel_traj.errors import UnavailableError
    from otel_traj.letta.backfill import Backfill, Tally
    from otel_traj.letta.progress import Progress, default_path
    from otel_traj.letta.rest import Server

    destination = choose_destination(url or os.environ.get("OTEL_TRAJ_URL") or DEFAULT_URL)
    server = Server.at(base_url, api_key)
    agent_id = server.find_agent(agent) if agent else None
    subject = f"{server.name} {agent_id or 'all agents'} {destination.name}"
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

    job = Backfill(server, destination, progress, agent_id=agent_id, report=report, warn=warn)
    tally = job.catch_up()
    click.echo(tally.summary())
    while follow:
        time.sleep(interval)
        try:
            if (tally := job.catch_up()).sent:
                click.echo(tally.summary())
        except UnavailableError as error:
            warn(f"{error} Still trying.")
    if tally.failed:
        sys.exit(1)
