"""Ollama's own API: `/api/chat` and `/api/generate`. A stream is lines of JSON, and a plain reply is one such line."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Media, Message, Part, Reasoning, Text
from otel_traj.providers import openai_chat
from otel_traj.providers.exchange import Reply, Request, Usage, read_settings
from otel_traj.providers.values import already_read, count, items, joined, logprob, mapping, objects, other, text

_NOT_SETTINGS = frozenset({"model", "messages", "tools", "options", "prompt", "system", "suffix", "images", "context"})
_IN_EVERY_REPLY = re.compile(rb'"done"\s*:|\A\s*\{\s*"error"\s*:')


def is_chat_request(body: Any) -> bool:
    """Many web apps have this path too, with messages in parts. A request without messages only loads the model."""
    messages = objects(mapping(body).get("messages"))
    are_plain = all("role" in each and "parts" not in each and not items(each.get("content")) for each in messages)
    return bool(messages and are_plain and text(body.get("model")))


def is_generate_request(body: Any) -> bool:
    return bool(text(mapping(body).get("model")) and text(body.get("prompt")))


def is_foreign_reply(status_code: int, body: bytes, is_whole: bool) -> bool:
    """An error page may come from a gateway in front of Ollama, and a part of a line tells nothing."""
    is_telling = (is_whole or b"\n" in body) and (status_code < 300 or body.startswith(b"{"))
    return is_telling and not _IN_EVERY_REPLY.search(body)


def read_request(body: Any) -> Request:
    """`options` is spread over the settings."""
    body = mapping(body)
    messages = already_read(body.get("messages")) or read_messages(body.get("messages"))
    if prompt := text(body.get("prompt")):
        system = [Message("system", [Text(body["system"])])] if text(body.get("system")) else []
        suffix = [other("suffix", body["suffix"])] if body.get("suffix") else []
        messages = [*system, Message("user", [Text(prompt), *suffix, *_read_images(body.get("images"))])]
    return Request(
        model=text(body.get("model")),
        messages=messages,
        tools=openai_chat.read_tools(body.get("tools")) or None,
        settings=read_settings(body | mapping(body.get("options")), _NOT_SETTINGS),
        stream=body.get("stream") is not False,
        # The earlier conversation, as token ids.
        partial=bool(body.get("context")),
    )


def read_reply(body: Any) -> Reply:
    return read_stream([body])


def read_stream(lines: Iterable[Any]) -> Reply:
    """The reply so far, from parsed lines."""
    chunks = [line for line in lines if isinstance(line, dict)]
    body = {key: value for chunk in chunks for key, value in chunk.items()}
    pieces = [
        mapping(chunk.get("message"))
        or {"content": chunk.get("response"), "thinking": chunk.get("thinking"), "images": [chunk.get("image")]}
        for chunk in chunks
    ]
    whole: dict[str, Any] = {"role": "assistant"}
    whole |= {key: joined(text(piece.get(key)) or "" for piece in pieces) for key in ("content", "thinking")}
    whole |= {key: [item for piece in pieces for item in items(piece.get(key))] for key in ("tool_calls", "images")}
    message, done = _read_message(whole), body.get("done") is True
    reason = (text(body.get("done_reason")) or "stop") if done else None
    answered = bool(done or message.content or message.tool_calls)
    return Reply(
        model=text(body.get("model")),
        choices=[message] if answered else [],
        finish_reasons=["tool_calls" if reason == "stop" and message.tool_calls else reason] if answered else [],
        usage=Usage(
            input_tokens=count(body.get("prompt_eval_count")),
            output_tokens=count(body.get("eval_count")),
            cache_read_tokens=count(body.get("prompt_eval_cached_count")),
        ),
        logprobs=[logprob(entry.get("logprob")) for chunk in chunks for entry in objects(chunk.get("logprobs"))]
        or None,
        error=read_error(body),
        complete=done,
    )


read_error = openai_chat.read_error


def read_messages(messages: Any) -> list[Message]:
    return [_read_message(message) for message in objects(messages)]


def _read_message(fields: dict[str, Any]) -> Message:
    """OpenAI's layout, with the thinking, the images and a tool's name under keys of their own."""
    name = fields.get("tool_name") or fields.get("name")
    message = openai_chat.read_message(fields | {"name": name, "images": None})
    thinking: list[Part] = [Reasoning(fields["thinking"])] if text(fields.get("thinking")) else []
    return replace(message, content=[*thinking, *message.content, *_read_images(fields.get("images"))])


def _read_images(images: Any) -> list[Part]:
    return [Media.from_base64("image", None, data) for data in items(images) if text(data)]
