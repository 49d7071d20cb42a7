"""OpenAI Responses. The items of one reply are one assistant message. A stream is first rebuilt as a plain body."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from otel_traj.document import Failure, Media, Message, Other, Part, Reasoning, Role, Text, ToolCall, ToolDefinition
from otel_traj.document.media import with_content
from otel_traj.document.messages import SMALL_MEDIA_BYTES
from otel_traj.jsontext import as_text
from otel_traj.providers import openai_chat, usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.outlines import REQUESTED
from otel_traj.providers.values import (
    already_read,
    count,
    inline_or_linked,
    items,
    joined,
    logprob,
    mapping,
    objects,
    other,
    sound,
    text,
    tool_call,
    tool_result,
)

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
# For each kind of delta: its item's type, the list in the item that it adds to, the part's type, and the text's key.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
    "response.function_call_arguments.delta": ("function_call", "", "", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "", "", "input"),
    "response.mcp_call_arguments.delta": ("mcp_call", "", "", "arguments"),
    "response.code_interpreter_call_code.delta": ("code_interpreter_call", "", "", "code"),
}


def is_whole(event: Any) -> bool:
    """Whether this one event holds the whole reply, as a stream's last one usually does."""
    event = mapping(event)
    return event.get("type") in _ENDINGS and bool(mapping(event.get("response")).get("output"))


def merge_events(events: Iterable[Any]) -> tuple[dict[str, Any], bool]:
    """The body, and whether the stream reached its end."""
    body: dict[str, Any] = {}
    output: defaultdict[int, _Item] = defaultdict(_Item)
    ended, error = False, None
    for event in events:
        event = mapping(event)
        kind, index = text(event.get("type")), count(event.get("output_index")) or 0
        if kind in _DELTAS:
            output[index].add(kind, event)
        elif kind == "response.output_item.added":
            output[index].fields = mapping(event.get("item"))
        elif kind == "response.output_item.done":
            output[index] = _Item(mapping(event.get("item")))
        elif is_whole(event):
            return {**event["response"], "error": event["response"].get("error") or error}, True
        elif kind == "error" or event.get("error"):
            error = event.get("error") or event
        elif response := mapping(event.get("response")):
            body, ended = response, kind in _ENDINGS
    items_so_far = [output[index].whole() for index in sorted(output)]
    return {**body, "output": items_so_far, "error": body.get("error") or error}, ended


class _Item:
    def __init__(self, fields: dict[str, Any] | None = None) -> None:
        self.fields = fields or {}
        self.deltas: defaultdict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)

    def add(self, kind: str, event: dict[str, Any]) -> None:
        self.deltas[kind, count(event.get("content_index", event.get("summary_index"))) or 0].append(event)

    def whole(self) -> dict[str, Any]:
        item = dict(self.fields)
        for (kind, _), events in self.deltas.items():
            item_type, holder, part_type, key = _DELTAS[kind]
            item.setdefault("type", item_type)
            words = joined(text(event.get("delta")) or "" for event in events)
            if holder:
                logprobs = [entry for event in events for entry in objects(event.get("logprobs"))]
                item[holder] = [*items(item.get(holder)), {"type": part_type, key: words, "logprobs": logprobs}]
            else:
                item[key] = words
        return item


_ROLES: dict[str | None, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_NOT_SETTINGS = frozenset({"model", "input", "instructions", "tools", "previous_response_id", "prompt"})
# The calls that an agent runs itself, and the keys that may hold their arguments.
_CALLS = {
    "function_call": ("arguments",),
    "custom_tool_call": ("input",),
    "computer_call": ("action", "actions"),
    "local_shell_call": ("action",),
    "shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "tool_search_call": ("arguments",),
}
_RESULTS = frozenset({*(f"{kind}_output" for kind in _CALLS), "tool_search_output"})
_FROM_THE_AGENT = frozenset({"mcp_approval_response", "additional_tools", "compaction_trigger", "agent_message"})
# A reply repeats these from its request. They may be long, and a tool may hold a key.
_REPEATED = ("instructions", "tools", "prompt", "metadata")
_PENDING = ("queued", "in_progress")
_TEXTS = ("input_text", "output_text", "text")


def is_request(body: Any) -> bool:
    body = mapping(body)
    if text(mapping(body.get("prompt")).get("id")):
        return True
    continues = body.get("previous_response_id") or body.get("conversation")
    return isinstance(body.get("model"), str) and bool(isinstance(body.get("input"), str | list) or continues)


def read_request(body: Any) -> Request:
    body = mapping(body)
    settings = read_settings(body, _NOT_SETTINGS)
    instructions = [part for message in read_messages(body.get("instructions")) for part in message.content]
    if prompt := mapping(body.get("prompt")):
        settings["prompt"] = {key: prompt[key] for key in ("id", "version") if prompt.get(key)}
        # They are content, so they go where the content switch and redaction reach them.
        if variables := mapping(prompt.get("variables")):
            filled = {name: _variable(value) for name, value in variables.items()}
            instructions.append(Other("prompt_variables", filled))
    messages = already_read(body.get("input")) or read_messages(body.get("input"))
    conversation = body.get("conversation")
    return Request(
        model=text(body.get("model")),
        messages=[Message("system", instructions), *messages] if instructions else messages,
        tools=read_tools(body.get("tools")) or None,
        settings=settings,
        stream=body.get("stream") is True,
        previous_response_id=text(body.get("previous_response_id")),
        # `instructions` hold for one request, whereas a system item of the input stays in the history.
        carried_over=["system"] if not instructions and messages and messages[0].role == "system" else [],
        partial=bool(conversation or prompt),
        conversation_id=(text(conversation) or text(mapping(conversation).get("id"))) if conversation else None,
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    output, status = objects(body.get("output")), text(body.get("status"))
    if body.get("object") == "response.compaction":
        # The other items are history that was kept as it was.
        output, status = [item for item in output if item.get("type") == "compaction"], "compaction"
    message, positions = _read_items(output)
    answered = bool(output) or status in ("completed", "incomplete")
    entries = [e for item in output for part in objects(item.get("content")) for e in objects(part.get("logprobs"))]
    return Reply(
        id=text(body.get("id")),
        model=text(body.get("model")),
        choices=[message] if answered else [],
        finish_reasons=[_finish_reason(status, body, message)]
        if answered or status in (*_PENDING, "cancelled")
        else [],
        output_items=positions or None,
        pending=status in _PENDING,
        usage=read_usage(body.get("usage"), body),
        logprobs=[logprob(entry.get("logprob")) for entry in entries] or None,
        error=read_error(body) or (Failure("failed", None) if status == "failed" else None),
        body=body | {key: REQUESTED for key in _REPEATED if body.get(key)} | _with_format_requested(body),
    )


def _with_format_requested(body: dict[str, Any]) -> dict[str, Any]:
    return {"text": REQUESTED} if "schema" in mapping(mapping(body.get("text")).get("format")) else {}


def read_stream(events: Iterable[Any]) -> Reply:
    """The reply so far, from parsed events."""
    body, ended = merge_events(events)
    reply = read_reply(body)
    reply.complete = ended
    if reply.pending:
        # The status is the one that the stream opened with. Only a background response outlives its stream.
        reply.finish_reasons, reply.pending = [None] * len(reply.choices), body.get("background") is True
    return reply


def read_error(body: Any) -> Failure | None:
    return openai_chat.read_error(body)


read_usage = usage.read_responses_usage


def read_tools(tools: Any) -> list[ToolDefinition]:
    return openai_chat.read_tools(tools)


def read_output(output: Any) -> Message:
    """A reply's `output` items."""
    return _read_items(objects(output))[0]


def _read_items(given: list[dict[str, Any]]) -> tuple[Message, dict[str, list[int]]]:
    """The reply, and by each item's id its positions among the content parts followed by the tool calls."""
    reply = Message("assistant", [])
    added: dict[str, tuple[range, range]] = {}
    # A call whose result stands in the same reply was run by the provider.
    answered = {text(item.get("call_id")) for item in given if text(item.get("type")) in _RESULTS} - {None}
    for item in given:
        first_part, first_call = len(reply.content), len(reply.tool_calls)
        _add_item(reply, item, run_by_provider=text(item.get("call_id")) in answered)
        if item_id := text(item.get("id")):
            added[item_id] = range(first_part, len(reply.content)), range(first_call, len(reply.tool_calls))
    size = len(reply.content)
    return reply, {item_id: [*parts, *(size + at for at in calls)] for item_id, (parts, calls) in added.items()}


def read_messages(given: Any) -> list[Message]:
    """A request's `input`: text, or a list of items."""
    if isinstance(given, str):
        return [Message("user", [Text(given)])] if given else []
    messages: list[Message] = []
    run_by_provider: set[str] = set()
    for item in objects(given):
        kind, role, call_id = _kind(item), text(item.get("role")), text(item.get("call_id"))
        if kind in _RESULTS and call_id not in run_by_provider and item.get("execution") != "server":
            messages.append(_read_result(item))
        elif kind == "message" and role == "tool":
            messages.append(openai_chat.read_message(item))
        elif kind == "message" and role != "assistant":
            ours = _ROLES.get(role, "user")
            messages.append(Message(ours, _read_content(item.get("content")), sent_as=None if role == ours else role))
        elif kind == "agent_message":
            # In Codex, from another agent.
            messages.append(Message("user", _read_content(item.get("content")), sent_as=kind))
        elif kind in _FROM_THE_AGENT:
            messages.append(Message("user", [other(kind, read_settings(item, ()))]))
        else:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant", []))
            if call_id and _read_call(item) is None:
                run_by_provider.add(call_id)
            _add_item(messages[-1], item)
    return messages


def take_group(given: Iterator[Any]) -> bool:
    """Takes items up to one that is not the model's, and on until each call that the provider ran has its result."""
    awaited: set[str] = set()
    for item in (item for item in given if isinstance(item, dict)):
        kind, call_id = _kind(item), text(item.get("call_id"))
        if kind in _RESULTS and call_id in awaited:
            awaited.remove(call_id)
        elif _is_from_the_agent(kind, item):
            if not awaited:
                return True
        elif call_id and kind in _CALLS and _read_call(item) is None:
            awaited.add(call_id)
    return False


def _is_from_the_agent(kind: str, item: dict[str, Any]) -> bool:
    if kind in _RESULTS:
        return item.get("execution") != "server"
    return kind in _FROM_THE_AGENT or (kind == "message" and item.get("role") != "assistant")


def _kind(item: dict[str, Any]) -> str:
    return text(item.get("type")) or ("message" if "role" in item or "content" in item else "item_reference")


def _add_item(reply: Message, item: dict[str, Any], *, run_by_provider: bool = False) -> None:
    kind = _kind(item)
    if kind == "message":
        for part in _read_content(item.get("content")):
            if not isinstance(part, Text):
                reply.content.append(part)
            elif part.text:
                reply.content.append(Text(part.text, part.refusal, text(item.get("phase"))))
    elif kind == "reasoning":
        reply.content.extend(_read_reasoning(item))
    elif not run_by_provider and (call := _read_call(item)):
        reply.tool_calls.append(call)
    elif kind == "image_generation_call" and (data := text(item.get("result"))):
        encoding = text(item.get("output_format"))
        reply.content.append(other(kind, {**item, "result": None}))
        reply.content.append(Media.from_base64("image", encoding and f"image/{encoding}", data))
    else:
        reply.content.append(other(kind, item))


def _read_call(item: dict[str, Any]) -> ToolCall | None:
    kind = _kind(item)
    place = text(mapping(item.get("environment")).get("type")) or ""
    if kind not in _CALLS or place.startswith("container") or item.get("execution") == "server":
        return None
    arguments = next((item[key] for key in _CALLS[kind] if item.get(key) is not None), None)
    name = item.get("name") or kind.removesuffix("_call")
    return tool_call(item.get("call_id") or item.get("id"), name, arguments, item.get("namespace"))


def _read_result(item: dict[str, Any]) -> Message:
    output = item.get("output", item.get("tools"))
    given = output if isinstance(output, list) else [output]
    kinds = [text(mapping(part).get("type")) or "" for part in given]
    if kinds and all(kind.startswith("input_") or kind in (*_TEXTS, "computer_screenshot") for kind in kinds):
        content = _read_content(given)
    else:
        content = [] if output is None else [Text(as_text(output))]
    return tool_result(item.get("call_id") or item.get("id"), content, failed=item.get("status") == "failed")


def _read_reasoning(item: dict[str, Any]) -> list[Part]:
    """The summaries, then the reasoning itself where a model shows it. The last part carries the encrypted form."""
    shown = objects(item.get("summary")) + objects(item.get("content"))
    *first, last = [joined([words]) for part in shown if (words := text(part.get("text")))] or [""]
    signature = text(item.get("encrypted_content"))
    return [*map(Reasoning, first), Reasoning(last, signature)] if last or signature else []


def _read_content(content: Any) -> list[Part]:
    if not isinstance(content, list | dict):
        return [] if content is None else [Text(as_text(content))]
    parts: list[Part] = []
    for part in items(content) if isinstance(content, list) else [content]:
        parts.append(_read_part(part))
        if annotations := mapping(part).get("annotations"):
            parts.append(other("annotations", annotations))
    return parts


def _read_part(part: Any) -> Part:
    if not isinstance(part, dict):
        return Text(as_text(part))
    kind = text(part.get("type")) or "text"
    if kind in _TEXTS and isinstance(words := part.get("text"), str):
        return Text(words)
    if kind == "refusal" and isinstance(words := part.get("refusal"), str):
        return Text(words, refusal=True)
    if kind in ("input_image", "computer_screenshot", "input_file"):
        modality = "document" if kind == "input_file" else "image"
        if data := text(part.get("file_data")):
            return inline_or_linked(modality, data)
        image = part.get("image_url")
        if url := text(image) or text(mapping(image).get("url")) or text(part.get("file_url")):
            return Media.from_uri(modality, None, url)
        if file_id := text(part.get("file_id")):
            return Media(modality, file_id=file_id)
    audio = mapping(part.get("input_audio")) or part
    if kind in ("input_audio", "output_audio") and (data := text(audio.get("data"))):
        return sound(audio.get("format"), data)
    return other(kind, part)


def _variable(value: Any) -> Any:
    part = _read_part(value)
    if isinstance(part, Media) and (part.size_bytes or 0) > SMALL_MEDIA_BYTES:
        return with_content({"type": value["type"]}, part.data, part.size_bytes, part.sha256)
    return value


def _finish_reason(status: str | None, body: dict[str, Any], message: Message) -> str | None:
    if status == "incomplete":
        return text(mapping(body.get("incomplete_details")).get("reason")) or status
    if status == "completed":
        return "tool_calls" if message.tool_calls else "stop"
    return "error" if status == "failed" else status
