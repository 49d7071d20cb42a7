"""Recognises a reply when a later prompt repeats it.

Tool-call ids are not enough for that, since some servers name every call `call_0`. The hashes are valid within one
process only.
"""

from collections.abc import Sequence
from itertools import chain, islice

from otel_traj import jsontext
from otel_traj.document.messages import Message, Reasoning

# How many rounds of calls and results an agent may add of its own to those of a reply.
INJECTED_ROUNDS = 2

# Of a history: all of it, and what was said. The second is of the user's messages, the calls and the results, which
# stay the same if the agent edits its system prompt or the words of earlier replies.
_Hashes = tuple[int, int]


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


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items two lists begin with alike. Slices are compared, since a loop in Python is far slower."""
    if len(first) > len(second):
        first, second = second, first
    if first == second[: len(first)]:
        return len(first)
    low, high = 0, len(first) - 1
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


class Prompt:
    """A call's messages, hashed once for two fingerprints: of the call's reply, and of the reply that they repeat."""

    def __init__(self, messages: Sequence[Message], earlier: "Prompt | None" = None, kept: int = 0) -> None:
        """The first `kept` messages are those of `earlier`, and are not hashed again."""
        self.messages = messages
        # For each number of leading messages, as far as any has been needed.
        self._hashes: list[_Hashes] = earlier._hashes[: kept + 1] if earlier else [(0, 0)]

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
        return Fingerprint(self.messages, start, self._hashes_of(start), [*self.messages[start:end], *(reply or ())])

    def _hashes_of(self, count: int) -> _Hashes:
        known = self._hashes
        if count >= len(known):
            history, said = known[-1]
            added = []
            for message in self.messages[len(known) - 1 : count]:
                mark = _content_hash(message)
                history = hash((history, mark))
                if message.role in ("user", "tool"):
                    said = hash((said, mark))
                for call in message.tool_calls:
                    history, said = hash((history, call.function)), hash((said, call.function))
                added.append((history, said))
            # A new list, since another thread may be reading this one.
            self._hashes = known = known + added
        return known[count]


class Fingerprint:
    """A reply with the history before it, of which only hashes are kept."""

    def __init__(self, messages: Sequence[Message], length: int, hashes: _Hashes, reply: Sequence[Message]) -> None:
        """The history is the first `length` of `messages`."""
        calls = [call for message in reply for call in message.tool_calls]
        self.ids = tuple(call.id for call in calls if call.id)
        self.calls = tuple((call.function.name, jsontext.canonical(call.function.arguments or "{}")) for call in calls)
        self.text = "".join(message.text for message in reply).strip()
        self.reasoning = "".join(p.text for m in reply for p in m.content if isinstance(p, Reasoning)).strip()
        self.length = length
        self.history, self.said = hashes
        self.request = hash(
            next((message.text for message in islice(messages, length) if message.role == "user"), None)
        )
        self.last = hash(_last_said(messages[last_round(messages, length)[0] : length]))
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


def _last_said(latest: Sequence[Message]) -> str | None:
    """The last round's result, else what the user said first in it. Reminders that follow either come and go."""
    results = (message for message in reversed(latest) if message.role == "tool")
    return next((message.text for message in chain(results, latest) if message.role != "system"), None)


def _differ(a: set[object], b: set[object]) -> bool:
    return not (a <= b or b <= a)


def _content_hash(message: Message) -> int:
    try:
        return hash((message.role, *message.content))
    except TypeError:
        return hash((message.role, jsontext.dumps(message.content)))
