"""Finds the recorded call that a request repeats, at a cost that follows the request's size alone."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from otel_traj.redaction.marks import MARK, OPENING
from otel_traj.replay.comparing import Item, redacted_pattern
from otel_traj.replay.ids_and_times import Judge
from otel_traj.replay.recording import RecordedCall

_WORD = re.compile(r"\w+")
# A word that touches a mark is longer in the request.
_MARK_IN_WORDS = re.compile(rf'(?<!\w)\w*+"?(?:{MARK.pattern}"?\w*+)+|"?(?:{MARK.pattern}"?\w*+)+')
_COMPARED_CHARS = 2000
_MOST_COMPARED = 50


@dataclass(eq=False, slots=True)
class _Node:
    """A node of the prefix tree. It stands for the recorded requests that begin with the same items."""

    key: str = ""
    parent: "_Node | None" = None
    children: dict[str, "_Node"] = field(default_factory=dict)
    # The calls that end here, in recorded order. Each is filed under None, and under the hash of its unmasked items.
    calls: dict[int | None, deque[RecordedCall]] = field(default_factory=dict)
    # All calls that end here, also the used ones.
    ended: list[RecordedCall] = field(default_factory=list)


class Index:
    def __init__(self, requests: Iterable[tuple[RecordedCall, list[Item]]], judge: Judge) -> None:
        self._judge = judge
        self._items: dict[RecordedCall, list[Item]] = {}
        self._root = _Node()
        self._ends: dict[RecordedCall, _Node] = {}
        # The calls that have not been replayed yet, in recorded order.
        self.unused: dict[RecordedCall, None] = {}
        redacted: dict[str, set[str]] = {}
        # Each prompt repeats the items of the one before, so their keys are computed only once.
        known: dict[Item, tuple[Item, str]] = {}
        for call, given in requests:
            node, items = self._root, self._items.setdefault(call, [])
            for each in given:
                item, key = known.get(each) or known.setdefault(each, (each, each.key))
                items.append(item)
                if key not in node.children:
                    node.children[key] = _Node(key, node)
                    if OPENING in key and key not in redacted:
                        redacted[key] = set(_WORD.findall(_MARK_IN_WORDS.sub(" ", key)))
                node = node.children[key]
            for group in (None, hash(tuple(items))):
                node.calls.setdefault(group, deque()).append(call)
            node.ended.append(call)
            self._ends[call], self.unused[call] = node, None
        # A redacted text cannot be looked up by its key, so it is filed under its rarest word.
        counts = Counter(word for words in redacted.values() for word in words)
        self._redacted: dict[str, list[str]] = defaultdict(list)
        for key, words in redacted.items():
            self._redacted[min(words, key=counts.__getitem__, default="")].append(key)

    def find(self, items: list[Item]) -> tuple[RecordedCall | None, object]:
        """The first unused call with these items, and a value that is equal for every request with them.

        Among calls that differ only in ids and times, one that has the request's own comes first.
        """
        nodes = [self._root]
        for item in items:
            keys = self._keys(item)
            nodes = [node.children[key] for node in nodes for key in keys if key in node.children]
        nodes = [node for node in nodes if node.calls]
        for group in (hash(tuple(items)), None):
            if found := [call for node in nodes if (call := self._first_unused(node.calls.get(group), items))]:
                return min(found, key=lambda call: call.position), frozenset(nodes)
        # A request whose ids or times really changed must not pass for a retry of these calls.
        is_repeated = any(not self._changes(call, items) for node in nodes for call in node.ended)
        return None, frozenset(nodes if is_repeated else ())

    def nearest(self, items: list[Item]) -> tuple[RecordedCall, list[str], list[str]]:
        """The recorded call that is most like a request that was not found.

        With it come that call's keys and the request's, redacted in the same places, for a diff.
        """
        given = [self._keys(item) for item in items]
        known = {key for keys in given for key in keys}

        def compared(call: RecordedCall) -> tuple[RecordedCall, list[str], list[str]]:
            recorded = self._keys_of(call)
            held = set(recorded)
            own = [next((key for key in keys if key in held), keys[0]) for keys in given]
            if own == recorded and (changes := self._changes(call, items)):
                at, pairs = changes
                label, old = self._items[call][at]
                new = old
                for before, after in pairs:
                    new = new.replace(before, after)
                recorded[at], own[at] = f"{label}\n{old}", f"{label}\n{new}"
            return call, recorded, own

        def distance(call: RecordedCall) -> tuple[int, bool]:
            recorded = self._keys_of(call)
            shared = sum(key in known for key in recorded)
            apart = len(recorded) - shared + abs(len(items) - shared)
            if not apart and len(recorded) == len(items) and self._changes(call, items):
                apart = 1
            # A used call is chosen only if the request repeats it exactly, or if no unused call is left.
            return apart, call not in self.unused

        distances = {call: distance(call) for call in self._ends}
        left = {call: apart for call, apart in distances.items() if call in self.unused or not apart[0]} or distances
        least = min(left.values())
        closest = [compared(call) for call, apart in left.items() if apart == least][:_MOST_COMPARED]
        return max(closest, key=lambda each: _likeness(each[1], each[2]))

    def last_key(self, call: RecordedCall) -> str:
        """The key of the last message in the call's prompt."""
        messages = (
            key for key in reversed(self._keys_of(call)) if not key.startswith(("definition", "model", "setting"))
        )
        return next(messages, "")

    def _keys(self, item: Item) -> list[str]:
        """The item's own key, followed by the redacted keys of the record that it matches."""
        key = item.key
        if not self._redacted:
            return [key]
        filed = (other for word in {"", *_WORD.findall(key)} for other in self._redacted.get(word, ()))
        return [key, *(other for other in filed if other != key and redacted_pattern(other).match(key))]

    def _keys_of(self, call: RecordedCall) -> list[str]:
        node, keys = self._ends[call], []
        while node.parent:
            keys.append(node.key)
            node = node.parent
        return keys[::-1]

    def _changes(self, call: RecordedCall, items: list[Item]) -> tuple[int, list[tuple[str, str]]] | None:
        """The first item whose ids or times really changed, with those changes. The request has the call's keys."""
        for at, (old, new) in enumerate(zip(self._items[call], items, strict=True)):
            is_request = old.label.startswith(("user", "call of"))
            if old != new and (pairs := self._judge.changes(call, old.text, new.text, is_request=is_request)):
                return at, pairs
        return None

    def _first_unused(self, calls: deque[RecordedCall] | None, items: list[Item]) -> RecordedCall | None:
        while calls and calls[0] not in self.unused:
            calls.popleft()
        return next((call for call in calls or () if call in self.unused and not self._changes(call, items)), None)


def _likeness(recorded: list[str], given: list[str]) -> float:
    old, new = (
        next((a for a, b in zip(*pair, strict=False) if a != b), "") for pair in ((recorded, given), (given, recorded))
    )
    return SequenceMatcher(None, old[:_COMPARED_CHARS], new[:_COMPARED_CHARS]).ratio()
