"""Spans in, trajectories out: the steps that every door shares."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from otel_traj.assembly import assemble
from otel_traj.dialects.reading import read_batch
from otel_traj.document import Trajectory
from otel_traj.observation import Observation
from otel_traj.otlp import Batch, read_sdk_spans
from otel_traj.redaction import Redactor
from otel_traj.scores import RewardRange

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


def observe(batch: Batch, redactor: Redactor | None = None) -> list[Observation]:
    """All that is kept of a batch. A span that cannot be read is added to the batch's rejections."""
    return read_batch(batch)


def convert(batches: Iterable[Batch]) -> list[Trajectory]:
    """The trajectories in a pool of spans to which no more will be added."""
    reward_range = RewardRange.from_environment()
    observations = [observation for batch in batches for observation in observe(batch)]
    return [run.trajectory(reward_range) for run in assemble(observations).runs]


def convert_spans(spans: Iterable["ReadableSpan"]) -> list[Trajectory]:
    return convert([read_sdk_spans(spans)])
