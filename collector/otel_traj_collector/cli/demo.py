"""`otel-traj demo`."""

import click

from otel_traj_collector.settings.options import require_server


@click.command()
@click.option(
    "--model",
    metavar="NAME",
    help="Use this real model, at OPENAI_BASE_URL with OPENAI_API_KEY, in place of the scripted one.",
)
def demo(model: str | None) -> None:
    """See the whole product work, with no key.

    Example agents make about 60 runs against a scripted model. Their spans travel over OTLP into a scratch database,
    which is removed at the end; your own data is not touched. The demo prints one trajectory, a search and why runs
    fail, then learns a rule and puts it on trial. On a terminal it stays up for browsing.
    """
    require_server()
    from otel_traj_collector.demo.tour import tour

    tour(model)
