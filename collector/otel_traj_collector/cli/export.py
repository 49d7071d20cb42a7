"""`otel-traj export`: the service's trajectories to a file or another backend."""

import sys
from typing import Any

import click
import msgspec

from otel_traj.client import Client
from otel_traj.document import Trajectory
from otel_traj.formats.export.exporting import PAGE_SIZE, each_once
from otel_traj_collector.cli.options import filter_options, url_option
from otel_traj_collector.cli.output import Output, output_options


@click.command()
@output_options
@filter_options
@url_option
def export(url: str | None, **given: Any) -> None:
    """Write trajectories as a backup, for another tool, or as training data.

    The output is JSON Lines, newest run first, on standard output or in --output, which gets its name only when it is
    whole. A count of what was left out, and why, follows on standard error.
    """
    output = Output.take(given)
    hidden = not output.shows_progress
    with Client(url) as client:
        # The list route leaves the work of formatting to this process, and the service to its ingest.
        records = client.iterate(page_size=PAGE_SIZE, **given)
        count = None if hidden else client.stats(**given)["count"]
        with click.progressbar(
            records, count, show_pos=True, file=sys.stderr, hidden=hidden, update_min_steps=(count or 0) // 1000 + 1
        ) as progress:
            report = output.write(each_once(msgspec.convert(record, Trajectory) for record in progress))
    output.tell(report)
