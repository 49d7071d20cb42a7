"""Logfire's instrumentation of the OpenAI and Anthropic clients: parts, or in its version 1 the providers' own JSON."""

from typing import Any

from msgspec.structs import replace

from otel_traj.dialects import genai, genai_legacy, mixed_messages, names, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import read_link
from otel_traj.document import Function, Message, Text
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span
from otel_traj.providers import anthropic_messages, openai_chat, openai_responses
from otel_traj.providers.exchange import Usage

NAME = "logfire"
CONTENT_SWITCH = "logfire.instrument_openai() or logfire.instrument_anthropic()"

_SCOPES = ("logfire.openai", "logfire.anthropic")
_CALL_NAMES = ("Chat Completion", "Completion", "Responses API", "Message", "streaming response")
_CONTENT = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.SYSTEM_INSTRUCTIONS, "request_data", "response_data")


def read(span: Span, memo: Memo) -> Observation | None:
    kind = span.attributes.get("logfire.span_type")
    if kind == "pending_span":
        # A copy that announces a span of any scope when it starts.
        return read_link(span)
    if span.scope not in _SCOPES:
        return None
    if not span.name.startswith(_CALL_NAMES):
        return genai.read(span, memo) or read_link(span)
    call = genai.read_call(span, memo)
    call.provider = call.provider or span.scope.removeprefix("logfire.")
    if kind == "log" or span.name.startswith("streaming response"):
        # Logfire restores the request's context through a propagator, which makes the parent look remote.
        call.closes_stream, call.parent_is_remote = True, False
    _read_request(call, span)
    _read_response(call, span)
    if events := values.json_array(span.attributes.get("events")):
        _read_events(call, [event for event in events if isinstance(event, dict)])
    mixed_messages.add_usage(call, _usage(span, span.attributes.get("gen_ai.usage.raw")))
    if call.response_model == call.request_model and call.output is None:
        call.response_model = None
    scrubbed = values.text(span.attributes.get("logfire.scrubbed")) or ""
    call.altered = call.altered or any(name in scrubbed for name in (*_CONTENT, "events"))
    return call


def _body(call: ModelCall, span: Span, name: str) -> dict[str, Any]:
    given = span.attributes.get(name)
    body = values.json_object(given)
    if given and not body:
        call.gaps.append("unreadable_content")
    return body


def _is_anthropic(span: Span) -> bool:
    return span.scope == "logfire.anthropic"


def _read_request(call: ModelCall, span: Span) -> None:
    body = _body(call, span, "request_data")
    call.request_model = call.request_model or values.label(body.get("model"))
    if "messages" in body:
        request = (anthropic_messages if _is_anthropic(span) else openai_chat).read_request(body)
        call.input, call.tools, call.settings = request.messages, request.tools, request.settings
    elif call.input is None and isinstance(prompt := body.get("prompt"), str):
        call.input = [Message("user", [Text(prompt)])]


def _read_response(call: ModelCall, span: Span) -> None:
    body = _body(call, span, "response_data")
    mixed_messages.add_usage(call, _usage(span, body.get("usage")))
    if call.output is not None:
        return
    if message := values.json_object(body.get("message")):
        call.output = openai_chat.read_message(message | {"role": "assistant"})
        if _is_anthropic(span):
            calls = [replace(asked, function=_unwrapped(asked.function)) for asked in call.output.tool_calls]
            call.output = replace(call.output, tool_calls=calls)
    elif words := values.text(values.first(body, "combined_chunk_content", "text")):
        call.output = Message("assistant", [Text(words)])


def _unwrapped(function: Function) -> Function:
    """Anthropic's arguments are written as `{"input": ...}`."""
    given = values.json_object(function.arguments)
    return Function(function.name, values.text(given["input"]) or "") if list(given) == ["input"] else function


def _read_events(call: ModelCall, events: list[dict[str, Any]]) -> None:
    """The Responses API in version 1: the prompt's items and the reply's, in one list."""
    messages: list[Message] = []
    for event in events:
        if (name := values.label(event.get("event.name"))) in genai_legacy.ROLES:
            messages += genai_legacy.read_prompt_message(name, event)
        elif data := event.get("data"):
            messages += openai_responses.read_messages([data])
        else:
            messages += mixed_messages.read_message(event)
    end = len(messages)
    while end and messages[end - 1].role == "assistant" and (call.response_id or call.closes_stream):
        end -= 1
    call.input = call.input or messages[:end] or None
    if call.output is None and messages[end:]:
        call.output = mixed_messages.joined(messages[end:])


def _usage(span: Span, given: Any) -> Usage:
    usage = values.json_object(given)
    if _is_anthropic(span):
        return anthropic_messages.read_usage(usage)
    return openai_chat.read_usage(usage) if "prompt_tokens" in usage else openai_responses.read_usage(usage)
