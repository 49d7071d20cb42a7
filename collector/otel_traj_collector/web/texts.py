"""How much of a recorded text a page shows, and whether as prose, as plain text or as fields."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import msgspec

from otel_traj import jsontext

# Beyond this a page shows a text's beginning, and links to the whole.
MAX_INLINE_CHARS = 20_000
_BEGINNING_CHARS = 6000
_MAX_FIELDS = 600
_MAX_FIELD_DEPTH = 6
_MAX_COLUMNS = 7
_LINE_CHARS = 100
_UNFOLDED_LINES = {"prose": 24, "typed": 24, "output": 12}
_BOLD = re.compile(r"(?<![\w*])\*\*(\w[^*]*)\*\*")

# A model writes `prose`, which is read as Markdown. What it is told is `typed`, and shown letter for letter.
Kind = Literal["prose", "typed", "output", "arguments", "reasoning", "refusal", "media"]


@dataclass
class Piece:
    """One text. `label` names what is neither said nor returned, such as a tool that the provider ran."""

    kind: Kind
    text: str
    label: str = ""
    # Of a file that the run holds: its hash, and whether its bytes are a raster image.
    sha256: str | None = None
    is_image: bool = False

    @property
    def is_cut(self) -> bool:
        return len(self.text) > MAX_INLINE_CHARS

    @property
    def weight(self) -> int:
        """About how many characters it adds to a page."""
        return 100 + (_BEGINNING_CHARS if self.is_cut else len(self.text))

    @cached_property
    def shown(self) -> str:
        """JSON that is too large for fields is indented, to be read as text."""
        text = self.text
        if self.kind in ("output", "arguments") and text[:1] in ("{", "[") and not jsontext.is_too_deep(text, 16):
            with suppress(ValueError):
                text = msgspec.json.format(text)
        return text[:_BEGINNING_CHARS] if self.is_cut else text

    @cached_property
    def fields(self) -> dict[str, Any] | list[Any] | None:
        """The JSON that it spells, if that is small enough to lay out."""
        if self.is_cut or self.kind == "typed":
            return None
        value = jsontext.parsed(self.text)
        return value if isinstance(value, dict | list) and _fits(value) else None

    @property
    def is_long(self) -> bool:
        lines = _lines(self.shown if self.fields is None else self.fields)
        return lines > _UNFOLDED_LINES.get(self.kind, _UNFOLDED_LINES["output"])


def of_value(value: Any, label: str = "") -> Piece:
    return Piece("output", jsontext.as_text(value), label)


def columns(items: list[Any]) -> list[str]:
    """The keys of a list that reads best as a table, else none."""
    if len(items) < 2 or not all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return []
    is_flat = all(is_brief(value) for item in items for value in item.values())
    return list(items[0]) if is_flat and len(items[0]) <= _MAX_COLUMNS else []


def is_brief(value: Any) -> bool:
    return len(value) <= 60 and "\n" not in value if isinstance(value, str) else not isinstance(value, dict | list)


def scalar(value: Any) -> str:
    return '""' if value == "" else jsontext.as_text(value)


def glimpse(text: str | None, length: int = 140) -> str:
    """The beginning, on one line."""
    words = " ".join((text or "")[: 4 * length].split())
    is_whole = len(words) <= length and len(text or "") <= 4 * length
    return words if is_whole else words[:length].rstrip() + "…"


def without_bold(text: str) -> str:
    """For a reply that is quoted as plain text, where Markdown's asterisks would show."""
    return _BOLD.sub(r"\1", text)


def _fits(value: Any) -> bool:
    level, count = [value], 0
    for _ in range(_MAX_FIELD_DEPTH + 1):
        level = [item for each in level for item in _children(each)]
        if (count := count + len(level)) > _MAX_FIELDS:
            return False
    return not level


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _lines(value: Any) -> int:
    if isinstance(value, str):
        return sum(1 + len(line) // _LINE_CHARS for line in value.split("\n"))
    if isinstance(value, list) and columns(value):
        return len(value) + 1
    if isinstance(value, list) and all(map(is_brief, value)):
        return 1 + len(value) // 8
    return sum(map(_lines, _children(value))) or 1
