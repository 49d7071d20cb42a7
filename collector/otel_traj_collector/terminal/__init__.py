"""Text for a terminal. What an agent recorded is untrusted, so it must not be able to move the cursor or set styles."""

import os
import re
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import click

from otel_traj import jsontext

# C0 and C1 controls but the newline, Unicode's line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_MIN_WIDTH = 60
_PROSE_WIDTH = 100


def escaped(text: str) -> str:
    """`text` with each unsafe character spelled as a JSON escape, so that JSON text keeps its meaning."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def printable(text: str) -> str:
    return escaped(text.replace("\r\n", "\n").expandtabs(4))


def one_line(text: str) -> str:
    return escaped(re.sub(r"[ \t\r\n]+", " ", text).strip())


def as_line(value: Any) -> str:
    """Any JSON value on one safe line, and "" for null."""
    if isinstance(value, list):
        return ", ".join(one_line(jsontext.as_text(item)) for item in value)
    return "" if value is None else one_line(jsontext.as_text(value))


def named(name: str, value: Any) -> str:
    return f"{name} {shown}" if (shown := as_line(value)) else ""


def section(record: dict[str, Any], name: str) -> dict[str, Any]:
    """A record's `metadata` or `outcome`, which in posted data may be of any type."""
    value = record.get("data", {}).get(name)
    return value if isinstance(value, dict) else {}


def width() -> int | None:
    """The terminal's columns, or None if the output goes elsewhere."""
    return max(_MIN_WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else None


def cells(text: str) -> int:
    """How many columns `text` takes up."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def padded(text: str, width: int) -> str:
    return text + " " * (width - cells(text))


def column_widths(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(cells, column)) for column in zip(*rows, strict=True)]


def table(rows: Sequence[Sequence[str]], *, right_from: int | None = None) -> list[str]:
    """A line for each row. The columns from `right_from` on hold figures, and are aligned on the right."""
    widths = column_widths(rows)
    split = len(widths) if right_from is None else right_from
    return [
        "  ".join([*map(padded, row[:split], widths), *map(str.rjust, row[split:], widths[split:])]).rstrip()
        for row in rows
    ]


def shortened(text: str, max_cells: int) -> str:
    if cells(text) <= max_cells:
        return text
    text = text[:max_cells]
    while text and cells(text) >= max_cells:
        text = text[:-1]
    return text + "…"


def write(lines: Iterable[str]) -> None:
    """Print lines that may be styled. Styles reach a terminal only."""
    click.echo("\n".join(lines), color=_has_colour(sys.stdout))


def write_json(value: object) -> None:
    click.echo(escaped(jsontext.dumps(value).decode()))


def paragraph(text: str) -> None:
    write(textwrap.wrap(text, min(width() or _PROSE_WIDTH, _PROSE_WIDTH), break_on_hyphens=False))


def note(text: str) -> None:
    """A remark for the reader that a pipe's next program should not get."""
    click.echo(dim(text), err=True, color=_has_colour(sys.stderr))


def dim(text: str) -> str:
    return click.style(text, dim=True)


def bold(text: str) -> str:
    return click.style(text, bold=True)


def _has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
