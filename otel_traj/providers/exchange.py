"""What was asked of a model and what it answered, in the same form for every provider."""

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


class Reply(Struct, kw_only=True):
    """`finish_reasons` has the provider's own word for each choice. Token ids and logprobs are the first choice's."""

    id: str | None = None
    model: str | None = None
    choices: list[Message] = field(default_factory=list)
    finish_reasons: list[str | None] = field(default_factory=list)
    usage: Usage = Usage()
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
