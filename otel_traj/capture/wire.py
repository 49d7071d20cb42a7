"""The wire formats that capture recognises, by path and body and never by host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from otel_traj.document import Failure
from otel_traj.providers import Reply, Request, openai_chat, sse

# Only for naming the provider. Any other host gets the name of its format's maker.
_PROVIDERS_BY_DOMAIN = {
    "azure.com": "azure.ai.openai",
    "anthropic.com": "anthropic",
    "deepseek.com": "deepseek",
    "googleapis.com": "gcp.gen_ai",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "openrouter.ai": "openrouter",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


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

    def provider(self, host: str) -> str:
        return _PROVIDERS_BY_DOMAIN.get(".".join(host.split(".")[-2:]), self.maker)


def _read_chat_request(path: str, body: Any) -> Request | None:
    if not openai_chat.is_request(body):
        return None
    request = openai_chat.read_request(body)
    if request.model is None and "/deployments/" in path:
        request.model = path.partition("/deployments/")[2].partition("/")[0]
    return request


FORMATS = (
    WireFormat(
        operation="chat",
        maker="openai",
        matches_path=lambda path: path.rstrip("/").endswith("/chat/completions"),
        read_request=_read_chat_request,
        read_reply=openai_chat.read_reply,
        read_stream=lambda body: openai_chat.read_stream(sse.read_events(body)),
        read_error=openai_chat.read_error,
    ),
)


def format_for(path: str) -> WireFormat | None:
    return next((wire for wire in FORMATS if wire.matches_path(path)), None)
