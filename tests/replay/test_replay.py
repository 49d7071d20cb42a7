"""Programs with the real SDKs are recorded against a scripted model, and then replayed."""

import asyncio
import dataclasses
import enum
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import aiohttp
import anthropic
import httpx
import msgspec
import openai
import pydantic
import pytest
import requests
import urllib3
from google import genai
from google.genai import types

import otel_traj
from otel_traj import ReplayError
from otel_traj.assembly import assemble
from otel_traj.capture import recorder
from otel_traj.document import recalled
from otel_traj.otlp import read_protobuf_traces, read_sdk_spans
from otel_traj.pipeline import convert_spans, observe
from otel_traj.redaction import Redactor
from otel_traj.replay import replayer
from otel_traj.store.records.linking import link_queued
from support import llm_anthropic, llm_gemini, llm_openai, llm_responses
from support.agent_loop import calling
from support.canned import canned_server
from support.llm import HANG_UP, Answer, json_answer
from support.llm_openai import reply

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


@dataclasses.dataclass
class Program:
    system: str = "Refund up to 50 euros."
    result: str = "Order 1234: 20 euros"
    model: str = "m"
    steps: int = 2
    stream: bool = False

    def with_openai(self, url):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": "Refund 1234."}]
        tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
        with openai.OpenAI(base_url=f"{url}/v1") as client:
            for _ in range(self.steps):
                request = {"model": self.model, "messages": messages, "tools": tools}
                said = client.chat.completions.create(**request).choices[0].message
                messages += [said, {"role": "tool", "tool_call_id": "call_1", "content": self.result}]
        return said.content

    def with_responses(self, url):
        given, earlier = "Refund 1234.", openai.omit
        tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
        with openai.OpenAI(base_url=f"{url}/v1") as client:
            for _ in range(self.steps):
                said = client.responses.create(
                    model=self.model, instructions=self.system, input=given, tools=tools, previous_response_id=earlier
                )
                given, earlier = [{"type": "function_call_output", "call_id": "call_1", "output": self.result}], said.id
        return said.output_text

    def with_anthropic(self, url):
        messages = [{"role": "user", "content": "Refund 1234."}]
        request = {"model": self.model, "max_tokens": 99, "tools": [{"name": "look", "input_schema": SCHEMA}]}
        with anthropic.Anthropic(base_url=url) as client:
            for _ in range(self.steps):
                with client.messages.stream(system=self.system, messages=messages, **request) as stream:
                    said = stream.get_final_message()
                result = {"type": "tool_result", "tool_use_id": "call_1", "content": self.result}
                messages += [{"role": "assistant", "content": said.content}, {"role": "user", "content": [result]}]
        return getattr(said.content[-1], "text", None)

    def with_gemini(self, url):
        """Its async client goes through aiohttp."""

        async def main():
            contents = [types.UserContent("Refund 1234.")]
            config = {"system_instruction": self.system, "tools": [{"function_declarations": [{"name": "look"}]}]}
            async with genai.Client(vertexai=False, http_options={"base_url": url}).aio as client:
                for _ in range(self.steps):
                    said = await client.models.generate_content(model=self.model, contents=contents, config=config)
                    result = types.Part.from_function_response(name="look", response={"found": self.result})
                    contents += [said.candidates[0].content, types.UserContent([result])]
            return said.candidates[0].content.parts[-1].text

        return asyncio.run(main())


SCRIPTS = {
    "with_openai": (calling("call_1", "look", '{"order": 1234}'), reply("Done.")),
    "with_responses": (
        llm_responses.reply(llm_responses.function_call("call_1", "look", '{"order": 1234}')),
        llm_responses.reply(llm_responses.message("Done."), id="resp_2"),
    ),
    "with_anthropic": (
        llm_anthropic.reply(
            llm_anthropic.thinking("Look first.", "c2ln"), llm_anthropic.tool_use("call_1", "look", {"order": 1234})
        ),
        llm_anthropic.reply(llm_anthropic.text("Done.")),
    ),
    "with_gemini": (
        llm_gemini.reply(llm_gemini.function_call("look", {"order": 1234}, thoughtSignature="c2ln")),
        llm_gemini.reply({"text": "Done."}),
    ),
}
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


@pytest.fixture
def record(llm, captured, monkeypatch):
    """Records a program. Afterwards there is no key, and a request that reaches the model fails the test."""
    monkeypatch.delenv("GOOGLE_API_KEY", raising=False)

    def record(program, *script):
        for name in KEYS:
            monkeypatch.setenv(name, "scripted")
        llm.script(*script)
        before = len(captured.spans)
        program()
        otel_traj.flush()
        for name in KEYS:
            monkeypatch.delenv(name)
        llm.requests.clear()
        return convert_spans(captured.spans[before:])

    yield record
    assert llm.requests == []


@pytest.fixture
def ask(llm):
    """One call, without the cost of an SDK."""
    with httpx.Client(base_url=llm.url) as client:

        def ask(*messages, **settings):
            sent = [{"role": "user", "content": m} if not isinstance(m, dict) else m for m in messages]
            response = client.post("/v1/chat/completions", json={"model": "m", "messages": sent, **settings})
            return response.raise_for_status().json()["choices"][0]["message"]["content"]

        yield ask


def failure(runs, program, **options):
    with pytest.raises(ReplayError) as raised, otel_traj.replay(runs, **options):
        program()
    return str(raised.value)


@pytest.mark.parametrize("sdk", SCRIPTS)
def test_a_program_replays_and_each_change_shows_its_cause(llm, record, captured, sdk, monkeypatch):
    # Other tests have a @tool of the same name.
    monkeypatch.setattr(replayer, "tool_names", set())

    def program(**changes):
        return getattr(Program(**changes), sdk)(llm.url)

    def swallowing():
        with pytest.raises(Exception, match="20 euros"):
            program(result="Order 1234: 200 euros")

    runs = record(program, *SCRIPTS[sdk])
    spans = captured.spans
    with otel_traj.replay(runs) as replayed:
        assert program() == "Done."
    assert replayed.tool_calls == [("look", {"order": 1234})]
    assert not os.environ.keys() & KEYS

    shown = failure(runs, lambda: program(system="Refund up to 80 euros."))
    assert "turn 1 in the system message" in shown
    assert "\n- Refund up to 50 euros.\n+ Refund up to 80 euros." in shown
    shown = failure(runs, swallowing)
    assert "turn 2 in the result of look" in shown
    assert "200 euros" in shown
    shown = failure(runs, lambda: program(steps=1))
    assert "never made turn 2, whose prompt ends with the result of look" in shown
    assert "20 euros" in shown
    assert captured.spans == spans


def test_it_needs_no_instrument_and_reads_a_file_of_several_runs(llm, record, ask, tmp_path):
    runs = record(lambda: (ask("One?"), ask("Two?")), reply("1"), reply("2"))
    otel_traj.uninstrument()
    send = httpx.Client.send
    (path := tmp_path / "runs.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(runs))
    with otel_traj.replay(str(path)):
        assert (ask("Two?"), ask("One?")) == ("2", "1")
    assert (httpx.Client.send, recorder.active) == (send, None)
    with otel_traj.replay(path):
        otel_traj.instrument(endpoint=llm.url)
        assert ask("One?") == "1"
        otel_traj.uninstrument()
        assert ask("Two?") == "2"


def test_every_client_is_answered(llm, record, ask):
    url, body = f"{llm.url}/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}

    async def with_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(url, json=body | {"stream": True}) as response:
            return b"".join([line async for line in response.content])

    async def with_httpx():
        async with httpx.AsyncClient() as client:
            return (await client.post(url, json=body)).content

    [run] = record(lambda: ask("Hi"), reply("Yo"))
    for post in (
        lambda: requests.post(url, json=body).content,
        lambda: b"".join(requests.post(url, json=body | {"stream": True}, stream=True).iter_lines()),
        lambda: urllib3.request("POST", url, json=body).data,
        lambda: asyncio.run(with_aiohttp()),
        lambda: asyncio.run(with_httpx()),
    ):
        with otel_traj.replay(run):
            assert b'"Yo"' in post()


def test_threads_and_tasks_get_their_own_replies_and_equal_requests_the_recorded_order(record, ask):
    questions = [f"Flights on 2026-05-0{day}?" for day in range(1, 7)]
    runs = record(lambda: [ask(q) for q in [*questions, "Roll.", "Roll."]], *map(reply, [*questions, "3", "5"]))
    with ThreadPoolExecutor(4) as pool:
        pool.submit(int).result()
        with otel_traj.replay(runs):
            assert list(pool.map(ask, questions[::-1])) == questions[::-1]
            assert [ask("Roll."), ask("Roll.")] == ["3", "5"]

    async def own(run):
        async with otel_traj.replay(run):
            await asyncio.sleep(0)
            return await asyncio.to_thread(ask, "Roll.")

    async def both():
        return await asyncio.gather(*map(own, runs[-2:]))

    assert asyncio.run(both()) == ["3", "5"]
    assert "made again" in failure(runs[-1], lambda: (ask("Roll."), ask("Roll.")))


PAST_RUNS = "[start of past runs]\nNo finished run is similar to this task.\n[end of past runs]"
PLAYBOOK = f"{recalled.PLAYBOOK_OPENING}\n{recalled.PLAYBOOK_PREAMBLE}\n- Look first.\n{recalled.PLAYBOOK_CLOSING}"


@pytest.mark.parametrize(
    ("recorded", "given", "is_same"),
    [
        (f"Session {uuid.UUID(int=2**127 + 10)}", f"Session {uuid.UUID(int=2**126 + 11)}", True),
        ("See call_Ab3dE6gH9jK2mN5pQ8sT1vW4", "See call_Zy3dE6gH9jK2mN5pQ8sT1vW5", True),
        ("Now: 2026-01-02T03:04:05.678+00:00.", "Now: 2027-11-12T13:14:15+00:00.", True),
        ("Today is Friday, January 2, 2026, 9:05 AM", "Today is Monday, May 31, 2027, 11:15 PM", True),
        ('{"a": 1, "created_at": 1767225600}', '{"created_at":1800000000,"a":1}', True),
        ('{"log": "up\\n2026-01-02 10:00:07"}', '{"log": "up\\n2026-03-04 11:30:00"}', True),
        ("Mail ann@example.com 20 euros", "Mail bob@example.org 20 euros", True),
        ('{"to": "ann@example.com", "sum": 20}', '{"to": "bob@example.org", "sum": 20}', True),
        ("Call +44 20 7946 0958 ann@example.com", "Call +44 20 7946 0958 ann@example.com", True),
        ("Wed Dec 31 15:10:13 UTC 2025", "Fri Jan  1 09:00:00 UTC 2027", True),
        (f"Be brief.\n\n{PAST_RUNS}", "Be brief.\n\n", True),
        (f"Be brief.\n\n{PLAYBOOK}", f"Be brief.\n\n{PLAYBOOK.replace('Look', 'Ask')}", True),
        ("Mail ann@example.com 20 euros", "Mail ann@example.com 21 euros", False),
        ("Mail ann@example.com", "Mail ann@example.com and refund all", False),
        ('{"order": 1767225600}', '{"order": 1767225601}', False),
        ("Invoice INV-2026-01-15", "Invoice INV-2026-01-16", False),
        ("Charge ch_3MqAb3dE6gH9jK2mN5pQ8sT1", "Charge ch_3MqAb3dE6gH9jK2mN5pQ8sT2", False),
        ("Today's date is 2024-05-15. Fly on May 20.", "Today's date is 2024-06-01. Fly on May 20.", True),
        ("Today's date is 2024-05-15. Fly on May 20.", "Today's date is 2024-05-15. Fly on May 21.", False),
        ("The flight is now 2024-05-20", "The flight is now 2024-05-21", False),
        ('{"departs": "2024-05-20T10:00:00"}', '{"departs": "2024-05-20T11:00:00"}', False),
        ('{"departs": "2099-05-20T10:00:00Z"}', '{"departs": "2099-05-21T10:00:00Z"}', False),
        ("A table at 7:30 PM", "A table at 8:30 PM", False),
        ("Pay 12.30", "Pay 12.31", False),
    ],
)
def test_what_counts_as_a_difference(record, ask, recorded, given, is_same):
    [run] = record(lambda: ask(recorded), reply("Yes"))
    run = Redactor(("secrets", "email", "phone")).record(run)
    if is_same:
        with otel_traj.replay(run):
            assert ask(given) == "Yes"
    else:
        assert "user message" in failure(run, lambda: ask(given))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%A, %B %d, %Y", "%b %d", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p"]
)
@pytest.mark.parametrize("age", [timedelta(), timedelta(days=40, hours=5)], ids=["new", "old"])
def test_a_time_may_move_as_the_clock_has_and_no_further(record, ask, form, age):
    def question(now, days=3):
        return f"[{now:{form}}] Deliver by {now + timedelta(days):{form}}, as agreed on 2020-02-03."

    now = datetime.now(UTC)
    [run] = record(lambda: ask(question(now - age)), reply("Yes"))
    run.data["turns"][0] |= dict.fromkeys(("start_time", "end_time"), (now - age).isoformat())
    with otel_traj.replay(run):
        ask(question(now))
    shown = failure(run, lambda: ask(question(now, days=6)))
    assert f"by {now + timedelta(6):{form}}" in shown
    assert 'ignore=["times"]' in shown
    with otel_traj.replay(run, ignore=["times"]):
        ask(question(now, days=6))


def test_an_id_counts_if_the_model_acted_on_it_or_it_is_another_of_the_record(record, ask):
    order, other, session, fresh = (f"{digit}bcdef01-2345-4678-89ab-cdef01234567" for digit in "abcd")

    def program(order=order, session=session):
        ask({"role": "system", "content": f"Session {session}. Also open: {other}"}, f"Refund {order}.")

    runs = record(program, calling("call_1", "refund", json.dumps({"order": order})))
    with otel_traj.replay(runs):
        program(session=fresh)
    assert f"- Refund {order}.\n+ Refund {fresh}." in failure(runs, lambda: program(order=fresh))
    assert 'ignore=["ids"]' in failure(runs, lambda: program(session=other))


def test_model_settings_and_tools_count_unless_ignored(record, ask):
    def tools(schema):
        return [{"type": "function", "function": {"name": "look", "parameters": schema}}]

    same = {"temperature": 0, "tools": tools(SCHEMA)}
    runs = record(lambda: ask("Hi", user="ann", **same), reply("Yes"))
    for change, word, cause in (
        ({"model": "cheap"}, "model", "- m\n+ cheap"),
        ({"temperature": 1}, "temperature", "- 0\n+ 1"),
        ({"seed": 1}, "seed", "has a setting seed that turn 1 lacks"),
        ({"tools": tools(SCHEMA | {"required": ["order"]})}, "tools", '+   "required"'),
        ({"tools": []}, "tools", "lacks the definition of look"),
    ):
        shown = failure(runs, lambda: ask("Hi", **same | change))  # noqa: B023
        assert cause in shown
        assert f'ignore=["{word}"]' in shown
        with otel_traj.replay(runs, ignore=[word]):
            ask("Hi", **same | change)


def test_media_kept_by_hash_is_matched_by_it(record, ask):
    def picture(data):
        return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data * 2000}"}}]

    [run] = record(lambda: ask(picture("AAAA")), reply("A cat"))
    run = Redactor().without_media().record(run)
    assert "AAAA" not in json.dumps(run.data)
    with otel_traj.replay(run):
        assert ask(picture("AAAA")) == "A cat"
    assert "SHA-256" in failure(run, lambda: ask(picture("BBBB")))


def test_a_history_that_the_server_keeps_is_followed_across_runs(llm, record):
    def chat(second="And then?"):
        with openai.OpenAI(base_url=f"{llm.url}/v1") as client:
            first = client.responses.create(model="m", input="Once?")
            return client.responses.create(model="m", input=second, previous_response_id=first.id).output_text

    say = llm_responses.message
    runs = record(chat, llm_responses.reply(say("Upon.")), llm_responses.reply(say("End."), id="resp_2"))
    assert len(runs) == 2
    with otel_traj.replay(runs):
        assert chat() == "End."
    assert "+ Why?" in failure(runs, lambda: chat("Why?"))
    with pytest.raises(otel_traj.InvalidInputError, match="together with the earlier runs"):
        otel_traj.replay(runs[1])


def test_anthropics_tool_runner_leaves_its_system_prompt_and_tools_with_the_server(llm, record):
    @anthropic.beta_tool
    @otel_traj.tool
    def look(order: int) -> str:
        """Looks an order up."""
        return uuid.uuid4().hex[:6]

    def program():
        request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Refund 1234."}]}
        with anthropic.Anthropic(base_url=llm.url) as client:
            return client.beta.messages.tool_runner(system="Be kind.", tools=[look], **request).until_done()

    with otel_traj.replay(record(program, *SCRIPTS["with_anthropic"])):
        assert program().content[0].text == "Done."


def test_errors_come_back_and_retries_are_one_call(llm, record):
    def program():
        seen = []
        with openai.OpenAI(base_url=f"{llm.url}/v1", max_retries=1) as client, otel_traj.run():
            for _ in range(2):
                try:
                    said = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
                    seen.append(said.choices[0].message.content)
                except openai.APIError as error:
                    seen.append(type(error))
        assert seen == [openai.RateLimitError, "Yes"]

    busy = llm_openai.error(429, "Slow down.")
    with otel_traj.replay(record(program, busy, busy, busy, reply("Yes"))):
        program()


def test_a_lost_connection_is_lost_again(record, ask):
    def program():
        with pytest.raises(httpx.RemoteProtocolError):
            ask("Hi")

    with otel_traj.replay(record(program, Answer([HANG_UP]))):
        program()


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/embeddings", {"input": "Hi"}, 'allow=["/embeddings"]'),
        ("/v1/messages/count_tokens", {"messages": []}, 'allow=["/count_tokens"]'),
        ("/api/chat", {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}, "cannot be written"),
    ],
)
def test_no_other_request_reaches_a_model(llm, record, ask, path, body, cause):
    runs = record(lambda: ask("Hi"), reply("Yes"))
    assert cause in failure(runs, lambda: requests.post(llm.url + path, json=body))
    assert llm.requests == []
    llm.script(json_answer({}), json_answer({}))
    with otel_traj.replay(runs, allow=[path]):
        ask("Hi")
        assert requests.post(llm.url + path, json=body).ok
        assert requests.post(f"{llm.url}/orders", json=body).ok
    llm.requests.clear()


def test_a_fault_of_ours_sends_nothing(record, ask, monkeypatch):
    runs = record(lambda: ask("Hi"), reply("Yes"))
    monkeypatch.setattr("otel_traj.providers.http_calls.write_response", None)
    assert "was not sent" in failure(runs, lambda: ask("Hi"))


def test_a_run_that_is_not_exact_is_refused_with_its_reason(record, ask, captured, tmp_path):
    [run] = record(lambda: ask("Hi"), reply("Yes"))
    for fidelity in ("reconstructed", "altered"):
        run.data["turns"][0]["fidelity"] = fidelity
        with pytest.raises(otel_traj.InvalidInputError, match=f"turn 1 is not exact.*{fidelity}"):
            otel_traj.replay(run)
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False)
    with pytest.raises(otel_traj.InvalidInputError, match="Content capture is probably off"):
        otel_traj.replay(record(lambda: ask("Hi"), reply("Yes")))
    (broken := tmp_path / "broken.jsonl").write_text('{"data": {"tur')
    for given, reason in ((broken, "broken JSON"), ("gone.jsonl", "no file"), ({"data": {}}, "no turns")):
        with pytest.raises(otel_traj.InvalidInputError, match=reason):
            otel_traj.replay(given)


class Order(pydantic.BaseModel):
    number: int


@dataclasses.dataclass
class Parcel:
    size: tuple[int, int]


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


class DeclinedError(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


@pytest.fixture
def shop(ask):
    """An agent whose one tool gives `outcome`, which it words in its own way."""
    shop = SimpleNamespace(ran=0, outcome="ok", amount=20, system="Be kind.", asks_within=False)

    @otel_traj.tool
    def refund(amount, connection):
        shop.ran += 1
        if shop.asks_within:
            with otel_traj.run(agent_id="checker"):
                ask("Is it fraud?")
        if isinstance(shop.outcome, Exception):
            raise shop.outcome
        return shop.outcome

    def run(**settings):
        call = {"role": "assistant", "tool_calls": [llm_openai.tool_call("call_1", "refund", '{"amount": 20}')]}
        with otel_traj.run(conversation_id="chat-1", user_id="ann"):
            ask("Refund.", **settings)
            try:
                shop.got = refund(shop.amount, object())
            except (DeclinedError, KeyError) as error:
                shop.got = error
            result = {"role": "tool", "tool_call_id": "call_1", "content": f"Got {shop.got}"}
            return ask("Refund.", call, result, {"role": "system", "content": shop.system}, **settings)

    shop.run, shop.script = run, (calling("call_1", "refund", '{"amount": 20}'), reply("Done."))
    return shop


@pytest.mark.parametrize(
    "outcome",
    [
        '{"a":1}',
        {"b": 1, "a": [2]},
        7,
        None,
        (1, 2),
        Order(number=1),
        Parcel((1, 2)),
        KeyError("x"),
        DeclinedError(5, "see https://shop.test/why?code=5"),
    ],
    ids=lambda outcome: type(outcome).__name__,
)
def test_a_tool_is_answered_from_the_record_and_not_run(record, shop, outcome):
    shop.outcome = outcome
    with otel_traj.replay(record(shop.run, *shop.script)) as replayed:
        shop.run()
    assert shop.ran == 1
    assert isinstance(shop.got, type(outcome))
    assert str(shop.got) == str(outcome)
    assert [(use.name, use.arguments["amount"]) for use in replayed.tool_calls] == [("refund", 20)]


def test_a_tool_runs_when_asked_and_other_arguments_fail(record, shop):
    shop.asks_within = True
    runs = record(shop.run, shop.script[0], reply("No fraud."), shop.script[1])
    with otel_traj.replay(runs) as replayed:
        shop.run()
    assert (shop.ran, replayed.replayed_count) == (1, 2)
    with otel_traj.replay(runs, run_tools=["refund"]) as replayed:
        shop.run()
    assert (shop.ran, replayed.replayed_count) == (2, 3)
    shop.amount = 2000
    assert '-  "amount": 20\n+  "amount": 2000' in failure(runs, shop.run)
    assert shop.ran == 2


@pytest.mark.parametrize(
    ("recorded", "given"), [("2024-05-20", "2024-05-21"), (Parcel((1, 2)), Parcel((1, 3))), (Speed.SLOW, Speed.FAST)]
)
def test_dates_and_the_programs_own_values_count_in_a_tools_arguments(record, shop, recorded, given):
    shop.amount = recorded
    runs = record(shop.run, *shop.script)
    with otel_traj.replay(runs):
        shop.run()
    shop.amount = given
    assert "other arguments" in failure(runs, shop.run)


def test_a_fork_runs_a_tool_only_when_asked(llm, record, shop):
    runs = record(shop.run, *shop.script)
    llm.script(*shop.script)
    with otel_traj.replay(runs, live=1):
        shop.run()
    shop.amount = 30
    llm.script(shop.script[0])
    assert "live_tools=True" in failure(runs, shop.run, live=1)
    assert shop.ran == 1
    llm.script(reply("Anew."))
    with otel_traj.replay(runs, live="difference", live_tools=True):
        assert shop.run() == "Anew."
    assert shop.ran == 2
    llm.requests.clear()


def test_a_run_that_was_redacted_in_the_process_is_fetched_by_its_id(record, captured, ask, monkeypatch):
    otel_traj.instrument(tracer_provider=captured.provider, redact=["email"])
    [run] = record(lambda: ask("I am ann@example.com."), reply("Hello."))
    with canned_server(200, msgspec.json.encode(run)) as service:
        monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
        block = otel_traj.replay(run.id)
    with block:
        assert ask("I am ann@example.com.") == "Hello."


@pytest.mark.parametrize("where", ["process", "service", "record"])
def test_a_redacted_prompt_leaves_the_reply_equal_unless_that_could_spell_the_text(llm, record, captured, where):
    def program():
        body = {"model": "m", "messages": [{"role": "user", "content": "I am ann@example.com."}]}
        with otel_traj.run():
            return [requests.post(f"{llm.url}/v1/chat/completions", json=body).json() for _ in range(3)]

    redactor, first = Redactor(("email",)), llm_openai.completion("Hello.") | {"id": "a", "system_fingerprint": "fp_1"}
    echo = llm_openai.completion("Hello.") | {"id": "b", "prompt": [{"tokens": ["ann", "@example", ".com"]}]}
    otel_traj.instrument(tracer_provider=captured.provider, redact=["email"] if where == "process" else False)
    [run] = record(program, json_answer(first), json_answer(echo), reply("Hello ann@example.com."))
    if where == "service":
        [assembled] = assemble(redactor.observations(observe(read_sdk_spans(captured.spans)))).runs
        run.data = msgspec.to_builtins(assembled.data)
    run = redactor.record(run) if where == "record" else run
    assert ["reply_outline" in turn for turn in run.data["turns"]] == [True, False, False]
    assert "@example" not in json.dumps(run.data)
    with otel_traj.replay(run):
        assert program()[0] == first


def test_async_and_generator_tools_keep_their_kind(record, ask):
    ran = []

    @otel_traj.tool
    async def orders() -> list[Order]:
        ran.append("orders")
        return [Order(number=1)]

    @otel_traj.tool
    def lines():
        ran.append("lines")
        yield from (1, 2)

    def program(last=lines):
        with otel_traj.run():
            # Before the first model call, so that no reply has asked for it.
            assert asyncio.run(orders()) == [Order(number=1)]
            ask("Go.")
            assert list(last()) == [1, 2]

    runs = record(program, reply("Went."))
    with otel_traj.replay(runs):
        program()
    assert ran == ["orders", "lines"]
    assert "never called the tool lines" in failure(runs, lambda: program(lambda: [1, 2]))
    assert "never called the tool orders" in failure(runs, lambda: (ask("Go."), list(lines())))


@pytest.mark.parametrize(("live", "settings"), [("difference", {}), (2, {"model": "cheap"})])
def test_a_fork_is_a_new_run_that_leaves_its_origin_alone(llm, record, captured, shop, store, live, settings):
    [origin] = record(shop.run, *shop.script)
    own = captured.spans
    store.send(own)
    link_queued(store.database)
    before = store.only()
    with otel_traj.replay(origin, live="difference"):
        shop.run()
    assert captured.spans == own

    shop.system = "Be brief."
    llm.script(json_answer(llm_openai.completion("Done!") | {"id": "chatcmpl-2"}))
    with otel_traj.replay(before, live=live):
        assert shop.run(**settings) == "Done!"
    assert (len(llm.requests), shop.ran) == (1, 1)
    llm.requests.clear()
    store.send(captured.spans[len(own) :])
    link_queued(store.database)
    fork, after = store.all()
    assert after == before
    metadata, turns = fork["data"]["metadata"], fork["data"]["turns"]
    assert (metadata["fork_of"], metadata["conversation_id"], metadata["gaps"]) == (origin.id, None, [])
    assert [turn.get("replayed") for turn in turns] == [True, None]
    assert [turn["response_id"].startswith("replay-") for turn in turns] == [True, False]


def test_a_fork_without_instrument_is_sent_and_keeps_a_held_history(llm, record, otlp_sink, monkeypatch):
    runs = record(lambda: Program().with_responses(llm.url), *SCRIPTS["with_responses"])
    otel_traj.uninstrument()
    monkeypatch.setenv("OTEL_TRAJ_URL", otlp_sink.url)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    llm.script(llm_responses.reply(llm_responses.message("Other."), id="resp_3"))
    with otel_traj.replay(runs, live=2):
        assert Program(result="Lost").with_responses(llm.url) == "Other."
    assert llm.requests.pop().json["previous_response_id"] == "resp_1"
    assert recorder.active is None
    observed = [item for request in otlp_sink.requests for item in observe(read_protobuf_traces(request.body))]
    [fork] = assemble(observed).runs
    assert [(bool(turn.replayed), turn.fidelity) for turn in fork.data.turns] == [(True, "exact"), (False, "exact")]
