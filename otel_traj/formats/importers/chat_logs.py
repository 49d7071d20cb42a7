"""Chat logs in OpenAI's, Anthropic's or ShareGPT's shape. A log is taken to be exactly what the model saw."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import mixed_messages, shapes
from otel_traj.document import Media, Message, Metadata, ToolDefinition, Trajectory, Turn, identity
from otel_traj.document.media import as_hashed, map_parts
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import BRACKET, Broken
from otel_traj.formats.files.sources import Fault, Record, Source, placed_values, record_at
from otel_traj.formats.importers.building import from_turns, turns_of
from otel_traj.providers import anthropic_messages, openai_chat
from otel_traj.providers.values import mapping, objects

_MESSAGES = ("messages", "conversations", "conversation", "traj")
_STARTS = ("created_at", "start_time", "timestamp", "created")
_LABELS = ("run_id", "agent_id", "group", "conversation_id", "user_id", "task", "model")
_READ_KEYS = {*_MESSAGES, *_STARTS, *_LABELS, "reward", "tags", "tools", "functions", "system"}
_INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio")
_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function", "function_call")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "ai", "model", "bot", "bard", "bing"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "tool_response", "tool_result", "ipython"), "tool"),
    "tool_call": "function_call",
}


def detect(source: Source) -> bool:
    messages = (message for sample in source.samples for message in objects(_messages_in(sample) or sample))
    return any(_role(message) in _ROLES and _has_content(message) for message in messages)


def read(source: Source) -> Iterator[Record | Fault]:
    """Messages that stand in no object are one conversation up to the next bracket."""
    loose: list[dict[str, Any]] = []
    start, is_broken = "", False
    for place, value in placed_values(source, brackets=True):
        if isinstance(value, Broken):
            # The conversation around it would no longer be what the model saw.
            loose, is_broken = [], True
            yield record_at(place, value, read_log)
        elif value is not BRACKET and _is_message(value) and _messages_in(value) is None:
            start = start if loose else place
            loose += [] if is_broken else [value]
        else:
            if loose:
                yield record_at(start, {"messages": loose}, read_log)
            loose, is_broken = [], False
            if value is not BRACKET:
                yield record_at(place, value, read_log)
    if loose:
        yield record_at(start, {"messages": loose}, read_log)


def read_log(log: dict[str, Any]) -> Trajectory:
    if (given := _messages_in(log)) is None:
        raise InvalidInputError("not a chat log, which has a list of `messages`.")
    messages = [message for number, item in enumerate(given, 1) for message in _read_message(item, number)]
    if system := anthropic_messages.read_content(log.get("system") or None):
        messages.insert(0, Message("system", system))
    hashed = [map_parts(message, as_hashed) for message in messages]
    # The id hashes the run as it is without its large files.
    return _record(log, messages, None if hashed == messages else identity.run_id_of(_record(log, hashed, None)))


def _record(log: dict[str, Any], messages: list[Message], content_id: str | None) -> Trajectory:
    named = {key: spellings.label(log.get(key), key) for key in _LABELS if not isinstance(log.get(key), dict | list)}
    turns = turns_of(_with_context(messages))
    for turn in turns:
        turn.model = named.get("model")
    _mark_lost_media(turns)
    gaps = _mark_unknown_shapes(turns)
    start = next((key for key in _STARTS if log.get(key)), _STARTS[0])
    metadata = Metadata(
        gaps=gaps,
        start_time=spellings.time(log.get(start), start),
        group=named.get("group"),
        conversation_id=named.get("conversation_id"),
        user_id=named.get("user_id"),
        attributes={key: item for key, item in log.items() if key not in _READ_KEYS - (set(_LABELS) - set(named))},
    )
    tags = log.get("tags")
    return from_turns(
        turns,
        run_id=named.get("run_id") or content_id,
        agent_id=named.get("agent_id"),
        tools=_tools(log),
        metadata=metadata,
        task=named.get("task"),
        reward=spellings.number(log.get("reward"), "reward"),
        tags=[name for tag in (tags if isinstance(tags, list) else [tags]) if (name := spellings.label(tag, "a tag"))],
    )


def _messages_in(log: dict[str, Any]) -> list[Any] | None:
    # A table's export holds the list as JSON text.
    return next((found for key in _MESSAGES if isinstance(found := jsontext.parsed(log.get(key)), list)), None)


def _is_message(value: dict[str, Any]) -> bool:
    return "role" in value or ("from" in value and "value" in value)


def _has_content(message: dict[str, Any]) -> bool:
    return "content" in message or "value" in message


def _role(message: dict[str, Any]) -> str:
    return str(message.get("role") or message.get("from") or "").strip().lower()


def _read_message(item: Any, number: int) -> list[Message]:
    if not (role := _ROLES.get(_role(mapping(item)))):
        found = f"the role {_role(item)!r:.40}" if _role(mapping(item)) else "no role"
        raise InvalidInputError(f"message {number} has {found}. Use system, user, assistant or tool.")
    if not _has_content(item) and (role != "assistant" or item.keys().isdisjoint(_INSTEAD_OF_CONTENT)):
        raise InvalidInputError(f"message {number} has no `content`. Put its text there.")
    fields = item | {"role": role, "content": item.get("content", item.get("value"))}
    if role == "assistant":
        # Stored ids hash a reply without them.
        fields.pop("images", None)
    if role == "function_call":
        if not (calls := objects(jsontext.parsed(fields["content"]))):
            raise InvalidInputError(f"message {number} calls a tool, but is no JSON with `name` and `arguments`.")
        fields |= {"role": "assistant", "content": None, "tool_calls": calls}
    timestamp = spellings.time(item.get("timestamp"), f"the timestamp of message {number}")
    # In fine-tuning files, a weight of 0 marks a reply that is shown to the model but is not its own.
    context = role == "assistant" and spellings.number(item.get("weight"), "weight") == 0
    failed = role == "tool" and item.get("is_error") is True
    return [
        replace(message, timestamp=timestamp, context=context, is_error=failed or message.is_error)
        for message in mixed_messages.read_message(fields)
    ]


def _with_context(messages: list[Message]) -> Iterator[Message]:
    """The results of a reply that is context are context too, and so is what led to it before the run began."""
    first = next((i for i, message in enumerate(messages) if message.role == "assistant" and not message.context), 0)
    history_ends = max((i for i in range(first) if messages[i].context), default=0)
    is_context = False
    for index, message in enumerate(messages):
        is_context = message.context if message.role == "assistant" else is_context
        if (message.role == "tool" and is_context) or (message.role == "user" and index < history_ends):
            yield replace(message, context=True)
        else:
            yield message


def _mark_lost_media(turns: list[Turn]) -> None:
    is_lost = False
    for turn in turns:
        has_replied = False
        for message in turn.messages:
            is_lost = is_lost or any(isinstance(part, Media) and part.is_elided for part in message.content)
            if is_lost and not has_replied:
                turn.fidelity = "altered"
            has_replied = has_replied or (message.role == "assistant" and not message.context)


def _mark_unknown_shapes(turns: list[Turn]) -> list[str]:
    """From the first part that was not understood, no turn is exact. Returns the gaps."""
    unsure = list(dropwhile(lambda turn: all(map(shapes.is_understood, turn.messages)), turns))
    for turn in unsure:
        turn.fidelity = "reconstructed"
    return [shapes.GAP] if unsure else []


def _tools(log: dict[str, Any]) -> list[ToolDefinition]:
    given = [tool for key in ("tools", "functions") for tool in objects(jsontext.parsed(log.get(key)))]
    is_anthropic = any("input_schema" in tool for tool in given)
    return anthropic_messages.read_tools(given) if is_anthropic else openai_chat.read_tools(given)
