"""`otel-traj letta watch`: follows Letta Code's local store."""

import sys
import time
from contextlib import closing
from pathlib import Path

import click

from otel_traj.client.spans import SpanSender
from otel_traj.document import trajectory_id
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.formats.letta_code.transcript import default_store, files_in_store
from otel_traj.formats.sources import Fault
from otel_traj.letta.code.ledger import Ledger, default_state
from otel_traj.letta.code.watcher import Watcher
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.cli.terminal import one_line

_POLL_S = 0.5
_LONGEST_WAIT_S = 10.0


@click.command()
@click.option(
    "--store",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Letta Code's store.  [default: LETTA_LOCAL_BACKEND_DIR, else ~/.letta/lc-local-backend]",
)
@url_option
@click.option(
    "--state",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Where to note what was sent.  [default: ~/.local/state/otel-traj/letta-watch.sqlite]",
)
@click.option(
    "--idle",
    "idle_s",
    type=click.FloatRange(0),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="Send an unfinished turn once its file has not changed for this long.",
)
@click.option("--once", is_flag=True, help="Send what is there, and stop.")
def watch(store: Path | None, url: str | None, state: Path | None, idle_s: float, once: bool) -> None:
    """Follow Letta Code's local store, and send each finished user turn once.

    Turns that are already there are sent first. Each trajectory's id is printed once the service has it. A turn that
    never finishes is sent when the next begins, or after --idle, and again if it goes on. While the service is down,
    turns wait in the store.
    """
    store = (store or default_store()).expanduser()
    with closing(SpanSender(url)) as sender, closing(Ledger(state or default_state(), sender.url)) as ledger:
        if not files_in_store(store):
            absent = f"No conversations are in {store}. Run Letta Code with --backend local, or pass --store."
            if once:
                raise SetupError(absent)
            click.echo(f"{absent} Waiting for the first.", err=True)
        watcher = Watcher(store, sender, ledger, idle_s)
        if once:
            sys.exit(0 if _poll(watcher) else 1)
        click.echo(f"Watching {store}, and sending to {sender.url}. Stop with Ctrl-C.", err=True)
        _follow(watcher)


def _follow(watcher: Watcher) -> None:
    wait_s = _POLL_S
    while True:
        try:
            _poll(watcher)
            wait_s = _POLL_S
        except UnavailableError as error:
            if wait_s == _POLL_S:
                click.echo(f"{one_line(str(error))} Turns will be sent when it answers.", err=True)
            wait_s = min(wait_s * 2, _LONGEST_WAIT_S)
        time.sleep(wait_s)


def _poll(watcher: Watcher) -> bool:
    """False if something could not be read."""
    is_clean = True
    for item in watcher.poll():
        if isinstance(item, Fault):
            is_clean = False
            click.echo(one_line(item.message), err=True)
        else:
            click.echo(trajectory_id(item.run_id))
    return is_clean
