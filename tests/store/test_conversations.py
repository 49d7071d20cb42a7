"""Which runs share a conversation, whatever the order in which they arrive."""

import json
import random

import pytest

import otel_traj
from fixtures.capture import Captured
from fixtures.store import new_store
from otel_traj.assembly.erasure import Subject
from otel_traj.dialects import names
from otel_traj.redaction import pseudonym
from otel_traj.search.summary import summarise
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.processing import Summaries, Summary, read_revision
from otel_traj.store.records.linking import link_queued
from support import llm_openai
from support.spans import assistant, documents, system, user
from support.tables import tables_holding

LONG = "Parcels leave our warehouse within two working days, and the carrier then takes three more to reach you."


def say(tracing, name, *texts, who=None, after=None, settings=None, **attributes):
    """One run, whose last text is the reply. Returns its spans."""
    *prompt, reply = [(assistant if at % 2 == 0 else user)(text) for at, text in enumerate(reversed(texts))][::-1]
    attributes |= {"gen_ai.response.id": name, "gen_ai.request.previous_response.id": after}
    attributes["otel_traj.request.settings"] = json.dumps(settings or {"user": who})
    tracing.chat([system(f"It is {name}"), *prompt], reply, **attributes)
    return tracing.spans[-1:]


def send(store, spans):
    store.send(spans)
    while link_queued(store.database):
        pass


def by_name(store):
    return {run["data"]["turns"][0]["response_id"]: run for run in store.all()}


def conversations(store):
    found = {}
    for name, run in sorted(by_name(store).items()):
        found.setdefault(run["data"]["metadata"]["conversation_id"], []).append(name)
    found.pop(None, None)
    return found


def test_runs_are_linked_by_their_history_in_any_order_and_never_across_people(shared_database, tracing):
    runs = [
        # Whole, trimmed, and with an edited third message.
        ("a1", "Where is it?", "Which?"),
        ("a2", "Where is it?", "Which?\n", "17", "Late."),
        ("a3", "17", "Late.", "Refund", "Done."),
        ("a4", "Where is it?", "Which?", "17", "Late.", "Resend", "Sent."),
        # Equal openings. The first was continued before the second began.
        ("b1", "hi", "Hello"),
        ("b2", "hi", "Hello", "Bill", "Paid."),
        ("c1", "hi", "Hello"),
        ("c2", "hi", "Hello", "Hours", "Nine."),
        ("c3", "hi", "Hello", "Hours", "Nine.", "Thanks", "Bye"),
        # A cached opening, shown to two people.
        ("d1", "Start", "Welcome"),
        ("d2", "Start", "Welcome", "Mine", "One"),
        ("e2", "Start", "Welcome", "Yours", "Two"),
        # The history keeps the question without the retrieved text.
        ("f1", "Sources: FAQ. Question: How long?", LONG),
        ("f2", "How long?", LONG, "Sources: none. Question: Why?", "Distance."),
        # A cache gave one person's reply to another, who had asked something else.
        ("g1", "Is my medicine on its way?", LONG.upper()),
        ("h2", "When do you ship?", LONG.upper(), "Thanks", "Welcome!"),
    ]
    spans = [say(tracing, *run) for run in runs]
    spans += [say(tracing, f"{who}1", "hi", "Hello", who=who) for who in "uv"]
    spans += [say(tracing, f"{who}2", "hi", "Hello", "yes", "OK", who=who) for who in "uvw"]
    spans += [say(tracing, "p1", "Book it", "Sure?"), say(tracing, "p2", "yes", "Booked", after="p1")]
    spans += [say(tracing, "q2", "yes", "Booked", after="p1", who="q")]
    orders = [[tracing.spans], spans[::-1], random.Random(1).sample(spans, len(spans))]
    found = []
    for order in orders:
        store = new_store(shared_database)
        for each in order:
            send(store, each)
        found.append(conversations(store))
    expected = ["a1 a2 a3 a4", "b1 b2", "c2 c3", "f1 f2", "p1 p2", "u1 u2", "v1 v2"]
    assert [" ".join(its) for its in found[0].values()] == expected
    assert found[0] == found[1] == found[2]


def test_a_summary_quotes_no_run_that_names_another_conversation(shared_database, tracing):
    store = new_store(shared_database)
    say(tracing, "1", "My kettle came with a broken lid", "Sure?", who="app", **{names.CONVERSATION_ID: "one"})
    say(tracing, "2", "Sure?", "yes", "OK", who="app", **{names.CONVERSATION_ID: "two"})
    send(store, tracing.spans)
    assert read_revision(store.database, store.organization_id, by_name(store)["2"]["id"]).earlier_tasks == []


def test_a_conversation_outlives_its_first_run_and_is_erased_whole(shared_database, tracing):
    store = new_store(shared_database)
    send(store, say(tracing, "1", "A", "a") + say(tracing, "2", "A", "a", "B", "b"))
    [name] = conversations(store)
    store.records.delete(store.organization_id, by_name(store)["1"]["id"])
    store.send(say(tracing, "3", "A", "a", "B", "b", "C", "c") + say(tracing, "other", "X", "x"))
    assert Eraser(store.database, store.organization_id).by_subject(Subject("conversation_id", name)).erased == 2
    assert list(by_name(store)) == ["other"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"user": "ann", "safety_identifier": "hash"}, ("ann", None)),
        ({"safety_identifier": "hash", "metadata": {"chatId": 7}}, ("hash", "7")),
        ({"metadata": {"user_id": '{"device_id":"d","account_uuid":"","session_id":"s"}'}}, ("d", "s")),
        ({"metadata": {"user_id": "user_ab12_account_u-1_session_s-1"}}, ("u-1", "s-1")),
        ({"user": "[REDACTED:email]", "metadata": "x"}, (None, None)),
    ],
)
def test_the_request_names_user_and_conversation_unless_the_run_does(tracing, settings, expected):
    say(tracing, "1", "A", "a", settings=settings)
    with tracing.agent("bot", **{"user.id": "given", "gen_ai.conversation.id": "chat"}):
        say(tracing, "2", "A", "a", settings=settings)
    found = [run["data"]["metadata"] for run in documents(tracing.spans)]
    assert {(each["user_id"], each["conversation_id"]) for each in found} == {expected, ("given", "chat")}
    assert not any("other_user_ids" in each for each in found)


@pytest.mark.parametrize("history", ["by response", "by conversation", "trimmed"])
def test_a_follow_up_is_about_an_earlier_run_only_until_that_is_erased(shared_database, tracing, history):
    store, summaries = new_store(shared_database), Summaries(shared_database)
    asked = "My xylophone came with a broken bar"
    held = {names.PARTIAL_INPUT: True, names.CONVERSATION_ID: "conv_1"} if history == "by conversation" else {}
    kept = ["Replace it?"] if history == "trimmed" else []
    say(tracing, "1", asked, "Replace it?", who="x", **held)
    say(tracing, "2", *kept, "yes", "OK", after="1" if history == "by response" else None, who="x", **held)
    send(store, tracing.spans)

    def summarised():
        run = read_revision(store.database, store.organization_id, by_name(store)["2"]["id"])
        return run, Summary(*summarise(run.agent_id, run.task, run.data(), "", run.earlier_tasks), None)

    stale = summarised()
    assert summaries.save(*stale)
    assert by_name(store)["2"]["searchable_summary"] == " ".join(
        [f"Request: yes. About: {asked}.", *kept, "Answer: OK."]
    )
    store.records.delete(store.organization_id, by_name(store)["1"]["id"])
    assert not summaries.save(*stale)
    assert not tables_holding(store.database, "xylophone")
    assert summarised()[1].text == "Request: yes. Answer: OK."
    assert Eraser(store.database, store.organization_id).by_subject(Subject("user_id", "x")).erased == 1


def test_users_whose_names_are_redacted_in_the_agent_stay_apart(strict_capture, llm, openai_client):
    captured = Captured()
    otel_traj.instrument(tracer_provider=captured.provider, redact=["email"])
    for who in ("ann@example.com", "bob@example.com"):
        llm.script(llm_openai.reply("Hello"))
        openai_client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], user=who)
    assert "example.com" not in str([dict(span.attributes) for span in captured.spans])
    found = {run["data"]["metadata"]["user_id"] for run in documents(captured.spans)}
    assert found == {pseudonym("ann@example.com"), pseudonym("bob@example.com")}
