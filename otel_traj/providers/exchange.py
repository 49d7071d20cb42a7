"""A request and its reply in the same form for every provider, and which of a request's settings may be kept."""

import dataclasses
import functools
import re
from collections.abc import Container
from typing import Any

from msgspec import Struct, field

from otel_traj.document import Billing, Failure, Message, ToolDefinition


class Request(Struct, kw_only=True):
    """`settings` holds the body's own keys, less model, messages, tools and credentials."""

    model: str | None = None
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolDefinition] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    stream: bool = False
    previous_response_id: str | None = None
    # As in `ModelCall`. None for an API that keeps no history.
    carried_over: list[str] | None = None
    # The provider holds part of the prompt: a stored prompt, a cache, or the conversation with this id.
    partial: bool = False
    conversation_id: str | None = None


class Usage(Struct, frozen=True, kw_only=True):
    """Input includes the cached tokens, and output includes the reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    billing: Billing | None = None


_NO_USAGE = Usage()


@dataclasses.dataclass(kw_only=True, slots=True)
class Reply:
    """`finish_reasons` has the provider's own word for each choice. Token ids and logprobs are the first choice's."""

    id: str | None = None
    model: str | None = None
    choices: list[Message] = dataclasses.field(default_factory=list)
    finish_reasons: list[str | None] = dataclasses.field(default_factory=list)
    usage: Usage = _NO_USAGE
    prompt_token_ids: list[int] | None = None
    completion_token_ids: list[int] | None = None
    logprobs: list[float | None] | None = None
    # As in `ModelCall`.
    output_items: dict[str, list[int]] | None = None
    # The provider is still working on it, and the agent may ask for it later by its id.
    pending: bool = False
    # An error that the body itself reports, whatever the HTTP status was.
    error: Failure | None = None
    # False for a stream that stopped before its end.
    complete: bool = True
    # In the formats that have a writer: what it was read from. For a stream, the plain body that says the same.
    body: Any = dataclasses.field(default=None, compare=False, repr=False)
    # In seconds since 1970. For a writer, where there is no body.
    created: int = 0


# Keys are compared in lower case and without separators.
_SECRET = re.compile(
    r"authorization|authentication|authconfig|apiauth|credential|secret|password|connectionstring"
    r"|(?:headers|token|apikey|apikeys|apikeystring|accesskey|privatekey)$"
)
_ADDRESS = re.compile(r"(?:url|uri|endpoint|apibase)$")
# The keys in a schema are the user's field names, not settings.
_SCHEMA = re.compile(r"schema$|^(?:parameters|properties|guidedjson|inputexamples)$")
_ORIGIN = re.compile(r"([a-zA-Z][\w+.-]*://)(?:[^/?#]*@)?([^/?#]*)")
_MAX_DEPTH = 32


def read_settings(fields: dict[str, Any], read_elsewhere: Container[str]) -> dict[str, Any]:
    kept = {key: value for key, value in fields.items() if key not in read_elsewhere and value is not None}
    return _without_secrets(kept, 0)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=1024)
def _kind_of(key: str) -> re.Pattern[str] | None:
    word = key.lower().replace("_", "").replace("-", "")
    return next((kind for kind in (_SECRET, _ADDRESS, _SCHEMA) if kind.search(word)), None)


def _without_secrets(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, list):
        return [_without_secrets(item, depth + 1) for item in value]
    kept = {}
    for key, item in value.items():
        kind = _kind_of(key)
        if kind is _SECRET and not isinstance(item, int | float):
            continue
        if kind is _ADDRESS and isinstance(item, str):
            # Hosted MCP servers put keys in the path too.
            kept[key] = origin.expand(r"\1\2") if (origin := _ORIGIN.match(item)) else re.split("[?#]", item)[0]
        else:
            kept[key] = item if kind is _SCHEMA and _is_schema(key, item) else _without_secrets(item, depth + 1)
    return kept


def _is_schema(key: str, value: Any) -> bool:
    """Azure's data sources have `parameters` too, with their key among them."""
    return key != "parameters" or (isinstance(value, dict) and "properties" in value)
