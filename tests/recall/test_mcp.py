import asyncio
import subprocess
import sys

import httpx
import pytest
from mcp import Client, StdioServerParameters

from support.canned import refusing_url
from support.cli import PROGRAM, error_line
from support.stored_runs import used

TASK = "Refund my damaged teapot"
SEARCH = ("search_trajectories", {"query": TASK})


def on_stdio(url, *options):
    return StdioServerParameters(command=PROGRAM, args=["mcp", "--url", url, *options])


def ask(server, *calls, **options):
    """The text of each call's result, and whether it is an error."""

    async def session():
        async with Client(server, **options) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "search_trajectories",
                "get_trajectory",
                "list_failure_modes",
                "get_playbook",
            ]
            return [await client.call_tool(*call) for call in calls]

    return [(result.content[0].text, result.is_error) for result in asyncio.run(session())]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_client_searches_and_reads_within_the_scope(service, client, keep, transport, mode):
    ours = keep(TASK, used("cancel", {"order": 4821}, "Cancelled"), user_id="ann", reward=0)
    others = [keep(TASK, user_id="bob"), keep(TASK), keep(TASK, agent_id="travel", user_id="ann"), "unknown", "../x"]
    server = {
        "stdio": on_stdio(service.url, "--agent", "support", "--user", "ann"),
        "http": f"{service.url}/mcp?agent_id=support&user_id=ann",
    }[transport]
    widened = ("search_trajectories", {"query": TASK, "user_id": "bob"})
    reads = [("get_trajectory", {"id": wanted}) for wanted in [ours, *others]]
    found, refused, read, *missing = ask(server, SEARCH, widened, *reads, mode=mode)

    assert found == (client.recall(TASK, agent_id="support", user_id="ann")["text"], False)
    assert ours in found[0]
    assert refused[1]
    assert "only arguments" in refused[0]
    assert "Do not copy it." in read[0]
    assert '1. cancel(order=4821) -> "Cancelled"' in read[0]
    [(text, is_error)] = set(missing)
    assert is_error
    assert "No run has this id" in text


def test_an_attribute_narrows_both_tools(service, keep):
    pro, free = keep(TASK, attributes={"plan": "pro"}), keep(f"{TASK}, please", attributes={"plan": "free"})
    reads = [("get_trajectory", {"id": wanted}) for wanted in (pro, free)]
    found, read, refused = ask(f"{service.url}/mcp?attribute=plan=pro", SEARCH, *reads)
    assert (pro in found[0], free in found[0], read[1], refused[1]) == (True, False, False, True)


def test_without_a_scope_every_run_is_searched(service, keep):
    kept = [keep(f"{TASK}, {agent}", agent_id=agent) for agent in ("support", "travel")]
    for server in (f"{service.url}/mcp", on_stdio(service.url, "--all")):
        [(text, _)] = ask(server, SEARCH)
        assert all(each in text for each in kept)
    assert "No runs are stored" in ask(f"{service.url}/mcp/?user_id=null", SEARCH)[0][0]


@pytest.mark.parametrize("all_users", [False, True])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_no_tool_shows_a_users_run_to_a_caller_without_one(service, keep, transport, all_users):
    anns, nobodys = keep(f"{TASK}, please", user_id="ann"), keep(TASK)
    server = {
        "stdio": on_stdio(service.url, *["--all-users"] * all_users),
        "http": f"{service.url}/mcp?all_users={str(all_users).lower()}",
    }[transport]
    widened = [(SEARCH[0], SEARCH[1] | {"all_users": True}), ("get_trajectory", {"id": anns, "user_id": "ann"})]
    for each in (anns, nobodys):
        service.backend.operations("default").reward(each, 0)
    calls = [SEARCH, ("get_trajectory", {"id": anns}), ("list_failure_modes", {})]
    found, read, failures, *refused = ask(server, *calls, *widened)
    assert (f"of {1 + all_users} runs failed" in failures[0], "please" in failures[0]) == (True, all_users)
    assert (nobodys in found[0], anns in found[0], "please" in read[0]) == (True, all_users, all_users)
    assert all(is_error and "only argument" in text for text, is_error in refused)


def test_stdio_starts_without_the_service_and_says_that_it_is_down():
    with refusing_url() as url:
        [(text, _)] = ask(on_stdio(url), SEARCH)
    assert "not available" in text


def test_a_mistaken_scope_and_a_foreign_page_are_refused(service):
    def status(query="", **headers):
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        headers["accept"] = "application/json, text/event-stream"
        return httpx.post(f"{service.url}/mcp{query}", json=ping, headers=headers, trust_env=False).status_code

    assert [status(query) for query in ("", "?agent=support", "?agent_id=", "?user_id=%20")] == [200, 422, 422, 422]
    assert status(origin="https://pages.example") == 403
    assert "not both" in error_line("mcp", "--url", service.url, "--all", "--agent", "support")
    assert "empty" in error_line("mcp", "--url", service.url, "--user", "")


def test_the_service_starts_without_loading_the_sdk():
    script = "import sys, otel_traj_collector.server.service; assert 'mcp' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_missing_sdk_is_one_line():
    script = "import sys; sys.modules['mcp'] = None; from otel_traj_collector.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "mcp"], capture_output=True, text=True, input="")
    assert done.stderr == 'Error: The MCP server needs the [mcp] extra. Run: pip install "otel-traj[mcp]"\n'
