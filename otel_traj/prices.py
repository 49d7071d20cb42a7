"""What model calls cost, by the list prices and the units of genai-prices. Nothing is ever fetched."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Context, Decimal, localcontext
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider
    from genai_prices.units import UnitRegistry

_MAX_NAME_LENGTH = 512
_SELF_HOSTED = re.compile(r"ollama|vllm|sglang|llama[._-]?cpp|lm[._-]?studio")
# Models that nobody else can run, so that a gateway in between changes nothing. `gpt-4o:8b` is a local model's tag.
_PROPRIETARY = re.compile(
    r"(?:gpt-(?!oss)|chatgpt-|codex-|computer-use|o\d|claude-|gemini-|grok-|deepseek-(?:chat|reasoner)$)[^:]*$"
    r"|ft:gpt-|(?:[\w-]+\.)?anthropic\.claude-"
)
# The price list's ids for the providers that the GenAI conventions and some frameworks name otherwise.
_SELLER_IDS = {
    "az.ai.inference": "azure",
    "az.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "fireworks_ai": "fireworks",
    "gcp.gen_ai": "google",
    "togetherai": "together",
    "x_ai": "x-ai",
}
# Vertex AI's `projects/…/models/NAME`, the Gemini API's `models/NAME`, and Bedrock's ARNs.
_RESOURCE = re.compile(r"^(?:(?:projects|publishers)/.*/)?models/|^arn:[^/]*/")
# These always cost extra. Other units that have no rate are priced with the tokens that they are among.
_SURCHARGES = ("cache_write_1h_tokens", "web_searches", "storage_searches")
_RATE_ENDINGS = ("_mtok", "_searches_kcount")
# An application may have set another precision.
_ARITHMETIC = Context(prec=28)

# A unit, the units among it that have rates of their own, and the price of a count at a prompt's length.
_Rate = tuple[str, list[str], Callable[[int, int], Decimal]]


def cost_usd(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    units: Mapping[str, int] | None = None,
    context: Mapping[str, str] | None = None,
    provider: str | None = None,
    at: datetime | None = None,
) -> float | None:
    """The price of one call, made `at` that time or now. None if a rate or a token count is unknown.

    `input_tokens` includes the cached ones. `units` has further counts and `context` what selects other rates than the
    standard ones, such as `service_tier`, both by the names that genai-prices gives them.
    """
    if not model or input_tokens is None or output_tokens is None:
        return None
    counts = {
        **(units or {}),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cache_read_tokens": cache_read_tokens or 0,
        "cache_write_tokens": cache_write_tokens or 0,
    }
    if min(counts.values()) < 0 or max(counts.values()) >= 2**63:
        return None
    used = {unit: count for unit, count in counts.items() if count}
    names = model[:_MAX_NAME_LENGTH].lower(), (provider or "")[:_MAX_NAME_LENGTH].lower()
    # Rates change at a date or at a time of day, and so never within a minute.
    minute = (at or datetime.now(UTC)).replace(second=0, microsecond=0)
    if (rates := _rates(*names, tuple(used), tuple((context or {}).items()), minute)) is None:
        return None
    total = Decimal(0)
    charged = {"requests": 1} | used
    with localcontext(_ARITHMETIC):
        for unit, parts, price in rates:
            # What has a rate of its own is not charged again with its whole, as cached tokens would be with the input.
            charged[unit] = count = charged.get(unit, 0) - sum(map(charged.__getitem__, parts))
            if count < 0:
                return None
            total += price(count, input_tokens)
    return float(total)


@lru_cache(maxsize=1024)
def _rates(
    model: str, provider: str, used: tuple[str, ...], context: tuple[tuple[str, str], ...], at: datetime
) -> list[_Rate] | None:
    """The rates of a call that has these units, parts before their wholes.

    The library's `calc_price` works this out anew for every call, which would be a fifth of the cost of ingest.
    """
    if (found := _listed(model, provider)) is None:
        return None
    from genai_prices import Usage
    from genai_prices.types import calc_unit_price

    seller, listed = found
    prices = listed.get_prices(at, dict(context))
    rated = [_unit_of(key) for key, rate in vars(prices).items() if rate is not None and key.endswith(_RATE_ENDINGS)]
    # The calculator takes a missing rate as free, and an unlisted tier as the standard one.
    needed = ["input_tokens", *(unit for unit in used if unit in _SURCHARGES)]
    if not set(needed) <= set(rated) or (context and prices == listed.get_prices(at)):
        return None
    # Providers leave out a zero, which the calculator may refuse to infer.
    registry, usage = _registry(), Usage(**dict.fromkeys(rated, 0) | dict.fromkeys(used, 1))
    try:
        prices = listed.calc_price(Usage(), seller, genai_request_timestamp=at, price_context=dict(context)).model_price
        listing = [(registry.unit_for_price_key(key), rate) for key, rate in vars(prices).items() if rate is not None]
        counted = {
            unit.usage_key for unit, _ in listing if unit.usage_key == "requests" or getattr(usage, unit.usage_key)
        }
    except ValueError:  # The list has a rate for a count that the call lacks, and that need not be zero.
        return None
    rates: list[_Rate] = []
    for unit, rate in sorted(listing, key=lambda each: -len(each[0].dimensions)):
        parts = [part for part, _, _ in rates if unit.usage_key in registry.ancestor_usage_keys(part)]
        if parts or unit.usage_key in counted:
            rates.append((unit.usage_key, parts, partial(calc_unit_price, rate, per=unit.per)))
    return rates


@cache
def _registry() -> "UnitRegistry":
    from genai_prices.data_units import unit_data
    from genai_prices.units import UnitRegistry

    return UnitRegistry(unit_data)


def _unit_of(rate: str) -> str:
    return rate.replace("_mtok", "_tokens").removesuffix("_kcount")


def is_proprietary(model: str) -> bool:
    """Whether only its maker serves the model, whatever address was called."""
    return _PROPRIETARY.match(model.lower().rpartition("/")[2]) is not None


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str) -> "tuple[Provider, ModelInfo] | None":
    model = _RESOURCE.sub("", model)
    prefix, _, rest = model.partition("/")
    if _SELF_HOSTED.search(provider) or (rest and _SELF_HOSTED.search(prefix)):
        return None
    from genai_prices.data_snapshot import get_snapshot

    seller = _seller(provider)
    candidates: list[tuple[str, str | None]] = []
    # These two often name only the API's format, which most local servers speak.
    if seller and seller.id not in ("openai", "anthropic"):
        candidates.append((model, seller.id))
        if rest and _seller(prefix) is seller:
            candidates.append((rest, seller.id))
    else:
        # A gateway's `groq/NAME` says who sold the call. A maker's `google/NAME` may be the weights' repository.
        if rest and (reseller := _seller(prefix)) and reseller.model_match is None:
            candidates.append((rest, reseller.id))
        if is_proprietary(model):
            name = model.rpartition("/")[2]
            candidates += [(name, "aws")] if "anthropic." in name else [(name, None), (name, "openai")]
    for name, seller_id in candidates:
        try:
            return get_snapshot().find_provider_model(name, None, seller_id, None)
        except LookupError:
            continue
    return None


def _seller(provider: str) -> "Provider | None":
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    return find_provider_by_id(get_snapshot().providers, _SELLER_IDS.get(provider, provider))
