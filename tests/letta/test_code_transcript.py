import json

import pytest

from otel_traj.formats.importers.letta.code_store import CONTEXT_BYTES
from support.letta_code import assistant, call, converted, header, lines, result, said, user

REMINDER = "<system-reminder>It is Monday.</system-reminder>"


@pytest.fixture
def read(tmp_path):
    def read(*rows, faults=()):
        (tmp_path / "messages.jsonl").write_text(lines([header(), *rows]))
        documents, found = converted(tmp_path / "messages.jsonl")
        assert [fault.split(": ")[0] for fault in found] == list(faults)
        return documents

    return read


def endings(documents):
    return [(document["task"], document["data"]["metadata"]["status"]) for document in documents]


def test_the_same_counters_of_another_agent_or_time_are_another_trajectory(read):
    def turn(second, agent):
        reply = assistant(second + 1, "Hello", agent=agent, id="ui-msg-2")
        return read(user(second, "Hi", agent=agent, id="ui-msg-1"), reply)[0]["id"]

    assert turn(1, "a") == turn(1, "a")
    assert len({turn(1, "a"), turn(1, "b"), turn(2, "a")}) == 3


def test_a_system_row_stays_in_the_history(read):
    note = user(1, "Memory was updated.")
    note["message"]["role"] = "system"
    [document] = read(note, user(1.1, "Go"), assistant(2, call("a")), result(3, "a", "A"), assistant(4, "Done"))
    assert said(document)[0] == ("system", "Memory was updated.")
    assert [turn["history_rewritten"] for turn in document["data"]["turns"]] == [False, False]


def test_a_long_turn_has_each_message_once_in_one_thread(read):
    steps = [
        row
        for n in range(2, 12, 2)
        for row in (
            assistant(n, call(f"a{n}"), call(f"b{n}")),
            result(n + 1, f"a{n}", "A"),
            result(n + 1, f"b{n}", "B"),
        )
    ]
    [document] = read(user(1, f"{REMINDER}\nGo"), *steps, user(11.1, REMINDER), assistant(20, "Done"))
    exchange = [("assistant", ""), ("tool", "A"), ("tool", "B")]
    assert said(document) == [
        *[("system", REMINDER), ("user", "Go")],
        *exchange * 5,
        *[("system", REMINDER), ("assistant", "Done")],
    ]
    assert {(turn["thread"], turn["history_rewritten"]) for turn in document["data"]["turns"]} == {("main", False)}
    assert (document["task"], document["data"]["metadata"]["input_tokens"]) == ("Go", 600)
    assert document["data"]["turns"][0]["messages"][0]["sent_as"] == "user"


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ([], "failed"),
        ([user(5, "One"), assistant(6, "At last")], "completed"),
        ([assistant(2, "Half", api="local", model="local", usage={"totalTokens": 0})], "failed"),
        ([assistant(2, stopReason="error", errorMessage="429")], "failed"),
        ([assistant(2, stopReason="error"), user(5, "One"), assistant(6, "At last")], "completed"),
        ([assistant(2, "Half", stopReason="aborted")], "cancelled"),
        ([assistant(2, call("a"))], "incomplete"),
        ([assistant(2, call("a")), result(3, "a", "A")], "incomplete"),
        ([assistant(2, call("a")), result(60, "a", "Interrupted by user", isError=True)], "cancelled"),
    ],
)
def test_a_turn_ends_as_its_rows_show_and_the_next_is_its_own(read, rest, status):
    documents = read(user(1, "One"), *rest, user(60, "Two"), assistant(61, "Yes"))
    assert endings(documents) == [("One", status), ("Two", "completed")]
    assert said(documents[1]) == [("user", "Two"), ("assistant", "Yes")]


def test_a_question_that_is_asked_again_after_its_answer_is_a_new_turn(read):
    assert len(read(user(1, "Next"), assistant(2, "A"), user(3, "Next"), assistant(4, "A"))) == 2


def test_context_is_bounded(read):
    rows = [row for n in range(100) for row in (user(2 * n + 1, f"Question {n}"), assistant(2 * n + 2, "x" * 3000))]
    documents = read(*rows)
    assert len(documents) == 100
    assert max(len(json.dumps(said(document, context=True))) for document in documents) < CONTEXT_BYTES
    assert said(documents[-1], context=True)[-2] == ("user", "Question 98")


def test_a_summary_starts_no_turn_and_a_row_that_is_written_again_counts_once(read):
    summary = user(3.5, "Earlier, this happened.") | {"type": "compaction"}
    rows = [user(1, "Go"), assistant(2, "Dra"), assistant(2, "Draft", call("a")), result(3, "a", "A"), summary]
    [document] = read(*rows, assistant(4, "Done"), user(5, "Summary") | {"type": "compaction"})
    assert [text for _, text in said(document)] == ["Go", "Draft", "A", "Earlier, this happened.", "Done"]


def test_the_turns_that_a_fork_copied_are_only_context(read):
    [document] = read(
        header(10, "local-conv-2"), user(1, "Old"), assistant(2, "A"), user(11, "New"), assistant(12, "B")
    )
    assert (document["task"], said(document, context=True)) == ("New", [("user", "Old"), ("assistant", "A")])


def test_thinking_and_images_are_kept_and_zero_usage_is_unknown(read):
    image, thought = {"type": "image", "data": "aGk=", "mimeType": "image/png"}, {"type": "thinking", "thinking": "Hm"}
    [document] = read(user(1, "See", image), assistant(2, thought, "Cat", usage={"input": 0, "output": 0}))
    [turn] = document["data"]["turns"]
    assert [part["type"] for m in turn["messages"] for part in m["content"]] == ["text", "media", "reasoning", "text"]
    assert turn["input_tokens"] is None
    assert "no_usage" in document["data"]["metadata"]["gaps"]


def test_broken_rows_are_named_and_the_rest_are_read(read):
    cut = json.dumps(user(3, "Lost"))[:90]
    rows = [user(1, "One"), assistant(2, "A"), cut, user(4, "?", role="robot"), cut + json.dumps(user(5, "Two"))]
    documents = read(*rows, assistant(6, "B"), faults=[f"messages.jsonl:{line}" for line in (4, 5, 6)])
    assert endings(documents) == [("One", "completed"), ("Two", "completed")]
