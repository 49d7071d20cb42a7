"""Erasure while spans are staged: what goes, what stays, and what late spans do."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_traj.assembly.erasure import Subject
from otel_traj.document import trajectory_id
from otel_traj.store.erasure import staged
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.ingest import rounds
from support.scenes import RUN_COUNT, play_every_kind_of_run
from support.spans import assistant, call, result, user
from support.tables import tables_holding

ANN, BOB = {"user.id": "ann-4711"}, {"user.id": "bob-0815"}
STAMP = {"otel_traj.run.id": "run-1"}


def erase_ann(store):
    return Eraser(store.database, "default").by_subject(Subject("user_id", "ann-4711"))


def left_of_ann(store):
    return tables_holding(store.database, "zebra") | tables_holding(store.database, "ann-4711")


def data(documents):
    return {document["id"]: document["data"] for document in documents}


def anns_run(tracing, **stamp):
    with tracing.agent(**ANN, **stamp):
        tracing.tool_loop("Where is my zebra?", **stamp)
        tracing.ran_tool("c1", result="zebra found", error="zebra bit")


@pytest.mark.parametrize("index", range(RUN_COUNT))
def test_each_kind_of_run_stays_deleted_and_leaves_the_others_whole(store, tracing, index):
    spans = play_every_kind_of_run(tracing)
    store.send(spans)
    expected = data(tracing.documents())
    store.records.delete("default", gone := list(expected)[index])
    del expected[gone]
    for span in random.Random(index).sample(spans, 8):
        store.send([span])
        assert data(store.all()) == expected
    store.send(spans)
    assert data(store.all()) == expected


def test_a_sibling_in_the_trace_stays_revisable(store, tracing):
    with tracing.span("batch", ANN):
        anns_run(tracing)
        with tracing.agent(**BOB):
            tracing.tool_loop("Where is my hat?")
    late = tracing.spans[-3]
    store.send([span for span in tracing.spans if span is not late])
    assert left_of_ann(store) >= {"staged", "trajectories"}
    assert erase_ann(store).erased == 1
    assert left_of_ann(store) == set()
    store.send([late])
    assert data(store.all()) == data(tracing.documents()[1:])


def test_a_sibling_keeps_the_user_that_it_inherits(store, tracing):
    with tracing.span("request", BOB):
        for request in ("zebra", "hat"):
            with tracing.agent():
                tracing.tool_loop(request)
    store.send(tracing.spans)
    first, second = tracing.documents()
    store.records.delete("default", first["id"])
    store.send(tracing.spans[-2:-1])
    assert data(store.all()) == data([second])
    assert tables_holding(store.database, "zebra") == set()
    store.records.delete("default", second["id"])
    assert tables_holding(store.database, "bob-0815") == set()


@pytest.mark.parametrize("stamp", [{}, STAMP])
@pytest.mark.parametrize("assembled", [True, False])
@pytest.mark.parametrize("first", [[3], [1, 3], [0, 1, 2, 3]])
def test_late_and_repeated_spans_neither_restore_a_run_nor_stay(store, tracing, stamp, assembled, first):
    anns_run(tracing, **stamp)
    (store.send if assembled else store.stage)([tracing.spans[index] for index in first])
    assert erase_ann(store).staged_traces == 1
    assert left_of_ann(store) == set()
    for spans in (tracing.spans[:1], tracing.spans[2:3], tracing.spans):
        store.send(spans)
        assert (store.all(), left_of_ann(store)) == ([], set())


def test_calls_under_an_erased_users_request_are_erased_when_they_arrive(store, tracing):
    with tracing.span("request", ANN):
        tracing.tool_loop("zebra")
    store.send(tracing.spans[2:])
    erase_ann(store)
    store.send(tracing.spans[:2])
    assert (store.all(), left_of_ann(store)) == ([], set())


def test_a_run_is_erased_in_all_its_traces_and_in_later_ones(store, tracing):
    for _ in range(3):
        anns_run(tracing, **STAMP)
    store.send(tracing.spans[:8])
    store.records.delete("default", store.only()["id"])
    assert left_of_ann(store) == set()
    store.send(tracing.spans[8:])
    assert (store.all(), left_of_ann(store)) == ([], set())


def test_a_bare_loop_that_goes_on_stays_erased(store, tracing):
    history = [user("zebra")]
    for step in range(4):
        tracing.chat(history, asks := assistant(None, call(f"c{step}")))
        history = [*history, asks, result(f"c{step}", "ok")]
    store.send(tracing.spans[:2])
    store.records.delete("default", store.only()["id"])
    for span in tracing.spans[2:] + tracing.spans:
        store.send([span])
        assert (store.all(), left_of_ann(store)) == ([], set())


def test_an_id_can_be_erased_before_its_run_is_assembled(store, tracing):
    anns_run(tracing, **STAMP)
    store.stage(tracing.spans)
    Eraser(store.database, "default").by_ids([trajectory_id("run-1")])
    assert left_of_ann(store) == set()
    store.send(tracing.spans)
    assert (store.all(), left_of_ann(store)) == ([], set())


def test_a_superseded_id_erases_its_successor(store, tracing):
    anns_run(tracing)
    store.send(tracing.spans[1:])
    early = store.only()["id"]
    store.send(tracing.spans)
    assert store.only()["id"] != early
    assert Eraser(store.database, "default").by_ids([early]).erased == 1
    assert left_of_ann(store) == set()


@pytest.mark.parametrize("readable", [True, False])
def test_a_trace_that_was_set_aside_is_erased_too(store, tracing, monkeypatch, readable):
    anns_run(tracing)
    with monkeypatch.context() as broken:
        broken.setattr(rounds, "assemble", None)
        store.send(tracing.spans)
        assert (store.all(), left_of_ann(store)) == ([], {"staged"})
        if not readable:
            broken.setattr(staged, "TraceGroup", None)
        erase_ann(store)
    assert left_of_ann(store) == set()
    store.send(tracing.spans)
    assert (store.all(), left_of_ann(store)) == ([], set())


def test_another_organisation_keeps_its_equal_trace(store, tracing):
    anns_run(tracing)
    store.send(tracing.spans)
    store.organization_id = "acme"
    store.send(tracing.spans)
    erase_ann(store)
    store.send(tracing.spans[:1])
    assert data(store.all()) == data(tracing.documents())


@pytest.mark.parametrize("chunk_bytes", [1, 2**18])
def test_a_damaged_trace_costs_the_others_in_its_batch_nothing(store, tracing, monkeypatch, chunk_bytes):
    monkeypatch.setattr(staged, "_CHUNK_BYTES", chunk_bytes)
    for _ in range(3):
        with tracing.span("batch"):
            anns_run(tracing)
            with tracing.agent(**BOB):
                tracing.tool_loop("Where is my hat?")
    late = tracing.spans[-4]
    store.send([span for span in tracing.spans if span is not late])
    with store.database.autocommit() as connection:
        damaged = f"{tracing.spans[0].context.trace_id:032x}"
        connection.execute("UPDATE otel_traj.staged SET body = 'zebra' WHERE trace_id = %s", (damaged,))
    documents = tracing.documents()
    erased = Eraser(store.database, "default").by_ids([document["id"] for document in documents[::2]])
    assert (erased.erased, erased.staged_traces, left_of_ann(store)) == (3, 3, set())
    store.send([late])
    assert data(store.all()) == data(documents[1::2])


def test_erasure_wins_a_race_with_assembly(store, tracing):
    for _ in range(20):
        anns_run(tracing)
    store.stage(tracing.spans)
    with ThreadPoolExecutor() as threads:
        senders = [threads.submit(store.send, tracing.spans[start::3]) for start in range(3)]
        erase_ann(store)
        for sender in senders:
            sender.result()
    assert (store.all(), left_of_ann(store)) == ([], set())
