import click
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_traj import jsontext
from otel_traj.document import (
    GAPS,
    Data,
    Failure,
    Function,
    Media,
    Message,
    Metadata,
    Reasoning,
    Text,
    ToolCall,
    ToolRun,
    Trajectory,
    Turn,
)
from otel_traj_collector.terminal import listing
from otel_traj_collector.terminal.transcript import transcript


def record_of(data):
    moment = "2026-01-31T09:00:00.000000Z"
    record = Trajectory(id="trajectory-1", agent_id="a", created_at=moment, updated_at=moment, data=data)
    return jsontext.loads(jsontext.dumps(record))


def body(data, **options):
    return click.unstyle("\n".join(transcript(record_of(data), **options))).partition("\n\n")[2].strip("\n")


def said(role, text, **fields):
    return Message(role, [Text(text)], **fields)


def calling(**names_by_id):
    calls = [ToolCall(id=id_, function=Function(name, "{}")) for id_, name in names_by_id.items()]
    return Message("assistant", [], tool_calls=calls)


def helper_turn(thread, answer):
    return Turn(thread=thread, agent="reader", parent_tool_call_id="c1", messages=[said("assistant", answer)])


def test_results_follow_their_calls_and_sub_agents_stand_between():
    first = [
        said("system", "Be brief."),
        said("user", "Hello", context=True),
        Message("user", [Text("Fix it"), Media("image", "image/png", size_bytes=9000)]),
        calling(c1="delegate", c2="probe"),
        said("tool", "no such host", tool_call_id="c2", is_error=True),
        said("tool", "It is the disk.", tool_call_id="c1"),
    ]
    turns = [
        Turn(messages=first, tool_runs=[ToolRun(tool_call_id="c1", name="delegate", duration_ns=1_500_000_000)]),
        helper_turn("t1", "The disk."),
        Turn(messages=[calling(c1="delegate"), said("tool", "Still.", tool_call_id="c1")], history_rewritten=True),
        helper_turn("t2", "Still the disk."),
        Turn(messages=[Message("assistant", [Reasoning("Hm."), Text("Free some")])], stop_reason="length"),
        Turn(error=Failure("500", "down"), attempts=3),
    ]
    assert body(Data(turns=turns)).splitlines() == [
        "system    Be brief.",
        "user      Hello (earlier history)",
        "user      Fix it",
        "          [image/png · 9,000 bytes]",
        "  call    delegate {}",
        "          │ sub-agent reader",
        "          │ assistant The disk.",
        "  result  It is the disk. (1.5 s)",
        "  call    probe {}",
        "  error   no such host",
        "note      The agent rewrote its history here.",
        "  call    delegate {}",
        "          │ sub-agent reader",
        "          │ assistant Still the disk.",
        "  result  Still.",
        "thinking  Hm.",
        "assistant Free some",
        "note      Model call: cut off at the token limit",
        "error     500: down (model call · 3 attempts)",
    ]


def test_a_call_without_an_id_whose_result_reads_as_an_error_is_marked_and_gaps_are_worded():
    calls = [ToolCall(id=None, function=Function(name, "{}")) for name in ("refund", "mail")]
    results = [said("tool", "Sent.", name="mail"), said("tool", "Error: card expired", name="refund")]
    turn = Turn(messages=[Message("assistant", [], tool_calls=calls), *results])
    assert body(Data(turns=[turn])).splitlines() == [
        "  call    refund {}",
        "  error   Error: card expired (looks like an error)",
        "  call    mail {}",
        "  result  Sent.",
    ]
    gapped = record_of(Data(turns=[turn], metadata=Metadata(gaps=["dropped_spans"])))
    assert f"dropped_spans: {GAPS['dropped_spans']}" in "\n".join(transcript(gapped))


def test_a_sub_agent_with_no_known_call_and_the_runs_own_error_are_shown():
    data = Data(turns=[helper_turn("t1", "Alone.")], metadata=Metadata(error=Failure("KeyError", "x")))
    assert body(data).splitlines()[1:] == ["          │ assistant Alone.", "error     KeyError: x (ended the run)"]


@pytest.mark.parametrize("text", ["word " * 2000 + "END", "line\n" * 200 + "END"])
def test_long_text_is_folded_unless_full(text):
    data = Data(turns=[Turn(messages=[said("user", text)])])
    folded, full = body(data), body(data, full=True)
    assert ("END" in folded, "more characters" in folded, "--full" in folded) == (False, True, True)
    assert full.split() == ["user", *text.split()]


@pytest.mark.parametrize(
    "data",
    [
        {"note": "needle"},
        {"turns": [{"said": "needle"}]},
        {"turns": "needle", "metadata": 3},
        {"turns": [], "metadata": {"own": "needle"}},
        {**msgspec.to_builtins(Data(turns=[])), "note": "needle"},
    ],
)
def test_free_form_data_is_shown(data):
    assert "needle" in body(data)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(Metadata.__struct_fields__), JSON), JSON)
def test_posted_data_of_any_shape_is_printable(metadata, other):
    record = record_of({"metadata": metadata, "outcome": other, "turns": other})
    matches = listing.matches([{"trajectory": record, "similarity": 0.5}])
    for line in [*transcript(record), *listing.trajectories([record]), *matches]:
        assert not [c for c in click.unstyle(line) if c < " " or "\x7f" <= c <= "\x9f"]


@pytest.mark.parametrize("state", ["skipped", "pending", "failed"])
def test_it_says_once_why_a_run_is_unscored(state):
    reason = "The judge had its reasons."
    processing = {"state": "done" if state == "skipped" else state, "error": None if state == "skipped" else reason}
    record = record_of({}) | {"processing": processing | {"judge": {"state": state, "reason": reason}}}
    assert "\n".join(transcript(record)).count(reason) == 1
