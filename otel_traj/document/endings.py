"""Replies that end a run although they call a tool, and replies that do not end it although they call none."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from otel_traj import jsontext
from otel_traj.document.data import ToolDefinition, Turn
from otel_traj.document.failures import error_of
from otel_traj.document.messages import NATURAL_ENDINGS, Message, Other, ToolCall

# Names are compared in lower case and without separators.
_ANSWER_TOOL = re.compile(
    r"final(answer|result|output|response|report).*"
    r"|(submit|return|give|provide|send)final(answer|result|output|response|report)"
    r"|(submit|return|give|provide)(answer|result|solution)|submit|answer"
    r"|(finish|complete|end)task|task(done|completed?|finished)|finish|finished|done|terminate|attemptcompletion"
    r"|structured(output|response)|setmodelresponse|json|jsontoolcall"
)
_TOOL_CHOICES = ("tool_choice", "toolChoice", "tool_config", "toolConfig", "function_call")
# What a framework says in the user's name is set in tags, such as <system-reminder>.
_TAGGED = re.compile(r"<[\w-]+>.*</[\w-]+>", re.DOTALL)


def answer_call(
    reply: Message, settings: dict[str, Any], tools: Sequence[ToolDefinition] | None, earlier: Sequence[Message]
) -> ToolCall | None:
    """The call whose arguments are the run's answer: by the tool's name, or because the request forced it."""
    for call in reply.tool_calls:
        if _is_answer_tool(call.function.name):
            return call
    if not reply.tool_calls or not (choice := _tool_choice(settings)):
        return None
    call = reply.tool_calls[0]
    name = call.function.name
    offered = {tool.name for tool in tools or ()} | {name}
    used = {each.function.name for message in earlier for each in message.tool_calls}
    if choice & offered == {name}:
        # Where other tools are still to be used, forcing one only sets the first step.
        return call if offered == {name} or (used and name not in used) else None
    if choice.isdisjoint(("required", "REQUIRED", "any", "ANY")) or not tools:
        return None
    # A schema among functions has the name of its class.
    is_schema = len(offered) > 1 and [each for each in offered if each[:1].isupper()] == [name]
    return call if is_schema or (offered == {name} and name not in used) else None


def final_call(turns: Sequence[Turn], tools: Sequence[ToolDefinition]) -> ToolCall | None:
    """The `answer_call` that a thread's turns end in, unless the tool refused it."""
    if not turns or turns[-1].stop_reason not in NATURAL_ENDINGS:
        return None
    last = turns[-1]
    new, reply, after = last.split()
    if reply is None or not reply.tool_calls:
        return None
    if isinstance(indexes := last.tool_indexes, list):
        tools = [tool for index, tool in enumerate(tools) if index in indexes]
    earlier = [message for turn in turns[:-1] for message in turn.messages] + new
    call = answer_call(reply, last.settings, tools, earlier)
    refused = call and any(m.role == "tool" and m.is_error and m.tool_call_id == call.id for m in after)
    return None if refused else call


def answer_text(written: str) -> str:
    """A lone text among the arguments, or else all of them. Empty if there are none."""
    arguments = jsontext.parsed(written)
    value = next(iter(arguments.values()), "") if isinstance(arguments, dict) and len(arguments) <= 1 else None
    return value if isinstance(value, str) else written


def is_next_request(answered_by: str, messages: Sequence[Message], settings: dict[str, Any]) -> bool:
    """Whether a prompt that follows the `answer_call` of this tool is a chat's next message, and no correction."""
    has_spoken = False
    for message in reversed(messages):
        if message.role == "assistant":
            break
        if message.role == "tool" and error_of(message) is not None:
            return False
        has_spoken |= message.role == "user" and bool(text := message.text.strip()) and not _TAGGED.fullmatch(text)
    # A tool that is forced once and then no more was only a step.
    return has_spoken and (_is_answer_tool(answered_by) or bool(_tool_choice(settings)))


def awaits_resumption(reply: Message | None, stop_reason: str | None) -> bool:
    """Whether the provider stopped in the middle of its work, and goes on when it is asked again."""
    parts = reply.content if reply else []
    return stop_reason == "pause_turn" or any(
        isinstance(part, Other) and part.kind == "mcp_approval_request" for part in parts
    )


def _is_answer_tool(name: str) -> bool:
    return _ANSWER_TOOL.fullmatch(name.lower().replace("_", "").replace("-", "")) is not None


def _tool_choice(settings: dict[str, Any]) -> set[str]:
    """The words of a choice that forces a call. Each API nests them in its own way."""
    words = {word for key in _TOOL_CHOICES if key in settings for word in _words(settings[key], depth=5)}
    return words if words.isdisjoint(("auto", "AUTO", "none", "NONE", "VALIDATED")) else set()


def _words(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict):
        for key, item in value.items():
            # Bedrock's choices are keys with an empty value.
            yield from [key] if item == {} else _words(item, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            yield from _words(item, depth - 1)
