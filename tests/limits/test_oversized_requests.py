import gzip
import json
import socket
import struct
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

from otel_traj import jsontext
from otel_traj.errors import UnavailableError
from otel_traj.otlp.bounds import MAX_RECORDS, weigh
from otel_traj.store.keys import PREFIX
from otel_traj.store.limits import Limits
from otel_traj_collector.http.backpressure import ByteBudget
from support.otlp_json import as_otlp_json
from support.oversized import MIB, bomb, empty_arrays, empty_spans, field
from support.spans import assistant, call, otlp, result, user
from support.waiting import wait_for

ALL = "/v1/trajectories/"


def code_of(export, *arguments, **options):
    with pytest.raises(grpc.RpcError) as refused:
        export(*arguments, **options)
    return refused.value.code()


def begin_request(service, framing, path=b"/v1/traces"):
    connection = socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2])), timeout=60)
    connection.sendall(b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" % path)
    connection.sendall(framing + b"\r\n\r\n")
    return connection


def test_bombs_at_once_are_refused_in_little_memory(serve):
    served = serve()
    bombs = [(bomb(encoding, 80), "json", encoding) for encoding in ("gzip", "zstd")] * 4
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(8) as threads:
            statuses = {response.status_code for response in threads.map(lambda given: served.post(*given), bombs)}
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert statuses == {413}
    assert peak_bytes < 64 * MIB
    refused = code_of(served.export, bytes(65 * MIB), compression=grpc.Compression.Gzip)
    assert refused == grpc.StatusCode.RESOURCE_EXHAUSTED
    wait_for(lambda: served.service.backend.arrivals.of("default").signals["traces"].refused.count == 9)


def test_a_flood_of_tiny_values_is_refused_before_it_is_decoded(serve):
    served = serve()
    for body in (empty_spans(MAX_RECORDS + 1), field(1, field(2, field(2, b"\x5a\x00" * 4_100_000)))):
        assert served.post(body).status_code == 413
        assert code_of(served.export, body) == grpc.StatusCode.RESOURCE_EXHAUSTED
    for count in (MAX_RECORDS + 1, 4_100_000):
        assert served.post(empty_arrays(count), "json").status_code == 413
    assert served.api.post(ALL, content=empty_arrays(4_100_000)).status_code == 413
    assert served.post(gzip.compress(b"") * 300_000, "json", "gzip").status_code == 413


def test_embeddings_and_token_ids_are_no_flood():
    doubles = field(1, b"\x21" + struct.pack("<d", 0.5)) * 1536
    token_ids = (field(1, b"\x18\x80\x08") + field(1, b"\x18\x0b")) * 1000
    for values in (doubles, token_ids):
        span = field(2, field(9, field(1, b"numbers") + field(2, field(5, values))))
        body = field(1, field(2, span * (16 * MIB // len(span))))
        assert weigh(body, is_protobuf=True) > 4 * len(body)


def test_an_endless_body_is_cut_off_also_after_an_early_refusal(serve):
    served, chunked = serve(), b"Transfer-Encoding: chunked"
    for status, header, path in [
        (b"413", b"", b"/v1/traces"),
        (b"413", b"", b"/mcp"),
        (b"415", b"Content-Encoding: br\r\n", b"/v1/traces"),
        (b"401", b"Authorization: Bearer %sunknown\r\n" % PREFIX.encode(), b"/v1/traces"),
    ]:
        sent_mib = 0
        with begin_request(served.service, header + chunked, path) as connection:
            with suppress(ConnectionError):
                while sent_mib < 200:
                    connection.sendall(b"100000\r\n" + b" " * MIB + b"\r\n")
                    sent_mib += 1
            assert connection.recv(12) == b"HTTP/1.1 " + status
        assert sent_mib < 200
    wait_for(lambda: served.service.backend.budget.held_bytes == 0)


def test_a_sender_that_listens_only_after_sending_hears_its_refusal(serve, run, monkeypatch):
    monkeypatch.setattr("otel_traj_collector.server.listening._LONGEST_PAUSE_S", 60)
    served = serve()
    with begin_request(served.service, b"Content-Length: %d" % (120 * MIB)) as connection:
        for _ in range(120):
            connection.sendall(b" " * MIB)
            assert served.service.backend.budget.held_bytes == 0
        assert b"larger than 64 MiB" in connection.makefile("rb").read()
    assert "connection" not in served.post(run).headers


def test_a_request_larger_than_the_budget_gets_in_beside_small_ones():
    budget, limits = ByteBudget(), Limits()
    with budget.reserve(limits) as small, budget.reserve(limits) as large, budget.reserve(limits) as second:
        small.grow_to(MIB)
        large.grow_to(2 * limits.in_flight_bytes)
        with pytest.raises(UnavailableError):
            second.grow_to(2 * limits.in_flight_bytes)
    with pytest.raises(UnavailableError):
        second.grow_to(MIB)
    assert budget.held_bytes == 0


def test_a_body_that_stalls_meets_its_deadline(serve):
    served, over = serve(body_timeout_s=0.2), threading.Event()
    for path in (b"/v1/traces", b"/mcp"):
        with begin_request(served.service, b"Content-Length: 100", path) as connection:
            connection.sendall(b"{")
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
    try:
        assert code_of(served.stream, iter(lambda: over.wait(60), True)) == grpc.StatusCode.CANCELLED
    finally:
        over.set()


def test_both_transports_share_one_budget(serve, run):
    served = serve(in_flight_bytes=MIB)
    with begin_request(served.service, b"Content-Length: 9000000") as connection:
        connection.sendall(b" " * 2 * MIB)
        wait_for(lambda: served.service.backend.budget.held_bytes == 2 * MIB)
        refused = served.post(run)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert code_of(served.export, run) == grpc.StatusCode.UNAVAILABLE
        assert served.api.get("/healthz").status_code == 200
    wait_for(lambda: served.post(run).is_success)


def test_callers_without_a_key_take_nothing_from_the_budget(serve, run):
    served = serve(in_flight_bytes=MIB // 8)
    with begin_request(served.service, b"Content-Length: 100\r\nExpect: 100-continue", b"/sign-in") as connection:
        connection.sendall(b"key=")
        assert connection.recv(12) == b"HTTP/1.1 100"
        assert served.post(run).status_code == 200


def test_no_depth_is_a_server_error_or_costs_another_run(serve, tracing, run):
    served = serve()
    depths = [200, 300, 480, *range(930, 1000, 14), 100_000]
    for depth in depths:
        deep = "[" * depth + "]" * depth
        tracing.chat(
            [user("first")],
            assistant("ok"),
            **{"gen_ai.tool.definitions": f'[{{"name":"t","parameters":{{"a":{deep}}}}}]'},
        )
        tracing.chat(
            [user("second"), assistant(None, call("c") | {"arguments": deep}), result("c", deep)], assistant("ok")
        )
        with tracing.agent(**{"otel_traj.run.id": f"run-{depth}", "otel_traj.run.attributes": f'{{"a":{deep}}}'}):
            tracing.chat([user("third")], assistant("ok"))
        assert served.post(otlp(tracing.spans[-4:])).status_code == 200
        request = as_otlp_json(otlp(tracing.spans[-4:-3]))
        span = request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        span["attributes"].append(
            {"key": "gen_ai.tool.definitions", "value": [{"name": "t", "parameters": {"a": "@"}}]}
        )
        assert served.post(json.dumps(request).replace('"@"', deep), "json").status_code in (200, 400)
        created = served.api.post(ALL, content=f'{{"agent_id": "a", "reward": null, "data": {{"a": {deep}}}}}')
        assert created.status_code in (400, 422)
        assert served.api.post("/mcp", content=deep, headers={"Content-Type": "application/json"}).status_code < 500
    value = b""
    for _ in range(2000):
        value = field(5, field(1, value))
    nested = field(1, field(1, field(1, field(2, value))))
    assert served.post(nested).status_code == 400
    assert code_of(served.export, nested) == grpc.StatusCode.INVALID_ARGUMENT
    assert served.service.drain()
    assert served.api.get(ALL + "stats").json()["count"] == 3 * len(depths)
    for form in ("trajectory", "atif", "chat"):
        assert served.api.get(ALL + "export", params={"to": form}).status_code == 200


@pytest.mark.parametrize("filler", ["1", '"]]}}"', '"[[\\"{{"', '"\\\\"', '""'])
def test_brackets_in_strings_are_no_nesting(filler):
    for depth in (jsontext.MAX_DEPTH, jsontext.MAX_DEPTH + 1):
        text = f"[{filler}," * depth + filler + "]" * depth
        assert jsontext.is_too_deep(text) == (depth > jsontext.MAX_DEPTH)
