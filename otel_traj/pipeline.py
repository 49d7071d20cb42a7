"""Spans in, trajectories out: the steps that the service, the commands and the span processor share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from otel_traj.assembly import assemble
from otel_traj.assembly.trajectories import give_by_conversation
from otel_traj.dialects import names
from otel_traj.dialects.genai_messages import Parsed
from otel_traj.dialects.reading import read_batch
from otel_traj.dialects.resolving import CallKey, FindBases, with_prompts
from otel_traj.document import Trajectory
from otel_traj.document.scores import RewardRange
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Batch, LogRecord, Span, read_sdk_spans
from otel_traj.redaction import Redactor
from otel_traj.redaction.redactor import Redacted

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


@dataclass(frozen=True)
class Recent:
    """The work done on long prompts, for the batches that repeat them. It serves one redactor, and any threads."""

    parsed: Parsed = field(default_factory=Parsed)
    redacted: Redacted = field(default_factory=Redacted)

    @property
    def size_bytes(self) -> int:
        return self.parsed.size_bytes + self.redacted.size_bytes


def observe(
    batch: Batch, redactor: Redactor | None = None, recent: Recent | None = None, find_bases: FindBases | None = None
) -> list[Observation]:
    """All that is kept of a batch. A span that cannot be read is added to the batch's rejections.

    Without `redactor`, the environment says what is redacted. `find_bases` gives earlier calls that spans refer to.
    """
    recent = recent or Recent()
    allowed = replace(batch, spans=list(filter(_is_allowed, batch.spans)), logs=list(filter(_is_allowed, batch.logs)))
    observations = read_batch(allowed, recent.parsed, find_bases)
    batch.rejected, batch.rejection, batch.missing_bases = allowed.rejected, allowed.rejection, allowed.missing_bases
    return (redactor or Redactor.from_environment()).batch(observations, recent.redacted)


class Conversion:
    """Spans to which no more will be added, on their way to trajectories. Raises SetupError for a bad setting."""

    def __init__(self) -> None:
        self._redactor, self._reward_range = Redactor.from_environment(), RewardRange.from_environment()
        self._observations: list[Observation] = []
        self._clean_messages: set[int] = set()
        self._recent = Recent()
        self._calls: dict[CallKey, ModelCall] = {}

    def add(self, batch: Batch) -> None:
        observations = observe(batch, self._redactor, self._recent, self._earlier_calls)
        self._observations += observations
        self._calls |= with_prompts(observations)

    def _earlier_calls(self, wanted: Iterable[CallKey]) -> dict[CallKey, ModelCall]:
        return {key: self._calls[key] for key in wanted if key in self._calls}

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
    assembly = assemble(observations)
    give_by_conversation(assembly)
    return (run.trajectory(reward_range) for run in assembly.runs)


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
