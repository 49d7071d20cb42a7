"""`otel-traj watch`: coding agents' sessions from the home folder to the service."""

import gc
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import click

from otel_traj import settings
from otel_traj.client.batches import store_id
from otel_traj.client.sender import RETRIES, Sender
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.follower import File, Follower, Place, Sent, SentLog, files_at
from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.registry import FORMATS
from otel_traj.otlp.answers import NoAnswerError, ReceiverError, backoff_s
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.display import counted
from otel_traj_collector.settings.options import require_server, service_settings
from otel_traj_collector.terminal import one_line

_AGENTS = sorted({known.agent.name for known in FORMATS if known.agent})
_POLL_S = 0.5
_LONGEST_POLL_S = 60
# Of the time spent following, so that large sessions cost the agent's machine little.
_BUSY_SHARE = 0.1
_CHECK_STORE_EVERY_S = 60
_TASK_CHARS = 70
_CLEAR_LINE = "\r\033[K"


def state_option(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--state",
        type=click.Path(path_type=Path, dir_okay=False),
        default=lambda: settings.state_folder() / name,
        metavar="FILE",
        help=f"Where to note what was sent.  [default: ~/.local/state/otel-traj/{name}]",
    )


def idle_option(text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--idle",
        "idle_s",
        callback=lambda _context, _option, given: settings.duration_s(given, "--idle", may_be_zero=True),
        default="5m",
        show_default=True,
        metavar="DURATION",
        help=text,
    )


@click.command(epilog=f"AGENT is one of {', '.join(_AGENTS)}.")
@click.argument("agents", nargs=-1, type=click.Choice(_AGENTS), metavar="[AGENT]...")
@click.option("--once", is_flag=True, help="Import what is there, and stop.")
@url_option
@state_option("watch.sqlite")
@idle_option("Call an unfinished run incomplete once its file has not changed for this long.")
def watch(agents: tuple[str, ...], once: bool, url: str | None, state: Path, idle_s: float) -> None:
    """Import your coding agents' sessions, newest first, then follow them.

    It reads the sessions that the agents keep in your home folder, and changes nothing there. It goes on from where it
    stopped, and a run that you deleted stays deleted. If no address is given and no service answers, it runs one, as
    `serve` would, until it stops.
    """
    chosen = [(known, known.agent) for known in FORMATS if known.agent and known.agent.name in (agents or _AGENTS)]
    places = [Place(known, agent.folder()) for known, agent in chosen]
    if not _describe(places, files := files_at(places)):
        absent = f"No sessions are in {', '.join(dict.fromkeys(_short(place.folder) for place in places))}."
        if once:
            raise SetupError(f"{absent} For files that are elsewhere, use `otel-traj import`.")
        click.echo(f"{absent} Waiting for the first.")
    # A session is many objects and no cycles, so the usual collections would only cost time.
    gc.set_threshold(50_000)
    with ExitStack() as stack:
        own_url = None if settings.named_service_url(url) else _serve_unless_running(stack)
        sender = stack.enter_context(closing(Sender.to_service(own_url or url, retries=RETRIES if once else 0)))
        follower = Follower(sender, stack.enter_context(closing(SentLog(state, sender.name))), idle_s)
        if once:
            is_clean = _catch_up(follower, files, sender.name)
            start = "Start `otel-traj serve`, and read" if own_url else "Read"
            click.echo(f"{start} them at {sender.name}/")
            sys.exit(0 if is_clean else 1)
        for _ in _until_answered(lambda: _catch_up(follower, files_at(places), sender.name)):
            break
        click.echo(f"Read them at {sender.name}/. Watching for more; stop with Ctrl-C.")
        follow_files(follower, places, _show_finished)


def follow_files(follower: Follower, places: Sequence[Place], show: Callable[[Sent], None]) -> None:
    """Polls until interrupted."""
    checked_at = 0.0

    def poll() -> None:
        nonlocal checked_at
        files = files_at(places)
        if follower.changed(files) or time.monotonic() - checked_at >= _CHECK_STORE_EVERY_S:
            _check_store(follower)
            checked_at = time.monotonic()
            report_sent(follower.send(follower.changed(files)), show)

    for took_s in _until_answered(poll):
        time.sleep(min(max(_POLL_S, took_s / _BUSY_SHARE), _LONGEST_POLL_S))


def report_sent(outcomes: Iterator[Sent | Fault], show: Callable[[Sent], None]) -> bool:
    """False if something could not be read."""
    is_clean = True
    for outcome in outcomes:
        if isinstance(outcome, Sent):
            show(outcome)
        else:
            is_clean &= outcome.is_foreign
            text = "Skipped " * outcome.is_foreign + one_line(outcome.message)
            click.echo(_CLEAR_LINE * sys.stderr.isatty() + text, err=True)
    return is_clean


def _until_answered(work: Callable[[], object]) -> Iterator[float]:
    """Repeats `work`, waiting out a service that is away. Yields how long each success took."""
    failures = 0
    while True:
        began_at = time.monotonic()
        try:
            work()
        except (UnavailableError, ReceiverError) as error:
            if not failures:
                click.echo(f"{one_line(str(error))} Runs will be sent when it answers.", err=True)
            time.sleep(backoff_s(failures, error))
            failures += 1
        else:
            failures = 0
            yield time.monotonic() - began_at


def _describe(places: list[Place], files: list[File]) -> bool:
    for place in places:
        if place.format.agent and (sizes := [file.size_bytes for file in files if file.format is place.format]):
            size = f"{max(sum(sizes) / 1e6, 0.1):,.1f} MB"
            click.echo(
                f"Found {place.format.agent.name}: {counted(len(sizes), 'file')}, {size}, in {_short(place.folder)}"
            )
    return bool(files)


def _short(folder: Path) -> str:
    return one_line(str("~" / folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder))


def _serve_unless_running(stack: ExitStack) -> str | None:
    """The address of the service that this started, if it did."""
    try:
        with closing(Sender.to_service(None)) as sender:
            store_id(sender)
    except NoAnswerError:
        require_server()
        from otel_traj_collector.cli.serve import serve
        from otel_traj_collector.server.service import running

        click.echo(f"No service answers at {settings.DEFAULT_URL}, so one runs here until this command stops.")
        # The database must be stopped in good order.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        given = serve.make_context("serve", []).params
        return stack.enter_context(running(service_settings(given), assemble_last=True)).url
    except (UnavailableError, ReceiverError):
        pass  # It is there, and will be asked again.
    return None


def _check_store(follower: Follower) -> None:
    if not follower.check_store():
        click.echo("The service has another database than before, so all sessions are sent again.", err=True)


def _catch_up(follower: Follower, files: list[File], url: str) -> bool:
    _check_store(follower)
    changed, ids = follower.changed(files), set[str]()
    size_bytes = sum(file.size_bytes for file in changed)
    is_hidden = not (changed and sys.stderr.isatty())
    with click.progressbar(length=size_bytes, label="Importing", file=sys.stderr, hidden=is_hidden) as bar:
        is_clean = report_sent(follower.send(changed, bar.update), lambda sent: ids.add(sent.id))
    if ids:
        click.echo(f"Sent {counted(len(ids), 'run')} to {url}.")
    elif not is_clean:
        click.echo("No run was stored.")
    elif changed:
        click.echo(f"Read {counted(len(changed), 'file')}, and found no new request that a model has answered.")
    else:
        click.echo("Nothing has changed since the last time.")
    return is_clean


def _show_finished(sent: Sent) -> None:
    if not sent.is_running:
        click.echo(one_line(f"{sent.id}  {sent.agent}  {(sent.task or '')[:_TASK_CHARS]}"))
