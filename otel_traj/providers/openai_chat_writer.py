"""Writes a reply as OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any

from otel_traj.document import Failure, Media, Message, Other, Reasoning, Text, ToolCall
from otel_traj.providers import openai_chat
from otel_traj.providers.exchange import Reply, Request, Usage
from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import known_sum, mapping, objects
from otel_traj.providers.writing import Object, Writer, known, made_up_id, pieces, with_reasons, without

_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "refusal": "content_filter"}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TEXTS = ("reasoning_content", "reasoning", "content", "refusal")


def write_body(reply: Reply, request: Request) -> Object:
    choices = [
        {
            "index": index,
            "message": _message(choice, request),
            "logprobs": None,
            "finish_reason": _FINISH_REASONS.get(reason or "", reason),
        }
        for index, (choice, reason) in enumerate(with_reasons(reply))
    ]
    return known(
        id=reply.id or made_up_id("chatcmpl-", reply),
        object="chat.completion",
        created=reply.created,
        model=reply.model or request.model or "",
        choices=choices,
        usage=_usage(reply.usage),
        service_tier=reply.usage.billing and reply.usage.billing.service_tier,
    )


def _message(message: Message, request: Request) -> Object:
    texts = [part for part in message.content if isinstance(part, Text)]
    written: Object = {"role": "assistant", "content": "".join(part.text for part in texts if not part.refusal) or None}
    written |= known(refusal="".join(part.text for part in texts if part.refusal) or None, name=message.name)
    custom = {tool.name for tool in request.tools or () if tool.type == "custom"}
    if calls := [_call(call, call.function.name in custom) for call in message.tool_calls]:
        written["tool_calls"] = calls
    thoughts = [part for part in message.content if isinstance(part, Reasoning)]
    if words := "".join(part.text for part in thoughts):
        written["reasoning_content"] = words
    signatures = [part.signature for part in thoughts if part.signature]
    if len(signatures) == 1 and (request.model or "").removeprefix("models/").startswith("gemini"):
        (calls[0] if calls else written)["extra_content"] = {"google": {"thought_signature": signatures[0]}}
    elif signatures:
        written["reasoning_details"] = [{"type": "reasoning.encrypted", "data": each} for each in signatures]
    for part in message.content:
        if isinstance(part, Media) and part.modality == "audio":
            written["audio"] = known(id=part.file_id, data=part.data, transcript=written["content"])
            written["content"] = None
        elif isinstance(part, Media) and (url := part.uri or f"data:{part.mime_type or ''};base64,{part.data or ''}"):
            written.setdefault("images", []).append({"type": "image_url", "image_url": {"url": url}})
        elif isinstance(part, Other) and part.kind == "annotations":
            written["annotations"] = part.value
    return written


def _call(call: ToolCall, is_custom: bool) -> Object:
    kind, key = ("custom", "input") if is_custom else ("function", "arguments")
    return {"id": call.id, "type": kind, kind: {"name": call.function.name, key: call.function.arguments}}


def _usage(usage: Usage) -> Object | None:
    if (total := known_sum(usage.input_tokens, usage.output_tokens)) is None:
        return None
    cache = known(cached_tokens=usage.cache_read_tokens, cache_write_tokens=usage.cache_write_tokens)
    return known(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=total,
        prompt_tokens_details=cache or None,
        completion_tokens_details=known(reasoning_tokens=usage.reasoning_tokens) or None,
    )


def _with_tokens(body: Object, reply: Reply, _: Request) -> Object:
    """Puts the turn's token ids and logprobs into the body. If the outline lacks the tokens' texts, they are empty."""
    if not (choices := objects(body.get("choices"))):
        return body
    first = choices[0] | known(token_ids=reply.completion_token_ids)
    if reply.logprobs and not first.get("logprobs"):
        entries: list[Object] = [
            {"token": "", "logprob": each, "bytes": None, "top_logprobs": []} for each in reply.logprobs
        ]
        first["logprobs"] = {"content": entries}
    return body | known(choices=[first, *choices[1:]], prompt_token_ids=reply.prompt_token_ids)


def write_events(body: Object, request: Request, complete: bool) -> Iterator[Any]:
    head = without(body, "choices", "usage", "error", "prompt_token_ids", STREAM) | {"object": "chat.completion.chunk"}
    asks_for_usage = mapping(request.settings.get("stream_options")).get("include_usage") is True
    # Some servers send the usage unasked, and some with the finish reason.
    usage_at = (
        mapping(body.get(STREAM)).get("usage", "apart" if asks_for_usage else None) if body.get("usage") else None
    )
    chunks = [head | {"choices": [each]} for choice in objects(body.get("choices")) for each in _choice(choice)]
    if chunks:
        chunks[0] |= known(prompt_token_ids=body.get("prompt_token_ids"))
    if usage_at:
        chunks += [head | {"choices": []}] if usage_at == "apart" or not chunks else []
        chunks[-1]["usage"] = body["usage"]
    yield from chunks
    if body.get("error"):
        yield {"error": body["error"]}
    elif complete:
        yield "[DONE]"


def _choice(choice: Object) -> Iterator[Object]:
    place = {"index": choice.get("index", 0), "logprobs": None, "finish_reason": None}
    for delta in _deltas(mapping(choice.get("message"))):
        yield place | {"delta": delta}
    yield place | without(choice, "message") | {"delta": {}}


def _deltas(message: Object) -> Iterator[Object]:
    texts = {key: message[key] for key in _TEXTS if isinstance(message.get(key), str)}
    # The first delta has "" only for the texts that follow, since OpenAI's SDK tells a refusal from a reply by that.
    opening = {key: None if value else value for key, value in message.items() if key in _TEXTS or not value}
    yield without(opening, "tool_calls") | dict.fromkeys(texts, "") | {"role": "assistant"}
    yield from ({key: piece} for key, words in texts.items() for piece in pieces(words))
    if rest := {key: value for key, value in without(message, "role", "tool_calls", *texts).items() if value}:
        yield rest
    for index, call in enumerate(objects(message.get("tool_calls"))):
        kind, key = ("custom", "input") if "custom" in call else ("function", "arguments")
        function = mapping(call.get(kind))
        is_text = isinstance(function.get(key), str)
        yield {"tool_calls": [{**call, "index": index, kind: function | {key: ""} if is_text else function}]}
        yield from ({"tool_calls": [{"index": index, kind: {key: piece}}]} for piece in pieces(function.get(key)))


def write_error(failure: Failure, status: int | None) -> Object:
    kind = "server_error" if status is None or status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": failure.message or "", "type": kind, "param": None, "code": failure.type}}


WRITER = Writer(openai_chat.read_reply, write_body, write_events, write_error, _with_tokens)
