"""Chat logs in OpenAI's, Anthropic's or ShareGPT's shape. A log is taken to be exactly what the model saw."""

import re
from collections.abc import Iterator
from itertools import dropwhile, groupby, takewhile
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import mixed_messages, shapes
from otel_traj.document import Media, Message, Metadata, Text, ToolDefinition, Trajectory, Turn, identity, text_calls
from otel_traj.document.media import as_hashed, map_parts
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import BRACKET, Broken
from otel_traj.formats.files.sources import Fault, Record, Source, placed_values, record_at
from otel_traj.formats.importers import training_rows
from otel_traj.formats.importers.building import from_turns, turns_of
from otel_traj.providers import anthropic_messages, openai_chat, openai_responses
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
# The Responses API's items that have no role.
_ITEM = re.compile(r"reasoning|compaction|item_reference|mcp_\w+|(?!tool_call)\w+_call(_output)?|tool_search_output")


def detect(source: Source) -> bool:
    messages = (message for sample in source.samples for message in objects(_messages_in(sample) or sample))
    has_message = any(_role(message) in _ROLES and _has_content(message) for message in messages)
    return has_message or any(map(training_rows.is_row, source.samples))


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
                yield from _records(place, value)
    if loose:
        yield record_at(start, {"messages": loose}, read_log)


def _records(place: str, row: dict[str, Any]) -> Iterator[Record | Fault]:
    given = _messages_in(row)
    # Some sets repeat the chosen conversation in `messages`, which makes the row a chat log.
    is_prompt = given and training_rows.is_pair(row) and _ROLES.get(_role(mapping(given[-1]))) != "assistant"
    try:
        is_row = is_prompt or (given is None and training_rows.is_row(row))
        for log in training_rows.logs_in(row) if is_row else [row]:
            yield record_at(place, log, read_log)
    except InvalidInputError as error:
        yield Fault(f"{place}: {error}")


def read_log(log: dict[str, Any]) -> Trajectory:
    if (given := _messages_in(log)) is None:
        raise InvalidInputError("not a chat log, which has a list of `messages`.")
    messages = list(read_messages(given))
    if system := anthropic_messages.read_content(log.get("system") or None):
        messages.insert(0, Message("system", system))
    hashed = [map_parts(message, as_hashed) for message in messages]
    # The id hashes the run as it is without its large files.
    record = _record(log, messages, None if hashed == messages else identity.run_id_of(_record(log, hashed, None)))
    if (restated := list(_with_hermes_calls(messages))) != messages:
        return known_as(record, _record(log, restated, None))
    return record


def known_as(written: Trajectory, restated: Trajectory) -> Trajectory:
    """A log's id and digest follow from its messages as written, however much more a reader makes of them."""
    data: dict[str, Any] = mapping(restated.data) | {"run_id": identity.run_id_of(written)}
    attributes = data["metadata"]["attributes"] | {identity.GIVEN_DIGEST: identity.digest(written)}
    return replace(restated, id=written.id, data=data | {"metadata": data["metadata"] | {"attributes": attributes}})


def read_messages(given: list[Any], first_number: int = 1) -> Iterator[Message]:
    """The Responses API's items stand among the messages, and several of them make one reply."""
    for _, group in groupby(
        enumerate(given, first_number), key=lambda each: _is_item(each[1]) or _is_reply_item(each[1])
    ):
        numbered = list(group)
        items = [item for _, item in numbered]
        if any(map(_is_item, items)):
            for is_context, alike in groupby(items, key=lambda item: item.get("weight") == 0):
                unweighted = [{key: value for key, value in item.items() if key != "weight"} for item in alike]
                for message in openai_responses.read_messages(unweighted):
                    yield replace(message, context=is_context and message.role == "assistant")
        else:
            yield from (message for number, item in numbered for message in _read_message(item, number))


def _is_item(item: Any) -> bool:
    return isinstance(item, dict) and not _role(item) and bool(_ITEM.fullmatch(str(item.get("type"))))


def _is_reply_item(item: Any) -> bool:
    return mapping(item).get("role") == "assistant" and "content" in item and not item.get("tool_calls")


def _with_hermes_calls(messages: list[Message]) -> Iterator[Message]:
    """`<tool_call>` blocks become calls where `tool` messages answer them, or end a log that offers `<tools>`.

    Where results come back in the user's messages, both stay text, as in a captured run.
    """
    is_offered = any(message.role == "system" and "<tools>" in message.text for message in messages[:1])
    is_offered = is_offered and not any(m.role == "user" and "<tool_response>" in m.text for m in messages)
    position = 0
    while position < len(messages):
        reply, position = messages[position], position + 1
        calls = text_calls.read_calls(reply) if "<tool_call>" in reply.text else []
        answers = list(takewhile(lambda m: m.role == "tool", messages[position:])) if calls else []
        thought, end, said = reply.text.rpartition("</think>")
        is_whole = calls and len(calls) == said.count("<tool_call>") and not any(m.tool_call_id for m in answers)
        if not (is_whole and (answers or (is_offered and position == len(messages)))):
            yield reply
            continue
        is_offered = True
        opening, *blocks = said.split("<tool_call>")
        words = (thought + end + opening + "".join(block.partition("</tool_call>")[2] for block in blocks)).strip()
        kept = [part for part in reply.content if not isinstance(part, Text)]
        yield replace(reply, content=[*kept, Text(words)] if words else kept, tool_calls=calls)
        results = text_calls.read_results(reply, answers)
        for index, answer in enumerate(answers):
            own = [result for at, result in results if at == index and text_calls.is_only_results(answer)]
            is_wrapped = own and answer.text.lstrip().startswith("<tool_response>")
            yield from [replace(answer, content=r.content, name=r.name) for r in own] if is_wrapped else [answer]
        position += len(answers)


def _record(log: dict[str, Any], messages: list[Message], content_id: str | None) -> Trajectory:
    named = {key: spellings.label(log.get(key), key) for key in _LABELS if not isinstance(log.get(key), dict | list)}
    turns = turns_of(with_context(messages))
    for turn in turns:
        turn.model = named.get("model")
    gaps = mark_losses(turns)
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
    return "role" in value or ("from" in value and "value" in value) or _is_item(value)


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


def with_context(messages: list[Message]) -> Iterator[Message]:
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


def mark_losses(turns: list[Turn]) -> list[str]:
    """Lowers the fidelity of turns that lack a file or hold an unknown shape. Returns the gaps."""
    _mark_lost_media(turns)
    return _mark_unknown_shapes(turns)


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
