"""History and replies that the provider holds, from the real SDKs to the document and its training export."""

import anthropic
import pytest
from langchain_openai import ChatOpenAI

import otel_traj
from otel_traj.dialects.payloads import langchain
from otel_traj.document import Reasoning, prompts, read_data
from otel_traj.pipeline import convert_spans
from support import llm_anthropic, llm_openai
from support.interchange import essence, reread
from support.llm import json_answer, named_sse_answer, sse_answer
from support.llm_responses import events, function_call, message, reasoning, reply, response
from support.training import exported

ASK = {"role": "user", "content": "Where is it?"}
CALL = function_call("c1", "lookup", "{}")
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "found"}
TOOL = {"type": "function", "name": "lookup", "parameters": {"type": "object", "properties": {}}}
QUEUED = {"status": "queued", "usage": None, "background": True}


def recorded(captured):
    otel_traj.uninstrument()
    (run,) = convert_spans(captured.spans)
    return run, read_data(run.data)


def system_texts(data):
    return [[m.text for m in prompt if m.role == "system"] for _, prompt in prompts(data)]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([("French.", None), (None, None), (None, None)], [["French."], [], []]),
        ([("French.", None), ("French.", None), ("Brief.", None)], [["French."], ["French."], ["Brief."]]),
        ([(None, "developer"), ("Brief.", None), (None, None)], [["0"], ["Brief.", "0"], ["0"]]),
        ([(None, "system"), (None, "system"), (None, None)], [["0"], ["0", "1"], ["0", "1"]]),
        ([("Brief.", "system"), (None, "developer"), (None, None)], [["Brief.", "0"], ["0", "1"], ["0", "1"]]),
    ],
)
def test_instructions_hold_for_one_request_and_items_for_all(llm, openai_client, captured, requests, expected):
    llm.script(*(reply(message(f"Reply {n}"), id=f"resp_{n}") for n in range(3)))
    previous = None
    with otel_traj.run():
        for n, (instructions, role) in enumerate(requests):
            items = [{"role": role, "content": str(n)}] if role else []
            previous = openai_client.responses.create(
                model="m", instructions=instructions, input=[*items, ASK], previous_response_id=previous
            ).id
    data = recorded(captured)[1]
    assert system_texts(data) == expected
    assert [sum(m.role == "user" for m in prompt) for _, prompt in prompts(data)] == [1, 2, 3]
    assert {turn.fidelity for turn in data.turns} == {"exact"}


def test_an_anthropic_thread_keeps_its_system_prompt_and_tools(llm, captured):
    use = {"type": "tool_use", "id": "c1", "name": "lookup", "input": {}}
    llm.script(llm_anthropic.reply(use), llm_anthropic.reply({"type": "text", "text": "Done."}, id="msg_2"))
    tools = [{"name": "lookup", "input_schema": TOOL["parameters"]}]
    with anthropic.Anthropic(base_url=llm.url, api_key="x") as client:
        thread = client.beta.messages.thread(model="m", max_tokens=9, system="Brief.", tools=tools)
        thread.send(ASK)
        thread.send({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "found"}]})
    assert not {"system", "tools"} & set(llm.requests[1].json)
    [line] = exported([recorded(captured)[0]], "chat").lines
    assert [m["content"] for m in line["messages"]] == ["Brief.", "Where is it?", None, "found", "Done."]
    assert [tool["function"]["name"] for tool in line["tools"]] == ["lookup"]


def refer(*ids):
    return [{"type": "item_reference", "id": item_id} for item_id in ids]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("replayed", "fidelity"),
    [
        (refer("rs_1", "msg_1", "fc_c1"), "exact"),
        ([*refer("rs_1", "msg_1"), CALL], "exact"),
        ([{"id": "rs_1"}, message("Checking."), CALL], "exact"),
        ([*refer("msg_of_another_run"), CALL], "reconstructed"),
    ],
)
def test_references_to_a_reply_are_resolved(llm, openai_client, captured, replayed, fidelity, stream):
    # Reasoning that the provider stores comes with neither a summary nor an encrypted form.
    llm.script(reply(reasoning(""), message("Checking."), CALL), reply(message("Shipped."), id="resp_2"))
    for items in ([ASK], [ASK, *replayed, RESULT]):
        list(openai_client.responses.create(model="m", input=items, tools=[TOOL], stream=stream))
    run, data = recorded(captured)
    assert data.turns[1].fidelity == fidelity
    said = [[m["content"] for m in line["messages"]] for line in exported([run], "chat").lines]
    assert said == ([["Where is it?", "Checking.", "found", "Shipped."]] if fidelity == "exact" else [])


@pytest.mark.parametrize("stream", [False, True])
def test_phases_and_namespaces_are_kept(llm, openai_client, captured, tmp_path, stream):
    output = [message("One moment") | {"phase": "commentary"}, CALL | {"namespace": "orders"}]
    last = [message("Found it") | {"phase": "commentary"}, message("{}") | {"id": "msg_2", "phase": "final_answer"}]
    llm.script(reply(*output), reply(*last, id="resp_2"))
    tools = [{"type": "namespace", "name": name, "description": name, "tools": [TOOL]} for name in ("drafts", "orders")]
    for items in ([ASK], [ASK, *output, RESULT]):
        list(openai_client.responses.create(model="m", input=items, tools=tools, stream=stream))
    run, data = recorded(captured)
    assert data.turns[0].messages[1].tool_calls[0].function.namespace == "orders"
    assert [part.phase for part in data.turns[1].messages[0].content] == ["commentary", "final_answer"]
    assert data.turns[1].messages[0].text == "Found it\n\n{}"
    for per_reply in (False, True):
        line = exported([run], "chat", per_reply=per_reply).lines[-1]
        said = [(m["content"], m.get("weight")) for m in line["messages"][1:]]
        assert said == [("One moment", 0 if per_reply else None), ("found", None), ("Found it", None), ("{}", None)]
    assert [tool["function"]["name"] for tool in line["tools"]] == ["drafts__lookup", "orders__lookup"]
    assert line["messages"][1]["tool_calls"][0]["function"]["name"] == "orders__lookup"
    for to in ("atif", "otlp"):
        assert essence(reread(tmp_path, exported([run], to).lines[0])) == essence(run)


def test_anthropics_own_tools_keep_their_toolset_and_can_be_trained_on(llm, captured):
    use = llm_anthropic.tool_use("t1", "bash", {"command": "ls"})
    click = llm_anthropic.tool_use("t2", "left_click", {}) | {"toolset_name": "browser"}
    llm.script(llm_anthropic.reply(use), llm_anthropic.reply(click, id="msg_2"))
    failed = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "status": "failed"}]}
    tools = [{"type": "bash_20250124", "name": "bash"}]
    with anthropic.Anthropic(base_url=llm.url, api_key="k") as client, otel_traj.run():
        for messages in ([ASK], [ASK, {"role": "assistant", "content": [use]}, failed]):
            client.beta.messages.create(model="m", max_tokens=9, messages=messages, tools=tools)
    run, data = recorded(captured)
    assert data.turns[0].messages[-1].is_error
    [line] = exported([run], "chat").lines
    calls = [call["function"]["name"] for m in line["messages"] for call in m.get("tool_calls", ())]
    assert calls == ["bash", "browser__left_click"]
    assert [(t["function"]["name"], t["function"]["parameters"]["type"]) for t in line["tools"]] == [("bash", "object")]


@pytest.mark.parametrize(
    ("tool", "names"),
    [
        ({"type": "apply_patch"}, ["apply_patch"]),
        ({"type": "shell", "environment": {"type": "local"}}, ["shell"]),
        ({"type": "shell", "environment": {"type": "container_auto"}}, []),
        ({"type": "web_search"}, []),
    ],
)
def test_a_built_in_tool_is_exported_if_the_agent_runs_it(llm, openai_client, captured, tool, names):
    llm.script(reply(message("Nothing to do.")))
    openai_client.responses.create(model="m", input=[ASK], tools=[tool])
    lines = exported([recorded(captured)[0]], "chat").lines
    assert [offered["function"]["name"] for line in lines for offered in line["tools"]] == names


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (None, ("incomplete", "queued", "unknown", None)),
        (response(message("Shipped.")), ("completed", "end_turn", "success", 39)),
        (
            response(status="failed", error={"code": "server_error", "message": "No"}),
            ("failed", "error", "failure", 39),
        ),
        (response(status="cancelled", usage=None), ("cancelled", "cancelled", "failure", None)),
    ],
)
@pytest.mark.parametrize("in_a_run", [False, True])
def test_a_background_response_ends_as_its_polls_say(llm, openai_client, captured, ending, expected, in_a_run):
    working = response(message("Ship"), **QUEUED | {"status": "in_progress"})
    llm.script(reply(**QUEUED), json_answer(working), *[json_answer(ending or working)] * 2)
    responses = openai_client.responses

    def work():
        responses.create(model="m", input=[ASK], tools=[TOOL], background=True)
        responses.retrieve("resp_1")
        (responses.cancel if expected[0] == "cancelled" else responses.retrieve)("resp_1")
        responses.retrieve("resp_1")

    (otel_traj.run()(work) if in_a_run else work)()
    run, data = recorded(captured)
    [turn] = data.turns
    assert (data.metadata.status, turn.stop_reason, data.outcome.type, data.metadata.total_tokens) == expected
    said = [([m["content"] for m in line["messages"]], len(line["tools"])) for line in exported([run], "chat").lines]
    assert said == ([(["Where is it?", "Shipped."], 1)] if expected[0] == "completed" else [])


def test_a_loop_of_background_responses_is_one_run(llm, openai_client, captured):
    done = response(message("Shipped."), id="resp_2")
    llm.script(reply(**QUEUED), json_answer(response(CALL)), reply(id="resp_2", **QUEUED), json_answer(done))
    previous = None
    for item in (ASK, RESULT):
        queued = openai_client.responses.create(model="m", input=[item], previous_response_id=previous, background=True)
        previous = openai_client.responses.retrieve(queued.id).id
    data = recorded(captured)[1]
    assert [[m.text for m in turn.messages] for turn in data.turns] == [["Where is it?", "", "found"], ["Shipped."]]
    assert (data.metadata.status, data.metadata.gaps, data.turns[1].fidelity) == ("completed", [], "exact")


def test_a_background_stream_that_is_resumed(llm, openai_client, captured):
    sent = events(response(message("Shipped."), background=True))
    llm.script(named_sse_answer(sent[:4]), named_sse_answer(sent[4:]))
    list(openai_client.responses.create(model="m", input=[ASK], background=True, stream=True))
    list(openai_client.responses.retrieve("resp_1", stream=True, starting_after=3))
    data = recorded(captured)[1]
    assert (data.metadata.status, [turn.messages[-1].text for turn in data.turns]) == ("completed", ["Shipped."])


def test_a_cut_response_is_known_in_langchains_result(llm):
    llm.script(reply(message("The first"), status="incomplete", incomplete_details={"reason": "content_filter"}))
    model = ChatOpenAI(model="m", base_url=llm.url, api_key="x", use_responses_api=True)
    result = {"generations": [[{"message": model.invoke("Why?").to_json()}]]}
    assert langchain.read_result(result).finish_reasons == ["content_filter"]


def test_a_compaction_is_a_turn_with_its_tokens(llm, openai_client, captured):
    kept = [{"type": "message", **ASK}, {"type": "compaction", "id": "cmp_1", "encrypted_content": "xx"}]
    compacted = response(*kept, id="resp_c", object="response.compaction", status=None)
    llm.script(reply(CALL), json_answer(compacted), reply(message("Shipped."), id="resp_2"))
    with otel_traj.run():
        openai_client.responses.create(model="m", input=[ASK])
        openai_client.responses.compact(model="m", input=[ASK, CALL, RESULT])
        openai_client.responses.create(model="m", input=kept)
    data = recorded(captured)[1]
    assert [turn.stop_reason for turn in data.turns] == ["tool_calls", "compaction", "end_turn"]
    assert (data.metadata.total_tokens, data.metadata.message_count) == (3 * 39, 5)
    assert list(prompts(data))[2][1] == [data.turns[0].messages[0], data.turns[1].messages[0]]


@pytest.mark.parametrize("stream", [False, True])
def test_geminis_thought_signature_in_chat_completions(llm, openai_client, captured, stream):
    call = llm_openai.tool_call("c1", "lookup", "{}") | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    chunk = {"id": "1", "choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "stop"}]}
    llm.script(sse_answer([chunk]) if stream else llm_openai.reply(tool_calls=[call]), llm_openai.reply("Done."))
    list(openai_client.chat.completions.create(model="m", messages=[ASK], stream=stream))
    history = [ASK, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": "x"}]
    openai_client.chat.completions.create(model="m", messages=history)
    assert list(prompts(recorded(captured)[1]))[1][1][1].content == [Reasoning("", "c2ln")]
