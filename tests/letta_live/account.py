"""What these tests look for in a trajectory, and the lines that they print about it."""

import json

from otel_traj.document import read_data
from support.waiting import wait_for


def say(line):
    print(f"  {line}", flush=True)


def finished(served, agent_id, *, count=1, turns=1):
    """The agent's trajectories, newest first, once there are enough and the newest is whole."""

    def found():
        records = served.client.list(agent_id=agent_id)
        newest = records[0]["data"] if len(records) >= count else None
        return newest and newest["metadata"]["status"] != "running" and len(newest["turns"]) >= turns and records

    return wait_for(found)


def story(record):
    """The run's own messages in order: (role, text), and ("call", name) for each tool call."""
    lines = []
    for turn in read_data(record["data"]).turns:
        for message in turn.messages:
            if message.role != "system" and not message.context:
                lines += [(message.role, message.text)] if message.text else []
                lines += [("call", call.function.name) for call in message.tool_calls]
    return lines


def roles(record):
    return [role for role, _ in story(record)]


def summarise(label, record):
    metadata = record["data"]["metadata"]
    say(f"{label}: {metadata['status']}, {len(record['data']['turns'])} turns, {metadata['total_tokens']} tokens")


def describe(label, record):
    summarise(label, record)
    for role, text in story(record):
        line = " ".join(text.split())
        say(f"    {role:<9} {line if len(line) <= 90 else line[:89] + '…'}")


def tool_results(chat):
    """The tools' results in a request to the model, as one text."""
    return json.dumps([message["content"] for message in chat["messages"] if message["role"] == "tool"])
