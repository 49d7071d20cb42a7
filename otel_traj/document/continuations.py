"""Which prompt continues a reply that has no native tool calls, for capture and for assembly.

Such a reply leaves its run open if it calls a tool in plain text, if the provider paused it, or if it is a summary that
replaces the history. The reply offers keys and a prompt needs keys. Both follow from content alone, and are the same in
every process.
"""

import hashlib
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from otel_traj.document import text_calls
from otel_traj.document.endings import awaits_resumption
from otel_traj.document.messages import Message, Other, Text, ToolCall

# A reply's end is compared at these lengths, the surest first.
_TAIL_CHARS = (120, 60, 24)
_MAX_PARALLEL_RESULTS = 8
_SUMMARY = re.compile("summar", re.IGNORECASE)
_WORK_SO_FAR = re.compile("conversation|context|history|transcript|progress|so far|work", re.IGNORECASE)
_SUMMARY_LINES = 3
_MIN_SUMMARY_LINE_CHARS = 24
_NOT_A_WORD = re.compile(r"[\W_]+")
# How many messages back a history that was hashed already is looked for.
_MAX_NEW_MESSAGES = 8
_MAX_HISTORIES = 20_000
_LINES_LIMIT_BYTES = 2**24
_ENTRY_BYTES = 200

# Each call repeats the history, which is read once. The caches' keys are hashes, so no conversation stays in memory.
_histories: dict[int, "hashlib._Hash"] = {}


class _LineHashes(dict[int, Sequence[int]]):
    size_bytes = 0

    def of(self, text: str) -> Sequence[int]:
        if (hashes := self.get(hash(text))) is None:
            if self.size_bytes > _LINES_LIMIT_BYTES:
                self.clear()
                self.size_bytes = 0
            hashes = self[hash(text)] = array("q", map(hash, map(str.strip, text.splitlines())))
            self.size_bytes += 8 * len(hashes) + _ENTRY_BYTES
        return hashes


_line_hashes = _LineHashes()


class Held(NamedTuple):
    """The ids by which a request names history that the provider keeps."""

    response_id: str | None = None
    conversation_id: str | None = None


@dataclass(frozen=True, slots=True)
class OpenReply:
    """A reply that a later prompt may continue."""

    keys: list[str]
    # Two replies with the same `whole` are interchangeable.
    whole: str
    # For each message of its prompt and for itself, the hashes of the lines, valid in this process.
    lines: list[Sequence[int]]
    calls: list[ToolCall]


def open_reply(prompt: Sequence[Message], reply: Message, stop_reason: str | None, held: Held) -> OpenReply | None:
    """None if the reply ends its run, or has native calls."""
    if reply.tool_calls:
        return None
    calls = text_calls.read_calls(reply)
    is_paused = _is_paused(prompt, reply, stop_reason)
    is_step = bool(calls) or _may_be_corrected(prompt, reply)
    is_summary = not is_paused and _asks_for_summary(prompt)
    if not (is_paused or is_step or is_summary):
        return None
    text = text_calls.before_results(reply.text) if is_step and not is_paused else reply.text
    keys = _text_keys(prompt, text)
    whole = keys[0]
    if is_paused:
        keys = [f"paused {key}" for key in keys + _request_keys(prompt, text, []) + _held_keys(held)] + list(
            _item_keys([reply])
        )
    elif is_step:
        keys += _request_keys(prompt, text, calls) + _tail_keys(text, _TAIL_CHARS)[:1] + _held_keys(held)
    else:
        keys = []
    if is_summary:
        keys += _summary_keys(reply.text)
    return OpenReply(keys, whole, _lines([*prompt, reply]), calls)


def needed_keys(prompt: Sequence[Message], held: Held) -> list[str]:
    """The keys of the replies that this prompt may continue, the surest first."""
    return list(dict.fromkeys([*_needed_by_results(prompt, held), *_needed_by_resumption(prompt, held)]))


def closest(replies: Sequence[OpenReply], prompt: Sequence[Message]) -> list[int]:
    """The indexes of the replies of whose history the prompt has kept the most. Empty if those differ."""
    if len({reply.whole for reply in replies}) <= 1:
        return list(range(len(replies)))
    kept = set(chain.from_iterable(_lines(prompt)))
    lost = [len(set(chain.from_iterable(reply.lines)) - kept) for reply in replies]
    least = min(lost)
    best = [index for index, count in enumerate(lost) if count == least]
    return best if len({replies[index].whole for index in best}) == 1 else []


def is_unanswered_step(earlier: Sequence[Message], reply: Message) -> bool:
    """Whether the reply's text calls a tool that the prompt offers. In a chat it may be a mere example."""
    calls = text_calls.read_calls(reply)
    return bool(calls) and (_describes_steps(earlier) or _offers_tool(earlier, calls))


def is_probably_last(prompt: Sequence[Message], reply: Message) -> bool:
    """Whether the reply is open although it reads as an answer, and mostly is one."""
    return _may_be_corrected(prompt, reply) or _asks_for_summary(prompt)


def _may_be_corrected(prompt: Sequence[Message], reply: Message) -> bool:
    """A plain-text agent answers a reply that it cannot parse with an observation too."""
    return _describes_steps(prompt) and not text_calls.is_final(reply.text)


def _is_paused(prompt: Sequence[Message], reply: Message, stop_reason: str | None) -> bool:
    if stop_reason == "compaction":
        # Between the turns of a chat, no run is going.
        return not prompt or prompt[-1].role != "assistant" or not prompt[-1].text or _has_items(prompt[-1])
    details = (part.value for part in reply.content if isinstance(part, Other) and part.kind == "stop_details")
    offers = (each.get("resumption") for each in details if isinstance(each, dict))
    is_resumable = any(isinstance(offer, dict) and offer.get("type") == "available" for offer in offers)
    return is_resumable or awaits_resumption(reply, stop_reason)


def _has_items(message: Message) -> bool:
    return any(isinstance(part, Other) and not part.is_note for part in message.content)


def _describes_steps(prompt: Sequence[Message]) -> bool:
    """Whether the instructions are those of ReAct."""
    texts = (message.text for message in prompt[:2] if message.role != "assistant")
    return any("Observation" in text and ("Action" in text or "Thought" in text) for text in texts)


def _offers_tool(prompt: Sequence[Message], calls: list[ToolCall]) -> bool:
    return any(call.function.name in m.text for m in prompt if m.role == "system" for call in calls)


def _asks_for_summary(prompt: Sequence[Message]) -> bool:
    """In the middle of a tool loop, which is how agents compact their own history."""
    if len(prompt) < 2 or prompt[-1].role != "user" or prompt[-2].role != "tool":
        return False
    return bool(_SUMMARY.search(prompt[-1].text) and _WORK_SO_FAR.search(prompt[-1].text))


def _needed_by_results(prompt: Sequence[Message], held: Held) -> Iterator[str]:
    end = len(prompt)
    if end > 1 and prompt[-1].role == "assistant" and prompt[-2].role != "assistant":
        # A prefill, unless it is the scratchpad.
        end -= not text_calls.last_results(prompt[-1].text)
    last = next((at for at in reversed(range(end)) if prompt[at].role == "assistant"), -1)
    later = [(at, prompt[at].text) for at in range(last + 1, end) if prompt[at].role != "system"]
    opens_with_result = any(text_calls.opens_with_result(text) for _, text in later)
    if last < 0 and opens_with_result:
        yield from _held_keys(held)
    if last >= 0 and not (reply := prompt[last]).tool_calls:
        calls = text_calls.read_calls(reply)
        is_result = any(prompt[at].role == "tool" for at, _ in later) or _offers_tool(prompt, calls)
        if opens_with_result or (calls and later and is_result):
            text = text_calls.before_results(reply.text)
            yield from _text_keys(prompt[:last], text) + _request_keys(prompt, text, calls)
            yield from _tail_keys(text, _TAIL_CHARS[:1])
        later.insert(0, (last, reply.text))
    # A scratchpad holds the replies and their results in one text.
    for at, text in reversed(later[-2:]):
        starts = text_calls.last_results(text)[:_MAX_PARALLEL_RESULTS]
        if not starts or (at == last and text_calls.is_final(text[starts[0] :])):
            continue
        for start in filter(None, starts):
            yield from _text_keys(prompt[:at], step := text[:start])
            yield from _request_keys(prompt, step, []) if at == last else _tail_keys(step, _TAIL_CHARS)


def _needed_by_resumption(prompt: Sequence[Message], held: Held) -> Iterator[str]:
    if prompt and prompt[-1].role == "assistant":
        text = prompt[-1].text
        yield from (f"paused {key}" for key in _text_keys(prompt[:-1], text) + _request_keys(prompt, text, []))
    if not any(message.role == "user" and message.text for message in prompt):
        yield from (f"paused {key}" for key in _held_keys(held))
    elif held.response_id:
        yield f"paused {_held_keys(held)[0]}"
    replies = [message for message in prompt if message.role == "assistant"]
    yield from _item_keys(replies[-1:])
    # Messages that compaction spared may follow its summary.
    yield from _item_keys(replies[:2], "compaction")
    for part in (part for message in prompt[-2:] for part in message.content):
        if isinstance(part, Other) and part.kind == "mcp_approval_response" and isinstance(part.value, dict):
            yield _key("mcp_approval_request", str(part.value.get("approval_request_id")))
    if not replies:
        texts = (p.text for m in prompt if m.role == "user" for p in m.content if isinstance(p, Text))
        yield from (key for text in texts if _SUMMARY.search(text) for key in _summary_keys(text))


def _text_keys(history: Sequence[Message], last: str) -> list[str]:
    """For all that was said up to the end of `last`, however it is spaced and divided into messages."""
    system = "".join(message.text for message in history if message.role == "system")
    digest = _digest(tuple([message.text for message in history if message.role != "system"]))
    digest.update(_squeezed(last).encode(errors="replace"))
    said = digest.hexdigest()[:32]
    return [_key(said, system), said]


def _digest(texts: tuple[str, ...]) -> "hashlib._Hash":
    """The caller's own copy. It continues from that of a recent history which these texts begin with."""
    digest, done = hashlib.sha256(b"said "), 0
    for count in range(len(texts), max(len(texts) - _MAX_NEW_MESSAGES, 0), -1):
        if known := _histories.get(hash(texts[:count])):
            digest, done = known.copy(), count
            break
    for text in texts[done:]:
        digest.update(_squeezed(text).encode(errors="replace"))
    if len(_histories) >= _MAX_HISTORIES:
        _histories.clear()
    _histories[hash(texts)] = digest.copy()
    return digest


def _request_keys(prompt: Sequence[Message], reply: str, calls: list[ToolCall]) -> list[str]:
    """For an edited history that keeps the user's request. The agent may also write the call with other quotes."""
    request = _key("request", next((message.text for message in prompt if message.role == "user"), ""))
    written = [_NOT_A_WORD.sub("", call.function.name + call.function.arguments).lower() for call in calls[:1]]
    return [_key(request, mark) for mark in _tail_keys(reply, _TAIL_CHARS[-1:]) + written]


def _tail_keys(reply: str, sizes: Sequence[int]) -> list[str]:
    """A short tail is common to many runs, and would chain their traces into one group. So it is the last resort."""
    reply = _squeezed(reply)
    return [_key("tail", reply[-size:]) for size in sizes if len(reply) >= size]


def _held_keys(held: Held) -> list[str]:
    return [_key(kind, given) for kind, given in zip(Held._fields, held, strict=True) if given]


def _item_keys(replies: Sequence[Message], kind: str | None = None) -> Iterator[str]:
    """For the last of the provider's own items in each reply, such as a search, an approval or a compaction."""
    for reply in replies:
        items = [part for part in reply.content if isinstance(part, Other) and not part.is_note]
        for item in [item for item in items if kind in (None, item.kind) and isinstance(item.value, dict)][-1:]:
            if mark := next(filter(None, map(item.value.get, ("id", "tool_use_id", "content"))), None):
                yield _key(item.kind, str(mark))


def _summary_keys(text: str) -> list[str]:
    lines = sorted(map(str.strip, text.splitlines()), key=len, reverse=True)[:_SUMMARY_LINES]
    # The agent may put its own words in front of a line.
    size = _MIN_SUMMARY_LINE_CHARS
    return [_key("summary", line[-size:]) for line in lines if len(line) >= size]


def _lines(messages: Sequence[Message]) -> list[Sequence[int]]:
    return [_line_hashes.of(message.text) for message in messages]


def _squeezed(text: str) -> str:
    return "".join(text_calls.without_separators(text).split())


def _key(kind: str, text: str) -> str:
    return hashlib.sha256(f"{kind} {text}".encode(errors="replace")).hexdigest()[:32]
