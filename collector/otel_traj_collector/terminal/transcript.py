"""One trajectory as a person reads it in a terminal: what it was, then what was said and done."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import click
import msgspec

from otel_traj import jsontext
from otel_traj.document import GAPS, Data, Media, Message, Other, Reasoning, Text, Turn
from otel_traj.document.failures import error_of, run_failed
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj_collector import display, terminal
from otel_traj_collector.display import counted, failure_text, joined
from otel_traj_collector.terminal import as_line, bold, dim, named, printable, section
from otel_traj_collector.terminal.listing import totals

_LABEL_WIDTH = 10
_MIN_TEXT_WIDTH = 30
_NESTING = " " * _LABEL_WIDTH + "│ "

_LABEL_COLOURS = {"user": "cyan", "assistant": "green", "call": "yellow", "error": "red", "Error": "red"}
_BRIEF_LINES = 4
_FREE_FORM_LINES = 60
_NOTABLE_STOPS = {
    "length": "cut off at the token limit",
    "max_tokens": "cut off at the token limit",
    "content_filter": "stopped by a content filter",
    "cancelled": "cancelled",
}


@dataclass
class _Page:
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


def transcript(record: dict[str, Any], /, *, full: bool = False) -> list[str]:
    page = _Page(full, [bold(as_line(record["id"]))])
    _header(page, record)
    rest = record["data"]
    if run := Transcript.of(rest):
        _conversation(page, run)
        rest = {key: value for key, value in rest.items() if key not in Data.__struct_fields__}
    if rest:
        page.gap()
        page.add("data", msgspec.json.format(jsontext.dumps(rest)).decode(), max_lines=_FREE_FORM_LINES)
    if page.folded:
        page.gap()
        page.lines.append(dim("Long text is folded; --full prints all of it."))
    return page.lines


def feedback_line(given: dict[str, Any]) -> str:
    value = "" if given["value"] is None else f" {given['value']:g}"
    return joined(as_line(given["name"]) + value, as_line(given["comment"]))


def chat(conversation: dict[str, Any], /, *, full: bool = False) -> list[str]:
    """A conversation's runs one after another. A system prompt is shown when it changes."""
    page = _Page(full, [bold(as_line(conversation["id"]))])
    page.add("Agent", as_line(conversation["agent_ids"]))
    page.add("Totals", totals(conversation))
    prompts: list[str] = []
    for record in conversation["runs"]:
        page.gap()
        page.lines.append(dim(joined(as_line(record["id"]), display.local_time(record["created_at"]))))
        if run := Transcript.of(record["data"]):
            for turn in run.data.turns[:1]:
                former, prompts = prompts, [message.text for message in turn.messages if message.role == "system"]
                turn.messages = [message for message in turn.messages if message.role != "system" or prompts != former]
            _conversation(page, Transcript(run.data))
        elif record["task"]:
            page.add("user", record["task"])
        if record["outcome_score"] is not None:
            page.add("score", display.score(record["outcome_score"]), aside=as_line(record["score_source"]))
        for given in record["feedback"]:
            page.add("feedback", feedback_line(given))
    if page.folded:
        page.gap()
        page.lines.append(dim("Long text is folded; --full prints all of it."))
    return page.lines


def _how_it_ended(record: dict[str, Any]) -> list[str]:
    status, outcome = section(record, "metadata").get("status"), section(record, "outcome").get("type")
    has_failed = run_failed(record["outcome_score"], status)
    if has_failed == (status == "failed"):
        return [as_line(status), named("outcome", outcome)]
    # The outcome is about the ending alone, and its words would contradict the score.
    limit = "hit a limit" if outcome == "partial_success" else ""
    return ["failed" if has_failed else "passed", named("status", status), limit]


def _header(page: _Page, record: dict[str, Any]) -> None:
    metadata = section(record, "metadata")
    reward, processing = record["reward"], record["processing"]
    rows = {
        "Task": record["task"],
        "Agent": joined(
            as_line(record["agent_id"]),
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
        "Fork of": as_line(metadata.get("fork_of")),
        "Result": joined(
            *_how_it_ended(record),
            "" if reward is None else f"reward {reward:g}",
            named("score", display.score(record["outcome_score"])),
        ),
        "Judge": record["score_reasoning"],
        "Unjudged": _why_unjudged(processing),
        "Lessons": "\n".join(record["lessons"]),
        "Metrics": as_line(metadata.get("metrics") or None),
        "Feedback": "\n".join(map(feedback_line, record.get("feedback", ()))),
        "Gaps": _gaps(metadata.get("gaps")),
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


def _gaps(codes: Any) -> str:
    shown = map(as_line, codes if isinstance(codes, list) else [codes])
    return "\n".join(f"{code}: {GAPS[code]}" if code in GAPS else code for code in shown)


def _conversation(page: _Page, run: Transcript) -> None:
    last_thread = "main"
    for event in run.events():
        turn, depth = event.turn.turn, len(event.within)
        if event.kind == "start":
            if depth and turn.thread != last_thread:
                page.add("sub-agent", turn.agent or turn.thread, depth=depth)
            if turn.replayed:
                page.add("replayed", "This step is from the origin's record.", depth=depth, quiet=True)
            if turn.history_rewritten:
                page.add("note", "The agent rewrote its history here.", depth=depth, quiet=True)
        elif event.kind == "end":
            _turn_ending(page, turn, depth)
        elif event.kind == "call" and (use := event.use):
            page.add("  call", f"{use.name} {use.arguments}", depth=depth, max_lines=_BRIEF_LINES, quiet=use.context)
        elif event.message:
            _message(page, event.message, depth, event.use)
        last_thread = turn.thread
    if (error := run.data.metadata.error) and not (run.turns and run.data.turns[-1].error):
        page.add("error", failure_text(error), aside="ended the run")


def _turn_ending(page: _Page, turn: Turn, depth: int) -> None:
    if turn.error:
        page.add("error", failure_text(turn.error), depth=depth, aside=joined("model call", _attempts(turn)))
    elif not turn.messages:
        page.add("note", "A model call whose content was not recorded.", depth=depth, quiet=True)
    elif remark := joined(_NOTABLE_STOPS.get(turn.stop_reason or "", ""), _attempts(turn)):
        page.add("note", f"Model call: {remark}", depth=depth, quiet=True)


def _message(page: _Page, message: Message, depth: int, answers: ToolUse | None) -> None:
    aside = "earlier history" if message.context and message.role != "system" else ""
    for part in message.content:
        if isinstance(part, Reasoning):
            page.add("thinking", part.text or "[encrypted]", depth=depth, max_lines=_BRIEF_LINES, quiet=True)
    text = "\n".join(_shown(part) for part in message.content if not isinstance(part, Reasoning))
    label: str = message.role
    if message.role == "tool":
        failed = error_of(message) is not None
        label = "  error" if failed else "  result"
        aside = joined(aside or _took(answers), "looks like an error" if failed and not message.is_error else "")
    elif not text and (message.tool_calls or message.content):
        return
    quiet = message.context or message.role == "system"
    brief = {"max_lines": _BRIEF_LINES} if quiet or message.role == "tool" else {}
    page.add(label, text or "[empty]", depth=depth, aside=aside, quiet=quiet, **brief)


def _took(use: ToolUse | None) -> str:
    return display.duration(use.duration_ns) if use and (use.duration_ns or 0) >= 1_000_000 else ""


def _attempts(turn: Turn) -> str:
    return counted(turn.attempts, "attempt") if turn.attempts > 1 else ""


def _shown(part: Text | Media | Other) -> str:
    if isinstance(part, Text):
        return f"[refusal] {part.text}" if part.refusal else part.text
    if isinstance(part, Media):
        size = counted(part.size_bytes, "byte")
        return f"[{joined(part.mime_type or part.modality, part.uri or part.file_id or '', size)}]"
    return f"[{part.kind}] {jsontext.as_text(part.value)}"


def _wrapped(line: str, room: int | None) -> list[str]:
    if not room or terminal.cells(line) <= room:
        return [line]
    # textwrap counts characters, and some take two columns.
    return textwrap.wrap(line, room * len(line) // max(len(line), terminal.cells(line)), break_on_hyphens=False) or [""]
