"""Two runs side by side, and the point at which they diverge.

Two samples of a model hardly ever use the same words, so wording alone does not count. Runs diverge at the first tool
call that differs, or that fails in only one of them. If the results just before that call differ, they diverge at those
results. Once neither run calls another tool, they diverge at the first message that differs.
"""

import json
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest

from fastapi import APIRouter, Request, Response

from otel_traj import jsontext
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import whole_number
from otel_traj_collector.http.replies import invalid
from otel_traj_collector.web.entries import Entry, window
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.shown_run import ShownRun
from otel_traj_collector.web.texts import Piece

router = APIRouter(include_in_schema=False)

# Finding where runs meet again takes quadratic time or worse, so longer ones are paired in order.
_MAX_REALIGNED = 150
_IDS_AND_TIMES = re.compile(
    r"\b(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?)"
)


@dataclass(frozen=True)
class Row:
    a: Entry | None
    b: Entry | None
    # This row holds the tool calls at which the runs diverge.
    is_pivot: bool = False

    @property
    def weight(self) -> int:
        return sum(entry.weight for entry in (self.a, self.b) if entry)

    @cached_property
    def is_same(self) -> bool:
        return self.a is not None and self.b is not None and _is_same(self.a, self.b)

    @cached_property
    def is_same_call(self) -> bool:
        return bool(self.a and self.b and self.a.kind == self.b.kind == "call" and _asks_same(self.a, self.b))

    def differing(self, piece: int) -> list[str]:
        """The fields in which two calls of one tool differ: in their arguments (0), or else in their results (1)."""
        a, b = self.a, self.b
        if not (a and b and a.kind == b.kind == "call" and a.name == b.name) or self.is_same:
            return []
        if piece != int(self.is_same_call) or piece >= min(len(a.pieces), len(b.pieces)):
            return []
        return _differing_fields(a.pieces[piece], b.pieces[piece])


@dataclass(frozen=True)
class Comparison:
    """`diverged` is empty, and there is no `reason`, if the runs never diverge."""

    shared: list[Row]
    diverged: list[Row]
    reason: str | None


@dataclass
class _Move:
    """A tool call with all that was said before it. A run's last move has no call."""

    talk: list[Entry] = field(default_factory=list)
    call: Entry | None = None


@router.get("/compare")
def compare_runs(request: Request, operations: CallerOperations) -> Response:
    """`shared` and `diverged` are the first rows to show of the two parts."""
    for name in "ab":
        if not request.query_params.get(name):
            raise invalid(name, "give the ids of two runs as a and b, or choose Compare on the page of a run")
    a, b = (ShownRun.load(operations, request.query_params[name]) for name in "ab")
    comparison = compare(a.entries, b.entries)
    starts = {name: whole_number(request, name) or 0 for name in ("shared", "diverged")}
    shown = {name: window(getattr(comparison, name)[start:]) for name, start in starts.items()}
    return page(request, "compare.html", a=a, b=b, comparison=comparison, starts=starts, shown=shown)


def compare(a: list[Entry], b: list[Entry]) -> Comparison:
    ours, theirs = _moves(a), _moves(b)
    at = 0
    while ours[at].call and _agree(ours[at], theirs, at):
        at += 1
    one, other = ours[at], theirs[at]
    ends_alike = not one.call and not other.call and all(row.is_same for row in _rows(one, other))
    if at and not ends_alike and not Row(ours[at - 1].call, theirs[at - 1].call).is_same:
        at -= 1
        one, other = ours[at], theirs[at]
    shared = [row for pair in zip(ours[:at], theirs[:at], strict=True) for row in _rows(*pair)]
    rows = _rows(one, other)
    if one.call or other.call:
        rows[-1] = Row(one.call, other.call, is_pivot=True)
    kept = next((count for count, row in enumerate(rows) if _diverges(row, one, other)), len(rows))
    diverged = rows[kept:] + _realigned(ours[at + 1 :], theirs[at + 1 :])
    return Comparison(shared + rows[:kept], diverged, _reason(one, other, rows[kept:], at) if diverged else None)


def _moves(entries: list[Entry]) -> list[_Move]:
    moves = [_Move()]
    for entry in entries:
        if entry.kind == "call" and not entry.is_context:
            moves[-1].call = entry
            moves.append(_Move())
        else:
            moves[-1].talk.append(entry)
    return moves


def _agree(move: _Move, theirs: list[_Move], at: int) -> bool:
    """Calls of one step run side by side, so the other run's are reordered to match."""
    here = theirs[at]
    for index in range(at, len(theirs)):
        other = theirs[index]
        if not (move.call and here.call and other.call and other.call.step == here.call.step):
            break
        if _asks_same(other.call, move.call) and other.call.is_error == move.call.is_error:
            here.call, other.call = other.call, here.call
            return True
    return False


def _rows(one: _Move, other: _Move) -> list[Row]:
    rows = [Row(*pair) for pair in zip_longest(one.talk, other.talk)]
    return [*rows, Row(one.call, other.call)] if one.call or other.call else rows


def _diverges(row: Row, one: _Move, other: _Move) -> bool:
    if not (row.a and row.b) or row.a is one.call or row.a.kind != row.b.kind:
        return True
    if row.is_same:
        return False
    if not (one.call and other.call):
        # A run's last words are its answer, and so part of what differs.
        is_last = any(not move.call and move.talk[-1] is entry for move, entry in ((one, row.a), (other, row.b)))
        return is_last or not (one.call or other.call)
    return row.a.kind == "assistant" and (row.a.step == one.call.step or row.b.step == other.call.step)


def _reason(one: _Move, other: _Move, rows: list[Row], calls_before: int) -> str:
    a, b = one.call, other.call
    if a and b:
        if a.name != b.name:
            return f"A calls {a.name[:80]}, and B calls {b.name[:80]}."
        if not _asks_same(a, b):
            return f"Both call {a.name[:80]}, with different {_differing(a, b)}."
        if a.is_error != b.is_error:
            return f"The same call of {a.name[:80]} fails only in {'A' if a.is_error else 'B'}."
        return f"The same call of {a.name[:80]} returns different results."
    if call := a or b:
        return f"{'A' if a else 'B'} calls {call.name[:80]}, and {'B' if a else 'A'} calls no further tool."
    fails = [any(entry.kind == "failure" for entry in move.talk) for move in (one, other)]
    if fails[0] != fails[1]:
        return f"A model call fails only in {'A' if fails[0] else 'B'}."
    return "They make the same tool calls, and differ in what is said next." if calls_before else "Their words differ."


def _differing(a: Entry, b: Entry) -> str:
    names = [name[:40] for name in _differing_fields(a.pieces[0], b.pieces[0])]
    return "arguments" + (f": {', '.join(names[:5])}" if names else "")


def _differing_fields(a: Piece, b: Piece) -> list[str]:
    ours, theirs = a.fields, b.fields
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return []
    return [name for name in ours | theirs if ours.get(name, ...) != theirs.get(name, ...)]


def _realigned(ours: list[_Move], theirs: list[_Move]) -> list[Row]:
    spans = [(0, len(ours), 0, len(theirs))]
    if max(len(ours), len(theirs)) <= _MAX_REALIGNED:
        names = [[move.call and move.call.name for move in moves] for moves in (ours, theirs)]
        spans = [code[1:] for code in SequenceMatcher(None, names[0], names[1], autojunk=False).get_opcodes()]
    pairs = (pair for i, j, k, m in spans for pair in zip_longest(ours[i:j], theirs[k:m], fillvalue=_Move()))
    return [row for pair in pairs for row in _rows(*pair)]


def _asks_same(a: Entry, b: Entry) -> bool:
    ours, theirs = a.pieces[0].text, b.pieces[0].text
    return a.name == b.name and (ours == theirs or _canonical(ours) == _canonical(theirs))


def _is_same(a: Entry, b: Entry) -> bool:
    if (a.kind, a.name, a.is_error, len(a.pieces)) != (b.kind, b.name, b.is_error, len(b.pieces)):
        return False
    for ours, theirs in zip(a.pieces, b.pieces, strict=True):
        if ours.sha256 != theirs.sha256:
            return False
        if ours.text != theirs.text:
            texts = [_canonical(ours.text), _canonical(theirs.text)]
            if ours.kind == "output":
                texts = [_IDS_AND_TIMES.sub("", text) for text in texts]
            if texts[0] != texts[1]:
                return False
    return True


def _canonical(text: str) -> str:
    value = jsontext.parsed(text)
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)
