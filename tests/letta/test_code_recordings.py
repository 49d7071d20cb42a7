import json
import shutil

import pytest

from otel_traj import Client
from support.cli_in_process import otel_traj
from support.letta_code import RECORDINGS, SURFACES, converted, said, text_of
from support.waiting import wait_for

TASKS = {
    "app_server": ["Print hello [s:bash]"],
    "llm_500": ["Hello [s:fail]"],
    "tool_call": ["Print hello [s:bash]"],
    "two_turns": ["Print hello [s:bash]", "Thanks [s:plain]"],
}


def as_request(turn):
    [reply] = [m for m in turn["messages"] if m["role"] == "assistant" and not m.get("context")]
    calls = [{"id": call["id"], **call["function"]} for call in reply.get("tool_calls", [])]
    return comparable(text_of(reply), calls, turn["input_tokens"], turn["output_tokens"])


def comparable(text, tool_calls, prompt_tokens, completion_tokens, **_):
    calls = [call | {"arguments": json.loads(call["arguments"])} for call in tool_calls]
    return text, calls, prompt_tokens, completion_tokens


@pytest.mark.parametrize("path", SURFACES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_each_surface_gives_what_happened(path):
    truth, has_prompt = json.loads((path.parent / "truth.json").read_text()), path.stem == "messages"
    done = otel_traj("convert", path)
    documents = [json.loads(line) for line in done.stdout.splitlines()]
    turns = [turn for document in documents for turn in document["data"]["turns"]]
    assert done.stderr == ""
    assert [d["task"] for d in documents] == [task if has_prompt else None for task in TASKS[path.parent.name]]
    assert {turn["fidelity"] for turn in turns} == {"reconstructed"}
    assert not any(turn["history_rewritten"] for turn in turns)
    for document in documents:
        metadata = document["data"]["metadata"]
        assert f'"agent_id": "{document["agent_id"]}"' in path.read_text()
        assert metadata["gaps"] == ["no_earlier_history" if has_prompt else "no_input"]
        assert metadata["status"] == ("failed" if truth.get("exit_code") else "completed")
        assert metadata["models"] == (["fake-model"] if "fake-model" in path.read_text() else [])
    if truth.get("exit_code"):
        [turn] = turns
        assert (turn["input_tokens"], turn["attempts"]) == (None, 4 if has_prompt else len(truth["model_requests"]))
        assert has_prompt or turn["error"]["message"].startswith("500")
        return
    assert ("tool", "hello\n") in said(documents[0])
    if totals := truth.get("tokens_per_turn"):
        metadata = documents[0]["data"]["metadata"]
        assert [metadata[name] for name in ("step_count", "input_tokens", "output_tokens")] == list(totals.values())
    else:
        assert [as_request(turn) for turn in turns] == [comparable(**request) for request in truth["model_requests"]]


def test_the_service_stores_what_convert_gives_and_only_once(plain_service):
    expected = {document["id"]: document["data"] for document in converted(*SURFACES)[0]}
    assert len(expected) == 6
    with Client(plain_service.url) as client:
        for _ in range(2):
            assert "of 10 traces" in otel_traj("import", *SURFACES, "--url", plain_service.url).stdout
            wait_for(lambda: {record["id"]: record["data"] for record in client.list()} == expected)


def test_earlier_turns_are_context():
    first, second = converted(RECORDINGS / "two_turns/messages.jsonl")[0]
    assert said(second, context=True) == [message for message in said(first) if message[0] != "system"]
    assert said(second) == [("user", "Thanks [s:plain]"), ("assistant", "Hello there.")]


@pytest.mark.parametrize("folder", ["", "lc-local-backend", "lc-local-backend/conversations"])
def test_a_store_gives_its_conversations_and_nothing_else(tmp_path, folder):
    shutil.copytree(RECORDINGS, tmp_path / "lc-local-backend/conversations")
    (tmp_path / "lc-local-backend/auth.json").write_text('{"key": "secret"}')
    assert converted(tmp_path / folder) == converted(*RECORDINGS.glob("*/messages.jsonl"))
