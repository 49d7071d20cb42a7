"""What `convert` and `import` share: their paths, and how they report what they could not read."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import click

from otel_traj import pipeline
from otel_traj.assembly import assemble
from otel_traj.document import Trajectory
from otel_traj.formats.reading import files_in, read_paths
from otel_traj.formats.sources import Record, Request
from otel_traj.observation import Observation
from otel_traj.redaction import Redactor
from otel_traj.scores import RewardRange
from otel_traj_collector.cli.terminal import one_line

paths_argument = click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))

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
