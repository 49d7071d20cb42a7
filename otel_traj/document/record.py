"""The trajectory record: a run's `data`, with its identity and what has been learnt about it."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from otel_traj.document.data import Data
from otel_traj.errors import InvalidInputError

DEFAULT_ORGANIZATION = "default"
# The key in a listed record's `data` that counts what the list left out.
OMITTED = "omitted_from_list"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Judging(Struct):
    """What the judge did with a run. `reason` says why it failed, waits or skipped it; the rest is of its last call."""

    state: Literal["pending", "done", "failed", "skipped"]
    reason: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Processing(Struct):
    """How far summary, score and embedding have got. `judge` is left out where no judge was named."""

    state: Literal["pending", "done", "failed"] = "pending"
    error: str | None = None
    judge: Judging | UnsetType = UNSET


class Feedback(Struct, kw_only=True, frozen=True):
    """What a person or an evaluator said of a run. With `conversation_id`, of the conversation up to that run."""

    name: str
    value: float | None = None
    comment: str | None = None
    response_id: str | None = None
    conversation_id: str | None = None
    created_at: str

    @property
    def time_ns(self) -> int:
        since_1970 = datetime.fromisoformat(self.created_at) - _EPOCH
        return min(max(0, since_1970 // timedelta(microseconds=1) * 1000), 2**62)


class Trajectory(Struct, kw_only=True):
    """One run of an agent. `data` is any JSON object when it was posted, and is left out on request."""

    id: str
    agent_id: str
    organization_id: str = DEFAULT_ORGANIZATION
    task: str | None = None
    searchable_summary: str | None = None
    lessons: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    reward: float | None = None
    outcome_score: float | None = None
    score_source: Literal["direct", "reward", "judge"] | None = None
    score_reasoning: str | None = None
    judge_score: float | None = None
    rank_score: float | None = None
    feedback: list[Feedback] = field(default_factory=list)
    processing: Processing = field(default_factory=Processing)
    created_at: str
    updated_at: str
    data: dict[str, Any] | UnsetType = UNSET


def read_data(data: dict[str, Any] | UnsetType) -> Data | None:
    """`data` in its typed form, or None if it is free-form."""
    try:
        return msgspec.convert(_with_numeric_metrics(data) if data else data, Data)
    except msgspec.ValidationError:
        return None


def _with_numeric_metrics(data: dict[str, Any]) -> dict[str, Any]:
    """Posted metrics may be true, false or null, which is also how NaN is read."""
    metrics = metadata.get("metrics") if isinstance(metadata := data.get("metadata"), dict) else None
    if not (isinstance(metadata, dict) and isinstance(metrics, dict) and metrics):
        return data
    given = {name: float(each) if type(each) is bool else each for name, each in metrics.items() if each is not None}
    return data | {"metadata": metadata | {"metrics": given}}


def raw_metadata(record: Trajectory) -> dict[str, Any]:
    """`data.metadata` as it was given, or {}. In posted data, its values may be of any type."""
    metadata = (record.data or {}).get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def standard_data(trajectory: Trajectory) -> Data:
    """For a format that needs turns. Raises InvalidInputError if the run has none."""
    data = read_data(trajectory.data)
    if data is None or not data.turns:
        raise InvalidInputError("its data has no turns in the standard form")
    return data


def with_feedback(record: Trajectory, given: Iterable[Feedback]) -> Trajectory:
    """Lists it oldest first, and what was said twice only once. Each name's latest value becomes a metric."""
    ordered = sorted(given, key=lambda each: (each.created_at, each.name, each.value or 0, each.comment or ""))
    last = {msgspec.structs.replace(each, created_at=""): at for at, each in enumerate(ordered)}
    record.feedback = [ordered[at] for at in sorted(last.values())]
    values = {each.name: each.value for each in record.feedback if each.value is not None}
    if values and record.data and "schema_version" in record.data:
        metadata = raw_metadata(record)
        if isinstance(metrics := metadata.get("metrics", {}), dict):
            metadata["metrics"] = metrics | values
    return record


def trajectory_id(run_id: str) -> str:
    """The id follows from the run's, so an agent knows it before anything is stored."""
    h = hashlib.sha256(run_id.encode()).hexdigest()
    return f"trajectory-{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:32]}"


def format_time(moment: datetime | int) -> str:
    """RFC 3339 in UTC with microseconds, from a datetime or from nanoseconds since 1970."""
    if isinstance(moment, int):
        # Assembly formats several times a span, and this takes a third of what datetime does.
        minute, microseconds = divmod(moment // 1000, 60_000_000)
        digits = str(microseconds).zfill(8)
        return f"{_minute(minute)}{digits[:2]}.{digits[2:]}Z"
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str | None) -> datetime | None:
    """In UTC, which is also taken for a time without a zone. Posted data may hold any text, which gives None."""
    try:
        moment = datetime.fromisoformat(text or "")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=256)
def _minute(since_1970: int) -> str:
    return (_EPOCH + timedelta(minutes=since_1970)).isoformat()[:17]


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a trajectory whose `data` has the standard form."""
    (_, data), definitions = msgspec.json.schema_components([Trajectory, Data])
    record = definitions.pop("Trajectory")
    record["properties"]["data"] = data
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **record, "$defs": definitions}


def require_whole(data: dict[str, Any]) -> None:
    """Data from a list would be stored without what the list left out."""
    if OMITTED in data:
        raise InvalidInputError(
            f"data has `{OMITTED}`: it comes from a list or search that left out history, files or token ids. "
            "Take it from `get` or `export`, or list with include_data=true."
        )
