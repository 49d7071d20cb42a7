"""Readable text out of any JSON value."""

from collections.abc import Iterator
from typing import Any

from otel_traj import jsontext


def shorten(text: str, limit: int) -> str:
    """`text` on one line of at most `limit` characters, cut between words where possible."""
    line = " ".join(text.lstrip()[: limit * 8].split())
    if len(line) <= limit:
        return line
    cut = line[: limit - 1]
    return (cut[:space] if (space := cut.rfind(" ")) > limit // 2 else cut).rstrip(" ,;:.") + "…"


def leaves(value: Any) -> Iterator[tuple[str, str]]:
    """The strings and numbers in `value` in order, each with its nearest key. JSON inside strings is opened."""
    stack = [("", value)]
    while stack:
        key, item = stack.pop()
        item = jsontext.parsed(item)
        if isinstance(item, dict):
            stack.extend(reversed(item.items()))
        elif isinstance(item, list):
            stack.extend((key, element) for element in reversed(item))
        elif item is not None and (text := jsontext.as_text(item)).strip():
            yield key, text
