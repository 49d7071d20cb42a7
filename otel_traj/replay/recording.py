"""The runs to replay: read from a file, the service or a record, and refused unless we hold what the model saw."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import msgspec

from otel_traj import jsontext
from otel_traj.client import Client
from otel_traj.document import GAPS, Data, Media, Message, Trajectory, Turn, prompts, read_data, trajectory_id
from otel_traj.document.record import require_whole
from otel_traj.document.turn_prompts import growing_prompts
from otel_traj.errors import InvalidInputError, NotFoundError, UnavailableError
from otel_traj.formats.files.json_values import Broken
from otel_traj.formats.files.sources import Fault, Source, placed_values
from otel_traj.providers import Request
from otel_traj.redaction.marks import holds_cut, holds_mark

_One: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Trajectory
Replayable: TypeAlias = "_One | Sequence[_One] | Recording"

# The gaps which mean that a call, or a part of one, is missing from the record.
_MISSING = (
    *("no_content", "no_input", "no_output", "dropped_spans"),
    *("dropped_attributes", "unreadable_content", "uploaded_content"),
)
_ADVICE = "Record it again with otel_traj.instrument() or `otel-traj run`, with content capture on."


@dataclass(eq=False, slots=True)
class RecordedCall:
    turn: Turn
    trajectory_id: str
    # Both count from 1: `number` within the call's run, and `position` within the whole recording.
    number: int
    position: int


class Recording:
    """The model calls of one or more runs, oldest run first. Raises InvalidInputError if one cannot be replayed."""

    def __init__(self, records: Sequence[Trajectory]) -> None:
        # An export lists the newest run first.
        self.records = sorted({record.id: record for record in records}.values(), key=lambda record: record.created_at)
        self._runs: list[tuple[Data, list[RecordedCall]]] = []
        self.calls: list[RecordedCall] = []
        # Each run's user, by the run's id.
        self.user_ids: dict[str, str | None] = {}
        for record in self.records:
            data = read_data(record.data)
            if data is None or not data.turns:
                raise InvalidInputError(f"Cannot replay {record.id}: {_why_free_form(record.data)} {_ADVICE}")
            self.user_ids[record.id] = data.metadata.user_id or next(iter(data.metadata.other_user_ids or ()), None)
            before = len(self.calls)
            self.calls += [RecordedCall(turn, record.id, n, before + n) for n, turn in enumerate(data.turns, 1)]
            self._runs.append((data, self.calls[before:]))
        response_ids = {call.turn.response_id for call in self.calls}
        for data, calls in self._runs:
            if reason := _why_inexact(data, response_ids):
                raise InvalidInputError(f"Cannot replay {calls[0].trajectory_id}: {reason}")

    @classmethod
    def load(cls, run: Replayable, *, url: str | None = None) -> Self:
        """Reads runs from files, records or ids. An id is fetched from the service at `url`."""
        if isinstance(run, cls):
            return run
        given: Sequence[Any] = run if isinstance(run, list | tuple) else [run]
        if not (records := [record for each in given for record in _records(each, url)]):
            raise InvalidInputError(f"There is no run to replay in {run}. Record one with `otel-traj run --output`.")
        return cls(records)

    def name(self, call: RecordedCall) -> str:
        return f"turn {call.number}" + (f" of {call.trajectory_id}" if len(self.records) > 1 else "")

    def requests(self) -> Iterator[tuple[RecordedCall, Request]]:
        """Each call with its whole prompt, also where the provider held the start of it from an earlier run."""
        continued = {call.turn.previous_response_id for call in self.calls}
        histories: dict[object, list[Message]] = {}
        for data, calls in self._runs:
            lacking: dict[str, list[Message]] = {}
            for call, (turn, messages) in zip(calls, prompts(data), strict=True):
                if turn.previous_response_id and turn.fidelity == "reconstructed":
                    lacking[turn.thread] = histories.get(turn.previous_response_id, [])
                if turn.thread in lacking:
                    messages = continuing(lacking[turn.thread], messages)
                if turn.response_id in continued and turn.reply:
                    histories[turn.response_id] = [*without_instructions(messages), turn.reply]
                indexes = turn.tool_indexes
                tools = [data.tools[at] for at in indexes] if isinstance(indexes, list) else data.tools
                model = turn.request_model or turn.model
                yield call, Request(model=model, messages=messages, tools=tools, settings=turn.settings)


def without_instructions(messages: list[Message]) -> list[Message]:
    """Drops the leading instructions, which apply to one call and are not in the history that a provider keeps."""
    has_them = bool(messages) and messages[0].role == "system" and messages[0].sent_as not in ("developer", "user")
    return messages[has_them:]


def continuing(history: list[Message], sent: list[Message]) -> list[Message]:
    rest = without_instructions(sent)
    return sent[: len(sent) - len(rest)] + history + rest


def _records(run: object, url: str | None) -> Iterator[Trajectory]:
    if isinstance(run, Trajectory):
        yield _record(msgspec.to_builtins(run), run.id)
    elif isinstance(run, Mapping):
        yield _record(dict(run), "The record")
    elif not isinstance(run, str | os.PathLike):
        raise InvalidInputError(f"Give replay a file, a trajectory's id or a record, not {type(run).__name__}.")
    elif Path(run).is_file():
        source = Source.of_file(Path(run))
        for found in source.with_damage(placed_values(source)):
            if isinstance(found, Fault):
                raise InvalidInputError(found.message)
            yield _record(found[1], found[0])
    elif isinstance(run, str) and run and not re.search(r"[/\\]|\.(?:jsonl?|ndjson|gz|zst)$", run):
        try:
            with Client(url) as client:
                record = client.get(run)
        except (NotFoundError, UnavailableError) as error:
            error.args = (f"There is no file {run}, so it was taken for an id. {error}",)
            raise
        yield _record(record, run)
    else:
        raise InvalidInputError(f"There is no file {run}. Record one with `otel-traj run --output`.")


def _record(value: Any, place: str) -> Trajectory:
    if isinstance(value, Broken):
        raise InvalidInputError(f"{place}: broken JSON ({value.reason}).")
    if isinstance(value, dict) and "turns" in value:
        value = {"data": value}
    if not (isinstance(value, dict) and isinstance(data := value.get("data"), dict)):
        raise InvalidInputError(f"{place} is no trajectory with its data. Make one with `otel-traj export`.")
    require_whole(data)
    named = trajectory_id(str(data.get("run_id") or jsontext.as_text(data))) if not value.get("id") else ""
    try:
        lacking = {"id": named, "agent_id": "unknown", "created_at": "", "updated_at": ""}
        return msgspec.convert(lacking | {key: item for key, item in value.items() if item is not None}, Trajectory)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"{place}: {error}.") from None


def _why_free_form(data: object) -> str:
    """Why the data cannot be read as turns. It names the wrong field, since the file may have been edited by hand."""
    if isinstance(data, dict) and data.get("turns"):
        try:
            msgspec.convert(data, Data)
        except msgspec.ValidationError as error:
            return f"its data is not in the standard form. {error}."
    return "it has no turns in the standard form."


def _why_inexact(data: Data, response_ids: set[str | None]) -> str | None:
    if gap := next((gap for gap in _MISSING if gap in data.metadata.gaps), None):
        return f"it is not exact ({gap}). {GAPS[gap]} {_ADVICE}"
    # Redaction, and media kept only as a hash, make every later turn `altered`. Such turns can still be matched.
    is_explained = holds_mark([data.tools])
    continuing_threads = set()
    for number, turn in enumerate(data.turns, 1):
        if turn.previous_response_id:
            continuing_threads.add(turn.thread)
            if turn.fidelity == "reconstructed" and turn.previous_response_id not in response_ids:
                return (
                    f"turn {number} is not exact, since it continues a history that the provider holds "
                    f"({turn.previous_response_id}). Replay it together with the earlier runs of its conversation."
                )
        if turn.fidelity == "reconstructed" and turn.thread not in continuing_threads:
            why = f" {GAPS['no_earlier_history']}" if "no_earlier_history" in data.metadata.gaps else ""
            return f"turn {number} is not exact: its prompt is reconstructed.{why} {_ADVICE}"
        if turn.reply is None and turn.stop_reason not in ("error", "cancelled") and not turn.error:
            return f"turn {number} has no reply. {_ADVICE}"
        if turn.reply and _lacks_media([turn.reply]):
            return f"the reply of turn {number} has a file of which only the hash was kept. Record it with its media."
        is_explained = (
            is_explained or holds_mark([turn.messages, turn.other_choices or None]) or _lacks_media(turn.messages)
        )
        if turn.fidelity == "altered" and (not is_explained or holds_cut(turn.messages)):
            return f"turn {number} is not exact: its content was altered, by a cut or by its producer. {_ADVICE}"
    try:
        for turn, _, _ in growing_prompts(data):
            if isinstance(turn.tool_indexes, list) and not set(turn.tool_indexes) <= set(range(len(data.tools))):
                return f"a turn names a tool that the run does not hold. {_ADVICE}"
    except InvalidInputError as error:
        return f"{error}. {_ADVICE}"
    return None


def _lacks_media(messages: list[Message]) -> bool:
    return any(isinstance(part, Media) and part.is_elided for message in messages for part in message.content)
