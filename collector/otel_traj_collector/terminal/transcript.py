"""One trajectory as a person reads it in a terminal: what it was, then what was said and done."""

import textwrap
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import click
import msgspec

from otel_traj import jsontext
from otel_traj.document import Data, Failure, Media, Message, Other, Reasoning, Text, ToolCall, Turn, read_data
from otel_traj_collector import display, terminal
from otel_traj_collector.display import counted, joined, named
from otel_traj_collector.terminal import bold, dim, printable

_LABEL_WIDTH = 10
_MIN_TEXT_WIDTH = 30
_NESTING = " " * _LABEL_WIDTH + "│ "

_LABEL_COLOURS = {"user": "cyan", "assistant": "green", "call": "yellow", "error": "red", "Error": "red"}


@dataclass
class Page:
    full: bool
    lines: list[str] = field(default_factory=list)
    folded: bool = False

    def add(
        self, label: str, text: str, *, depth: int = 0, aside: str = "", max_lines: int = 12, quiet: bool = False
    ) -> None:
        """`text` may be raw: it is made safe here. `label` and `aside` must be safe already."""
        margin = (_NESTING + "│ " * (depth - 1)) if depth else ""
        text, hidden = self._fold(text.strip("\r\n"), max_lines)
        aside = " ".join(filter(None, [f"… {hidden:,} more characters" if hidden else "", aside and f"({aside})"]))
        columns = terminal.width()
        room = columns and max(_MIN_TEXT_WIDTH, columns - len(margin) - _LABEL_WIDTH)
        rows = [row for line in printable(text).split("\n") for row in _wrapped(line, room)]
        aside_fits = not room or len(rows[-1]) + len(aside) < room
        rows = [dim(row) if quiet and row else row for row in rows]
        if aside and aside_fits:
            rows[-1] += (" " if rows[-1] else "") + dim(aside)
        elif aside:
            rows += map(dim, _wrapped(aside, room))
        colour = _LABEL_COLOURS.get(label.strip())
        lead = click.style(label.ljust(_LABEL_WIDTH), fg=colour, bold=not quiet, dim=quiet)
        for row in rows:
            self.lines.append((dim(margin) if margin else "") + lead + row)
            lead = " " * _LABEL_WIDTH

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def _fold(self, text: str, max_lines: int) -> tuple[str, int]:
        kept = "\n".join(text[: max_lines * 100].split("\n")[:max_lines])
        # A note that hides a few words saves nothing.
        if self.full or len(text) - len(kept) < 40:
            return text, 0
        self.folded = True
        return kept, len(text) - len(kept)


def _wrapped(line: str, room: int | None) -> list[str]:
    if not room or terminal.cells(line) <= room:
        return [line]
    # textwrap counts characters, and some take two columns.
    return textwrap.wrap(line, room * len(line) // max(len(line), terminal.cells(line)), break_on_hyphens=False) or [""]


_BRIEF_LINES = 4
_FREE_FORM_LINES = 60
_MAX_DEPTH = 8
_NOTABLE_STOPS = {
    "length": "cut off at the token limit",
    "max_tokens": "cut off at the token limit",
    "content_filter": "stopped by a content filter",
}


def transcript(record: dict[str, Any], *, full: bool = False) -> list[str]:
    page = Page(full, [bold(display.text(record["id"]))])
    _header(page, record)
    rest = record["data"]
    data = read_data(rest)
    if data and ("schema_version" in rest or any(turn.messages for turn in data.turns)):
        _Conversation(page, data.turns).write()
        if data.metadata.error and not (data.turns and data.turns[-1].error):
            page.add("error", _failure(data.metadata.error), aside="ended the run")
        rest = {key: value for key, value in rest.items() if key not in Data.__struct_fields__}
    if rest:
        page.gap()
        page.add("data", msgspec.json.format(jsontext.dumps(rest)).decode(), max_lines=_FREE_FORM_LINES)
    if page.folded:
        page.gap()
        page.lines.append(dim("Long text is folded; --full prints all of it."))
    return page.lines


def _header(page: Page, record: dict[str, Any]) -> None:
    metadata = display.section(record, "metadata")
    reward, processing = record["reward"], record["processing"]
    rows = {
        "Task": record["task"],
        "Agent": joined(
            display.text(record["agent_id"]),
            named("model", metadata.get("models")),
            named("group", metadata.get("group")),
            named("conversation", metadata.get("conversation_id")),
            named("user", metadata.get("user_id")),
            named("tags", record["tags"]),
        ),
        "Run": joined(
            display.local_time(record["created_at"]),
            display.duration(metadata.get("duration_ns")),
            counted(metadata.get("step_count"), "step"),
            counted(metadata.get("total_tokens"), "token"),
        ),
        "Result": joined(
            display.text(metadata.get("status")),
            named("outcome", display.section(record, "outcome").get("type")),
            "" if reward is None else f"reward {reward:g}",
            named("score", display.score(record["outcome_score"])),
        ),
        "Judge": record["score_reasoning"],
        "Unjudged": _why_unjudged(processing),
        "Lessons": "\n".join(record["lessons"]),
        "Metrics": display.text(metadata.get("metrics") or None),
        "Gaps": display.text(metadata.get("gaps")),
        "Error": named("Processing failed:", processing["error"]) if processing["state"] == "failed" else "",
    }
    for label, text in rows.items():
        if text:
            page.add(label, text, max_lines=_BRIEF_LINES)
    page.gap()


def _why_unjudged(processing: dict[str, Any]) -> str | None:
    """A failure is told as the record's error."""
    judge = processing.get("judge", {})
    if judge.get("state") not in ("pending", "skipped"):
        return None
    return judge["reason"] or "The run is waiting for the judge."


class _Conversation:
    """Writes each turn once. A result follows its call, and a sub-agent's turns stand between the two."""

    def __init__(self, page: Page, turns: list[Turn]) -> None:
        self._page = page
        self._turns = turns
        self._written: set[int] = set()
        self._last_thread = "main"

    def write(self) -> None:
        for index, turn in enumerate(self._turns):
            self._turn(index, 0 if turn.thread == "main" else 1)

    def _turn(self, index: int, depth: int) -> None:
        if index in self._written:
            return
        self._written.add(index)
        turn = self._turns[index]
        if depth and turn.thread != self._last_thread:
            self._page.add("sub-agent", turn.agent or turn.thread, depth=depth)
        self._last_thread = turn.thread
        if turn.history_rewritten:
            self._page.add("note", "The agent rewrote its history here.", depth=depth, quiet=True)
        waiting = list(turn.messages)
        while waiting:
            message = waiting.pop(0)
            self._message(message, depth, turn)
            for call in message.tool_calls:
                self._call(call, message, index, depth)
                if result := _take_result(waiting, call):
                    self._message(result, depth, turn, answers=call)
        if turn.error:
            self._page.add("error", _failure(turn.error), depth=depth, aside=joined("model call", _attempts(turn)))
        elif not turn.messages:
            self._page.add("note", "A model call whose content was not recorded.", depth=depth, quiet=True)
        elif remark := joined(_NOTABLE_STOPS.get(turn.stop_reason or "", ""), _attempts(turn)):
            self._page.add("note", f"Model call: {remark}", depth=depth, quiet=True)

    def _message(self, message: Message, depth: int, turn: Turn, answers: ToolCall | None = None) -> None:
        aside = "earlier history" if message.context and message.role != "system" else ""
        for part in message.content:
            if isinstance(part, Reasoning):
                thought = part.text or "[encrypted]"
                self._page.add("thinking", thought, depth=depth, max_lines=_BRIEF_LINES, quiet=True)
        text = "\n".join(_shown(part) for part in message.content if not isinstance(part, Reasoning))
        label: str = message.role
        if message.role == "tool":
            label = "  error" if message.is_error else "  result"
            aside = aside or _took(turn, answers)
        elif not text and (message.tool_calls or message.content):
            return
        quiet = message.context or message.role == "system"
        brief = {"max_lines": _BRIEF_LINES} if quiet or message.role == "tool" else {}
        self._page.add(label, text or "[empty]", depth=depth, aside=aside, quiet=quiet, **brief)

    def _call(self, call: ToolCall, message: Message, index: int, depth: int) -> None:
        text = f"{call.function.name} {call.function.arguments}"
        self._page.add("  call", text, depth=depth, max_lines=_BRIEF_LINES, quiet=message.context)
        if call.id is None or depth >= _MAX_DEPTH:
            return
        # Some models reuse call ids, so look no further than this thread's next turn.
        thread = self._turns[index].thread
        for later in takewhile(lambda i: self._turns[i].thread != thread, range(index + 1, len(self._turns))):
            if self._turns[later].parent_tool_call_id == call.id:
                self._turn(later, depth + 1)
        self._last_thread = thread


def _take_result(waiting: list[Message], call: ToolCall) -> Message | None:
    for position, message in enumerate(takewhile(lambda message: message.role == "tool", waiting)):
        if message.tool_call_id == call.id:
            return waiting.pop(position)
    return None


def _took(turn: Turn, call: ToolCall | None) -> str:
    runs = [run for run in turn.tool_runs if call and call.id and run.tool_call_id == call.id and not run.inferred]
    return display.duration(runs[0].duration_ns) if runs and (runs[0].duration_ns or 0) >= 1_000_000 else ""


def _attempts(turn: Turn) -> str:
    return counted(turn.attempts, "attempt") if turn.attempts > 1 else ""


def _shown(part: Text | Media | Other) -> str:
    if isinstance(part, Text):
        return f"[refusal] {part.text}" if part.refusal else part.text
    if isinstance(part, Media):
        size = counted(part.size_bytes, "byte")
        return f"[{joined(part.mime_type or part.modality, part.uri or part.file_id or '', size)}]"
    return f"[{part.kind}] {jsontext.as_text(part.value)}"


def _failure(failure: Failure) -> str:
    return ": ".join(filter(None, [failure.type, failure.message])) or "No reason was recorded."
