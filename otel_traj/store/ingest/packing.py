"""The form of a staged row. It holds a short prompt itself, and names a long one by its keys among the histories."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from psycopg import Connection

from otel_traj import jsontext
from otel_traj.document import Message, ToolDefinition
from otel_traj.document.messages import is_long_prompt
from otel_traj.errors import SetupError
from otel_traj.observation import ModelCall, Observation
from otel_traj.store import histories, media
from otel_traj.store.histories import History, zstd
from otel_traj.store.media import File

# Format 1 is the same without keys.
FORMAT = 2

# A value may be as deep as anywhere else, inside the levels that hold it here.
_MAX_DEPTH = jsontext.MAX_DEPTH + 8
_NODE_BYTES = 300
_POINTER_BYTES = 8
_LATEST_HISTORIES = 256

_encode = msgspec.json.Encoder().encode
_decode_message = msgspec.json.Decoder(Message).decode
_decode_tools = msgspec.json.Decoder(list[ToolDefinition]).decode

# A format and a compressed body.
Row = tuple[int, bytes]


class TooDeepError(Exception):
    """An observation nests so deeply that it could be staged, but not assembled or read again."""


class Shared(msgspec.Struct, array_like=True):
    """The keys of a long prompt. System messages and tools stand apart, since they change by themselves."""

    messages: list[bytes]
    tools: bytes | None = None

    @property
    def keys(self) -> list[bytes]:
        return [*self.messages, self.tools] if self.tools else self.messages


class Body(msgspec.Struct, array_like=True):
    messages: list[msgspec.Raw]
    # Each observation with its input, as indexes into `messages`.
    observations: list[tuple[Observation, list[int] | None]]
    # The keys of each long prompt, by its call's position in `observations`.
    shared: dict[int, Shared] = {}


_decode = msgspec.json.Decoder(Body).decode


class Packed(NamedTuple):
    """A row's body, the histories and files that it names, and the bytes that assembly will read of them."""

    body: bytes
    histories: list[History | File]
    size_bytes: int

    @property
    def keys(self) -> str | None:
        """The histories' keys as text for `KEYS_FROM_TEXT`, since an array cannot hold arrays of different lengths."""
        return " ".join(rf"\x{history.key.hex()}" for history in self.histories) or None


KEYS_FROM_TEXT = "string_to_array(keys, ' ')::bytea[]"


class _Known(NamedTuple):
    messages: list[Message]
    history: History


@dataclass
class Packer:
    """Packs one organisation's rows. It remembers long prompts, so that only what a later one adds is encoded."""

    organization_id: str
    size_bytes: int = 0
    _by_ending: dict[tuple[int, ...], _Known] = field(default_factory=dict)
    _by_key: dict[bytes, _Known] = field(default_factory=dict)
    _tools: dict[bytes, History] = field(default_factory=dict)
    # Encoded messages by `id()`. The message itself is kept too, so that no other object gets its id.
    _encoded: dict[int, tuple[Message, bytes, list[File]]] = field(default_factory=dict)
    # For each trace, the ids of the messages and tools that its size includes.
    _counted: dict[str, set[int]] = field(default_factory=dict)

    def pack(self, observations: list[Observation]) -> Packed:
        """Packs one trace's observations, which must be redacted already, into a row. Raises TooDeepError."""
        # Dialects hand out one object for each distinct message of a batch.
        messages: list[Message] = []
        index_of: dict[int, int] = {}
        items: list[tuple[Observation, list[int] | None]] = []
        shared: dict[int, Shared] = {}
        ends: dict[bytes, History] = {}
        size_bytes = 0
        for item in observations:
            if not isinstance(item, ModelCall) or item.input is None:
                items.append((item, None))
            elif is_long_prompt(item.input, item.tools):
                shared[len(items)], added_bytes = self._share(item, ends)
                size_bytes += added_bytes
                items.append((replace(item, input=None, tools=None if item.tools else item.tools), None))
            else:
                for message in item.input:
                    if index_of.setdefault(id(message), len(messages)) == len(messages):
                        messages.append(message)
                items.append((replace(item, input=None), [index_of[id(m)] for m in item.input]))
        body, files = media.cut(self.organization_id, _encoded((messages, items, shared)))
        return Packed(zstd.compress(body), [*ends.values(), *files], size_bytes + len(body))

    def unpacker(self, connection: Connection, keys: set[bytes]) -> "Unpacker":
        """An unpacker for these histories. Only those that the packer does not remember are read from the database."""
        known = [self._by_key[key] for key in keys if key in self._by_key]
        found = {each.history.key: each.history for each in known}
        found |= {key: self._tools[key] for key in keys if key in self._tools}
        if missing := keys - found.keys():
            # Another replica staged the missing histories. They may well extend one that was staged here.
            known += (latest := list(self._by_key.values())[-_LATEST_HISTORIES:])
            found |= histories.load(connection, missing, [each.history for each in latest])
        return Unpacker(found, {each.history.key: each.messages for each in known})

    def _share(self, call: ModelCall, ends: dict[bytes, History]) -> tuple[Shared, int]:
        """Adds the call's histories to `ends`. Returns their keys, and how many of their bytes are new to its trace."""
        messages = call.input or []
        start = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        shared = Shared([self._history(part, ends).key for part in (messages[:start], messages[start:]) if part])
        counted = self._counted.setdefault(call.trace_id, set())
        new = set(filterfalse(counted.__contains__, map(id, messages)))
        size_bytes = sum(len(self._encoded[each][1]) for each in new)
        if call.tools:
            made = histories.extend(self.organization_id, None, _encoded(call.tools))
            ends[made.key] = tools = self._tools.setdefault(made.key, made)
            self.size_bytes += len(made.message) if tools is made else 0
            shared.tools = tools.key
            if id(tools) not in counted:
                new.add(id(tools))
                size_bytes += len(tools.message)
        counted |= new
        self.size_bytes += _NODE_BYTES * (1 + len(new) // 4)
        return shared, size_bytes

    def _history(self, messages: list[Message], ends: dict[bytes, History]) -> History:
        history, start = None, 0
        for end in range(len(messages), 0, -1):
            known = self._by_ending.get(_ending(messages, end))
            if known and all(map(operator.is_, known.messages, messages)):
                history, start = known.history, end
                # A history keeps all that it extends.
                ends.pop(history.key, None)
                break
        for message in messages[start:]:
            if id(message) not in self._encoded:
                encoded = _encoded(message)
                self._encoded[id(message)] = message, *media.cut(self.organization_id, encoded)
                self.size_bytes += 2 * len(encoded) + _NODE_BYTES
            history = histories.extend(self.organization_id, history, *self._encoded[id(message)][1:])
        assert history
        if start < len(messages):
            self._by_ending[_ending(messages, len(messages))] = self._by_key[history.key] = _Known(messages, history)
            self.size_bytes += _POINTER_BYTES * len(messages) + _NODE_BYTES * (len(messages) - start)
        ends[history.key] = history
        return history


class Unpacker:
    """Reads rows whose histories are among `found`. Equal messages come back as one object."""

    def __init__(self, found: Mapping[bytes, History], decoded: Mapping[bytes, list[Message]] | None = None) -> None:
        self._found, self._decoded = found, decoded or {}
        self._messages: dict[bytes, Message] = {}
        self._tools: dict[bytes, list[ToolDefinition]] = {}
        # A history's messages are the first so many of a list, which the histories that extend it share.
        self._prefixes: dict[bytes, tuple[list[Message], int]] = {}

    def unpack(self, rows: Iterable[Row]) -> list[Observation]:
        observations = []
        for body in map(read_body, rows):
            messages = [self._message(text) for text in map(bytes, body.messages)]
            for at, (item, indexes) in enumerate(body.observations):
                if isinstance(item, ModelCall):
                    if indexes is not None:
                        item.input = [messages[index] for index in indexes]
                    elif at in body.shared:
                        self.fill(item, body.shared[at])
                observations.append(item)
        return observations

    def fill(self, call: ModelCall, shared: Shared) -> None:
        """Gives a call its shared prompt and tools. If a history is missing, the call gets no input."""
        if not all(key in self._found for key in shared.keys):
            return
        call.input = []
        for key in shared.messages:
            call.input += self._history(self._found[key])
        if shared.tools:
            if shared.tools not in self._tools:
                self._tools[shared.tools] = _decode_tools(self._found[shared.tools].message)
            call.tools = self._tools[shared.tools]

    def _message(self, text: bytes) -> Message:
        return self._messages.get(text) or self._messages.setdefault(text, _decode_message(text))

    def _history(self, history: History) -> list[Message]:
        new: list[History] = []
        node: History | None = history
        while node and node.key not in self._prefixes:
            if decoded := self._decoded.get(node.key):
                self._prefixes[node.key] = list(decoded), len(decoded)
            else:
                new.append(node)
                node = node.parent
        messages, length = self._prefixes[node.key] if node else ([], 0)
        if new and length < len(messages):
            messages = messages[:length]
        for node in reversed(new):
            messages.append(self._message(node.message))
            self._prefixes[node.key] = messages, len(messages)
        return messages[: length + len(new)]


def read_body(row: Row) -> Body:
    if row[0] > FORMAT:
        raise SetupError("These spans were staged by a newer otel-traj. Upgrade this one.")
    return _decode(zstd.decompress(row[1]))


def inline_prompt(body: Body, indexes: list[int]) -> list[Message]:
    return [_decode_message(body.messages[index]) for index in indexes]


def is_shallow(observation: Observation) -> bool:
    try:
        Packer("").pack([observation])
    except TooDeepError:
        return False
    return True


def _encoded(value: Any) -> bytes:
    try:
        encoded = _encode(value)
    except RecursionError:
        raise TooDeepError from None
    if jsontext.is_too_deep(encoded, _MAX_DEPTH):
        raise TooDeepError
    return encoded


def _ending(messages: list[Message], end: int) -> tuple[int, ...]:
    """A cheap key for the first `end` messages, which tells most histories apart without reading them all."""
    return end, id(messages[0]), id(messages[end - 2 if end > 1 else 0]), id(messages[end - 1])
