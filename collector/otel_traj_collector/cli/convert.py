"""`otel-traj convert`: files to trajectories, with no service."""

import sys
from pathlib import Path

import click

from otel_traj import jsontext, pipeline
from otel_traj_collector.cli.files import Reading, paths_argument


@click.command()
@paths_argument
@click.option("--to", type=click.Choice(["trajectory"]), default="trajectory", show_default=True, help="Output format.")
def convert(paths: tuple[Path, ...], to: str) -> None:
    """Turn OTLP and Letta Code files into trajectories, one a line, offline.

    All PATHS are one pool of spans. A path may be a folder, or - for standard input. Files hold OTLP traces or logs
    (protobuf, JSON or JSON Lines), or Letta Code's messages.jsonl or stream-json output; plain, gzip or zstd. A file or
    line that cannot be read is named, the rest are converted, and the exit status is 1. A folder's other files are
    skipped.
    """
    reading = Reading(paths)
    trajectories = pipeline.convert(request.batch for request in reading)
    for trajectory in trajectories:
        sys.stdout.buffer.write(jsontext.dumps(trajectory) + b"\n")
    sys.stdout.buffer.flush()
    if reading.fault_count:
        sys.exit(1)
    if not reading.span_count:
        click.echo("These paths hold no spans, so they make no trajectory.", err=True)
    elif not trajectories:
        click.echo("These spans hold no model call, so they make no trajectory.", err=True)
