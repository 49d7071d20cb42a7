import json

import openai
import pytest
from openinference.instrumentation import TraceConfig
from openinference.instrumentation.openai import OpenAIInstrumentor

from otel_traj.assembly import assemble
from otel_traj.dialects.reading import read_batch
from otel_traj.otlp import read_protobuf_traces
from support import llm_openai
from support.llm import ScriptedServer
from support.otlp_files import RECORDINGS
from support.spans import Tracing, said

KIND = "openinference.span.kind"


def traced_chat(messages, **config):
    """The document of one call through the real instrumentor."""
    tracing, instrumentor = Tracing(), OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=tracing.provider, config=TraceConfig(**config))
    try:
        with ScriptedServer(llm_openai.reply("Noted.")) as llm, openai.OpenAI(base_url=llm.url, api_key="k") as client:
            client.chat.completions.create(model="m", messages=messages, temperature=0.5, metadata={"team": "a"})
    finally:
        instrumentor.uninstrument()
    return tracing.document()["data"]


def flat(side, *messages):
    return {
        f"llm.{side}_messages.{index}.message.{key}": value
        for index, message in enumerate(messages)
        for key, value in message.items()
    }


def text(role, content):
    return {"role": role, "content": content}


def calls(*ids):
    fields = {"role": "assistant"}
    for index, call_id in enumerate(ids):
        fields[f"tool_calls.{index}.tool_call.id"] = call_id
        fields[f"tool_calls.{index}.tool_call.function.name"] = "lookup"
    return fields


def ran(tracing, kind, attributes):
    with tracing.span("step", {KIND: kind, **attributes}):
        pass


def test_a_history_beyond_the_attribute_limit_is_read_from_the_raw_payload():
    history = [text("assistant" if number % 2 else "user", f"line {number}") for number in range(101)]
    [turn] = traced_chat(history)["turns"]
    assert [line.split(": ")[1] for line in said(turn)] == [*(m["content"] for m in history), "Noted."]
    assert (turn["fidelity"], turn["input_tokens"], turn["settings"]) == ("exact", 11, {"temperature": 0.5})


@pytest.mark.parametrize(
    ("switches", "messages", "gap"),
    [
        (["hide_inputs"], ["assistant: Noted."], "no_input"),
        (["hide_input_text"], ["assistant: Noted."], "no_input"),
        (["hide_outputs"], ["user: Private."], "no_output"),
        (["hide_output_text"], ["user: Private."], "no_output"),
        (["hide_inputs", "hide_outputs"], [], "no_content"),
    ],
)
def test_hidden_content_is_a_gap(switches, messages, gap):
    data = traced_chat([text("user", "Private.")], **dict.fromkeys(switches, True))
    assert said(data["turns"][0]) == messages
    assert gap in data["metadata"]["gaps"]


def test_values_that_were_cut_mark_the_turn_as_altered(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "40")
    [turn] = traced_chat([text("user", "x" * 99)])["turns"]
    assert (turn["fidelity"], said(turn)[0]) == ("altered", "user: " + "x" * 40)


def test_a_history_that_lost_its_end_is_not_passed_off_as_the_prompt():
    tracing = Tracing(scope="openinference.instrumentation.groq")
    ran(tracing, "LLM", flat("output", text("assistant", "Hi.")) | flat("input", *[text("user", "Hello.")] * 99))
    data = tracing.document()["data"]
    assert not [line for line in said(data["turns"][0]) if line.startswith("user")]
    assert "dropped_attributes" in data["metadata"]["gaps"]


def test_flattened_items_are_one_reply_and_other_kinds_are_no_calls():
    tracing = Tracing()
    thought = {"contents.0.message_content.type": "reasoning", "contents.0.message_content.text": "Hm."}
    usage = {"llm.token_count.prompt": 9, "llm.token_count.prompt_details.cache_read": 4}
    with tracing.span("pipeline", {KIND: "CHAIN", "session.id": "s", "user.id": "u"}):
        for kind in ("EMBEDDING", "RETRIEVER", "RERANKER"):
            ran(tracing, kind, usage)
        ran(
            tracing, "LLM", flat("input", text("user", "Go.")) | flat("output", thought, calls("a"), calls("b")) | usage
        )
    data = tracing.document()["data"]
    [turn] = data["turns"]
    assert said(turn) == ["user: Go.", "assistant: [a] [b]"]
    assert turn["messages"][1]["content"] == [{"type": "reasoning", "text": "Hm."}]
    assert (turn["cache_read_tokens"], data["metadata"]["conversation_id"], data["metadata"]["user_id"]) == (
        4,
        "s",
        "u",
    )


@pytest.mark.parametrize("name", ["openinference-langgraph--subagent", "langfuse-langgraph--subagent"])
def test_a_graph_is_one_running_run_until_its_root_arrives(name):
    files = sorted((RECORDINGS / name).glob("traces-*"))
    observations = [item for file in files for item in read_batch(read_protobuf_traces(file.read_bytes()))]
    [whole] = assemble(observations).runs
    [early] = assemble([item for item in observations if item.parent_id], {observations[0].trace_id}).runs
    assert (early.run_id, early.data.metadata.status) == (whole.run_id, "running")
    assert [turn.agent for turn in early.data.turns] == [None, "forecaster", "forecaster", None]
    assert (whole.agent_id, whole.data.metadata.conversation_id) == ("concierge", "conv-1")
    assert [turn.parent_tool_call_id for turn in whole.data.turns] == [None, "call_s", "call_s", None]


def smolagents_run(reply, replayed_calls, tool_results):
    tracing = Tracing(scope="openinference.instrumentation.smolagents")
    task = text("user", "Go.")
    prose = [text("tool-call", f"Calling tools:\n{replayed_calls!r}"), text("tool-response", "Observation:\nfound")]
    with tracing.span("scout.run", {KIND: "AGENT", "llm.token_count.prompt": 500}):
        ran(tracing, "LLM", flat("input", task) | flat("output", reply))
        for result in tool_results:
            arguments = json.dumps({"args": [], "kwargs": {}})
            ran(tracing, "TOOL", {"tool.name": "lookup", "input.value": arguments, "output.value": result})
        ran(tracing, "LLM", flat("input", task, *prose) | flat("output", text("assistant", "Done.")))
    document = tracing.document()
    assert (document["agent_id"], document["data"]["metadata"]["input_tokens"]) == ("scout", None)
    assert [turn["fidelity"] for turn in document["data"]["turns"]] == ["exact", "reconstructed"]
    return [line for turn in document["data"]["turns"] for line in said(turn)][2:-1]


def test_smolagents_results_come_from_the_tool_spans():
    assert smolagents_run(calls("a", "b"), [{"id": "a"}, {"id": "b"}], ["one", "two"]) == ["tool: one", "tool: two"]


def test_a_smolagents_managed_agent_has_a_result_without_a_tool_span():
    assert smolagents_run(calls("a"), [{"id": "a"}], []) == ["tool: found"]


def test_a_smolagents_code_agent_keeps_what_its_code_printed():
    replayed = [{"id": "call_1", "function": {"name": "python_interpreter", "arguments": "print(1)"}}]
    assert smolagents_run(text("assistant", "print(1)"), replayed, []) == ["user: Observation:\nfound"]
