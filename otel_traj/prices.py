"""What model calls cost, by the list prices that come with genai-prices. Nothing is ever fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from operator import mul
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_SELF_HOSTED = {"llama.cpp", "llamacpp", "lm_studio", "lmstudio", "ollama", "ollama_chat", "sglang", "vllm"}
_MAX_NAME_LENGTH = 512

# For prompts above a number of tokens: the rates of fresh, read, written and output tokens, and that of a call.
_Tariff = tuple[int, list[float], float]
# By the id of a price in the library's table, which is held so that the id stays its own.
_known_tariffs: dict[int, tuple["ModelPrice", list[_Tariff]]] = {}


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
    for above, per_million, per_thousand_calls in _tariffs(listed.get_prices(at or datetime.now(UTC))):
        if input_tokens > above:
            return sum(map(mul, counts, per_million)) / 1e6 + per_thousand_calls / 1e3
    return None


def _tariffs(price: "ModelPrice") -> list[_Tariff]:
    """The one for the longest prompts comes first. A price without an input rate has none."""
    if id(price) not in _known_tariffs:
        rates = vars(price)
        fresh, calls = rates.get("input_mtok"), rates.get("requests_kcount")
        used = (
            fresh,
            rates.get("cache_read_mtok", fresh),
            rates.get("cache_write_mtok", fresh),
            rates.get("output_mtok"),
        )
        starts = {-1} | {tier.start for rate in (*used, calls) for tier in getattr(rate, "tiers", ())}
        tariffs = [(start, [_rate(rate, start) for rate in used], _rate(calls, start)) for start in sorted(starts)]
        _known_tariffs[id(price)] = price, [] if fresh is None else tariffs[::-1]
    return _known_tariffs[id(price)][1]


def _rate(price: Any, above: int) -> float:
    """A prompt beyond a tier's start pays that tier's rate on every token."""
    if tiers := [tier for tier in getattr(price, "tiers", ()) if above >= tier.start]:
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
