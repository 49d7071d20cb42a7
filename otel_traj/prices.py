"""What model calls cost, by the list prices and the units of genai-prices. Nothing is ever fetched."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from decimal import Decimal

    from genai_prices.types import ModelInfo, Provider, TieredPrices
    from genai_prices.units import UnitDef, UnitRegistry

_MAX_NAME_LENGTH = 512
_EPOCH, _MINUTE = datetime(1970, 1, 1, tzinfo=UTC), timedelta(minutes=1)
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


class _Rates(NamedTuple):
    """The rates for prompts longer than `start`. Whole numbers add up exactly, and faster than decimals."""

    start: int
    # A unit, the units among it that have rates of their own, and its price. Parts come before their wholes.
    prices: list[tuple[str, list[str], int]]
    per_dollar: int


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
        "cache_read_tokens": cache_read_tokens,
        "cache_write_tokens": cache_write_tokens,
    }
    used = {}
    for unit, count in counts.items():
        if count:
            if not 0 < count < 2**63:
                return None
            used[unit] = count
    names = model[:_MAX_NAME_LENGTH].lower(), (provider or "")[:_MAX_NAME_LENGTH].lower()
    # Rates change at a date or at a time of day, and so never within a minute.
    minute = ((at or datetime.now(UTC)) - _EPOCH) // _MINUTE
    for rates in _tiers(*names, tuple(used), tuple(context.items()) if context else (), minute):
        if input_tokens > rates.start:
            return _total(rates, used)
    return None


def _total(rates: _Rates, used: dict[str, int]) -> float | None:
    total, charged = 0, {"requests": 1} | used
    for unit, parts, price in rates.prices:
        count = charged.get(unit, 0)
        # What has a rate of its own is not charged again with its whole, as cached tokens would be with the input.
        for part in parts:
            count -= charged[part]
        if count < 0:
            return None
        charged[unit] = count
        total += count * price
    return total / rates.per_dollar


@lru_cache(maxsize=1024)
def _tiers(
    model: str, provider: str, used: tuple[str, ...], context: tuple[tuple[str, str], ...], minute: int
) -> list[_Rates]:
    """The rates of a call that has these units, those for the longest prompts first. Empty if one is unknown.

    The library's `calc_price` works this out anew for every call, which would be a fifth of the cost of ingest.
    """
    if (found := _listed(model, provider)) is None:
        return []
    listed, at = found[1], _EPOCH + minute * _MINUTE
    dated = [*(listed.prices if isinstance(listed.prices, list) else ()), *(listed.price_variants or ())]
    period = _Period(tuple(each.constraint.active(at) for each in dated if each.constraint), at)
    return _tiers_during(model, provider, used, context, period)


@dataclass(frozen=True)
class _Period:
    """Equal for all times at which the same prices hold, since an import's calls are spread over many minutes."""

    active: tuple[bool, ...]
    at: datetime = field(compare=False)


@lru_cache(maxsize=1024)
def _tiers_during(
    model: str, provider: str, used: tuple[str, ...], context: tuple[tuple[str, str], ...], period: _Period
) -> list[_Rates]:
    from genai_prices import Usage

    found = _listed(model, provider)
    assert found
    (seller, listed), at = found, period.at
    # A seller that borrows another's models has none of that one's tiers.
    is_own = any(listed is each for each in seller.models)
    prices = listed.get_prices(at, dict(context) if is_own else None)
    rated = [_unit_of(key) for key, rate in vars(prices).items() if rate is not None and key.endswith(_RATE_ENDINGS)]
    # The calculator takes a missing rate as free, and an unlisted tier as the standard one.
    needed = ["input_tokens", *(unit for unit in used if unit in _SURCHARGES)]
    if not set(needed) <= set(rated) or (context and prices == listed.get_prices(at)):
        return []
    # Providers leave out a zero, which the calculator may refuse to infer.
    registry, usage = _registry(), Usage(**dict.fromkeys(rated, 0) | dict.fromkeys(used, 1))
    try:
        prices = listed.calc_price(Usage(), seller, genai_request_timestamp=at, price_context=dict(context)).model_price
        listing = [(registry.unit_for_price_key(key), rate) for key, rate in vars(prices).items() if rate is not None]
        counted = {
            unit.usage_key for unit, _ in listing if unit.usage_key == "requests" or getattr(usage, unit.usage_key)
        }
    except ValueError:  # The list has a rate for a count that the call lacks, and that need not be zero.
        return []
    parts_of: dict[str, list[str]] = {}
    for unit, _ in sorted(listing, key=lambda each: -len(each[0].dimensions)):
        parts = [part for part in parts_of if unit.usage_key in registry.ancestor_usage_keys(part)]
        if parts or unit.usage_key in counted:
            parts_of[unit.usage_key] = parts
    starts = {-1, *(tier.start for _, rate in listing for tier in getattr(rate, "tiers", ()))}
    return [_rates_above(start, listing, parts_of) for start in sorted(starts, reverse=True)]


def _rates_above(
    start: int, listing: "list[tuple[UnitDef, Decimal | TieredPrices]]", parts_of: dict[str, list[str]]
) -> _Rates:
    from decimal import Context, localcontext
    from fractions import Fraction

    from genai_prices.types import calc_unit_price

    # An application may have set another precision.
    with localcontext(Context(prec=28)):
        of_one = {unit.usage_key: Fraction(calc_unit_price(rate, 1, start + 1, unit.per)) for unit, rate in listing}
    per_dollar = math.lcm(*(of_one[unit].denominator for unit in parts_of))
    return _Rates(
        start, [(unit, parts, int(of_one[unit] * per_dollar)) for unit, parts in parts_of.items()], per_dollar
    )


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
