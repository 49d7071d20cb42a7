"""CPU that capture adds to a model call, beside opentelemetry-instrumentation-genai-openai.

The real openai client talks to an in-memory transport, so that no socket adds noise. Both record message content and
export over OTLP/HTTP to another process, and their export threads are counted. The two take turns in short rounds in
one process, and a figure is the median of its rounds. Within a round half of the calls go past the patches, because
a machine's speed drifts by more than what is measured.
"""

import argparse
import functools
import gc
import itertools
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
from openai.resources.chat import Completions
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
    ("20-message call", None, 50, 0.65),
    ("200-chunk stream", STREAM, 40, 0.3),
    ("200-chunk stream, padded", PADDED_STREAM, 40, 0.3),
)


# Taken before anything is patched: the peer wraps the first, and otel-traj the second.
BARE_CREATE = Completions.create


class BareHttpClient(httpx2.Client):
    send = httpx2.Client.send


def client_for(stream, http_client):
    def answer(request):
        if stream:
            return httpx2.Response(200, content=iter(stream), headers={"content-type": "text/event-stream"})
        return httpx2.Response(200, content=PLAIN, headers={"content-type": "application/json"})

    transport = httpx2.MockTransport(answer)
    return openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=http_client(transport=transport))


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


def cpu_s(create, messages, stream):
    start = time.thread_time()
    reply = create(model="gpt-4o", messages=messages, stream=stream)
    for _ in reply if stream else ():
        pass
    return time.thread_time() - start


def bare_and_added_ms(setup, url, stream, calls, received):
    """What a call costs, and what `setup` adds to it. All that other threads do counts as added."""
    warm_up, *prompts = [history() for _ in range(2 * calls + 1)]
    with setup(url) as flush:
        bare = functools.partial(BARE_CREATE, client_for(stream, BareHttpClient).chat.completions)
        captured = client_for(stream, httpx2.Client).chat.completions.create
        for create in (captured, bare):
            flush()
            before = received.value
            cpu_s(create, warm_up, bool(stream))
        assert flush()
        assert received.value == before, "a bare call was recorded"
        gc.collect()
        start, bare_s = time.process_time(), 0
        for messages, create in zip(prompts, itertools.cycle((bare, captured, captured, bare))):
            spent_s = cpu_s(create, messages, bool(stream))
            bare_s += spent_s if create is bare else 0
        assert flush()
        added_s = time.process_time() - start - 2 * bare_s
    assert received.value - before > calls * 5000, "the messages were not exported"
    return bare_s * 1000 / calls, added_s * 1000 / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    ports, received = multiprocessing.Queue(), multiprocessing.Value("q", 0)
    multiprocessing.Process(target=discard_spans, args=(ports, received), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}"
    gc.freeze()
    for name, stream, calls, target in WORK:
        times = {ours: [], peer: []}
        for _ in range(rounds):
            for setup in random.sample(list(times), 2):
                times[setup].append(bare_and_added_ms(setup, url, stream, calls, received))
        bare = statistics.median(bare for bare, _ in times[ours] + times[peer])
        # As a share of its own round's bare calls, so that a slow stretch counts against neither.
        added = {setup: bare * statistics.median(more / base for base, more in times[setup]) for setup in times}
        print(
            f"{name}: bare {bare:.2f} ms, otel-traj adds {added[ours]:.2f} ms, "
            f"the peer {added[peer]:.2f} ms. Ratio {added[ours] / added[peer]:.2f} (target {target})"
        )


if __name__ == "__main__":
    main()
