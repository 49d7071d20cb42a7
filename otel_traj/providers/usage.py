"""Each provider's usage object as a `Usage`."""

from typing import Any

from otel_traj.providers.exchange import Usage
from otel_traj.providers.gemini_chunks import fields_of
from otel_traj.providers.values import count, known_sum, mapping


def read_chat_usage(usage: Any, reply: Any = None) -> Usage:
    usage = mapping(usage)
    prompt = mapping(usage.get("prompt_tokens_details"))
    return Usage(
        input_tokens=count(usage.get("prompt_tokens")),
        output_tokens=count(usage.get("completion_tokens")),
        cache_read_tokens=count(prompt.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))),
        cache_write_tokens=count(prompt.get("cache_write_tokens")),
        reasoning_tokens=count(mapping(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )


def read_responses_usage(usage: Any, reply: Any = None) -> Usage:
    usage = mapping(usage)
    details = mapping(usage.get("input_tokens_details"))
    return Usage(
        input_tokens=count(usage.get("input_tokens")),
        output_tokens=count(usage.get("output_tokens")),
        cache_read_tokens=count(details.get("cached_tokens")),
        cache_write_tokens=count(details.get("cache_write_tokens")),
        reasoning_tokens=count(mapping(usage.get("output_tokens_details")).get("reasoning_tokens")),
    )


def read_anthropic_usage(usage: Any, reply: Any = None) -> Usage:
    """Anthropic's own `input_tokens` leaves out what was read from the cache or written to it."""
    usage = mapping(usage)
    read, written = count(usage.get("cache_read_input_tokens")), count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input_tokens=known_sum(count(usage.get("input_tokens")), read, written),
        output_tokens=count(usage.get("output_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=count(mapping(usage.get("output_tokens_details")).get("thinking_tokens")),
    )


def read_gemini_usage(usage: Any) -> Usage:
    """Gemini counts thoughts apart from the output, and the results of its own tools apart from the prompt."""
    tokens = {key.removesuffix("_token_count"): count(value) for key, value in fields_of(usage).items()}.get
    return Usage(
        input_tokens=known_sum(tokens("prompt"), tokens("tool_use_prompt")),
        output_tokens=known_sum(tokens("candidates"), tokens("thoughts")),
        cache_read_tokens=tokens("cached_content"),
        reasoning_tokens=tokens("thoughts"),
    )
