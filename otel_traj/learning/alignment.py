"""Aligns the steps of two runs, so that they can be shown and compared side by side."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from otel_traj.document.fingerprints import shared_length
from otel_traj.learning.steps import Step

# The nth call of a tool is compared with the other run's calls of it up to this far from the nth.
_WINDOW = 20


class Pair(Struct, frozen=True):
    """Indexes of two steps that belong together, or of one that has no partner at this place.

    `result` is the same call with another result, and `arguments` the same tool with other arguments. A `thought` is
    never a difference. A `moved` call stands elsewhere in the other run, and one that is `only` here does not.
    """

    left: int | None
    right: int | None
    kind: Literal["same", "result", "arguments", "thought", "moved", "only"]


def align(left: Sequence[Step], right: Sequence[Step]) -> list[Pair]:
    """Every step of both runs once, in order. Equal calls are paired first, then similar ones between those."""
    equal = _equal_calls(left, right)
    spare_left = Counter(map(_call, left)) - Counter(_call(left[i]) for i, _ in equal)
    spare_right = Counter(map(_call, right)) - Counter(_call(right[j]) for _, j in equal)
    moved_left = _moved(left, {i for i, _ in equal}, spare_right)
    moved_right = _moved(right, {j for _, j in equal}, spare_left)

    matches = list(equal)
    for lefts, rights, _ in _gaps(equal, len(left), len(right)):
        ours = [i for i in lefts if i not in moved_left and not left[i].thinking]
        theirs = [j for j in rights if j not in moved_right and not right[j].thinking]
        similar = similar_calls([left[i] for i in ours], [right[j] for j in theirs])
        matches += [(ours[i], theirs[j]) for i, j in _in_order(similar)]

    pairs: list[Pair] = []
    for lefts, rights, match in _gaps(sorted(matches), len(left), len(right)):
        pairs += _unmatched(left, right, lefts, rights, moved_left, moved_right)
        if match:
            a, b = left[match[0]], right[match[1]]
            is_same = (a.result, a.error) == (b.result, b.error)
            pairs.append(Pair(*match, "arguments" if a.call != b.call else "same" if is_same else "result"))
    return pairs


def similar_calls(left: Sequence[Step], right: Sequence[Step]) -> list[tuple[int, int]]:
    """Pairs of calls of one operation, those that share most arguments first. No call is in two."""
    places: dict[str, list[int]] = defaultdict(list)
    for j, step in enumerate(right):
        places[step.operation].append(j)
    seen: Counter[str] = Counter()
    candidates = []
    for i, step in enumerate(left):
        nth, arguments = seen[step.operation], set(step.arguments)
        seen[step.operation] += 1
        for j in places[step.operation][max(0, nth - _WINDOW) : nth + _WINDOW]:
            other = right[j]
            differs = (step.error is None) != (other.error is None)
            candidates.append((-len(arguments.intersection(other.arguments)), differs, i, j))
    found: dict[int, int] = {}
    taken: set[int] = set()
    for _, _, i, j in sorted(candidates):
        if i not in found and j not in taken:
            found[i] = j
            taken.add(j)
    return list(found.items())


def _call(step: Step) -> tuple[str, int]:
    return step.tool, step.call


def _equal_calls(left: Sequence[Step], right: Sequence[Step]) -> list[tuple[int, int]]:
    ours, theirs = ([i for i, step in enumerate(steps) if not step.thinking] for steps in (left, right))
    a, b = [_call(left[i]) for i in ours], [_call(right[j]) for j in theirs]
    # Readers look for where two runs part, so a common beginning is never given up for a longer match further on.
    start = shared_length(a, b)
    found = [(i, i) for i in range(start)]
    for i, j, size in SequenceMatcher(None, a[start:], b[start:]).get_matching_blocks():
        found += [(start + i + n, start + j + n) for n in range(size)]
    return [(ours[i], theirs[j]) for i, j in found]


def _moved(steps: Sequence[Step], matched: set[int], spare: Counter[tuple[str, int]]) -> set[int]:
    moved = set()
    for i, step in enumerate(steps):
        if i not in matched and not step.thinking and spare[_call(step)]:
            spare[_call(step)] -= 1
            moved.add(i)
    return moved


def _in_order(matches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The matches that cross no earlier one."""
    kept: list[tuple[int, int]] = []
    for match in matches:
        at = bisect(kept, match)
        if (at == 0 or kept[at - 1][1] < match[1]) and (at == len(kept) or match[1] < kept[at][1]):
            kept.insert(at, match)
    return kept


def _gaps(
    matches: list[tuple[int, int]], lefts: int, rights: int
) -> Iterator[tuple[range, range, tuple[int, int] | None]]:
    """Each match with the steps of both sides that come before it, then the steps after the last."""
    i = j = 0
    for match in matches:
        yield range(i, match[0]), range(j, match[1]), match
        i, j = match[0] + 1, match[1] + 1
    yield range(i, lefts), range(j, rights), None


def _unmatched(
    left: Sequence[Step],
    right: Sequence[Step],
    lefts: range,
    rights: range,
    moved_left: set[int],
    moved_right: set[int],
) -> Iterator[Pair]:
    thoughts = zip([i for i in lefts if left[i].thinking], [j for j in rights if right[j].thinking], strict=False)
    start_left, start_right = lefts.start, rights.start
    for end_left, end_right in [*thoughts, (lefts.stop, rights.stop)]:
        for i in range(start_left, end_left):
            yield Pair(i, None, "thought" if left[i].thinking else "moved" if i in moved_left else "only")
        for j in range(start_right, end_right):
            yield Pair(None, j, "thought" if right[j].thinking else "moved" if j in moved_right else "only")
        if end_left < lefts.stop:
            yield Pair(end_left, end_right, "thought")
        start_left, start_right = end_left + 1, end_right + 1
