"""Rough sizes of prompts, found without encoding them."""

from collections.abc import Iterable, Sized

from otel_traj.document.messages import Media, Message, Reasoning, Text

# From about this size, it pays to remember a prompt for the calls that will repeat it, and to store it apart.
LONG_PROMPT_BYTES = 16_384
_MESSAGE_BYTES = 64
_TOOL_BYTES = 512
_OTHER_PART_BYTES = 1024


def is_long_prompt(messages: Iterable[Message], tools: Sized | None) -> bool:
    return exceeds(messages, LONG_PROMPT_BYTES - _TOOL_BYTES * len(tools or ()))


def exceeds(messages: Iterable[Message], size_bytes: int) -> bool:
    """Whether the messages take more than about that many bytes. It looks no further than it must."""
    for message in messages:
        size_bytes -= _MESSAGE_BYTES
        for part in message.content:
            if type(part) is Text or type(part) is Reasoning:
                size_bytes -= len(part.text)
            else:
                size_bytes -= len(part.data or part.uri or "") if isinstance(part, Media) else _OTHER_PART_BYTES
        for call in message.tool_calls:
            size_bytes -= len(call.function.arguments)
        if size_bytes < 0:
            return True
    return False
