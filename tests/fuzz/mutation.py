"""Changes an input's values and mostly keeps its syntax, in JSON, JSON Lines, event streams and protobuf."""

import ast
import json
import math
import random

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_NUMBERS = [0, 1, -1, 2, 0.5, 10**9, 2**31, 2**53, 2**63 - 1, 2**63, 2**64, -(2**63), 10**30, 10**400, 1e308, -1e308]
_TEXTS = ["", " ", "\0", "\ud83d", "a\udc00", "²", "İ", "-1", "1e999", "NaN", "9" * 5000, "{}", "[]", "[1]", "{'a': 1}"]
_TIMES = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "1969-12-31T00:00:00Z", "2026-01-02", "data:,"]
_ODD = [
    None,
    True,
    False,
    [],
    {},
    [None],
    [[]],
    [{}],
    [""],
    {"": None},
    math.nan,
    math.inf,
    *_NUMBERS,
    *_TEXTS,
    *_TIMES,
]
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def words_in(files):
    """The short string constants in this source: the keys and keywords that a parser looks for."""
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(text for text in texts if len(text) < 60 and text.count(" ") < 2)


class Mutator:
    """`mutate_bytes` is libFuzzer's own mutator, which knows what the code compared its input with."""

    def __init__(self, words, mutate_bytes):
        self._words, self._mutate_bytes, self._random = words, mutate_bytes, random.Random()

    def __call__(self, data, max_size, seed):
        self._random.seed(seed)
        form, _, body = data.partition(b"\n")
        try:
            if self._chance(0.12):
                body = self._bytes(body)
            else:
                body = self._message(body) if form.endswith(b".pb") else self._text(body)
        except (ValueError, RecursionError, DecodeError):
            body = self._bytes(body)
        return (form + b"\n" + body)[:max_size]

    def _chance(self, share):
        return self._random.random() < share

    def _bytes(self, data):
        return self._mutate_bytes(data or b" ", len(data) + 64)

    def _text(self, body):
        try:
            value = json.loads(body)
        except ValueError:
            return self._lines(body.split(b"\n"))
        return json.dumps(self._value(value), indent=1 if len(body) < 2000 and self._chance(0.05) else None).encode()

    def _lines(self, lines):
        index = self._random.choice([n for n, line in enumerate(lines) if b"{" in line] or [0])
        if self._chance(0.15):
            self._reorder(lines, index)
        else:
            prefix, brace, rest = lines[index].partition(b"{")
            lines[index] = prefix + json.dumps(self._value(json.loads(brace + rest))).encode()
        return b"\n".join(lines)

    def _reorder(self, items, index):
        item = items[index] if self._chance(0.4) else items.pop(index)
        if self._chance(0.6):
            items.insert(self._random.randint(0, len(items)), item)

    def _value(self, value):
        """Changes one place, each with the same chance however deep it lies."""
        top = [value]
        places, holders = [], [top]
        for holder in holders:
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                if isinstance(item := holder[key], dict | list):
                    holders.append(item)
                elif isinstance(item, str) and item[:1] in ("{", "["):
                    places += [(holder, key)] * min(len(item) // 40, 20)
        holder, key = self._random.choice(places)
        other, other_key = self._random.choice(places)
        if holder is top or self._chance(0.7):
            alike = [each[name] for each, name in places if name == key]
            holder[key] = self._changed(
                holder[key], self._random.choice([other[other_key], self._random.choice(alike)])
            )
        elif isinstance(holder, list):
            self._reorder(holder, key)
        elif self._chance(0.4):
            del holder[key]
        else:
            name = self._random.choice(self._words) if self._chance(0.8) else str(other_key)
            holder[name] = holder.pop(key) if self._chance(0.3) else self._new(other[other_key])
        return top[0]

    def _changed(self, value, borrowed):
        if isinstance(value, str) and value[:1] in ("{", "[") and self._chance(0.8):
            try:
                return json.dumps(self._value(json.loads(value)))
            except ValueError:
                return self._string(value)
        if isinstance(value, str) and self._chance(0.2):
            return self._string(value)
        if self._chance(0.1):
            return self._random.choice(
                [[value], json.dumps(value), repr(value), {self._random.choice(self._words): value}]
            )
        return self._new(borrowed)

    def _string(self, text):
        return self._bytes(text.encode("utf-8", "replace")).decode("utf-8", "replace")

    def _new(self, borrowed):
        if self._chance(0.005):
            depth = self._random.choice([30, 120, 250, 400, 800])
            return json.loads('{"a":' * depth + "1" + "}" * depth)
        choices = [borrowed, self._random.choice(self._words), self._random.choice(_ODD), self._random.choice(_ODD)]
        return json.loads(json.dumps(self._random.choice(choices)))

    def _message(self, data):
        fields = [[f.field_number, f.wire_type, f.data] for f in UnknownFieldSet(Empty.FromString(data))]
        if not fields or any(kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32) for _, kind, _ in fields):
            raise ValueError("not a message")
        weights = [8 + (len(value) if kind == _BYTES else 0) ** 0.5 for _, kind, value in fields]
        [index] = self._random.choices(range(len(fields)), weights)
        field = fields[index]
        if self._chance(0.04):
            self._reorder(fields, index)
        elif self._chance(0.04):
            field[0] = self._random.randint(1, 16)
        elif field[1] != _BYTES or self._chance(0.02):
            field[1] = self._random.choice([_VARINT, _FIXED64]) if field[1] == _BYTES else field[1]
            field[2] = self._random.choice([0, 1, 2, 0x300, 2**63 - 1, 2**63, 2**64 - 1, 0x7FF << 52])
        else:
            try:
                field[2] = self._message(field[2])
            except (ValueError, DecodeError):
                field[2] = self._bytes(field[2])
        return b"".join(_encoded(*field) for field in fields)


def _encoded(number, kind, value):
    tag = _varint(number << 3 | kind)
    if kind == _BYTES:
        return tag + _varint(len(value)) + value
    return tag + (
        _varint(value) if kind == _VARINT else (value % 2**64).to_bytes(8, "little")[: 8 if kind == _FIXED64 else 4]
    )


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
