"""The older GenAI conventions: an event for each message, and `gen_ai.prompt` with `gen_ai.completion`."""

from collections.abc import Iterable
from typing import Any

from otel_traj.dialects import mixed_messages, payloads, shapes, values
from otel_traj.dialects.values import numbered
from otel_traj.document import Message, Text, ToolDefinition
from otel_traj.observation import ModelCall
from otel_traj.otlp import Span
from otel_traj.providers.values import mapping

CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}

# Google's instrumentation writes this where content is switched off.
_HIDDEN = "<elided>"

PROMPT = "gen_ai.prompt"
COMPLETION = "gen_ai.completion"


def read_events(call: ModelCall, events: Iterable[tuple[str, Any]]) -> None:
    """Fill in the call from its events, each a name and a body."""
    prompt: list[Message] = []
    choices: list[Message] = []
    for name, given in events:
        body = body_of(given)
        if name in ROLES:
            prompt += read_prompt_message(name, body)
        elif name == CHOICE:
            choices += read_choice(body)
            call.stop_reason = call.stop_reason or values.stop_reason(body.get("finish_reason"))
    call.input = call.input or prompt or None
    if call.output is None:
        mixed_messages.set_output(call, choices, each_finished=True)


def body_of(given: Any) -> dict[str, Any]:
    """Span events cannot nest, so some producers put the whole body in one attribute."""
    body = values.json_object(given)
    return values.json_object(body.get("gen_ai.event.content")) or body


def read_prompt_message(name: str, body: dict[str, Any]) -> list[Message]:
    """Empty if content is switched off."""
    call_id = values.first(body, "tool_call_id", "id") if ROLES[name] == "tool" else None
    return _read(body | {"role": body.get("role") or ROLES[name], "tool_call_id": values.label(call_id)})


def read_choice(body: dict[str, Any]) -> list[Message]:
    """Empty if content is switched off."""
    given = body.get("message")
    message = values.json_object(given)
    if isinstance(given, str) and not message.keys() & {"role", "content", "tool_calls"}:
        message = {"content": given}
    return _read(body | {key: value for key, value in message.items() if value} | {"role": "assistant"})


def read_prompts(call: ModelCall, span: Span) -> None:
    """Fill in what the call lacks."""
    attributes = span.attributes
    for event in span.events:
        if event.name in ("gen_ai.content.prompt", "gen_ai.content.completion"):
            attributes = event.attributes | attributes
    prompt, completions = numbered(attributes, f"{PROMPT}."), numbered(attributes, f"{COMPLETION}.")
    if span.dropped_attributes and prompt and not ("role" in prompt.get(0, {}) and completions):
        # Some SDKs drop the oldest attributes, others the newest. The message at the cut may be incomplete.
        del prompt[max(prompt) if "role" in prompt.get(0, {}) else min(prompt)]
        call.altered = call.input_is_lossy = True
    if call.input is None:
        told = any(key in fields for fields in prompt.values() for key in ("content", "user"))
        found = _read_numbered(prompt, "user") if told else []
        call.input = found or read_whole(call, attributes.get(PROMPT), "user") or None
    if call.output is None:
        reasons = [values.stop_reason(fields.get("finish_reason")) for fields in completions.values()]
        call.stop_reason = call.stop_reason or next(filter(None, reasons), None)
        found = _read_numbered(completions, "assistant") or read_whole(call, attributes.get(COMPLETION), "assistant")
        # Koog gives each of a reply's calls a number and a finish reason of its own.
        is_in_pieces = len(found) > 1 and any(_with_calls_from_content(f) is not f for f in completions.values())
        replies = [reply for reply in found if reply.role == "assistant"]
        mixed_messages.set_output(call, replies, each_finished=all(reasons) and not is_in_pieces)
    call.tools = call.tools or read_functions(attributes)


def read_functions(attributes: dict[str, Any]) -> list[ToolDefinition] | None:
    return [
        ToolDefinition(
            name,
            "function",
            description=values.text(values.first(fields, "description")),
            parameters=values.literal(values.first(fields, "parameters", "input_schema")),
        )
        for fields in numbered(attributes, "llm.request.functions.").values()
        if (name := values.label(fields.get("name")))
    ] or None


def _read(fields: dict[str, Any]) -> list[Message]:
    content = fields.get("content")
    if content == _HIDDEN:
        return []
    messages = mixed_messages.read_message(fields | {"content": mixed_messages.unpacked(content)})
    # With content off, a tool call still has its id and name.
    has_arguments = any(_has_arguments(call) for call in values.json_array(fields.get("tool_calls")) or [])
    return messages if content is not None or has_arguments or fields.get("refusal") else []


def _has_arguments(call: Any) -> bool:
    call = values.json_object(call)
    return values.json_object(call.get("function", call)).get("arguments") is not None


def _read_numbered(items: dict[int, dict[str, Any]], role: str) -> list[Message]:
    """Empty if content is switched off, which can leave roles and finish reasons."""
    messages = [message for fields in items.values() for message in _read_fields(fields, role)]
    return messages if any(message.content or message.tool_calls for message in messages) else []


def _read_fields(fields: dict[str, Any], role: str) -> list[Message]:
    calls = list(numbered(fields, "tool_calls.").values())
    if not calls and (name := fields.get("function_call.name")):
        calls = [{"name": name, "arguments": fields.get("function_call.arguments")}]
    # A plain completion's prompt stands under `user`.
    content = fields.get("content", fields.get("user"))
    if role != "assistant":
        content = mixed_messages.unpacked(content)
    if calls and content == "null":
        content = None
    fields = {"role": role} | fields | {"content": content, "tool_calls": calls}
    return mixed_messages.read_message(_with_calls_from_content(fields))


def _with_calls_from_content(fields: dict[str, Any]) -> dict[str, Any]:
    """Koog writes a reply's calls as its content, and replays them under the role `tool`."""
    is_replayed = fields.get("role") == "tool" and "tool_call_id" not in fields
    if fields.get("tool_calls") or not (is_replayed or values.stop_reason(fields.get("finish_reason")) == "tool_calls"):
        return fields
    calls = values.json_array(fields.get("content"))
    if calls and all("id" in mapping(call) and "name" in mapping(call.get("function")) for call in calls):
        return fields | {"role": "assistant", "content": None, "tool_calls": calls}
    return fields


def read_whole(call: ModelCall, given: Any, role: str) -> list[Message]:
    if not given:
        return []
    found = values.literal(given)
    items = found.get("messages", [found]) if isinstance(found, dict) else found
    if isinstance(items, list) and all(isinstance(item, dict) and "role" in item for item in items):
        return mixed_messages.read_messages([_with_calls_from_content(item) for item in items])
    if role == "user" and not isinstance(found, str) and (request := payloads.read_request(found)):
        return request.messages
    if role == "assistant" and (reply := payloads.read_reply(found)) and reply.choices:
        return reply.choices
    if isinstance(found, str) and found.startswith(('[{"', "[{'")):
        call.gaps.append(shapes.GAP)
        return []
    text = values.text(given) or ""
    # A model may answer in JSON, but an object in a prompt's place is some function's arguments.
    if shapes.is_serialised(text) or (role == "user" and not isinstance(found, str)):
        call.gaps.append(shapes.GAP)
    return [Message("assistant" if role == "assistant" else "user", [Text(text)])]
