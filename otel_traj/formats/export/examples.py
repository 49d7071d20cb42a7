"""A run as training examples: conversations in which each reply follows exactly what the model saw before it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from otel_traj.document import NATURAL_ENDINGS, Data, Message, Turn, prompts
from otel_traj.errors import InvalidInputError
from otel_traj.formats.export.chat_messages import Json, with_call_ids, write_messages
from otel_traj.formats.export.chat_tools import write_tools


@dataclass
class Example:
    """`replies` has the turn of each message to train on, by position. The last message is one of them."""

    thread: str
    tools: list[Json]
    messages: list[Json] = field(default_factory=list)
    replies: dict[int, Turn] = field(default_factory=dict)

    def is_untrained_reply(self, index: int) -> bool:
        return self.messages[index]["role"] == "assistant" and index not in self.replies

    def stretches(self) -> Iterator[tuple[list[Json], list[Json]]]:
        """Prompts and completions, cut so that no completion holds a reply that must not be trained on."""
        start = end = 0
        for index in self.replies:
            if start and any(map(self.is_untrained_reply, range(end, index))):
                yield self.messages[:start], self.messages[start:end]
                start = 0
            start, end = start or index, index + 1
        yield self.messages[:start], self.messages[start:end]


def is_cut_off(turn: Turn) -> bool:
    return turn.error is not None or turn.stop_reason not in NATURAL_ENDINGS


def examples(data: Data, *, per_reply: bool = False) -> list[Example]:
    """A thread's example grows while each prompt continues it. Any other prompt, or other tools, begin a new one."""
    found: list[Example] = []
    growing: dict[str, Example] = {}
    for turn, tools, prompt, reply in _replies(data):
        example = growing.get(turn.thread)
        if per_reply or not example or example.tools != tools or prompt[: len(example.messages)] != example.messages:
            example = growing[turn.thread] = Example(turn.thread, tools)
            found.append(example)
        example.messages = prompt + reply
        example.replies |= dict.fromkeys(range(len(prompt), len(example.messages)), turn)
    for example in found:
        example.messages = with_call_ids(example.messages)
    return sorted(found, key=lambda example: example.thread != "main")


def _replies(data: Data) -> Iterator[tuple[Turn, list[Json], list[Json], list[Json]]]:
    """Each reply to train on: its turn, the tools on offer, its prompt, and the reply's messages."""
    # Every prompt repeats the history. The message is kept beside its writing so that its id() stays its own.
    written: dict[int, tuple[Message, list[Json]]] = {}
    tools = cache(lambda index: write_tools(data.tools[index]))

    def write(message: Message) -> list[Json]:
        if id(message) not in written:
            written[id(message)] = message, write_messages(message)
        return written[id(message)][1]

    try:
        for turn, prompt in prompts(data):
            own = [i for i, message in enumerate(turn.messages) if message.role == "assistant" and not message.context]
            for index in [] if is_cut_off(turn) else own:
                seen, reply = prompt + turn.messages[own[0] : index], turn.messages[index]
                if seen and (reply.text or reply.tool_calls):
                    indexes = turn.tool_indexes if isinstance(turn.tool_indexes, list) else range(len(data.tools))
                    offered = [tool for i in indexes for tool in tools(i)]
                    yield turn, offered, [piece for message in seen for piece in write(message)], write(reply)
    except LookupError:
        raise InvalidInputError("a turn names a message or tool that its data lacks") from None
