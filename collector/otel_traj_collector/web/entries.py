"""A run's turns as entries in reading order: each message once, a result with its call, a sub-agent between the two."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from otel_traj.document import Data, Failure, Media, Message, Reasoning, Text, ToolCall, Turn, read_data
from otel_traj.document.messages import Part
from otel_traj.document.record import Trajectory
from otel_traj_collector.display import counted, joined
from otel_traj_collector.web.texts import Piece, of_value

_MAX_DEPTH = 6
_MAX_PIECES = 20
_WINDOW_ITEMS = 120
_WINDOW_WEIGHT = 150_000
_ERROR_WORDS = re.compile(r"\s{0,9}(?:[A-Za-z]{0,30}Error:|ERROR:|error:|Traceback \(most recent call last\))")
_NOTABLE_STOPS = {
    "length": "The reply was cut off at the token limit.",
    "max_tokens": "The reply was cut off at the token limit.",
    "content_filter": "A content filter stopped the reply.",
    "cancelled": "The model call was cancelled.",
}

Kind = Literal["system", "user", "assistant", "call", "result", "failure", "rewrite", "note"]


@dataclass(slots=True)
class Entry:
    """A call's first piece is its arguments and the rest its result, unless a sub-agent ran between the two."""

    kind: Kind
    pieces: list[Piece]
    name: str = ""
    is_error: bool = False
    is_context: bool = False
    # Nobody flagged the error: it is read from the result's words.
    is_guess: bool = False
    has_result: bool = False
    delegates: bool = False
    duration_ns: int | None = None
    call_id: str | None = None
    number: int = 0
    step: int = 0
    # The sub-agents that it stands within, outermost first, each as its thread and name.
    within: tuple[tuple[str, str], ...] = ()
    # The model call, on the first entry that it wrote.
    turn: Turn | None = None

    @property
    def weight(self) -> int:
        return sum(piece.weight for piece in self.pieces)


@dataclass
class Fold:
    """Neighbouring entries under one heading: a sub-agent's, or without `agent`, earlier history."""

    agent: str | None
    first: Entry
    items: "list[Entry | Fold]" = field(default_factory=list)
    kind: str = "fold"


class _Weighed(Protocol):
    @property
    def weight(self) -> int: ...


_Item = TypeVar("_Item", bound=_Weighed)


def typed_data(run: Trajectory) -> Data | None:
    """None for free-form data, also if it happens to have a key named `turns`."""
    data = read_data(run.data)
    is_ours = isinstance(run.data, dict) and "schema_version" in run.data
    return data if data and (is_ours or any(turn.messages for turn in data.turns)) else None


def entries_of(data: Data | None) -> list[Entry]:
    return _Reader(data.turns).read() if data else []


def window(items: Sequence[_Item]) -> Sequence[_Item]:
    """As many from the beginning as one page shows at a time."""
    weight = 0
    for count, item in enumerate(items[:_WINDOW_ITEMS], 1):
        if (weight := weight + item.weight) > _WINDOW_WEIGHT:
            return items[:count]
    return items[:_WINDOW_ITEMS]


def folded(entries: Iterable[Entry]) -> list[Entry | Fold]:
    top: list[Entry | Fold] = []
    open_folds: list[tuple[tuple[str, str] | None, Fold]] = []
    for entry in entries:
        path: list[tuple[str, str] | None] = [*entry.within, *[None] * (entry.is_context and entry.kind != "system")]
        while [key for key, _ in open_folds] != path[: len(open_folds)]:
            open_folds.pop()
        for key in path[len(open_folds) :]:
            fold = Fold(key[1] if key else None, entry)
            (open_folds[-1][1].items if open_folds else top).append(fold)
            open_folds.append((key, fold))
        (open_folds[-1][1].items if open_folds else top).append(entry)
    return top


def failure_text(failure: Failure) -> str:
    return ": ".join(filter(None, [failure.type, failure.message])) or "No reason was recorded."


class _Reader:
    def __init__(self, turns: list[Turn]) -> None:
        self._turns = turns
        self._entries: list[Entry] = []
        self._written: set[int] = set()
        # Both are keyed by a call's place, since some models reuse call ids.
        self._results: dict[tuple[int, int, int], Message] = {}
        self._delegated: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        self._paired: set[tuple[int, int]] = set()

    def read(self) -> list[Entry]:
        self._pair()
        for index, turn in enumerate(self._turns):
            self._turn(index, () if turn.thread == "main" else (_sub_agent(turn),))
        return self._entries

    def _pair(self) -> None:
        waiting: dict[tuple[str, str | None], deque[tuple[int, int, int]]] = {}
        latest: dict[str | None, tuple[int, int, int]] = {}
        parents: dict[tuple[str, str], tuple[int, int, int] | None] = {}
        for index, turn in enumerate(self._turns):
            if turn.parent_tool_call_id is not None and turn.thread != "main":
                key, call_at = (turn.thread, turn.parent_tool_call_id), latest.get(turn.parent_tool_call_id)
                if call_at and self._turns[call_at[0]].thread != turn.thread:
                    # A thread stays with its call while another sub-agent uses the same id.
                    is_newer_sibling = (known := parents.get(key)) and self._same_thread(known, call_at)
                    parents[key] = call_at if is_newer_sibling or not known else known
                if parent := parents.get(key):
                    self._delegated[parent].append(index)
            for position, message in enumerate(turn.messages):
                for call in message.tool_calls:
                    waiting[turn.thread, call.id] = deque()
                for order, call in enumerate(message.tool_calls):
                    latest[call.id] = (index, position, order)
                    waiting[turn.thread, call.id].append(latest[call.id])
                calls = waiting.get((turn.thread, message.tool_call_id)) if message.role == "tool" else None
                if calls and self._turns[calls[0][0]].messages[calls[0][1]].context == message.context:
                    self._results[calls.popleft()] = message
                    self._paired.add((index, position))

    def _same_thread(self, one: tuple[int, int, int], other: tuple[int, int, int]) -> bool:
        return self._turns[one[0]].thread == self._turns[other[0]].thread

    def _turn(self, index: int, within: tuple[tuple[str, str], ...]) -> None:
        if index in self._written:
            return
        self._written.add(index)
        turn, own = self._turns[index], []

        def add(entry: Entry) -> None:
            entry.number, entry.step, entry.within = len(self._entries), index + 1, within
            self._entries.append(entry)
            own.append(entry)

        if turn.history_rewritten:
            add(Entry("rewrite", [], _rewrite_note(turn)))
        timed = [run for run in turn.tool_runs if run.tool_call_id and not run.inferred]
        took = {run.tool_call_id: run.duration_ns for run in timed}
        for position, message in enumerate(turn.messages):
            if (index, position) not in self._paired and (message.content or not message.tool_calls):
                for entry in _message_entries(message):
                    add(entry)
            for order, call in enumerate(message.tool_calls):
                result = self._results.get((index, position, order))
                later = self._delegated.get((index, position, order), []) if len(within) < _MAX_DEPTH else []
                add(_call_entry(call, message, None if later else result, took.get(call.id), delegates=bool(later)))
                for each in later:
                    self._turn(each, (*within, _sub_agent(self._turns[each])))
                for entry in _message_entries(result, call.function.name) if later and result else ():
                    add(entry)
        if turn.error:
            add(Entry("failure", [Piece("output", failure_text(turn.error))], is_error=True))
        elif note := _NOTABLE_STOPS.get(turn.stop_reason or ""):
            add(Entry("note", [], note))
        elif not own:
            add(Entry("note", [], "A model call whose content was not recorded."))
        written = (e for e in own if e.kind in ("assistant", "call", "failure", "note") and not e.is_context)
        next(written, own[-1]).turn = turn


def _sub_agent(turn: Turn) -> tuple[str, str]:
    return turn.thread, turn.agent or turn.thread


def _rewrite_note(turn: Turn) -> str:
    seen = counted(len(turn.prompt_message_ids), "message") if isinstance(turn.prompt_message_ids, list) else ""
    return "The agent rewrote its history here." + (f" The next call saw {seen}." if seen else "")


def _message_entries(message: Message, tool_name: str = "") -> list[Entry]:
    """Several only for a message with so many parts that a page could not hold it."""
    kind: Kind = "result" if message.role == "tool" else message.role
    pieces, name = _pieces(message), tool_name or message.name or message.sent_as or ""
    is_guess = _seems_error(message)
    is_error = is_guess or bool(message.is_error)
    return [
        Entry(kind, pieces[start : start + _MAX_PIECES], name, is_error, message.context, is_guess)
        for start in range(0, len(pieces) or 1, _MAX_PIECES)
    ]


def _call_entry(
    call: ToolCall, message: Message, result: Message | None, duration_ns: int | None, *, delegates: bool
) -> Entry:
    returned, is_guess = _pieces(result) if result else [], _seems_error(result)
    if len(returned) > _MAX_PIECES:
        returned = [Piece("output", "\n".join(piece.text for piece in returned))]
    return Entry(
        "call",
        [Piece("arguments", call.function.arguments), *returned],
        call.function.name,
        is_error=is_guess or bool(result and result.is_error),
        is_context=message.context,
        is_guess=is_guess,
        has_result=result is not None,
        delegates=delegates,
        duration_ns=duration_ns,
        call_id=call.id,
    )


def _seems_error(message: Message | None) -> bool:
    """Many formats have no flag for an error, and then the result's first word is all that tells."""
    return bool(message and message.role == "tool" and not message.is_error and _ERROR_WORDS.match(message.text))


def _pieces(message: Message) -> list[Piece]:
    return [_piece(part, message) for part in message.content]


def _piece(part: Part, message: Message) -> Piece:
    if isinstance(part, Text):
        return Piece("refusal" if part.refusal else "output" if message.role == "tool" else "prose", part.text)
    if isinstance(part, Reasoning):
        return Piece("reasoning", part.text or "The provider sent this reasoning encrypted.")
    if isinstance(part, Media):
        where = part.uri or part.file_id or ""
        return Piece("media", joined(part.modality, part.mime_type or "", counted(part.size_bytes, "byte"), where))
    return of_value(part.value, part.kind)
