"""What `convert` and `import` share: their paths, and how they report what they could not read."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from otel_traj.formats.reading import read_paths
from otel_traj.formats.sources import Fault, Record, Request
from otel_traj_collector.cli.terminal import one_line

paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))


class Reading:
    """Iterating gives what can be read. The rest is named on standard error as it is met."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.fault_count = self.span_count = self.log_count = self.record_count = 0

    def __iter__(self) -> Iterator[Request | Record]:
        for item in read_paths(self._paths):
            if isinstance(item, Record):
                self.record_count += 1
                yield item
            elif isinstance(item, Request):
                self.span_count += len(item.batch.spans)
                self.log_count += len(item.batch.logs)
                yield item
                # Asked only now, since the reader of the spans may add to it.
                if item.batch.rejected:
                    self.report(f"{item.place}: {item.batch.rejected} left out. {item.batch.rejection}")
            elif item.is_foreign:
                click.echo(one_line(f"Skipped {item.message}"), err=True)
            else:
                self.report(item.message)

    def report(self, fault: str) -> None:
        self.fault_count += 1
        click.echo(one_line(fault), err=True)
