"""Observations as the bytes of a staged row. Each repeated message is stored once."""

from collections.abc import Iterable

import msgspec
import zstandard
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Message
from otel_traj.errors import SetupError
from otel_traj.observation import ModelCall, Observation

FORMAT = 1

# A value may be as deep as anywhere else, inside the levels that hold it here.
_MAX_DEPTH = jsontext.MAX_DEPTH + 8


class TooDeepError(Exception):
    """What nests this deeply could be staged, but not assembled or read again."""


class _Packed(msgspec.Struct, array_like=True):
    messages: list[msgspec.Raw]
    # Each with its input, as indexes into `messages`.
    observations: list[tuple[Observation, list[int] | None]]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Packed).decode
_decode_message = msgspec.json.Decoder(Message).decode


def pack_each(traces: Iterable[list[Observation]]) -> list[bytes]:
    return compressed(map(pack, traces))


def compressed(packed: Iterable[bytes]) -> list[bytes]:
    return list(map(zstandard.ZstdCompressor(level=1).compress, packed))


def pack_shallow(observations: list[Observation]) -> bytes:
    """As `pack`, but raises TooDeepError."""
    try:
        packed = pack(observations)
    except RecursionError:
        raise TooDeepError from None
    if jsontext.is_too_deep(packed, _MAX_DEPTH):
        raise TooDeepError
    return packed


def is_shallow(observation: Observation) -> bool:
    try:
        pack_shallow([observation])
    except TooDeepError:
        return False
    return True


def pack(observations: list[Observation]) -> bytes:
    """Not yet compressed."""
    # Dialects hand out one object for each distinct message of a batch.
    messages: list[Message] = []
    index_of: dict[int, int] = {}
    packed: list[tuple[Observation, list[int] | None]] = []
    for observation in observations:
        if isinstance(observation, ModelCall) and observation.input is not None:
            for message in observation.input:
                if index_of.setdefault(id(message), len(messages)) == len(messages):
                    messages.append(message)
            packed.append((replace(observation, input=None), [index_of[id(m)] for m in observation.input]))
        else:
            packed.append((observation, None))
    return _encode((messages, packed))


def unpack(rows: Iterable[tuple[int, bytes]]) -> list[Observation]:
    known: dict[bytes, Message] = {}
    observations = []
    for row_format, body in rows:
        if row_format != FORMAT:
            raise SetupError("These spans were staged by a newer otel-traj. Upgrade this one.")
        packed = _decode(zstandard.decompress(body))
        texts = map(bytes, packed.messages)
        messages = [known.get(text) or known.setdefault(text, _decode_message(text)) for text in texts]
        for observation, indexes in packed.observations:
            if isinstance(observation, ModelCall) and indexes is not None:
                observation.input = [messages[index] for index in indexes]
            observations.append(observation)
    return observations
