"""Our own documents, and bare `data` objects."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any

import msgspec

from otel_traj.document import SCHEMA_VERSION, Feedback, Trajectory, format_time, read_data, trajectory_id
from otel_traj.document.record import require_whole
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Record, Source, placed_values, record_at
from otel_traj.formats.importers.building import content_id, from_turns, request_in
from otel_traj.providers.values import mapping, objects
from otel_traj.store.records.columns import MAX_LABEL_LENGTH, label, task_in

_SCORES = ("outcome_score", "judge_score", "rank_score")
_TIMES = ("start_time", "end_time", "timestamp")
_COUNTS = ("_tokens", "_count", "duration_ns", "attempts", "schema_version")


def detect(source: Source) -> bool:
    return any(_is_record(sample) or _is_data(sample) for sample in source.samples)


def read(source: Source) -> Iterator[Record | Fault]:
    for place, value in placed_values(source):
        item = record_at(place, value, read_document)
        yield item._replace(has_id=bool(value.get("id"))) if isinstance(item, Record) else item


def read_document(value: dict[str, Any]) -> Trajectory:
    """A record comes out as it went in. What it lacks follows from its data."""
    if not isinstance(value.get("data"), dict):
        if not _is_data(value):
            raise InvalidInputError("not a trajectory, which has `data`, nor its data, which has `turns`.")
        value = {"data": value} | {key: value[key] for key in ("agent_id", "task", "reward") if key in value}
    require_whole(value["data"])
    record = {key: item for key, item in value.items() if item is not None or key == "task"}
    for keys, reader in (
        (("id", "agent_id"), spellings.label),
        (("reward", *_SCORES), spellings.number),
        (("created_at", "updated_at"), spellings.time),
    ):
        record |= {key: reader(value.get(key), key) for key in keys}
    is_respelt = record["created_at"] != value.get("created_at")
    if not record["id"] or "schema_version" in record["data"]:
        record["data"] = _mended(record["data"], every_time=is_respelt or not record["id"])
    if not (record["id"] and record["agent_id"] and record["created_at"]):
        record = _completed(record)
    record["updated_at"] = record["updated_at"] or record["created_at"]
    try:
        return _checked(msgspec.convert(record, Trajectory, strict=False))
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"{error}.") from None


def _is_record(value: dict[str, Any]) -> bool:
    return isinstance(data := value.get("data"), dict) and ("agent_id" in value or _is_data(data))


def _is_data(value: dict[str, Any]) -> bool:
    turns = value.get("turns")
    return isinstance(turns, list) and ("schema_version" in value or any("messages" in t for t in objects(turns)))


def _checked(record: Trajectory) -> Trajectory:
    if record.id != label(record.id) or "/" in record.id:
        raise InvalidInputError(f"an id has at most {MAX_LABEL_LENGTH} characters, and no slash or NUL.")
    for name in _SCORES:
        if (score := getattr(record, name)) is not None and not 0 <= score <= 1:
            raise InvalidInputError(f"{name} is {score:g}, not from 0 to 1. Give a number on another scale as reward.")
    record.feedback = [_checked_feedback(each) for each in record.feedback]
    return record


def _checked_feedback(given: Feedback) -> Feedback:
    created_at = spellings.time(given.created_at, "feedback's created_at")
    if not (given.name and created_at and math.isfinite(given.value or 0)):
        raise InvalidInputError("feedback needs a name and a created_at, and its value must be a finite number.")
    return msgspec.structs.replace(given, created_at=created_at)


def _completed(record: dict[str, Any]) -> dict[str, Any]:
    data, typed = record["data"], read_data(record["data"])
    if not record["id"] and typed and typed.turns and not {"metadata", "outcome"} <= data.keys():
        built = from_turns(typed.turns, run_id=typed.run_id, tools=typed.tools, metadata=typed.metadata)
        data = data | mapping(built.data) | {key: data[key] for key in ("outcome",) if key in data}
        data["run_id"] = typed.run_id
    agent_id = record["agent_id"] or next((t.agent for t in (typed.turns if typed else []) if t.agent), "unknown")
    run_id = spellings.label(data.get("run_id"), "run_id") or content_id([agent_id, record["reward"], data])
    start, end = (spellings.time(mapping(data.get("metadata")).get(key), key) for key in _TIMES[:2])
    return record | {
        "id": record["id"] or trajectory_id(run_id),
        "agent_id": agent_id,
        "task": record.get("task") or (request_in(typed.turns) if typed else task_in(data)),
        "created_at": record["created_at"] or start or format_time(datetime.now(UTC)),
        "updated_at": record["updated_at"] or end,
        "data": data,
    }


def _mended(data: dict[str, Any], *, every_time: bool) -> dict[str, Any]:
    """`data` with the standard spellings, if that gives it the standard form. Else it is free-form, and stays."""
    if not every_time and read_data(data) and all(map(_is_iso, _times_in(data))):
        return data
    mended = deepcopy(data)
    with suppress(InvalidInputError):
        for holder in _holders(mended):
            _respell(holder, spellings.count, [key for key in holder if key.endswith(_COUNTS)])
            _respell(holder, _keyword, ["role", "status", "fidelity"])
            for typed_part in objects(holder.get("content")) + objects(holder.get("tool_calls")):
                _respell(typed_part, _keyword, ["type"])
        _respell(mapping(mended.get("outcome")), _keyword, ["type"])
        _respell(mapping(mended.get("outcome")), spellings.number, ["confidence"])
        metrics = mapping(mapping(mended.get("metadata")).get("metrics"))
        _respell(metrics, spellings.number, list(metrics))
    if not (typed := read_data(mended)) or typed.schema_version > SCHEMA_VERSION:
        return data
    try:
        for holder in _holders(mended):
            _respell(holder, spellings.time, list(_TIMES))
    except InvalidInputError:
        if every_time:
            raise
        return data  # A backup may hold whatever was posted.
    return mended


def _holders(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The objects whose keys are the document's own."""
    yield from (data, mapping(data.get("metadata")))
    for turn in objects(data.get("turns")):
        yield from (turn, *objects(turn.get("messages")), *objects(turn.get("tool_runs")))


def _times_in(data: dict[str, Any]) -> Iterator[Any]:
    return (time for holder in _holders(data) for key in _TIMES if (time := holder.get(key)))


def _is_iso(time: Any) -> bool:
    with suppress(TypeError, ValueError):
        return bool(datetime.fromisoformat(time))
    return False


def _keyword(value: Any, _name: str) -> str:
    return str(value).strip().lower()


def _respell(holder: dict[str, Any], reader: Callable[[Any, str], Any], keys: list[str]) -> None:
    holder.update({key: reader(holder[key], key) for key in keys if isinstance(holder.get(key), str | float)})
