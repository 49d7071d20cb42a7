"""Estimates the memory that a request needs, without decoding it.

Its length is no guide, since two bytes can decode to an object of two hundred. So the bytes that begin a value are
counted: brackets and commas in JSON, and control characters in protobuf.
"""

import re
from collections.abc import Iterator

from otel_traj.errors import TooLargeError

MAX_RECORDS = 250_000
MAX_BRACKETS = 4_000_000
MAX_COMMAS = 12_000_000
MAX_FIELD_BYTES = 8_000_000

# A smaller body can reach no limit.
_SMALL_BYTES = 2**18
_CHUNK_BYTES = 2**20
_JSON_MARKS = b"[{,"
# Every small or recursive protobuf field has a control character in its tag or length. Text has few of them.
_FIELD_MARKS = bytes(range(32))
_NOT_JSON_MARKS = bytes(set(range(256)) - set(_JSON_MARKS))
_NOT_MARKS = bytes(set(_NOT_JSON_MARKS) - set(_FIELD_MARKS))
# An empty attribute, event or link has only one control character, but takes as much memory as a full one.
_EMPTY_ENTRIES = (b"\x32\x00", b"\x4a\x00", b"\x5a\x00", b"\x6a\x00")
# Arrays of numbers, such as embeddings and token ids, are full of control characters but take little memory.
_NUMBERS = re.compile(rb"\x0a(?:(?:\x09\x21.{8}|\x02\x18.|\x03\x18..|\x04\x18...)\x0a){16,}+", re.DOTALL)
# The field numbers from a request to its resources, their scopes, and their spans or log records.
_RECORDS_PATH = (1, 2, 2)
# By wire type. Of the others, 0 is a varint and 2 has a length.
_FIXED_SIZES = {1: 8, 5: 4}


def weigh(body: bytes, *, is_protobuf: bool) -> int:
    """The size of an ordinary body that takes as much memory. JSON inside strings counts, since it is parsed too."""
    if len(body) < _SMALL_BYTES:
        return len(body)
    brackets = commas = fields = number_bytes = 0
    for start in range(0, len(body), _CHUNK_BYTES):
        chunk = body[start : start + _CHUNK_BYTES]
        marks = chunk.translate(None, _NOT_MARKS if is_protobuf else _NOT_JSON_MARKS)
        if is_protobuf and len(marks) > len(chunk) // 8:
            rest = _NUMBERS.sub(b"", chunk)
            marks, number_bytes = rest.translate(None, _NOT_MARKS), number_bytes + len(chunk) - len(rest)
        of_json = marks.translate(None, _FIELD_MARKS)
        more_commas = of_json.count(b",")
        brackets, commas = brackets + len(of_json) - more_commas, commas + more_commas
        fields += len(marks) - len(of_json)
        if marks.count(0) > _CHUNK_BYTES // 64:
            fields += 3 * sum(map(chunk.count, _EMPTY_ENTRIES))
        if brackets > MAX_BRACKETS or commas > MAX_COMMAS or fields > MAX_FIELD_BYTES:
            raise TooLargeError("The body holds millions of separate values. Send less at a time.")
    if fields > MAX_RECORDS:
        for count, _ in enumerate(_entries(memoryview(body), _RECORDS_PATH), 1):
            check_record_count(count)
    return max(len(body), 32 * brackets + 8 * commas + 16 * fields + 8 * number_bytes)


def check_record_count(count: int) -> None:
    if count > MAX_RECORDS:
        raise TooLargeError(f"The request holds more than {MAX_RECORDS:,} spans or records. Send fewer at a time.")


def _entries(message: memoryview, path: tuple[int, ...]) -> Iterator[None]:
    """One item for each field of a request, its resources and their scopes. Damage is left for the decoder to name."""
    at = 0
    while at < len(message):
        yield None
        tag, at = _varint(message, at)
        if tag & 7 in (0, 2):
            number, at = _varint(message, at)
            if tag == path[0] << 3 | 2 and path[1:]:
                yield from _entries(message[at : at + number], path[1:])
            at += number if tag & 7 else 0
        elif tag >> 3:
            at += _FIXED_SIZES.get(tag & 7, 0)
        else:
            return


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 128:
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number, at + index + 1
    return 0, len(data)
