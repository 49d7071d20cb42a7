"""Feedback by each id, early and late, through the store, `convert`, exports and erasure."""

import msgspec
import pytest

from otel_traj import pipeline
from otel_traj.assembly.erasure import Subject
from otel_traj.document import trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.formats.exporters.otlp import write
from otel_traj.formats.importers.documents import read_document
from otel_traj.otlp import read_json, read_protobuf_traces
from otel_traj.redaction import Redactor
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.ingest import staging
from otel_traj.store.records import feedback
from otel_traj.store.records.imports import import_records
from support.spans import assistant, documents, otlp, user

RESPONSE = "chatcmpl-Zx81kQp0aLm3Vt7YhG2d"
KEY = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ" * 2
TARGETS = {
    "run": ({"otel_traj.run.id": "run-1"}, {}),
    "response": ({}, {"gen_ai.response.id": RESPONSE}),
    "conversation": ({}, {"gen_ai.conversation.id": "chat"}),
}
by_each_id = pytest.mark.parametrize("by", TARGETS)


def chat(tracing, run_id="run-1", response=RESPONSE):
    """The spans of one turn."""
    known = len(tracing.spans)
    with tracing.agent(**{"otel_traj.run.id": run_id, "gen_ai.conversation.id": "chat", "user.id": "ann"}):
        tracing.chat([user(f"Where is parcel {run_id}?")], assistant("Gone."), **{"gen_ai.response.id": response})
    return tracing.spans[known:]


def evaluate(tracing, span, value, comment, name="thumbs", **more):
    given = {"name": name, "score.value": value, "explanation": comment}
    attributes = {f"gen_ai.evaluation.{key}": each for key, each in given.items() if each is not None}
    span.add_event("gen_ai.evaluation.result", attributes | more, timestamp=tracing.now)


def opinion(tracing, by, value=0.0, comment="wrong parcel", name="thumbs"):
    """A span of another process, in a trace of its own."""
    with tracing.span("POST /rate", TARGETS[by][0]) as span:
        evaluate(tracing, span, value, comment, name, **TARGETS[by][1])
    return tracing.spans[-1:]


def said(record):
    return [(each["name"], each["value"], each["comment"]) for each in record["feedback"]]


def scored(record):
    return record["feedback"], record["reward"], record["data"]["metadata"]["metrics"]


def close_windows(store):
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET expires_at = now() - interval '1 s', due_at = NULL")
        staging.expire(connection, 100)


def staged_text(store):
    with store.database.autocommit() as connection:
        traces = [row[0] for row in connection.execute("SELECT trace_id FROM otel_traj.traces")]
        return repr(staging.load(connection, "default", traces).observations(traces))


@by_each_id
@pytest.mark.parametrize("when", ["early", "late"])
def test_feedback_finds_its_run_once_and_as_convert_does(tracing, store, by, when):
    run, given = chat(tracing), opinion(tracing, by, comment=f"wrong parcel {KEY}")
    store.send(given if when == "early" else run)
    if when == "late":
        close_windows(store)
    for spans in (run if when == "early" else given, given):
        store.send(spans)
    record = store.only()
    [(name, value, comment)] = said(record)
    assert (name, value, record["reward"], record["data"]["metadata"]["metrics"]) == ("thumbs", 0, 0, {"thumbs": 0})
    assert comment.startswith("wrong parcel [")
    assert KEY not in comment
    assert scored(record) == scored(*documents(run, given, given))


def test_an_event_on_a_runs_span_keeps_its_explanation_also_after_the_window(tracing, store):
    with tracing.agent() as agent:
        tracing.tool_loop()
        evaluate(tracing, agent, 1.0, "right")
    store.send(tracing.spans)
    assert scored(store.only()) == scored(tracing.document())
    close_windows(store)
    with tracing.under(agent), tracing.span() as span:
        evaluate(tracing, span, None, "too long", "style", **{"gen_ai.evaluation.score.label": "wordy"})
    store.send(tracing.spans)
    assert said(store.only()) == [("thumbs", 1, "right"), ("style", None, "wordy: too long")]
    assert store.only()["reward"] == 1


def test_the_latest_value_of_the_only_name_is_the_reward(tracing, store):
    store.send(chat(tracing))
    for by, value, name, reward in [
        ("run", 0, "thumbs", 0),
        ("response", 1, "thumbs", 1),
        ("run", 0, "thumbs", 0),
        ("conversation", 5, "stars", None),
    ]:
        store.send(opinion(tracing, by, value, None, name))
        assert store.only()["reward"] == reward
    assert said(store.only()) == [("thumbs", 1, None), ("thumbs", 0, None), ("stars", 5, None)]
    assert scored(store.only()) == scored(tracing.document())


def test_feedback_on_a_conversation_moves_to_a_turn_that_was_still_on_its_way(tracing, store):
    first, up = chat(tracing), opinion(tracing, "conversation", 1, None)
    second, again = chat(tracing, "run-2", "b"), opinion(tracing, "conversation", 1, None)
    third, down = chat(tracing, "run-3", "c"), opinion(tracing, "conversation", 0)
    for spans in (first, up, again, second, down, third, chat(tracing, "run-4", "d")):
        store.send(spans)
    assert [record["reward"] for record in store.all()] == [None, 0, 1, 1]
    assert list(map(scored, store.all()[::-1])) == list(map(scored, tracing.documents()))


def test_early_feedback_leaves_an_older_run_whose_response_had_the_same_short_id(tracing, store):
    older, own = chat(tracing, "run-1", "chatcmpl-417"), chat(tracing, "run-2", "chatcmpl-417")
    with tracing.span("POST /rate") as span:
        evaluate(tracing, span, 0.0, "mine", **{"gen_ai.response.id": "chatcmpl-417"})
    for spans in (older, tracing.spans[-1:], own):
        store.send(spans)
    assert [(said(run), run["reward"]) for run in store.all()] == [([("thumbs", 0, "mine")], 0), ([], None)]


@by_each_id
@pytest.mark.parametrize("run_is", ["stored", "staged", "on its way"])
def test_erasing_a_user_takes_the_feedback_along(tracing, store, by, run_is):
    tracing.now = 1_700_000_000 * 10**9
    run, given = chat(tracing), opinion(tracing, by)
    store.send(given)
    if run_is != "on its way":
        (store.send if run_is == "stored" else store.stage)(run)
    Eraser(store.database, "default").by_subject(Subject("user_id", "ann"))
    store.send(run)
    assert (store.all(), store.count("feedback")) == ([], 0)
    assert "wrong parcel" not in staged_text(store)
    store.send(given)
    assert store.count("feedback") == 0


def test_the_sweep_attaches_what_a_race_left_and_drops_what_has_no_run(tracing, store):
    store.send(chat(tracing) + opinion(tracing, "response"))
    with store.database.autocommit() as connection:
        connection.execute("UPDATE otel_traj.feedback SET trajectory_id = '', pending_since = now()")
        feedback.sweep(connection, RewardRange())
        assert said(store.only()) == [("thumbs", 0, "wrong parcel")]
        connection.execute("UPDATE otel_traj.feedback SET trajectory_id = 'x', pending_since = '2000-01-01'")
        feedback.sweep(connection, RewardRange())
    assert store.count("feedback") == 0


def test_exports_carry_feedback_and_later_feedback_still_changes_the_reward(tracing, store):
    chat(tracing), opinion(tracing, "response"), opinion(tracing, "conversation", None, "slow", "note")
    [record] = pipeline.convert([read_protobuf_traces(otlp(tracing.spans))])
    [from_spans] = pipeline.convert([read_json(bytes(write(record)), "traces")])
    assert from_spans.feedback == record.feedback
    exported = msgspec.to_builtins(record)
    for _ in range(2):
        import_records(store.database, "default", [read_document(exported)], RewardRange(), Redactor())
    restored = store.get(trajectory_id("run-1"))
    assert (scored(restored), restored["updated_at"]) == (scored(exported), exported["updated_at"])
    store.send(opinion(tracing, "response", 1, None))
    assert store.only()["reward"] == 1
