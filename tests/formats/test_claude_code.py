"""What only an interactive session holds. test_sessions.py has the real agent's files."""

import json
import uuid

import pytest

from otel_traj.document import prompts, read_data
from otel_traj.formats.files.sources import Record
from otel_traj.formats.importers.registry import read_paths
from support import sessions
from support.llm_anthropic import message, text, tool_use

SESSION = str(uuid.UUID(int=1))


class Lines(list):
    def add(self, kind, **fields):
        number = len(self)
        head = {"uuid": f"u{number}", "parentUuid": self[-1]["uuid"] if self else None, "sessionId": SESSION}
        self.append(head | {"type": kind, "timestamp": f"2026-01-01T00:00:{number:02}Z"} | fields)
        return self

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, **fields):
        body = message(text(block) if isinstance(block, str) else block, id=f"msg_{len(self)}")
        return self.add("assistant", message=body, **fields)

    def result(self, words, *, failed=False, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": "t", "content": words, "is_error": failed}], **fields)

    def write(self, folder, name=SESSION, tail=""):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in self) + tail)
        return folder


def runs_in(*paths):
    return [item.trajectory for item in read_paths(paths) if isinstance(item, Record)]


def last_prompt(run):
    *_, (_, prompt) = prompts(read_data(run.data))
    return [message.text for message in prompt]


@pytest.mark.parametrize(
    ("content", "task"),
    [
        ([text("<ide_opened_file>a.py</ide_opened_file>"), text("Fix it.")], "Fix it."),
        ("<system-reminder>Mind.</system-reminder>\n<div>Fix</div> this.", "<div>Fix</div> this."),
        ("<command-message>init</command-message>\n<command-name>/init</command-name>", "/init"),
    ],
)
def test_the_task_is_what_was_typed(tmp_path, content, task):
    assert [run.task for run in runs_in(Lines().user(content).reply("Done.").write(tmp_path))] == [task]


def test_what_asks_nothing_of_the_model_begins_no_run(tmp_path):
    lines = Lines().user("Build.").reply("Started.")
    lines.user("<local-command-caveat>Mind.</local-command-caveat>", isMeta=True)
    lines.user("<command-name>/model</command-name>").user("<local-command-stdout>Set.</local-command-stdout>")
    lines.user("<bash-input>ls</bash-input>").add("never-seen-before")
    lines.add("attachment", attachment={"type": "queued_command", "prompt": "Quickly."})
    lines.user("<task-notification>Built.</task-notification>").reply("It is built.")
    [run] = runs_in(lines.write(tmp_path, tail='{"type": "assistant", "message": {"con'))
    assert (run.task, len(run.data["turns"]), last_prompt(run)[-2]) == ("Build.", 2, "Quickly.")


def test_a_refusal_and_an_interruption_cancel_their_runs(tmp_path):
    lines = Lines().user("Delete.").reply(tool_use("t", "Bash", {})).result("Refused.", failed=True)
    lines.user([text("[Request interrupted by user for tool use]")])
    lines.user("Think.").user([text("[Request interrupted by user]")]).user("Greet.").reply("Hello.")
    runs = runs_in(lines.write(tmp_path))
    statuses = [(run.task, run.data["metadata"]["status"]) for run in runs]
    assert statuses == [("Delete.", "cancelled"), ("Think.", "cancelled"), ("Greet.", "completed")]
    assert runs[0].data["turns"][0]["messages"][2]["is_error"]


@pytest.mark.parametrize(("parent", "history"), [("u1", ["One.", "1"]), (None, [])])
def test_a_rewind_keeps_the_abandoned_run_out_of_the_prompt(tmp_path, parent, history):
    lines = Lines().user("One.").reply("1").user("Two.").reply("2").user("Three.", parentUuid=parent).reply("3")
    runs = runs_in(lines.write(tmp_path))
    assert ([run.task for run in runs], last_prompt(runs[2])) == (["One.", "Two.", "Three."], [*history, "Three."])


def test_lines_that_a_compaction_repeats_count_once(tmp_path):
    lines = Lines().user("One.").reply("1").user("Two.").reply("2")
    lines.add("system", subtype="compact_boundary", parentUuid=None).user("Summary.", isCompactSummary=True)
    lines += lines[:2]
    runs = runs_in(lines.user("Three.").reply("3").write(tmp_path))
    assert [run.data["metadata"]["total_tokens"] for run in runs] == [39] * 3
    assert last_prompt(runs[2]) == ["Summary.", "Three."]


def test_a_fork_without_marks_adds_only_its_own_run(tmp_path):
    lines = Lines().user("One.").reply("1")
    lines.write(tmp_path)
    fork = Lines(line | {"sessionId": "fork"} for line in lines.user("Two.").reply("2"))
    assert [run.task for run in runs_in(fork.write(tmp_path, "fork"))] == ["One.", "Two."]


def test_a_sub_agent_whose_file_is_gone_is_a_gap(tmp_path):
    lines = Lines().user("Ask.").reply(tool_use("t", "Agent", {"prompt": "Count."}))
    [run] = runs_in(lines.result("42", toolUseResult={"agentId": "a1"}).reply("Done.").write(tmp_path))
    assert run.data["metadata"]["gaps"] == ["no_subagent"]


def test_a_fork_that_outlives_its_parent_has_the_copied_runs(tmp_path):
    recording = sessions.restore("claude-code-sub-agent-resume-and-fork", tmp_path)
    runs = runs_in(tmp_path / ".claude")
    assert {turn["fidelity"] for run in runs for turn in run.data["turns"]} == {"exact"}
    whole = {run.task: run.id for run in runs}
    files = [tmp_path / name for name in recording["files"] if "subagents" not in name]
    next(file for file in files if "requestSessionId" not in file.read_text()).unlink()
    runs = runs_in(next(filter(lambda file: file.exists(), files)))
    assert {run.task: run.id for run in runs} == whole
    assert [run.data["turns"][0]["fidelity"] for run in runs] == ["reconstructed", "reconstructed", "exact"]


def test_a_request_with_an_unknown_message_is_not_exact(tmp_path):
    recording = sessions.restore("claude-code-sub-agent-in-the-background", tmp_path)
    for path in (tmp_path / name for name in recording["files"]):
        path.write_text(path.read_text().replace('"api-request-blob"', '"something-new"'))
    [run] = runs_in(tmp_path / ".claude")
    assert {turn["fidelity"] for turn in run.data["turns"]} == {"reconstructed"}
