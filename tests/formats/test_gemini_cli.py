"""What only an interactive session holds. test_sessions.py has the real agent's files."""

import json

import pytest

from otel_traj.document import prompts, read_data
from otel_traj.formats.files.sources import Record
from otel_traj.formats.importers.registry import read_paths


def user(key, words, **fields):
    return {"id": key, "type": "user", "content": [{"text": words}], **fields}


def reply(key, words, **fields):
    return {"id": key, "type": "gemini", "content": words, "model": "m", "tokens": {"input": 3, "output": 1}, **fields}


def runs_of(folder, *records):
    path = folder / "session.jsonl"
    path.write_text(
        "\n".join(map(json.dumps, [{"sessionId": "s", "projectHash": "p"}, *records])) + '\n{"id": "x", "ty'
    )
    return [item.trajectory for item in read_paths([path]) if isinstance(item, Record)]


@pytest.mark.parametrize(
    "edit",
    [
        {"$rewindTo": "c"},
        {"$patch": {"removeIds": ["c", "d"]}},
        {"$set": {"messages": [user("a", "One."), reply("b", "1")]}},
    ],
)
def test_an_edit_changes_later_prompts_and_no_usage(tmp_path, edit):
    before = [user("a", "One."), reply("b", "1"), user("c", "Two."), reply("d", "2")]
    runs = runs_of(tmp_path, *before, edit, user("e", "Three."), reply("f", "3"))
    totals = [(run.task, run.data["metadata"]["total_tokens"]) for run in runs]
    assert totals == [("One.", 4), ("Two.", 4), ("Three.", 4)]
    [(_, prompt)] = prompts(read_data(runs[2].data))
    assert [(each.text, each.context) for each in prompt] == [("One.", True), ("1", True), ("Three.", False)]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([reply("b", "", toolCalls=[{"id": "t", "name": "shell", "status": "cancelled"}])], "cancelled"),
        ([{"id": "b", "type": "info", "content": "Request cancelled."}], "cancelled"),
        ([{"id": "b", "type": "error", "content": "Quota."}], "failed"),
        ([reply("b", "Done."), user("c", "/nosuch"), {"id": "d", "type": "error", "content": "Unknown."}], "completed"),
        ([reply("b", "So,"), user("c", "System: Please continue."), reply("d", "Done.")], "completed"),
    ],
)
def test_how_a_run_ends(tmp_path, ending, status):
    [run] = runs_of(tmp_path, user("a", "Review this.", displayContent=[{"text": "/review"}]), *ending)
    assert (run.task, run.data["metadata"]["status"]) == ("/review", status)


@pytest.mark.parametrize(("kind", "is_gap"), [("warning", False), ("whisper", True)])
def test_a_message_of_an_unknown_type_is_a_gap(tmp_path, kind, is_gap):
    [run] = runs_of(tmp_path, user("a", "One."), {"id": "b", "type": kind, "content": "Psst."}, reply("c", "1"))
    assert ("unreadable_content" in run.data["metadata"]["gaps"]) == is_gap
