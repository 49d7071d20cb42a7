"""smolagents shows the model its earlier tool calls and their results as prose, under roles of its own."""

from typing import Any

from otel_traj.dialects import literals
from otel_traj.document import Message, Text
from otel_traj.providers.parts import tool_result
from otel_traj.providers.values import mapping, objects

_CALLS, _RESPONSE = "tool-call", "tool-response"
_OBSERVATION = "Observation:\n"


def has_prose(messages: list[Message]) -> bool:
    return any(message.sent_as in (_CALLS, _RESPONSE) for message in messages)


def without_prose(messages: list[Message]) -> list[Message]:
    """The real calls are in the replies, and their results on the tools' spans."""
    kept: list[Message] = []
    calls: list[dict[str, Any]] = []
    for message in messages:
        if message.sent_as == _CALLS:
            calls = objects(literals.parsed(message.text.partition("\n")[2]))
        elif message.sent_as == _RESPONSE:
            kept += _read_response(message, calls)
            calls = []
        elif message.content or message.tool_calls:
            kept.append(message)
    return kept


def _read_response(message: Message, calls: list[dict[str, Any]]) -> list[Message]:
    if len(calls) != 1:
        return []
    function = mapping(calls[0].get("function"))
    # A CodeAgent's model writes code and calls no tool, so this is all there is of what the code did.
    if function.get("name") == "python_interpreter" and isinstance(function.get("arguments"), str):
        return [message]
    # A managed agent has no tool span, and the observation of a lone call is its result word for word.
    if message.text.startswith(_OBSERVATION):
        return [tool_result(calls[0].get("id"), [Text(message.text.removeprefix(_OBSERVATION))])]
    return []
