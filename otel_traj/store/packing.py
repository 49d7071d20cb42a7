"""Observations as the bytes of a staged row. Each repeated message is stored once."""

from collections.abc import Iterable

import msgspec
import zstandard
from msgspec.structs import replace

from otel_traj.document import Message
from otel_traj.errors import SetupError
from otel_traj.observation import ModelCall, Observation

FORMAT = 1


class _Packed(msgspec.Struct, array_like=True):
    messages: list[msgspec.Raw]
    # Each with its input, as indexes into `messages`.
    observations: list[tuple[Observation, list[int] | None]]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Packed).decode
_decode_message = msgspec.json.Decoder(Message).decode


def pack_each(traces: Iterable[list[Observation]]) -> list[bytes]:
    compress = zstandard.ZstdCompressor(level=1).compress
    return [compress(_pack(observations)) for observations in traces]


def _pack(observations: list[Observation]) -> bytes:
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
