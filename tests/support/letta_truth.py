"""Holds documents against the truth.json of a recorded Letta server scenario."""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "recordings/letta-server"
SCENARIOS = sorted(truth.parent.name for truth in FOLDER.glob("*/truth.json"))

_ATTEMPTS = 3
# The server's own arguments, which some routes show and some take out.
_NOT_THE_TOOLS = ("thinking", "request_heartbeat")


def truth_of(scenario):
    return json.loads((FOLDER / scenario / "truth.json").read_bytes())


def exchanges(scenario):
    """The stored runs, grouped as trajectories are, each step with the model's own record of its request."""
    truth = truth_of(scenario)
    requests = iter(truth["model_requests"])
    found = []
    for run in truth["as_stored_by_server"]:
        steps = {}
        for step_id in run["step_ids"]:
            steps[step_id] = next(requests)
            for _ in range(_ATTEMPTS - 1 if steps[step_id]["http_status"] != 200 else 0):
                next(requests)
        if found and found[-1]["stop_reason"] == "requires_approval":
            found[-1] |= {"status": run["status"], "stop_reason": run["stop_reason"]}
            found[-1]["steps"] |= steps
        else:
            found.append(run | {"steps": steps})
    return found


def assert_matches(documents, scenario, *, usage=True):
    """`documents` are all that the scenario made, as plain JSON. Without `usage`, tokens and models may be null."""
    by_run = {document["data"]["run_id"]: document for document in documents}
    expected = exchanges(scenario)
    assert sorted(document["data"]["run_id"] for document in documents) == sorted(run["run_id"] for run in expected)
    for run in expected:
        assert_run_matches(by_run[run["run_id"]], run, scenario, usage=usage)


def assert_run_matches(document, run, scenario, *, usage=True):
    """`run` is one of `exchanges(scenario)`."""
    data = document["data"]
    turns = [turn for turn in data["turns"] if turn["thread"] == "main"]
    assert [turn["step_id"] for turn in turns] == list(run["steps"])
    assert document["agent_id"].startswith("agent-")
    for turn, request in zip(turns, run["steps"].values(), strict=True):
        _assert_turn_matches(turn, request, first_call_only=scenario == "parallel_tools_disabled", usage=usage)
    failed = turns[-1]["error"] is not None
    status = "failed" if failed else run["status"]
    outcome = "partial_success" if run["stop_reason"] == "max_steps" else "success"
    assert data["metadata"]["status"] == status
    assert data["outcome"]["type"] == (outcome if status == "completed" else "failure")
    if not failed:
        assert data["metadata"]["stop_reason"] == run["stop_reason"].replace("tool_rule", "end_turn")
    if document["task"] is not None or not failed:
        assert "[s:" in document["task"]
        assert "system-reminder" not in document["task"]


def _assert_turn_matches(turn, request, *, first_call_only, usage):
    own = [message for message in turn["messages"] if not message.get("context")]
    replies = [message for message in own if message["role"] == "assistant"]
    if request["http_status"] != 200:
        assert turn["error"] is not None
        assert replies == []
        return
    answers = [_arguments(call)["message"] for call in request["tool_calls"] if call["name"] == "send_message"]
    calls = [call for call in request["tool_calls"] if call["name"] != "send_message"][: 1 if first_call_only else None]
    [reply] = replies
    assert turn["error"] is None
    assert _text(reply) == "".join([request["text"] or "", *answers])
    assert [(c["id"], c["function"]["name"], _arguments(c["function"])) for c in reply.get("tool_calls", [])] == [
        (call["id"], call["name"], _arguments(call)) for call in calls
    ]
    results = [message for message in own if message["role"] == "tool"]
    assert [result["tool_call_id"] for result in results] == [call["id"] for call in calls]
    assert not any('"status": "OK"' in _text(result) for result in results)
    if usage or turn["input_tokens"] is not None:
        assert (turn["input_tokens"], turn["output_tokens"]) == (request["prompt_tokens"], request["completion_tokens"])
        assert turn["model"] == "fake-model"


def _arguments(call):
    return {name: value for name, value in json.loads(call["arguments"]).items() if name not in _NOT_THE_TOOLS}


def _text(message):
    return "".join(part["text"] for part in message["content"] if part["type"] == "text")
