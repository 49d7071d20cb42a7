"""What the model saw in each turn, rebuilt from messages that are stored once."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from otel_traj.document.data import Data, Turn
from otel_traj.document.messages import Message


def prompts(data: Data) -> Iterator[tuple[Turn, list[Message]]]:
    """Each turn with its whole prompt."""
    by_id: dict[str | None, Message] = {}
    left_out: dict[str | None, list[str]] = {}
    histories: dict[str, list[Message]] = defaultdict(list)
    for turn in data.turns:
        by_id |= {message.message_id: message for message in turn.messages}
        left_out |= (turn.replayed_without or {}).items()
        own = (i for i, message in enumerate(turn.messages) if message.role == "assistant" and not message.context)
        reply_at = next(own, len(turn.messages))
        if isinstance(turn.prompt_message_ids, list):
            prompt = [by_id[message_id] for message_id in turn.prompt_message_ids]
        else:
            prompt = histories[turn.thread] + turn.messages[:reply_at]
        histories[turn.thread] = prompt + turn.messages[reply_at:]
        yield turn, [_without(m, parts) if (parts := left_out.get(m.message_id)) else m for m in prompt]


def _without(message: Message, parts: list[str]) -> Message:
    return replace(
        message,
        content=[part for part in message.content if part.__struct_config__.tag not in parts],
        tool_calls=[call for index, call in enumerate(message.tool_calls) if f"tool_call:{index}" not in parts],
    )
