"""Reads a long request at the cost of what is new in it, by comparing its bytes with those of recent requests.

Every format has the history in one array. Its items are read in groups that mean the same wherever they stand. The
groups that open the array as they opened a recent one are skipped, and each of the others is looked up before it is
parsed. No lock is taken, since a finalizer may make a call and a fork may come at any time.
"""

import copy
import functools
import os
import re
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from otel_traj import jsontext
from otel_traj.document import Message
from otel_traj.providers.exchange import Request
from otel_traj.providers.values import ReadItems

# A shorter request takes less time to read than to compare.
MIN_BODY_BYTES = 2**14
RECENT_LIMIT_BYTES = 64 * 2**20
RECENT_LIMIT = 256

_RECENT_S = 900
# A request replaces the one before it although it lacks this many groups, such as those that had a cache mark.
_CHANGED_GROUPS = 4
_PROBE_BYTES = 64
_SEPARATOR = re.compile(rb"[\s,]*")
# Stands for the skipped items. The decoder finds it first in the history only if those were the history's.
_SKIPPED = b'"%s"' % os.urandom(16).hex().encode()


def take_one(items: Iterator[Any]) -> bool:
    next(items)
    return True


@dataclass(frozen=True, eq=False)
class History:
    """Where a format has its history, and how to read any whole groups of its items."""

    key: str
    read: Callable[[Any], list[Message]]
    # Takes the items of one group. False if they ran out, so that a later request may add to the group.
    take_group: Callable[[Iterator[Any]], bool] = take_one


@dataclass(slots=True, weakref_slot=True)
class _Group:
    items: list[bytes]
    messages: list[Message]


@dataclass(eq=False)
class Reading:
    """A request that has been read. It is not changed once it is among the recent ones."""

    history: History
    path: str
    body: bytes
    # Where the array's items start in the body, and the body without them.
    start: int
    rest: bytes = b""
    groups: list[_Group] = field(default_factory=list)
    # Before each group and after the last: how many of the array's bytes, and how many messages, lie behind.
    offsets: "array[int]" = field(default_factory=lambda: array("q", [0]))
    counts: "array[int]" = field(default_factory=lambda: array("q", [0]))
    messages: list[Message] = field(default_factory=list)
    request: Request | None = None
    read_at: float = field(default_factory=time.monotonic)


_recent: dict[Reading, None] = {}
# By their first item. A group lives as long as a reading that has it.
_groups: WeakValueDictionary[tuple[History, bytes], _Group] = WeakValueDictionary()


def forget() -> None:
    _recent.clear()


def read(
    history: History, path: str, body: bytes, read_request: Callable[[str, Any], Request | None]
) -> tuple[Reading, Reading | None] | None:
    """This request's reading, and the recent one that shares the most `Message` objects with it.

    None if the request is short, or its history is not found. Raises ValueError if it is not JSON.
    """
    opening, split = _finders(history.key)
    if len(body) < MIN_BODY_BYTES or not (found := opening.search(body)):
        return None
    reading = Reading(history, path, body, found.end())
    earlier, skipped = _longest_prefix(reading)
    at = reading.start + (earlier.offsets[skipped] if earlier else 0)
    view = memoryview(body)
    try:
        first, *items = map(
            bytes, split(b"".join([view[: reading.start], _SKIPPED, b"" if skipped else b",", view[at:]])).items
        )
    except (ValueError, RecursionError):
        return None
    if first != _SKIPPED:
        return None
    if earlier:
        reading.groups, reading.messages = earlier.groups[:skipped], earlier.messages[: earlier.counts[skipped]]
        reading.offsets, reading.counts = earlier.offsets[: skipped + 1], earlier.counts[: skipped + 1]
    parsed, end, moved = _read_items(reading, items, at)
    reading.rest = body[: reading.start] + body[end:]
    if moved:
        earlier = _holder(moved[-1]) or earlier
    reading.request = _same_but_for_history(reading, earlier)
    if reading.request is None:
        # Some formats are recognised by their items.
        given = ReadItems(parsed or [jsontext.loads(reading.groups[-1].items[-1])], reading.messages)
        reading.request = read_request(path, jsontext.loads(reading.rest) | {history.key: given})
    if reading.request is not None:
        if earlier and skipped + len(moved) >= len(earlier.groups) - _CHANGED_GROUPS:
            _recent.pop(earlier, None)
        _remember(reading)
    return reading, earlier


@functools.cache
def _finders(key: str) -> tuple[re.Pattern[bytes], Callable[[bytes], Any]]:
    body = msgspec.defstruct("Body", [("items", list[msgspec.Raw])], rename={"items": key})
    return re.compile(rb'"%s"\s*:\s*\[' % key.encode()), msgspec.json.Decoder(body).decode


def _longest_prefix(reading: Reading) -> tuple[Reading | None, int]:
    """The recent request whose array begins most like this one's, and how many groups that is."""
    best, groups, best_bytes = None, 0, 0
    for other in reversed(list(_recent)):
        # The first group that would make a longer prefix.
        low = bisect_right(other.offsets, best_bytes)
        if other.history is not reading.history or low == len(other.offsets) or not _ends_alike(reading, other, low):
            continue
        # Comparing only the groups' ends gives an upper bound, which mostly is the answer.
        places = range(len(other.offsets))
        high = bisect_left(places, True, low, key=lambda at: not _ends_alike(reading, other, at)) - 1
        if not _begins_alike(reading, other, high):
            high = bisect_left(places, True, low, high, key=lambda at: not _begins_alike(reading, other, at)) - 1
        if high >= low:
            best, groups, best_bytes = other, high, other.offsets[high]
    return best, groups


def _ends_alike(reading: Reading, other: Reading, groups: int) -> bool:
    end = other.offsets[groups]
    start = max(end - _PROBE_BYTES, 0)
    return reading.body.startswith(other.body[other.start + start : other.start + end], reading.start + start)


def _begins_alike(reading: Reading, other: Reading, groups: int) -> bool:
    prefix = memoryview(other.body)[other.start : other.start + other.offsets[groups]]
    return reading.body.startswith(prefix, reading.start)


def _read_items(reading: Reading, items: list[bytes], at: int) -> tuple[list[Any], int, list[_Group]]:
    """Adds `items`, which start at `at` in the body. Returns those parsed, where all end, and the groups known."""
    history, done = reading.history, 0
    parsed: list[Any] = []
    known: list[_Group] = []

    def parse_from(start: int) -> Iterator[Any]:
        for index in range(start, len(items)):
            parsed.append(item := jsontext.loads(items[index]))
            yield item

    while done < len(items):
        group, is_whole = _groups.get((history, items[done])), True
        if group is not None and group.items == items[done : done + len(group.items)]:
            known.append(group)
        else:
            before = len(parsed)
            is_whole = history.take_group(parse_from(done))
            group = _Group(items[done : done + len(parsed) - before], history.read(parsed[before:]))
        for item in group.items:
            at = _SEPARATOR.match(reading.body, at).end() + len(item)  # type: ignore[union-attr]
        done += len(group.items)
        reading.messages += group.messages
        if is_whole:
            _groups[history, group.items[0]] = group
            reading.groups.append(group)
            reading.offsets.append(at - reading.start)
            reading.counts.append(len(reading.messages))
    return parsed, at, known


def _holder(group: _Group) -> Reading | None:
    """The latest request with this group near its end, which an edit further up leaves in place."""
    ends = ((other, other.groups[-2 * _CHANGED_GROUPS :]) for other in reversed(list(_recent)))
    return next((other for other, last in ends if id(group) in map(id, last)), None)


def _same_but_for_history(reading: Reading, earlier: Reading | None) -> Request | None:
    """The earlier request with this history, if tools, instructions and settings need no reading again."""
    if earlier is None or earlier.request is None or (earlier.path, earlier.rest) != (reading.path, reading.rest):
        return None
    old, new, whole = earlier.messages, reading.messages, earlier.request.messages
    # A format may put messages after the history, and may look at the role that opens it.
    if not (old and new and whole) or whole[-1] is not old[-1] or old[0].role != new[0].role:
        return None
    request = copy.copy(earlier.request)
    request.messages = whole[: len(whole) - len(old)] + new
    return request


def _remember(reading: Reading) -> None:
    others = list(_recent)
    _recent[reading] = None
    excess_bytes = len(reading.body) + sum([len(other.body) for other in others]) - RECENT_LIMIT_BYTES
    for index, other in enumerate(others):
        if excess_bytes <= 0 and len(others) - index < RECENT_LIMIT and reading.read_at - other.read_at < _RECENT_S:
            break
        _recent.pop(other, None)
        excess_bytes -= len(other.body)
