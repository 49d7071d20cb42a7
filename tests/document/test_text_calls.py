"""Tool calls that a model writes as plain text count like native ones, and the messages stay as they were sent."""

import json

import pytest

from otel_traj.document import Message, Text, prompts, read_data
from otel_traj.document.text_calls import read_calls, read_results
from otel_traj.document.transcript import Transcript
from support.interchange import reread
from support.spans import Tracing, assistant, user

TASK = "Where is order A1?"
ORDER = '{"order": "A1"}'
REACT = f"Thought: I should look.\nAction: lookup\nAction Input: {ORDER}"
BLOB = f'{{"action": "lookup", "action_input": {ORDER}}}'
HERMES = f'<tool_call>\n{{"name": "lookup", "arguments": {ORDER}}}\n</tool_call>'
QWEN = "<tool_call>\n<function=lookup>\n<parameter=order>\nA1\n</parameter>\n</function>\n</tool_call>"
FINAL = "Thought: I know.\nFinal Answer: It is lost."


def message(role, text):
    return Message(role, [Text(text)])


def calls_in(text):
    return [(call.function.name, call.function.arguments) for call in read_calls(message("assistant", text))]


@pytest.mark.parametrize(
    ("reply", "arguments"),
    [
        (REACT, [ORDER]),
        (REACT.replace("\n", "\r\n"), [ORDER]),
        (f"```\n{REACT}\n```", [ORDER]),
        (f"{REACT}\nObservation: made up\nThought: more", [ORDER]),
        (f"**Action:** `lookup`\n\n**Action Input:**\n```json\n{ORDER}\n```", [ORDER]),
        (f"{REACT}\nThought: and\nAction: lookup\nAction Input: A2", [ORDER, "A2"]),
        (" I should look.\nAction 2: lookup[A1]", ["A1"]),
        ("Action: lookup(order='A1')", ["order='A1'"]),
        ("Action: lookup: A1\nPAUSE", ["A1"]),
        (f"Thought: look\nAction:\n```json\n{BLOB}\n```", [ORDER]),
        (f"I will look it up.\n```json\n{BLOB}\n```", [ORDER]),
        (f'{{"name": "lookup", "parameters": {ORDER}}}', [ORDER]),
        (f"<think>Or <tool_call>other</tool_call>?</think>\nOne moment.\n{HERMES}\n{QWEN}", [ORDER, ORDER]),
        (HERMES.removesuffix("</tool_call>"), [ORDER]),
        ("<tool_call>lookup\n<arg_key>order</arg_key>\n<arg_value>A1</arg_value>\n</tool_call>", [ORDER]),
        ('<tool_call>{"name": "lookup", "arguments": {</tool_call>', ['{"name": "lookup", "arguments": {']),
    ],
)
def test_a_call_is_read(reply, arguments):
    assert calls_in(reply) == [("lookup", given) for given in arguments]


@pytest.mark.parametrize(
    "reply",
    [
        FINAL,
        "Thought: done\nAction: Finish[lost]",
        'Action:\n```\n{"action": "Final Answer", "action_input": "lost"}\n```',
        "Thought: nothing fits\nAction: None\nAction Input: None",
        "Action: review the contract",
        "Minutes\nAction: Legal: review the contract\nAction: call Ann (Monday)",
        f"A ReAct step looks like this:\n```\n{REACT}\n```",
        f"For example:\n{REACT}\nObservation: lost\n{FINAL}\nThat is all there is to it.",
        f"Qwen writes {HERMES} and your code parses it.",
        f"Qwen writes:\n```xml\n{HERMES}\n```",
        'Define it so:\n```json\n{"name": "lookup", "parameters": {"type": "object"}}\n```',
        '{"name": "Ann", "age": 31, "input": "form"}',
    ],
)
def test_answers_and_prose_are_no_calls(reply):
    assert calls_in(reply) == []


@pytest.mark.parametrize(
    "piece",
    [" ", "\n", "[", "```", "PAUSE ", "Action: a[", "Action: a\n", "Action: a[b]\n", "<tool_call>", "<parameter=a>"],
)
def test_hostile_text_is_read_to_its_end(piece):
    """Quadratic work on this much text would not finish."""
    text = piece * (200_000 // len(piece))
    for opening in ("", "Action: a\n", "<tool_call><function=a>"):
        assert {name for name, _ in calls_in(f"{opening}{text}.")} <= {"a"}
    assert not read_results(message("assistant", REACT), [message("user", text), message("user", REACT + text)])


def in_user_messages(steps):
    return [user(TASK), *(m for reply, found in steps for m in (assistant(reply), user(f"Observation: {found}")))]


def after_a_restated_reply(steps):
    return in_user_messages([(reply.replace('"', "'"), found) for reply, found in steps])


def in_the_reply(steps):
    return [user(TASK), *(assistant(f"{reply}\nObservation: {found}") for reply, found in steps)]


def in_one_prompt(steps):
    return [user(TASK + "".join(f"\n{reply}\nObservation: {found}" for reply, found in steps) + "\nThought:")]


def in_tool_messages(steps):
    def returned(found):
        text = f"<tool_response>\n{json.dumps({'name': 'lookup', 'content': found})}\n</tool_response>"
        return {"role": "tool", "parts": [{"type": "tool_call_response", "response": text}]}

    return [user(TASK), *(m for reply, found in steps for m in (assistant(reply), returned(found)))]


def uses_in(data):
    return [(u.turn_index, u.name, u.result and u.result.text, u.error) for u in Transcript(read_data(data)).uses]


@pytest.mark.parametrize("with_spans", [False, True])
@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (in_user_messages, REACT),
        (after_a_restated_reply, REACT),
        (in_the_reply, REACT),
        (in_one_prompt, REACT),
        (in_tool_messages, HERMES),
    ],
)
def test_each_call_counts_once_with_its_result(prompt, reply, with_spans):
    steps = [(reply, "Error: busy"), (reply, "lost"), (reply, "lost")]
    tracing = Tracing(scope="otel_traj")
    with tracing.agent():
        for number, (_, found) in enumerate(steps):
            tracing.chat(prompt(steps[:number]), assistant(reply))
            if with_spans:
                tracing.ran_tool(arguments={"order": "A1"}, result=found)
        tracing.chat(prompt(steps), assistant(FINAL))
    data = tracing.document()["data"]
    assert uses_in(data) == [
        (0, "lookup", "Error: busy", "Error: busy"),
        (1, "lookup", "lost", None),
        (2, "lookup", "lost", None),
    ]
    assert (data["metadata"]["tools_used"], data["metadata"]["gaps"]) == (["lookup"], [])
    assert data["outcome"]["reasoning"] == ["Run completed", "Model ended its turn", "Tools were used"]
    run = Transcript(read_data(data))
    assert run.answer.text == "It is lost."
    assert not any(m.context for turn in run.data.turns for m in turn.messages if m.role == "tool")
    shown = [[(m.role, m.text, m.tool_calls) for m in seen] for _, seen in prompts(read_data(data))]
    sent = [[(m["role"], *m["parts"][0].values()) for m in prompt(steps[:number])] for number in range(4)]
    assert shown == [[(role, text, []) for role, _, text in messages] for messages in sent]


def test_an_example_that_nothing_answers_is_no_call():
    tracing = Tracing()
    with tracing.agent():
        tracing.chat([user("Show me a ReAct step")], assistant(REACT))
        tracing.chat([user("Show me a ReAct step"), assistant(REACT), user("Thanks")], assistant(HERMES))
    assert tracing.document()["data"]["metadata"]["tools_used"] == []


def test_a_model_call_in_between_hides_no_result_and_the_last_call_needs_none():
    tracing = Tracing()
    with tracing.agent():
        tracing.chat(in_one_prompt([]), assistant(REACT))
        tracing.chat([user("Translate: perdu")], assistant("lost"))
        tracing.chat(in_one_prompt([(REACT, "lost")]), assistant("Action: refund[A1]"))
    assert uses_in(tracing.document()["data"]) == [(0, "lookup", "lost", None), (2, "refund", None, None)]


@pytest.mark.parametrize("prompt", [in_user_messages, in_the_reply])
def test_a_reply_that_makes_up_its_result_is_a_call_only_where_the_tool_ran(prompt):
    overrun = assistant(f"{REACT}\nObservation: shipped\n{FINAL}")
    tracing = Tracing()
    with tracing.agent():
        tracing.chat(prompt([]), overrun)
        tracing.chat(prompt([(REACT, "lost")]), overrun)
        tracing.chat([*prompt([(REACT, "lost")]), assistant(overrun["parts"][0]["content"] + "\nOK"), user("Hm")], None)
    assert uses_in(tracing.document()["data"]) == [(0, "lookup", "lost", None)]


def test_a_frameworks_prompt_to_go_on_is_not_the_users_and_its_wording_of_an_error_is_read():
    failure = "I encountered an error while running it: busy"
    tracing = Tracing()
    with tracing.agent():
        tracing.chat([user(TASK)], assistant(REACT))
        tracing.chat([*in_the_reply([(REACT, failure)]), user("Go on.")], assistant(FINAL))
    data = tracing.document()["data"]
    assert uses_in(data) == [(0, "lookup", failure, failure)]
    assert [request.text for request in Transcript(read_data(data)).requests] == [TASK]


def test_spans_find_their_calls_by_arguments_and_bring_their_errors():
    reply = "\n".join(f'Action: Look up\nAction Input: {{"order": "{order}"}}' for order in ("A1", "A2"))
    tracing = Tracing()
    with tracing.agent():
        tracing.chat([user(TASK)], assistant(reply))
        # A framework's hook, and within it the user's decorator.
        with tracing.tool(name="look_up", arguments={"order": "A2"}, error="no such order"):
            tracing.ran_tool(name="find", arguments={"order": "A2"}, error="no such order")
        tracing.ran_tool(name="look_up", arguments={"order": "A1"}, result="lost")
        tracing.chat([user(TASK), assistant(reply), user("Observation: lost\nObservation: sorry")], assistant(FINAL))
    data = tracing.document()["data"]
    assert uses_in(data) == [(0, "Look up", "lost", None), (0, "Look up", "sorry", "no such order")]
    assert data["metadata"]["tools_used"] == ["Look up"]


def test_tools_that_a_models_code_ran_count_and_hold_their_sub_agents():
    code = assistant("<code>\nprint(lookup('A1'), clerk('Refund it'))\n</code>")
    tracing = Tracing()
    with tracing.agent():
        tracing.chat([user(TASK)], code)
        tracing.ran_tool(arguments={"order": "A1"}, error="busy")
        with tracing.tool(name="clerk", result="done"), tracing.agent("clerk"):
            tracing.chat([user("Refund it")], assistant("Action: refund[A1]"))
            tracing.ran_tool(name="refund", result="ok")
        tracing.chat([user(TASK), code, user("Call id: call_1\nObservation:\ndone")], assistant("Refunded."))
    data = tracing.document()["data"]
    assert uses_in(data) == [(0, "lookup", "busy", "busy"), (0, "clerk", "done", None), (1, "refund", "ok", None)]
    run = Transcript(read_data(data))
    assert [turn.index for turn in run.uses[1].delegated] == [1]
    assert [request.text for request in run.requests] == [TASK]
    assert "tool" not in {m["role"] for turn in data["turns"] for m in turn["messages"]}


def test_an_imported_log_gains_its_tools_and_keeps_its_id(tmp_path):
    results = "<tool_response>\nlost\n</tool_response>\n<tool_response>\nError: busy\n</tool_response>"
    log = [("human", TASK), ("gpt", f"{HERMES}\n{QWEN}"), ("tool", results), ("gpt", "It is lost.")]
    data = reread(tmp_path, {"conversations": [{"from": role, "value": text} for role, text in log]}).data
    assert uses_in(data) == [(0, "lookup", "lost", None), (0, "lookup", "Error: busy", "Error: busy")]
    assert data["metadata"]["tools_used"] == ["lookup"]
    # Stored runs have this id. With another, their file would be imported a second time.
    assert data["run_id"] == "import-25d1e1fc0e8beb31aa0a8c9d0c916e39"
