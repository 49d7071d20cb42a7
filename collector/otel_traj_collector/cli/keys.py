"""`otel-traj keys`."""

import click


@click.command()
def keys() -> None:
    """Not built yet."""
