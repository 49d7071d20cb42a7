import random
from dataclasses import replace

import psycopg
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.spans import Tracing, otlp
from support.waiting import wait_for

ROUNDS, RUNS_A_ROUND, WEB_TRACES_A_RUN = 6, 10, 132

STAGING = "otel_traj.traces, otel_traj.staged, otel_traj.join_keys"
SIZE = """
SELECT sum(pg_total_relation_size(oid))::int FROM pg_class
WHERE relnamespace = 'otel_traj'::regnamespace AND relkind = 'r'
"""


@pytest.fixture
def settings(settings):
    return replace(settings, idle_s=0.5)


def run_among_web_requests(chance):
    """4 spans of an agent and 396 of a web server."""
    tracing = Tracing()
    with tracing.agent():
        tracing.tool_loop(f"Where is order {chance.random()}?")
    request = ExportTraceServiceRequest.FromString(otlp(tracing.spans))
    spans = request.resource_spans.add().scope_spans.add().spans
    for _ in range(WEB_TRACES_A_RUN):
        trace_id, parent = chance.randbytes(16), b""
        for name in ("GET /orders/{id}", "load_order", "SELECT orders"):
            span = spans.add(trace_id=trace_id, span_id=chance.randbytes(8), parent_span_id=parent, name=name)
            span.start_time_unix_nano, span.end_time_unix_nano = 10**18, 10**18 + 5
            span.attributes.add(key="url.full").value.string_value = f"https://shop.test/{chance.randbytes(40).hex()}"
            parent = span.span_id
    return request.SerializeToString()


@pytest.mark.slow
def test_only_the_agent_runs_stay_and_the_database_stops_growing(api, plain_service, database_url):
    chance, sizes = random.Random(0), []
    with psycopg.connect(database_url, autocommit=True) as connection:

        def value(query):
            return connection.execute(query).fetchone()[0]

        empty = value(SIZE)
        for _ in range(ROUNDS):
            # Nothing expires in between, so that each round needs the same room.
            body = b"".join(run_among_web_requests(chance) for _ in range(RUNS_A_ROUND))
            api.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
            assert plain_service.drain(60)
            wait_for(lambda: not value("SELECT count(*) FROM otel_traj.traces WHERE NOT relevant"))
            sizes.append(value(SIZE))
            connection.execute(f"VACUUM {STAGING}")  # What autovacuum does within a minute.
        assert value("SELECT count(*) FROM otel_traj.staged") == ROUNDS * RUNS_A_ROUND
    records = api.get("/v1/trajectories/", params={"limit": 1000}).json()
    assert [record["data"]["metadata"]["step_count"] for record in records] == [2] * ROUNDS * RUNS_A_ROUND
    first_round, later_round = sizes[0] - empty, (sizes[-1] - sizes[2]) / (ROUNDS - 3)
    assert later_round < first_round / 8, sizes
