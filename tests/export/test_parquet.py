"""Writing Parquet files with no service: which rows they get, and what a failure or a wrong option leaves."""

import json
import os
import subprocess
import sys
from signal import SIGTERM, raise_signal

import msgspec
import pytest

from otel_traj.errors import UnavailableError
from otel_traj_collector.cli import importing
from support.cli_in_process import error_line, otel_traj
from support.parquet import read
from support.spans import Tracing, assistant, call, result, system, user
from support.stored_runs import said
from support.training import answered


def lines(folder, *records):
    path = folder / "runs.jsonl"
    path.write_text("".join(json.dumps(msgspec.to_builtins(record)) + "\n" for record in records))
    return path


def converted(folder, *records):
    otel_traj("convert", lines(folder, *records), "--to=parquet", "-o", folder / "tables")
    return folder / "tables"


def record(data):
    return {"id": "trajectory-one", "agent_id": "support", "created_at": "2026-01-02T03:04:05Z", "data": data}


def test_a_conversation_has_each_message_once(tmp_path):
    tracing, history = Tracing(), [system("Be brief.")]
    for number in range(4):
        asks, reply = assistant(None, call(f"c{number}")), assistant(f"answer {number}")
        with tracing.agent():
            tracing.chat(history := [*history, user(f"question {number}")], asks)
            tracing.chat(history := [*history, asks, result(f"c{number}", f"found {number}")], reply)
        history.append(reply)
    folder = converted(tmp_path, *tracing.documents())
    texts = [text for role, text in read(folder, "messages", "role", "text") if text and role != "system"]
    assert sorted(texts) == [f"{what} {number}" for what in ("answer", "found", "question") for number in range(4)]
    assert sorted(read(folder, "tool_calls", "call_id")) == [("c0",), ("c1",), ("c2",), ("c3",)]
    assert sorted(read(folder, "runs", "context_messages")) == [(0,), (4,), (8,), (12,)]


def test_history_that_no_exported_run_produced_is_there_once(tmp_path):
    tracing, history = Tracing(), []
    for number in range(5):
        with tracing.agent(**{"gen_ai.conversation.id": "chat"}):
            tracing.chat(history := [*history, user("yes")], reply := assistant(f"answer {number}"))
        history.append(reply)
    _, _, third, _, fifth = tracing.documents()
    rows = sorted(read(converted(tmp_path, fifth, third), "messages", "run_created_at", "position", "text", "context"))
    assert [text for _, _, text, _ in rows] == [text for number in range(5) for text in ("yes", f"answer {number}")]
    assert [context for *_, context in rows[::2]] == [True, True, False, True, False]


def test_an_opening_run_outside_the_conversation_is_not_repeated(tmp_path):
    tracing = Tracing()
    tracing.chat([user("hi")], assistant("Hello"))
    tracing.chat([user("hi"), assistant("Hello"), user("Bill")], assistant("Paid"), **{"gen_ai.conversation.id": "c"})
    texts = read(converted(tmp_path, *tracing.documents()), "messages", "text")
    assert sorted(texts) == [("Bill",), ("Hello",), ("Paid",), ("hi",)]


def test_a_posted_run_whose_metrics_are_true_or_null_keeps_its_turns(tmp_path):
    data = {"metadata": {"metrics": {"solved": True, "cost": None}}, "turns": [{"messages": [said("user", "Where?")]}]}
    folder = converted(tmp_path, record({"schema_version": 1} | data))
    assert read(folder, "runs", "metrics", "data") == [({"solved": 1}, None)]
    assert read(folder, "messages", "text") == [("Where?",)]


def test_a_call_written_as_text_is_a_row(tmp_path):
    asks = [said("user", "Where?"), said("assistant", 'Action: track\nAction Input: {"parcel": 7}')]
    answers = [said("user", "Observation: Error: lost"), said("assistant", "It is lost.")]
    folder = converted(tmp_path, record({"schema_version": 1, "turns": [{"messages": asks}, {"messages": answers}]}))
    assert read(folder, "tool_calls", "tool", "result", "failed") == [("track", "Error: lost", True)]
    assert read(folder, "messages", "is_tool_output") == [(False,), (False,), (True,), (False,)]
    assert read(folder, "runs", "answer", "data") == [("It is lost.", None)]


def test_a_run_that_comes_twice_is_one_row_and_a_dry_run_only_counts(tmp_path):
    run = answered()
    done = otel_traj("convert", lines(tmp_path, run, run), "--to=parquet", "--dry-run", "-o", tmp_path / "tables")
    assert "1  an earlier run has its id\nRows in runs.parquet: 1\nRows in turns.parquet: 2\n" in done.stderr
    assert not (tmp_path / "tables").exists()


def test_rows_are_written_before_the_last_run_is_read(tmp_path, monkeypatch):
    from otel_traj.formats.exporters import tables

    monkeypatch.setattr(tables, "_ROW_GROUP_BYTES", 50_000)
    sizes = []

    def runs(_):
        for number in range(20):
            yield answered(os.urandom(10_000).hex(), id=f"trajectory-{number}")
            sizes.append(next(tmp_path.glob("tables/.messages.*")).stat().st_size)

    monkeypatch.setattr(importing, "_converted", runs)
    folder = converted(tmp_path)
    assert 0 < sizes[9] < sizes[19]
    assert len(read(folder, "messages")) == 20 * 5


@pytest.mark.parametrize("error", [UnavailableError("Cut off."), OSError(28, "Full"), KeyboardInterrupt(), SIGTERM])
def test_a_failure_leaves_an_earlier_export_whole_and_no_new_folder(tmp_path, monkeypatch, error):
    def cut_off(_):
        yield answered("Another answer.")
        if isinstance(error, BaseException):
            raise error
        raise_signal(error)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    folder = converted(tmp_path, answered())
    (folder / "notes.txt").write_text("mine")
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(importing, "_converted", cut_off)
        for target in (folder, tmp_path / "new/tables"):
            assert otel_traj("convert", "-", "--to=parquet", "-o", target, exit_code=None).exit_code
    assert contents() == before
    assert read(converted(tmp_path, answered("Third.")), "runs", "answer") == [("Third.",)]
    assert contents().keys() == before.keys()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--to=parquet"], "needs --output FOLDER"),
        (["--to=parquet", "-o", "-"], "needs --output FOLDER"),
        (["--to=parquet", "-o", "runs.jsonl"], "runs.jsonl is a file"),
        (["--to=parquet", "-o", "runs.jsonl/tables"], "Cannot make the folder"),
        (["--to=parquet", "-o", "tables", "--validation-share=0.1"], "without --validation-share"),
        (["-o", "."], "add --to parquet"),
    ],
)
def test_a_wrong_output_is_explained(tmp_path, monkeypatch, arguments, advice):
    monkeypatch.chdir(tmp_path)
    done = otel_traj("convert", lines(tmp_path, answered()), *arguments, exit_code=None)
    assert (done.exit_code > 0, advice in done.stderr, (tmp_path / "tables").exists()) == (True, True, False)


def test_without_pyarrow_one_line_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    line = error_line("export", "--to=parquet", "-o", tmp_path / "tables", "--url=http://127.0.0.1:1")
    assert line.endswith('--to parquet needs pyarrow. Run: pip install "otel-traj[parquet]"')


def test_only_a_parquet_export_loads_pyarrow_and_it_needs_no_server_extra(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["psycopg", "zstandard", "numpy", "pandas", "re2"]))
from otel_traj import *
import otel_traj_collector.cli.importing
assert "pyarrow" not in sys.modules
otel_traj_collector.cli.main()
"""
    arguments = ["convert", lines(tmp_path, answered()), "--to=parquet", "-o", tmp_path]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert read(tmp_path, "runs", "answer") == [("Shipped.",)]
