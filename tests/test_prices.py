import random
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from otel_traj.prices import cost_usd
from otel_traj.providers.hosts import provider_at


def test_tokens_are_priced_by_kind():
    # gpt-4o, in dollars a million: 2.50 in, 1.25 cached, 10 out.
    assert cost_usd("gpt-4o", 1000, 100) == pytest.approx(0.0035)
    assert cost_usd("gpt-4o-2024-08-06", 1000, 100, cache_read_tokens=400, provider="openai") == pytest.approx(0.003)
    assert cost_usd("openai/gpt-4o", 1000, 100, provider="a-gateway") == pytest.approx(0.0035)


def test_a_call_is_priced_at_its_own_date():
    # o3 fell from 10 to 2 dollars a million in June 2025.
    assert [cost_usd("o3", 10**5, 0, at=datetime(2025, month, 1, tzinfo=UTC)) for month in (5, 7)] == [1, 0.2]


@pytest.mark.parametrize(
    ("model", "tokens", "more"),
    [
        ("my-own-model", (10, 10), {}),
        (None, (10, 10), {}),
        ("gpt-4o", (None, 10), {}),
        ("gpt-4o", (10, None), {}),
        ("gpt-4o", (-1, 10), {}),
        ("gpt-4o", (10**400, 10), {}),
        ("gpt-4o", (10, 10), {"cache_read_tokens": 11}),
        ("mistral-nemo", (10, 10), {"provider": "ollama"}),
        ("deepseek-r1:8b", (10, 10), {"provider": "openai"}),
        ("deepseek-r1", (10, 10), {"provider": "openai"}),
        ("openai/gpt-oss-120b", (10, 10), {"provider": "openai"}),
        ("kimi-k2.5", (10, 10), {"provider": "anthropic"}),
        ("gpt-4o", (10, 10), {"provider": "hosted_vllm"}),
        ("gpt-4o", (10, 10), {"context": {"service_tier": "scale"}}),
        ("gpt-5", (10, 10), {"provider": "azure", "context": {"service_tier": "flex"}}),
        ("gpt-3.5-turbo", (10, 10), {"units": {"web_searches": 1}}),
        ("gpt-4o", (10, 10), {"cache_write_tokens": 5, "units": {"cache_write_1h_tokens": 5}}),
        ("whisper-large-v3", (10, 10), {"provider": "groq"}),
    ],
)
def test_unknown_is_none(model, tokens, more):
    assert cost_usd(model, *tokens, **more) is None


@pytest.mark.parametrize(
    ("model", "provider", "cost"),
    [
        ("projects/p/locations/europe-west1/publishers/google/models/gemini-2.5-flash", "gcp.vertex_ai", 0.03),
        ("models/gemini-2.5-flash", "gcp.gen_ai", 0.03),
        ("vertex_ai/gemini-2.5-flash", "litellm", 0.03),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6", "aws.bedrock", 0.33),
        ("us.anthropic.claude-sonnet-4-6", "anthropic", 0.33),
        ("claude-sonnet-4-6", "azure.ai.inference", 0.3),
        ("anthropic/claude-sonnet-4-6", "openai", 0.3),
        ("ft:gpt-4o-mini-2024-07-18:acme::abc", "openai", 0.03),
        ("groq/openai/gpt-oss-120b", None, 0.015),
    ],
)
def test_a_model_is_found_under_its_other_names(model, provider, cost):
    assert cost_usd(model, 10**5, 0, provider=provider, at=datetime(2026, 3, 20, tzinfo=UTC)) == pytest.approx(cost)


@pytest.mark.parametrize(
    "host",
    [
        "api.anthropic.com",
        "api.cerebras.ai",
        "api.fireworks.ai",
        "api.moonshot.ai",
        "api.together.xyz",
        "api.x.ai",
        "bedrock-runtime.us-east-1.amazonaws.com",
        "generativelanguage.googleapis.com",
        "shop.openai.azure.com",
        "us-east5-aiplatform.googleapis.com",
    ],
)
def test_a_host_has_the_prices_that_the_library_gives_its_address(host):
    seller = get_snapshot().find_provider(None, None, f"https://{host}")
    names = (name for model in seller.models for name in (model.id, f"accounts/fireworks/models/{model.id}"))
    model = next(name for name in names if seller.find_model(name))
    theirs = calc_price(Usage(input_tokens=1000, output_tokens=50), model, provider_id=seller.id).total_price
    assert cost_usd(model, 1000, 50, provider=provider_at(host)) == float(theirs) > 0


@pytest.mark.parametrize("host", ["ec2-1.compute.amazonaws.com", "vm.cloudapp.azure.com", "max.ai", "x.ai.example"])
def test_a_similar_host_names_no_provider(host):
    assert provider_at(host) is None


def test_the_price_list_loads_only_when_it_is_needed():
    code = "import sys, otel_traj.prices; assert 'genai_prices' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_sellers_rates_give_what_the_librarys_calculator_does():
    rng, compared = random.Random(1), 0
    for seller in get_snapshot().providers:
        for model in rng.sample(seller.models, min(8, len(seller.models))):
            at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(60_000_000))
            context = rng.choice([{}, *(variant.when for variant in model.price_variants or ())])
            given, made = rng.choice([900, 200_000, 200_001, 300_000]), rng.randrange(50, 5000)
            units = {"cache_read_tokens": 300, "cache_write_tokens": rng.choice([0, 200])}
            cost = cost_usd(model.id, given, made, **units, context=context, provider=seller.id, at=at)
            if cost is not None and seller.id not in ("openai", "anthropic") and seller.find_model(model.id) is model:
                usage = Usage(input_tokens=given, output_tokens=made, **units)
                theirs = model.calc_price(usage, seller, genai_request_timestamp=at, price_context=context)
                assert cost == float(theirs.total_price), model.id
                compared += 1
    assert compared > 100


def test_listed_rates_change_only_at_whole_minutes():
    models = [model for seller in get_snapshot().providers for model in seller.models]
    dated = [each for model in models if isinstance(model.prices, list) for each in model.prices]
    dated += [variant for model in models for variant in model.price_variants or ()]
    times = [at for each in dated if each.constraint for at in vars(each.constraint).values() if isinstance(at, time)]
    assert times
    assert not any(at.second or at.microsecond for at in times)
    # DeepSeek's rates change at 16:30 sharp.
    moments = [datetime(2025, 6, 1, 16, *rest, tzinfo=UTC) for rest in ((29, 59), (30, 0), (30, 59))]
    before, sharp, after = (cost_usd("deepseek-chat", 10**6, 0, at=at) for at in moments)
    assert before != sharp == after
