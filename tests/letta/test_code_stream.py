import json

import pytest

from support.letta_code import converted, lines, recorded, said

TOOL_CALL, FAILING = recorded("tool_call/stream_json.jsonl"), recorded("llm_500/stream_json.jsonl")
NOISE = ["[hooks] Running PreToolUse", '"unclosed', "{", "  indented {text}", '{"type": "result", "ok": true}', "42"]


@pytest.fixture
def read(tmp_path):
    def read(records):
        (tmp_path / "out").write_text(lines(records))
        return converted(tmp_path / "out")

    return read


def up_to(message_type, records=TOOL_CALL):
    return records[: 1 + next(i for i, record in enumerate(records) if record.get("message_type") == message_type)]


def later(**fields):
    return {"session_id": TOOL_CALL[0]["session_id"], "timestamp": "2026-12-25T10:30:00Z"} | fields


@pytest.mark.parametrize("noise", NOISE)
def test_what_hooks_print_changes_nothing(read, noise):
    assert read([item for record in TOOL_CALL for item in (noise, record)]) == read(TOOL_CALL)
    assert read([noise + json.dumps(record) for record in TOOL_CALL]) == read(TOOL_CALL)


def test_partial_messages_and_repeated_chunks_change_nothing(read):
    def wrapped(record):
        return {"type": "stream_event", "event": record, "session_id": record["session_id"]}

    assert read([wrapped(record) if "seq_id" in record else record for record in TOOL_CALL]) == read(TOOL_CALL)
    assert read(TOOL_CALL[:4] + TOOL_CALL[1:]) == read(TOOL_CALL)


def test_a_broken_record_is_named(read):
    [document], faults = read([*TOOL_CALL[:-1], json.dumps(TOOL_CALL[-1])[:50]])
    assert document["data"]["metadata"]["status"] == "completed"
    assert [fault.split(": ")[0] for fault in faults] == [f"out:{len(TOOL_CALL)}"]


def test_the_output_of_several_processes_can_be_joined(read):
    assert read(TOOL_CALL + FAILING)[0] == read(TOOL_CALL)[0] + read(FAILING)[0]


def test_a_retry_that_succeeds_is_one_call(read):
    answer = [
        later(type="message", message_type="assistant_message", content="Hello", run_id="local-run-2"),
        later(type="message", message_type="stop_reason", stop_reason="end_turn", run_id="local-run-2"),
    ]
    session = {"session_id": FAILING[0]["session_id"]}
    [document], _ = read(up_to("stop_reason", FAILING) + [record | session for record in answer])
    [turn] = document["data"]["turns"]
    assert (document["data"]["metadata"]["status"], turn["attempts"], turn["error"]) == ("completed", 5, None)


@pytest.mark.parametrize(
    ("rest", "status", "outcome"),
    [
        ([], "incomplete", "unknown"),
        ([later(type="error", message="Too many turns", stop_reason="max_steps")], "completed", "partial_success"),
        ([later(type="error", message="No credit", stop_reason="error")], "failed", "failure"),
        ([later(type="result", subtype="error")], "failed", "failure"),
        ([later(type="result", subtype="interrupted")], "cancelled", "failure"),
    ],
)
def test_a_turn_that_stops_after_a_tool_keeps_its_id_and_ends_as_the_stream_says(read, rest, status, outcome):
    [document], _ = read(up_to("tool_return_message") + rest)
    assert (document["data"]["metadata"]["status"], document["data"]["outcome"]["type"]) == (status, outcome)
    assert document["id"] == read(TOOL_CALL)[0][0]["id"]


def test_parallel_calls_with_no_text_and_a_failed_tool(read):
    def tool(call_id, status):
        given = {"tool_call_id": call_id, "name": "Read", "arguments": "{}"}
        yield later(type="message", message_type="tool_call_message", tool_call=given)
        yield later(type="message", message_type="tool_return_message", tool_return=status, status=status, **given)

    usage = later(type="message", message_type="usage_statistics", prompt_tokens=9, completion_tokens=1, run_id="r")
    pause = later(type="message", message_type="stop_reason", stop_reason="requires_approval", run_id="r")
    [document], _ = read([*up_to("tool_return_message"), usage, pause, *tool("a", "success"), *tool("b", "error")])
    assert said(document)[2:] == [("assistant", ""), ("tool", "success"), ("tool", "error")]
    assert [message.get("is_error") for message in document["data"]["turns"][1]["messages"]] == [None, False, True]


def test_an_unknown_kind_of_message_is_a_gap(read):
    [document], faults = read([*TOOL_CALL[:2], later(type="message", message_type="hologram"), *TOOL_CALL[2:]])
    assert (document["data"]["metadata"]["gaps"], faults) == (["no_input", "unknown_message"], [])


def test_a_chunk_is_read_whatever_its_record_is_called(read):
    assert read([record | {"type": "update"} if "seq_id" in record else record for record in TOOL_CALL]) == read(
        TOOL_CALL
    )
