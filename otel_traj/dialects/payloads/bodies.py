"""Tells a request's or a reply's format by its shape, and hands it to that format's reader."""

import re
from collections.abc import Iterator
from typing import Any

from otel_traj.dialects import values
from otel_traj.dialects.mixed_messages import ANTHROPIC_BLOCKS
from otel_traj.dialects.payloads import langchain
from otel_traj.observation import ModelCall
from otel_traj.providers import Reply, Request, anthropic_messages, exchange, gemini, openai_chat, openai_responses
from otel_traj.providers.owners import owner_of
from otel_traj.providers.values import items, mapping, objects, text

_RESPONSES_PARTS = ("input_text", "output_text", "input_image", "input_file")
_RESPONSES_ITEM = re.compile(r"message|reasoning|\w+_call")
# What is left of an SDK's object that a vendor could not serialise.
_REPR = re.compile(r"[A-Z]\w*\(\w+=")
# Vendors mix prompts, metadata and client options into the parameters, so other text and objects are left out.
_WORDED_SETTINGS = frozenset(
    {
        *("reasoning", "reasoning_effort", "reasoning_summary", "thinking", "output_config", "verbosity"),
        *("response_format", "text", "tool_choice", "stop", "stop_sequences", "logit_bias"),
        *("service_tier", "stream_options", "truncation", "modalities", "include"),
    }
)
_NOT_SETTINGS = frozenset({"created_at", "completed_at"})


def read_request(body: Any) -> Request | None:
    """A request's body, or only its messages. None if it is neither."""
    if isinstance(body, list):
        body = {"messages": body}
    if gemini.is_request(body):
        return gemini.read_request(body)
    body = mapping(body)
    given = body.get("messages", body.get("input"))
    if isinstance(given, str) and "messages" not in body:
        return openai_responses.read_request(body)
    if langchain.holds_messages(given):
        return langchain.read_request(given)
    if not given or not isinstance(given, list) or not all(map(_is_message, given)):
        return None
    kinds = [mapping(part).get("type") for part in _parts(given)]
    if "messages" not in body or any(kind in _RESPONSES_PARTS for kind in kinds) or not all("role" in m for m in given):
        return openai_responses.read_request({**body, "messages": None, "input": given})
    anthropic_tools = any("input_schema" in tool for tool in objects(body.get("tools")))
    if "system" in body or anthropic_tools or any(kind in ANTHROPIC_BLOCKS for kind in kinds):
        return anthropic_messages.read_request(body)
    return openai_chat.read_request(body)


def read_reply(body: Any) -> Reply | None:
    """A reply's body, or only its messages or items. None if it is neither."""
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    fields = mapping(body)
    if isinstance(fields.get("choices"), list):
        return openai_chat.read_reply(body)
    if fields.get("object") == "response":
        return openai_responses.read_reply(body)
    if fields.get("role") == "assistant" and "stop_reason" in fields:
        return anthropic_messages.read_reply(body)
    if isinstance(fields.get("candidates"), list):
        return gemini.read_reply(body)
    if isinstance(fields.get("generations"), list):
        return langchain.read_result(fields)
    given = objects(body)
    if given and all("id" in item and _RESPONSES_ITEM.fullmatch(text(item.get("type")) or "") for item in given):
        return Reply(choices=[openai_responses.read_output(given)])
    if given and all(item.get("role") == "assistant" for item in given):
        read = langchain.read_message if langchain.holds_messages(given) else openai_chat.read_message
        return Reply(choices=[read(item) for item in given])
    return None


def read_settings(parameters: dict[str, Any]) -> dict[str, Any]:
    kept = {key: item for key, item in parameters.items() if isinstance(item, int | float) or key in _WORDED_SETTINGS}
    return exchange.read_settings(kept, _NOT_SETTINGS)


def fill_call(call: ModelCall, request: Request | None, reply: Reply | None) -> None:
    """What the bodies say takes the place of what the call had."""
    if request:
        call.input = request.messages or call.input
        call.tools = request.tools or call.tools
        call.settings = read_settings(request.settings) or call.settings
        call.request_model = values.label(request.model) or call.request_model
        call.previous_response_id = values.label(request.previous_response_id)
        call.carried_over = request.carried_over
        call.request_user_id, call.request_conversation_id = owner_of(request.settings)
    if reply is None:
        return
    if reply.choices:
        call.output, *call.other_choices = reply.choices
        call.output_items = reply.output_items
    call.response_id = values.label(reply.id) or call.response_id
    call.response_model = values.label(reply.model) or call.response_model
    call.stop_reason = values.stop_reason(reply.finish_reasons) or call.stop_reason
    call.error = call.error or reply.error
    call.prompt_token_ids, call.completion_token_ids = reply.prompt_token_ids, reply.completion_token_ids
    call.logprobs = reply.logprobs
    for name in reply.usage.__struct_fields__:
        if (value := getattr(reply.usage, name)) is not None:
            setattr(call, name, value)


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict) or not ("role" in item or "type" in item) or "parts" in item:
        return False
    return not any(isinstance(part, str) and _REPR.match(part) for part in _parts([item]))


def _parts(messages: list[dict[str, Any]]) -> Iterator[Any]:
    for message in messages:
        yield from items(message.get("content"))
        yield from items(message.get("tool_calls"))
