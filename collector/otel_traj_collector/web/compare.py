"""Two runs side by side, and the point at which they diverge.

Tool calls are paired by the alignment that failure modes use. Two samples of a model hardly ever use the same words, so
wording and thoughts do not count: runs diverge at the first call or result that differs. Once neither run calls another
tool, they diverge at the first message that differs.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from fastapi import APIRouter, Request, Response

from otel_traj import jsontext
from otel_traj.document.fingerprints import shared_length
from otel_traj.document.transcript import Transcript
from otel_traj.learning import Step, align, steps_of
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import whole_number
from otel_traj_collector.http.replies import invalid
from otel_traj_collector.web.entries import Entry, window
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.shown_run import ShownRun
from otel_traj_collector.web.texts import Piece
from otel_traj_collector.web.twins import contrast

router = APIRouter(include_in_schema=False)

_EXCERPT_CHARS = 40


@dataclass(eq=False)
class Row:
    """`kind` is that of the alignment's pair, or `talk` for all but the runs' own tool calls."""

    a: Entry | None
    b: Entry | None
    kind: str = "talk"
    # Of a moved call, the same call in the other run.
    counterpart: Entry | None = None
    # A link leads to this row, and its differences are unfolded.
    is_pivot: bool = False

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in (self.a, self.b) if entry]

    @property
    def weight(self) -> int:
        return sum(entry.weight for entry in self.entries)

    @cached_property
    def is_same(self) -> bool:
        return self.a is not None and self.b is not None and _is_same(self.a, self.b)

    @cached_property
    def results(self) -> tuple[Entry, Entry] | None:
        """The results in runs A and B, if the same call had different results."""
        a, b = self.a or self.counterpart, self.b or self.counterpart
        if not (a and b) or _is_same(a, b):
            return None
        if self.kind == "thought":
            return (a, b) if a.is_error != b.is_error else None
        is_one_call = self.kind in ("same", "result", "moved") or a.kind == b.kind == "result"
        return (a, b) if is_one_call else None

    @cached_property
    def differs(self) -> bool:
        """Whether the two sides differ in more than wording."""
        if self.kind == "talk":
            is_model_failure = any(entry.kind == "failure" for entry in self.entries) and len(self.entries) == 1
            return is_model_failure or (not self.is_same and any(e.kind in ("call", "result") for e in self.entries))
        return self.kind in ("arguments", "only") or self.results is not None

    @property
    def excerpts(self) -> list[str]:
        """Where the two results first differ, which is hard to see in long ones."""
        texts = [_result_text(entry) for entry in self.results or ()]
        if not texts or texts[0] == texts[1]:
            return []
        at = shared_length(texts[0], texts[1])
        start, end = max(at - _EXCERPT_CHARS, 0), at + _EXCERPT_CHARS
        return ["…" * (start > 0) + text[start:end] + "…" * (end < len(text)) for text in texts]

    def differing(self, piece: int) -> list[str]:
        """The fields in which two calls of one tool differ: in their arguments (0), or else in their results (1)."""
        a, b = self.a, self.b
        wanted = {"arguments": 0, "result": 1}.get(self.kind)
        if not (a and b) or piece != wanted or piece >= min(len(a.pieces), len(b.pieces)):
            return []
        return _differing_fields(a.pieces[piece], b.pieces[piece])


@dataclass(frozen=True)
class Finding:
    row: Row
    text: str


@dataclass(frozen=True)
class Comparison:
    """`diverged` is empty, and there is no `first` difference, if the runs never diverge."""

    shared: list[Row]
    diverged: list[Row]
    first: Finding | None
    # The first call that differs, if only results differ before it.
    first_call: Finding | None

    @property
    def rows(self) -> list[Row]:
        return self.shared + self.diverged


@router.get("/compare")
def compare_runs(request: Request, operations: CallerOperations) -> Response:
    """`shared` and `diverged` are the first rows to show of the two parts."""
    for name in "ab":
        if not request.query_params.get(name):
            raise invalid(name, "give the ids of two runs as a and b, or choose Compare on the page of a run")
    a, b = (ShownRun.load(operations, request.query_params[name]) for name in "ab")
    comparison = compare(a.transcript, a.entries, b.transcript, b.entries)
    decisive = _decisive(comparison, a, b)
    for finding in filter(None, (comparison.first, comparison.first_call, decisive)):
        finding.row.is_pivot = True
    starts = {name: whole_number(request, name) or 0 for name in ("shared", "diverged")}
    shown = {name: window(getattr(comparison, name)[start:]) for name, start in starts.items()}
    return page(request, "compare.html", a=a, b=b, comparison=comparison, decisive=decisive, starts=starts, shown=shown)


def compare(a: Transcript | None, ours: list[Entry], b: Transcript | None, theirs: list[Entry]) -> Comparison:
    """Each transcript comes with its entries."""
    rows = list(_rows(ours, _steps(a, ours), theirs, _steps(b, theirs)))
    differences = [at for at, row in enumerate(rows) if row.differs]
    if differences:
        pivot = start = differences[0]
        while start and _leads_to(rows[start - 1], rows[pivot], [*ours[-1:], *theirs[-1:]]):
            start -= 1
        first = Finding(rows[pivot], _reason(rows, pivot))
        call = next((at for at in differences if rows[at].kind in ("arguments", "only")), pivot)
        first_call = Finding(rows[call], _reason(rows, call)) if call != pivot else None
        return Comparison(rows[:start], rows[start:], first, first_call)
    end = max((at + 1 for at, row in enumerate(rows) if row.kind not in ("talk", "thought")), default=0)
    for at in range(end, len(rows)):
        if rows[at].kind == "talk" and not rows[at].is_same:
            text = "They make the same tool calls, and differ in what is said next." if end else "Their words differ."
            return Comparison(rows[:at], rows[at:], Finding(rows[at], text), None)
    return Comparison(rows, [], None, None)


def _decisive(comparison: Comparison, a: ShownRun, b: ShownRun) -> Finding | None:
    """If one run failed and the other passed, the difference that failure modes would blame."""
    for name, failed, passed in (("A", a, b), ("B", b, a)):
        if (failed.result, passed.result) == ("failed", "passed"):
            found = contrast(failed, [passed])
            if found and found.departure and (entry := found.twin_entry or found.entry):
                rows = (row for row in comparison.rows if row.a is entry or row.b is entry)
                return Finding(next(rows), f"In {name}, which failed, {found.in_short}.")
    return None


def _steps(transcript: Transcript | None, entries: list[Entry]) -> dict[int, Step]:
    """The run's own calls, by the numbers of their entries."""
    by_use = dict(zip(map(id, transcript.uses), steps_of(transcript), strict=True)) if transcript else {}
    calls = (entry for entry in entries if entry.kind == "call" and not entry.is_context)
    return {entry.number: by_use[id(entry.use)] for entry in calls if id(entry.use) in by_use}


def _rows(ours: list[Entry], left: dict[int, Step], theirs: list[Entry], right: dict[int, Step]) -> Iterator[Row]:
    pairs = align(list(left.values()), list(right.values()))
    calls_a, calls_b = [ours[number] for number in left], [theirs[number] for number in right]
    alone: dict[int, Row] = {}
    paired = []
    moved: dict[tuple[str, int, bool], deque[Row]] = defaultdict(deque)
    for pair in pairs:
        a = None if pair.left is None else calls_a[pair.left]
        b = None if pair.right is None else calls_b[pair.right]
        row = Row(a, b, pair.kind)
        if a and b:
            paired.append((a.number, b.number, row))
            continue
        [entry] = row.entries
        alone[id(entry)] = row
        if pair.kind == "moved":
            step = (left if a else right)[entry.number]
            if waiting := moved[step.tool, step.call, not a]:
                other = waiting.popleft()
                row.counterpart, other.counterpart = other.entries[0], entry
            else:
                moved[step.tool, step.call, bool(a)].append(row)
    i = j = 0
    for end_a, end_b, row in paired:
        yield from _between(deque(ours[i:end_a]), deque(theirs[j:end_b]), alone)
        yield row
        i, j = end_a + 1, end_b + 1
    yield from _between(deque(ours[i:]), deque(theirs[j:]), alone)


def _between(ours: deque[Entry], theirs: deque[Entry], alone: dict[int, Row]) -> Iterator[Row]:
    """What lies between two pairs of calls: messages, which are paired in order, and the calls that are `alone`."""
    while ours or theirs:
        a, b = (side[0] if side else None for side in (ours, theirs))
        call_a, call_b = alone.get(id(a)), alone.get(id(b))
        if call_a and call_b and call_a.kind == call_b.kind == "only":
            row = Row(a, b, "only")
        elif call := call_a or call_b:
            row = call_b if call_b and call_b.kind != "only" else call
        elif a and b and a.kind == b.kind:
            row = Row(a, b)
        else:
            row = Row(a, None) if len(ours) >= len(theirs) else Row(None, b)
        for entry, side in ((row.a, ours), (row.b, theirs)):
            if entry:
                side.popleft()
        yield row


def _leads_to(row: Row, pivot: Row, last_entries: list[Entry]) -> bool:
    """Words that belong to the difference after them: said with that call, in one run only, or as a run's answer."""
    if row.kind != "talk" or row.is_same:
        return False
    if not (row.a and row.b) or any(entry is last for entry in row.entries for last in last_entries):
        return True
    sides = ((row.a, pivot.a), (row.b, pivot.b))
    return row.a.kind == "assistant" and any(call and call.step == said.step for said, call in sides)


def _reason(rows: list[Row], at: int) -> str:
    row = rows[at]
    a, b, name = row.a, row.b, row.entries[0].name[:80] or "a tool"
    one, other = "AB" if a else "BA"
    if row.results:
        ours, theirs = row.results
        if ours.is_error != theirs.is_error:
            return f"The same call of {name} fails only in {'A' if ours.is_error else 'B'}."
        return f"The same call of {name} returns different results{_named(row.differing(1))}."
    if row.kind == "talk":
        if row.entries[0].kind == "failure":
            return f"A model call fails only in {one}."
        return f"The history of {name} differs." if a and b else f"Only {one} has this result of {name}."
    if row.kind == "arguments":
        return f"Both call {name}, with different arguments{_named(row.differing(0))}."
    if a and b:
        return f"A calls {name}, and B calls {b.name[:80]}."
    if any((later.b if a else later.a) for later in rows[at:] if later.kind not in ("talk", "thought")):
        return f"{one} calls {name}, which {other} does not call here."
    return f"{one} calls {name}, and {other} calls no further tool."


def _named(fields: list[str]) -> str:
    return f": {', '.join(name[:40] for name in fields[:5])}" if fields else ""


def _differing_fields(a: Piece, b: Piece) -> list[str]:
    ours, theirs = a.fields, b.fields
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return []
    return [name for name in ours | theirs if ours.get(name, ...) != theirs.get(name, ...)]


def _is_same(a: Entry, b: Entry) -> bool:
    if (a.kind, a.name, a.is_error, len(a.pieces)) != (b.kind, b.name, b.is_error, len(b.pieces)):
        return False
    return all(
        ours.sha256 == theirs.sha256 and (ours.text == theirs.text or _canonical(ours) == _canonical(theirs))
        for ours, theirs in zip(a.pieces, b.pieces, strict=True)
    )


def _result_text(entry: Entry) -> str:
    return "\n".join(map(_canonical, entry.pieces[entry.kind == "call" :]))


def _canonical(piece: Piece) -> str:
    value = jsontext.parsed(piece.text.strip() or "{}" if piece.kind == "arguments" else piece.text)
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
