"""Tool calls in messages where ATIF has no place for them."""

import pytest

from otel_traj import jsontext
from otel_traj.formats.exporters import atif
from otel_traj.formats.importers.registry import read_paths

CALL = {"tool_call_id": "c1", "function_name": "load_memory", "arguments": {"user": "ann"}}


def read(path, document):
    path.write_bytes(jsontext.dumps(document))
    [record] = read_paths([path])
    return record.trajectory


def messages(trajectory):
    return [message for turn in trajectory.data["turns"] for message in turn["messages"]]


@pytest.mark.parametrize("source", ["system", "user"])
def test_they_survive_an_export_and_its_import(tmp_path, source):
    observation = {"results": [{"source_call_id": "c1", "content": "Likes tea."}]}
    steps = [
        {"step_id": 1, "source": source, "message": "Start.", "tool_calls": [CALL], "observation": observation},
        {"step_id": 2, "source": "agent", "message": "Tea?"},
    ]
    given = {"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": "a", "version": "1"}, "steps": steps}
    first = read(tmp_path / "first.json", given)
    assert messages(first)[0]["tool_calls"][0]["function"]["name"] == "load_memory"
    written = atif.write(first)
    assert not any("tool_calls" in step for step in written["steps"])
    assert messages(read(tmp_path / "again.json", written)) == messages(first)
