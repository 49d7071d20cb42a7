"""`otel-traj convert`: files of spans to trajectories, with no service."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from otel_traj import jsontext, pipeline
from otel_traj.formats.spans import Fault, files_in, requests_in
from otel_traj.otlp import Batch


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option("--to", type=click.Choice(["trajectory"]), default="trajectory", show_default=True, help="Output format.")
def convert(paths: tuple[Path, ...], to: str) -> None:
    """Turn files of OTLP spans into trajectories, one a line, offline.

    All PATHS are one pool of spans. A path may be a folder, or - for standard input. Files hold traces or logs, in
    protobuf, JSON or JSON Lines, plain, gzip or zstd. A file or line that cannot be read is named, the rest are
    converted, and the exit status is 1. A folder's other files are skipped.
    """
    faults: list[str] = []
    span_count = 0

    def batches() -> Iterator[Batch]:
        nonlocal span_count
        for path in files_in(paths):
            for item in requests_in(path):
                if not isinstance(item, Fault):
                    span_count += len(item.batch.spans)
                    yield item.batch
                    if item.batch.rejected:
                        faults.append(f"{item.place}: {item.batch.rejected} left out. {item.batch.rejection}")
                elif item.is_foreign and path not in paths:
                    click.echo(f"Skipped {item.message}", err=True)
                else:
                    faults.append(item.message)

    trajectories = pipeline.convert(batches())
    for trajectory in trajectories:
        sys.stdout.buffer.write(jsontext.dumps(trajectory) + b"\n")
    sys.stdout.buffer.flush()
    for fault in faults:
        click.echo(fault, err=True)
    if faults:
        sys.exit(1)
    if not span_count:
        click.echo("These paths hold no spans, so they make no trajectory.", err=True)
    elif not trajectories:
        click.echo("These spans hold no model call, so they make no trajectory.", err=True)
