"""A shape is read properly, or it makes a gap. It never passes as exact text."""

import json

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langsmith import Client

from otel_traj.formats.importers.chat_logs import read_log
from support.llm import ScriptedServer, json_answer
from support.spans import Tracing, assistant, said, user

ASKS = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": '{"order": 7}'}}]}
QUESTION = {"role": "user", "content": "Where?"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 1}


def conventions(messages):
    return CHAT | {"gen_ai.input.messages": messages, "gen_ai.output.messages": [assistant("Here.")]}


def oldest(prompt, completion="Here."):
    return CHAT | {"gen_ai.prompt": prompt, "gen_ai.completion": completion}


def langfuse(prompt, output="Here."):
    fields = {"type": "generation", "input": prompt, "output": output, "usage_details": {"input": 5, "output": 1}}
    return {f"langfuse.observation.{key}": value for key, value in fields.items()}


def read(attributes):
    tracing = Tracing()
    with tracing.span("chat", {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in attributes.items()}):
        pass
    data = tracing.document()["data"]
    return data["turns"][0], data["metadata"]["gaps"]


@pytest.mark.parametrize(
    "attributes",
    [
        conventions(["Where?"]),
        conventions([{"role": "user", "utterance": "Where?"}]),
        conventions([user("Where?"), {"role": "narrator", "content": "Silence."}]),
        conventions([{"role": "user", "parts": [{"type": "snippet", "body": "Where?"}]}]),
        conventions([user("Go."), {"role": "assistant", "parts": [{"type": "tool_call", "value": "find()"}]}]),
        oldest({"args": ["Where?"]}),
        oldest("system: Be brief.\nuser: Where?"),
        oldest("[HumanMessage(content='Where?')]"),
        oldest("Where?", {"result": {"role": "assistant", "content": "Here."}}),
        oldest([{"role": "user", "content": [{"type": "snippet", "body": "Where?"}]}]),
        langfuse("user: Where?"),
        langfuse([QUESTION], "ChatCompletion(id='1', choices=[])"),
        langfuse([QUESTION, {"role": "narrator", "content": "Silence.", "additional_kwargs": {}}]),
    ],
    ids=str,
)
def test_an_unknown_shape_makes_a_gap_and_is_not_exact(attributes):
    turn, gaps = read(attributes)
    assert (turn["fidelity"], gaps) == ("reconstructed", ["unreadable_content"])


@pytest.mark.parametrize(
    "attributes",
    [
        conventions([{"role": "human", "parts": [{"type": "text", "value": "Where?"}]}]),
        oldest("Where?"),
        oldest({"messages": [[{"lc": 1, "id": ["HumanMessage"], "kwargs": {"content": "Where?"}}]]}),
        oldest([{"role": "user", "content": [{"type": "input_text", "text": "Where?"}]}]),
        oldest("Where?", {"choices": [{"message": {"content": "Here."}}]}),
        langfuse("Where?"),
    ],
    ids=str,
)
def test_a_known_shape_is_exact(attributes):
    turn, gaps = read(attributes)
    assert (said(turn), turn["fidelity"], gaps) == (["user: Where?", "assistant: Here."], "exact", [])


@pytest.mark.parametrize("dialect", [conventions, oldest, langfuse])
@pytest.mark.parametrize("fields", [{"role": "find", "additional_kwargs": {}}, {"role": "ipython"}])
def test_a_result_under_an_odd_role_is_a_result(dialect, fields):
    turn, gaps = read(dialect([QUESTION, ASKS, fields | {"content": "shipped"}]))
    assert said(turn)[1:] == ["assistant (context): [c1]", "tool (context): shipped", "assistant: Here."]
    assert turn["messages"][1]["tool_calls"][0]["function"]["name"] == "find"
    assert (turn["fidelity"], gaps) == ("exact", [])


def test_a_call_that_dropped_attributes_is_not_exact(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "5")
    turn, gaps = read(conventions([user("Where?")]) | {"gen_ai.system_instructions": "Be brief."})
    assert (turn["fidelity"], gaps) == ("reconstructed", ["dropped_attributes"])


def log_of(*messages):
    given = [{"role": role, "content": [{"type": k, "value": v} for k, v in parts.items()]} for role, parts in messages]
    return read_log({"messages": given}).data


def test_a_chat_logs_parts_may_hold_a_value():
    asks = {"reasoning": "Look it up.", "tool_call": '{"name": "find", "arguments": {"order": 7}}'}
    data = log_of(("user", {"text": "Where?"}), ("assistant", asks), ("tool", {"text": "shipped"}))
    [turn] = data["turns"]
    question, reply, result = turn["messages"]
    assert [m["content"][0]["text"] for m in (question, reply, result)] == ["Where?", "Look it up.", "shipped"]
    assert (reply["content"][0]["type"], turn["fidelity"]) == ("reasoning", "exact")
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == {"order": 7}


def test_a_chat_log_is_not_exact_from_its_first_unknown_part_on():
    answer = "assistant", {"text": "Here."}
    data = log_of(("user", {"text": "Where?"}), answer, ("user", {"snippet": "?"}), answer, answer)
    assert [turn["fidelity"] for turn in data["turns"]] == ["exact", "reconstructed", "reconstructed"]
    assert "unreadable_content" in data["metadata"]["gaps"]


def test_langsmiths_export_of_a_graph(tracing):
    @tool
    def find(order: int) -> str:
        """Finds an order."""
        return "shipped"

    def answer(message):
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return json_answer({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    with ScriptedServer() as server:
        server.script(answer(ASKS), answer({"role": "assistant", "content": "Here."}))
        client = Client(server.url, api_key="-", info={}, tracing_mode="otel", otel_tracer_provider=tracing.provider)
        model = ChatOpenAI(model="m", base_url=server.url, api_key="-").bind_tools([find])
        chain = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{messages}")]) | model
        graph = StateGraph(MessagesState).add_node("tools", ToolNode([find]))
        graph.add_node("agent", lambda state: {"messages": [chain.invoke(state)]}).add_edge(START, "agent")
        graph.add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
        config = {"callbacks": [LangChainTracer(client=client)], "metadata": {"thread_id": "t1"}}
        graph.compile().invoke({"messages": [("user", "Where?")]}, config)
        client.flush()
        client.cleanup()
    data = tracing.document()["data"]
    assert [said(turn) for turn in data["turns"]] == [
        ["system: Be brief.", "user: Where?", "assistant: [c1]", "tool: shipped"],
        ["assistant: Here."],
    ]
    assert [(turn["fidelity"], len(turn["tool_runs"])) for turn in data["turns"]] == [("exact", 1), ("exact", 0)]
    metadata = data["metadata"]
    assert (metadata["total_tokens"], metadata["conversation_id"], metadata["gaps"]) == (30, "t1", [])
