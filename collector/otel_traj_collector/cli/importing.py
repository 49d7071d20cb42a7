"""`import` and `convert`: files to the service, or to another format with no service."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import click

from otel_traj import pipeline
from otel_traj.client.batches import RecordBatcher, send_batch
from otel_traj.client.sender import RETRIES, Sender
from otel_traj.dialects import diagnosis
from otel_traj.dialects.reading import read_batch
from otel_traj.document import Trajectory
from otel_traj.formats.exporters.registry import Options
from otel_traj.formats.files.sources import Record, Request
from otel_traj.formats.importers.registry import files_in, read_paths
from otel_traj.observation import Observation
from otel_traj.otlp import Batch
from otel_traj_collector.cli.export import Output, output_options
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.display import counted
from otel_traj_collector.terminal import one_line

_paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))

_SPANS_A_REQUEST = 256
_NOTHING = "These paths hold no spans, no log records and no runs. `otel-traj convert --help` lists the formats."
_CLEAR_LINE = "\r\033[K"


class _FileReader:
    """Iterating gives what can be read. The rest is named on standard error as it is met.

    With `progress`, a terminal there also shows a bar. `spooled` is as for `read_paths`.
    """

    def __init__(self, paths: Sequence[Path], *, progress: bool, spooled: list[Observation] | None = None) -> None:
        self._paths = paths
        self.spooled = spooled
        self._has_bar = progress and sys.stderr.isatty()
        self.fault_count = self.span_count = self.log_count = self.record_count = 0

    def __iter__(self) -> Iterator[Request | Record]:
        nan_count, first_nan = 0, ""
        with self._bar() as on_read:
            for item in read_paths(self._paths, on_read, self.spooled):
                if isinstance(item, Record):
                    self.record_count += 1
                    if item.had_nan_reward:
                        nan_count, first_nan = nan_count + 1, first_nan or item.place
                    yield item
                elif isinstance(item, Request):
                    self.span_count += len(item.batch.spans)
                    self.log_count += len(item.batch.logs)
                    yield item
                    # Only after the yield, since the caller may reject more spans as it observes them.
                    if item.batch.rejected:
                        self.report(f"{item.place}: {item.batch.rejected} left out. {item.batch.rejection}")
                elif item.is_foreign:
                    self._say(f"Skipped {item.message}")
                else:
                    self.report(item.message)
        if nan_count:
            # Tables write NaN for a missing value, so it is no fault, and there may be very many.
            others = f" So it is with {nan_count - 1:,} more." if nan_count > 1 else ""
            self._say(f"{first_nan}: reward is NaN, so the run has no reward.{others}")

    def report(self, fault: str) -> None:
        self.fault_count += 1
        self._say(fault)

    def _say(self, message: str) -> None:
        click.echo(_CLEAR_LINE * self._has_bar + one_line(message), err=True)

    @contextmanager
    def _bar(self) -> Iterator[Callable[[int], None] | None]:
        if not self._has_bar:
            yield None
            return
        files = list(files_in(self._paths))
        # A pipe's length is unknown, and then the bar only moves.
        size_bytes = sum(file.stat().st_size for file in files) if all(map(Path.is_file, files)) else None
        with click.progressbar(count(), size_bytes, label="Reading", file=sys.stderr) as bar:
            yield bar.update


@click.command("import")
@_paths_argument
@url_option
def import_files(paths: tuple[Path, ...], url: str | None) -> None:
    """Send spans, trajectories and chat logs to the service.

    PATHS are what `convert` reads: files, folders, Letta Code's store, or - for standard input. Importing twice adds
    nothing. A file or record that cannot be read is named, the rest go in, and the exit status is 1.
    """
    reader = _FileReader(paths, progress=True)
    traces: set[str] = set()
    seen: Counter[tuple[str, str]] = Counter()
    late = refused = 0
    with closing(Sender.to_service(url, retries=RETRIES)) as sender:
        records = RecordBatcher(sender, lambda place, reason: reader.report(f"{place}: {reason}"))
        for item in _gathered(reader):
            if isinstance(item, Record):
                records.add(item.place, item.trajectory)
                continue
            rejection = send_batch(sender, item.batch)
            if not diagnosis.has_calls(seen):
                read_batch(Batch(item.batch.spans, item.batch.logs, seen))
            traces.update(span.trace_id for span in item.batch.spans)
            late, refused = late + rejection.late, refused + rejection.lost
            if rejection.lost:
                reader.report(f"{item.place}: the service refused {rejection.lost}. {rejection.reason}")
        records.flush()
    if reader.record_count:
        click.echo(_summary(records.counts, sender.name))
    if reader.span_count or reader.log_count:
        logs = f" and {counted(reader.log_count, 'log record')}" if reader.log_count else ""
        spans = f"{counted(reader.span_count, 'span')} of {counted(len(traces), 'trace')}"
        click.echo(f"Sent {spans}{logs} to {sender.name}." + (f" It refused {refused:,}." if refused else ""))
    if late:
        click.echo(f"{late:,} of them belong to runs that it stored before its revision window, and changed nothing.")
    if why := diagnosis.why_no_run(seen) or (not (seen or reader.fault_count or reader.record_count) and _NOTHING):
        click.echo(why, err=True)
    # Rewards, tools and the like may complete runs that the service has.
    is_in_vain = not reader.record_count and all(kind.startswith("other_") for _, kind in seen)
    if reader.fault_count or is_in_vain:
        sys.exit(1)


@click.command()
@_paths_argument
@output_options
def convert(paths: tuple[Path, ...], **given: Any) -> None:
    """Turn files into trajectories, one a line, or into any format that `export` writes, offline.

    A path may be a folder, or - for standard input. Files hold trajectory documents, OTLP traces or logs, ATIF, Letta's
    formats or chat logs; plain, gzip or zstd. The spans of all PATHS are one pool. A file or line that cannot be read
    is named, the rest are converted, and the exit status is 1. So it is if they make no run at all.
    A folder's other files are skipped.
    Secrets are removed, and whatever else OTEL_TRAJ_REDACT names.
    """
    output = Output.take(given)
    reader = _FileReader(paths, progress=output.shows_progress, spooled=[])
    report = output.write(_converted(reader))
    # Plain documents leave nothing out, so there is nothing to count.
    if output.to != Options.to or output.options != Options():
        output.print_report(report)
    if reader.fault_count:
        sys.exit(1)


def runs_in(paths: Sequence[Path]) -> list[Trajectory]:
    """What `convert` makes of the files. It names what it cannot read, and exits if there is no run."""
    return list(_converted(_FileReader(paths, progress=False, spooled=[])))


def _gathered(requests: Iterable[Request | Record]) -> Iterator[Request | Record]:
    """Small requests joined, since each costs the service a commit."""
    places: list[str] = []
    batch = Batch()
    for request in requests:
        if isinstance(request, Record):
            yield request
            continue
        places[1:] = [request.place]
        batch.spans += request.batch.spans
        batch.logs += request.batch.logs
        if len(batch.spans) + len(batch.logs) >= _SPANS_A_REQUEST:
            yield Request(" to ".join(dict.fromkeys(places)), batch)
            places, batch = [], Batch()
    if batch.spans or batch.logs:
        yield Request(" to ".join(dict.fromkeys(places)), batch)


def _summary(counts: Mapping[str, int], url: str) -> str:
    known = f" It had {counts['known']:,} already." if counts["known"] else ""
    deleted = f" Left out {counts['deleted']:,} that had been deleted." if counts["deleted"] else ""
    revised = f" Revised {counts['revised']:,} that had grown." if counts["revised"] else ""
    return f"Added {counted(counts['added'], 'run')} to {url}.{revised}{known}{deleted}"


def _converted(reader: _FileReader) -> Iterator[Trajectory]:
    """Whole records as they are read, then the runs that all the spans make together."""
    conversion = pipeline.Conversion()
    seen: Counter[tuple[str, str]] = Counter()
    for item in reader:
        if isinstance(item, Record):
            yield conversion.record(item.trajectory)
        else:
            conversion.add(item.batch)
            seen += item.batch.counts
    conversion.add_observed(reader.spooled or [])
    is_empty = not reader.record_count
    for trajectory in conversion.trajectories():
        is_empty = False
        yield trajectory
    if why := diagnosis.why_no_run(seen) or (is_empty and not reader.fault_count and _NOTHING):
        click.echo(why, err=True)
    if is_empty:
        # A mistyped path must not replace --output with an empty file.
        sys.exit(1)
