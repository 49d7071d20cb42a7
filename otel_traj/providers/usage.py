"""Each provider's usage object as a `Usage`, and what that usage costs.

A reader's `reply` is the body around the usage object, which names the service tier and the provider's own tool calls.
"""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, product
from typing import Any

from msgspec.structs import asdict, replace

from otel_traj.document import Billing, Iteration, Turn
from otel_traj.prices import cost_usd
from otel_traj.providers.exchange import Usage
from otel_traj.providers.gemini_chunks import fields_of
from otel_traj.providers.values import count, items, known_sum, mapping, objects, text

_STANDARD_TIERS = (None, "auto", "default", "standard", "on_demand", "unspecified", "traffic_type_unspecified")
_MEDIA = ("audio", "image", "video")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# Anthropic does not bill a refusal of these categories that comes before any output.
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")
# Another model runs these, at its standard rates.
_BY_A_TOOL = ("advisor_message", "image_generation")
_ITERATION_UNITS = ("cache_write_1h_tokens", "input_image_tokens", "cache_image_read_tokens", "output_image_tokens")
_ANSWERING = ("message", "fallback_message")
# A count's name in Gemini's Interactions, and in `generateContent` its name and that of its details.
_INTERACTIONS_COUNTS = (
    ("input", "prompt", "prompt"),
    ("tool_use", "tool_use_prompt", "tool_use_prompt"),
    ("output", "candidates", "candidates"),
    ("thought", "thoughts", "thoughts"),
    ("cached", "cached_content", "cache"),
)


def read_chat_usage(usage: Any, reply: Any = None) -> Usage:
    usage, reply = mapping(usage), mapping(reply)
    prompt, completion = mapping(usage.get("prompt_tokens_details")), mapping(usage.get("completion_tokens_details"))
    # LiteLLM passes on Anthropic's breakdown of cache writes.
    written = mapping(prompt.get("cache_creation_token_details"))
    read = Usage(
        input_tokens=count(usage.get("prompt_tokens")),
        output_tokens=count(usage.get("completion_tokens")),
        cache_read_tokens=_first(
            prompt.get("cached_tokens"),
            *map(usage.get, ("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")),
        ),
        cache_write_tokens=_first(prompt.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")),
        reasoning_tokens=_first(completion.get("reasoning_tokens"), usage.get("reasoning_tokens")),
        billing=billing(
            service_tier=reply.get("service_tier"),
            cache_write_1h_tokens=written.get("ephemeral_1h_input_tokens"),
            **_media(prompt, completion),
        ),
    )
    return inclusive(read, count(usage.get("total_tokens")), text(reply.get("model")))


def read_responses_usage(usage: Any, reply: Any = None) -> Usage:
    usage, reply = mapping(usage), mapping(reply)
    given, made = mapping(usage.get("input_tokens_details")), mapping(usage.get("output_tokens_details"))
    # Opening a page that a search found is free.
    tools = Counter(
        text(item.get("type"))
        for item in objects(reply.get("output"))
        if mapping(item.get("action")).get("type") in (None, "search")
    )
    searches = mapping(mapping(reply.get("tool_usage")).get("web_search")).get("num_requests")
    read = Usage(
        input_tokens=count(usage.get("input_tokens")),
        output_tokens=count(usage.get("output_tokens")),
        cache_read_tokens=count(given.get("cached_tokens")),
        cache_write_tokens=count(given.get("cache_write_tokens")),
        reasoning_tokens=count(made.get("reasoning_tokens")),
        billing=billing(
            service_tier=reply.get("service_tier"),
            web_searches=_first(searches, tools["web_search_call"]),
            storage_searches=tools["file_search_call"],
            **_media(given, made),
        ),
    )
    read = inclusive(read, count(usage.get("total_tokens")), text(reply.get("model")))
    return _with_images(read, reply) if tools["image_generation_call"] else read


def _with_images(usage: Usage, reply: dict[str, Any]) -> Usage:
    """OpenAI's image tool is a model of its own, whose tokens are not in `usage`. Without them the cost is unknown."""
    used = mapping(mapping(reply.get("tool_usage")).get("image_gen"))
    tool = next((each for each in objects(reply.get("tools")) if each.get("type") == "image_generation"), {})
    made = count(used.get("output_tokens")) or None
    images = Iteration(
        type="image_generation",
        model=text(tool.get("model")),
        input_tokens=count(used.get("input_tokens")),
        output_tokens=made,
        cache_read_tokens=count(used.get("cached_tokens")),
        input_image_tokens=count(mapping(used.get("input_tokens_details")).get("image_tokens")),
        cache_image_read_tokens=count(mapping(used.get("cached_tokens_details")).get("cached_image_tokens")),
        output_image_tokens=_first(mapping(used.get("output_tokens_details")).get("image_tokens"), made),
    )
    iterations = [images, _as_message(usage)]
    return replace(usage, **_totals(iterations), billing=billing(usage.billing, iterations=iterations))


def _as_message(usage: Usage) -> Iteration:
    return Iteration(
        type="message",
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.billing.cache_write_1h_tokens if usage.billing else None,
    )


def _totals(iterations: list[Iteration]) -> dict[str, Any]:
    return {name: known_sum(*(getattr(each, name) for each in iterations)) for name in _COUNTS}


def read_anthropic_usage(usage: Any, reply: Any = None) -> Usage:
    """Anthropic's top-level counts leave out compaction, advisors and declined attempts, which `iterations` lists."""
    usage = mapping(usage)
    entries = objects(usage.get("iterations"))
    if not any(entry.get("type") in _ANSWERING for entry in entries):
        entries = [*entries, {**usage, "type": "message"}]
    iterations = list(_with_free_refusals([_iteration(entry, usage) for entry in entries], mapping(reply)))
    is_plain = len(iterations) == 1 and iterations[0].billed
    return Usage(
        **_totals(iterations),
        reasoning_tokens=count(mapping(usage.get("output_tokens_details")).get("thinking_tokens")),
        billing=billing(
            iterations=None if is_plain else iterations,
            service_tier=usage.get("service_tier"),
            speed=usage.get("speed"),
            cache_write_1h_tokens=known_sum(*(each.cache_write_1h_tokens for each in iterations)),
            web_searches=mapping(usage.get("server_tool_use")).get("web_search_requests"),
        ),
    )


def _iteration(entry: dict[str, Any], whole: dict[str, Any]) -> Iteration:
    """Anthropic's own `input_tokens` leaves out what was read from the cache or written to it."""
    read, written = count(entry.get("cache_read_input_tokens")), count(entry.get("cache_creation_input_tokens"))
    # In a stream, only the opening event may say how long the cache lasts.
    lifetimes = entry.get("cache_creation") or (
        written == whole.get("cache_creation_input_tokens") and whole.get("cache_creation")
    )
    return Iteration(
        type=text(entry.get("type")) or "message",
        model=text(entry.get("model")),
        input_tokens=known_sum(count(entry.get("input_tokens")), read, written),
        output_tokens=count(entry.get("output_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count(mapping(lifetimes).get("ephemeral_1h_input_tokens")) or None,
    )


def _with_free_refusals(iterations: list[Iteration], reply: dict[str, Any]) -> Iterator[Iteration]:
    """Each model that declined has a `fallback` block, in order, but for the last, which has `stop_details`."""
    refusals = [block.get("trigger") for block in objects(reply.get("content")) if block.get("type") == "fallback"]
    if reply.get("stop_reason") == "refusal":
        refusals.append(reply.get("stop_details"))
    attempts = groupby((each for each in iterations if each.type in _ANSWERING), lambda each: each.model)
    free = {
        model
        for (model, attempt), refusal in zip(attempts, refusals, strict=False)
        if all(each.output_tokens == 0 for each in attempt) and mapping(refusal).get("category") in _FREE_REFUSALS
    }
    for each in iterations:
        yield replace(each, billed=False) if each.type in _ANSWERING and each.model in free else each


def read_gemini_usage(usage: Any, reply: Any = None) -> Usage:
    """Gemini counts thoughts apart from the output, and the results of its own tools apart from the prompt."""
    usage = fields_of(usage)
    tokens = {key.removesuffix("_token_count"): count(value) for key, value in usage.items()}.get
    media = Counter[str]()
    for details, unit in (
        ("prompt", "input_{}_tokens"),
        ("tool_use_prompt", "input_{}_tokens"),
        ("candidates", "output_{}_tokens"),
        ("cache", "cache_{}_read_tokens"),
    ):
        for detail in map(fields_of, objects(usage.get(f"{details}_tokens_details"))):
            # A document's pages are billed as images.
            if (modality := (text(detail.get("modality")) or "").lower().replace("document", "image")) in _MEDIA:
                media[unit.format(modality)] += count(detail.get("token_count")) or 0
    tier = text(usage.get("service_tier")) or text(usage.get("traffic_type")) or ""
    return Usage(
        input_tokens=known_sum(tokens("prompt"), tokens("tool_use_prompt")),
        output_tokens=known_sum(tokens("candidates"), tokens("thoughts")),
        cache_read_tokens=tokens("cached_content"),
        reasoning_tokens=tokens("thoughts"),
        billing=billing(
            service_tier=tier.lower().removeprefix("on_demand_"),
            web_searches=_gemini_searches(fields_of(reply)),
            **media,
        ),
    )


def _gemini_searches(reply: dict[str, Any]) -> int:
    groundings = (fields_of(fields_of(each).get("grounding_metadata")) for each in objects(reply.get("candidates")))
    queries = sum(len(items(grounding.get("web_search_queries"))) for grounding in groundings)
    return _billed_searches(queries, reply.get("model_version"))


def _billed_searches(queries: int, model: Any) -> int:
    """Before Gemini 3, the fee is for the prompt and not for each query."""
    return min(queries, 1) if (text(model) or "").startswith(("gemini-1", "gemini-2")) else queries


def read_interactions_usage(usage: Any, reply: Any = None) -> Usage:
    """The same counts as `generateContent` gives, under other names."""
    usage, reply = mapping(usage), mapping(reply)
    renamed: dict[str, Any] = {"service_tier": reply.get("service_tier")}
    for own, counted, detailed in _INTERACTIONS_COUNTS:
        renamed[f"{counted}_token_count"] = usage.get(f"total_{own}_tokens")
        renamed[f"{detailed}_tokens_details"] = [
            {"modality": each.get("modality"), "token_count": each.get("tokens")}
            for each in objects(usage.get(f"{own}_tokens_by_modality"))
        ]
    tools = objects(usage.get("grounding_tool_count"))
    queries = known_sum(*(count(each.get("count")) for each in tools if each.get("type") == "google_search"))
    read = read_gemini_usage(renamed)
    return replace(read, billing=billing(read.billing, web_searches=_billed_searches(queries or 0, reply.get("model"))))


def read_cohere_usage(usage: Any) -> Usage:
    """The billed counts, as the GenAI conventions ask. They leave out Cohere's own template, and `tokens` does not."""
    usage = mapping(usage)
    billed, used = mapping(usage.get("billed_units")), mapping(usage.get("tokens"))
    given, cached = _first(billed.get("input_tokens"), used.get("input_tokens")), count(usage.get("cached_tokens"))
    return Usage(
        input_tokens=given,
        output_tokens=_first(billed.get("output_tokens"), used.get("output_tokens")),
        # The cache holds the template too, so it may be no part of the billed input.
        cache_read_tokens=cached if (cached or 0) <= (given or 0) else None,
    )


def read_converse_usage(usage: Any, reply: Any = None) -> Usage:
    """Bedrock's own `inputTokens` leaves out what was read from the cache or written to it."""
    usage, reply = mapping(usage), mapping(reply)
    read, written = count(usage.get("cacheReadInputTokens")), count(usage.get("cacheWriteInputTokens"))
    lasting = (each.get("inputTokens") for each in objects(usage.get("cacheDetails")) if each.get("ttl") == "1h")
    return Usage(
        input_tokens=known_sum(count(usage.get("inputTokens")), read, written),
        output_tokens=count(usage.get("outputTokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
        billing=billing(
            service_tier=mapping(reply.get("serviceTier")).get("type"),
            speed=mapping(reply.get("performanceConfig")).get("latency"),
            cache_write_1h_tokens=known_sum(*map(count, lasting)),
        ),
    )


def _first(*values: Any) -> int | None:
    return next((number for number in map(count, values) if number is not None), None)


def _media(given: dict[str, Any], made: dict[str, Any]) -> dict[str, Any]:
    sides = {"input": given, "output": made}
    return {f"{side}_{kind}_tokens": sides[side].get(f"{kind}_tokens") for side, kind in product(sides, _MEDIA)}


def billing(
    known: Billing | None = None,
    /,
    *,
    iterations: Any = None,
    service_tier: Any = None,
    speed: Any = None,
    **counts: Any,
) -> Billing | None:
    """`known` with those of the raw values that are usable and not the default. None if nothing applies."""
    fields: dict[str, Any] = {name: number for name, value in counts.items() if (number := count(value))}
    for name, value in (("service_tier", service_tier), ("speed", speed)):
        if text(value) not in _STANDARD_TIERS:
            fields[name] = value
    if iterations:
        fields["iterations"] = iterations
    return replace(known or Billing(), **fields) if fields else known


def inclusive(usage: Usage, total: int | None, model: str | None) -> Usage:
    """The usage with the cache in its input and the reasoning in its output, where its source counts them apart.

    The source's `total` shows which it does. Without one, so does a part that is larger than its whole.
    """
    given, made = usage.input_tokens, usage.output_tokens
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    reasoning = usage.reasoning_tokens or 0
    rest = None if total is None or given is None or made is None else total - given - made
    # Some gateways only estimate the reasoning, and overshoot the output by a little.
    reasoning_must_add = made is not None and reasoning > made * (2 if rest == 0 else 1)
    cache_must_add = given is not None and read + written > given
    cache, thought = (read + written) * cache_must_add, reasoning * reasoning_must_add
    if rest and rest > 0:
        sums = product((0, read + written, written, read), (reasoning, 0))
        if fitting := next((parts for parts in sums if sum(parts) == rest), None):
            cache, thought = fitting[0] or cache, fitting[1] or thought
        elif not reasoning and "gemini" in (model or ""):
            # Gemini's OpenAI-compatible endpoint has its thoughts in the total only.
            usage, thought = replace(usage, reasoning_tokens=rest), rest
    if cache:
        usage = replace(usage, input_tokens=known_sum(given, cache))
    return replace(usage, output_tokens=known_sum(made, thought)) if thought else usage


def usage_of(turn: Turn) -> Usage:
    return Usage(
        input_tokens=turn.input_tokens,
        output_tokens=turn.output_tokens,
        cache_read_tokens=turn.cache_read_tokens,
        cache_write_tokens=turn.cache_write_tokens,
        reasoning_tokens=turn.reasoning_tokens,
        billing=turn.billing or None,
    )


def cost_of(usage: Usage, model: str | None, provider: str | None, at: datetime | None = None) -> float | None:
    """In US dollars. None if any part of it is unknown."""
    bill = usage.billing
    if bill and bill.private_host:
        return None
    fields = asdict(bill) if bill else {}
    context = {name: fields[name] for name in ("service_tier", "speed") if fields.get(name)}
    units = {name: value for name, value in fields.items() if type(value) is int and name != "cache_write_1h_tokens"}
    units["output_reasoning_tokens"] = min(usage.reasoning_tokens or 0, usage.output_tokens or 0)
    # Each iteration has its own model, and its own prompt, whose length may select the rates.
    parts = (bill and bill.iterations) or [_as_message(usage)]
    costs = []
    for part in parts:
        if not part.billed:
            continue
        own = {name: number for name in _ITERATION_UNITS if (number := getattr(part, name))}
        # The call's further counts are billed once, with its last part.
        own |= units if part is parts[-1] else {}
        by_a_tool = part.type in _BY_A_TOOL
        cost = cost_usd(
            part.model if by_a_tool else part.model or model,
            part.input_tokens,
            part.output_tokens,
            cache_read_tokens=part.cache_read_tokens,
            cache_write_tokens=part.cache_write_tokens,
            units=own,
            context=None if by_a_tool else context,
            provider=provider,
            at=at,
        )
        if cost is None:
            return None
        costs.append(cost)
    return math.fsum(costs)
