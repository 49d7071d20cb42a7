"""Recognises a reply when a later prompt repeats it.

Tool-call ids are not enough for that, since some servers name every call `call_0`. The hashes are valid within one
process only.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from otel_traj import jsontext
from otel_traj.document.messages import Message, Reasoning

# How many rounds of calls and results an agent may add of its own to those of a reply.
INJECTED_ROUNDS = 2


def last_round(messages: Sequence[Message], end: int | None = None) -> tuple[int, int]:
    """Where the messages that follow the last reply start and end: its results, and reminders among them."""
    if end is None:
        end = len(messages)
        if end and messages[-1].role == "assistant" and not messages[-1].tool_calls:
            # A prefill.
            end -= 1
    start = end
    while start and messages[start - 1].role != "assistant":
        start -= 1
    return start, end


class Prompt:
    """A call's messages, hashed once for two fingerprints: of the call's reply, and of the reply that they repeat."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages

    @cached_property
    def _hashes(self) -> list[int]:
        return [_content_hash(message) for message in self.messages]

    def with_reply(self, reply: Message | None) -> "Fingerprint":
        return self._fingerprint(len(self.messages), [reply] if reply else [])

    def up_to(self, end: int) -> "Fingerprint":
        """The fingerprint of the reply that these messages repeat just before `end`."""
        return self._fingerprint(end, None)

    def _fingerprint(self, end: int, reply: Sequence[Message] | None) -> "Fingerprint":
        # A prefill belongs to the reply, and a reply may be repeated as several messages.
        start = end
        while start and self.messages[start - 1].role == "assistant":
            start -= 1
        return Fingerprint(self.messages[:start], self._hashes[:start], [*self.messages[start:end], *(reply or ())])


class Fingerprint:
    """A reply with the history before it, of which only hashes are kept."""

    def __init__(self, history: Sequence[Message], hashes: list[int], reply: Sequence[Message]) -> None:
        calls = [call for message in reply for call in message.tool_calls]
        self.ids = tuple(call.id for call in calls if call.id)
        self.calls = tuple((call.function.name, jsontext.canonical(call.function.arguments or "{}")) for call in calls)
        self.text = "".join(message.text for message in reply).strip()
        self.reasoning = "".join(p.text for m in reply for p in m.content if isinstance(p, Reasoning)).strip()
        self.length = len(history)
        earlier_calls = hash(tuple([call.function for message in history for call in message.tool_calls]))
        self.history = hash((earlier_calls, *hashes))
        said = [mark for mark, message in zip(hashes, history, strict=True) if message.role in ("user", "tool")]
        # The user's messages and the results stay the same if the agent edits its system prompt or earlier replies.
        self.said = hash((earlier_calls, *said))
        self.request = hash(next((message.text for message in history if message.role == "user"), None))
        self.last = hash(_last_said(history))
        # Two replies with the same `whole` are interchangeable.
        self.whole = hash((self.history, self.calls, self.text, self.reasoning))

    def contradicts(self, other: "Fingerprint") -> bool:
        """An agent may leave out ids, calls, words or reasoning when it repeats a reply, but does not swap them."""
        pairs = (self.text, other.text), (self.reasoning, other.reasoning)
        return (
            any(a not in b and b not in a for a, b in pairs)
            or _differ(set(self.calls), set(other.calls))
            or _differ(set(self.ids), set(other.ids))
        )


def _last_said(history: Sequence[Message]) -> str | None:
    """The last round's result, else what the user said first in it. Reminders that follow either come and go."""
    latest = history[last_round(history, len(history))[0] :]
    results = (message for message in reversed(latest) if message.role == "tool")
    return next((message.text for message in chain(results, latest) if message.role != "system"), None)


def _differ(a: set[object], b: set[object]) -> bool:
    return not (a <= b or b <= a)


def _content_hash(message: Message) -> int:
    try:
        return hash((message.role, *message.content))
    except TypeError:
        return hash((message.role, jsontext.dumps(message.content)))
