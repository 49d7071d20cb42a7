"""A transcript as the entries that the pages show: numbered, cut to a page's size, and folded by sub-agent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from otel_traj.document import Media, Message, Reasoning, Text, Turn
from otel_traj.document.failures import error_of
from otel_traj.document.media import raster_type
from otel_traj.document.messages import Part
from otel_traj.document.transcript import Event, ToolUse, Transcript
from otel_traj_collector.display import counted, failure_text, joined
from otel_traj_collector.web.texts import Piece, of_value

_MAX_PIECES = 20
_WINDOW_ITEMS = 120
_WINDOW_WEIGHT = 150_000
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
    use: ToolUse | None = None
    number: int = 0
    step: int = 0
    # The sub-agents around the entry, outermost first, each as its thread and name.
    within: tuple[tuple[str, str], ...] = ()
    # Set on the first entry that a model call produced.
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


def entries_of(transcript: Transcript) -> list[Entry]:
    entries: list[Entry] = []
    by_turn: dict[int, list[Entry]] = defaultdict(list)
    for event in transcript.events():
        own = by_turn[event.turn.index]
        if event.kind == "result" and event.message and entries[-1].use is event.use:
            _add_result(entries[-1], event.message)
            continue
        within = tuple((turn.thread, turn.agent or turn.thread) for turn in event.within)
        for entry in _event_entries(event, is_turn_empty=not own):
            entry.number, entry.step, entry.within = len(entries), event.turn.index + 1, within
            entries.append(entry)
            own.append(entry)
        if event.kind == "end":
            written = (e for e in own if e.kind in ("assistant", "call", "failure", "note") and not e.is_context)
            next(written, own[-1]).turn = event.turn.turn
    return entries


def window(items: Sequence[_Item]) -> Sequence[_Item]:
    """The first items, as many as one page shows at a time."""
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


def _event_entries(event: Event, *, is_turn_empty: bool) -> list[Entry]:
    turn, message, use = event.turn.turn, event.message, event.use
    if event.kind == "start":
        return [Entry("rewrite", [], _rewrite_note(turn))] if turn.history_rewritten else []
    if event.kind == "call" and use:
        # A result that reads as an error is marked where it stands. Else only the tool's span says that it failed.
        is_error = use.failed and not (use.result and error_of(use.result) is not None)
        return [Entry("call", [Piece("arguments", use.arguments)], use.name, is_error, use.context, use=use)]
    if message:
        return _message_entries(message, use.name if use else "") if message.content or not message.tool_calls else []
    if turn.error:
        return [Entry("failure", [Piece("output", failure_text(turn.error))], is_error=True)]
    if note := _NOTABLE_STOPS.get(turn.stop_reason or ""):
        return [Entry("note", [], note)]
    return [Entry("note", [], "A model call whose content was not recorded.")] if is_turn_empty else []


def _rewrite_note(turn: Turn) -> str:
    seen = counted(len(turn.prompt_message_ids), "message") if isinstance(turn.prompt_message_ids, list) else ""
    return "The agent rewrote its history here." + (f" The next call saw {seen}." if seen else "")


def _message_entries(message: Message, tool_name: str) -> list[Entry]:
    """Several only for a message with so many parts that a page could not hold it."""
    kind: Kind = "result" if message.role == "tool" else message.role
    pieces, name = _pieces(message), tool_name or message.name or message.sent_as or ""
    is_error = error_of(message) is not None
    is_guess = is_error and not message.is_error
    return [
        Entry(kind, pieces[start : start + _MAX_PIECES], name, is_error, message.context, is_guess)
        for start in range(0, len(pieces) or 1, _MAX_PIECES)
    ]


def _add_result(call: Entry, result: Message) -> None:
    returned = _pieces(result)
    if len(returned) > _MAX_PIECES:
        files = [piece for piece in returned if piece.sha256][: _MAX_PIECES - 1]
        returned = [Piece("output", "\n".join(piece.text for piece in returned)), *files]
    call.pieces += returned
    call.has_result = True
    if error_of(result) is not None:
        call.is_error, call.is_guess = True, not result.is_error


def _pieces(message: Message) -> list[Piece]:
    return [_piece(part, message) for part in message.content]


def _piece(part: Part, message: Message) -> Piece:
    if isinstance(part, Text):
        if message.role == "tool":
            return Piece("output", part.text)
        return Piece("refusal" if part.refusal else "prose" if message.role == "assistant" else "typed", part.text)
    if isinstance(part, Reasoning):
        return Piece("reasoning", part.text or "The provider sent this reasoning encrypted.")
    if isinstance(part, Media):
        where = part.uri or part.file_id or ""
        text = joined(part.modality, part.mime_type or "", counted(part.size_bytes, "byte"), where)
        if not part.data:
            return Piece("media", joined(text, "not kept" if part.is_elided else ""))
        sha256 = part.sha256 or Media.from_base64(part.modality, None, part.data).sha256
        return Piece("media", text, sha256=sha256, is_image=raster_type(part.data) is not None)
    return of_value(part.value, part.kind)
