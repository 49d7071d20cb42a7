"""The layout of a transcript: a label on the left, and its text folded and wrapped beside it."""

import textwrap
from dataclasses import dataclass, field

import click

from otel_traj_collector.cli import terminal
from otel_traj_collector.cli.terminal import dim, printable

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
