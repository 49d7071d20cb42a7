"""`otel-traj proxy`: record any program's model calls through its base URL."""

import gc
import sys
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import click

from otel_traj.settings import LOOPBACK
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.server.stopping import StopRequest
from otel_traj_collector.settings.access import host_name

# With capture's 5 seconds for the last spans, this is within the 10 that Docker gives.
_GRACE_S = 4
_STOP_LIMIT_S = 30
_OPEN_FILES = 10_240


def _host_names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    found = [name for name in map(host_name, given) if name]
    if len(found) < len(given):
        raise click.BadParameter("give a host's name, such as proxy.internal.")
    return found


def _allow_many_files() -> None:
    """Each stream takes two, and macOS starts a process with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


@click.command()
@click.option(
    "--upstream",
    "upstreams",
    metavar="URL",
    multiple=True,
    required=True,
    help="The model API's base URL, such as https://api.openai.com/v1. Each further one gets the next port.",
)
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="PORT", default=6319, show_default=True, help="0 for a free one."
)
@click.option(
    "--allowed-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    callback=_host_names,
    help="A further name to accept in Host and Origin. Repeatable.",
)
@click.option("--agent", "agent_id", metavar="ID", help="The agent of calls that name none in a header.")
@url_option
def proxy(
    upstreams: tuple[str, ...], host: str, port: int, allowed_hosts: list[str], agent_id: str | None, url: str | None
) -> None:
    """Forward requests to a model API and record the calls, until stopped.

    Give the address that it prints to a program in any language, as its base URL. The program keeps its own key.
    """
    import otel_traj
    from otel_traj.capture import settings
    from otel_traj.capture.http.proxies import announced
    from otel_traj_collector.proxy import Proxy

    server = Proxy(upstreams, host=host, port=port, allowed_hosts=allowed_hosts, agent_id=agent_id, grace_s=_GRACE_S)
    if settings.is_switched_off():
        click.echo("Capture is off: see ENABLE_TRAJECTORY_CAPTURE and OTEL_SDK_DISABLED.", err=True)
    otel_traj.instrument(endpoint=url)
    _allow_many_files()
    # A collection that walks every imported module would hold up the streams.
    gc.freeze()
    with StopRequest(_STOP_LIMIT_S) as stop:
        with ExitStack() as announcements, server:
            for address, upstream in zip(server.urls, server.upstreams, strict=True):
                if (at := urlsplit(address)).hostname in LOOPBACK and at.port:
                    announcements.enter_context(announced(at.port, (upstream.host, upstream.port)))
                click.echo(f"{address} forwards to {upstream.name}")
            stop.wait()
        otel_traj.uninstrument()
