"""Recordings of real coding agents, which `make test-coding-agents` makes, against what their model received."""

import re

import pytest

from otel_traj.formats.files.sources import Fault, Record
from otel_traj.formats.importers.registry import read_paths
from support import sessions


@pytest.mark.parametrize("name", sorted(path.stem for path in sessions.RECORDINGS.glob("*.json")))
def test_a_recording_reads_as_the_model_saw_it(name, tmp_path):
    recording = sessions.restore(name, tmp_path)
    items = read_paths([tmp_path / relative for relative in recording["files"]])
    runs = [item.trajectory for item in items if isinstance(item, Record)]
    sessions.compare(runs, recording["calls"], recording["tasks"])
    assert not any("unreadable_content" in run.data["metadata"]["gaps"] for run in runs)


def edited(name, folder, edit):
    """The runs and the faults of a recording's folder, after `edit` has changed the text of each file."""
    paths = [folder / relative for relative in sessions.restore(name, folder)["files"] if relative.endswith(".jsonl")]
    for path in paths:
        path.write_text(edit(path.read_text()))
    items = list(read_paths(paths))
    return [i.trajectory for i in items if isinstance(i, Record)], [i for i in items if isinstance(i, Fault)]


CLAUDE, CODEX = "claude-code-sub-agent-resume-and-fork", "codex-interruption-failure-and-compaction"
COPILOT, GEMINI, PI = "copilot-cli-sub-agent-and-resume", "gemini-cli-sub-agent-and-resume", "pi-resume-and-fork"


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *((CLAUDE, "type", value) for value in ("user", "assistant", "tool_use")),
        *((CODEX, "type", value) for value in ("response_item", "input_text", "compacted", "task_complete")),
        *((COPILOT, "type", value) for value in ("user.message", "system.message", "subagent.started")),
        (COPILOT, "type", "session.error"),
        (GEMINI, "type", "user"),
        *((PI, "type", value) for value in ("message", "text", "toolCall")),
        (GEMINI, "timestamp", "2026-"),
    ],
)
def test_a_shape_that_is_not_understood_is_a_gap(name, key, value, tmp_path):
    runs, _ = edited(name, tmp_path, lambda text: text.replace(f'"{key}": "{value}', f'"{key}": "new {value}', 3))
    assert any("unreadable_content" in run.data["metadata"]["gaps"] for run in runs)


@pytest.mark.parametrize("name", [CLAUDE, COPILOT])
def test_an_unknown_record_without_content_and_numbers_as_text_change_nothing(name, tmp_path):
    def edit(text):
        return re.sub(r'("(?:keep|exitCode)": )(\d+)', r'\1"\2"', text) + '{"type": "new", "data": {"level": 1}}\n'

    assert edited(name, tmp_path, edit)[0] == edited(name, tmp_path, str)[0]


@pytest.mark.parametrize(("ending", "is_unfinished"), [('{"type": "us', True), ('{"type": "user",}\n', False)])
@pytest.mark.parametrize("name", [CLAUDE, GEMINI])
def test_a_broken_last_line_is_named_in_a_sub_agents_file_too(name, ending, is_unfinished, tmp_path):
    runs, faults = edited(name, tmp_path, lambda text: text + ending)
    assert runs == edited(name, tmp_path, str)[0]
    named = {fault.message.split(":")[0] for fault in faults if re.search(r"jsonl:\d+: ", fault.message)}
    assert named == set(map(str, tmp_path.rglob("*.jsonl")))
    assert any(fault.is_unfinished for fault in faults) == is_unfinished
