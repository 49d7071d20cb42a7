"""Spans in, trajectories out: the steps that every door shares."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from otel_traj.assembly import assemble
from otel_traj.dialects import names
from otel_traj.dialects.reading import read_batch
from otel_traj.document import Trajectory
from otel_traj.document.scores import RewardRange
from otel_traj.observation import Observation
from otel_traj.otlp import Batch, LogRecord, Span, read_sdk_spans
from otel_traj.redaction import Redactor

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


def observe(batch: Batch, redactor: Redactor | None = None) -> list[Observation]:
    """All that is kept of a batch. A span that cannot be read is added to the batch's rejections.

    Without `redactor`, the environment says what is redacted.
    """
    allowed = replace(batch, spans=list(filter(_is_allowed, batch.spans)), logs=list(filter(_is_allowed, batch.logs)))
    observations = read_batch(allowed)
    batch.rejected, batch.rejection = allowed.rejected, allowed.rejection
    return (redactor or Redactor.from_environment()).observations(observations)


def _is_allowed(item: Span | LogRecord) -> bool:
    if names.CAPTURE not in item.attributes and names.CAPTURE not in item.resource:
        return True
    said = (item.attributes.get(names.CAPTURE), item.resource.get(names.CAPTURE))
    return not any(str(value).strip().lower() in ("false", "0") for value in said)


def convert(batches: Iterable[Batch]) -> list[Trajectory]:
    """The trajectories in a pool of spans to which no more will be added."""
    reward_range, redactor = RewardRange.from_environment(), Redactor.from_environment()
    observations = [observation for batch in batches for observation in observe(batch, redactor)]
    return [run.trajectory(reward_range) for run in assemble(observations).runs]


def convert_spans(spans: Iterable["ReadableSpan"]) -> list[Trajectory]:
    return convert([read_sdk_spans(spans)])
