"""`otel-traj convert`: files of spans to trajectories, with no service."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from otel_traj import jsontext, pipeline
from otel_traj.errors import InvalidInputError
from otel_traj.formats.spans import files_in, read_file
from otel_traj.otlp import Batch


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option("--to", type=click.Choice(["trajectory"]), default="trajectory", show_default=True, help="Output format.")
def convert(paths: tuple[Path, ...], to: str) -> None:
    """Turn files of OTLP spans into trajectories, one a line, offline.

    All PATHS are one pool of spans. A path may be a folder, or - for standard input. A file that cannot be read is
    named, the rest are converted, and the exit status is 1.
    """
    faults: list[str] = []

    def batches() -> Iterator[Batch]:
        for path in files_in(paths):
            try:
                batch = read_file(path)
            except InvalidInputError as error:
                faults.append(str(error))
                continue
            yield batch
            if batch.rejected:
                faults.append(f"{path}: {batch.rejected} left out. {batch.rejection}")

    trajectories = pipeline.convert(batches())
    for trajectory in trajectories:
        sys.stdout.buffer.write(jsontext.dumps(trajectory) + b"\n")
    sys.stdout.buffer.flush()
    for fault in faults:
        click.echo(fault, err=True)
    if faults:
        sys.exit(1)
    if not trajectories:
        click.echo("These spans hold no model call, so they make no trajectory.", err=True)
