"""Reads Letta's trajectory v1, an array of records: https://github.com/letta-ai/trajectory"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Function, Message, Metadata, Reasoning, Text, ToolCall, Trajectory, Turn
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Record, Source, record_at
from otel_traj.formats.importers.building import first_request, from_turns, turns_of

_Json = dict[str, Any]
_ROLES = "meta, system, user, reasoning, assistant, tool or observation"


def detect(source: Source) -> bool:
    entries = [entry for sample in source.samples for entry in _entries(sample) if isinstance(entry, dict)]
    return any(_role(entry) == "meta" and "source" in entry for entry in entries)


def read(source: Source) -> Iterator[Record | Fault]:
    """Each meta record begins a run."""
    run = _RunReader(source.place)
    for line, value in json_values(source.text(exact=True), opening=r'\{\s*"role"'):
        place = f"{source.place}:{line}"
        for entry in _entries(value):
            try:
                if isinstance(entry, Broken):
                    raise InvalidInputError(f"broken JSON ({entry.reason}).")
                if not isinstance(entry, dict):
                    raise InvalidInputError(f"a record is {entry!r:.60}. Write an object.")
                if _role(entry) == "meta":
                    yield from run.finished()
                    run = _RunReader(place, entry)
                else:
                    run.add(entry)
            except InvalidInputError as error:
                run.gaps = ["unreadable_content"]
                yield Fault(f"{place}: {error}")
    yield from run.finished()


def _entries(value: Any) -> list[Any]:
    """Letta's normaliser returns the records beside its diagnostics."""
    records = value.get("records") if isinstance(value, dict) else None
    return records if isinstance(records, list) else [value]


def _role(entry: _Json) -> str:
    return str(entry.get("role")).strip().lower()


class _RunReader:
    def __init__(self, place: str, meta: _Json | None = None) -> None:
        self.place, self.meta = place, meta or {}
        self.messages: list[Message] = []
        self.gaps: list[str] = []

    def add(self, entry: _Json) -> None:
        role, time = _role(entry), spellings.time(entry.get("timestamp"), "timestamp")
        text = "" if entry.get("content") is None else jsontext.as_text(entry["content"])
        message = Message("user", [Text(text)] if text else [], timestamp=time)
        match role:
            case "reasoning":
                self._add_reply(replace(message, role="assistant", content=[Reasoning(text)] if text else []))
            case "assistant":
                given = entry.get("tool_calls") or []
                calls = [_call(call) for call in (given if isinstance(given, list) else [given])]
                self._add_reply(replace(message, role="assistant", tool_calls=calls))
            case "tool":
                call_id = spellings.label(entry.get("tool_call_id"), "tool_call_id")
                failed = str(entry.get("ok")).lower() == "false"
                self.messages.append(replace(message, role="tool", tool_call_id=call_id, is_error=failed))
            case "observation":
                self.messages.append(replace(message, sent_as=role))
            case "system" | "user":
                self.messages.append(replace(message, role=role))
            case _:
                raise InvalidInputError(f"role is {entry.get('role')!r:.60}. Write {_ROLES}.")

    def _add_reply(self, piece: Message) -> None:
        """One reply is its reasoning, its text and its calls, each a record. Words after words begin another."""
        last = self.messages[-1] if self.messages else None
        if last and last.role == "assistant" and (last.tool_calls or not (last.text and piece.content)):
            content, calls = last.content + piece.content, last.tool_calls + piece.tool_calls
            self.messages[-1] = replace(last, content=content, tool_calls=calls)
        else:
            self.messages.append(piece)

    def finished(self) -> Iterator[Record | Fault]:
        if self.messages or self.meta:
            yield record_at(self.place, self, _RunReader._trajectory)

    def _trajectory(self) -> Trajectory:
        # The format has no record for an empty reply or a failed call.
        is_unanswered = self.messages and all(message.role != "assistant" for message in self.messages)
        turns = [Turn(messages=self.messages)] if is_unanswered else turns_of(self.messages)
        for turn in turns:
            # Letta's normaliser drops system prompts and cuts results, and its files don't say where.
            turn.model, turn.fidelity = spellings.label(self.meta.get("model"), "model"), "reconstructed"
        attributes: _Json = {key: self.meta[key] for key in ("cwd", "git_branch") if key in self.meta}
        metadata = Metadata(attributes=attributes, gaps=self.gaps)
        if is_unanswered:
            metadata.status, metadata.gaps = "incomplete", [*self.gaps, "no_final_reply"]
        return from_turns(
            turns,
            agent_id=spellings.label(self.meta.get("source"), "source"),
            metadata=metadata,
            task=first_request(self.messages),
        )


def _call(call: Any) -> ToolCall:
    if not isinstance(call, dict) or not (name := spellings.label(call.get("name"), "a tool call's name")):
        raise InvalidInputError("a tool call has no name.")
    arguments = jsontext.as_text(call.get("args") or {})
    return ToolCall(id=spellings.label(call.get("id"), "a tool call's id"), function=Function(name, arguments))
