"""A run as training examples, in which each reply follows exactly what the model saw: `chat` and TRL's formats."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from otel_traj import jsontext
from otel_traj.document import NATURAL_ENDINGS, Data, Message, Turn
from otel_traj.document.turn_prompts import growing_prompts
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters.chat_messages import (
    Json,
    with_call_ids,
    with_text_results,
    without_call_ids,
    write_messages,
    write_tools,
)


@dataclass
class Example:
    """`replies` has the turn of each message to train on, by position. The last message is one of them."""

    thread: str
    tools: list[Json]
    messages: list[Json] = field(default_factory=list)
    replies: dict[int, Turn] = field(default_factory=dict)
    # What `messages` were written from.
    originals: list[Message] = field(default_factory=list)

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
    # Every prompt repeats the history. The message is kept beside its writing so that its id() stays its own.
    written: dict[int, tuple[Message, list[Json]]] = {}
    write_tool = cache(lambda index: write_tools(data.tools[index]))

    def write(messages: list[Message]) -> list[Json]:
        for message in messages:
            if id(message) not in written:
                written[id(message)] = message, write_messages(message)
        return [piece for message in messages for piece in written[id(message)][1]]

    for turn, seen, kept, reply in _replies(data):
        indexes = turn.tool_indexes if isinstance(turn.tool_indexes, list) else range(len(data.tools))
        if not all(0 <= index < len(data.tools) for index in indexes):
            raise InvalidInputError("a turn names a tool that the run does not hold")
        tools = [tool for index in indexes for tool in write_tool(index)]
        example, added = growing.get(turn.thread), write(seen[kept:])
        repeated = write(example.originals[kept:]) if example else []
        if per_reply or not example or example.tools != tools or added[: len(repeated)] != repeated:
            example = growing[turn.thread] = Example(turn.thread, tools)
            found.append(example)
            kept, added, repeated = 0, write(seen), []
        example.messages += added[len(repeated) :]
        example.originals[kept:] = [*seen[kept:], reply]
        for piece in write([reply]):
            example.replies[len(example.messages)] = turn
            example.messages.append(piece)
    for example in found:
        before = _assistant_positions(example.messages)
        example.messages = with_text_results(with_call_ids(example.messages, example.originals))
        after = dict(zip(before, _assistant_positions(example.messages), strict=True))
        example.replies = {after[position]: turn for position, turn in example.replies.items()}
    return sorted(found, key=lambda example: example.thread != "main")


def chat_line(example: Example) -> Json:
    numbered = enumerate(example.messages)
    messages = [message | {"weight": 0} if example.is_untrained_reply(i) else message for i, message in numbered]
    return {"messages": messages, "tools": example.tools} if example.tools else {"messages": messages}


def completion_lines(examples: Iterable[Example]) -> list[Json]:
    """TRL has no weight for a message, so whatever must not be trained on goes in the prompt."""
    return [
        {"prompt": prompt, "completion": completion, "tools": example.tools or None}
        for example in examples
        for prompt, completion in replace(example, messages=_for_templates(example.messages)).stretches()
    ]


def prompt_of(line: Json) -> object:
    """What two runs must share to be compared."""
    return line["tools"], without_call_ids(line["prompt"])


def preference_line(better: list[Json], worse: list[Json]) -> Json | None:
    """From two runs' completion lines, the first completions that differ. None unless they have the same prompt."""
    for chosen, rejected in zip(better, worse, strict=False):
        if prompt_of(chosen) != prompt_of(rejected):
            break
        if _reply_places(chosen) != _reply_places(rejected):
            sides = {"chosen": chosen["completion"], "rejected": rejected["completion"]}
            return {"prompt": chosen["prompt"], **sides, "tools": chosen["tools"]}
    return None


def _replies(data: Data) -> Iterator[tuple[Turn, list[Message], int, Message]]:
    """Each reply to train on, after its turn, its prompt, and how much of that the thread's last such prompt had.

    A posted turn may hold several.
    """
    unchanged: dict[str, int] = {}
    for turn, prompt, kept in growing_prompts(data):
        unchanged[turn.thread] = min(kept, unchanged.get(turn.thread, 0))
        own = [i for i, message in enumerate(turn.messages) if message.role == "assistant" and not message.context]
        size = len(prompt)
        for index in [] if turn.replayed or is_cut_off(turn) else own:
            prompt += turn.messages[own[0] + len(prompt) - size : index]
            reply = turn.messages[index]
            if prompt and (reply.text or reply.tool_calls):
                yield turn, prompt, unchanged[turn.thread], reply
                unchanged[turn.thread] = len(prompt)
        del prompt[size:]


def _assistant_positions(messages: list[Json]) -> list[int]:
    return [position for position, message in enumerate(messages) if message["role"] == "assistant"]


def _reply_places(line: Json) -> list[Json]:
    return without_call_ids(message for message in line["completion"] if message["role"] == "assistant")


def _for_templates(messages: list[Json]) -> list[Json]:
    """Chat templates take content as a string, arguments as an object, and a result with its tool's name."""
    names: dict[str, str] = {}
    changed = []
    for message in messages:
        message = message | {"content": _text(message["content"])}
        if message["role"] == "developer":
            message["role"] = "system"
        if calls := message.get("tool_calls"):
            names |= {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [call | {"function": _parsed(call["function"])} for call in calls]
        if message.get("tool_call_id") in names:
            message["name"] = names[message["tool_call_id"]]
        changed.append(message)
    return changed


def _text(content: str | list[Json] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    if any(part["type"] != "text" for part in content):
        raise InvalidInputError("it has media, and the format holds text only")
    return "\n".join(part["text"] for part in content)


def _parsed(function: Json) -> Json:
    arguments = jsontext.parsed(function["arguments"].strip() or "{}")
    if not isinstance(arguments, dict):
        raise InvalidInputError("a tool call's arguments are not a JSON object")
    return function | {"arguments": arguments}
