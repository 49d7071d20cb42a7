"""CPU that capture adds to a model call, beside opentelemetry-instrumentation-genai-openai.

The real openai client talks to an in-memory transport, so that no socket adds noise. Both record message content and
export over OTLP/HTTP to another process, and their export threads are counted. The three set-ups take turns in short
rounds in one process; a figure is the median of its rounds' differences from the bare client.
"""

import argparse
import gc
import json
import multiprocessing
import os
import random
import statistics
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"

import httpx2
import openai
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import otel_traj

CHUNKS = 200
WORDS = ["order", "refund", "parcel", "late", "invoice", "the", "customer", "asked", "about", "a", "damaged", "box"]
USAGE = {"prompt_tokens": 1500, "completion_tokens": CHUNKS, "total_tokens": 1500 + CHUNKS}
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-2024-08-06"}


def prose(words):
    return " ".join(random.choices(WORDS, k=words))


def history():
    """Twenty messages, new for every call: a system prompt, a request, and nine rounds of tool use."""
    messages = [{"role": "system", "content": prose(200)}, {"role": "user", "content": prose(50)}]
    for _ in range(9):
        function = {"name": "look_up", "arguments": json.dumps({"query": prose(6)})}
        call = {"id": f"call_{random.getrandbits(64):x}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": prose(15), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": prose(60)})
    return messages


def event(**fields):
    return f"data: {json.dumps({**HEAD, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()


ANSWER = {"index": 0, "message": {"role": "assistant", "content": prose(CHUNKS)}, "finish_reason": "stop"}
PLAIN = json.dumps({**HEAD, "object": "chat.completion", "choices": [ANSWER], "usage": USAGE}).encode()
STREAM = [
    *(
        event(choices=[{"index": 0, "delta": {"content": f"{prose(1)} "}, "finish_reason": None}])
        for _ in range(CHUNKS)
    ),
    event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=USAGE),
    b"data: [DONE]\n\n",
]
# OpenAI itself ends each chunk with random padding, unless it is told not to.
PADDED_STREAM = [
    chunk.replace(b"}\n", b',"obfuscation":"%x"}\n' % random.getrandbits(random.randint(4, 60))) for chunk in STREAM
]
WORK = (
    ("20-message call", None, 50, 0.5),
    ("200-chunk stream", STREAM, 40, 0.2),
    ("200-chunk stream, padded", PADDED_STREAM, 40, 0.2),
)


def client_for(stream):
    def answer(request):
        if stream:
            return httpx2.Response(200, content=iter(stream), headers={"content-type": "text/event-stream"})
        return httpx2.Response(200, content=PLAIN, headers={"content-type": "application/json"})

    transport = httpx2.MockTransport(answer)
    return openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=httpx2.Client(transport=transport))


def discard_spans(ports, received):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            received.value += len(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    ports.put(server.server_port)
    server.serve_forever()


@contextmanager
def bare(url):
    yield lambda: True


@contextmanager
def ours(url):
    otel_traj.instrument(endpoint=url)
    yield otel_traj.flush
    otel_traj.uninstrument()


@contextmanager
def peer(url):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    yield provider.force_flush
    OpenAIInstrumentor().uninstrument()
    provider.shutdown()


def cpu_ms_a_call(setup, url, client, stream, calls, received):
    def call(messages):
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, stream=stream)
        for _ in reply if stream else ():
            pass

    warm_up, *prompts = [history() for _ in range(calls + 1)]
    with setup(url) as flush:
        call(warm_up)
        flush()
        gc.collect()
        before, start = received.value, time.process_time()
        for messages in prompts:
            call(messages)
        assert flush()
        elapsed = time.process_time() - start
    assert setup is bare or received.value - before > calls * 5000, "the messages were not exported"
    return elapsed * 1000 / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    ports, received = multiprocessing.Queue(), multiprocessing.Value("q", 0)
    multiprocessing.Process(target=discard_spans, args=(ports, received), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}"
    gc.freeze()
    for name, stream, calls, target in WORK:
        client = client_for(stream)
        times = {bare: [], ours: [], peer: []}
        for _ in range(rounds):
            for setup in random.sample(list(times), 3):
                times[setup].append(cpu_ms_a_call(setup, url, client, bool(stream), calls, received))
        added = {s: statistics.median(a - b for a, b in zip(times[s], times[bare], strict=True)) for s in (ours, peer)}
        print(
            f"{name}: bare {statistics.median(times[bare]):.2f} ms, otel-traj adds {added[ours]:.2f} ms, "
            f"the peer {added[peer]:.2f} ms. Ratio {added[ours] / added[peer]:.2f} (target {target})"
        )


if __name__ == "__main__":
    main()
