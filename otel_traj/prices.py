"""What model calls cost, by the list prices that come with genai-prices. Nothing is ever fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_SELF_HOSTED = {"llama.cpp", "llamacpp", "lm_studio", "lmstudio", "ollama", "ollama_chat", "sglang", "vllm"}
_MAX_NAME_LENGTH = 512


def cost_usd(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    provider: str | None = None,
    at: datetime | None = None,
) -> float | None:
    """The price of one call, made `at` that time or now. None if the model's price or a token count is unknown.

    `input_tokens` includes the cached ones.
    """
    if not model or input_tokens is None or output_tokens is None:
        return None
    read, written = cache_read_tokens or 0, cache_write_tokens or 0
    counts = (input_tokens - read - written, read, written, output_tokens)
    if min(counts) < 0 or max(counts) >= 2**63:
        return None
    if not (listed := _listed(model[:_MAX_NAME_LENGTH], (provider or "")[:_MAX_NAME_LENGTH].lower())):
        return None
    # The library's own calc_price validates its table on every call, which is too slow for ingest.
    prices = vars(listed.get_prices(at or datetime.now(UTC)))
    fresh, output = prices.get("input_mtok"), prices.get("output_mtok")
    if fresh is None:
        return None
    rates = (fresh, prices.get("cache_read_mtok", fresh), prices.get("cache_write_mtok", fresh), output)
    per_million = sum(count * _rate(rate, input_tokens) for count, rate in zip(counts, rates, strict=True))
    return per_million / 1e6 + _rate(prices.get("requests_kcount"), input_tokens) / 1e3


def _rate(price: Any, input_tokens: int) -> float:
    """A prompt beyond a tier's start pays that tier's rate on every token."""
    if tiers := [tier for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]:
        return float(tiers[-1].price)
    return float(getattr(price, "base", price) or 0)


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str) -> "ModelInfo | None":
    if provider in _SELF_HOSTED:
        return None
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    snapshot = get_snapshot()
    model = model.removeprefix("models/")
    seller = find_provider_by_id(snapshot.providers, provider) if provider else None
    candidates: list[tuple[str, str | None]] = [(model, seller.id)] if seller else []
    # "openai" often names only the protocol. A name such as deepseek-r1:8b is a local copy, not the maker's service.
    if (seller is None or seller.id == "openai") and ":" not in model:
        prefix, _, rest = model.partition("/")
        candidates.append((rest, prefix) if rest else (model, None))
    for name, seller_id in candidates:
        try:
            return snapshot.find_provider_model(name, None, seller_id, None)[1]
        except LookupError:
            continue
    return None
