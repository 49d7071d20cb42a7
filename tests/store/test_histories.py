"""History that runs share is stored once, reads back whole, and goes with the last run that holds it."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from otel_traj import jsontext
from otel_traj.assembly.erasure import Subject
from otel_traj.document import Trajectory
from otel_traj.document.scores import RewardRange
from otel_traj.errors import InvalidInputError
from otel_traj.formats.importers.documents import read_document
from otel_traj.redaction import Redactor
from otel_traj.store import histories
from otel_traj.store.erasure.deletion import Eraser, RetentionRules, prune
from otel_traj.store.processing import read_revision
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.imports import import_records
from otel_traj.store.records.rows import pack
from support.spans import assistant, call, documents, result, system, user
from support.tables import texts_by_table

HOLD = "INSERT INTO otel_traj.staged (organization_id, trace_id, format, body, histories) VALUES ('a', %s, 1, '', %s)"


def history(*texts, organization_id="a"):
    node = None
    for text in texts:
        node = histories.extend(organization_id, node, text.encode())
    return node


def hold(connection, holder, held):
    histories.save(connection, [held])
    connection.execute(HOLD, (holder, [held.key]))


def release(database, holder):
    with database.autocommit() as connection:
        connection.execute("DELETE FROM otel_traj.staged WHERE trace_id = %s", (holder,))
    histories.delete_unused(database)


def stored_messages(database):
    with database.autocommit() as connection:
        rows = connection.execute("SELECT body FROM otel_traj.histories WHERE body IS NOT NULL")
        return sorted(histories.zstd.decompress(body).decode() for (body,) in rows)


def test_a_message_is_stored_once_in_an_organisation_and_goes_with_its_last_history(database):
    long = [f"{n:04}" for n in range(1100)]
    held = {
        "long": history(*long),
        "branch": history(*long[:20], "branch"),
        "window": history(*long[10:30]),
        "foreign": history(long[0], organization_id="b"),
    }
    for holder, each in held.items():
        with database.transaction() as connection:
            hold(connection, holder, each)
    with database.transaction() as connection:
        histories.save(connection, [history(*long[:5], "never named by a row")])
    histories.delete_unused(database)
    assert stored_messages(database) == sorted([*long, "branch", long[0]])

    release(database, "long")
    assert stored_messages(database) == sorted([*long[:30], "branch", long[0]])
    with database.autocommit() as connection:
        loaded = histories.load(connection, [each.key for each in held.values()])
    assert held.pop("long").key not in loaded
    assert [loaded[each.key].messages() for each in held.values()] == [each.messages() for each in held.values()]


def test_a_deletion_spares_what_an_open_transaction_builds_on_until_that_fails(database):
    with database.transaction() as connection:
        hold(connection, "first", history("one", "two", "three"))
    with database.transaction() as connection:
        hold(connection, "second", history("one", "two", "other"))
        release(database, "first")
    assert stored_messages(database) == ["one", "other", "two"]

    with database.autocommit() as connection, connection.transaction(force_rollback=True):
        hold(connection, "third", history("one", "two", "other", "more"))
        release(database, "second")
    histories.delete_unused(database)
    assert stored_messages(database) == []


def said(number):
    return f"zebra{number}x " + "and so on " * 150


def marks(text):
    return set(re.findall(r"zebra\d+x", text))


def play_chat(tracing, rng, turns, *, varied=True):
    """The spans of each run. A varied chat branches, forgets its start, uses tools and is given reminders."""
    runs, earlier = [], [[]]
    for turn in range(turns):
        history = rng.choice(earlier[-3:]) if varied else earlier[-1]
        if varied and rng.random() < 0.2:
            history = history[next((i for i in range(1, len(history)) if history[i]["role"] == "user"), 0) :]
        history = [*history, *[system("Mind the rules.")] * (turn == 2), user(said(turn * 10))]
        prompt, first = [system(f"It is {turn} o'clock.")], len(tracing.spans)
        named = {"gen_ai.conversation.id": "chat"} if rng.random() < 0.5 else {}
        with tracing.agent(**{"user.id": f"user-{turn}"}, **named):
            if varied and rng.random() < 0.3:
                tracing.chat(prompt + history, asks := assistant(None, call(f"c{turn}", order=turn)))
                history += asks, result(f"c{turn}", said(turn * 10 + 1))
            tracing.chat(prompt + history, reply := assistant(said(turn * 10 + 2)))
        earlier.append([*history, reply])
        runs.append(tracing.spans[first:])
    return runs


def add(store, spans, way):
    """Stores the run in one of three ways, and returns its record as it must read back."""
    [record] = documents(spans)
    if way == "record":
        store.send(spans)
    elif way == "import":
        import_records(store.database, "default", [msgspec.convert(record, Trajectory)], RewardRange(), Redactor())
    else:
        record["id"] = store.records.create("default", "chat", record["data"]).id
    return record


def remove(store, record, way):
    user_id = record["data"]["metadata"]["user_id"]
    if way == "delete":
        store.records.delete("default", record["id"])
    elif way == "erase":
        Eraser(store.database, "default").by_subject(Subject("user_id", user_id))
    else:
        assert sum(prune(store.database, Filters("default", user_id=user_id), RetentionRules(keep=0))) == 1


def assert_holds_only(store, records):
    expected = {record["id"]: jsontext.dumps(record["data"]) for record in records}
    assert {record["id"]: jsontext.dumps(record["data"]) for record in store.all()} == expected
    assert marks("".join(texts_by_table(store.database).values())) == marks(b"".join(expected.values()).decode())


@pytest.mark.parametrize("seed", range(2))
def test_runs_read_back_whole_and_a_removed_one_leaves_only_what_others_hold(store, tracing, seed):
    rng, kept = random.Random(seed), []
    for spans in play_chat(tracing, rng, 14):
        kept.append(add(store, spans, rng.choice(["record", "import", "post"])))
        if rng.random() < 0.25:
            remove(store, kept.pop(rng.randrange(len(kept))), rng.choice(["delete", "erase", "prune"]))
            assert_holds_only(store, kept)
    assert store.count("histories")
    while kept:
        remove(store, kept.pop(rng.randrange(len(kept))), rng.choice(["delete", "erase", "prune"]))
        assert_holds_only(store, kept)
    assert store.count("histories") == store.count("history_queue") == 0


@pytest.mark.parametrize("seed", [0])
def test_that_holds_while_others_write_and_remove(store, tracing, seed):
    def work(numbered):
        number, spans = numbered
        rng = random.Random(f"{seed} {number}")
        record = add(store, spans, rng.choice(["record", "import", "post"]))
        assert store.get(record["id"])["data"] == record["data"]
        return record if rng.random() < 0.15 else remove(store, record, rng.choice(["delete", "erase", "prune"]))

    with ThreadPoolExecutor(6) as pool:
        kept = list(filter(None, pool.map(work, enumerate(play_chat(tracing, random.Random(seed), 30)))))
    assert_holds_only(store, kept)


def test_a_chat_stores_its_history_once_and_lists_leave_it_out(store, tracing):
    runs = play_chat(tracing, random.Random(0), 12, varied=False)
    *_, last = [add(store, spans, "import") for spans in runs]
    # Once as the run's own message, and once as history. A short history stays in its run.
    assert "".join(texts_by_table(store.database).values()).count("zebra52x") == 2
    assert store.count("histories") == 2 * (2 * 11 + 1)
    assert read_revision(store.database, "default", last["id"]).data() == last["data"]

    def newest():
        return msgspec.to_builtins(store.records.newest(Filters("default"), limit=1, include_data=None)[0])

    listed, whole = newest(), last["data"]["turns"][0]["messages"]
    assert listed["data"]["omitted_from_list"] == {"messages": 23}
    assert listed["data"]["turns"][0]["messages"] == [whole[0], *whole[-2:]]
    with pytest.raises(InvalidInputError, match="include_data"):
        read_document(listed)

    # A row may also hold its whole history.
    with store.database.autocommit() as connection:
        query = "UPDATE otel_traj.trajectories SET packed_data = %s, histories = NULL WHERE id = %s"
        connection.execute(query, (pack(jsontext.dumps(last["data"])), last["id"]))
    assert (newest(), store.get(last["id"])["data"]) == (listed, last["data"])


def test_posted_data_of_any_shape_reads_back_and_a_patch_takes_its_history_along(store):
    old = {"context": True, "text": said(1) * 3 + "\x00\x01\x02", "message_id": "message-1", "timestamp": None}
    run = store.records.create("default", "chat", {"turns": [{"messages": [old]}]})
    assert store.count("histories") == 2
    for data in (
        {"copy": old, "before": {"messages": [old, 1]}, "turns": [{"messages": [old]}, {}, {"messages": [{}, old]}]},
        {"turns": [{"messages": [old, {"nested": old, "timestamp": "\x00"}, old]}]},
        {"turns": [{"messages": [old, 7]}]},
        {"turns": [{"messages": old}]},
        {"turns": []},
    ):
        assert jsontext.dumps(store.records.update("default", run.id, data=data).data) == jsontext.dumps(data)
        assert store.records.newest(Filters("default"), limit=1, include_data=None)[0].data.keys() >= data.keys()
    assert store.count("histories") == 0
