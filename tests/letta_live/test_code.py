"""Real Letta Code, headless, on its local backend."""

import json

import pytest

from letta_live.account import describe, finished, roles, say, story, tool_results
from letta_live.programs import LettaCode
from support import cli
from support.llm_openai import USAGE, calls, reply
from support.waiting import wait_for

pytestmark = pytest.mark.timeout(600)

TASK = "Find out which port the staging database listens on."
ANSWER = "Staging listens on port 6543."


@pytest.fixture
def code(model, tmp_path):
    return LettaCode(tmp_path, model)


def test_a_turn_is_watched_converted_and_returned_over_mcp(served, code, model, tmp_path):
    watch = ("letta", "watch", "--url", served.url)
    model.replies += [calls("call-port", "Bash", command="echo port=6543", description="Read it"), reply(ANSWER)]
    stream = code.turn(TASK)
    agent_id = json.loads(stream.splitlines()[-1])["agent_id"]
    with cli.started(*watch, env={"HOME": code.home}):
        (record,) = finished(served, agent_id, turns=2)
    describe("Letta Code, by `letta watch`", record)
    assert (record["task"], roles(record)[-3:], story(record)[-1][1]) == (TASK, ["call", "tool", "assistant"], ANSWER)
    assert record["data"]["metadata"]["total_tokens"] == 2 * USAGE["total_tokens"]

    (tmp_path / "turn.jsonl").write_text(stream)
    converted = json.loads(cli.otel_traj("convert", tmp_path / "turn.jsonl").stdout)
    assert story(converted)[-3:] == story(record)[-3:]
    say("Its stream-json converts to the same call, result and answer")

    wait_for(lambda: served.client.get(record["id"])["processing"]["state"] == "done")
    arguments = ["mcp", "--url", served.url, "--agent", agent_id]
    server = {"name": "otel-traj", "transport": "stdio", "command": cli.PROGRAM, "args": arguments}
    code.add_mcp_server(agent_id, server)
    tools = [tool["name"] for tool in json.loads(code.run("--backend", "local", "mcp", "tools", "--agent", agent_id))]
    (search,) = [name for name in tools if name.endswith("search_trajectories")]
    command = f"letta mcp call {search} --args '{json.dumps({'query': 'port of the staging database'})}'"
    model.replies += [calls("call-mcp", "Bash", command=command, description="Search"), reply("As before: 6543.")]
    with cli.started(*watch, env={"HOME": code.home}):
        code.turn("Did we look this up before?", agent_id)
        second, first = finished(served, agent_id, count=2, turns=2)
    assert record["id"] in tool_results(model.chats[-1])
    describe("A second turn, which calls `otel-traj mcp`", second)
    assert (first["id"], first["data"]) == (record["id"], record["data"])
    assert second["data"]["metadata"]["recalled_ids"] == [record["id"]]
    say("The model's next request holds the first turn, and a restarted watch left 2 trajectories for 2 turns")
