"""The last step in reading a call that another producer reported: a shape that no reader understood makes a gap.

Readers keep what they cannot place, as an `other` part or under the role `user` with its own in `sent_as`.
"""

import re
from collections.abc import Container

from msgspec.structs import replace

from otel_traj.document import Message, Other, Role
from otel_traj.observation import ModelCall

GAP = "unreadable_content"

_ROLES: dict[str, Role] = {
    "human": "user",
    **dict.fromkeys(("ai", "bot", "chatbot", "model"), "assistant"),
    **dict.fromkeys(("function", "function_response", "ipython", "observation"), "tool"),
    **dict.fromkeys(("tool_response", "tool_result", "toolresult"), "tool"),
}
# smolagents' reader keeps these, as all that is known of what a model's code did.
_USERS_ROLES = (None, "tool-response")
# Parts that providers define, and that the document has no type for.
_PROVIDERS_PARTS = re.compile(
    r"""annotations|citations|document_notes|stop_details|prompt_variables|item_reference|search_result|compaction
    |encrypted_content|additional_tools|compaction_trigger
    |container_upload|tool_reference|executable_code|code_execution_result|\w+_metadata|(server|mcp)_\w+|\w+_tool_result
    |(?!tool_call|function_call)\w+_call(_output)?""",
    re.VERBOSE,
)
# Messages or a reply's body in JSON or as Python prints them, and a conversation with its roles written in.
_SERIALISED = re.compile(
    r"""\s*[\[{].*?["'](role|lc|parts|messages|tool_calls|generations|finish_reason|stop_reason)["']\s*:
    |\s*\[?[A-Z]\w*\(\w+=
    |(?i:system|user|human|developer):[ ]""",
    re.VERBOSE | re.DOTALL,
)


def normalise(call: ModelCall, plain: Container[int] = ()) -> None:
    """Put odd roles right where their meaning is plain, and note a gap for whatever is left.

    `plain` has the ids of messages that need neither.
    """
    messages = [message for message in call.input or () if id(message) not in plain]
    if any(message.sent_as and message.role == "user" for message in messages):
        call.input = messages = _with_plain_roles(call.input or [])
    if GAP not in call.gaps and not all(map(is_understood, [*messages, call.output] if call.output else messages)):
        call.gaps.append(GAP)


def is_plain(message: Message) -> bool:
    return not (message.sent_as and message.role == "user") and is_understood(message)


def is_understood(message: Message) -> bool:
    if message.role == "user" and message.sent_as not in _USERS_ROLES:
        return False
    for part in message.content:  # noqa: SIM110  # A generator would cost more than the check.
        if type(part) is Other and not _PROVIDERS_PARTS.fullmatch(part.kind):
            return False
    return True


def is_serialised(text: str) -> bool:
    """Whether a prompt or a reply that came as bare text is a producer's rendering of messages, and not one itself."""
    return _SERIALISED.match(text) is not None


def _with_plain_roles(messages: list[Message]) -> list[Message]:
    """LangChain JS writes a result under its tool's name."""
    plain = []
    called: set[str] = set()
    for message in messages:
        odd = message.sent_as if message.role == "user" else None
        if odd and (odd.lower() in called or message.tool_call_id):
            plain.append(replace(message, role="tool", name=message.name or odd, sent_as=None))
        elif odd and (role := _ROLES.get(odd.lower())):
            plain.append(replace(message, role=role, sent_as=odd if role == "tool" else None))
        else:
            plain.append(message)
        if message.role == "assistant":
            called = {call.function.name.lower() for call in message.tool_calls}
    return plain
