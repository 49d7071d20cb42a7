"""What a long run costs the agent, the wire and the service: beside peers, and beside a run a tenth as long.

A step is a model call that repeats the history, and a tool result of 2-8 KB. Spans are sent after every step, which
follows the last at once. Each call is made twice, with capture and past it, and the difference counts as added, with
all that other threads do. The official instrumentation's requests are kept, and sent to otel-traj and to MLflow.
A service's CPU is that of its process tree, Postgres included, until the run is stored. Needs Linux.
"""

import argparse
import functools
import json
import multiprocessing
import random
import socket
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import openai
import workload
from capture_cpu import BARE_CREATE, HEAD, USAGE, BareHttpClient, ours, peer
from measuring import Load, hardware, scratch
from peers import MLflow

import otel_traj
from service import Service

URL = "http://127.0.0.1/v1"


@dataclass
class Cost:
    agent_s: float = 0
    wire_bytes: int = 0
    service_s: float = 0
    stored_bytes: int = 0


def steps_of(count, seed):
    """The messages that are new to each call, and its reply."""
    rng = random.Random(seed)
    writer = workload.Writer(rng)
    new = [{"role": "user", "content": workload.task(rng)}]
    for _ in range(count):
        function = {"name": "open_file", "arguments": json.dumps({"query": writer.text(60)})}
        call = {"id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": writer.text(100), "tool_calls": [call]}
        yield new, reply
        new = [reply, {"role": "tool", "tool_call_id": call["id"], "content": writer.text(rng.randint(2000, 8000))}]
    yield new, {"role": "assistant", "content": "Done."}


def chat_of(count, seed):
    writer, said = workload.Writer(random.Random(seed)), []
    for _ in range(count):
        reply = {"role": "assistant", "content": writer.text(1500)}
        yield [*said, {"role": "user", "content": writer.text(300)}], reply
        said = [reply]


class Model:
    """Answers in memory with `reply`."""

    def __init__(self):
        self.reply = {}
        self.transport = httpx2.MockTransport(self._answer)

    def _answer(self, request):
        choice = {
            "index": 0,
            "message": self.reply,
            "finish_reason": "tool_calls" if "tool_calls" in self.reply else "stop",
        }
        body = {**HEAD, "id": f"chatcmpl-{time.time_ns()}", "choices": [choice], "usage": USAGE}
        return httpx2.Response(200, json=body)


class WithSdk:
    def __init__(self, model):
        bare, captured = (
            openai.OpenAI(api_key="none", base_url=URL, http_client=kind(transport=model.transport)).chat.completions
            for kind in (BareHttpClient, httpx2.Client)
        )
        self._messages = []
        arguments = {"model": "gpt-4o", "messages": self._messages}
        self.bare = functools.partial(BARE_CREATE, bare, **arguments)
        self.captured = functools.partial(captured.create, **arguments)

    def add(self, messages):
        self._messages += messages


class WithHttp:
    """The SDK's own work on 2,000 steps takes many minutes. The bare call here compares the repeated bytes once."""

    def __init__(self, model):
        self._bare, self._captured = (kind(transport=model.transport) for kind in (BareHttpClient, httpx2.Client))
        self._start = self._earlier = b'{"model":"gpt-4o","messages":[{"role":"system","content":"Work."}'

    def add(self, messages):
        self._earlier = self._start
        self._start = b",".join([self._start, *(json.dumps(message).encode() for message in messages)])
        self._body = self._start + b"]}"

    def bare(self):
        assert self._body.startswith(self._earlier)
        self._post(self._bare)

    def captured(self):
        self._post(self._captured)

    def _post(self, client):
        client.post(f"{URL}/chat/completions", content=self._body, headers={"content-type": "application/json"})


def added_s(steps, caller, flush, around_each=nullcontext):
    model = Model()
    agent, bare_s, own_s = caller(model), 0.0, 0.0
    start = time.process_time()
    for number, (new, model.reply) in enumerate(steps):
        began = time.thread_time()
        agent.add(new)
        own_s += time.thread_time() - began
        with around_each():
            for call in (agent.bare, agent.captured)[:: 1 if number % 2 else -1]:
                began = time.thread_time()
                call()
                bare_s += time.thread_time() - began if call == agent.bare else 0
        assert flush()
    return time.process_time() - start - 2 * bare_s - own_s


def relay(listener, port, sent):
    def pump(source, sink, counted):
        with suppress(OSError), source, sink:
            while data := source.recv(2**16):
                if counted:
                    with sent.get_lock():
                        sent.value += len(data)
                sink.sendall(data)

    while True:
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for each in (near, far):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for ends in ((near, far, True), (far, near, False)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


@contextmanager
def beside(target, *arguments):
    """In another process, whose CPU is not the agent's."""
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.terminate()
        process.join()


@contextmanager
def warm_service():
    with scratch() as folder, Service(folder, "--no-processing") as service:
        service.ingest(Load.of(20, 1))
        yield service


def wait_for_calls(service, count):
    service.wait_until(lambda: not service.is_busy() and service.rows("model_calls") >= count, "to store the run")
    assert service.rows("model_calls") == count


def live_bytes(service):
    """Every table's rows, without indexes and free space, which would hide a short run's size."""
    tables = service.value("SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'otel_traj'")
    return sum(
        service.value(f"SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM otel_traj.{name} t") for name in tables
    )


def capture(steps, caller, *, is_chat=False):
    steps, sent = list(steps), multiprocessing.Value("q", 0)
    with warm_service() as service, socket.create_server(("127.0.0.1", 0)) as listener:
        with (
            beside(relay, listener, service.port, sent),
            ours(f"http://127.0.0.1:{listener.getsockname()[1]}") as flush,
        ):
            added_s(steps_of(2, "warm-up"), caller, flush)
            wait_for_calls(service, calls := 20 * len(workload.INPUT_TOKENS) + 3)
            before = Cost(0, sent.value, service.cpu_s(), live_bytes(service))
            if is_chat:
                agent_s = added_s(steps, caller, flush, functools.partial(otel_traj.run, conversation_id="chat"))
            else:
                with otel_traj.run():
                    agent_s = added_s(steps, caller, flush)
            assert flush()
        wait_for_calls(service, calls + len(steps))
        service_s = service.cpu_s() - before.service_s
        return Cost(agent_s, sent.value - before.wire_bytes, service_s, live_bytes(service) - before.stored_bytes)


def official(steps):
    """Its cost, and its requests."""

    class Keeper(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            (folder / f"{time.time_ns()}").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    steps = list(steps)
    with scratch() as folder, HTTPServer(("127.0.0.1", 0), Keeper) as server:
        with beside(server.serve_forever), peer(f"http://127.0.0.1:{server.server_port}") as flush:
            agent = {"gen_ai.operation.name": "invoke_agent"}
            with flush.__self__.get_tracer("agent").start_as_current_span("invoke_agent", attributes=agent):
                agent_s = added_s(steps, WithSdk, flush)
        requests = [path.read_bytes() for path in sorted(folder.iterdir())]
    return Cost(agent_s, sum(map(len, requests))), requests


def receive(server, requests, wait):
    cpu_s, size = server.cpu_s(), server.database_bytes()
    for request in requests:
        server.send(request)
    wait()
    return Cost(service_s=server.cpu_s() - cpu_s, stored_bytes=server.database_bytes() - size)


def show(what, unit, top, bottom, target):
    scale, ratio = {"s": 1, "MB": 1e6}[unit], top / bottom
    verdict = "" if ratio <= target else ", MISSED"
    print(
        f"  {what:32}{top / scale:8.2f} /{bottom / scale:7.2f} {unit:3}{ratio:7.3f} (target {target:g}{verdict})",
        flush=True,
    )


def beside_peers(count):
    run_bytes = sum(len(json.dumps(new)) for new, _ in steps_of(count, 1))
    mine, (theirs, requests) = capture(steps_of(count, 1), WithSdk), official(steps_of(count, 1))
    print(f"{count} steps, otel-traj / the official instrumentation")
    show("CPU added to the agent", "s", mine.agent_s, theirs.agent_s, 1 / 5)
    show("on the wire", "MB", mine.wire_bytes, theirs.wire_bytes, 1 / 25)
    show("on the wire / the run's own size", "MB", mine.wire_bytes, run_bytes, 4)
    with warm_service() as service:
        calls = service.rows("model_calls") + count + 1
        mine = receive(service, requests, lambda: wait_for_calls(service, calls))
    with scratch() as folder, MLflow(folder) as other:
        other.ingest(Load.of(20, 1))
        spans = other.stored_spans() + count + 2
        theirs = receive(
            other, requests, lambda: other.wait_until(lambda: other.stored_spans() >= spans, "to store it")
        )
    print(f"That instrumentation's spans, otel-traj / MLflow {MLflow.version()}")
    show("service CPU", "s", mine.service_s, theirs.service_s, 1 / 10)
    show("the database's growth", "MB", mine.stored_bytes, theirs.stored_bytes, 1 / 10)


def at_ten_times(count, turns):
    short, long = (capture(steps_of(steps, 2), WithHttp) for steps in (count, 10 * count))
    print(f"{10 * count:,} steps / {count} steps")
    show("CPU added to the agent", "s", long.agent_s, short.agent_s, 15)
    show("on the wire", "MB", long.wire_bytes, short.wire_bytes, 15)
    show("service CPU", "s", long.service_s, short.service_s, 15)
    show("stored and staged", "MB", long.stored_bytes, short.stored_bytes, 15)
    short, long = (capture(chat_of(each, 3), WithHttp, is_chat=True) for each in (turns, 10 * turns))
    print(f"A chat of {10 * turns} turns / {turns} turns")
    show("stored and staged", "MB", long.stored_bytes, short.stored_bytes, 15)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--only", choices=["peers", "scaling"])
    options = parser.parse_args()
    print(hardware())
    if options.only != "scaling":
        beside_peers(options.steps)
    if options.only != "peers":
        at_ten_times(options.steps, options.turns)


if __name__ == "__main__":
    main()
