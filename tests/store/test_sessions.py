"""A session's runs in the store: as they grow, and beside the same work seen through spans."""

import uuid

import pytest

from fixtures.store import new_store
from otel_traj.assembly.erasure import Subject
from otel_traj.document import Message, Reasoning, Text
from otel_traj.document.scores import RewardRange
from otel_traj.formats.importers.sessions.events import Call, Context, Interruption, Prompt, Session
from otel_traj.formats.importers.sessions.runs import runs_of
from otel_traj.providers import Reply, Request, Usage
from otel_traj.providers.values import tool_call
from otel_traj.redaction import Redactor
from otel_traj.store.erasure.deletion import Eraser
from otel_traj.store.records.imports import import_records
from support.spans import assistant, user
from support.tables import tables_holding

START_S = 1_790_000_000
SESSION_ID = "5b8aa5a2-d2c8-72e8-321c-f37308d69df2"
IDS = ["msg_01AbCdEf12345678", "msg_02AbCdEf12345678"]


@pytest.fixture
def store(shared_database):
    return new_store(shared_database)


def add(store, calls=2, ids=IDS, is_exact=False, usage=(None, None), start_s=START_S):
    asked = Message("user", [Text("Fix it")])
    events = [Prompt("p1", start_s, [asked], "Fix it")]
    for number in range(calls):
        reply = Reply(id=ids and ids[number], choices=[Message("assistant", [Text(f"Step {number}")])])
        reply.usage = Usage(input_tokens=usage[0], output_tokens=usage[1])
        request = Request(messages=[asked]) if is_exact else None
        events += [Call(reply=reply, time=start_s + 3 * number + 3, request=request), Context(asked)]
    return imported(store, events)


def imported(store, events):
    runs = list(runs_of(Session("codex", SESSION_ID, events)))
    return +import_records(store.database, store.organization_id, runs, RewardRange(), Redactor())


def spans(tracing, calls=2, ids=IDS, conversation=SESSION_ID, has_content=True, asked="Fix it"):
    with tracing.agent("proxy", **{"gen_ai.conversation.id": conversation}):
        for number in range(calls):
            content = ([user(asked)], assistant(f"Step {number}")) if has_content else (None, None)
            tracing.chat(*content, **{"gen_ai.response.id": ids and ids[number]})
    return tracing.spans


def test_a_run_is_revised_only_by_a_fuller_one_and_keeps_its_reward_and_tags(store):
    assert add(store, calls=1) == {"added": 1}
    store.records.update(store.organization_id, store.only()["id"], reward=1.0, tags=["kept"])
    assert [add(store), add(store), add(store, calls=1)] == [{"revised": 1}, {"known": 1}, {"known": 1}]
    run = store.only()
    assert (len(run["data"]["turns"]), run["reward"], run["tags"]) == (2, 1.0, ["kept"])
    store.records.update(store.organization_id, run["id"], data={"edited": True})
    assert add(store, is_exact=True) == {"known": 1}


def test_a_reply_that_is_written_a_block_at_a_time_is_stored_whole(store):
    def state(parts, calls=(), after=()):
        reply = Reply(choices=[Message("assistant", parts, list(calls))])
        asked = Prompt("p1", START_S, [Message("user", [Text("Fix it")])])
        return [asked, Call(reply=reply, time=START_S + 1), *after]

    thought = Reasoning("Hm.")
    states = [
        state([thought]),
        state([thought, Text("I will")]),
        state([thought, Text("I will look.")]),
        state([thought, Text("I will look.")], after=[Interruption()]),
        state([thought, Text("I will look.")], [tool_call("c1", "ls", {})]),
    ]
    assert [imported(store, each) for each in states] == [{"added": 1}, *[{"revised": 1}] * 4]
    assert [imported(store, each) for each in states] == [{"known": 1}] * 5


@pytest.mark.parametrize("file_first", [True, False])
@pytest.mark.parametrize(
    ("in_file", "in_spans", "agents"),
    [
        ({}, {}, ["proxy"]),
        ({}, {"conversation": None}, ["proxy"]),
        ({"ids": None}, {}, ["proxy"]),
        ({"ids": None, "usage": (100, 10)}, {"conversation": None}, ["proxy"]),
        ({"ids": None, "usage": (100, 11)}, {"conversation": None}, ["codex", "proxy"]),
        ({"ids": None, "usage": (100, 10)}, {"conversation": "s2"}, ["codex", "proxy"]),
        ({"is_exact": True}, {}, ["codex"]),
        ({}, {"calls": 1}, ["codex"]),
        ({}, {"has_content": False, "ids": None}, ["codex"]),
        ({}, {"has_content": False, "ids": ["req_1", "req_2"]}, ["codex"]),
        ({}, {"ids": ["a", "b"], "asked": "Write a title"}, ["codex", "proxy"]),
        ({"ids": ["1", "2"]}, {"ids": ["1", "2"], "conversation": "s2"}, ["codex", "proxy"]),
    ],
)
def test_two_routes_give_one_run_in_either_order(store, tracing, file_first, in_file, in_spans, agents):
    sent = spans(tracing, **in_spans)
    steps = [lambda: add(store, **in_file), lambda: store.send(sent)]
    for step in (steps if file_first else steps[::-1]) + steps:
        step()
    assert sorted(run["agent_id"] for run in store.all()) == agents


def test_the_superseded_id_resolves_and_its_spans_go_with_the_run(store, tracing):
    store.send(sent := spans(tracing, calls=1, asked="a private wish"))
    first_id = store.only()["id"]
    store.records.reward(store.organization_id, first_id, 0.5)
    add(store)
    assert (store.get(first_id)["agent_id"], store.only()["reward"]) == ("codex", 0.5)
    Eraser(store.database, store.organization_id).by_ids([store.only()["id"]])
    assert not tables_holding(store.database, "a private wish")
    store.send(sent)
    assert (add(store), store.all()) == ({"deleted": 1}, [])


@pytest.mark.parametrize("by_id", [True, False])
def test_a_file_does_not_bring_back_what_was_deleted_as_spans(store, tracing, by_id):
    store.send(spans(tracing, ids=IDS if by_id else None))
    eraser = Eraser(store.database, store.organization_id)
    eraser.by_ids([store.only()["id"]]) if by_id else eraser.by_subject(Subject("conversation_id", SESSION_ID))
    assert (add(store), store.all()) == ({"deleted": 1}, [])


@pytest.mark.parametrize("file_first", [True, False])
@pytest.mark.parametrize(
    ("in_file", "in_spans", "left"),
    [
        ({}, {"conversation": None}, 0),
        ({}, {"has_content": False, "ids": ["req_1", "req_2"]}, 0),
        ({}, {"ids": None}, 0),
        ({}, {"ids": None, "conversation": SESSION_ID[::-1]}, 1),
        # Gemini CLI and OpenCode, whose files have no response ids, through the proxy.
        ({"ids": None, "usage": (100, 10)}, {"conversation": None}, 0),
        ({"ids": None, "usage": (100, 11)}, {"conversation": None}, 1),
        ({"ids": None, "usage": (100, 10)}, {"conversation": "s2"}, 1),
        ({"ids": None, "usage": (100, 10), "start_s": START_S - 60}, {"conversation": None}, 1),
        # One report goes on beyond the other.
        ({"calls": 1}, {"conversation": None}, 0),
        ({"calls": 1}, {"calls": 9, "ids": None}, 0),
        # Another attempt, which cost the same.
        ({"usage": (100, 10)}, {"conversation": None, "ids": [each[::-1] for each in IDS]}, 1),
    ],
)
def test_a_run_deleted_before_its_other_report_comes_stays_deleted(store, tracing, file_first, in_file, in_spans, left):
    sent = spans(tracing, asked=(wish := f"a wish of {uuid.uuid4()}"), **in_spans)
    first, second = [lambda: add(store, **in_file), lambda: store.send(sent)][:: 1 if file_first else -1]
    first()
    deleted_id = store.only()["id"]
    for _ in range(2):
        Eraser(store.database, store.organization_id).by_ids([deleted_id])
    second()
    assert len(store.all()) == left
    assert left or not tables_holding(store.database, wish)
