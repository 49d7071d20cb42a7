"""`otel-traj letta`. Each subcommand's module loads only when it is needed."""

import click

from otel_traj_collector.cli import LazyCommands

# Command name: "module:function" in the package above this one.
COMMANDS: dict[str, str] = {
    "attach-tool": "letta.attach_tool:attach_tool",
    "backfill": "letta.backfill:backfill",
    "watch": "letta.watch:watch",
}


@click.group("letta", commands=LazyCommands(COMMANDS))
def letta() -> None:
    """Bring in Letta's runs, and let its agents search them."""
