"""What `--output-format stream-json` prints, and the App Server's WebSocket frames. Neither has the prompt."""

import re
from collections.abc import Iterator
from typing import Any

from otel_traj.dialects import values
from otel_traj.formats.json_values import Broken, json_values
from otel_traj.formats.letta_code import fields
from otel_traj.formats.letta_code.events import StreamedTurn
from otel_traj.formats.letta_code.turns import UserTurn
from otel_traj.formats.sources import Fault, Request, Source
from otel_traj.providers.values import mapping

_OPENING = r'\{\s*"type"\s*:\s*"(system|message|stream_event|stream_delta|result|error|retry|turn_finished)"'
# Hooks print among the records, so other text is a fault only if it is part of a record.
_PART_OF_A_RECORD = re.compile(rf'^{_OPENING}|"(message_type|seq_id|uuid|event_seq)"\s*:')
_ENDS = ("result", "turn_finished")

_Key = tuple[str | None, str | None]


def detect(source: Source) -> bool:
    return any(_kind(record) in ("init", "chunk") for record in source.samples)


def read(source: Source) -> Iterator[Request | Fault]:
    sessions = _Sessions()
    for line, record in json_values(source.text(), opening=_OPENING):
        place = f"{source.place}:{line}"
        if isinstance(record, Broken):
            if _PART_OF_A_RECORD.search(record.text):
                yield Fault(f"{place}: broken JSON ({record.reason}).")
        elif kind := _kind(record):
            if time_ns := _time_ns(record) or sessions.time_ns:
                yield from (Request(place, turn.batch()) for turn in sessions.add(kind, record, time_ns))
            elif kind == "chunk":
                yield Fault(f"{place}: this record has no timestamp such as 2026-01-31T09:00:00Z.")
    yield from (Request(source.place, turn.batch()) for turn in sessions.close_all())


def _kind(record: dict[str, Any]) -> str | None:
    """None for what tells nothing about a turn, and for a hook's own JSON."""
    kind = fields.word(record.get("type"))
    if "session_id" not in record and "runtime" not in record:
        return None
    if kind == "system":
        return "init" if fields.word(record.get("subtype")) == "init" and "agent_id" in record else None
    if kind in ("error", "retry", "queue_batch_dequeued", *_ENDS):
        return kind
    return "chunk" if "message_type" in _chunk(record) else None


def _chunk(record: dict[str, Any]) -> dict[str, Any]:
    return mapping(record.get("delta") or record.get("event")) or record


def _time_ns(record: dict[str, Any]) -> int | None:
    chunk = _chunk(record)
    return fields.time_ns(record.get("timestamp"), record.get("emitted_at"), chunk.get("timestamp"), chunk.get("date"))


class _Sessions:
    """The open turn of each conversation. One process prints one, but a WebSocket may carry many."""

    def __init__(self) -> None:
        self.time_ns: int | None = None
        self._turns: dict[_Key, StreamedTurn] = {}
        self._models: dict[_Key, str | None] = {}
        self._began_ns: dict[_Key, int] = {}
        # Records of stream-json name their session, but not all of them their agent.
        self._keys: dict[str | None, _Key] = {}

    def add(self, kind: str, record: dict[str, Any], time_ns: int) -> Iterator[UserTurn]:
        self.time_ns, key = time_ns, self._key(kind, record)
        turn = self._turns.get(key)
        if kind == "init" or (kind == "queue_batch_dequeued" and (turn is None or turn.has_ended)):
            yield from self._close(key)
            self._began_ns[key] = time_ns
            if kind == "init":
                self._models[key] = values.label(record.get("model"))
        elif kind in _ENDS:
            if turn:
                turn.end(record, time_ns)
            yield from self._close(key)
        elif kind != "queue_batch_dequeued":
            chunk = _chunk(record) if kind == "chunk" else record | {"message_type": kind}
            if turn is None:
                mark = (values.label(chunk.get("run_id")), values.label(chunk.get("id")), time_ns)
                facts = UserTurn(*key, mark, self._began_ns.pop(key, time_ns), time_ns)
                turn = self._turns[key] = StreamedTurn(facts, self._models.get(key))
            turn.add(chunk, time_ns)

    def close_all(self) -> Iterator[UserTurn]:
        for key in list(self._turns):
            yield from self._close(key)

    def _key(self, kind: str, record: dict[str, Any]) -> _Key:
        given = mapping(record.get("runtime")) or _chunk(record)
        key = values.label(given.get("agent_id")), values.label(given.get("conversation_id"))
        if "runtime" in record:
            return key
        session_id = values.label(record.get("session_id"))
        if kind == "init" or session_id not in self._keys:
            self._keys[session_id] = key[0] or session_id, key[1]
        return self._keys[session_id]

    def _close(self, key: _Key) -> Iterator[UserTurn]:
        if (turn := self._turns.pop(key, None)) and (facts := turn.finished()).steps:
            yield facts
