"""Real agents on the real V1 server, whose only set-up is LETTA_OTEL_EXPORTER_OTLP_ENDPOINT."""

import letta_client
import openai
import psycopg
import pytest
import zstandard
from psycopg import sql

import otel_traj
from letta_live.account import describe, finished, roles, say, story, summarise, tool_results
from letta_live.programs import MODEL
from otel_traj.document.recalled import OPENING
from support import cli
from support.llm_openai import USAGE, calls, error, reply
from support.ports import free_port
from support.waiting import wait_for

pytestmark = pytest.mark.timeout(600)

TASK = "The invoice export fails with a currency rounding error. Fix it."
ANSWER = "Rounding each line half-even before summing fixed the export."
TOKENS = USAGE["total_tokens"]
WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def script_two_steps(model):
    model.replies += [calls("call-note", "memory_insert", label="notes", new_string="Round half-even."), reply(ANSWER)]


def assert_two_steps(record):
    assert roles(record) == ["user", "call", "tool", "assistant"]
    assert (record["task"], story(record)[-1][1]) == (TASK, ANSWER)
    assert (record["data"]["metadata"]["status"], record["data"]["metadata"]["total_tokens"]) == (
        "completed",
        2 * TOKENS,
    )


def attach(letta_url, served, agent, *options, **settings):
    arguments = ("--base-url", letta_url, "--agent", agent, "--url", served.url, *options)
    return cli.otel_traj("letta", "attach-tool", *arguments, **settings).stdout.strip()


def backfill(letta_url, served, agent):
    done = cli.otel_traj("letta", "backfill", "--base-url", letta_url, "--agent", agent.id, "--url", served.url)
    return done.stdout.strip()


@pytest.fixture
def instrumented(served, strict_capture, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_URL", served.url)
    otel_traj.instrument()


@pytest.fixture
def settle(served, letta, new_agent, model):
    """Waits until what any route has sent so far is assembled: a run that comes after it all has been."""

    def wait():
        otel_traj.flush()
        otel_traj.uninstrument()
        last = new_agent("last")
        model.replies.append(reply("Yes."))
        letta.agents.messages.create(last.id, input="Anybody there?")
        finished(served, last.id)

    return wait


def test_a_run_is_captured_found_and_returned_to_its_agent(served, letta, letta_url, new_agent, model):
    agent, other = new_agent("billing"), new_agent("stranger")
    script_two_steps(model)
    response = letta.agents.messages.create(agent.id, input=TASK)
    (record,) = finished(served, agent.id, turns=2)
    describe("Captured from the server's spans", record)
    assert_two_steps(record)
    assert record["data"]["run_id"] == response.messages[0].run_id
    assert [turn["step_id"] for turn in record["data"]["turns"]] == [
        *dict.fromkeys(m.step_id for m in response.messages)
    ]

    query = "billing totals are off by a cent"
    wait_for(lambda: served.client.get(record["id"])["processing"]["state"] == "done")
    hits = served.client.search(query, agent_id=agent.id)
    assert (hits.mode, hits[0]["trajectory"]["id"]) == ("semantic", record["id"])
    say(f"Found by search for {query!r}: similarity {hits[0]['similarity']:.2f}")

    def searches(searcher, call_id):
        model.replies += [calls(call_id, "search_trajectories", query="invoice rounding error"), reply("I see.")]
        letta.agents.messages.create(searcher.id, input="Have we met this before?")
        return tool_results({"messages": model.chats[-1]["messages"][-1:]})

    say(attach(letta_url, served, agent.name))
    shown = searches(agent, "call-own")
    assert record["id"] in shown
    assert ANSWER in shown
    say(f"The model's next request holds {record['id']} and its answer")
    assert finished(served, agent.id, count=2, turns=2)[0]["data"]["metadata"]["recalled_ids"] == [record["id"]]

    attach(letta_url, served, other.id)
    shown = searches(other, "call-narrow")
    assert (OPENING in shown, record["id"] in shown) == (True, False)
    attach(letta_url, served, other.id, "--all-agents")
    assert record["id"] in searches(other, "call-wide")
    say("Another agent gets that run only after --all-agents")

    attach(letta_url, served, agent.id, "--service-url", f"http://127.0.0.1:{free_port()}")
    assert "The search service is not available" in searches(agent, "call-down")
    say("With the service out of reach, the tool says so and the agent answers")


def test_three_routes_give_one_trajectory(served, letta, letta_url, new_agent, model, instrumented, settle):
    agent = new_agent("three-routes")
    script_two_steps(model)
    letta.agents.messages.create(agent.id, input=TASK)
    say(f"Backfill: {backfill(letta_url, served, agent)}")
    settle()
    (record,) = finished(served, agent.id, turns=2)
    summarise("Server's spans, client and backfill, as one trajectory", record)
    assert_two_steps(record)
    # Only the server's spans hold the whole prompt, and only the other routes know the agent's name.
    turns = [(turn["fidelity"], turn["agent"]) for turn in record["data"]["turns"]]
    assert turns == [("exact", agent.name), ("altered", agent.name)]


def test_client_and_backfill_each_see_the_run_alone(
    letta, letta_url, new_agent, model, service, strict_capture, monkeypatch
):
    """This second service gets none of the server's spans."""
    missed, seen = new_agent("backfill-only"), new_agent("client-only")
    script_two_steps(model)
    letta.agents.messages.create(missed.id, input=TASK)
    backfill(letta_url, service, missed)
    monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
    otel_traj.instrument()
    script_two_steps(model)
    letta.agents.messages.create(seen.id, input=TASK)
    otel_traj.flush()
    assert service.drain()
    with otel_traj.Client(service.url) as client:
        for agent in (missed, seen):
            (record,) = client.list(agent_id=agent.id)
            assert_two_steps(record)
            assert {turn["model"] for turn in record["data"]["turns"]} == {MODEL}
    say("The client alone, and backfill alone, give the same messages, model and tokens")


def test_a_streamed_run(served, letta, new_agent, model, instrumented, settle):
    agent = new_agent("streamed")
    script_two_steps(model)
    chunks = list(letta.agents.messages.create(agent.id, input=TASK, streaming=True, stream_tokens=True))
    settle()
    (record,) = finished(served, agent.id, turns=2)
    summarise(f"Streamed in {len(chunks)} chunks", record)
    assert_two_steps(record)


def test_a_background_run_and_a_conversation(served, letta, new_agent, model, instrumented, settle):
    agent = new_agent("background")
    script_two_steps(model)
    run = letta.agents.messages.create_async(agent.id, input=TASK)
    wait_for(lambda: letta.runs.retrieve(run.id).status == "completed")
    conversation = letta.conversations.create(agent_id=agent.id)
    model.replies.append(reply("Hello."))
    list(letta.conversations.messages.create(conversation.id, input="Good morning."))
    settle()
    talk, background = finished(served, agent.id, count=2)
    assert_two_steps(background)
    assert background["data"]["run_id"] == run.id
    assert story(talk) == [("user", "Good morning."), ("assistant", "Hello.")]
    assert talk["data"]["metadata"]["conversation_id"] == conversation.id
    say("A background run and a conversation's run are a trajectory each")


def test_a_stream_whose_model_fails_is_a_failed_run(served, letta, letta_url, new_agent, model, instrumented, settle):
    agent = new_agent("failing")
    model.replies += [calls("call-fail", "memory_insert", label="notes", new_string="Hm."), *[error(500, "Down.")] * 3]
    with pytest.raises(letta_client.APIError):
        list(letta.agents.messages.create(agent.id, input=TASK, streaming=True))
    model.replies.clear()
    backfill(letta_url, served, agent)
    settle()
    (record,) = finished(served, agent.id, turns=2)
    summarise("A model error at step 2", record)
    assert record["data"]["metadata"]["status"] == "failed"


def test_a_client_tool_pause_is_one_trajectory(served, letta, letta_url, new_agent, model, instrumented, settle):
    agent = new_agent("paused")
    model.replies += [calls("call-weather", "get_weather", city="Oslo"), reply("It is 3 C in Oslo.")]
    paused = letta.agents.messages.create(agent.id, input="How cold is Oslo?", client_tools=[WEATHER])
    assert paused.stop_reason.stop_reason == "requires_approval"
    result = {"type": "tool", "tool_call_id": "call-weather", "tool_return": "3 C", "status": "success"}
    letta.agents.messages.create(
        agent.id, messages=[{"type": "approval", "approvals": [result]}], client_tools=[WEATHER]
    )
    backfill(letta_url, served, agent)
    settle()
    (record,) = finished(served, agent.id, turns=2)
    describe("Two Letta runs around a client tool", record)
    assert story(record) == [
        ("user", "How cold is Oslo?"),
        ("call", "get_weather"),
        ("tool", "3 C"),
        ("assistant", "It is 3 C in Oslo."),
    ]
    assert record["data"]["run_id"] == paused.messages[0].run_id
    assert (record["data"]["metadata"]["status"], record["data"]["metadata"]["total_tokens"]) == (
        "completed",
        2 * TOKENS,
    )


def test_a_call_inside_run_is_a_sub_agents_thread(served, letta, new_agent, model, instrumented, settle):
    agent = new_agent("delegate")
    model.replies.append(reply("I will ask billing."))
    script_two_steps(model)
    with openai.OpenAI(base_url=f"{model.url}/v1", api_key="scripted") as planner, otel_traj.run(agent_id="planner"):
        planner.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Get the export fixed."}])
        letta.agents.messages.create(agent.id, input=TASK)
    settle()
    (record,) = finished(served, "planner", turns=3)
    summarise("A Letta call inside run(), as thread sub-1", record)
    assert [turn["thread"] for turn in record["data"]["turns"]] == ["main", "sub-1", "sub-1"]
    assert served.client.list(agent_id=agent.id) == []


def stored_bytes(database_url):
    """Every value in our tables. Compressed ones are unpacked."""
    with psycopg.connect(database_url) as connection:
        for (table,) in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'otel_traj'").fetchall():
            for row in connection.execute(sql.SQL("SELECT * FROM otel_traj.{}").format(sql.Identifier(table))):
                for value in row:
                    data = value if isinstance(value, bytes) else str(value).encode()
                    yield zstandard.decompress(data) if data.startswith(zstandard.FRAME_HEADER) else data


def test_an_agents_secrets_are_kept_by_letta_and_not_by_us(
    served, letta, letta_url, new_agent, model, instrumented, settle
):
    secrets = {"BANK_TOKEN": "planted-marmalade-otter", "OTEL_TRAJ_API_KEY": "planted-juniper-walrus"}
    agent = new_agent("secretive", secrets={"BANK_TOKEN": secrets["BANK_TOKEN"]})
    for _ in range(2):
        attach(letta_url, served, agent.id, env={"OTEL_TRAJ_API_KEY": secrets["OTEL_TRAJ_API_KEY"]})
    now = letta.agents.retrieve(agent.id, include=["agent.secrets", "agent.tools"])
    assert secrets.items() <= {secret.key: secret.value for secret in now.secrets}.items()
    assert sorted(tool.name for tool in now.tools) == sorted(
        [*(tool.name for tool in agent.tools), "search_trajectories"]
    )

    # Letta's spans of a source tool's run hold all of the agent's secrets.
    model.replies += [calls("call-secret", "search_trajectories", query="payments"), reply("Nothing on payments.")]
    letta.agents.messages.create(agent.id, input="Look up payments.")
    backfill(letta_url, served, agent)
    settle()
    finished(served, agent.id, turns=2)
    kept = b"\n".join([*stored_bytes(served.database_url), served.log.read_bytes()])
    assert b"Nothing on payments." in kept
    assert b"planted-" not in kept
    say(f"Neither of two planted secrets is in our tables or log ({len(kept) // 1000} KB read)")
