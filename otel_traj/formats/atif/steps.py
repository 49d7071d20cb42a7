"""Messages as ATIF's steps."""

import mimetypes
from collections.abc import Container
from typing import Any

import msgspec

from otel_traj import jsontext
from otel_traj.document import Media, Message, Other, Part, Reasoning, Text, ToolCall
from otel_traj.formats.atif.fields import OURS, Object, arguments_object, known, read_content
from otel_traj.formats.runs import call_index

_MEDIA_TYPES = {
    "image": {"jpeg", "png", "gif", "webp"},
    "audio": {"wav", "mpeg", "mp4", "aac", "ogg", "flac", "webm", "aiff"},
}
_SUBTYPES = {"jpg": "jpeg", "mp3": "mpeg", "x-wav": "wav", "m4a": "mp4", "x-aiff": "aiff"}


def steps_of(messages: list[Message], repeated: Container[str | None] = ()) -> list[Object]:
    """A result goes into the step of its call. `repeated` are the ids of messages that earlier steps hold."""
    steps: list[Object] = []
    calls: list[ToolCall] = []
    answered: set[int] = set()
    for message in messages:
        copied = message.context or message.message_id in repeated
        if message.role != "tool":
            steps.append(_step(message, copied))
            calls, answered = message.tool_calls if message.role == "assistant" else [], set()
            continue
        index = call_index(calls, answered, message.tool_call_id, message.name)
        if index is None and not (steps and steps[-1]["source"] == "agent"):
            steps.append(known(source="system", message="", is_copied_context=copied or None))
        call_id = None if index is None else steps[-1]["tool_calls"][index]["tool_call_id"]
        results_of(steps[-1]).append(_result(message, call_id, copied))
    return steps


def results_of(step: Object) -> list[Object]:
    results: list[Object] = step.setdefault("observation", {"results": []})["results"]
    return results


def _step(message: Message, copied: bool) -> Object:
    is_reply = message.role == "assistant"
    content = _content(message.content)
    thoughts = [part.text for part in message.content if isinstance(part, Reasoning) and is_reply]
    reasoning = "\n\n".join(filter(None, thoughts)) or None
    calls = [_call(call, index) for index, call in enumerate(message.tool_calls)]
    return known(
        timestamp=message.timestamp,
        source="agent" if is_reply else message.role,
        message=content,
        reasoning_content=reasoning,
        # ATIF allows them only in an agent's step.
        tool_calls=calls if is_reply else None,
        is_copied_context=copied or None,
        extra={OURS: _rest(message, read_content(content, reasoning)) | known(tool_calls=None if is_reply else calls)},
    )


def _result(message: Message, call_id: str | None, copied: bool) -> Object:
    content = _content(message.content)
    rest = _rest(message, read_content(content)) | known(timestamp=message.timestamp, copied=copied)
    if call_id is None or call_id != message.tool_call_id:
        rest["tool_call_id"] = message.tool_call_id
    return known(source_call_id=call_id, content=content, extra=known(is_error=message.is_error) | {OURS: rest})


def _rest(message: Message, carried: list[Part]) -> Object:
    content = None if carried == message.content else msgspec.to_builtins(message.content)
    return known(message_id=message.message_id, name=message.name, sent_as=message.sent_as, content=content)


def _call(call: ToolCall, index: int) -> Object:
    text = call.function.arguments
    arguments = arguments_object(text)
    rest = known(
        arguments=None if jsontext.as_text(arguments) == text else text,
        namespace=call.function.namespace,
        had_no_id=not call.id or None,
        had_no_name=not call.function.name or None,
    )
    written = {"tool_call_id": call.id or f"unnamed-{index + 1}", "function_name": call.function.name}
    return written | {"arguments": arguments} | known(extra=known(**{OURS: rest}))


def _content(parts: list[Part]) -> Any:
    written = [_part(part) for part in parts if not isinstance(part, Reasoning)]
    return written[0]["text"] if len(written) == 1 and "text" in written[0] else written or ""


def _part(part: Text | Media | Other) -> Object:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Other):
        return {"type": "text", "text": f"[{part.kind}]"}
    given = part.mime_type or mimetypes.guess_type((part.uri or "").partition("?")[0])[0] or ""
    kind, _, subtype = given.lower().partition("/")
    subtype = _SUBTYPES.get(subtype, subtype)
    path = part.uri or (part.data and f"data:{given};base64,{part.data}")
    if path and subtype in _MEDIA_TYPES.get(kind, ()):
        return {"type": kind, "source": {"media_type": f"{kind}/{subtype}", "path": path}}
    return {"type": "text", "text": f"[{part.modality}]"}
