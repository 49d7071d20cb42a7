"""A long run costs what is new in it, and every receiver ends up with the true prompts."""

import copy
import gc
import json
import os
import random
import time
import weakref

import httpx
import pytest
from msgspec.structs import replace

import otel_traj
from otel_traj import jsontext
from otel_traj.capture import prompts
from otel_traj.capture.export import delivery, spool
from otel_traj.dialects import genai_writer, names
from otel_traj.dialects.references import Reference, expand
from otel_traj.document import Message, Text, continuations
from otel_traj.formats.importers import spool as spooled
from otel_traj.otlp import answers, read_protobuf_traces
from otel_traj.providers import http_calls, repeats
from support.llm import Answer
from support.llm_openai import completion
from support.secrets import planted

pytestmark = pytest.mark.usefixtures("strict_capture")

MIB = 2**20


@pytest.fixture(autouse=True)
def _nothing_is_remembered():
    repeats.forget()


def chat_round(n, text):
    call = {"id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": f"c{n}", "content": text}]


def anthropic_round(n, text):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": text}]},
    ]


def responses_round(n, text):
    hosted = {"type": "shell_call", "call_id": f"s{n}", "environment": {"type": "container_auto"}}
    return [
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        hosted,
        {"type": "function_call", "call_id": f"c{n}", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": f"c{n}", "output": text},
        {"type": "shell_call_output", "call_id": f"s{n}", "output": "ok"},
        {"role": "user", "content": f"On {n}."},
    ]


def gemini_round(n, text):
    return [
        {"role": "model", "parts": [{"text": "Let me "}]},
        {"role": "model", "parts": [{"text": "look."}, {"functionCall": {"name": "read", "args": {"n": n}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"text": text}}}]},
    ]


def interactions_round(n, text):
    return [
        {"type": "thought", "signature": "s"},
        {"type": "function_call", "id": f"c{n}", "name": "read", "arguments": {}},
        {"type": "function_result", "call_id": f"c{n}", "result": text},
    ]


def converse_round(n, text):
    return [{"role": "assistant", "content": [{"text": f"{n}"}]}, {"role": "user", "content": [{"text": text}]}]


FORMATS = {
    "/v1/chat/completions": ("messages", chat_round),
    "/v1/messages": ("messages", anthropic_round),
    "/v1/responses": ("input", responses_round),
    "/v1beta/models/m:generateContent": ("contents", gemini_round),
    "/v1beta/interactions": ("input", interactions_round),
    "/model/m/converse": ("messages", converse_round),
    "/api/chat": ("messages", chat_round),
    "/v2/chat": ("messages", chat_round),
}


def words(chance, size=3000):
    return chance.randbytes(size // 2).hex() + ' é"],\n'


def histories(one_round, steps, seed=0):
    """Two branches that grow, and now and then are trimmed, edited, marked or sent before their round is whole."""
    chance = random.Random(seed)
    first = [item for n in range(-6, 0) for item in one_round(n, words(chance))]
    branches, size = [first, list(first)], len(one_round(0, ""))
    for n in range(steps):
        history = chance.choice(branches)
        history += one_round(n, words(chance))
        if n % 7 == 3:
            del history[size : 2 * size]
        elif n % 7 == 5:
            history[:size] = one_round(n + 1000, words(chance))
        sent = copy.deepcopy(history[: -1 if n % 5 == 4 else None])
        sent[-1]["cache_control"] = {"type": "ephemeral"}
        yield sent


def read(path, body, **options):
    return http_calls.read_call("POST", httpx.URL(f"http://model{path}"), {}, body, **options)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("path", FORMATS)
def test_a_request_reads_as_it_would_alone_and_little_is_parsed_again(path, indent, monkeypatch):
    key, one_round = FORMATS[path]
    parsed, loads = [], jsontext.loads
    for n, history in enumerate(histories(one_round, 30)):
        fields = {"model": "m", "system": f"Day {n // 10}", key: history, "tools": [{"name": "read"}]}
        body = json.dumps(fields, indent=indent, ensure_ascii=False).encode()
        alone = read(path, body).request
        with monkeypatch.context() as patch:
            patch.setattr(jsontext, "loads", lambda text: parsed.append(len(text)) or loads(text))
            call = read(path, body, remember=True)
        assert call.request == alone
        written = prompts.prompts_of(call, None)[1]
        assert written.attributes()[names.INPUT_MESSAGES] == genai_writer.input_messages(alone.messages)
    assert sum(parsed) < 10 * len(body)


@pytest.mark.parametrize(
    "body",
    [
        '{"metadata": {"messages": [%s]}, "messages": [{"role": "user", "content": "Own."}]}',
        '{"messages": [%s], "messages": [{"role": "user", "content": "Own."}]}',
        '{"messages": [%s], "temperature": NaN}',
        '{"messages": [%s, {"role": "user", "content": "\\ud83d"}, 7, null]}',
        '{"messages": [], "note": [%s]}',
    ],
)
def test_an_odd_request_is_not_mistaken_for_an_earlier_one(body):
    path, long = "/chat/completions", json.dumps({"role": "user", "content": "x" * 20_000})
    assert read(path, f'{{"messages": [{long}]}}'.encode(), remember=True).reading
    odd = (body % long).encode()
    assert read(path, odd, remember=True).request.messages == read(path, odd).request.messages


def test_a_value_that_only_python_finds_equal_is_written_anew():
    for value in (1, True, 1.0, {"a": 1, "b": 2}, {"b": 2, "a": 1}):
        messages = [{"role": "user", "content": content} for content in ("x" * 20_000, [{"type": "odd", "v": value}])]
        call = read("/chat/completions", json.dumps({"messages": messages}).encode(), remember=True)
        written = prompts.prompts_of(call, None)[1].attributes()[names.INPUT_MESSAGES]
        assert written == genai_writer.input_messages(call.request.messages)


class Service:
    """Answers as ours does, or with `is_old` as any other receiver. Keeps the whole prompt of each call."""

    def __init__(self, sink, is_old=False):
        self.is_old, self.is_down, self.loses_answers = is_old, False, False
        self.bases, self.calls, self.size_bytes = {}, {}, 0
        sink.default = self.answer

    def answer(self, request):
        if self.is_down or (self.is_old and request.headers["content-type"] == answers.REFERENCES_TYPE):
            return Answer([], 503 if self.is_down else 415)
        self.size_bytes += len(request.body)
        found = {}
        for span in read_protobuf_traces(request.body).spans:
            get = span.attributes.get
            if get(names.INPUT_REFERENCE):
                assert request.headers["content-type"] == answers.REFERENCES_TYPE
                reference = Reference(**json.loads(get(names.INPUT_REFERENCE)))
                if not (base := (self.bases | found).get(reference.span_id)):
                    return Answer([json.dumps({"missing": [reference.span_id]}).encode()], 412)
                reference = replace(
                    reference, pieces=[tuple(p) if isinstance(p, list) else p for p in reference.pieces]
                )
                messages = expand(reference, base[0], json.loads(get(names.NEW_MESSAGES)))
                found[span.span_id] = messages, base[1] if reference.tools else get(names.TOOL_DEFINITIONS), get
            elif get(names.INPUT_MESSAGES):
                found[span.span_id] = json.loads(get(names.INPUT_MESSAGES)), get(names.TOOL_DEFINITIONS), get
        self.bases |= found
        self.calls |= found
        status, self.loses_answers = 503 if self.loses_answers else 200, False
        return Answer([], status, {} if self.is_old else {answers.REFERENCES_HEADER: "1"})

    @property
    def prompts(self):
        return [(messages, tools) for messages, tools, _ in self.calls.values()]


MODEL = httpx.Client(
    transport=httpx.MockTransport(lambda _: httpx.Response(200, json=completion("Done.") | {"prompt_token_ids": [7]}))
)


def ask(messages, tool="read"):
    """Returns the prompt as the conventions have it."""
    body = {"model": "m", "messages": messages, "tools": [{"name": tool, "description": "x" * 2000}]}
    request = read("/chat/completions", json.dumps(body).encode()).request
    MODEL.post("http://model/chat/completions", json=body)
    return json.loads(genai_writer.input_messages(request.messages)), genai_writer.tool_definitions(request.tools)


@pytest.mark.parametrize("event", ["none", "forgets", "loses an answer", "is swapped for an old one", "is old"])
def test_the_receiver_gets_the_true_prompts(otlp_sink, event):
    service = Service(otlp_sink, is_old=event == "is old")
    otel_traj.instrument(endpoint=otlp_sink.url)
    asked = []
    for n, history in enumerate(histories(chat_round, 24)):
        asked.append(ask(history, f"read_{n // 9}"))
        if n == 12:
            service.bases = {} if event == "forgets" else service.bases
            service.loses_answers = event == "loses an answer"
            service.is_old = "old" in event
        assert n % 3 or otel_traj.flush()
    assert otel_traj.flush()
    assert service.prompts == asked
    assert (service.size_bytes < len(json.dumps(asked)) / 3) == ("old" not in event)


def test_queued_calls_share_their_history(otlp_sink, monkeypatch):
    monkeypatch.setattr(delivery, "QUEUE_LIMIT_BYTES", 600_000)
    service = Service(otlp_sink)
    service.is_down = True
    otel_traj.instrument(endpoint=otlp_sink.url)
    asked = [ask(history) for history in histories(chat_round, 40)]
    assert len(json.dumps(asked)) > 3 * delivery.QUEUE_LIMIT_BYTES
    service.is_down = False
    assert otel_traj.flush()
    assert service.prompts == asked


@pytest.mark.parametrize("is_old", [False, True])
def test_only_other_receivers_get_less_and_images_give_way_to_text(otlp_sink, is_old):
    service = Service(otlp_sink, is_old)
    otel_traj.instrument(endpoint=otlp_sink.url)
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * MIB}}]
    whole, _ = ask([{"role": "user", "content": content} for content in [image, image, image, "x" * MIB, image]])
    assert otel_traj.flush()
    ((messages, _),) = service.prompts
    assert messages[2 * is_old :] == whole[2 * is_old :]
    first = messages[0]["parts"][0]
    assert (first["content"] == "", service.size_bytes < 4 * MIB) == (is_old, is_old)
    assert not is_old or (first["size_bytes"], len(first["sha256"])) == (MIB * 3 // 4, 64)


@pytest.mark.parametrize("size", [MIB // 8, 2 * MIB], ids=["many requests", "one large request"])
def test_the_exit_waits_for_a_service_that_is_working(otlp_sink, monkeypatch, size):
    monkeypatch.setattr(delivery, "_EXIT_WAIT_S", 0.2)
    monkeypatch.setattr(delivery, "BATCH_LIMIT_BYTES", 1)
    service = Service(otlp_sink)
    otlp_sink.default = lambda request: time.sleep(len(request.body) / MIB / 4) or service.answer(request)
    otel_traj.instrument(endpoint=otlp_sink.url)
    asked = [ask([])]
    assert otel_traj.flush()
    asked += [ask([{"role": "user", "content": f"{n % 10}" * size + f"{n}"}]) for n in range(2 * MIB // size)]
    asked.append(ask([]))
    otel_traj.uninstrument()
    assert service.prompts == asked


def test_a_plain_text_history_is_read_once_and_keeps_its_keys(monkeypatch):
    read_chars, squeezed, held = [], continuations._squeezed, continuations.Held()
    monkeypatch.setattr(continuations, "_squeezed", lambda text: read_chars.append(len(text)) or squeezed(text))
    chance, history = random.Random(0), [Message("user", [Text("Go.")])]
    for n in range(40):
        reply = Message("assistant", [Text(f"Thought: Step {n}.\nAction: read\nAction Input: {n}")])
        opened = continuations.open_reply(history, reply, None, held)
        history += reply, Message("user", [Text(f"Observation: {words(chance)}")])
        assert continuations.needed_keys(history, held)[0] == opened.whole
    scratchpad = "\n".join(message.text for message in history)
    assert sum(read_chars) < 2 * len(scratchpad)
    assert opened.whole in continuations.needed_keys([Message("user", [Text(scratchpad)])], held)


def test_a_secret_far_up_the_history_stays_out_of_every_call(otlp_sink):
    service = Service(otlp_sink)
    otel_traj.instrument(endpoint=otlp_sink.url, redact=True)
    secret, filler = planted(3), {"role": "user", "content": "x " * 10_000}
    history = [filler, {"role": "user", "content": secret}]
    for messages in (history, [*history, filler], [filler, filler]):
        ask(messages)
        assert otel_traj.flush()
    assert not any(secret.encode() in request.body for request in otlp_sink.requests)
    marks = [(get(names.ALTERED), get(names.PROMPT_TOKEN_IDS)) for _, _, get in service.calls.values()]
    assert marks == [(True, None), (True, None), (None, "[7]")]


def test_the_spool_holds_each_message_about_once(tmp_path, monkeypatch):
    monkeypatch.setenv(spool.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setenv(spool.ONLY_VARIABLE, "1")
    otel_traj.instrument()
    secret = {"role": "system", "content": planted(3)}
    asked = [ask([secret, *history]) for history in histories(chat_round, 24)]
    (path,) = tmp_path.iterdir()
    calls = {}
    for line in path.read_bytes().splitlines():
        spooled._expanded(spooled._decode(line), calls)
    found = [
        (json.loads(genai_writer.input_messages(call.input[1:])), genai_writer.tool_definitions(call.tools))
        for call in calls.values()
    ]
    assert found == [(messages[1:], tools) for messages, tools in asked]
    assert {(call.altered, call.prompt_token_ids) for call in calls.values()} == {(True, None)}
    assert planted(3) not in path.read_text()
    assert path.stat().st_size < len(json.dumps(asked)) / 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_refers_to_no_call_of_its_parent(otlp_sink):
    service = Service(otlp_sink)
    otel_traj.instrument(endpoint=otlp_sink.url)
    first, second = histories(chat_round, 2)
    ask(first)
    if (child := os.fork()) == 0:
        ask(second)
        os._exit(0 if otel_traj.flush() else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert otel_traj.flush()
    assert len(service.calls) == 2
    assert not any(names.INPUT_REFERENCE.encode() in request.body for request in otlp_sink.requests)


def test_memory_is_bounded_and_holds_nothing_that_is_not_recorded(otlp_sink, monkeypatch):
    monkeypatch.setattr(repeats, "RECENT_LIMIT_BYTES", 50_000)
    chance = random.Random(0)
    otel_traj.instrument(endpoint=otlp_sink.url, capture_content=False)
    ask(chat_round(0, words(chance, 20_000)))
    otel_traj.instrument(endpoint=otlp_sink.url)
    with otel_traj.run(capture=False):
        ask(chat_round(0, words(chance, 20_000)))
    assert not repeats._recent
    for n in range(5):
        ask(chat_round(n, words(chance, 20_000)))
    kept = [weakref.ref(reading) for reading in repeats._recent]
    otel_traj.uninstrument()
    gc.collect()
    assert [reading() for reading in kept] == [None, None]
