import json

import pytest

from otel_traj import jsontext
from otel_traj.formats.exporters import letta_trajectory
from support.interchange import imported, reread, trajectory_of, transcript
from support.needs import shared
from support.spans import assistant, call, result, system, user

META = {"role": "meta", "source": "codex", "model": "m"}


def record(role, content, timestamp="2026-03-31T09:30:00Z"):
    return {"role": role, "content": content, "timestamp": timestamp}


def outline(records):
    return [(r["role"], r.get("tool_call_id"), [c["id"] for c in r.get("tool_calls", [])]) for r in records]


@pytest.mark.parametrize("name", ["atif-cleanup", "atif-tool-calls"])
def test_we_make_the_records_that_letta_makes_and_read_them_back(name):
    path = shared(f"public/letta-trajectory/{name}.expected.json")
    expected = json.loads(path.read_text())["records"][1:]
    [from_atif], faults = imported(path.with_name(f"{name}.input.json"))
    written = [r for r in letta_trajectory.write(from_atif)[1:] if r["role"] != "system"]
    assert (outline(written), faults) == (outline(expected), [])
    assert [r["content"] for r in written if r["role"] != "tool"] == [
        r["content"] for r in expected if r["role"] != "tool"
    ]
    [from_letta], faults = imported(path)
    again = [r | {"timestamp": r["timestamp"][:-4] + "Z"} for r in letta_trajectory.write(from_letta)[1:]]
    assert (again, len(from_letta.data["turns"]), faults) == (expected, 2, [])


def test_a_run_comes_back_with_its_failed_results(tmp_path, tracing):
    history, asks = [system("s"), user("go")], assistant("Looking.", call("c1", n=1), call("c2"), reasoning="hmm")
    with tracing.agent():
        tracing.chat(history, asks)
        tracing.ran_tool("c2", error="broke")
        tracing.chat([*history, asks, result("c1", "one"), result("c2", "broke")], assistant("Done."))
    trajectory = trajectory_of(tracing)
    back = reread(tmp_path, letta_trajectory.write(trajectory))
    assert transcript(back) == transcript(trajectory)
    assert [message.get("is_error") for message in back.data["turns"][0]["messages"][3:]] == [False, True]


def test_each_line_may_hold_a_run_and_a_broken_record_is_named(tmp_path):
    first = [META, record("User", "go", 1774949400), record("ASSISTANT", "ok")]
    second = [META, record("user", "again"), record("narrator", "?"), record("assistant", "ok")]
    (tmp_path / "runs.jsonl").write_bytes(b"\n".join(map(jsontext.dumps, [first, second])))
    found, [fault] = imported(tmp_path / "runs.jsonl")
    assert [transcript(run) for run in found] == [[["user: go", "assistant: ok"]], [["user: again", "assistant: ok"]]]
    assert fault.startswith("runs.jsonl:2: role is 'narrator'")
    assert found[0].created_at == "2026-03-31T09:30:00.000000Z"
    assert ["unreadable_content" in run.data["metadata"]["gaps"] for run in found] == [False, True]


def test_a_run_whose_replies_are_all_empty_reads_back_as_incomplete(tmp_path):
    run = reread(tmp_path, [{"role": "user", "content": "hi"}, {"role": "assistant", "content": ""}])
    back = reread(tmp_path, letta_trajectory.write(run))
    assert (back.task, back.data["metadata"]["status"]) == ("hi", "incomplete")
