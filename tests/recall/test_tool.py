import asyncio
import contextvars
import inspect
import json

import pytest

import otel_traj
from otel_traj import Recall, SetupError, search_trajectories
from otel_traj.recall import tool_schema
from support.agent_loop import Conversation, calling
from support.canned import canned_server, refusing_url
from support.llm import Answer, json_answer
from support.llm_openai import reply

TASK = "Refund my damaged teapot"
DOWN = "The search service is not available. Go on without past runs."


@pytest.fixture
def nobody(monkeypatch):
    with refusing_url() as url:
        monkeypatch.setenv("OTEL_TRAJ_URL", url)
        yield


def test_the_scope_is_the_current_agent_unless_the_developer_binds_another(service, keep, strict_capture, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    owners = {"support": "ann", "shop": "ann", "travel": "bob"}
    ids = {agent: keep(f"{TASK}, {agent}", agent_id=agent, user_id=user) for agent, user in owners.items()}

    def agents(text):
        return {agent for agent, kept in ids.items() if kept in text}

    search_trajectories = Recall(all_users=True).search_trajectories
    assert agents(Recall(url=service.url, all_users=True).search_trajectories(TASK)) == {"shop"}
    otel_traj.instrument(endpoint=service.url)
    assert agents(search_trajectories(TASK)) == {"shop"}
    with otel_traj.run(agent_id="support"), otel_traj.run(agent_id="helper"):
        assert agents(otel_traj.tool(search_trajectories)(TASK)) == {"support"}
        assert agents(asyncio.run(Recall(all_users=True).search_trajectories_async(TASK))) == {"support"}
        assert agents(search_trajectories(TASK, agent_id="travel")) == set()
        assert agents(Recall(agent_id="travel", all_users=True).search_trajectories(TASK)) == {"travel"}
        assert agents(Recall(user_id="ann").search_trajectories(TASK)) == {"support", "shop"}
        assert agents(Recall(user_id="ann", agent_id="shop").search_trajectories(TASK)) == {"shop"}
        assert agents(Recall(all_runs=True, all_users=True).search_trajectories(TASK, "null", "10")) == set(owners)


@pytest.fixture
def owners(service, keep, monkeypatch):
    """Stores a run of Ann's, of user 7's and of nobody's. Says whose of them a text quotes."""
    monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
    ids = {user: keep(f"{TASK}, {user}", user_id=user) for user in ("ann", 7, None)}
    return lambda text: {user for user, kept in ids.items() if kept in text}


@pytest.mark.parametrize("recording", ["on", "not instrumented", "capture=False"])
def test_a_users_run_is_quoted_only_to_that_user(service, owners, strict_capture, recording):
    def shown(**settings):
        recall = Recall(**{"agent_id": "support"} | settings)
        text = recall.search_trajectories(TASK)
        assert asyncio.run(recall.search_trajectories_async(TASK)) == text
        return owners(text)

    if recording != "not instrumented":
        otel_traj.instrument(endpoint=service.url)
    assert shown() == shown(agent_id=None, all_runs=True) == {None}
    assert shown(user_id="ann") == {"ann"}
    with otel_traj.run(agent_id="support", user_id="ann", capture=recording != "capture=False"):
        assert owners(search_trajectories(TASK)) == {"ann", None}
        with otel_traj.run(user_id=7):
            assert shown() == {7, None}
            assert shown(user_id="ann") == set()
            assert shown(all_users=True) == {"ann", 7, None}
        with otel_traj.run(agent_id="helper"):
            assert shown() == {"ann", None}
    assert shown() == {None}


def test_a_caller_without_a_user_says_so_to_a_service_that_might_not_ask(llm, strict_capture):
    llm.script(json_answer({"detail": "all_users: unknown field", "field": "all_users"}, 422))
    assert DOWN in Recall(url=llm.url).search_trajectories(TASK)
    assert llm.requests[0].json["all_users"] is False


def test_the_log_says_once_that_other_users_runs_are_hidden(service, keep, strict_capture, caplog):
    keep(TASK, user_id="ann")
    Recall(url=service.url, user_id="ann").search_trajectories(TASK)
    Recall(url=service.url, agent_id="travel").search_trajectories(TASK)
    assert "all_users" not in caplog.text
    for _ in range(2):
        assert "No runs are stored" in Recall(url=service.url, agent_id="support").search_trajectories(TASK)
    assert caplog.text.count("Recall(all_users=True)") == 1


@pytest.mark.parametrize("outer", [None, "ann"])
def test_a_run_of_several_users_is_quoted_to_none_of_them(service, client, llm, openai_client, strict_capture, outer):
    otel_traj.instrument(endpoint=service.url)
    with otel_traj.run(agent_id="support", user_id=outer) as run:
        for user in ("ann", "bob"):
            with otel_traj.run(user_id=user):
                llm.script(reply("Done."))
                Conversation(f"{TASK}, I am {user}").finish(openai_client)
    assert otel_traj.flush()
    assert service.drain()
    assert [client.recall(TASK, for_user=user)["ids"] for user in ("ann", "bob", None)] == [[], [], []]
    assert client.recall(TASK, all_users=True)["ids"] == [run.trajectory_id]


def test_a_nested_runs_user_counts_before_that_run_ends(service, client, llm, openai_client, strict_capture):
    otel_traj.instrument(endpoint=service.url)
    with otel_traj.run(agent_id="support", user_id="ann") as run:
        worker = contextvars.copy_context()

    def serve_bob():
        with otel_traj.run(user_id="bob"):
            llm.script(reply("Done."))
            Conversation(f"{TASK}, I am bob").finish(openai_client)
            assert otel_traj.flush()
            assert service.drain()
            assert client.recall(TASK, for_user="ann")["ids"] == []
            assert client.recall(TASK, all_users=True)["ids"] == [run.trajectory_id]

    worker.run(serve_bob)


@pytest.mark.parametrize("route", ["tool", "wrapped tool", "prompt"])
def test_a_run_records_what_it_was_shown(service, client, keep, llm, openai_client, strict_capture, route):
    shown = keep(TASK)
    otel_traj.instrument(endpoint=service.url)
    with otel_traj.run(agent_id="support") as run:
        found = search_trajectories(TASK)
        if route == "prompt":
            llm.script(reply("Done."))
            Conversation(f"{found}\n\n{TASK}").finish(openai_client)
        else:
            llm.script(calling("c1", "search_trajectories"), reply("Done."))
            Conversation(TASK).finish(openai_client, lambda: found if route == "tool" else json.dumps([found]))
    assert otel_traj.flush()
    assert service.drain()
    record = client.get(run.trajectory_id)
    assert (record["task"], record["data"]["metadata"]["recalled_ids"]) == (TASK, [shown])


def test_a_service_that_is_down_slow_or_something_else_is_told_of_in_the_text(nobody, llm, strict_capture, caplog):
    assert DOWN in search_trajectories(TASK)
    assert "otel-traj serve" in caplog.text
    llm.script(Answer([llm.gate(), b"{}"]))
    assert DOWN in Recall(url=llm.url, timeout_s=0.05).search_trajectories(TASK)
    for status in (200, 401, 404, 503):
        with canned_server(status) as server:
            assert DOWN in Recall(url=server.url).search_trajectories(TASK)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({}, "query must be"),
        ({"query": ["a"]}, "query must be"),
        ({"query": "a", "min_score": 70}, "min_score must be"),
        ({"query": "a", "min_score": "high"}, "min_score must be"),
        ({"query": "a", "limit": 0}, "limit must be"),
        ({"query": "a", "limit": {}}, "limit must be"),
        ({"query": "a", "user_id": "bob"}, "only arguments"),
        ({"query": "a", "for_user": "bob"}, "only arguments"),
        ({"query": "a", "all_users": True}, "only arguments"),
    ],
)
def test_a_models_bad_arguments_are_told_of_in_the_text(nobody, arguments, advice):
    assert advice in search_trajectories(**arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"agent_id": ""},
        {"user_id": "ann", "all_runs": True},
        {"max_tokens": 10},
        {"url": "nowhere"},
        {"all_users": "false"},
    ],
)
def test_a_developers_bad_settings_are_refused_at_set_up(settings):
    with pytest.raises(SetupError):
        Recall(**settings)


def test_each_provider_gets_the_same_schema_in_its_own_shape():
    from anthropic.types import ToolParam
    from openai.types.chat import ChatCompletionFunctionToolParam
    from openai.types.responses import FunctionToolParam
    from pydantic import TypeAdapter

    chat, responses, anthropic = map(Recall().schema, ("openai-chat", "openai-responses", "anthropic"))
    for kind, schema in (
        (ChatCompletionFunctionToolParam, chat),
        (FunctionToolParam, responses),
        (ToolParam, anthropic),
    ):
        assert TypeAdapter(kind).validate_python(schema).keys() == schema.keys()
    assert chat["function"]["parameters"] == responses["parameters"] == anthropic["input_schema"]
    assert list(responses["parameters"]["properties"]) == list(inspect.signature(search_trajectories).parameters)


@pytest.mark.parametrize("form", ["search_trajectories", "search_trajectories_async"])
def test_frameworks_take_it_as_a_tool(nobody, form):
    from agents import function_tool
    from agents.tool_context import ToolContext
    from langchain_core.tools import tool

    function = getattr(Recall(), form)
    ours = {name: given["description"] for name, given in tool_schema.parameters()["properties"].items()}
    langchain, agents = tool(function, parse_docstring=True), function_tool(function)
    for made, properties in ((langchain, langchain.args), (agents, agents.params_json_schema["properties"])):
        assert (made.name, made.description) == (tool_schema.NAME, tool_schema.DESCRIPTION)
        assert {name: given["description"] for name, given in properties.items()} == ours
    assert DOWN in asyncio.run(langchain.ainvoke({"query": TASK}))
    arguments = json.dumps({"query": TASK, "min_score": None, "limit": 1})
    context = ToolContext(None, tool_name=tool_schema.NAME, tool_call_id="c1", tool_arguments=arguments)
    assert DOWN in asyncio.run(agents.on_invoke_tool(context, arguments))
