"""Options that the commands which talk to a Letta server share."""

import click

from otel_traj_collector.cli.options import together

server_options = together(
    click.option(
        "--base-url", required=True, envvar="LETTA_BASE_URL", metavar="URL", help="The Letta server's address."
    ),
    click.option(
        "--api-key", envvar="LETTA_API_KEY", metavar="KEY", help="Its key or password.  [default: LETTA_API_KEY]"
    ),
)
