"""The records of a JSON file, one at a time: as lines, pretty-printed, run together or in an array."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from otel_traj import jsontext
from otel_traj.providers.values import mapping

ATIF_EVALUATION = "com.harborframework.evaluation"

# An outer array's brackets and commas only separate records.
_NEXT_VALUE = re.compile(r"[^\s,\[\]\ufeff\x1a\0]")
_NEXT_VALUE_OR_BRACKET = re.compile(r"[^\s,\ufeff\x1a\0]")
_FIRST_KEY = re.compile(r'\{\s*("\w+")')
# What `Source.text` leaves of bytes that are not UTF-8, if it is asked to be exact.
_UNDECODED = re.compile("[\udc80-\udcff]")
# Comments, and the fence around a block that was copied from Markdown.
_REMARK = re.compile(r"\s*(#|//|```|$)")
_DECODER = json.JSONDecoder(strict=False)
# An error this near the end may be a literal, a number or an escape that the next block completes.
_LONGEST_TOKEN = 16
_DEEPEST_INDENT = 64

BRACKET = object()


class Broken(NamedTuple):
    """Text that is no JSON object, up to where the next one seems to begin."""

    reason: str
    text: str


def spell_out_rewards(record: Any) -> Any:
    """Turns NaN and infinite rewards into text, in place, since valid JSON would lose them."""
    for holder in _holders(record):
        if isinstance(reward := holder.get("reward"), float) and not math.isfinite(reward):
            holder["reward"] = json.dumps(reward)
    return record


def has_nan_reward(record: Any) -> bool:
    rewards = (holder.get("reward") for holder in _holders(record))
    return any(isinstance(reward, str) and reward.strip().lower() == "nan" for reward in rewards)


def json_values(
    blocks: Iterable[str], *, opening: str = "", first_line: int = 1, brackets: bool = False
) -> Iterator[tuple[int, Any]]:
    """Each outermost object, or a `Broken`, with its line. With `brackets`, also `BRACKET` for each outer one.

    `opening` is a pattern for how a record begins, by which one is found even behind other text on its line.
    """
    window = _Window(iter(blocks), first_line)
    while window.skip_to(_NEXT_VALUE_OR_BRACKET if brackets else _NEXT_VALUE):
        line, value = window.take(opening)
        if not (isinstance(value, Broken) and all(map(_REMARK.match, value.text.split("\n")))):
            yield line, value


def is_cut_short(text: str, start: int) -> bool:
    """Whether the value at `start` goes on beyond the end of `text`."""
    try:
        _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and _ran_out(error)
    return False


def _holders(record: Any) -> list[dict[str, Any]]:
    """The objects that may hold a reward: the record itself, and ATIF's `extra` objects."""
    top = mapping(record)
    extras = [mapping(holder.get("extra")) for holder in (top, mapping(top.get("final_metrics"))) if "steps" in top]
    return [top, *extras, *(mapping(extra.get(ATIF_EVALUATION)) for extra in extras)]


def _ran_out(error: json.JSONDecodeError) -> bool:
    at_end = error.pos + _LONGEST_TOKEN >= len(error.doc) and error.doc.find("\n", error.pos) < 0
    return at_end or error.msg.startswith("Unterminated")


class _Window:
    """The text from the current record on, as far as it has been read."""

    def __init__(self, blocks: Iterator[str], line: int) -> None:
        self._blocks, self._line = blocks, line
        self._text, self._position = "", 0
        self._line_start = 0

    def skip_to(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self._text, self._position)):
            self._advance(len(self._text))
            if not self._read_more():
                return False
        self._advance(found.start())
        return True

    def take(self, opening: str) -> tuple[int, Any]:
        line = self._line
        if self._text[self._position] in "[]":
            self._advance(self._position + 1)
            return line, BRACKET
        reason, lines_in = "Expecting an object", 0
        while self._text[self._position] == "{":
            try:
                return line, self._object()
            except json.JSONDecodeError as error:
                # Reading more moves the window, even if there is no more.
                chars_in = error.pos - self._position
                if not (_ran_out(error) and self._read_more()):
                    reason = error.msg.removesuffix(" at")
                    lines_in = self._text.count("\n", self._position, self._position + chars_in)
                    break
            except (ValueError, RecursionError):
                reason = "nested too deeply, or a number is too long"
                break
        text = self._up_to_next_record(opening)
        return line + min(lines_in, text.rstrip().count("\n")), Broken(reason, text)

    def _object(self) -> Any:
        text, start = self._text, self._position
        if start == self._line_start:
            # The usual case, and the faster parser.
            with suppress(ValueError, RecursionError):
                end = text.find("\n", start) % (len(text) + 1)
                value = msgspec.json.decode(text[start:end])
                self._advance(end)
                return value
        value, end = _DECODER.raw_decode(text, start)
        self._advance(end)
        if _UNDECODED.search(text, start, end):
            return Broken("its text is not UTF-8: save the file as UTF-8", text[start:end])
        return jsontext.valid_json(spell_out_rewards(value))

    def _up_to_next_record(self, opening: str) -> str:
        indent = min(self._position - self._line_start, _DEEPEST_INDENT)
        is_inside_line = indent == _DEEPEST_INDENT or self._text[max(self._line_start, 0) : self._position].strip()
        if not opening and is_inside_line and (key := _FIRST_KEY.match(self._text, self._position)):
            # In an array on one line, the next record is likely to begin as this one does.
            opening = rf",\s*\{{\s*{key[1]}"
        pattern = _next_record(indent, opening)
        while not (found := pattern.search(self._text, self._position + 1)) and self._read_more():
            pass
        start, end = self._position, found.start() if found else len(self._text)
        self._advance(end)
        return self._text[start:end]

    def _advance(self, position: int) -> None:
        if line_feeds := self._text.count("\n", self._position, position):
            self._line += line_feeds
            self._line_start = self._text.rindex("\n", self._position, position) + 1
        self._position = position

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long record is not parsed over and over."""
        # What stands before the record on its line tells where the next one begins, if this one is broken.
        cut = max(self._line_start, self._position - _DEEPEST_INDENT, 0)
        pieces = [self._text[cut:]]
        wanted = len(pieces[0])
        for block in self._blocks:
            pieces.append(block)
            if (wanted := wanted - len(block)) < 0:
                break
        self._text, self._line_start, self._position = "".join(pieces), self._line_start - cut, self._position - cut
        return len(self._text) > len(pieces[0])


@lru_cache(maxsize=256)
def _next_record(indent: int, opening: str) -> re.Pattern[str]:
    on_a_new_line = rf"\n(?=\ufeff?[ \t]{{0,{indent}}}[\[{{])"
    return re.compile(f"{on_a_new_line}|(?={opening})" if opening else on_a_new_line)
