"""What the recordings of Codex, OpenCode, Copilot CLI, pi and OpenClaw lack: older shapes, branches, and odd files."""

import json
import sqlite3
from contextlib import closing

import cramjam
import pytest

from otel_traj.document import prompts, read_data
from otel_traj.formats.files.sources import Record
from otel_traj.formats.importers.registry import read_paths
from otel_traj.formats.importers.sessions import codex, openclaw
from support import sessions


def at(second):
    return f"2026-05-01T09:00:{second:02}.000Z"


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(*paths):
    runs = [item.trajectory for item in read_paths(paths) if isinstance(item, Record)]
    return sorted(runs, key=lambda run: run.data["metadata"]["start_time"])


def facts(runs, *keys):
    return [(run.task, *(run.data["metadata"][key] for key in keys)) for run in runs]


def last_prompt(run):
    return [message.text for message in list(prompts(read_data(run.data)))[-1][1]]


def rollout(path, meta, *payloads, second=0):
    """`meta` is the thread's id, or all its fields. Each line is a second later."""
    meta = {"timestamp": at(second)} | ({"id": meta} if isinstance(meta, str) else meta)
    lines = [("session_meta", meta), *payloads]
    return write(path, *({"timestamp": at(second + n), "type": t, "payload": p} for n, (t, p) in enumerate(lines)))


def said(role, words):
    return "response_item", {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}


def counted(last, total):
    info = {
        "last_token_usage": {"input_tokens": last, "output_tokens": 1},
        "total_token_usage": {"input_tokens": total},
    }
    return "event_msg", {"type": "token_count", "info": info}


CALL = "response_item", {"type": "function_call", "name": "shell", "call_id": "c1", "arguments": "{}"}
OUTPUT = "response_item", {"type": "function_call_output", "call_id": "c1", "output": "Exit code: 2\nOutput:\n"}
ASK, ANSWER = said("user", "Build."), said("assistant", "Broken.")


@pytest.mark.parametrize(
    "lines",
    [
        [CALL, counted(10, 10), OUTPUT, counted(10, 10), ANSWER, counted(20, 30)],
        [CALL, OUTPUT, counted(10, 10), ANSWER, counted(20, 30), counted(20, 30)],
        [counted(10, 10), CALL, OUTPUT, counted(20, 30), ANSWER],
    ],
    ids=["before the result", "after the result", "before the reply"],
)
def test_codex_counts_each_call_once_wherever_its_counts_stand(lines, tmp_path):
    [run] = read(rollout(tmp_path / "a.jsonl", "a", ASK, *lines))
    turns = read_data(run.data).turns
    assert [turn.input_tokens for turn in turns] == [10, 20]
    assert turns[0].messages[-1].is_error


@pytest.mark.parametrize(
    ("sent", "task"),
    [
        ("<task>Build.</task>", "<task>Build.</task>"),
        ("# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\nBuild.", "Build."),
    ],
)
def test_codex_tells_the_task_from_what_it_adds(sent, task, tmp_path):
    added = [
        said("user", "# AGENTS.md instructions for /p"),
        said("user", "<environment_context></environment_context>"),
    ]
    assert facts(read(rollout(tmp_path / "a.jsonl", "a", *added, said("user", sent), ANSWER))) == [(task,)]


def test_a_codex_fork_that_copies_lines_adds_only_its_own_run(tmp_path):
    first = [ASK, ANSWER, counted(10, 10)]
    parent = rollout(tmp_path / "rollout-1-a.jsonl", "a", *first)
    own = [ASK, said("assistant", "Fixed."), counted(20, 30)]
    rollout(tmp_path / "rollout-2-b.jsonl", {"id": "b", "forked_from_id": "a"}, *first, *own, second=10)
    parent.with_suffix(".jsonl.zst").write_bytes(bytes(cramjam.zstd.compress(parent.read_bytes())))
    parent.unlink()
    runs = read(tmp_path)
    assert facts(runs, "conversation_id", "total_tokens") == [("Build.", "a", 11), ("Build.", "b", 21)]
    assert last_prompt(runs[1]) == ["Build.", "Broken.", "Build."]


def test_codex_keeps_a_turn_that_was_rolled_back_but_not_as_history(tmp_path):
    back = "event_msg", {"type": "thread_rolled_back", "num_turns": 1}
    lines = [ASK, ANSWER, said("user", "Delete it."), said("assistant", "Gone."), back, said("user", "Fix it."), ANSWER]
    runs = read(rollout(tmp_path / "a.jsonl", "a", *lines))
    assert [run.task for run in runs] == ["Build.", "Delete it.", "Fix it."]
    assert last_prompt(runs[2]) == ["Build.", "Broken.", "Fix it."]


def test_a_codex_sub_agent_works_in_the_run_that_gave_it_the_task(tmp_path):
    waits = [("event_msg", {"type": "something_new"})] * 6
    folder = tmp_path / "sessions/2026/05"
    parent = rollout(folder / "01/rollout-1-a.jsonl", "a", ASK, ANSWER, *waits, said("user", "Again."), ANSWER)
    tasks = [said("user", "Count."), said("assistant", "1"), *waits, said("user", "Recount."), said("assistant", "2")]
    child = rollout(folder / "02/rollout-2-b.jsonl", {"id": "b", "parent_thread_id": "a"}, *tasks, second=2)
    assert list(codex.AGENT.discover(tmp_path)) == [(parent, [child])]
    runs = read(tmp_path)
    assert [[turn.reply.text for turn in read_data(run.data).turns] for run in runs] == [
        ["Broken.", "1"],
        ["Broken.", "2"],
    ]
    assert last_prompt(runs[1]) == ["Count.", "1", "Recount."]


def test_a_codex_rollout_without_its_relatives_says_what_it_lacks(tmp_path):
    sessions.restore("codex-sub-agent-resume-and-fork", tmp_path / "home")
    parent, _, fork = sorted((tmp_path / "home").rglob("*.jsonl"), key=lambda path: path.name)
    runs = read(parent.rename(tmp_path / "parent.jsonl"), fork.rename(tmp_path / "fork.jsonl"))
    assert [gaps for _, gaps in facts(runs, "gaps")] == [["no_subagent"], [], ["no_earlier_history"]]


def test_opencode_is_read_beside_its_writer_and_leaves_no_file(tmp_path):
    sessions.restore("opencode-sub-agent-resume-and-fork", tmp_path)
    [path] = tmp_path.rglob("*.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("pragma journal_mode = wal")
        writer.execute("update part set data = replace(data, 'Check the build.', 'Committed.')")
        writer.execute("begin immediate")
        writer.execute("update part set data = replace(data, 'Committed.', 'Not committed.')")
        assert read(path)[0].task == "Committed."
    assert read(path)[0].task == "Committed."
    assert list(path.parent.iterdir()) == [path]


def test_an_opencode_export_keeps_a_refusal_an_abort_and_a_command_of_the_users(tmp_path):
    def message(role, second, *parts, **info):
        return {"info": {"id": f"m{second}", "role": role, "time": {"created": at(second)}, **info}, "parts": parts}

    def tool(**state):
        return {"type": "tool", "callID": "c1", "tool": "bash", "state": {"input": {}, **state}}

    messages = [
        message("user", 1, {"type": "text", "text": "Delete it."}),
        message("assistant", 2, tool(status="error", error="The user rejected permission to use this tool.")),
        message("user", 3, {"type": "text", "text": "The user ran this.", "synthetic": True}),
        message("assistant", 4, tool(status="completed", output="a.py"), tokens={"input": 0}),
        message("user", 5, {"type": "of_a_new_kind", "text": "Explain."}),
        message("assistant", 6, {"type": "text", "text": "It"}, error={"name": "MessageAbortedError"}),
    ]
    runs = read(write(tmp_path / "export.json", {"info": {"id": "s"}, "messages": messages}))
    assert facts(runs, "status") == [("Delete it.", "cancelled"), ("Explain.", "cancelled")]
    assert [len(run.data["turns"]) for run in runs] == [1, 1]


def test_copilot_keeps_a_remark_and_an_abort_in_their_run(tmp_path):
    events = [
        ("session.start", {"sessionId": "s"}),
        ("user.message", {"content": "Build."}),
        ("assistant.message", {"toolRequests": [{"toolCallId": "c1", "name": "bash"}], "outputTokens": 5}),
        ("tool.execution_complete", {"toolCallId": "c1", "success": True, "result": {"content": "ok"}}),
        ("user.message", {"content": "Quickly.", "delivery": "steering"}),
        ("assistant.message", {"content": "It", "outputTokens": 1}),
        ("abort", {}),
    ]
    lines = ({"type": kind, "data": data, "timestamp": at(n)} for n, (kind, data) in enumerate(events))
    [run] = read(write(tmp_path / "events.jsonl", *lines))
    assert facts([run], "status") == [("Build.", "cancelled")]
    assert last_prompt(run) == ["Build.", "", "ok", "Quickly."]


HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": at(0), "cwd": "/p"}


def entry(number, parent, role, words, **fields):
    message = {"role": role, "content": [{"type": "text", "text": words}], **fields}
    return node(number, parent, "message", message=message)


def node(number, parent, kind, **fields):
    return {"type": kind, "id": f"e{number}", "parentId": parent and f"e{parent}", "timestamp": at(number), **fields}


def test_each_branch_of_a_pi_session_has_its_own_history(tmp_path):
    entries = [
        entry(1, None, "user", "Build."),
        entry(2, 1, "assistant", "Broken."),
        node(3, 2, "model_change"),
        entry(4, 3, "user", "Delete it."),
        entry(5, 4, "assistant", "Go", stopReason="aborted"),
        node(6, 3, "label"),
        entry(7, 6, "user", "Fix it."),
        entry(8, 7, "assistant", "Fixed."),
        node(9, 8, "compaction", summary="It was broken.", firstKeptEntryId="e7"),
        entry(10, 9, "user", '<skill name="ship" location="/s">\nHow to ship.\n</skill>\n\ntoday'),
        entry(11, 10, "assistant", "", stopReason="error", errorMessage="Overloaded."),
    ]
    runs = read(write(tmp_path / "s.jsonl", HEADER, *entries))
    assert {run.agent_id for run in runs} == {"pi"}
    assert facts(runs, "status") == [
        ("Build.", "completed"),
        ("Delete it.", "cancelled"),
        ("Fix it.", "completed"),
        ("/skill:ship today", "failed"),
    ]
    assert last_prompt(runs[2]) == ["Build.", "Broken.", "Fix it."]
    assert last_prompt(runs[3])[:-1] == ["It was broken.", "Fix it.", "Fixed."]


CHAT = [
    entry(1, None, "user", "Sender (untrusted metadata):\n```json\n{}\n```\n\n[Fri 2026-05-01 09:00 UTC] Count."),
    entry(2, 1, "assistant", "", content=[{"type": "toolCall", "id": "c1", "name": "sessions_spawn", "arguments": {}}]),
    entry(3, 2, "toolResult", "Started.", toolCallId="c1", details={"childSessionKey": "child"}),
    entry(7, 3, "user", "The sub-agent found 3.", provenance={"kind": "inter_session"}),
    entry(8, 7, "assistant", "Three."),
    entry(9, 8, "assistant", "Three.", provider="openclaw", model="delivery-mirror"),
]


def test_an_openclaw_file_is_known_by_its_folder(tmp_path):
    path = write(tmp_path / ".openclaw/agents/main/sessions/s.jsonl", HEADER, *CHAT)
    write(path.with_name("s.trajectory.jsonl"), {})
    assert [found.path for found in openclaw.AGENT.discover(tmp_path / ".openclaw")] == [path]
    assert [(run.agent_id, run.task, len(run.data["turns"])) for run in read(path)] == [("openclaw", "Count.", 2)]


def test_an_openclaw_database_has_compressed_entries_and_sub_agents(tmp_path):
    task = [entry(4, None, "user", "Count the files."), entry(5, 4, "assistant", "3")]
    with closing(sqlite3.connect(path := tmp_path / "openclaw-agent.sqlite")) as database, database:
        database.execute("create table session_windows (session_id, session_key, spawned_by, created_at, updated_at)")
        database.execute("create table transcript_events (session_id, seq, event_json, event_zstd)")
        for key, parent, second, entries in [("main", None, 0, CHAT), ("child", "main", 3, task)]:
            database.execute("insert into session_windows values (?, ?, ?, ?, 1)", [key, key, parent, at(second)])
            for seq, given in enumerate(map(json.dumps, [HEADER, *entries])):
                stored = [given, None] if seq % 2 else [None, bytes(cramjam.zstd.compress(given.encode()))]
                database.execute("insert into transcript_events values (?, ?, ?, ?)", [key, seq, *stored])
    [run] = read(path)
    turns = [(turn.reply.text, turn.parent_tool_call_id) for turn in read_data(run.data).turns]
    assert turns == [("", None), ("3", "c1"), ("Three.", None)]


@pytest.mark.parametrize("part", [{"type": "words", "text": "Look."}, {"type": "text"}, {"type": "use", "callID": "c"}])
def test_an_opencode_part_that_is_not_understood_is_a_gap(part, tmp_path):
    reply = {"info": {"role": "assistant"}, "parts": [{"type": "text", "text": "Done."}]}
    export = {"info": {"id": "s"}, "messages": [{"info": {"role": "user"}, "parts": [part]}, reply]}
    [run] = read(write(tmp_path / "export.json", export))
    assert "unreadable_content" in run.data["metadata"]["gaps"]
