"""Spans in, trajectories out: the steps that the service, the commands and the span processor share."""

from collections.abc import Iterable, Iterator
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


class Conversion:
    """Spans to which no more will be added, on their way to trajectories. Raises SetupError for a bad setting."""

    def __init__(self) -> None:
        self._redactor, self._reward_range = Redactor.from_environment(), RewardRange.from_environment()
        self._observations: list[Observation] = []
        self._clean_messages: set[int] = set()

    def add(self, batch: Batch) -> None:
        self._observations += observe(batch, self._redactor)

    def add_observed(self, observations: list[Observation]) -> None:
        """What another process observed. It is redacted again, since that process may have lacked some patterns."""
        self._observations += self._redactor.observations(observations, self._clean_messages)

    def trajectories(self) -> Iterator[Trajectory]:
        return trajectories_of(self._observations, self._reward_range)

    def record(self, trajectory: Trajectory) -> Trajectory:
        """A whole record that comes beside the spans, redacted and scored as they are."""
        record = self._redactor.record(trajectory)
        if record.reward is not None and record.outcome_score is None:
            record.outcome_score, record.score_source = self._reward_range.score(record.reward), "reward"
        return record


def trajectories_of(observations: list[Observation], reward_range: RewardRange) -> Iterator[Trajectory]:
    return (run.trajectory(reward_range) for run in assemble(observations).runs)


def convert(batches: Iterable[Batch]) -> list[Trajectory]:
    conversion = Conversion()
    for batch in batches:
        conversion.add(batch)
    return list(conversion.trajectories())


def convert_spans(spans: Iterable["ReadableSpan"]) -> list[Trajectory]:
    return convert([read_sdk_spans(spans)])


def _is_allowed(item: Span | LogRecord) -> bool:
    if names.CAPTURE not in item.attributes and names.CAPTURE not in item.resource:
        return True
    said = (item.attributes.get(names.CAPTURE), item.resource.get(names.CAPTURE))
    return not any(str(value).strip().lower() in ("false", "0") for value in said)
