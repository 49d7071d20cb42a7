"""Each message once, and yet every prompt can be rebuilt."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_traj.document import json_schema, prompts, read_data
from support.spans import Tracing, assistant, call, result, said, system, user

OUR_CAPTURE = "otel_traj"


def converse(*exchanges, scope="tests"):
    tracing = Tracing(scope=scope)
    with tracing.agent():
        for messages, reply in exchanges:
            tracing.chat(messages, reply, error=None if reply else "500")
    return tracing.document()["data"]


def as_sent(message):
    """A document's message in the form in which the tests send one."""
    if message.role == "tool":
        return result(message.tool_call_id, message.text)
    parts = [{"type": type(part).__name__.lower(), "content": part.text} for part in message.content]
    calls = [call(c.id, c.function.name, **json.loads(c.function.arguments)) for c in message.tool_calls]
    return {"role": message.role, "parts": parts + calls}


def rebuilt(data):
    return [[as_sent(message) for message in prompt] for _, prompt in prompts(read_data(data))]


def test_words_said_twice_are_two_messages():
    first = [user("yes")]
    second = [*first, assistant("Sure?"), user("yes")]
    third = [*second, assistant("Sure?"), user("yes")]
    data = converse((first, assistant("Sure?")), (second, assistant("Sure?")), (third, assistant("Done.")))
    assert [said(turn) for turn in data["turns"]] == [
        ["user: yes", "assistant: Sure?"],
        ["user: yes", "assistant: Sure?"],
        ["user: yes", "assistant: Done."],
    ]
    assert not any(turn["history_rewritten"] for turn in data["turns"])


def test_compaction_stores_only_the_summary():
    one, two = assistant(None, call("c1")), assistant(None, call("c2"))
    sent = [
        [system("s"), user("go")],
        [system("s"), user("go"), one, result("c1", "r1")],
        [system("s"), user("summary"), two, result("c2", "r2")],
    ]
    data = converse(*zip(sent, [one, two, assistant("Done.")], strict=True))
    assert [turn["history_rewritten"] for turn in data["turns"]] == [False, False, True]
    assert said(data["turns"][2]) == ["user: summary", "assistant: Done."]
    assert rebuilt(data) == sent


def test_a_result_that_the_agent_later_clears_is_kept_both_ways():
    one, two = assistant(None, call("c1")), assistant(None, call("c2"))
    sent = [
        [user("go")],
        [user("go"), one, result("c1", "a long result")],
        [user("go"), one, result("c1", "[cleared]"), two, result("c2", "r2")],
    ]
    data = converse(*zip(sent, [one, two, assistant("Done.")], strict=True))
    assert said(data["turns"][0])[-1] == "tool: a long result"
    assert said(data["turns"][2]) == ["tool (context): [cleared]", "assistant: Done."]
    assert rebuilt(data) == sent


def test_reasoning_that_is_not_replayed_is_no_rewrite():
    sent = [[user("go")], [user("go"), assistant(None, call("c1")), result("c1", "r")]]
    data = converse((sent[0], assistant("Let me see.", call("c1"), reasoning="hmm")), (sent[1], assistant("Done.")))
    assert (data["turns"][1]["history_rewritten"], data["turns"][1]["replayed_without"]) == (
        False,
        {"message-2": ["reasoning", "text"]},
    )
    assert rebuilt(data) == sent


def test_a_replay_may_split_a_reply_or_lose_it():
    reply = assistant("Looking.", call("c1", a=1), call("c2", a=2))
    split = [assistant(None, call("c1", a=1)), assistant(None, call("c2", a=2)), assistant("Looking.")]
    results = [result("c1", "r1"), result("c2", "r2")]
    for replay, fidelity in ((split, "exact"), ([], "reconstructed"), (split[2:], "reconstructed")):
        data = converse(([user("go")], reply), ([user("go"), *replay, *results], assistant("Done.")))
        assert [said(turn) for turn in data["turns"]] == [
            ["user: go", "assistant: Looking. [c1] [c2]", "tool: r1", "tool: r2"],
            ["assistant: Done."],
        ]
        assert (data["turns"][1]["history_rewritten"], data["turns"][1]["fidelity"]) == (False, fidelity)


@pytest.mark.parametrize("own", [None, assistant("Looking."), assistant("Looking.", call(None, a=1))])
def test_a_replay_fills_what_the_reply_lacked(tracing, own):
    with tracing.agent():
        tracing.chat([user("go")], own)
        tracing.chat([user("go"), assistant("Looking.", call("c1", a=1)), result("c1", "r")], assistant("Done."))
    assert said(tracing.document()["data"]["turns"][0]) == ["user: go", "assistant: Looking. [c1]", "tool: r"]


def test_a_result_that_is_never_replayed_comes_from_its_span(tracing):
    with tracing.agent():
        tracing.chat([user("go")], assistant(None, call("c1", n=1), call("c2", n=2), call("c3", n=3)))
        tracing.ran_tool(arguments={"n": 2}, result="two")
        tracing.ran_tool(arguments={"n": 1}, error="broke")
        tracing.ran_tool(name="unrelated", result="ignored")
    data = tracing.document()["data"]
    results = [(m["tool_call_id"], m["content"][0]["text"], m["is_error"]) for m in data["turns"][0]["messages"][2:]]
    assert results == [("c1", "broke", True), ("c2", "two", False)]
    assert (data["metadata"]["gaps"], data["metadata"]["tools_used"]) == (["no_tool_result"], ["lookup"])


def test_a_provider_that_keeps_the_history_gives_the_same_turns(tracing):
    with tracing.agent():
        tracing.chat([system("s"), user("go")], assistant(None, call("c1")))
        tracing.chat(
            [system("s"), result("c1", "r")],
            assistant("Done."),
            **{"gen_ai.request.previous_response.id": "response-1"},
        )
    data = tracing.document()["data"]
    assert rebuilt(data)[1] == [system("s"), user("go"), assistant(None, call("c1")), result("c1", "r")]
    assert (data["turns"][1]["history_rewritten"], data["turns"][1]["fidelity"]) == (False, "exact")


def test_a_conversation_that_the_provider_keeps_is_followed_but_never_exact(tracing):
    kept = {"otel_traj.request.partial": True, "gen_ai.conversation.id": "conv-1"}
    with tracing.agent():
        tracing.chat([user("go")], assistant(None, call("c1")), **kept)
        tracing.chat([result("c1", "r")], assistant("Done."), **kept)
    turns = tracing.document()["data"]["turns"]
    assert [said(turn) for turn in turns] == [["user: go", "assistant: [c1]", "tool: r"], ["assistant: Done."]]
    assert [(turn["history_rewritten"], turn["fidelity"]) for turn in turns] == [(False, "reconstructed")] * 2


def test_a_large_image_is_kept_with_its_size_and_hash():
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA" * 5000}
    [turn] = converse(([{"role": "user", "parts": [image]}], assistant("A black square.")))["turns"]
    [part] = turn["messages"][0]["content"]
    assert (part["size_bytes"], len(part["sha256"]), "data" in part, turn["fidelity"]) == (15000, 64, True, "exact")


def test_tools_are_defined_once_and_turns_say_which_they_had(tracing):
    def offer(*names):
        return {"gen_ai.tool.definitions": json.dumps([{"type": "function", "name": name} for name in names])}

    with tracing.agent():
        tracing.chat([user("a")], assistant("1"), **offer("x", "y"))
        tracing.chat([user("b")], assistant("2"), **offer("y"))
        tracing.chat([user("c")], assistant("3"))
    data = tracing.document()["data"]
    assert [tool["name"] for tool in data["tools"]] == ["x", "y"]
    assert [turn.get("tool_indexes") for turn in data["turns"]] == [None, [1], []]


@st.composite
def unruly_agents(draw):
    """Exchanges of an agent that repeats itself, reuses ids, and edits its history between calls."""
    words, ids = st.sampled_from(["yes", "no", "more"]), st.sampled_from(["c1", "c2", "c3"])
    history, exchanges = [system("s"), user(draw(words))], []
    for _ in range(draw(st.integers(1, 7))):
        calls = [call(call_id, n=draw(st.integers(0, 1))) for call_id in draw(st.lists(ids, max_size=2, unique=True))]
        text = draw(st.none() | words) if calls else draw(words)
        reply = assistant(text, *calls, reasoning=draw(st.none() | words))
        if draw(st.integers(0, 7)) == 0:
            exchanges.append((list(history), None))
            continue
        exchanges.append((list(history), reply))
        history += [
            draw(st.sampled_from([reply, assistant(text, *calls), assistant(None, *calls) if calls else reply]))
        ]
        history += [result(c["id"], draw(words)) for c in calls] or [user(draw(words))]
        at = draw(st.integers(1, len(history) - 1))
        match draw(st.sampled_from(["keep", "keep", "trim", "summarise", "system", "edit"])):
            case "trim":
                history[1:at] = []
            case "summarise":
                history[1:at] = [user("summary")]
            case "system":
                history[0] = system(draw(words))
            case "edit":
                role = history[at]["role"]
                edited = {"user": user, "assistant": assistant}.get(role)
                history[at] = edited("edited") if edited else result(history[at]["parts"][0]["id"], "edited")
    return exchanges


@settings(max_examples=300)
@given(unruly_agents())
def test_every_prompt_and_reply_can_be_rebuilt_exactly(exchanges):
    data = converse(*exchanges, scope=OUR_CAPTURE)
    assert rebuilt(data) == [messages for messages, _ in exchanges]
    own = [[m for m in turn.messages if m.role == "assistant" and not m.context] for turn in read_data(data).turns]
    assert [[as_sent(m) for m in replies] for replies in own] == [[reply] if reply else [] for _, reply in exchanges]


def test_documents_fit_the_schema(tracing):
    with tracing.agent():
        tracing.tool_loop()
    jsonschema.validate(tracing.document(), json_schema())
    broken = tracing.document()
    broken["data"]["turns"][0]["messages"][0]["role"] = "narrator"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(broken, json_schema())
