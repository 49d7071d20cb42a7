"""A request as a list of texts, without what may differ between two runs of the same program."""

import difflib
import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from otel_traj import jsontext
from otel_traj.document import Media, Message, Other, Part, Reasoning, Text, ToolDefinition
from otel_traj.document.fingerprints import shared_length
from otel_traj.document.media import map_files, without_data
from otel_traj.document.recalled import without_recalled
from otel_traj.document.transcript import answered_calls
from otel_traj.providers import Request
from otel_traj.redaction.marks import MARK, OPENING
from otel_traj.replay.ids_and_times import without_ids_and_times

# Settings that change how a reply travels or is filed, and not what it says.
_BOOKKEEPING = frozenset(
    {"stream", "stream_options", "background", "store", "include", "service_tier", "timeout", "cache_control"}
    | {"user", "safety_identifier", "metadata", "labels", "session_id", "prompt_cache_key", "prompt_cache_retention"}
    | {"previous_response_id"}
)

# Redaction puts a number's mark in quotes.
_QUOTED_MARK = re.compile(rf'"?({MARK.pattern})"?')
_NUMBER = r"[\d ().+-]{1,30}?"
_DIFF_LINES = 12
_LINE_CHARS = 160
_CONTEXT_CHARS = 50


class Item(NamedTuple):
    """One message, tool call, tool definition or setting."""

    label: str
    text: str

    @property
    def key(self) -> str:
        return f"{self.label}\n{without_ids_and_times(self.text)}"


def items_of(request: Request, ignore: Collection[str] = ()) -> list[Item]:
    """The request as items to compare. Messages come first, so that the calls of one thread share a prefix."""
    messages = [m for m in request.messages if m.role != "system"] if "system" in ignore else request.messages
    items = [item for item in _message_items(messages) if item.text or item.label.startswith("result")]
    if "tools" not in ignore:
        items += sorted(map(_tool_item, request.tools or ()))
    if "model" not in ignore:
        items.append(Item("model", request.model or ""))
    if "settings" not in ignore:
        items += sorted(_setting_items(request.settings, ignore))
    return items


def _message_items(messages: Sequence[Message]) -> Iterator[Item]:
    """Puts each result right after its call, so that call ids and the order in which tools ended do not matter."""
    answers = answered_calls(messages)
    results = {call: messages[position] for position, call in answers.items()}
    position = 0
    while position < len(messages):
        first, start = messages[position], position
        position += 1
        if first.role == "tool":
            if start not in answers:
                yield Item("result of an unknown call", _given(first, is_result=True))
        elif first.role != "assistant":
            yield Item(f"{first.role} message" + (f" from {first.name}" if first.name else ""), _given(first))
        else:
            # A prompt may split over several messages what the record holds as one reply.
            while position < len(messages) and messages[position].role == "assistant":
                position += 1
            yield from _reply_items([part for message in messages[start:position] for part in message.content])
            for at in range(start, position):
                for index, call in enumerate(messages[at].tool_calls):
                    name = call.function.name
                    yield Item(f"call of {name}", _canonical(call.function.arguments or "{}"))
                    if result := results.get((at, index)):
                        yield Item(f"result of {name}", _given(result, is_result=True))


def _reply_items(parts: list[Part]) -> Iterator[Item]:
    """Leaves out a reply's spacing, signatures and notes, which frameworks change when they send it back."""
    yield Item("reasoning", " ".join("".join(part.text for part in parts if isinstance(part, Reasoning)).split()))
    yield Item("assistant message", " ".join("".join(part.text for part in parts if isinstance(part, Text)).split()))
    for part in parts:
        if isinstance(part, Media) or (isinstance(part, Other) and not part.is_note):
            yield Item("part of a reply", _written(part))


def _given(message: Message, *, is_result: bool = False) -> str:
    text = _own_words(message.text, is_result)
    others = [_written(part) for part in message.content if isinstance(part, Media | Other)]
    return "\n".join([text, *others]).strip() if others else text


@functools.lru_cache(maxsize=8192)
def _own_words(text: str, is_result: bool) -> str:
    return _canonical(without_recalled(text, is_result=is_result))


def _written(part: Media | Other) -> str:
    if isinstance(part, Media):
        return f"[{part.modality} {part.uri or part.file_id or f'with SHA-256 {part.sha256}'}]"
    value = map_files(part.value, without_data)
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if key not in _BOOKKEEPING and item is not None}
    return f"[{part.kind}] {as_lines(value)}"


def _tool_item(tool: ToolDefinition) -> Item:
    options = {key: value for key, value in tool.options.items() if key not in _BOOKKEEPING}
    fields = {"type": tool.type, "description": tool.description, "parameters": tool.parameters}
    return Item(f"definition of {tool.name}", as_lines(options | fields))


def _setting_items(settings: dict[str, Any], ignore: Collection[str]) -> Iterator[Item]:
    for name, value in settings.items():
        if name in ("generationConfig", "generation_config") and isinstance(value, dict):
            yield from _setting_items(value, ignore)
        elif name not in _BOOKKEEPING and name not in ignore:
            yield Item(f"setting {name}", as_lines(value))


@functools.lru_cache(maxsize=8192)
def _canonical(text: str) -> str:
    value = jsontext.parsed(text)
    return value.strip() if isinstance(value, str) else as_lines(value)


def as_lines(value: Any) -> str:
    """JSON with sorted keys and a line for each value, which a diff can show."""
    return msgspec.json.format(jsontext.dumps_sorted(value), indent=1).decode()


@functools.lru_cache(maxsize=1024)
def redacted_pattern(recorded: str) -> re.Pattern[str]:
    """Matches the texts that redaction could have turned into `recorded`."""
    first, *rest = _QUOTED_MARK.split(recorded)
    pattern = re.escape(first)
    for at, (mark, following) in enumerate(zip(rest[::2], rest[1::2], strict=True), 1):
        end = r"\Z" if 2 * at == len(rest) else ""
        # Groups are atomic, since backtracking over many marks takes too long. In a text with few marks a redacted
        # number may backtrack, since it can hold the character that follows it, such as a space.
        group = "?:" if _removed(mark) == _NUMBER and len(rest) <= 8 else "?>"
        pattern += rf'({group}"?(?:{re.escape(mark)}|{_removed(mark)})"?{re.escape(following)}{end})'
    return re.compile(pattern + r"\Z")


def _removed(mark: str) -> str:
    kind = mark.removeprefix(OPENING).rstrip("]")
    if kind == "private_key":
        return r'[^"]+?'
    if kind in ("card", "phone"):
        return _NUMBER
    is_one_word = kind in ("email", "jwt") or kind.endswith(("_key", "_token"))
    return r'[^\s"]+?' if is_one_word else r'(?:\\"|[^\n"])+?'


def is_same(recorded: str, given: str) -> bool:
    return recorded == given or (OPENING in recorded and redacted_pattern(recorded).match(given) is not None)


def diff(recorded: str, given: str) -> str:
    """A short diff of two texts. A long line is cut down to the part around its first difference."""
    old, new = recorded.splitlines(), given.splitlines()
    lines: list[str] = []
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if tag == "equal":
            continue
        if len(removed) == len(added):
            for before, after in zip(removed, added, strict=True):
                if not is_same(before, after):
                    at = shared_length(before, after)
                    lines += [f"- {_excerpt(before, at)}", f"+ {_excerpt(after, at)}"]
        elif not is_same("\n".join(removed), "\n".join(added)):
            at = shared_length(removed[0], added[0]) if removed and added else 0
            for sign, side in (("-", removed), ("+", added)):
                shown = side[: _DIFF_LINES // 2]
                lines += [f"{sign} {_excerpt(line, 0 if number else at)}" for number, line in enumerate(shown)]
    more = ["  …"] if len(lines) > _DIFF_LINES else []
    return "\n".join(lines[:_DIFF_LINES] + more)


def _excerpt(line: str, at: int) -> str:
    start = max(0, at - _CONTEXT_CHARS) if len(line) > _LINE_CHARS else 0
    end = start + _LINE_CHARS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
