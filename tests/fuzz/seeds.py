"""Each target's first inputs, as pairs of a form and a body, made from the recordings and the scripted model."""

import gzip
import json
import zlib

import zstandard

from otel_traj import jsontext, pipeline
from otel_traj.formats.exporters import atif, letta_trajectory
from otel_traj.otlp.json_writing import write_json_logs, write_json_traces
from support import llm, llm_anthropic, llm_gemini, llm_openai, llm_responses
from support.needs import ROOT
from support.otlp_files import read_file
from support.oversized import empty_arrays, empty_spans, field
from support.stored_runs import run_data, used

# Made up, and put together here so that no scanner takes it for a real one.
KEY = "ghp" + "_" + "a1B2c3D4e5F6" * 3

_RECORDINGS = ROOT / "tests/recordings"
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
_IMAGE = "data:image/png;base64,AAAA"


def _found(pattern, max_bytes=10**9):
    return [path for path in sorted(_RECORDINGS.glob(pattern)) if path.stat().st_size <= max_bytes]


def _body(answer):
    return b"".join(answer.chunks)


def otlp():
    for path in _found("otlp/*--weather/*.pb", 4000):
        signal, batch = path.name.partition("-")[0], read_file(path)
        yield f"{signal}.pb", path.read_bytes()
        yield f"{signal}.json", write_json_traces(batch.spans) if batch.spans else write_json_logs(batch.logs)
    for name, compress in (("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)):
        yield f"{signal}.pb.{name}", compress(path.read_bytes())
    yield "metrics.pb", b"\n\x02\x12\x00"


def bounds():
    """On both sides of each limit in weighing.py."""
    yield from ((form, body) for form, body in otlp() if form in ("traces.pb", "logs.pb"))
    for count in (20, 25):
        yield "traces.pb", empty_spans(count)
        yield "logs.pb", empty_spans(count // 2) * 2
    for count in (390, 410):
        yield "json", empty_arrays(count)
        yield "json", b"[" + b"1," * 3 * count + b"1]"
    for count in (20, 700):
        yield "traces.pb", field(1, field(2, field(2, field(9, b"") * count)))
    for number in (b"\x21" + bytes(8), b"\x18\x80\x08"):
        attribute = field(1, b"numbers") + field(2, field(5, field(1, number) * 60))
        yield "traces.pb", field(1, field(2, field(2, field(9, attribute))))
    # Unknown fields of each wire type, and a tag in more bytes than it needs.
    unknown = b"\x78\x81\x01" + b"\x79" + bytes(8) + b"\x7b\x08\x01\x7c" + b"\x7d" + bytes(4)
    yield "traces.pb", unknown + field(1, unknown + field(2, unknown + b"\x92\x00\x00" * 25))


def dialects():
    for folder in _found("otlp/*--*"):
        batches = [read_file(path) for path in sorted(folder.glob("*.pb"))]
        yield from _in_parts([s for b in batches for s in b.spans], [r for b in batches for r in b.logs])
    for scenario in ("tool_call", "approval", "llm_500", "stream_tokens"):
        batch = read_file(_RECORDINGS / "letta-server" / scenario / "native_otlp.jsonl.gz")
        telling = {each.span_id for each in pipeline.observe(batch) if getattr(each, "hosted", None)}
        yield from _in_parts([span for span in batch.spans if span.span_id in telling], [])


def _in_parts(spans, logs, size=8):
    for start in range(0, len(spans), size):
        part = spans[start : start + size]
        for item in (*part, *logs):
            item.resource = {key: value for key, value in item.resource.items() if key == "service.name"}
        yield "json", jsontext.dumps({"spans": part, "logs": logs})


def reprs():
    yield "json", b'{"a": [1, -2.5e-7, null, true, "it\'s \\"\\u00e9\\n\\u0000\\ud83d\\ude00"], "b": {}}'
    yield "text", b"[Message(role=<Role.user: 'user'>, content=[Text(text='a\\x00')], at=datetime.datetime(2026, 1))]"
    yield "text", b"{'a': (1, {2, 3}), 4: b'x', 'c': <a.B object at 0x1>, 'd': -inf, 'e': [1e400, 2j, ...]}"


def _chat():
    call = llm_openai.tool_call("c1", "weather", '{"city": "Bern"}')
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": _IMAGE}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Sun"},
        {"role": "assistant", "content": "Sunny."},
    ]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": _SCHEMA}}]
    return {"model": "m", "messages": messages, "tools": tools, "temperature": 0.5}


def _anthropic():
    blocks = [
        llm_anthropic.thinking("Hm.", "c2ln"),
        llm_anthropic.text("So."),
        llm_anthropic.tool_use("c1", "w", {"a": 1}),
    ]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [image]}]},
    ]
    tools = [{"name": "w", "input_schema": _SCHEMA}]
    return {"anthropic_version": "1", "max_tokens": 9, "system": "Be brief.", "messages": messages, "tools": tools}


def _exchanges():
    chat = _chat()
    reply = llm_openai.completion("Sunny today.", reasoning_content="Hm.", tool_calls=chat["messages"][2]["tool_calls"])
    reply["choices"][0] |= {"logprobs": {"content": [{"token": "a", "logprob": -0.5}]}, "token_ids": [1]}
    yield "/chat/completions", chat, reply, [llm.sse_answer(llm_openai.chunks(reply))]

    request = _anthropic()
    reply = llm_anthropic.message(*request["messages"][1]["content"])
    events = llm_anthropic.events(reply)
    yield "/v1/messages", request, reply, [llm.named_sse_answer(events), llm_anthropic.bedrock_answer(events)]

    output = [
        llm_responses.reasoning("Hm.", "x"),
        llm_responses.message("So."),
        llm_responses.function_call("c", "w", "{}"),
    ]
    given = [
        {"role": "user", "content": "Hi"},
        *output,
        {"type": "function_call_output", "call_id": "c", "output": "1"},
    ]
    request = {"model": "m", "instructions": "Be brief.", "input": given, "tools": [{"type": "function", "name": "w"}]}
    reply = llm_responses.response(*output)
    events = llm_responses.events(reply)
    yield "/responses", request, reply, [llm.named_sse_answer(events), llm.named_sse_answer(events[:-2])]

    parts = [{"text": "Hm.", "thought": True}, {"text": "Sunny."}, llm_gemini.function_call("w", {"a": 1})]
    results = [{"functionResponse": {"name": "w", "response": {"a": 1}}}, {"inlineData": {"data": "AAAA"}}]
    contents = [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]
    request = {
        "contents": contents,
        "tools": [{"functionDeclarations": [{"name": "w"}]}],
        "generationConfig": {"topK": 1},
    }
    reply = llm_gemini.response(*parts)
    chunks = llm_gemini.chunks(reply)
    yield "/models/m:generateContent", request, reply, [llm.sse_answer(chunks), llm_gemini.array_answer(chunks)]


def providers():
    for path, request, reply, streams in _exchanges():
        for answer in (llm.json_answer(reply), llm_openai.error(500, "No."), *streams):
            yield path, jsontext.dumps(request) + b"\n" + _body(answer)


def _runs():
    for name in ("pydantic-ai--subagent", "openinference-openai--retry", "litellm--http500", "strands--weather"):
        yield from pipeline.convert(map(read_file, _found(f"otlp/{name}/*.pb")))


def documents():
    for run in _runs():
        yield "run.json", jsontext.dumps(run)
        yield "data.json", jsontext.dumps(run.data)
    shared = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Ho", "weight": 1}]}
    logs = [_chat() | {"reward": 1, "tags": ["a"], "created_at": "2026-01-02T03:04:05Z"}, _anthropic(), shared]
    yield from (("log.json", jsontext.dumps(log)) for log in logs)
    yield "logs.jsonl", b"\n".join(map(jsontext.dumps, logs))
    yield "logs.json", json.dumps(logs, indent=1).encode()
    yield "utf16.json", json.dumps(_chat()["messages"]).encode("utf-16")
    request = _found("otlp/openlit-openai--weather/*.pb")[0]
    yield "frames.pb", request.stat().st_size.to_bytes(4) + request.read_bytes()
    yield "spans.json", write_json_traces(read_file(request).spans[:1])


def interchange():
    for run in _runs():
        yield "atif.json", jsontext.dumps(written := atif.write(run))
        yield "foreign.json", jsontext.dumps(_without_extras(jsontext.valid_json(written)))
        yield "letta.json", jsontext.dumps(letta_trajectory.write(run))


def _without_extras(value):
    if isinstance(value, dict):
        return {key: _without_extras(item) for key, item in value.items() if key != "extra"}
    return [_without_extras(item) for item in value] if isinstance(value, list) else value


def letta_code():
    return ((path.name, path.read_bytes()) for path in _found("letta-code/*/*.jsonl"))


def letta_records():
    for path in _found("letta-server/*/rest.json"):
        request = json.loads(path.with_name("client_calls.json").read_bytes())[0]["request"]
        for stored in json.loads(path.read_bytes())[:2]:
            kept = {key: stored.get(key) for key in ("run", "steps", "messages", "step_metrics")}
            yield "stored", jsontext.dumps(kept | {"request": request})
        for stream in path.parent.glob("*.sse"):
            yield "stream", jsontext.dumps({"request": request}) + b"\n" + stream.read_bytes()


def redaction():
    texts = [
        f"Use {KEY}, or Authorization: Bearer {'a1B2c3' * 5}",
        "postgres://ada:s3cr3tw0rd@db.example/x?password=hunter2hunter2&a=1\nAPI_KEY='a1b2c3d4e5f6a7b8'",
        f"GITHUB_TOKEN={KEY[4:]}\n- name: X_SECRET\n  value: {KEY[8:]}\ndeploy --token {KEY[9:]} page_token={KEY[4:]}",
        "-----BEGIN " + "PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZGEifQ.c2lnbmF0dXJl AKIA" + "A2" * 8 + " sk-" + "a1B2" * 12,
        "Write to ada@example.com, ring +1 (202) 555-0143, or pay with 4111 1111 1111 1111.",
    ]
    nested = {"password": "hunter2hunter2", "card": 4111111111111111, KEY: json.dumps({"api_key": "a1b2c3d4e5f6"})}
    for text in texts:
        yield "text", text.encode()
        yield "text", jsontext.dumps(nested | {"note": [text]})
        yield "data", jsontext.dumps(run_data(text, used("look", nested, text), user_id=text, attributes=nested))
    yield "data", jsontext.dumps(next(_runs()).data)


def inputs_of(target):
    return [form.encode() + b"\n" + body for form, body in globals()[target]()]
