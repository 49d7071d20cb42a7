"""`otel-traj convert`: files to any output format, with no service."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from otel_traj.document import Trajectory
from otel_traj.formats.export.options import Options
from otel_traj.formats.sources import Record, Request
from otel_traj.redaction import Redactor
from otel_traj_collector.cli.files import Reading, paths_argument
from otel_traj_collector.cli.output import Output, output_options


@click.command()
@paths_argument
@output_options
def convert(paths: tuple[Path, ...], **given: Any) -> None:
    """Turn files into trajectories, one a line, or into any format that `export` writes, offline.

    A path may be a folder, or - for standard input. Files hold trajectory documents, OTLP traces or logs, ATIF, Letta's
    formats or chat logs; plain, gzip or zstd. The spans of all PATHS are one pool. A file or line that cannot be read
    is named, the rest are converted, and the exit status is 1. A folder's other files are skipped.
    Secrets are removed, and whatever else OTEL_TRAJ_REDACT names.
    """
    output = Output.take(given)
    reading = _RedactedReading(paths, progress=output.shows_progress)
    report = output.write(_trajectories(reading))
    # Plain documents leave nothing out, so there is nothing to count.
    if output.options != Options():
        output.tell(report)
    if reading.fault_count:
        sys.exit(1)
    if not report.runs:
        lack = "These spans hold no model call" if reading.span_count else "These paths hold no spans"
        click.echo(f"{lack}, so they make no trajectory.", err=True)


class _RedactedReading(Reading):
    """Spans are redacted as they are observed, and whole records here."""

    def __iter__(self) -> Iterator[Request | Record]:
        redactor = Redactor.from_environment()
        for item in super().__iter__():
            yield item._replace(trajectory=redactor.record(item.trajectory)) if isinstance(item, Record) else item


def _trajectories(reading: Reading) -> Iterator[Trajectory]:
    trajectory = None
    for trajectory in reading.trajectories():
        yield trajectory
    if trajectory is None and reading.fault_count:
        # A mistyped path must not replace --output with an empty file.
        sys.exit(1)
