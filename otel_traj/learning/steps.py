"""A run's tool calls in a form that is small and quick to compare: names and hashes."""

import re
import sys
import zlib
from collections import defaultdict
from typing import Any

from msgspec import Struct

from otel_traj import jsontext
from otel_traj.document import ToolDefinition
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.learning.effects import Effect, arguments_of, effect_of

_MAX_ARGUMENTS = 24
_MAX_NAME_CHARS = 120
_MAX_ERROR_CHARS = 160
_PROSE_SPACES = 3
# Arguments that two equally good runs word differently, even if they are two words long.
_PROSE_NAME = re.compile(
    r"(?:body|cmd|code|comment|contents?|description|explanation|input|memo|message|notes?|prompt|query"
    r"|str|string|subject|summary|text|thought|title)$",
    re.IGNORECASE,
)


class Argument(Struct, frozen=True, gc=False):
    name: str
    value: int
    is_prose: bool


class Step(Struct, frozen=True, gc=False):
    """One tool call. `call` is a hash of its arguments, and `result` of the text that came back."""

    index: int
    turn: int
    tool: str
    # The tool's name, with what it was asked to do if it does several things: "bash (git push)".
    operation: str
    effect: Effect
    call: int
    arguments: tuple[Argument, ...]
    result: int | None
    error: str | None

    @property
    def thinking(self) -> bool:
        return self.effect == "thought"


def steps_of(transcript: Transcript) -> list[Step]:
    """A step for each of `transcript.uses`, in the same order."""
    tools = {tool.name: tool for tool in transcript.data.tools}
    return [_step(index, use, tools.get(use.name)) for index, use in enumerate(transcript.uses)]


def checksum(text: str) -> int:
    """A hash that is the same in every process, unlike that of `hash`."""
    return zlib.crc32(text.encode(errors="replace"))


def _step(index: int, use: ToolUse, definition: ToolDefinition | None) -> Step:
    given = arguments_of(use.parsed_arguments)
    effect, operation = effect_of(use.name, given, definition)
    tool = _name(use.name)
    arguments = [_argument(name, value) for name, value in _in_order(_stated(given, definition)).items()]
    return Step(
        index=index,
        turn=use.turn_index,
        tool=tool,
        operation=sys.intern(f"{tool} ({operation})") if operation else tool,
        effect=effect,
        call=zlib.crc32(jsontext.dumps_sorted(given)),
        arguments=tuple(arguments[:_MAX_ARGUMENTS]),
        result=_result(use),
        error=use.error and jsontext.shorten(use.error, _MAX_ERROR_CHARS),
    )


def _result(use: ToolUse) -> int | None:
    if use.result is None:
        return None
    # The whole content is hashed, since results such as screenshots have no text to tell them apart.
    return zlib.crc32(jsontext.dumps(use.result.content))


def _name(name: str) -> str:
    return sys.intern(jsontext.plain_text(name[:_MAX_NAME_CHARS]))


def _stated(given: dict[str, Any], definition: ToolDefinition | None) -> dict[str, Any]:
    """Drops the arguments that one model spells out and another omits: empty ones, and the schema's defaults."""
    schema = definition.parameters if definition else None
    properties = schema.get("properties") if isinstance(schema, dict) else None
    described = properties.items() if isinstance(properties, dict) else ()
    defaults = {name: its["default"] for name, its in described if isinstance(its, dict) and "default" in its}
    return {
        name: value
        for name, value in given.items()
        if value not in (None, defaults.get(name)) and (defaults.get(name) or value not in ("", [], {}))
    }


def _in_order(given: dict[str, Any]) -> dict[str, Any]:
    """Sorts lists of ids. Lists of one length may be paired, such as old and new items, so they are sorted together."""
    by_length: dict[int, list[str]] = defaultdict(list)
    for name in sorted(given):
        if _is_id_list(given[name]):
            by_length[len(given[name])].append(name)
    ordered = dict(given)
    for names in by_length.values():
        rows = sorted(zip(*(given[name] for name in names), strict=True))
        ordered.update({name: tuple(row[n] for row in rows) for n, name in enumerate(names)})
    return ordered


def _is_id_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _argument(name: str, value: Any) -> Argument:
    text = value if isinstance(value, str) else ""
    is_prose = bool(" " in text and _PROSE_NAME.search(name)) or "\n" in text or text.count(" ") >= _PROSE_SPACES
    return Argument(_name(name), zlib.crc32(jsontext.dumps_sorted(_meaning(value))), is_prose)


def _meaning(value: Any) -> Any:
    """Evens out what seldom matters to a tool: 5.0 or 5, null or a missing key, and the order of a list of ids."""
    if isinstance(value, dict):
        return {key: _meaning(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return sorted(value) if _is_id_list(value) else [_meaning(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
