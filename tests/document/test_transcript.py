import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_traj.document import GAPS, Data, Failure, Function, Message, Metadata, Text, ToolCall, ToolRun, Turn
from otel_traj.document.failures import error_of, run_failed
from otel_traj.document.transcript import Transcript, pair

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    pay()\nValueError: no card\n'


def call(name, call_id=None):
    return ToolCall(id=call_id, function=Function(name, "{}"))


def asks(*calls, **more):
    return Message("assistant", [], list(calls), **more)


def result(text, call_id=None, **more):
    return Message("tool", [Text(text)], tool_call_id=call_id, **more)


def says(text, **more):
    return Message("assistant", [Text(text)], **more)


def read(*turns, **metadata):
    return Transcript(Data(turns=list(turns), metadata=Metadata(**metadata)))


def results(transcript):
    return [(use.name, use.result and use.result.text) for use in transcript.uses]


@pytest.mark.parametrize(
    ("ids", "answers", "expected"),
    [
        (["1", "2"], [("2", None), ("1", None)], [1, 0]),
        ([None, None], [(None, "b"), (None, "a")], [1, 0]),
        ([None, None], [(None, None), (None, None), (None, None)], [0, 1, None]),
        (["0", "0"], [("0", "b"), ("0", "a")], [1, 0]),
        (["0", "0"], [("0", None), ("0", None)], [0, 1]),
        # A later result's id or name goes before an earlier result's position.
        (["1", "2"], [(None, None), ("1", None)], [1, 0]),
        ([None, None], [(None, None), (None, "a")], [1, 0]),
        (["1", "2"], [("3", "a")], [None]),
        (["1", None], [("3", None)], [1]),
        (["", ""], [("", "b"), ("", "")], [1, 0]),
    ],
)
def test_pairs_by_id_else_by_name_else_by_position(ids, answers, expected):
    assert pair([call(name, call_id) for name, call_id in zip("ab", ids, strict=True)], answers) == expected


def test_a_result_goes_to_the_latest_call_with_its_id_in_its_own_thread():
    transcript = read(
        Turn(messages=[asks(call("never answered", "0"), call("slow", "1"))]),
        Turn(messages=[asks(call("second", "0"))]),
        Turn(thread="sub-1", messages=[asks(call("inner", "0")), result("for inner", "0")]),
        Turn(messages=[result("for second", "0"), result("for slow", "1"), result("for nobody"), says("Done")]),
    )
    assert results(transcript) == [
        ("never answered", None),
        ("slow", "for slow"),
        ("second", "for second"),
        ("inner", "for inner"),
    ]


def test_earlier_history_is_not_the_runs_own():
    history = [asks(call("old", "0"), context=True), result("Error: old", "0", context=True)]
    transcript = read(Turn(messages=[*history, asks(call("new", "0")), result("copy", "0", context=True)]))
    assert results(transcript) == [("new", None)]


def test_a_call_is_timed_only_by_a_measured_run_of_its_tool():
    runs = [ToolRun(name="other", duration_ns=7), ToolRun(name="b", duration_ns=5)]
    runs.append(ToolRun(name="c", duration_ns=9, inferred=True))
    transcript = read(Turn(messages=[asks(call("a"), call("b"), call("c"))], tool_runs=runs))
    assert [(use.name, use.duration_ns) for use in transcript.uses] == [
        ("a", None),
        ("b", 5),
        ("c", None),
        ("other", 7),
    ]


def test_a_sub_agent_stands_between_its_call_and_the_result_although_ids_repeat():
    helper = {"thread": "sub-1", "parent_tool_call_id": "0"}
    transcript = read(
        Turn(messages=[asks(call("delegate", "0")), result("report", "0")]),
        Turn(messages=[asks(call("search", "0")), result("hits", "0")], **helper),
        Turn(messages=[says("Found it")], error=Failure("Timeout"), **helper),
        Turn(messages=[says("Done")]),
    )
    shown = [
        (len(event.within), event.use.name if event.kind == "call" else event.message.text)
        for event in transcript.events()
        if event.message and (event.kind == "call" or event.message.text)
    ]
    assert shown == [(0, "delegate"), (1, "search"), (1, "hits"), (1, "Found it"), (0, "report"), (0, "Done")]
    assert (transcript.answer.text, transcript.failure) == ("Done", None)


IDS = st.sampled_from([None, "", "0", "1"])
NAMES = st.sampled_from(["", "a", "b"])
MESSAGES = st.builds(
    Message,
    role=st.sampled_from(["user", "assistant", "tool"]),
    content=st.just([]),
    tool_calls=st.lists(st.builds(call, NAMES, IDS), max_size=3),
    tool_call_id=IDS,
    name=NAMES,
    context=st.booleans(),
)
TURNS = st.builds(
    Turn,
    messages=st.lists(MESSAGES, max_size=5),
    thread=st.sampled_from(["main", "x", "y"]),
    parent_tool_call_id=IDS,
    tool_runs=st.lists(st.builds(ToolRun, name=NAMES, tool_call_id=IDS), max_size=2),
)


@given(st.lists(TURNS, max_size=6))
def test_any_posted_turns_show_every_message_and_call_once(turns):
    events = list(read(*turns).events())
    messages = [message for turn in turns for message in turn.messages]
    assert sorted(id(e.message) for e in events if e.kind in ("message", "result")) == sorted(map(id, messages))
    called = [event.use for event in events if event.kind == "call"]
    assert len(called) == len(set(called))
    assert sum(use.native for use in called) == sum(len(message.tool_calls) for message in messages)


def test_sub_agents_may_nest_without_limit():
    turns = [
        Turn(thread=f"sub-{n}", parent_tool_call_id=str(n - 1), messages=[asks(call("ask", str(n)))])
        for n in range(3000)
    ]
    assert sum(event.kind == "call" for event in read(*turns).events()) == 3000


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TRACEBACK, "ValueError: no card"),
        (f"Paying...\n{TRACEBACK}", "ValueError: no card"),
        (f"{TRACEBACK}\nDuring handling, another:\n\n{TRACEBACK.replace('no card', 'gave up')}", "ValueError: gave up"),
        ('{"error": "Card expired"}', "Card expired"),
        ('{"error": {"code": 402, "message": "Card expired"}}', "Card expired"),
        ('{"error": true, "message": "Card expired"}', "Card expired"),
        ('{"status": "error", "error_message": "Card expired"}', "Card expired"),
        ('{"success": false, "reason": "Card expired"}', "Card expired"),
        ('{"data": null, "errors": [{"message": "Card expired"}]}', "Card expired"),
        ('{"isError": true, "content": [{"type": "text", "text": "Card expired"}]}', "Card expired"),
        ('{"exit_code": 2, "stdout": "", "stderr": "No rule to make target"}', "No rule to make target"),
        ('{"result": "Error: Card expired"}', "Error: Card expired"),
        (json.dumps({"error": TRACEBACK}), "ValueError: no card"),
        (json.dumps(TRACEBACK), "ValueError: no card"),
        ("<tool_use_error>No such file</tool_use_error>", "No such file"),
        *[
            (text, text)
            for text in (
                "Error: flight HAT030 not available on date 2024-05-13",
                "requests.exceptions.HTTPError: 404 Client Error",
                "KeyError('order')",
                "fatal: not a git repository",
                "error[E0308]: mismatched types",
                "Error executing tool refund: Card expired",
                "An error occurred while running the tool. Please try again.",
                "MCP error -32602: Invalid arguments",
                "Error code: 429 - slow down",
                "Failed to connect to the database",
                "Exit code 1",
                "Validation error: amount must be positive",
                "bash: pyton: command not found",
                "/bin/sh: 1: pyton: not found",
                'npm error Missing script: "test"',
                "make: *** No rule to make target 'test'. Stop.",
                "Invalid date 'May 3': use YYYY-MM-DD",
                "{'error': 'Card expired'}",
                '{"ok": false}',
            )
        ],
    ],
)
def test_a_result_that_reads_as_an_error_has_failed(text, reason):
    assert error_of(result(text)) == reason


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0 errors, 2 warnings",
        "Errors: 0",
        "Error: none",
        "error: null\nstatus: shipped",
        "No error: all is well",
        "Error rate: 0.1%",
        "StandardError: 0.02",
        "Mean error: 3",
        "Invalid rows: a, b",
        "Invalid count: 3",
        "Invalid input is rejected by the parser.",
        '"Error: unknown" is what the old client shows.',
        "Error handling in Go: a guide",
        "Exit code: 0\nError: only a line of the output",
        '{"error": null, "total": 3}',
        '{"error": "", "errors": []}',
        '{"error": false}',
        '{"error": 0.02}',
        '{"error": {"code": 0, "message": ""}}',
        '{"error": {"code": 0, "message": "OK"}}',
        '{"success": true, "error": "a retry was needed"}',
        '{"exit_code": 0, "error": "Cloning into x"}',
        '{"errors": [{"line": 3}], "warnings": []}',
        '{"payment": "P1", "status": "failed"}',
        '{"job": {"error": "out of memory"}}',
        '[{"error": "one row of a log"}, {"error": null}]',
        "{'error': None}",
        "class PaymentError(Exception):\n    pass\n",
        'def pay():\n    """\n    >>> pay()\n    Traceback (most recent call last):\n    ValueError: no card\n    """',
        "Error::Io(cause) => retry(),",
        f"10:00 retrying\n{TRACEBACK}10:01 recovered\n",
    ],
)
def test_a_result_that_only_mentions_errors_has_not(text):
    assert error_of(result(text)) is None


def test_a_flag_is_believed_whatever_the_result_says():
    assert [error_of(result(text, is_error=True)) for text in ("", "All fine")] == ["", "All fine"]
    assert len(error_of(result("long " * 10_000, is_error=True))) <= 300
    assert error_of(result('{"error":' * 250 + '"deep"' + "}" * 250))


def test_a_runs_score_goes_before_its_status():
    cases = [(0.49, "completed"), (None, "failed"), (0.5, "failed"), (None, "cancelled"), (None, None)]
    assert [run_failed(*case) for case in cases] == [True, True, False, False, False]


def test_the_manual_names_every_gap():
    manual = (Path(__file__).parents[2] / "docs" / "document.md").read_text()
    assert set(GAPS) <= set(re.findall(r"`(\w+)`", manual))
