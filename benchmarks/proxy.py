"""What `otel-traj proxy` adds to the time to a reply's first chunk, and its memory under many streams at once.

The model and the service are stand-ins on loopback, in a process of their own. The proxy records every call.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import psutil
from aiohttp import web
from measuring import hardware, p95
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

FIRST_CHUNK_S = 0.05
MOST_ADDED = 0.1
MOST_GROWTH = 1.25
STREAM_CHUNKS, STREAM_S = 200, 4.0
PATH = "/v1/chat/completions"


def event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    body = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}
    return f"data: {json.dumps(body)}\n\n".encode()


def serve(listener: socket.socket) -> None:
    counts = {"recorded": 0, "open": 0, "most_open": 0}
    word = event({"content": "word "})

    async def chat(request: web.Request) -> web.StreamResponse:
        await request.read()
        counts["open"] += 1
        counts["most_open"] = max(counts["most_open"], counts["open"])
        await asyncio.sleep(FIRST_CHUNK_S)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(int(request.query["chunks"])):
            await response.write(word)
            await asyncio.sleep(STREAM_S / STREAM_CHUNKS)
        await response.write_eof(event({}, "stop") + b"data: [DONE]\n\n")
        counts["open"] -= 1
        return response

    async def traces(request: web.Request) -> web.Response:
        batch = ExportTraceServiceRequest.FromString(await request.read())
        scopes = [scope for resource in batch.resource_spans for scope in resource.scope_spans]
        counts["recorded"] += sum(span.name == "chat m" for scope in scopes for span in scope.spans)
        return web.Response()

    async def report(_: web.Request) -> web.Response:
        return web.json_response(counts)

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post(PATH, chat), web.post("/v1/traces", traces), web.get("/counts", report)])
    web.run_app(app, sock=listener, print=None, backlog=1024)


@contextmanager
def stand_ins() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


@contextmanager
def proxy_to(url: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "otel_traj_collector", "proxy", "--upstream", url, "--url", url, "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[0], psutil.Process(process.pid)
        finally:
            process.terminate()


def request_body(number: int) -> bytes:
    """About 50 kB, as a coding agent's first request."""
    messages = [{"role": "system", "content": "Work with care, and say what you did. " * 300}]
    for turn in range(20):
        messages += [{"role": role, "content": f"{number} {turn} " + "text " * 190} for role in ("user", "assistant")]
    return json.dumps({"model": "m", "stream": True, "messages": messages[:-1]}).encode()


async def first_chunk_ms(session: aiohttp.ClientSession, url: str, number: int, chunks: int) -> float:
    body = request_body(number)
    began = time.perf_counter()
    async with session.post(url + PATH, params={"chunks": chunks}, data=body, raise_for_status=True) as response:
        first = await response.content.readany()
        waited_ms = 1000 * (time.perf_counter() - began)
        if (first + await response.read()).count(b"word ") != chunks:
            sys.exit("A reply came short.")
    return waited_ms


async def measure(model: str, proxy: str, process: psutil.Process, options: argparse.Namespace) -> list[str]:
    """Returns the targets that were missed."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        times: dict[str, list[float]] = {model: [], proxy: []}
        # Two calls at a time each way: the second meets the recording of the first, as an agent's next call does.
        for number in range(options.calls + 2):
            for url in (model, model, proxy, proxy):
                times[url].append(await first_chunk_ms(session, url, number, 2))
        direct, proxied = (each[4:] for each in times.values())
        for name, values in (("direct", direct), ("through the proxy", proxied)):
            print(f"first chunk, {name:18} median {statistics.median(values):5.1f} ms   p95 {p95(values):5.1f} ms")
        added_ms = statistics.median(proxied) - statistics.median(direct)
        print(f"added: {added_ms:.1f} ms, {added_ms / (1000 * FIRST_CHUNK_S):.1%} of the model's 50 ms")

        print(f"memory before the streams: {process.memory_info().rss / 1e6:.0f} MB")
        peaks_mb = []
        for round_number in range(1, options.rounds + 1):
            calls = (first_chunk_ms(session, proxy, number, STREAM_CHUNKS) for number in range(options.streams))
            streams, peak_mb, cpu_s = asyncio.gather(*calls), 0.0, sum(process.cpu_times()[:2])
            while not (await asyncio.wait([streams], timeout=0.05))[0]:
                peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
            peaks_mb.append(peak_mb)
            print(
                f"round {round_number}: {len(streams.result())} streams of {STREAM_CHUNKS} chunks, "
                f"peak {peak_mb:.0f} MB, {sum(process.cpu_times()[:2]) - cpu_s:.1f} CPU s"
            )

        process.terminate()
        process.wait()
        counts = await (await session.get(f"{model}/counts")).json()
    sent = len(times[proxy]) + options.rounds * options.streams
    print(f"{counts['most_open']} streams were open at once; {counts['recorded']} of {sent} calls were recorded")
    targets = {
        "under a tenth added to the first chunk": added_ms < MOST_ADDED * 1000 * FIRST_CHUNK_S,
        "all streams at once": counts["most_open"] == options.streams,
        "memory that levels off": peaks_mb[-1] <= MOST_GROWTH * max(peaks_mb[:2]),
        "every call recorded": counts["recorded"] == sent,
    }
    return [name for name, is_met in targets.items() if not is_met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50, help="pairs of calls each way")
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    print(hardware())
    with stand_ins() as model, proxy_to(model) as (proxy, process):
        if missed := asyncio.run(measure(model, proxy, process, options)):
            sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
