"""The recordings are of mini-swe-agent 2.4.6 and openhands-sdk 1.58.2, whose scripted model billed 100 tokens more
for each prompt."""

import json

import pytest

from otel_traj import jsontext
from otel_traj.document import prompts, read_data
from support.interchange import imported, reread
from support.needs import ROOT, shared

RECORDINGS = ROOT / "tests/recordings/benchmarks"


def recorded(name):
    return json.loads((RECORDINGS / name).read_text())


def read(folder, value):
    (folder / "file.json").write_bytes(jsontext.dumps(value))
    return imported(folder / "file.json")


def said(role, content, **fields):
    return {"role": role, "content": content} | fields


def shown(run):
    return [[message.text for message in prompt] for _, prompt in prompts(read_data(run.data))]


def ending(run):
    metadata = read_data(run.data).metadata
    return metadata.status, metadata.stop_reason


@pytest.mark.parametrize(
    ("name", "sizes", "end"),
    [
        ("chat", [2, 5, 6], ("completed", "tool_calls")),
        ("responses", [2, 4], ("completed", "tool_calls")),
        ("text", [2, 4], ("completed", "end_turn")),
        ("limit", [2], ("failed", "max_steps")),
    ],
)
def test_mini_swe_agent_has_the_prompts_that_its_model_got(name, sizes, end):
    [run], faults = imported(RECORDINGS / f"mini-{name}.traj.json")
    data = read_data(run.data)
    assert (run.task, list(map(len, shown(run))), ending(run), faults) == ("Fix the build", sizes, end, [])
    assert [turn.input_tokens for turn in data.turns] == [100, 200, 300][: len(sizes)]
    assert (data.metadata.tools_used, data.metadata.gaps) == (["bash"], [])
    assert b"scripted-key" not in jsontext.dumps(run)


def test_a_run_that_failed_before_its_first_reply_counts(tmp_path):
    exit_message = said("exit", "no such model", extra={"exit_status": "NotFoundError"})
    run = reread(tmp_path, {"messages": [said("user", "Go"), exit_message]})
    assert (run.task, ending(run)) == ("Go", ("failed", "error"))
    assert read_data(run.data).metadata.error.text == "NotFoundError: no such model"


def test_an_openhands_evaluation_is_one_run_with_its_verdict(tmp_path):
    run = reread(tmp_path, recorded("openhands-output.jsonl") | {"report": {"resolved": False}})
    metadata = read_data(run.data).metadata
    assert (run.task, run.reward, metadata.group, metadata.input_tokens) == ("First?", 0, "i-1", 2800)
    assert list(map(len, shown(run)))[:5] == [2, 5, 7, 9, 11]
    assert shown(run)[-1][:3] == ["Be brief.", "First?", "A summary."]


def test_an_openhands_evaluation_that_never_started_is_a_failed_run(tmp_path):
    row = {"instance_id": "i", "history": None, "test_result": {}, "instruction": "Go", "error": "No sandbox"}
    assert ending(reread(tmp_path, row)) == ("failed", "error")


def test_a_stored_openhands_conversation_has_a_run_for_each_request(tmp_path):
    row = recorded("openhands-output.jsonl")
    (tmp_path / "events").mkdir()
    (tmp_path / "base_state.json").write_text(
        json.dumps({"id": "c", "stats": {"usage_to_metrics": {"a": row["metrics"]}}})
    )
    for number, event in enumerate(row["history"]):
        (tmp_path / f"events/event-{number:05}-{event['id']}.json").write_text(json.dumps(event))
    runs, faults = imported(tmp_path)
    found = [(run.task, run.data["metadata"]["input_tokens"]) for run in runs]
    assert (found, faults) == ([("First?", 600), ("Second?", 1500), ("Third?", 700)], [])
    assert [run.id for run in read(tmp_path, row["history"])[0]] == [run.id for run in runs]


def test_openhands_0_repeats_a_response_in_each_of_its_calls(tmp_path):
    calls = [{"id": key, "function": {"name": "execute_bash", "arguments": "{}"}} for key in "ab"]
    usage = {"prompt_tokens": 9, "completion_tokens": 1}
    response = {"id": "r", "choices": [{"message": {"tool_calls": calls}}], "usage": usage}
    events = [{"source": "user", "action": "message", "args": {"content": "Go"}}]
    for key in "ab":
        about = {"source": "agent", "tool_call_metadata": {"tool_call_id": key, "model_response": response}}
        events += [about | {"action": "run", "args": {}}]
        events += [about | {"observation": "run", "content": key, "extras": {}, "success": key == "a"}]
    events += [{"source": "agent", "action": "message", "args": {"content": "Done"}}]
    run = reread(tmp_path, [event | {"id": number} for number, event in enumerate(events)])
    first, _ = read_data(run.data).turns
    assert (shown(run)[1], first.input_tokens) == (["Go", "", "a", "b"], 9)
    assert [message.is_error for message in first.messages[2:]] == [False, True]


def test_tau2_shows_only_what_the_agent_saw(tmp_path):
    usage = {"prompt_tokens": 5, "completion_tokens": 1}
    messages = [
        said("assistant", "Hello", cost=0.0),
        said("user", "No signal", usage=usage),
        said("assistant", None, tool_calls=[{"id": "a", "name": "look", "arguments": {}}], usage=usage),
        said("tool", "No such line", id="a", requestor="assistant", error=True),
        said("assistant", "Restart it", usage=usage),
        said("user", None, tool_calls=[{"id": "u", "name": "reboot", "arguments": {}, "requestor": "user"}]),
        said("tool", "Restarted", id="u", requestor="user"),
        said("user", "Still none"),
    ]
    simulation = {"id": "s", "task_id": "7", "termination_reason": "max_steps", "reward_info": {"reward": 0}}
    info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": "telecom", "policy": "Rules"}}
    simulations = [simulation | {"messages": messages}, simulation | {"ticks": [{}]}]
    [run], [fault] = read(tmp_path, {"info": info, "simulations": simulations})
    data = read_data(run.data)
    texts = [message.text for turn in data.turns for message in turn.messages]
    assert texts == ["Rules", "Hello", "No signal", "", "No such line", "Restart it", "Still none"]
    assert (run.task, run.reward, ending(run), len(data.turns)) == ("No signal", 0, ("failed", "max_steps"), 2)
    assert (data.metadata.input_tokens, data.metadata.group, data.metadata.models) == (10, "tau2-telecom-7", ["m"])
    assert (data.turns[0].messages[-1].is_error, data.turns[0].messages[-1].tool_call_id) == (True, "a")
    assert fault.startswith("file.json:1, simulation 2: a voice simulation")


def test_swe_agents_demonstration_and_exit_notice_are_no_turns(tmp_path):
    start = [said("user", "Demo", is_demo=True), said("assistant", "ls", is_demo=True), said("user", "Fix it")]
    history = [*start, said("assistant", "ls", action="ls"), said("user", "a.py")]
    history += [said("assistant", "cat", action="cat"), said("user", "x")]
    history += [said("assistant", "Exit due to cost limit"), said("user", "Exited")]
    shortened = [*history[:4], said("user", "(1 line omitted)")]
    steps = [{"action": "ls", "observation": "a.py", "query": start}, {"action": "cat", "query": shortened}]
    info = {"exit_status": "submitted (exit_cost)", "model_stats": {"tokens_sent": 50, "tokens_received": 2}}
    run = reread(tmp_path, {"attempts": [{"history": history, "trajectory": steps, "info": info}]})
    data = read_data(run.data)
    assert (run.task, ending(run), data.metadata.total_tokens) == ("Fix it", ("failed", "max_cost"), 52)
    assert [turn.fidelity for turn in data.turns] == ["exact", "reconstructed"]
    assert [(ran.arguments, ran.result) for ran in data.turns[0].tool_runs] == [("ls", "a.py")]


def test_a_real_swe_agent_run_is_read_message_by_message():
    path = shared("public/swe-agent/marshmallow-code__marshmallow-1867.traj")
    [run], faults = imported(path)
    messages = [message for turn in read_data(run.data).turns for message in turn.messages]
    history = json.loads(path.read_text())["history"]
    assert [(m.role, m.text, m.tool_call_id, [c.function.arguments for c in m.tool_calls]) for m in messages] == [
        (
            entry["role"],
            entry["content"],
            entry.get("tool_call_ids", [None])[0],
            [call["function"]["arguments"] for call in entry.get("tool_calls", [])],
        )
        for entry in history
    ]
    assert (run.task.startswith("TimeDelta"), run.data["metadata"]["input_tokens"], faults) == (True, None, [])


@pytest.mark.parametrize(("name", "tokens"), [("mini-chat.traj.json", 600), ("openhands-output.jsonl", 2800)])
def test_counts_may_be_text(tmp_path, name, tokens):
    run = reread(tmp_path, json.loads((RECORDINGS / name).read_text(), parse_int=str))
    assert (run.data["metadata"]["input_tokens"], shown(run)) == (tokens, shown(reread(tmp_path, recorded(name))))


def test_an_openhands_evaluation_whose_task_cannot_be_read_keeps_its_calls(tmp_path):
    row = recorded("openhands-output.jsonl")
    next(event for event in row["history"] if event["kind"] == "MessageEvent")["kind"] = "NewEvent"
    metadata = reread(tmp_path, row).data["metadata"]
    assert (metadata["input_tokens"], metadata["gaps"]) == (2800, ["unreadable_content"])


def test_an_unknown_openhands_event_that_the_model_may_have_seen_is_a_gap(tmp_path):
    row = recorded("openhands-output.jsonl")
    row["history"].append({"kind": "NewEvent", "id": "n", "llm_message": {}})
    assert reread(tmp_path, row).data["metadata"]["gaps"] == ["unreadable_content"]
