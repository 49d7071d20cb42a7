"""The wire formats that capture recognises, by path and body and never by host."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from otel_traj.document import Failure
from otel_traj.providers import (
    Reply,
    Request,
    anthropic_messages,
    anthropic_writer,
    bedrock_converse,
    cohere_chat,
    gemini,
    gemini_interactions,
    gemini_writer,
    hosts,
    ollama,
    openai_chat,
    openai_chat_chunks,
    openai_chat_writer,
    openai_completions,
    openai_responses,
    openai_responses_writer,
    streams,
)
from otel_traj.providers.openai_responses import is_whole
from otel_traj.providers.repeats import History
from otel_traj.providers.writing import Writer

_ANTHROPIC_IN_A_CLOUD = re.compile(
    r"/publishers/anthropic/models/(?!count-tokens:)(?P<vertex>[^/]+):(?:rawPredict|streamRawPredict)$"
    r"|/model/(?P<bedrock>.+)/invoke(?:-with-response-stream)?$"
)
_CONVERSE = re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$")
_GEMINI_METHODS = (":generateContent", ":streamGenerateContent")


@dataclass(frozen=True)
class WireFormat:
    operation: str
    maker: str
    matches_path: Callable[[str], bool]
    # From the path, which names the model for some providers, and the parsed body. None if it is no model call.
    read_request: Callable[[str, Any], Request | None]
    read_reply: Callable[[Any], Reply]
    read_stream: Callable[[bytes], Reply]
    read_error: Callable[[Any], Failure | None]
    history: History | None = None
    # Where web apps have the same path and request: from a reply's status and body, and whether that is whole.
    is_foreign_reply: Callable[[int, bytes, bool], bool] | None = None
    writer: Writer | None = None

    def provider(self, host: str) -> str:
        """A host that is not known gets the name of the format's maker."""
        return hosts.provider_at(host) or self.maker


def _read_chat_request(path: str, body: Any) -> Request | None:
    return _with_deployment(path, openai_chat.read_request(body)) if openai_chat.is_request(body) else None


def _read_completions_request(path: str, body: Any) -> Request | None:
    if not openai_completions.is_request(body):
        return None
    request = _with_deployment(path, openai_completions.read_request(body))
    # Other APIs have a path that ends so. A server with one model does not need it named.
    return request if request.model or path.rstrip("/").endswith("/v1/completions") else None


def _with_deployment(path: str, request: Request) -> Request:
    """Azure names the model in the path."""
    if request.model is None and "/deployments/" in path:
        request.model = path.partition("/deployments/")[2].partition("/")[0]
    return request


def _read_responses_stream(body: bytes) -> Reply:
    last = streams.last_event(body)
    return openai_responses.read_stream([last] if is_whole(last) else streams.read_events(body))


def _is_anthropic_path(path: str) -> bool:
    return path.rstrip("/").endswith("/v1/messages") or _ANTHROPIC_IN_A_CLOUD.search(path) is not None


def _read_anthropic_request(path: str, body: Any) -> Request | None:
    cloud = _ANTHROPIC_IN_A_CLOUD.search(path)
    # Bedrock serves other makers' models, in their own formats, at the same path.
    if not anthropic_messages.is_request(body) or (cloud and "anthropic_version" not in body):
        return None
    request = anthropic_messages.read_request(body)
    if cloud:
        request.model = cloud["vertex"] or cloud["bedrock"]
        request.stream = request.stream or path.endswith("-stream")
    return request


def _read_anthropic_stream(body: bytes) -> Reply:
    # One of Bedrock's frames begins with its length, whose first byte is zero.
    read_events = streams.read_bedrock_stream if body.startswith(b"\0") else streams.read_events
    return anthropic_messages.read_stream(read_events(body))


def _read_gemini_request(path: str, body: Any) -> Request | None:
    if not gemini.is_request(body):
        return None
    request = gemini.read_request(body)
    resource, _, method = path.rpartition(":")
    request.model = resource.rpartition("/")[2] or request.model
    request.stream = method == "streamGenerateContent"
    return request


def _read_ollama_request(path: str, body: Any) -> Request | None:
    is_request = ollama.is_chat_request if path.endswith("/chat") else ollama.is_generate_request
    return ollama.read_request(body) if is_request(body) else None


def _read_interactions_request(path: str, body: Any) -> Request | None:
    return gemini_interactions.read_request(body) if gemini_interactions.is_request(body) else None


def _read_converse_request(path: str, body: Any) -> Request | None:
    if not (found := _CONVERSE.search(path)) or not bedrock_converse.is_request(body):
        return None
    request = bedrock_converse.read_request(body)
    request.model, request.stream = found["model"], bool(found["stream"])
    return request


FORMATS = (
    WireFormat(
        operation="chat",
        maker="openai",
        matches_path=lambda path: path.rstrip("/").endswith("/chat/completions"),
        read_request=_read_chat_request,
        read_reply=openai_chat.read_reply,
        read_stream=lambda body: openai_chat.read_stream(openai_chat_chunks.read_events(body)),
        read_error=openai_chat.read_error,
        history=History("messages", openai_chat.read_messages),
        writer=openai_chat_writer.WRITER,
    ),
    WireFormat(
        operation="chat",
        maker="openai",
        matches_path=lambda path: path.rstrip("/").endswith(("/responses", "/responses/compact")),
        read_request=lambda _, body: openai_responses.read_request(body) if openai_responses.is_request(body) else None,
        read_reply=openai_responses.read_reply,
        read_stream=_read_responses_stream,
        read_error=openai_responses.read_error,
        history=History("input", openai_responses.read_messages, openai_responses.take_group),
        writer=openai_responses_writer.WRITER,
    ),
    WireFormat(
        operation="chat",
        maker="anthropic",
        matches_path=_is_anthropic_path,
        read_request=_read_anthropic_request,
        read_reply=anthropic_messages.read_reply,
        read_stream=_read_anthropic_stream,
        read_error=anthropic_messages.read_error,
        history=History("messages", anthropic_messages.read_messages),
        writer=anthropic_writer.WRITER,
    ),
    WireFormat(
        operation="generate_content",
        maker="gcp.gen_ai",
        matches_path=lambda path: path.endswith(_GEMINI_METHODS),
        read_request=_read_gemini_request,
        read_reply=gemini.read_reply,
        read_stream=lambda body: gemini.read_stream(streams.read_google_stream(body)),
        read_error=gemini.read_error,
        history=History("contents", gemini.read_messages, gemini.take_group),
        writer=gemini_writer.WRITER,
    ),
    WireFormat(
        operation="chat",
        maker="aws.bedrock",
        matches_path=lambda path: _CONVERSE.search(path) is not None,
        read_request=_read_converse_request,
        read_reply=bedrock_converse.read_reply,
        read_stream=lambda body: bedrock_converse.read_stream(streams.read_aws_events(body)),
        read_error=bedrock_converse.read_error,
        history=History("messages", bedrock_converse.read_messages),
    ),
    WireFormat(
        operation="generate_content",
        maker="gcp.gen_ai",
        matches_path=lambda path: path.endswith("/interactions"),
        read_request=_read_interactions_request,
        read_reply=gemini_interactions.read_reply,
        read_stream=lambda body: gemini_interactions.read_stream(streams.read_google_stream(body)),
        read_error=gemini_interactions.read_error,
        history=History("input", gemini_interactions.read_messages, gemini_interactions.take_group),
    ),
    WireFormat(
        operation="chat",
        maker="ollama",
        matches_path=lambda path: path.endswith(("/api/chat", "/api/generate")),
        read_request=_read_ollama_request,
        read_reply=ollama.read_reply,
        read_stream=lambda body: ollama.read_stream(map(streams.parse, body.splitlines())),
        read_error=ollama.read_error,
        is_foreign_reply=ollama.is_foreign_reply,
        history=History("messages", ollama.read_messages),
    ),
    WireFormat(
        operation="chat",
        maker="cohere",
        matches_path=lambda path: path.endswith("/v2/chat"),
        read_request=lambda _, body: cohere_chat.read_request(body) if cohere_chat.is_request(body) else None,
        read_reply=cohere_chat.read_reply,
        read_stream=lambda body: cohere_chat.read_stream(streams.read_events(body)),
        read_error=cohere_chat.read_error,
        history=History("messages", cohere_chat.read_messages),
    ),
    # After Chat Completions, whose path ends in the same way.
    WireFormat(
        operation="text_completion",
        maker="openai",
        matches_path=lambda path: path.rstrip("/").endswith("/completions"),
        read_request=_read_completions_request,
        read_reply=openai_completions.read_reply,
        read_stream=lambda body: openai_completions.read_stream(streams.read_events(body)),
        read_error=openai_chat.read_error,
    ),
)


def format_for(path: str) -> WireFormat | None:
    for wire in FORMATS:
        if wire.matches_path(path):
            return wire
    return None
