"""Cuts the earlier history out of a document's JSON, so that a chat's runs share it, and puts the same bytes back.

JSON text holds no control characters, so those mark the places.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from otel_traj.store import histories
from otel_traj.store.histories import History

# This byte stands before and after each `_Cut` in the document.
_EDGE = b"\x00"
# In a shared message, these stand for the two values that differ from run to run.
_ID, _TIMESTAMP = b"\x01", b"\x02"


class _Cut(NamedTuple):
    """What a run keeps of a history that was cut out: the number of its first message, and how many it has.

    `timestamp` is that of the system messages within the history, which each run dates by its own first call.
    """

    first_number: int
    length: int
    timestamp: str | None

    def own_values(self) -> Iterator[tuple[bytes, bytes]]:
        timestamp = b'"timestamp":' + msgspec.json.encode(self.timestamp)
        return ((b'"message_id":"message-%d"' % (self.first_number + n), timestamp) for n in range(self.length))


_Found = tuple[list[bytes], list[bytes], _Cut]


class _Message(msgspec.Struct):
    role: Any = None
    context: bool = False
    timestamp: str | None = None


class _Turn(msgspec.Struct):
    messages: list[msgspec.Raw] = []


class _Document(msgspec.Struct):
    turns: list[_Turn]


_decode_document = msgspec.json.Decoder(_Document).decode
_decode_message = msgspec.json.Decoder(_Message).decode
_decode_cut = msgspec.json.Decoder(_Cut).decode


def cut(organization_id: str, document: bytes) -> tuple[bytes, list[History]]:
    """What is left of the document, and each long history that was cut out."""
    found = list(_long_histories(document))
    shared = []
    for _, messages, place in found:
        history = None
        for message, (message_id, timestamp) in zip(messages, place.own_values(), strict=True):
            common = message.replace(message_id, _ID).replace(timestamp, _TIMESTAMP)
            history = histories.extend(organization_id, history, common)
        shared += [history] if history else []
    return _rest(document, found), shared


def restored(rest: bytes, messages: Iterable[bytes]) -> bytes:
    """The document that `cut` was given, from what was left of it and the messages of its histories."""
    pieces, remaining = rest.split(_EDGE), iter(messages)
    for index in range(1, len(pieces), 2):
        place = _decode_cut(pieces[index])
        pieces[index] = b",".join(
            message.replace(_ID, message_id).replace(_TIMESTAMP, timestamp)
            for message, (message_id, timestamp) in zip(
                islice(remaining, place.length), place.own_values(), strict=True
            )
        )
    return b"".join(pieces)


def without_histories(text: bytes) -> tuple[bytes, int]:
    """A document, or what `cut` left of one, as valid JSON without its long histories. Then how many messages went."""
    pieces = (text if _EDGE in text else _rest(text, _long_histories(text))).split(_EDGE)
    kept = pieces[:1]
    for following in pieces[2::2]:
        if following.startswith(b"]"):
            kept[-1] = kept[-1].removesuffix(b",")
        kept.append(following.removeprefix(b","))
    return b"".join(kept), sum(_decode_cut(piece).length for piece in pieces[1::2])


def _rest(document: bytes, found: Iterable[_Found]) -> bytes:
    pieces: list[bytes] = []
    position = 0
    for before, messages, place in found:
        opening, whole = b'"messages":[' + b"".join(message + b"," for message in before), b",".join(messages)
        start = document.index(opening + whole, position) + len(opening)
        pieces += document[position:start], msgspec.json.encode(place)
        position = start + len(whole)
    return _EDGE.join([*pieces, document[position:]])


def _long_histories(document: bytes) -> Iterator[_Found]:
    """For each turn that has one: the messages before its history, and those from its first context to its last."""
    if len(document) < histories.MIN_SHARED_BYTES or b'"context":true' not in document:
        return
    try:
        turns = [[bytes(message) for message in turn.messages] for turn in _decode_document(document).turns]
        read = [[_decode_message(message) for message in messages] for messages in turns]
    except msgspec.ValidationError:  # Posted data may have any shape.
        return
    number = 1
    for messages, fields in zip(turns, read, strict=True):
        reply = next((i for i, each in enumerate(fields) if each.role == "assistant" and not each.context), len(fields))
        if marked := [i for i in range(reply) if fields[i].context]:
            start, end = marked[0], marked[-1] + 1
            if sum(map(len, messages[start:end])) >= histories.MIN_SHARED_BYTES:
                timestamp = next((each.timestamp for each in fields[start:end] if not each.context), None)
                yield messages[:start], messages[start:end], _Cut(number + start, end - start, timestamp)
        number += len(messages)
