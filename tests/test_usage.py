"""Tokens and cost, from a provider's reply or a producer's span to the stored cost, and through an export."""

import anthropic
import pytest
from google import genai

import otel_traj
from otel_traj.document import read_data
from otel_traj.formats.exporters import atif, otlp
from otel_traj.pipeline import convert_spans
from otel_traj.store.records.calls import RunCalls
from support import llm_anthropic, llm_gemini, llm_openai, llm_responses
from support.interchange import reread, trajectory_of
from support.llm import json_answer, named_sse_answer, sse_answer
from support.spans import Tracing, assistant, user

HI = [{"role": "user", "content": "Hi"}]
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def figures(trajectory):
    data = read_data(trajectory.data)
    return data.metadata.input_tokens, data.metadata.output_tokens, RunCalls.of(data).cost_usd


@pytest.fixture
def check(captured, tmp_path):
    def check(*expected):
        (trajectory,) = convert_spans(captured.spans)
        assert figures(trajectory) == pytest.approx(expected)
        for exported in (trajectory, atif.write(trajectory), otlp.write(trajectory)):
            assert figures(reread(tmp_path, exported)) == pytest.approx(expected)

    return check


def step(kind, given, made, model=None):
    return {"type": kind, "input_tokens": given, "output_tokens": made, "model": model}


def declined(category):
    return [{"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}, "trigger": {"category": category}}]


ANSWER = step("message", 1000, 100)
FALLBACK = [step("message", 2000, 0, "claude-opus-5"), step("fallback_message", 1000, 100, "claude-opus-5-5")]
AN_HOUR = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}


# In dollars a million: Opus 5.5 is 4 in and 20 out, double when fast, and 8 for an hour's cache. Opus 5 is 5 and 25.
@streamed_or_not
@pytest.mark.parametrize(
    ("usage", "content", "expected"),
    [
        ({"iterations": [ANSWER], "service_tier": "standard"}, [], (1000, 100, 0.006)),
        (AN_HOUR, [], (11_000, 100, 0.086)),
        (AN_HOUR | {"iterations": [ANSWER | {"cache_creation_input_tokens": 10_000}]}, [], (11_000, 100, 0.086)),
        ({"speed": "fast"}, [], (1000, 100, 0.012)),
        ({"server_tool_use": {"web_search_requests": 2}}, [], (1000, 100, 0.026)),
        ({"iterations": [step("compaction", 60_000, 500), ANSWER]}, [], (61_000, 600, 0.256)),
        ({"iterations": [step("compaction", 60_000, 500)]}, [], (61_000, 600, 0.256)),
        ({"iterations": [ANSWER, step("advisor_message", 2000, 200, "claude-opus-5")]}, [], (3000, 300, 0.021)),
        ({"iterations": [ANSWER, step("advisor_message", 2000, 200, "unlisted")]}, [], (3000, 300, None)),
        ({"iterations": FALLBACK}, declined("cyber"), (3000, 100, 0.006)),
        ({"iterations": FALLBACK}, declined("bio"), (3000, 100, 0.016)),
    ],
)
def test_anthropic(llm, check, stream, usage, content, expected):
    usage = {"input_tokens": 1000, "output_tokens": 100} | usage
    body = llm_anthropic.message(*content, llm_anthropic.text("Hello."), model="claude-opus-5-5", usage=usage)
    events = llm_anthropic.events(body)
    events[-2]["usage"]["iterations"] = events[0]["message"]["usage"].pop("iterations", None)
    llm.script(named_sse_answer(events) if stream else json_answer(body))
    with anthropic.Anthropic(base_url=llm.url, api_key="k") as client, otel_traj.run():
        list(client.beta.messages.create(model="m", max_tokens=9, messages=HI, stream=stream))
    check(*expected)


def thought(tokens):
    return {"completion_tokens_details": {"reasoning_tokens": tokens}}


@streamed_or_not
@pytest.mark.parametrize(
    ("model", "tier", "usage", "expected"),
    [
        ("grok-4", None, thought(50) | {"total_tokens": 1150}, (1000, 150, 0.00525)),
        ("grok-4", None, thought(50) | {"total_tokens": 1100}, (1000, 100, 0.0045)),
        ("grok-4", None, thought(400), (1000, 500, 0.0105)),
        ("grok-4", None, thought(104) | {"total_tokens": 1100}, (1000, 100, 0.0045)),
        ("gemini-2.5-flash", None, {"total_tokens": 2000}, (1000, 1000, 0.0028)),
        ("gpt-5.5", "default", {}, (1000, 100, 0.008)),
        ("gpt-5.5", "flex", {}, (1000, 100, 0.004)),
        ("gpt-5.5", "priority", {}, (1000, 100, 0.02)),
        ("gpt-audio", None, {"completion_tokens_details": {"audio_tokens": 100}}, (1000, 100, 0.0089)),
        ("gpt-oss-120b", None, {}, (1000, 100, None)),
    ],
)
def test_chat_completions(llm, check, openai_client, stream, model, tier, usage, expected):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | usage
    body = llm_openai.completion("Hello.", usage=usage) | {"model": model, "service_tier": tier}
    chunks = [chunk | {"service_tier": tier} for chunk in llm_openai.chunks(body)[:-1]]
    llm.script(sse_answer(chunks) if stream else json_answer(body))
    with otel_traj.run():
        list(openai_client.chat.completions.create(model="m", messages=HI, stream=stream))
    check(*expected)


@streamed_or_not
def test_responses_with_a_tier_and_a_search(llm, check, openai_client, stream):
    searches = [{"type": "web_search_call", "id": kind, "action": {"type": kind}} for kind in ("search", "open_page")]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    output = *searches, llm_responses.message("Hello.")
    body = llm_responses.response(*output, model="gpt-5.5", service_tier="priority", usage=usage)
    llm.script(named_sse_answer(llm_responses.events(body)) if stream else json_answer(body))
    with otel_traj.run():
        list(openai_client.responses.create(model="m", input="Hi", stream=stream))
    check(1000, 100, 0.03)


DRAWN = {"input_tokens": 300, "input_tokens_details": {"image_tokens": 100, "text_tokens": 200}, "output_tokens": 4000}


# gpt-image-2 is 5 for text, 8 for images in and 30 for images out.
@pytest.mark.parametrize(
    ("model", "tool_usage", "expected"),
    [
        ("gpt-image-2", {"image_gen": DRAWN, "web_search": {"num_requests": 0}}, (1300, 4100, 0.1298)),
        ("gpt-image-2", {"image_gen": DRAWN, "web_search": {"num_requests": 2}}, (1300, 4100, 0.1498)),
        (None, {"image_gen": DRAWN}, (1300, 4100, None)),
        ("gpt-image-2", None, (1000, 100, None)),
    ],
)
def test_responses_with_the_image_tool(llm, check, openai_client, model, tool_usage, expected):
    output = {"type": "image_generation_call", "id": "ig", "status": "completed", "result": "aGk="}
    body = llm_responses.response(output, model="gpt-5.5", usage={"input_tokens": 1000, "output_tokens": 100})
    llm.script(json_answer(body | {"tools": [{"type": "image_generation", "model": model}], "tool_usage": tool_usage}))
    with otel_traj.run():
        openai_client.responses.create(model="m", input="Draw.")
    check(*expected)


def of(**tokens):
    return [{"modality": modality, "tokenCount": count} for modality, count in tokens.items()]


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ("gemini-3.1-flash-image-preview", {"candidatesTokensDetails": of(IMAGE=100)}, 0.0065),
        ("gemini-2.5-flash", {"trafficType": "ON_DEMAND"}, 0.00055),
        # 0.50 for text, 0.05 for cached text and 1 for audio.
        (
            "gemini-3-flash-preview",
            {"promptTokensDetails": of(TEXT=600, AUDIO=400), "cachedContentTokenCount": 500},
            0.000775,
        ),
        ("gemini-2.5-flash", {"trafficType": "PROVISIONED_THROUGHPUT"}, None),
    ],
)
def test_gemini(llm, check, model, usage, cost):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100} | usage
    llm.script(json_answer(llm_gemini.response({"text": "Hello."}) | {"modelVersion": model, "usageMetadata": usage}))
    with genai.Client(api_key="k", vertexai=False, http_options={"base_url": llm.url}) as client, otel_traj.run():
        client.models.generate_content(model=model, contents="Hi")
    check(1000, 100, cost)


def span_of(model, **attributes):
    tracing = Tracing()
    tracing.now += 86_400 * 60 * 10**9  # Service tiers are listed from October 2026.
    tracing.chat([user("Hi")], assistant("Hello."), tokens=(1000, 100), **{"gen_ai.response.model": model} | attributes)
    return trajectory_of(tracing)


@pytest.mark.parametrize(
    ("read", "written", "reasoning", "total", "expected"),
    [
        (500, 100, 50, 1100, (1000, 100)),
        (500, 100, 50, None, (1000, 100)),
        (500, 100, 50, 1700, (1600, 100)),
        (500, 100, 50, 1750, (1600, 150)),
        (500, 200, 50, 1300, (1200, 100)),
        (500, 100, 50, 1150, (1000, 150)),
        (8000, 500, 400, None, (9500, 500)),
        (8000, 500, 400, 1100, (9500, 500)),
        (None, None, None, 5000, (1000, 100)),
    ],
)
def test_what_a_span_counts_apart_is_added_once(tmp_path, read, written, reasoning, total, expected):
    names = ("cache_read.input_tokens", "cache_write.input_tokens", "reasoning.output_tokens", "total_tokens")
    counts = {f"gen_ai.usage.{name}": n for name, n in zip(names, (read, written, reasoning, total), strict=True)}
    trajectory = span_of("m", **counts)
    assert figures(trajectory)[:2] == figures(reread(tmp_path, otlp.write(trajectory)))[:2] == expected


@pytest.mark.parametrize(
    ("model", "provider", "more", "cost"),
    [
        ("openai/gpt-oss-120b", "openai", {"server.address": "api.groq.com"}, 0.00021),
        ("openai/gpt-oss-120b", "openai", {"gen_ai.openai.api_base": "https://api.groq.com/openai/v1/"}, 0.00021),
        ("openai/gpt-oss-120b", "openai", {"server.address": "llm.example.com"}, None),
        ("openai/gpt-oss-120b", "groq", {}, 0.00021),
        *(
            ("openai/gpt-oss-120b", "groq", {"server.address": host}, None)
            for host in ("localhost:8000", "::1", "10.0.0.7", "vllm", "llm.default.svc.cluster.local")
        ),
        ("gpt-5.5", "openai", {"server.address": "10.0.0.7"}, 0.008),
        ("gpt-5.5", "openai", {"openai.response.service_tier": "flex"}, 0.004),
        ("gpt-audio", "openai", {"gen_ai.usage.audio.output_tokens": 100}, 0.0089),
        ("gpt-5.5", "openai", {"server.address": "http://[", "otel_traj.usage.billing": '{"speed": 1}'}, 0.008),
    ],
)
def test_a_spans_price(tmp_path, model, provider, more, cost):
    trajectory = span_of(model, **{"gen_ai.provider.name": provider}, **more)
    assert figures(trajectory)[2] == pytest.approx(cost)
    assert figures(reread(tmp_path, otlp.write(trajectory))) == figures(trajectory)
