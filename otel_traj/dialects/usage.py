"""What any producer's span says about a call's tokens and price, beyond the counts that its dialect reads."""

from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from otel_traj.dialects import names, values
from otel_traj.document import Billing
from otel_traj.observation import ModelCall
from otel_traj.prices import is_proprietary
from otel_traj.providers import Usage, hosts
from otel_traj.providers.usage import billing, inclusive

_TOTALS = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens", "ai.usage.totalTokens")
_ADDRESSES = (names.SERVER_ADDRESS, "gen_ai.openai.api_base", "openai.api_base")
# By attribute: the GenAI conventions', OpenInference's and Pydantic AI's.
_BILLING = {
    "openai.response.service_tier": "service_tier",
    "gen_ai.openai.response.service_tier": "service_tier",
    "gen_ai.usage.audio.input_tokens": "input_audio_tokens",
    "gen_ai.usage.audio.output_tokens": "output_audio_tokens",
    "gen_ai.usage.audio.cache_read.input_tokens": "cache_audio_read_tokens",
    "gen_ai.usage.image.input_tokens": "input_image_tokens",
    "gen_ai.usage.image.output_tokens": "output_image_tokens",
    "gen_ai.usage.image.cache_read.input_tokens": "cache_image_read_tokens",
    "llm.token_count.prompt_details.audio": "input_audio_tokens",
    "llm.token_count.completion_details.audio": "output_audio_tokens",
    "gen_ai.usage.details.input_audio_tokens": "input_audio_tokens",
    "gen_ai.usage.details.output_audio_tokens": "output_audio_tokens",
    "gen_ai.usage.details.cache_audio_read_tokens": "cache_audio_read_tokens",
    "gen_ai.usage.details.image_candidates_tokens": "output_image_tokens",
}


def add_billing(call: ModelCall, attributes: dict[str, Any]) -> None:
    model = call.response_model or call.request_model
    if names.BILLING in attributes:
        call.billing = values.typed(attributes[names.BILLING], Billing)
    elif call.scope != names.SCOPE:
        given = {_BILLING[name]: _raw(attributes[name]) for name in _BILLING if name in attributes}
        call.billing = billing(call.billing, **given) if given else call.billing
        usage = Usage(
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cache_read_tokens=call.cache_read_tokens,
            cache_write_tokens=call.cache_write_tokens,
            reasoning_tokens=call.reasoning_tokens,
        )
        usage = inclusive(usage, values.count(values.first(attributes, *_TOTALS)), model)
        call.input_tokens, call.output_tokens = usage.input_tokens, usage.output_tokens
        call.reasoning_tokens = usage.reasoning_tokens
    if host := _host(values.label(values.first(attributes, *_ADDRESSES))):
        # Instrumentation names the maker of the client library, whoever answers.
        if (call.provider or "openai").lower() in ("openai", "anthropic"):
            call.provider = hosts.provider_at(host) or call.provider
        if model and hosts.is_private(host) and not is_proprietary(model):
            call.billing = replace(call.billing or Billing(), private_host=True)


def _raw(value: Any) -> Any:
    """Some producers send numbers as text."""
    number = values.count(value)
    return value if number is None else number


def _host(address: str | None) -> str | None:
    if not address or (address.count(":") > 1 and "/" not in address and "[" not in address):
        return address  # None, or a bare IPv6 address.
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname
    except ValueError:
        return None
