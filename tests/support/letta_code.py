"""Letta Code's recordings, and rows of the same shape for what was not recorded."""

import json
from datetime import UTC, datetime, timedelta

from otel_traj import Client, jsontext, pipeline
from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.registry import read_paths
from support.needs import ROOT
from support.waiting import wait_for

RECORDINGS = ROOT / "tests/recordings/letta-code"
SURFACES = sorted(
    path for name in ("messages", "stream_json", "websocket_observer") for path in RECORDINGS.glob(f"*/{name}.jsonl")
)


def at(second):
    return (datetime(2026, 1, 5, tzinfo=UTC) + timedelta(seconds=second)).isoformat()


def header(second=0, conversation="local-conv-1"):
    return {"type": "session", "version": 3, "id": conversation, "timestamp": at(second), "cwd": "/project"}


def row(second, role, content, /, agent="agent-1", **fields):
    metadata = {"created_at": at(second), "agent_id": agent, "conversation_id": "local-conv-1"}
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    message = {"id": f"ui-msg-{role}-{second}", "role": role, "content": parts, "metadata": metadata} | fields
    return {"type": "message", "id": f"entry-{second}", "timestamp": at(second), "message": message}


def user(second, *content, **fields):
    return row(second, "user", content, **fields)


def assistant(second, *content, **fields):
    usage = {"input": 90, "output": 5, "cacheRead": 7, "cacheWrite": 3, "totalTokens": 105}
    return row(second, "assistant", content, **{"model": "m", "usage": usage, "stopReason": "stop"} | fields)


def call(call_id):
    return {"type": "toolCall", "id": call_id, "name": "Bash", "arguments": {"command": call_id}}


def result(second, call_id, text, **fields):
    return row(second, "toolResult", [text], toolCallId=call_id, toolName="Bash", id=f"result-{call_id}", **fields)


def lines(rows):
    return "".join((item if isinstance(item, str) else json.dumps(item)) + "\n" for item in rows)


def recorded(name):
    return [json.loads(line) for line in (RECORDINGS / name).read_text().splitlines()]


def converted(*paths):
    """The documents, and the faults without their folder."""
    items = list(read_paths(paths))
    documents = pipeline.convert(item.batch for item in items if not isinstance(item, Fault))
    faults = [item.message.removeprefix(f"{paths[0].parent}/") for item in items if isinstance(item, Fault)]
    return json.loads(jsontext.dumps(documents)), faults


def wait_until_stored(url, *paths):
    expected = {document["id"]: document["data"] for document in converted(*paths)[0]}
    assert expected
    with Client(url) as client:
        wait_for(lambda: {record["id"]: record["data"] for record in client.list()} == expected)


def said(document, *, context=False):
    messages = [message for turn in document["data"]["turns"] for message in turn["messages"]]
    return [(m["role"], text_of(m)) for m in messages if m.get("context", False) == context]


def text_of(message):
    return "".join(part["text"] for part in message["content"] if part["type"] == "text")
