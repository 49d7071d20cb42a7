"""Puts a provider's reply, or a list of output messages, into a model call."""

from msgspec.structs import replace

from otel_traj.dialects import values
from otel_traj.document import Message, Reasoning
from otel_traj.observation import ModelCall
from otel_traj.providers.exchange import Reply, Usage


def joined(pieces: list[Message]) -> Message:
    """One reply from the messages that a producer made of its blocks or items."""
    return replace(
        pieces[0],
        content=[part for piece in pieces for part in piece.content],
        tool_calls=[call for piece in pieces for call in piece.tool_calls],
    )


def set_output(call: ModelCall, replies: list[Message], *, each_finished: bool) -> None:
    """Several messages are choices, or one reply in pieces. `each_finished`: all have a finish reason of their own."""
    if len(replies) > 1 and not _are_choices(call, replies, each_finished):
        replies = [joined(replies)]
    if replies:
        call.output, *call.other_choices = replies


def _are_choices(call: ModelCall, replies: list[Message], each_finished: bool) -> bool:
    if asked_for := values.count(values.first(call.settings, "choice.count", "n", "candidate_count")):
        return asked_for > 1
    # Anthropic's Messages and OpenAI's Responses never give more than one.
    if (call.provider or "").lower() == "anthropic" or (call.response_id or "").startswith(("msg_", "resp_")):
        return False
    return each_finished and all(
        reply.tool_calls or not all(isinstance(part, Reasoning) for part in reply.content) for reply in replies
    )


def add_reply(call: ModelCall, reply: Reply) -> None:
    """Fill in what the call lacks."""
    if call.output is None and reply.choices:
        call.output, *call.other_choices = reply.choices
    call.response_id = call.response_id or reply.id
    call.response_model = call.response_model or reply.model
    call.stop_reason = call.stop_reason or values.stop_reason(reply.finish_reasons)
    call.prompt_token_ids = call.prompt_token_ids or reply.prompt_token_ids
    call.completion_token_ids = call.completion_token_ids or reply.completion_token_ids
    call.logprobs = call.logprobs or reply.logprobs
    add_usage(call, reply.usage)


def add_usage(call: ModelCall, usage: Usage) -> None:
    """Fill in the counts that the call lacks. A producer's own counts leave out a provider's further iterations."""
    overrides = bool(usage.billing and usage.billing.iterations)
    for name in usage.__struct_fields__:
        if overrides or getattr(call, name) is None:
            setattr(call, name, getattr(usage, name))
