"""What several spans and log records say about one call, merged field by field."""

from copy import copy

import msgspec
from msgspec.structs import replace

from otel_traj.document import Message
from otel_traj.observation import SAW_THE_WIRE, CallDetail, ModelCall

# With one of these, the messages that we hold may not be all that the model saw and said.
CONTENT_GAPS = frozenset({"dropped_attributes", "unreadable_content", "uploaded_content", "no_input", "no_output"})

# Taken from the most trusted span that has them, and never added up.
_FIRST_KNOWN = (
    "agent_name",
    "conversation_id",
    "user_id",
    "provider",
    "request_model",
    "response_model",
    "response_id",
    "previous_response_id",
    "carried_over",
    "tools",
    "stop_reason",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "billing",
    "prompt_token_ids",
    "completion_token_ids",
    "logprobs",
)


def first_known(merged: ModelCall, sources: list[ModelCall]) -> None:
    for name in _FIRST_KNOWN:
        setattr(merged, name, next((value for s in sources if (value := getattr(s, name)) is not None), None))


def merge(sources: list[ModelCall]) -> ModelCall:
    """`sources` are in the order in which they are trusted."""
    merged = copy(sources[0])
    first_known(merged, sources)
    asked = answered = sources[0]
    if merged.authority < SAW_THE_WIRE or merged.input is None:
        asked = max(sources, key=lambda source: (_fullness(source.input), not source.gaps))
        merged.input, merged.input_is_lossy, merged.altered = asked.input, asked.input_is_lossy, asked.altered
        # A polled reply is a span without a prompt, and may have been cut.
        merged.altered |= sources[0].altered and merged.authority == SAW_THE_WIRE
    if merged.authority < SAW_THE_WIRE or merged.output is None:
        answered = max(
            sources, key=lambda source: (_fullness([source.output] if source.output else None), not source.gaps)
        )
        merged.output, merged.other_choices = answered.output, answered.other_choices
        merged.output_items, merged.reply_outline = answered.output_items, answered.reply_outline
    # A span that holds no reply knows the model only by the name that was asked for.
    names = (source.response_model for source in sources if source.response_model not in (None, merged.request_model))
    merged.response_model = next(names, merged.response_model)
    # A wrapper's error after the call was answered is the application's.
    if merged.output is None and merged.output_tokens is None:
        merged.error = next((source.error for source in sources if source.error), None)
    merged.end_ns = max([merged.end_ns, *(source.end_ns for source in sources if source.closes_stream)])
    merged.settings = next((source.settings for source in sources if source.settings), {})
    gaps = {gap for source in sources for gap in source.gaps}
    if merged.input and merged.output:
        # A gap is closed where another span has the content. Only capture's span is sure to hold every attribute.
        made_up_for = CONTENT_GAPS if asked.authority == SAW_THE_WIRE else {"unreadable_content", "uploaded_content"}
        gaps -= made_up_for.difference(asked.gaps, answered.gaps)
    merged.gaps = sorted(gaps)
    return merged


def with_details(call: ModelCall, details: list[CallDetail]) -> ModelCall:
    """The call with what its log records add, each counted once however often it was delivered."""
    wholes = {msgspec.json.encode(detail): detail for detail in details if detail.piece is None}
    sources: list[ModelCall] = [call, *(detail for _, detail in sorted(wholes.items(), key=_by_time))]
    if pieces := _distinct_pieces([detail for detail in details if detail.piece is not None]):
        sources.append(replace(pieces[0], input=[message for piece in pieces for message in piece.input or []]))
        sources[-1].gaps = [gap for piece in pieces for gap in piece.gaps]
    merged = merge(sources)
    further = [choice for source in sources if source.output is None for choice in source.other_choices]
    merged.other_choices = merged.other_choices or further
    return merged


def _by_time(item: tuple[bytes, CallDetail]) -> tuple[int, int, bytes]:
    encoded, detail = item
    return detail.start_ns, detail.piece or 0, encoded


def _distinct_pieces(pieces: list[CallDetail]) -> list[CallDetail]:
    distinct = {msgspec.json.encode(piece): piece for piece in pieces}
    return [piece for _, piece in sorted(distinct.items(), key=_by_time)]


def _fullness(messages: list[Message] | None) -> int:
    """Counts parts and ids, not messages: a reply that was split up holds no more than a whole one."""
    if messages is None:
        return -1
    return sum(
        len(message.content)
        + bool(message.tool_call_id)
        + bool(message.is_error)
        + sum(1 + bool(call.id) + bool(call.function.arguments) for call in message.tool_calls)
        for message in messages
    )
