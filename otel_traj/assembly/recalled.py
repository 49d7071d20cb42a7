"""The marks in the text that agents get from a search, by which a later run is known to have been shown it.

They hold no character that JSON, XML or repr() escapes, so they survive whatever wraps a tool's result.
"""

import re
from collections.abc import Iterable

from otel_traj import jsontext
from otel_traj.document import Other, Text, Turn

OPENING = "[start of past runs]"
CLOSING = "[end of past runs]"

_HEADING = re.compile(r"\[past run (trajectory-[0-9a-f-]{36})\]")
# A framework may have cut the text before its end.
_FRAME = re.compile(rf"{re.escape(OPENING)}.*?(?:{re.escape(CLOSING)}|\Z)", re.DOTALL)
_LOOKALIKE = re.compile(r"\[(?= ?(?:(?:start|end) of )?past run)", re.IGNORECASE)


def heading(trajectory_id: str) -> str:
    return f"[past run {trajectory_id}]"


def without_recalled(text: str) -> str:
    return _FRAME.sub("", text).strip() if OPENING in text else text


def without_marks(line: str) -> str:
    """`line` with nothing left in it that a model, or `recalled_ids`, could take for a mark."""
    return _LOOKALIKE.sub("(", line)


def recalled_ids(turns: Iterable[Turn]) -> list[str]:
    """The trajectories quoted in what the run's models were given, in order of first appearance."""
    texts = (
        part.text if isinstance(part, Text) else jsontext.as_text(part.value)
        for turn in turns
        for message in turn.messages
        for part in message.content
        # A tool that the provider ran, such as a hosted MCP call, has its result among the reply's parts.
        if isinstance(part, Other) or (isinstance(part, Text) and message.role != "assistant")
    )
    frames = (frame for text in texts if OPENING in text for frame in _FRAME.findall(text))
    return list(dict.fromkeys(found for frame in frames for found in _HEADING.findall(frame)))
