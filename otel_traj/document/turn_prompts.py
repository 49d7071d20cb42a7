"""The whole prompt that each turn's model saw, rebuilt from messages that a document stores once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from otel_traj.document.data import Data, Turn
from otel_traj.document.messages import Message
from otel_traj.errors import InvalidInputError


@dataclass(slots=True)
class _Thread:
    # The latest prompt: as stored, as the model saw it, and its messages' ids.
    stored: list[Message] = field(default_factory=list)
    seen: list[Message] = field(default_factory=list)
    ids: set[str | None] = field(default_factory=set)
    # The reply to it and what followed, which the next prompt repeats.
    after: list[Message] = field(default_factory=list)
    is_stale: bool = False


def prompts(data: Data) -> Iterator[tuple[Turn, list[Message]]]:
    """Each turn with its prompt."""
    return ((turn, prompt.copy()) for turn, prompt, _ in growing_prompts(data))


def growing_prompts(data: Data) -> Iterator[tuple[Turn, list[Message], int]]:
    """Each turn, its prompt, and how many of the prompt's first messages are those of the thread's previous prompt.

    A thread's prompts are one list that changes in place, so that a turn costs only what it adds.
    """
    by_id: dict[str | None, Message] = {}
    left_out: dict[str | None, list[str]] = {}
    threads: dict[str, _Thread] = defaultdict(_Thread)
    for turn in data.turns:
        by_id |= {message.message_id: message for message in turn.messages}
        if turn.replayed_without:
            left_out |= turn.replayed_without.items()
            for thread in threads.values():
                thread.is_stale |= not thread.ids.isdisjoint(turn.replayed_without)
        thread, new = threads[turn.thread], turn.split()[0]
        if not isinstance(turn.prompt_message_ids, list):
            kept, added = (0, thread.stored) if thread.is_stale else (len(thread.stored), [])
            added = added + thread.after + new
        elif all(message_id in by_id for message_id in turn.prompt_message_ids):
            kept, added = 0, [by_id[message_id] for message_id in turn.prompt_message_ids]
        else:
            raise InvalidInputError("a prompt names a message that the run does not hold")
        thread.stored[kept:] = added
        thread.seen[kept:] = [_without(m, parts) if (parts := left_out.get(m.message_id)) else m for m in added]
        thread.ids.update(message.message_id for message in added)
        thread.after, thread.is_stale = turn.messages[len(new) :], False
        yield turn, thread.seen, kept


def _without(message: Message, parts: list[str]) -> Message:
    return replace(
        message,
        content=[part for part in message.content if part.__struct_config__.tag not in parts],
        tool_calls=[call for index, call in enumerate(message.tool_calls) if f"tool_call:{index}" not in parts],
    )
