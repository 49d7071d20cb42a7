"""A deleted hosted run leaves nothing staged, whichever route reports it again."""

import pytest

import otel_traj
from otel_traj.observation import ModelCall, Run, ToolExecution
from otel_traj.otlp import read_sdk_spans
from otel_traj.store.ingest import staging
from support.letta_routes import send


def staged_content(store):
    with store.database.autocommit() as connection:
        query = "SELECT DISTINCT trace_id FROM otel_traj.staged WHERE organization_id = %s"
        traces = [trace_id for (trace_id,) in connection.execute(query, (store.organization_id,))]
        left = staging.load(connection, store.organization_id, traces).observations(traces)
    fields = {ModelCall: ("input", "output"), Run: ("task", "last_input"), ToolExecution: ("arguments", "result")}
    return [
        value for item in left for name in ("user_id", *fields.get(type(item), ())) if (value := getattr(item, name))
    ]


def close_windows(store):
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET expires_at = now() - interval '1s', due_at = NULL")
        staging.expire(connection, 1000)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("order", [("native", "backfill", "client"), ("client", "native", "backfill")])
def test_no_route_brings_a_deleted_exchange_back(routes, store, order, closed):
    first, *others = (getattr(routes, route)("approval") for route in order)
    send(store, first)
    assert staged_content(store)
    if closed:
        close_windows(store)
    store.records.delete(store.organization_id, store.only()["id"])
    assert staged_content(store) == []
    for spans in (*others, first):
        send(store, spans)
        assert (store.all(), staged_content(store)) == ([], [])


def test_a_deleted_run_that_comes_again_does_not_take_the_run_around_it(routes, store, captured):
    send(store, routes.backfill("approval"))
    close_windows(store)
    store.records.delete(store.organization_id, store.only()["id"])
    with otel_traj.run(agent_id="boss"):
        routes.client("approval")
        routes.client("tool_call")
    otel_traj.flush()
    send(store, read_sdk_spans(captured.spans).spans)
    assert store.only()["agent_id"] == "boss"
