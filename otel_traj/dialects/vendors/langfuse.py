"""The observations of Langfuse's SDKs."""

import re
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import names, payloads, shapes, values
from otel_traj.dialects.genai_messages import Memo, read_tool_definitions
from otel_traj.dialects.node import node_fields
from otel_traj.document import Failure, Media, Message, Part, Text
from otel_traj.observation import Link, ModelCall, Observation, Run
from otel_traj.otlp import Span
from otel_traj.providers import Reply, Request, Usage, anthropic_messages, openai_chat, openai_responses
from otel_traj.providers.values import known_sum, mapping

NAME = "langfuse"
CONTENT_SWITCH = "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and no mask function"

PREFIX = "langfuse.observation."
_TYPE, _METADATA = PREFIX + "type", PREFIX + "metadata."
_PLACEHOLDERS = ("<fully masked due to failed mask function>", "<NoneType response returned from OpenAI>")
# The OpenAI wrapper reports these for parameters that the request did not have.
_ASSUMED_SETTINGS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
# Stands for a file that was uploaded to Langfuse.
_MEDIA = re.compile(r"@@@langfuseMedia:type=([^|]*)\|id=([^|]*)\|")
_JSON_START = re.compile(r'\[*\{"')


def read(span: Span, memo: Memo) -> Observation | None:
    kind = span.attributes.get(_TYPE)
    if kind is None or (names.OPERATION in span.attributes and PREFIX + "input" not in span.attributes):
        return None
    node = _node(span)
    metadata = {key.removeprefix(_METADATA): _unquoted(v) for key, v in span.attributes.items() if _METADATA in key}
    node["conversation_id"] = node["conversation_id"] or values.label(metadata.get("thread_id"))
    given, output = _content(span, "input"), _content(span, "output")
    match kind:
        case "generation":
            return _read_call(span, node, metadata)
        case "tool":
            return payloads.read_tool(node, span.name, metadata.get("lc_tool_call_id"), given, output)
        case "agent" | "chain":
            chain = payloads.read_chain(node, span.name, metadata, output, is_agent=kind == "agent")
            if isinstance(chain, Run):
                tags = values.json_array(span.attributes.get("langfuse.trace.tags")) or []
                chain.tags = [label for tag in tags if (label := values.label(tag))]
            return chain
    return Link(**node)


def _node(span: Span) -> dict[str, Any]:
    get, node = span.attributes.get, node_fields(span)
    node["conversation_id"] = node["conversation_id"] or values.label(get("langfuse.session.id"))
    node["user_id"] = node["user_id"] or values.label(get("langfuse.user.id"))
    if get(PREFIX + "level") == "ERROR" and not node["error"] and not node["cancelled"]:
        node["error"] = Failure(None, values.text(get(PREFIX + "status_message")))
    return node


def _content(span: Span, side: str) -> Any:
    value = span.attributes.get(PREFIX + side)
    return None if value in _PLACEHOLDERS else value


def _unquoted(value: Any) -> Any:
    return value.strip('"') if isinstance(value, str) else value


def _read_call(span: Span, node: dict[str, Any], metadata: dict[str, Any]) -> ModelCall:
    get = span.attributes.get
    call = ModelCall(
        **node,
        scope=span.scope,
        span_name=span.name,
        provider=values.label(metadata.get("ls_provider")),
        request_model=values.label(metadata.get("ls_model_name")),
        settings=_settings(values.json_object(get(PREFIX + "model.parameters"))),
        stop_reason=values.stop_reason(metadata.get("finish_reason")),
    )
    call.agent_name = call.agent_name or values.label(metadata.get("lc_agent_name"))
    # The reported name overwrites the requested one.
    if call.error:
        call.request_model = values.label(get(PREFIX + "model.name"))
    else:
        call.response_model = values.label(get(PREFIX + "model.name"))
    given, output = _content(span, "input"), _content(span, "output")
    request, reply = _read_request(given), _read_reply(output)
    asked, answered = request.messages if request else None, reply.choices if reply else None
    if _is_unread(given, asked) or _is_unread(output, answered):
        call.gaps.append("unreadable_content")
    payloads.fill_call(call, None, Reply(usage=read_usage(values.json_object(get(PREFIX + "usage_details")))))
    payloads.fill_call(call, request, reply)
    if call.input and "@@@langfuseMedia" in str(given):
        call.input = [replace(message, content=[_uploaded(p) for p in message.content]) for message in call.input]
    return call


def _is_unread(given: Any, read: list[Message] | None) -> bool:
    """Bare text is kept even where it is a rendering of messages, since nothing better is known."""
    if read is None:
        return bool(given)
    return len(read) == 1 and read[0].text == given and shapes.is_serialised(given)


def _settings(parameters: dict[str, Any]) -> dict[str, Any]:
    if parameters.keys() >= _ASSUMED_SETTINGS.keys():
        parameters = {key: value for key, value in parameters.items() if _ASSUMED_SETTINGS.get(key) != value}
    return payloads.read_settings(parameters)


def _read_request(given: Any) -> Request | None:
    body = jsontext.parsed(given)
    if isinstance(body, str):
        return None if _JSON_START.match(body) else Request(messages=[Message("user", [Text(body)])])
    # The LangChain handler puts tool definitions among the messages.
    tools = [item["content"] for item in body if _is_definition(item)] if isinstance(body, list) else []
    request = payloads.read_request([item for item in body if not _is_definition(item)] if tools else body)
    if request and tools:
        request.tools = read_tool_definitions(tools)
    return request


def _is_definition(item: Any) -> bool:
    item = mapping(item)
    return item.get("role") == "tool" and "tool_call_id" not in item and isinstance(item.get("content"), dict)


def _read_reply(output: Any) -> Reply | None:
    """A streamed reply is bare text, which may be JSON of the model's own."""
    body, text = jsontext.parsed(output), values.text(output)
    if reply := payloads.read_reply(body):
        return reply
    is_cut = isinstance(body, str) and body.startswith(('{"role"', '{"id"', '[{"role"', '[{"id"', '{"arguments"'))
    return Reply(choices=[Message("assistant", [Text(text)])]) if text and not is_cut else None


def read_usage(usage: dict[str, Any]) -> Usage:
    if "prompt_tokens" in usage:
        return openai_chat.read_usage(usage)
    if "input_tokens" in usage and "cache_read_input_tokens" in usage:
        return anthropic_messages.read_usage(usage)
    if "input_tokens" in usage:
        return openai_responses.read_usage(usage)
    # Langfuse's own keys, such as `input` and `input_cache_read`, count each token once between them.
    return Usage(
        input_tokens=_total(usage, "input"),
        output_tokens=_total(usage, "output"),
        cache_read_tokens=_total(usage, "cache_read", "cached"),
        cache_write_tokens=_total(usage, "cache_creation"),
        reasoning_tokens=_total(usage, "reasoning"),
    )


def _total(usage: dict[str, Any], *words: str) -> int | None:
    return known_sum(*(values.count(tokens) for key, tokens in usage.items() if any(word in key for word in words)))


def _uploaded(part: Part) -> Part:
    if isinstance(part, Media) and (found := _MEDIA.match(part.uri or part.data or "")):
        return Media(part.modality, found[1], file_id=found[2])
    return part
