"""A run as the judge sees it: one JSON object a line, with nothing in it that says how the run was graded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Data, Media, Message, Other, Turn, read_data
from otel_traj.document.failures import error_of
from otel_traj.document.recalled import without_recalled, without_recalled_in
from otel_traj.document.text_calls import is_only_results
from otel_traj.document.transcript import Transcript
from otel_traj.jsontext import leaves
from otel_traj.llm.chat import BYTES_PER_TOKEN

_NARROWEST_BYTES = 600

# In posted data, a key with one of these words in it may hold a grade or the expected answer.
_GRADE_KEY = re.compile(
    r"(?<![a-z])(?:rewards?|scores?|metrics?|grades?|graded|ratings?|labels?|verdict|outcome|success(?:ful)?|succeeded"
    r"|passed|correct(?:ness)?|solved|resolved|won|accuracy|advantages?|evals?|evaluations?|feedback|judge|gold"
    r"|truth|expected|attributes|tags|lessons)(?![a-z])"
)
# Under these keys is what the agent itself saw and did, where a credit score or a shipping label is no grade.
_ACTION_KEYS = frozenset({"content", "tool_calls", "arguments", "args", "observation"})
_ENDING_KEYS = ("status", "stop_reason", "error")
_BOOKKEEPING = frozenset({"id", "run_id", "agent_id", "group", "schema_version", "message_id", "timestamp"})
_NOT_CONTENT = frozenset(
    {*Turn.__struct_fields__, *_ENDING_KEYS, *_BOOKKEEPING, "role", "type", "tool_call_id", "context", "is_error"}
) - {"messages", "error"}
# Environments often hand the agent its reward along with an observation.
_STATED_REWARD = re.compile(
    r"""(rewards?(?:[_ ](?:score|value))?[\\"'*]*\s{0,3}[:=][\s\\"'*\[]{0,6})"""
    r"(?:[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?(?:, ?[-+]?\d[\d.]*)*|true|false)",
    re.IGNORECASE,
)
# What would close a tag or a turn in the prompt around the line.
_MARKUP = re.compile(r"<(?=[/|\uff5c]|run|shared|(?:start|end)_of_turn)|\[(?=/?INST\])", re.IGNORECASE)


@dataclass(frozen=True)
class Passage:
    kind: str
    text: str

    def line(self, width_bytes: int) -> str:
        line = jsontext.dumps({_clipped(self.kind, 200): _clipped(self.text, width_bytes)}).decode()
        return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def has_content(raw: dict[str, Any]) -> bool:
    data = read_data(raw)
    if data and _has_messages(data):
        return True
    if data and "schema_version" in raw and data.turns:
        return False
    return any(key not in _NOT_CONTENT for key, _ in leaves(_ungraded(raw)))


def passages_of(task: str | None, raw: dict[str, Any], *, numbered: bool = False) -> list[Passage]:
    """The task comes first, and the ending last. With `numbered`, each turn begins with its step's number."""
    data = read_data(raw)
    found = _standard(data, numbered) if data and _has_messages(data) else _free_form(raw, task)
    cleaned = (
        Passage(passage.kind, _STATED_REWARD.sub(r"\1(withheld)", passage.text))
        for passage in (Passage("task", without_recalled(task or "")), *found)
    )
    return [passage for passage in cleaned if passage.text.strip() or passage.kind.startswith(("call", "result"))]


def fitted(passages: list[Passage], max_tokens: int) -> str:
    """Long passages lose their middle first. If that is not enough, the run loses its middle."""
    budget = max_tokens * BYTES_PER_TOKEN
    lengths = [len(passage.text) for passage in passages]
    width = budget
    # Counting is cheaper than writing lines out, and gets close.
    while width > _NARROWEST_BYTES and sum(min(length, width) for length in lengths) > budget:
        width = width * 4 // 5
    while True:
        # The task and the last words keep more than the rest.
        widths = [width * 4 if at == 0 or at >= len(passages) - 2 else width for at in range(len(passages))]
        lines = [passage.line(wide) for passage, wide in zip(passages, widths, strict=True)]
        sizes = [len(line.encode()) + 1 for line in lines]
        if sum(sizes) <= budget:
            return "\n".join(lines)
        ends_fit = sum(sizes[:1] + sizes[1:][-2:]) <= budget * 0.8
        if width <= 8 or (width <= _NARROWEST_BYTES and ends_fit):
            break
        width = max(min(width, max(lengths)) * 2 // 3, 8)
    head, tail = 1, max(len(lines) - 2, 1)
    room = budget - sum(sizes[:head] + sizes[tail:]) - 60
    for_head = room // 3
    while head < tail and sizes[head] <= for_head:
        for_head, room, head = for_head - sizes[head], room - sizes[head], head + 1
    while head < tail and sizes[tail - 1] <= room:
        room, tail = room - sizes[tail - 1], tail - 1
    gap = [Passage("left out", f"{tail - head} lines").line(60)] if tail > head else []
    return "\n".join([*lines[:head], *gap, *lines[tail:]])


def _clipped(text: str, width_bytes: int) -> str:
    raw = text.encode()
    if len(raw) <= width_bytes + 30:
        return text
    start, end = (part.decode(errors="ignore") for part in (raw[: width_bytes // 2], raw[-width_bytes // 2 :]))
    return f"{start} [… {len(text) - len(start) - len(end)} characters cut …] {end}"


def _has_messages(data: Data) -> bool:
    return any(
        _text(message).strip() or any(call.function.arguments.strip() not in ("", "{}") for call in message.tool_calls)
        for turn in data.turns
        for message in turn.messages
        if message.role != "system" and not message.context
    )


def _standard(data: Data, numbered: bool) -> Iterator[Passage]:
    yield Passage("tools offered", ", ".join(tool.name for tool in data.tools))
    for read in Transcript(data).turns:
        turn = read.turn
        if numbered:
            yield Passage("step", str(read.index + 1))
        where = f" (sub-agent {turn.agent or turn.thread})" if turn.thread != "main" or turn.parent_tool_call_id else ""
        for item in read.messages:
            message = item.message
            kind: str = message.role
            if item.reports and is_only_results(message):
                kind = "result of " + ", ".join(use.name + " (error)" * use.failed for use in item.reports)
            elif message.role == "tool":
                tool = item.answers.name if item.answers else message.name or "a tool"
                kind = f"result of {tool}" + " (error)" * (error_of(message) is not None)
            when = " (before this run)" if message.context and not item.reports else ""
            yield Passage(kind + where + when, _content(message))
            for use in item.uses:
                # A text call stands in the reply's own words.
                if use.native or not use.call:
                    yield Passage(f"call to {use.name}{where}{when}", use.arguments)
                if not use.call and use.result:
                    yield Passage(f"result of {use.name}{' (error)' * use.failed}{where}", _content(use.result))
        if turn.error:
            yield Passage(f"model call failed{where}", turn.error.text or "no reason given")
    metadata = data.metadata
    ending = [metadata.status, metadata.stop_reason, metadata.error.text if metadata.error else None]
    yield Passage("ending", "; ".join(filter(None, ending)))


def _text(message: Message) -> str:
    """The agent's own words stay whole, or it could hide them by writing them as recalled text."""
    if message.role == "assistant":
        return message.text
    return without_recalled(message.text, is_result=message.role == "tool")


def _content(message: Message) -> str:
    parts = [_text(message)]
    parts += [f"({part.modality} not shown)" for part in message.content if isinstance(part, Media)]
    others = (part.value for part in message.content if isinstance(part, Other))
    parts += [jsontext.as_text(without_recalled_in(value, given=message.role != "assistant")) for value in others]
    return "\n".join(filter(None, parts))


def _free_form(raw: dict[str, Any], task: str | None) -> Iterator[Passage]:
    # The conversation comes first, since a trial's number before it would leave runs no start to share.
    for key, value in sorted(_ungraded(raw).items(), key=lambda item: item[0] not in ("messages", "turns")):
        if value not in (task, without_recalled(task or ""), {}) and key not in _BOOKKEEPING:
            yield from _pieces(key, value)


def _pieces(key: str, value: Any) -> Iterator[Passage]:
    """A passage for each item of a list, so that a cut falls between steps and runs can share their start."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces(key, item)
    elif isinstance(value, dict) and isinstance(value.get("messages"), list):
        for inner, item in value.items():
            yield from _pieces(inner, item)
    elif isinstance(value, dict) and isinstance(role := value.get("role"), str):
        for inner, item in value.items():
            if item and inner != "role" and inner not in _BOOKKEEPING:
                yield Passage(role if inner == "content" else f"{role} ({inner})", jsontext.as_text(item))
    elif value is not None:
        yield Passage(key, jsontext.as_text(value))


def _ungraded(raw: dict[str, Any]) -> dict[str, Any]:
    own = without_recalled_in({key: value for key, value in raw.items() if key != "metadata"})
    kept: dict[str, Any] = _without_grades(own, False)
    if isinstance(metadata := raw.get("metadata"), dict):
        kept["ending"] = {key: metadata[key] for key in _ENDING_KEYS if metadata.get(key)}
    return kept


def _without_grades(value: Any, in_action: bool) -> Any:
    if isinstance(value, str):
        opened = value if in_action else jsontext.parsed(value)
        return value if opened is value else _without_grades(opened, in_action)
    if isinstance(value, list):
        return [_without_grades(item, in_action) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_grades(item, in_action or key in _ACTION_KEYS)
        for key, item in value.items()
        if not _is_grade(key, in_action)
    }


def _is_grade(key: str, in_action: bool) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
    return words.endswith("reward") if in_action else _GRADE_KEY.search(words) is not None
