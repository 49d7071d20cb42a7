"""Runs that are killed, paused or still going: their labels, their window, and their erasure."""

import re
import time
from datetime import timedelta

import pytest

import otel_traj
from otel_traj.assembly.erasure import Subject
from otel_traj.dialects import names
from otel_traj.store.erasure import deletion, staged
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.ingest import staging
from otel_traj.store.records.filters import Filters
from support.agent_loop import Conversation, two_tools_then_done
from support.spans import assistant, call, documents, user
from support.tables import tables_holding

LABELS = {
    "agent_id": "support",
    "user_id": "ann-4711",
    "conversation_id": "chat-82",
    "group": "g",
    "tags": ["prod"],
    "task": "Find it.",
    "attributes": {"plan": "gold"},
}
SUBJECTS = [Subject("user_id", "ann-4711"), Subject("conversation_id", "chat-82")]


def labels_of(document):
    return {name: (document | document["data"]["metadata"])[name] for name in LABELS}


def traces_of_ann(store):
    return {table for text in ("zebra", "ann-4711", "chat-82") for table in tables_holding(store.database, text)}


def windows(store):
    with store.database.autocommit() as connection:
        return {days.days for (days,) in connection.execute("SELECT expires_at - last_seen_at FROM otel_traj.traces")}


def let_pass(store, days):
    with store.database.transaction() as connection:
        connection.execute(
            "UPDATE otel_traj.traces SET last_seen_at = last_seen_at - %(t)s, expires_at = expires_at - %(t)s, "
            "due_at = due_at - %(t)s, changed = due_at IS NOT NULL",
            {"t": timedelta(days=days)},
        )
    assert store.assembler.drain(60)
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.erased_subjects SET erased_at = erased_at - %s", (timedelta(days=days),))
        staging.expire(connection, 1000)
        staged.forget_old_erasures(connection)


@pytest.fixture
def play(llm, openai_client, captured):
    """Returns the spans of a run: a tool, three calls with a tool between each two, and the run's own."""

    def play(**labels):
        before, llm.default = len(captured.spans), two_tools_then_done("c")
        with otel_traj.run(**LABELS | labels):
            otel_traj.tool(lambda: "zebra", name="prepare")()
            Conversation("Where is my zebra?").finish(openai_client)
        return captured.spans[before:]

    return play


def test_any_one_call_has_the_labels_of_its_run(play):
    for span in play()[1::2]:
        [document] = documents([span])
        assert (labels_of(document), document["data"]["metadata"]["status"]) == (LABELS, "incomplete")


def test_another_instrumentations_call_has_them_too_without_the_content(captured):
    with otel_traj.run(**LABELS):
        captured.provider.get_tracer("other").start_span("chat m", attributes={names.OPERATION: "chat"}).end()
    assert labels_of(*documents(captured.spans[:1])) == LABELS | {"task": None, "attributes": {}}


def test_a_long_label_outlives_a_lost_call_without_being_on_every_span(play):
    spans = play(task="long " * 1000)
    assert [span.name for span in spans[:-1] if names.TASK in span.attributes] == ["chat m"] * 2
    assert labels_of(*documents(spans[2:-1])) == LABELS | {"task": labels_of(*documents(spans))["task"]}


def test_a_huge_label_does_not_cut_the_call(play):
    spans = play(task="x" * 3_000_000)
    assert len(spans[1].attributes[names.TASK]) < 2**16
    assert names.ALTERED not in spans[1].attributes


@pytest.mark.parametrize("outer_user", ["ann-4711", None])
def test_a_sub_agent_gives_the_run_only_a_user_that_it_lacks(play, captured, outer_user):
    with otel_traj.run(**LABELS | {"user_id": outer_user}):
        play(agent_id="helper", user_id="bob", conversation_id="other", task="Help.", tags=["inner"], group="h")
    for spans in (captured.spans, captured.spans[:-1], captured.spans[:-2]):
        assert labels_of(*documents(spans)) == LABELS | {"user_id": outer_user or "bob"}


def test_repeated_labels_keep_to_the_content_and_redaction_settings(play, captured):
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False, redact=[re.compile("ann|chat-82")])
    spans = play()
    assert labels_of(*documents(spans[:-1])) == labels_of(*documents(spans))
    assert not [span for span in spans if re.search("Find it|ann-4711|chat-82", span.to_json())]


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.field)
@pytest.mark.parametrize("assembled", [True, False])
@pytest.mark.parametrize("arrived", [0, 1, 2])
def test_erasure_reaches_a_run_in_progress_and_what_follows(store, play, subject, assembled, arrived):
    spans = play()
    (store.send if assembled else store.stage)(spans[:arrived])
    Eraser(store.database, "default").by_subject(subject)
    assert traces_of_ann(store) == set()
    for late in (spans[:1], spans[2:3], spans[3:4], spans):
        store.send(late)
        assert (store.all(), traces_of_ann(store)) == ([], set())
    store.send(play())
    assert labels_of(store.only()) == LABELS


@pytest.mark.parametrize("when", ["not arrived", "staged", "assembled", "closed"])
def test_erasure_reaches_a_run_through_the_user_of_a_nested_run(store, play, captured, when):
    with otel_traj.run(user_id="bob"):
        play()
    if when != "not arrived":
        (store.stage if when == "staged" else store.send)(captured.spans)
    if when == "closed":
        let_pass(store, 2)
    Eraser(store.database, "default").by_subject(SUBJECTS[0])
    assert (store.all(), traces_of_ann(store)) == ([], set())
    store.send(captured.spans)
    assert (store.all(), traces_of_ann(store)) == ([], set())


def test_erasure_reaches_a_run_that_names_its_user_last(store, tracing):
    tracing.now = time.time_ns() - 10**12
    with tracing.agent(**{"user.id": "ann-4711"}):
        tracing.tool_loop("zebra")
    store.send(tracing.spans[:-1])
    Eraser(store.database, "default").by_subject(SUBJECTS[0])
    store.send(tracing.spans[-1:])
    assert (store.all(), traces_of_ann(store)) == ([], set())
    let_pass(store, 31)
    assert store.count("erased_subjects") == 0


def test_a_run_goes_on_after_29_days_and_then_has_the_usual_window(store, play):
    spans = play()
    store.send(spans[:2])
    let_pass(store, 29)
    assert store.only()["data"]["metadata"]["status"] == "incomplete"
    assert store.send(spans[2:]) == 0
    assert store.only()["data"] == documents(spans)[0]["data"]
    let_pass(store, 2)
    assert store.count("staged") == 0


def test_all_traces_of_a_run_wait_and_all_are_released(store, tracing):
    stamp = {names.RUN_ID: "run-1"}
    tracing.tool_loop(**stamp)
    with tracing.agent(**stamp):
        pass
    store.send(tracing.spans[:2])
    assert windows(store) == {30}
    store.send(tracing.spans[2:])
    assert windows(store) == {1}


def test_a_run_that_never_ends_closes_after_30_days(store, play):
    store.send(play()[:2])
    let_pass(store, 31)
    assert (store.count("staged"), labels_of(store.only())) == (0, LABELS)


def test_a_bare_loop_that_broke_off_does_not_wait(store, tracing):
    tracing.chat([user("Go.")], assistant(None, call("c1")))
    store.send(tracing.spans)
    let_pass(store, 2)
    assert store.count("staged") == 0


@pytest.mark.parametrize("how", ["pruned", "erased"])
def test_a_deleted_run_does_not_wait(store, play, how):
    spans = play()
    store.send(spans[:2])
    let_pass(store, 2)
    if how == "pruned":
        assert sum(deletion.prune(store.database, Filters("default"), deletion.RetentionRules(older_than_s=0))) == 1
    else:
        Eraser(store.database, "default").by_subject(SUBJECTS[0])
    assert traces_of_ann(store) == set()
    let_pass(store, 0)
    assert store.count("staged") == 0
    store.send(spans)
    assert (store.all(), traces_of_ann(store)) == ([], set())
