"""The Letta server's own message objects, and the prompts that it makes of them, as the document's messages."""

from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects.letta import conventions
from otel_traj.document import Function, Message, Reasoning, Text, ToolCall
from otel_traj.providers.values import mapping, objects, text


def read_input(given: dict[str, Any]) -> list[Message]:
    """A message that was sent to the agent, or that the server added to its history."""
    role, content = given.get("role"), conventions.read_content(given.get("content"))
    if role in ("user", "summary"):
        return conventions.user_messages(Message("user", content))
    if role in ("system", "assistant"):
        return [Message(role, content)]
    return []


def read_reply(stored: list[dict[str, Any]]) -> Message:
    """One step's reply. Calls that wait for approval are stored apart from those that do not."""
    content = [part for message in stored for part in conventions.read_content(message.get("content"))]
    calls = [_tool_call(call) for message in stored for call in objects(message.get("tool_calls"))]
    if has_heartbeats(calls):
        # An agent with heartbeats speaks only through a tool. Its text is its inner thoughts.
        content = [Reasoning(part.text) if isinstance(part, Text) else part for part in content]
    return Message("assistant", content, list(dict.fromkeys(calls)))


def has_heartbeats(calls: list[ToolCall]) -> bool:
    return any("request_heartbeat" in mapping(jsontext.parsed(call.function.arguments)) for call in calls)


def read_results(stored: dict[str, Any]) -> list[tuple[str | None, str, bool]]:
    """Each result of a tool message: its call's id, its text, and whether it failed."""
    whole = {"tool_call_id": stored.get("tool_call_id"), "func_response": stored.get("content")}
    results = []
    for given in objects(stored.get("tool_returns")) or [whole]:
        result, failed = conventions.tool_result(
            Message("tool", conventions.read_content(given.get("func_response"))).text
        )
        results.append((text(given.get("tool_call_id")), result, bool(failed) or given.get("status") == "error"))
    return results


def answered_calls(given: dict[str, Any]) -> list[str]:
    ids = [approval.get("tool_call_id") for approval in objects(given.get("approvals"))]
    return [call_id for call_id in ids if isinstance(call_id, str)]


def resolved_prompt(prompt: list[Message]) -> list[Message]:
    messages: list[Message] = []
    answers: list[ToolCall] = []
    for message in prompt:
        if message.role == "user":
            messages += conventions.user_messages(message)
        elif message.role == "assistant":
            answers = [call for call in message.tool_calls if conventions.answer_of(call) is not None]
            messages.append(conventions.assistant_message(message))
        elif message.role != "tool":
            messages.append(message)
        elif not any(_is_result_of(call, message) for call in answers):
            messages.append(_unwrapped(message))
    return messages


def is_as_sent(resolved: list[Message], sent: list[Message]) -> bool:
    """A heartbeat's new role is no change, since `sent_as` keeps the one that the model saw."""
    return [replace(m, role="user", sent_as=None) if m.sent_as == "user" else m for m in resolved] == sent


def _is_result_of(call: ToolCall, result: Message) -> bool:
    return call.id == result.tool_call_id if call.id else call.function.name == result.name


def _unwrapped(message: Message) -> Message:
    # For Gemini the server wraps a result twice.
    outer = mapping(jsontext.parsed(message.text)) if message.name else {}
    inner = jsontext.as_text(outer["content"]) if outer.keys() == {"name", "content"} else message.text
    result, failed = conventions.tool_result(inner)
    if failed is None:
        return message
    others = [part for part in message.content if not isinstance(part, Text)]
    return replace(message, content=[Text(result), *others] if result else others, is_error=failed or message.is_error)


def _tool_call(call: dict[str, Any]) -> ToolCall:
    function = mapping(call.get("function"))
    name, arguments = text(function.get("name")) or "", text(function.get("arguments")) or ""
    return ToolCall(id=text(call.get("id")), function=Function(name, arguments))
