"""Every reader of a run names the same call as the one that failed."""

import json
import re

import httpx
import pytest

import otel_traj
from otel_traj.document import read_data
from otel_traj.document.transcript import Transcript
from otel_traj.judge.material import passages_of
from support.cli_in_process import otel_traj as command
from support.interchange import reread

TASK = "Refund order A1 and mail me"
TOOLS = ("find_order", "refund", "send_email")
TRACEBACK = 'Traceback (most recent call last):\n  File "shop.py", line 7, in pay\nValueError: Card expired'


def exchange(path, requests, replies):
    answers = iter(replies)
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=next(answers)))
    with httpx.Client(transport=transport, base_url="http://127.0.0.1", trust_env=False) as model:
        for request in requests:
            model.post(path, json=request)


def parallel_calls_without_ids():
    """Gemini's, with the results in another order than the calls."""
    asked = {"role": "user", "parts": [{"text": TASK}]}
    calls = {"role": "model", "parts": [{"functionCall": {"name": name, "args": {}}} for name in TOOLS]}
    returned = {"refund": {"error": "Card expired"}, "send_email": {"output": "sent"}, "find_order": {"output": "A1"}}
    parts = [{"functionResponse": {"name": name, "response": response}} for name, response in returned.items()]
    exchange(
        "/v1beta/models/gemini:generateContent",
        [{"contents": [asked]}, {"contents": [asked, calls, {"role": "user", "parts": parts}]}],
        [
            {"candidates": [{"content": content, "finishReason": "STOP"}]}
            for content in (calls, {"role": "model", "parts": [{"text": "Sorry"}]})
        ],
    )


def an_unflagged_traceback():
    """OpenAI's results have no flag. The others only mention errors."""
    asked = {"role": "user", "content": TASK}
    made = [{"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in TOOLS]
    calls = {"role": "assistant", "content": None, "tool_calls": made}
    texts = '{"order": "A1", "error": null}', TRACEBACK, "Sent with 0 errors"
    results = [{"role": "tool", "tool_call_id": c["id"], "content": text} for c, text in zip(made, texts, strict=True)]
    exchange(
        "/v1/chat/completions",
        [{"model": "gpt", "messages": [asked]}, {"model": "gpt", "messages": [asked, calls, *results]}],
        [
            {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
            for message, reason in ((calls, "tool_calls"), ({"role": "assistant", "content": "Sorry"}, "stop"))
        ],
    )


def calls_written_as_text():
    """A hand-written ReAct loop. One of its tools has a span, and the error shows only in the text."""
    messages = [{"role": "user", "content": TASK}]
    tools = {"find_order": otel_traj.tool(lambda: "A1", name="find_order"), "refund": lambda: "Error: Card expired"}
    with otel_traj.run():
        for name in (*tools, None):
            text = f"Thought: next\nAction: {name}\nAction Input: {{}}" if name else "Final Answer: Sorry"
            reply = {"role": "assistant", "content": text}
            choice = {"index": 0, "message": reply, "finish_reason": "stop"}
            exchange("/v1/chat/completions", [{"model": "gpt", "messages": messages}], [{"choices": [choice]}])
            if name:
                messages += [reply, {"role": "user", "content": f"Observation: {tools[name]()}"}]


def failed_in(data):
    return [use.name for use in Transcript(read_data(data)).uses if use.failed]


def answered_with_the_error(line):
    """A training line has no mark for a failure, only the id of the call that each result answers."""
    names = {call["id"]: call["function"]["name"] for m in line["messages"] for call in m.get("tool_calls", ())}
    if not names:
        assert [m["role"] for m in line["messages"]] == ["user", "assistant"] * 3
        return re.findall(r"Action: (\w+)\n.*\nObservation: Error", "\n".join(m["content"] for m in line["messages"]))
    return [names[m["tool_call_id"]] for m in line["messages"] if m["role"] == "tool" and "expired" in m["content"]]


@pytest.mark.parametrize("agent", [parallel_calls_without_ids, an_unflagged_traceback, calls_written_as_text])
def test_every_reader_says_which_call_failed(agent, service, tmp_path):
    otel_traj.instrument(endpoint=service.url)
    try:
        agent()
    finally:
        otel_traj.uninstrument()
    assert service.drain(60)

    with otel_traj.Client(service.url) as client:
        [run] = client.iterate()
        run = client.get(run["id"])
        page = httpx.get(f"{service.url}/trajectories/{run['id']}", headers={"accept": "text/html"}).text
        terminal = command("show", run["id"], "--url", service.url).stdout
        kinds = "\n".join(passage.kind for passage in passages_of(run["task"], run["data"]))
        answers = {
            "transcript": failed_in(run["data"]),
            "summary": re.findall(r"(\w+)\(\) \[error: [^]]*Card expired", run["searchable_summary"]),
            "judge": re.findall(r"result of (\w+) \(error\)", kinds),
            "recall": re.findall(r"(\w+)\(\) -> error", client.recall(TASK)["text"]),
            "statistics": [name for name, tool in client.stats()["by_tool"].items() if tool["errors"]],
            "failed_tool": [name for name in TOOLS if list(client.iterate(failed_tool=name))],
            "terminal": re.findall(r"call +(\w+) \{\}\n +error", terminal),
            "page": re.findall(r'class="entry call failed".*?<code><bdi>(\w+)', page, re.DOTALL),
            "chat": answered_with_the_error(*client.export("chat")),
        }
        for to in ("trajectory", "atif", "otlp", "letta"):
            answers[to] = failed_in(reread(tmp_path, *client.export(to)).data)

    assert answers == {reader: ["refund"] for reader in answers}
    flagged = [m for turn in run["data"]["turns"] for m in turn["messages"] if m.get("is_error")]
    assert len(flagged) == (agent is parallel_calls_without_ids), "is_error is only what the producer said"


def test_reading_a_result_as_an_error_changes_the_outcome_but_not_a_content_id(tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": json.dumps({"a": 2})}}
    messages = [{"role": "user", "content": "2+2?"}, {"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "content": "Error: b is missing"}, {"role": "assistant", "content": "4"}]
    data = reread(tmp_path, {"messages": messages}).data
    assert "Last tool call failed" in data["outcome"]["reasoning"]
    # Stored runs have this id. With another, their file would be imported a second time.
    assert data["run_id"] == "import-cf70c0e3a93cca9c6356aaf596a6a338"


@pytest.mark.parametrize(
    ("results", "call_ids", "stored_id"),
    [
        ([{}, {"name": "find"}], ["pay", "find"], "import-5c5d6a7f2efacafd0e8d6bc30cbb4ae9"),
        (
            [{}, {"tool_call_id": "find"}, {"tool_call_id": "pay"}],
            [None, "find", "pay"],
            "import-f0324d97f652bae4ae24a133e8ac534c",
        ),
    ],
    ids=["partly named", "more results than calls"],
)
def test_the_pairing_of_results_does_not_change_a_content_id(tmp_path, results, call_ids, stored_id):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("find", "pay")]
    messages = [{"role": "user", "content": "Pay"}, {"role": "assistant", "tool_calls": calls}]
    messages += [{"role": "tool", "content": "ok"} | result for result in results]
    data = reread(tmp_path, {"messages": messages}).data
    assert [message.tool_call_id for message in read_data(data).turns[0].messages[2:]] == call_ids
    assert data["run_id"] == stored_id
