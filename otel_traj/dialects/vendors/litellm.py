"""LiteLLM's `otel` callback.

A call is a `litellm_request` span, or else is written onto whatever span the application has open, over the call before
it. Either way, a child span holds the provider's own request and reply as Python literals, unless it was streamed.
"""

from typing import Any

from msgspec.structs import replace

from otel_traj.dialects import genai, genai_legacy, mixed_messages, names, values
from otel_traj.dialects.genai_messages import Memo, read_instructions, with_instructions
from otel_traj.dialects.node import node_fields, read_link
from otel_traj.document import Function, Message, ToolCall
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span
from otel_traj.providers import anthropic_messages, gemini, openai_chat, openai_responses

NAME = "litellm"
CONTENT_SWITCH = f"{genai.SPAN_CONTENT}, and litellm.turn_off_message_logging = False"

_SCOPE = "litellm"
_REQUEST_TYPE = "llm.request.type"
_CALL_TYPES = ("completion", "responses", "anthropic_messages", "generate_content", "generate_content_stream")
_HIDDEN = "redacted-by-litellm"
# The raw span mixes the request's keys with the reply's.
_SETTINGS = frozenset(
    {"temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens", "n", "seed", "stream"}
    | {"stop", "stop_sequences", "frequency_penalty", "presence_penalty", "tool_choice", "parallel_tool_calls"}
    | {"response_format", "reasoning_effort", "reasoning", "thinking", "generationConfig", "generation_config"}
)


def read(span: Span, memo: Memo) -> Observation | None:
    attributes = span.attributes
    if _REQUEST_TYPE in attributes and (
        span.scope == _SCOPE or "litellm.call_id" in attributes or "metadata.user_api_key_hash" in attributes
    ):
        return _read_call(span, memo) if str(attributes[_REQUEST_TYPE]).endswith(_CALL_TYPES) else read_link(span)
    if span.scope == _SCOPE and names.OPERATION not in attributes:
        return _read_raw(span) or read_link(span)
    return None


def _read_call(span: Span, memo: Memo) -> ModelCall:
    get = span.attributes.get
    borrowed = span.scope != _SCOPE
    # A failure has no response id, so the call's own stands in its place.
    failed = names.ERROR_TYPE in span.attributes and (not borrowed or get(names.RESPONSE_ID) == get("litellm.call_id"))
    attributes = {name: value for name, value in span.attributes.items() if not (failed and _is_of_reply(name))}
    if borrowed and not failed:
        attributes.pop(names.ERROR_TYPE, None)
    prompt, choices = attributes.pop(names.INPUT_MESSAGES, None), attributes.pop(names.OUTPUT_MESSAGES, None)
    call = genai.read_call(replace(span, attributes=attributes), memo)
    if messages := _read_messages(call, prompt):
        call.input = with_instructions(messages, read_instructions(get(names.SYSTEM_INSTRUCTIONS)))
    mixed_messages.set_output(call, _read_messages(call, choices), each_finished=True)
    if call.output and not call.output.tool_calls and not call.other_choices:
        call.output = replace(call.output, tool_calls=_read_tool_calls(call, attributes, borrowed))
    call.tools = call.tools or genai_legacy.read_functions(attributes)
    call.user_id = call.user_id or values.label(
        values.first(attributes, "llm.user", "metadata.user_api_key_end_user_id")
    )
    if not failed:
        mixed_messages.add_usage(call, openai_chat.read_usage(values.literal(get("metadata.usage_object"))))
    elif borrowed:
        # The span began before all of its calls. This one is known to have come after those that left a span.
        call.start_ns = next((event.time_ns for event in span.events if event.name == "exception"), call.end_ns)
    return call


def _is_of_reply(name: str) -> bool:
    """After a failure, these values are placeholders or belong to an earlier call."""
    return name.startswith(("gen_ai.response.", "gen_ai.usage.", "gen_ai.completion.", names.OUTPUT_MESSAGES))


def _read_messages(call: ModelCall, given: Any) -> list[Message]:
    items = values.json_array(given)
    if given and items is None:
        call.gaps.append("unreadable_content")
    messages = mixed_messages.read_messages([_as_sent(item) for item in items or [] if isinstance(item, dict)])
    return [] if any(message.text == _HIDDEN for message in messages) else messages


def _as_sent(item: dict[str, Any]) -> dict[str, Any]:
    """Only plain text became a part of the conventions. The other parts and keys are the provider's."""
    content, calls = [], list(values.json_array(item.get("tool_calls")) or [])
    for part in values.json_array(item.get("parts")) or []:
        match part:
            case {"type": "text", "content": words}:
                content.append({"type": "text", "text": words})
            case {"type": "tool_call"}:
                calls.append(part)
            case _:
                content.append(part)
    return item | {"content": content or None, "tool_calls": calls}


def _read_tool_calls(call: ModelCall, attributes: dict[str, Any], borrowed: bool) -> list[ToolCall]:
    found = list(values.numbered(attributes, f"{genai_legacy.COMPLETION}.").values())
    if borrowed:
        # Any but the first may be left over from an earlier call.
        found = found[:1] if call.stop_reason == "tool_calls" else []
    return [
        ToolCall(function=Function(name, values.text(fields.get("function_call.arguments")) or ""))
        for fields in found
        if (name := values.label(fields.get("function_call.name")))
    ]


def _read_raw(span: Span) -> ModelCall | None:
    """None for a body in any other format, such as an embedding's."""
    provider, body = None, {}
    for name, value in span.attributes.items():
        if name.startswith("llm.") and name.count(".") == 2 and value != "":
            _, provider, key = name.split(".")
            body[key] = values.literal(value)
    reader: Any
    if "choices" in body or ("messages" in body and provider in ("openai", "azure")):
        reader, prompt = openai_chat, body.get("messages")
    elif body.get("type") == "message" or ("messages" in body and provider == "anthropic"):
        reader, prompt = anthropic_messages, body.get("messages")
    elif "contents" in body:
        reader, prompt = gemini, body["contents"]
    elif body.get("object") == "response":
        reader, prompt = openai_responses, [body.get("input")]
    else:
        return None
    request = reader.read_request(body)
    call = ModelCall(
        **node_fields(span),
        scope=span.scope,
        span_name=span.name,
        provider=provider,
        previous_response_id=request.previous_response_id,
        carried_over=request.carried_over,
        tools=request.tools,
        settings={key: value for key, value in request.settings.items() if key in _SETTINGS},
    )
    if isinstance(prompt, list) and not any(message.text == _HIDDEN for message in request.messages):
        call.input = request.messages
    if isinstance(prompt, str) or isinstance(body.get("choices"), str):
        call.gaps.append("unreadable_content")
    mixed_messages.add_reply(call, reader.read_reply(body))
    return call
