import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from otel_traj.prices import cost_usd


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
        ("whisper-large-v3", (10, 10), {"provider": "groq"}),
    ],
)
def test_unknown_is_none(model, tokens, more):
    assert cost_usd(model, *tokens, **more) is None


def test_the_arithmetic_agrees_with_the_library_on_every_listed_model():
    now, compared = datetime.now(UTC), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            for input_tokens in (1000, 300_000):
                cached = {"cache_read_tokens": 300, "cache_write_tokens": 200}
                ours = cost_usd(model.id, input_tokens, 50, **cached, provider=provider.id, at=now)
                if ours is not None and provider.find_model(model.id.lower()):
                    usage = Usage(input_tokens=input_tokens, output_tokens=50, **cached)
                    theirs = get_snapshot().calc(usage, model.id, provider.id, None, now).total_price
                    assert ours == pytest.approx(float(theirs)), (provider.id, model.id)
                    compared += 1
    assert compared > 1000


def test_the_price_list_loads_only_when_it_is_needed():
    code = "import sys, otel_traj.prices; assert 'genai_prices' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
