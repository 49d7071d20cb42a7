"""`import` and `convert`: files to the service, or to another format with no service."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import click

from otel_traj import pipeline
from otel_traj.assembly import assemble
from otel_traj.client.batches import RecordBatcher, send_batch
from otel_traj.client.sender import RETRIES, Sender
from otel_traj.document import Trajectory
from otel_traj.document.scores import RewardRange
from otel_traj.formats.exporters.registry import Options
from otel_traj.formats.files.sources import Record, Request
from otel_traj.formats.importers.registry import files_in, read_paths
from otel_traj.observation import Observation
from otel_traj.otlp import Batch
from otel_traj.redaction import Redactor
from otel_traj_collector.cli.export import Output, output_options
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.display import counted
from otel_traj_collector.terminal import one_line

paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))

_SPANS_A_REQUEST = 256
_CLEAR_LINE = "\r\033[K"


class Reading:
    """Iterating gives what can be read. The rest is named on standard error as it is met.

    With `progress`, a terminal there also shows a bar.
    """

    def __init__(self, paths: Sequence[Path], *, progress: bool = False) -> None:
        self._paths = paths
        self._spooled: list[Observation] | None = None
        self._has_bar = progress and sys.stderr.isatty()
        self.fault_count = self.span_count = self.log_count = self.record_count = 0

    def __iter__(self) -> Iterator[Request | Record]:
        nan_count, first_nan = 0, ""
        with self._bar() as on_read:
            for item in read_paths(self._paths, on_read, self._spooled):
                if isinstance(item, Record):
                    self.record_count += 1
                    if item.had_nan_reward:
                        nan_count, first_nan = nan_count + 1, first_nan or item.place
                    yield item
                elif isinstance(item, Request):
                    self.span_count += len(item.batch.spans)
                    self.log_count += len(item.batch.logs)
                    yield item
                    # Asked only now, since the reader of the spans may add to it.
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

    def trajectories(self) -> Iterator[Trajectory]:
        """Whole records as they are read, then what the pool of all spans makes."""
        reward_range = RewardRange.from_environment()
        observations = []
        self._spooled = []
        for item in self:
            if isinstance(item, Request):
                observations += pipeline.observe(item.batch)
                continue
            record = item.trajectory
            if record.reward is not None and record.outcome_score is None:
                record.outcome_score, record.score_source = reward_range.score(record.reward), "reward"
            yield record
        observations += Redactor.from_environment().observations(self._spooled)
        yield from (run.trajectory(reward_range) for run in assemble(observations).runs)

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
@paths_argument
@url_option
def import_files(paths: tuple[Path, ...], url: str | None) -> None:
    """Send spans, trajectories and chat logs to the service.

    PATHS are what `convert` reads: files, folders, Letta Code's store, or - for standard input. Importing twice adds
    nothing. A file or record that cannot be read is named, the rest go in, and the exit status is 1.
    """
    reading = Reading(paths, progress=True)
    traces: set[str] = set()
    late = refused = 0
    with closing(Sender.to_service(url, retries=RETRIES)) as sender:
        records = RecordBatcher(sender, reading.report)
        for item in _gathered(reading):
            if isinstance(item, Record):
                records.add(item.place, item.trajectory)
                continue
            rejection = send_batch(sender, item.batch)
            traces.update(span.trace_id for span in item.batch.spans)
            late, refused = late + rejection.late, refused + rejection.lost
            if rejection.lost:
                reading.report(f"{item.place}: the service refused {rejection.lost}. {rejection.reason}")
        records.flush()
    if reading.record_count:
        click.echo(_summary(records.counts, sender.name))
    if reading.span_count or reading.log_count:
        logs = f" and {counted(reading.log_count, 'log record')}" if reading.log_count else ""
        spans = f"{counted(reading.span_count, 'span')} of {counted(len(traces), 'trace')}"
        click.echo(f"Sent {spans}{logs} to {sender.name}." + (f" It refused {refused:,}." if refused else ""))
    elif not (reading.fault_count or reading.record_count):
        click.echo("These paths hold no spans and no runs, so nothing was sent.", err=True)
    if late:
        click.echo(f"{late:,} of them belong to runs that it stored before its revision window, and changed nothing.")
    if reading.fault_count:
        sys.exit(1)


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
    return f"Added {counted(counts['added'], 'run')} to {url}.{known}{deleted}"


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
