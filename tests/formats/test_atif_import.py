import json

import pytest

from otel_traj.document import prompts, read_data
from support.interchange import imported, reread, transcript
from support.needs import shared


def step(source, message, *results, calls=(), tokens=None, **more):
    return {
        "source": source,
        "message": message,
        "tool_calls": [{"tool_call_id": call_id, "function_name": "look", "arguments": {}} for call_id in calls],
        "observation": {"results": list(results)},
        "metrics": tokens and {"prompt_tokens": tokens, "completion_tokens": 1},
        **more,
    }


def document(*steps, **more):
    numbered = [{"step_id": number, **given} for number, given in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "a", "version": "1"}, "steps": numbered, **more}


def save(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


def delegating(path):
    result = {"source_call_id": "c1", "content": "r", "subagent_trajectory_ref": [{"trajectory_path": path}]}
    return document(step("user", "go"), step("agent", "", result, calls=["c1"], tokens=10), step("agent", "Done."))


HELPER = document(step("user", "help"), step("agent", "Helped.", tokens=5))


@pytest.mark.parametrize(
    ("name", "turn_count", "tokens", "status", "gaps"),
    [
        ("continuation", 3, (2252, 160), "incomplete", ["no_final_reply", "no_subagent"]),
        ("continuation_cont1", 4, (4250, 530), "completed", []),
        ("sub_answers", 1, (700, 120), "completed", []),
        ("sub_questions", 1, (100, 20), "completed", []),
        ("sub_summary", 1, (500, 200), "completed", []),
        ("summarization", 7, (6502, 690), "completed", ["no_subagent"]),
    ],
)
def test_a_harbor_file_alone_counts_only_its_own_calls(name, turn_count, tokens, status, gaps):
    [trajectory], faults = imported(shared(f"public/atif-harbor-golden/harbor_terminus2_{name}.json"))
    data = read_data(trajectory.data)
    assert (faults, len(data.turns), data.metadata.status, data.metadata.gaps) == ([], turn_count, status, gaps)
    assert (data.metadata.input_tokens, data.metadata.output_tokens) == tokens


def test_harbor_files_together_are_two_runs():
    (continued, summarised), _ = imported(shared("public/atif-harbor-golden"))
    data = read_data(summarised.data)
    # The totals that the file itself states.
    assert (data.metadata.input_tokens, data.metadata.output_tokens, data.metadata.gaps) == (7802, 1030, [])
    assert [turn.thread for turn in data.turns] == ["main"] * 3 + ["sub-1", "sub-2", "sub-3"] + ["main"] * 4
    assert [turn.fidelity for turn in data.turns] == ["exact"] * 6 + ["reconstructed"] * 4
    assert (data.turns[0].messages[2].tool_call_id, len(data.turns[0].prompt_token_ids)) == ("call_0_1", 682)
    data = read_data(continued.data)
    turn, prompt = list(prompts(data))[3]
    assert (turn.history_rewritten, turn.fidelity, data.metadata.status) == (True, "exact", "completed")
    assert [(m.role, m.context) for m in prompt] == [
        ("user", False),
        ("user", True),
        ("assistant", True),
        ("user", True),
    ]
    assert continued.task == 'Create a file called hello.txt with "Hello, world!" as the content.'


def test_an_embedded_sub_agent_is_a_thread():
    [trajectory], _ = imported(shared("public/atif-conformance/embedded-subagent-v1.7.json"))
    assert [(t["thread"], t["parent_tool_call_id"], t["agent"]) for t in trajectory.data["turns"]] == [
        ("main", None, "claude-code"),
        ("sub-1", "tc_sub_1", "claude-code-subagent"),
    ]


def test_a_referred_file_is_read_once_whether_or_not_it_is_named(tmp_path):
    save(tmp_path / "agents/helper.json", HELPER)
    root = save(tmp_path / "run.json", delegating("agents/helper.json"))
    [alone], [together] = imported(root)[0], imported(tmp_path)[0]
    assert (alone.data, alone.data["metadata"]["input_tokens"]) == (together.data, 15)
    assert transcript(alone)[1] == ["user: help", "assistant: Helped."]


def test_a_reference_does_not_lead_out_of_its_folder(tmp_path):
    save(tmp_path / "helper.json", HELPER)
    [trajectory], _ = imported(save(tmp_path / "runs/run.json", delegating("../helper.json")))
    assert (len(trajectory.data["turns"]), "no_subagent" in trajectory.data["metadata"]["gaps"]) == (2, True)


def test_files_that_refer_to_each_other_are_not_lost(tmp_path):
    save(tmp_path / "a.json", HELPER | {"session_id": "a", "continued_trajectory_ref": "b.json"})
    save(tmp_path / "b.json", HELPER | {"session_id": "b", "continued_trajectory_ref": "a.json"})
    assert [len(trajectory.data["turns"]) for trajectory in imported(tmp_path)[0]] == [2, 2]


def test_results_without_an_id_take_the_calls_that_are_left(tmp_path):
    results = [{"content": "two"}, {"source_call_id": "c1", "content": "one"}, {"content": "reset"}]
    steps = step("user", "go"), step("agent", "", *results, calls=["c1", "c2"])
    trajectory = reread(tmp_path, document(*steps))
    messages = read_data(trajectory.data).turns[0].messages[2:]
    assert [(m.role, m.tool_call_id, m.text) for m in messages] == [
        ("tool", "c2", "two"),
        ("tool", "c1", "one"),
        ("user", None, "reset"),
    ]
    assert trajectory.task == "go"


def test_a_compaction_replaces_the_prompt_with_its_summary(tmp_path):
    boundary = {"context_management": {"type": "compaction", "boundary": "replace"}}
    compaction = step("system", "Compacted.", {"content": "summary"}, extra=boundary)
    steps = step("user", "go"), step("agent", "1"), compaction, step("user", "on"), step("agent", "2")
    turn, prompt = list(prompts(read_data(reread(tmp_path, document(*steps)).data)))[1]
    assert ([message.text for message in prompt], turn.fidelity) == (["summary", "on"], "reconstructed")


def test_runs_that_share_a_session_stay_apart(tmp_path):
    ids = {reread(tmp_path, document(step("agent", text), session_id="s")).id for text in ("a", "b", "a")}
    assert len(ids) == 2


def test_other_spellings_give_the_clean_files_result(tmp_path):
    clean = [step("user", "go"), step("agent", "ok", tokens=7, timestamp="2026-03-31T09:30:00Z")]
    bent = [step("USER", "go"), step("Agent", "ok", tokens="7", timestamp="2026/03/31 09:30:00")]
    expected = reread(tmp_path, document(*clean, extra={"reward": 0.5}))
    assert (reread(tmp_path, document(*bent, extra={"reward": "0.5"})), expected.reward) == (expected, 0.5)


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (document(step("user", "go"), step("narrator", "x")), "step 2: source is 'narrator'"),
        (document(step("agent", "x", tokens="many")), "step 1: prompt_tokens is 'many'"),
        (document(step("agent", "x", timestamp="soon")), "step 1: timestamp is 'soon'"),
        (document(step("agent", "x", tool_calls=[{}])), "step 1: a tool call has no function_name"),
        (document(step("user", "go")), "there is no model call in it"),
        (document(), "an ATIF trajectory needs steps"),
        (HELPER | {"schema_version": "ATIF-v2.0"}, "schema_version is 'ATIF-v2.0'"),
    ],
)
def test_a_broken_document_is_named_and_the_rest_go_in(tmp_path, broken, reason):
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, [HELPER, broken, delegating("none.json")])))
    found, [fault] = imported(tmp_path / "runs.jsonl")
    assert (len(found), fault[: len(reason) + 14]) == (2, f"runs.jsonl:2: {reason}")
