"""One run that two instrumentations report."""

import itertools
import json
from contextlib import ExitStack

import pytest

from otel_traj import pipeline
from otel_traj.assembly import by_trace, connected, join_keys
from otel_traj.assembly.erasure import Subject
from otel_traj.otlp import read_sdk_spans
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.ingest import staging
from support.spans import SECOND, Tracing, assistant, call, documents, result, said, user
from support.tables import tables_holding

ASKS = assistant(None, call("c1"))
CALLS = [([user("Where?")], ASKS), ([user("Where?"), ASKS, result("c1", "shipped")], assistant("Here."))]
RANDOM_ID = "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKc{}"
LACKS = [
    {},
    {"content": False},
    {"response_id": None},
    {"tokens": None},
    {"content": False, "tokens": None},
    {"content": False, "response_id": None},
    {"response_id": None, "tokens": None},
]
TURNS = [["user: Where?", "assistant: [c1]", "tool: shipped"], ["assistant: Here."]]


def report(tracing, response_id="r{}", content=True, calls=CALLS, **more):
    """Each instrumentation has the same clock."""
    for number, (messages, reply) in enumerate(calls):
        tracing.now = (1_790_000_010 + 10 * number) * SECOND
        given = {"gen_ai.response.id": response_id and response_id.format(number), "tokens": (100 + number, 10)}
        tracing.chat(*((messages, reply) if content else (None, None)), **given | more)


def captured(run_id="run-1", **more):
    ours = Tracing(service="unknown_service", scope="otel_traj")
    with ours.agent(**{"otel_traj.run.id": run_id, "user.id": "ann", "otel_traj.reward": 1.0}):
        report(ours, **more, **{"otel_traj.run.id": run_id})
    return ours.spans


def exported(around=None, scope="openai", service="shop", **more):
    theirs = Tracing(service, scope)
    with ExitStack() as stack:
        if around:
            stack.enter_context(getattr(theirs, around)())
        report(theirs, **more)
    return theirs.spans


def groups(spans):
    traces = by_trace(pipeline.observe(read_sdk_spans(spans)))
    return connected({trace_id: join_keys(items) for trace_id, items in traces.items()})


@pytest.mark.parametrize("around", [None, "span", "agent"])
@pytest.mark.parametrize("ids", ["r{}", RANDOM_ID])
@pytest.mark.parametrize("lacks", LACKS, ids=str)
def test_capture_beside_the_applications_exporter_is_one_run(around, ids, lacks):
    spans = captured(response_id=ids) + exported(around, **{"response_id": ids} | lacks)
    [document] = documents(spans)
    data = document["data"]
    assert (data["run_id"], document["reward"], data["metadata"]["user_id"]) == ("run-1", 1.0, "ann")
    assert (data["metadata"]["total_tokens"], data["metadata"]["gaps"]) == (221, [])
    assert [said(turn) for turn in data["turns"]] == TURNS
    assert len(groups(spans)) == 1


@pytest.mark.parametrize("around", [None, "agent"])
@pytest.mark.parametrize("order", ["ours first", "theirs first", "in turns"])
def test_the_labelled_run_survives_in_any_order_of_arrival(store, around, order):
    ours, theirs = captured(), exported(around)
    in_turns = [span for pair in itertools.zip_longest(theirs, ours) for span in pair if span]
    for span in {"ours first": ours + theirs, "theirs first": theirs + ours, "in turns": in_turns}[order]:
        store.send([span])
    [expected] = documents(ours + theirs)
    assert {key: store.only()[key] for key in ("id", "reward", "data")} == {
        key: expected[key] for key in ("id", "reward", "data")
    }


@pytest.mark.parametrize("around", [None, "agent"])
@pytest.mark.parametrize("comes_late", [False, True])
@pytest.mark.parametrize("response_id", [RANDOM_ID, None])
def test_erasing_the_user_erases_the_other_view(store, around, comes_late, response_id):
    ours, theirs = captured(response_id=RANDOM_ID), exported(around, response_id=response_id)
    store.send(ours if comes_late else theirs + ours)
    Eraser(store.database, "default").by_subject(Subject("user_id", "ann"))
    assert not tables_holding(store.database, "shipped")
    store.send(theirs)
    assert store.all() == []
    assert not tables_holding(store.database, "shipped")


def test_the_other_view_brings_its_tool_spans_and_metrics():
    theirs = Tracing(scope="openai")
    with theirs.agent(**{"otel_traj.metric.steps": 2}):
        report(theirs)
        theirs.now -= 9 * SECOND
        theirs.ran_tool("c1", error="late")
    [document] = documents(captured() + theirs.spans)
    assert document["data"]["turns"][0]["messages"][-1]["is_error"]
    assert document["data"]["metadata"]["metrics"] == {"steps": 2}


def test_the_other_view_shows_the_sub_agents():
    inner = [([user("Look it up.")], assistant("Found."))]
    ours, theirs = Tracing(scope="otel_traj"), Tracing(scope="openai")
    with ours.agent(**{"otel_traj.run.id": "run-1"}), theirs.agent():
        for tracing in (ours, theirs):
            report(tracing)
            tracing.now -= 9 * SECOND
        with theirs.tool("c1"), theirs.agent("helper"):
            ours.now = theirs.now
            ours.chat(*inner[0], **{"gen_ai.response.id": "inner"})
            theirs.chat(*inner[0], **{"gen_ai.response.id": "inner"})
    [document] = documents(ours.spans + theirs.spans)
    threads = [(turn["thread"], turn["parent_tool_call_id"]) for turn in document["data"]["turns"]]
    assert threads == [("main", None), ("sub-1", "c1"), ("main", None)]


def test_runs_side_by_side_stay_apart_where_a_server_reuses_its_response_id():
    spans = []
    for name in ("a", "b", "b"):
        same = {"response_id": "always", "calls": [([user(name)], assistant("ok"))]}
        spans += captured(f"run-{len(spans)}", **same) + exported(**same)
    found = documents(spans)
    assert sorted((d["task"], d["reward"], len(d["data"]["metadata"]["trace_ids"])) for d in found) == [
        ("a", 1.0, 2),
        ("b", 1.0, 2),
        ("b", 1.0, 2),
    ]


@pytest.mark.parametrize(
    "differs",
    [
        {"response_id": "other-{}"},
        {"response_id": None, "calls": [([user("Where?")], assistant("Elsewhere."))]},
        {"calls": [([user("Who?")], assistant("Ann."))]},
        {"gen_ai.request.model": "another"},
    ],
    ids=str,
)
def test_another_call_at_the_same_time_is_another_run(differs):
    assert len(documents(captured() + exported("agent", **differs))) == 2


def test_one_instrumentations_runs_are_not_assembled_together():
    assert len(groups(captured("run-1") + captured("run-2"))) == 2
    assert len(groups(exported("agent") + exported("agent"))) == 2


def test_calls_with_equal_counts_are_not_assembled_together(store):
    spans = []
    for name in ("a", "b", "c"):
        same_counts = {"calls": [([user(name)], assistant("yes"))]}
        spans += captured(name, response_id=RANDOM_ID + name, **same_counts) + exported(response_id=None, **same_counts)
    assert [len(group) for group in groups(spans)] == [2, 2, 2]
    store.send(spans)
    with store.database.transaction() as connection:
        for trace_id in {f"{span.context.trace_id:032x}" for span in spans}:
            assert len(staging.keys_around(connection, "default", [trace_id])) == 2


@pytest.mark.parametrize("more", [{}, {"error": "429"}, {"response_id": "always"}], ids=str)
def test_one_instrumentations_bare_calls_are_not_assembled_together(store, more):
    spans = [span for _ in range(3) for span in exported(content=False, **{"response_id": None} | more)]
    assert len(groups(spans)) == len(spans)
    store.send(spans)
    with store.database.transaction() as connection:
        assert len(staging.keys_around(connection, "default", [f"{spans[0].context.trace_id:032x}"])) == 1


@pytest.mark.parametrize("differs", [{"service": "bank"}, {"user.id": "bob"}], ids=str)
@pytest.mark.parametrize(("response_id", "runs"), [(None, 2), (RANDOM_ID, 1)])
def test_only_a_response_id_joins_another_users_or_services_call(differs, response_id, runs):
    mine = exported(scope="langchain", response_id=RANDOM_ID, calls=CALLS[:1], **{"user.id": "ann"})
    theirs = exported("agent", response_id=response_id, calls=CALLS[:1], content=False, **differs)
    assert len(documents(mine + theirs)) == runs


def test_erasure_spares_another_call_with_the_same_counts(store):
    store.send(captured(response_id=RANDOM_ID))
    Eraser(store.database, "default").by_subject(Subject("user_id", "ann"))
    store.send(exported(response_id=None, calls=[([user("Who?")], assistant("Bob."))]))
    assert store.only()["task"] == "Who?"


@pytest.mark.parametrize("response_id", [RANDOM_ID, None])
def test_a_framework_with_traces_of_its_own_beside_a_traced_request_is_one_run(store, response_id):
    spans = exported("span", response_id=RANDOM_ID) + exported("agent", "langchain", response_id=response_id)
    for span in spans:
        store.send([span])
    [expected] = documents(spans)
    assert (store.only()["data"], expected["data"]["metadata"]["total_tokens"]) == (expected["data"], 221)


def test_a_failed_call_is_reported_once():
    failed = {"calls": [([user("Where?")], None)], "error": "500", "response_id": None}
    [document] = documents(captured(**failed) + exported(**failed))
    assert (document["data"]["metadata"]["status"], len(document["data"]["turns"])) == ("failed", 1)


@pytest.mark.parametrize("under_one_span", [False, True])
def test_a_frameworks_spans_beside_the_clients_are_one_run(under_one_span):
    tracing = Tracing()
    with ExitStack() as stack:
        if under_one_span:
            stack.enter_context(tracing.span())
        report(tracing, scope="openai")
        with tracing.agent():
            report(tracing, response_id=None, scope="langchain")
    data = tracing.document()["data"]
    assert (data["metadata"]["run_type"], data["metadata"]["total_tokens"]) == ("agent", 221)
    assert [said(turn) for turn in data["turns"]] == TURNS


def test_an_inner_span_may_hold_the_prompt_as_one_text(tracing):
    inner = {"type": "generation", "input": "user: Where?", "usage_details": json.dumps({"input": 100, "output": 10})}
    with tracing.chatting([user("Where?")], assistant("Here.")):  # noqa: SIM117
        with tracing.span("chat", {f"langfuse.observation.{key}": v for key, v in inner.items()}, scope="langfuse-sdk"):
            pass
    [turn] = tracing.document()["data"]["turns"]
    assert (said(turn), turn["fidelity"]) == (["user: Where?", "assistant: Here."], "exact")
