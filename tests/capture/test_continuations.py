"""Where a hand-written loop begins and ends. Each script is recorded by capture, and again as calls with no parent."""

import contextvars
import json
import random

import httpx
import pytest

import otel_traj
from otel_traj import pipeline
from otel_traj.assembly import assemble, by_trace, connected, join_keys
from otel_traj.document.transcript import Transcript
from otel_traj.observation import ModelCall
from otel_traj.otlp import read_sdk_spans
from otel_traj.recall.digests import digest_of
from support.agent_loop import documents

CHAT, TEXT, MESSAGES, RESPONSES = "chat/completions", "completions", "messages", "responses"
REACT = "Use look. Write Thought, Action and Action Input, and wait for the Observation. End with Final Answer."
CLIENT = httpx.Client(transport=httpx.MockTransport(lambda sent: httpx.Response(200, json=sent.extensions["reply"])))


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def says(content):
    return {"role": "assistant", "content": content}


def calls(call_id, name="look", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def result(call_id, text="seen"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def chat(messages, reply, tools=(), **settings):
    body = {"messages": messages, "tools": [{"type": "function", "function": {"name": name}} for name in tools]}
    choice = {"message": reply, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
    return CHAT, body | settings, {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}


def claude(messages, content, stop="end_turn", **more):
    return MESSAGES, {"messages": messages}, {"content": content, "stop_reason": stop, **more}


def response(given, response_id, *output, **settings):
    return RESPONSES, {"input": given, **settings}, {"id": response_id, "status": "completed", "output": list(output)}


def words(text):
    return {"type": "text", "text": text}


def step(number):
    return f'Thought: I should look at place {number}.\nAction: look\nAction Input: {{"at": {number}}}'


def forcing(name):
    return {"type": "function", "function": {"name": name}}


def tool_loop(ask, edit, ids=("call_0", "call_0", "call_0")):
    messages = [system("Be brief."), user(ask)]
    for number, call_id in enumerate(ids):
        yield chat(edit(messages), reply := calls(call_id, at=number))
        messages = [*messages, reply, result(call_id, f"{ask} {number}")]
    yield chat(edit(messages), says("Done."))


def text_loop(ask, add, start=None, replies=None):
    messages = start or [system(REACT), user(ask)]
    for reply in replies or [step(0), step(1), step(2)]:
        yield chat(messages, says(reply))
        messages = add(messages, reply, f"\nObservation: seen for {ask}")
    yield chat(messages, says("Thought: I know.\nFinal Answer: Done."))


def in_messages(messages, reply, seen):
    return [*messages, says(reply), user(seen.strip())]


def in_last_message(messages, reply, seen):
    return [*messages[:-1], messages[-1] | {"content": f"{messages[-1]['content']} {reply}{seen}\n"}]


def with_reminder(offset):
    def edit(messages):
        at = len(messages) + offset
        return [*messages[:at], user("<reminder>Be careful.</reminder>"), *messages[at:]] if messages[2:] else messages

    return edit


SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
SUMMARY = {"type": "compaction", "content": "So far, one look."}
APPROVAL = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "look", "arguments": "{}"}
APPROVED = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
RESUMABLE = {"stop_details": {"type": "max_tokens", "resumption": {"type": "available", "token": "t"}}}
TAGGED = '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call>'

# For each way to write a loop, its requests and replies, given the user's words.
LOOPS = {
    "reminder before the result": lambda ask: tool_loop(ask, with_reminder(-1)),
    "reminder after the result": lambda ask: tool_loop(ask, with_reminder(0)),
    "reminder at the end": lambda ask: tool_loop(ask, lambda m: [*m, user(f"{len(m)} messages so far.")]),
    "changed system prompt": lambda ask: tool_loop(ask, lambda m: [system(f"Step {len(m)}."), *m[1:]]),
    "trimmed": lambda ask: tool_loop(ask, lambda m: m[:2] + m[2:][-4:]),
    "trimmed to the last round": lambda ask: tool_loop(
        ask, lambda m: m[-2:], [f"call_{ask}a1b2c3d4{n}" for n in "123"]
    ),
    "injected round": lambda ask: [
        chat([user(ask)], calls("a")),
        chat([user(ask), calls("a"), result("a"), calls("own", "notes"), result("own")], says("Done.")),
    ],
    "renamed call": lambda ask: [
        chat([user(ask)], calls("a")),
        chat([user(ask), calls("b"), result("b")], says("Done.")),
    ],
    "ReAct": lambda ask: text_loop(ask, in_messages),
    "ReAct, rewritten": lambda ask: text_loop(ask, lambda m, r, s: in_messages(m, r.replace('"', "'"), s)),
    "ReAct, trimmed": lambda ask: text_loop(ask, lambda m, r, s: in_messages(m[:2], r, s)),
    "ReAct, unlabelled": lambda ask: text_loop(ask, lambda m, r, s: in_messages(m, r, "It is there.")),
    "ReAct, malformed": lambda ask: text_loop(ask, in_messages, replies=[step(0), "I will look again."]),
    "ReAct, result in the reply": lambda ask: text_loop(ask, lambda m, r, s: [*m, says(r + s)]),
    "tagged": lambda ask: text_loop(
        ask, lambda m, r, s: in_messages(m, r, "<tool_response>seen</tool_response>"), [user(ask)], [TAGGED] * 2
    ),
    "scratchpad": lambda ask: text_loop(
        ask, lambda m, r, s: in_last_message(m, f"\n{r}", s), [user(f"{REACT}\nQuestion: {ask}")]
    ),
    "scratchpad in a template": lambda ask: text_loop(
        ask,
        lambda m, r, s: [user(m[0]["content"].replace("Go on.", f"{r}{s}\nGo on."))],
        [user(f"{REACT}\nQuestion: {ask}\nGo on.")],
    ),
    "pause_turn": lambda ask: [
        claude([user(ask)], [SEARCH], "pause_turn"),
        claude([user(ask), says([SEARCH])], [words("More."), SEARCH | {"id": "srv_2"}], "pause_turn"),
        claude([user(ask), says([words("More."), SEARCH | {"id": "srv_2"}])], [words("Done.")]),
    ],
    "resumption": lambda ask: [
        claude([user(ask)], [words("Half ")], "max_tokens", **RESUMABLE),
        claude([user(ask), says([words("Half ")])], [words("done.")]),
    ],
    "compaction": lambda ask: [
        claude([user(ask)], [summary := SUMMARY | {"content": ask}], "compaction"),
        claude([says([summary]), user("Go on.")], [words("Done.")]),
    ],
    "the agent's own compaction": lambda ask: [
        chat([user(ask)], calls("a")),
        chat(
            [user(ask), calls("a"), result("a"), user("Summarize our work.")],
            says(summary := f"We have looked once so far, for {ask}"),
        ),
        chat([user(f"A summary of the work follows.\n{summary}")], says("Done.")),
    ],
    "approval": lambda ask: [
        response([user(ask)], "r", APPROVAL),
        response([user(ask), APPROVAL, APPROVED], "r2", DONE),
    ],
    "approval, history held": lambda ask: [
        response([user(ask)], f"r{ask}", APPROVAL | {"id": ask}),
        response([APPROVED | {"approval_request_id": ask}], "r2", DONE, previous_response_id=f"r{ask}"),
    ],
    "refused answer": lambda ask: [
        chat([user(ask)], calls("a", "final_result")),
        chat([user(ask), calls("a", "final_result"), result("a", "Fix it.")], calls("b", "final_result", n=1)),
    ],
    "forced first step": lambda ask: [
        chat([user(ask)], calls("a"), ["look"], tool_choice=forcing("look")),
        chat([user(ask), calls("a"), result("a"), user("Now answer.")], says("Done.")),
    ],
}


def send(path, body, reply):
    url, body = f"http://127.0.0.1/v1/{path}", {"model": "m", **body}
    # As behind a proxy, no thread or context tells who calls.
    contextvars.Context().run(CLIENT.post, url, json=body, extensions={"reply": reply})


def bare_calls(captured):
    found = [each for each in pipeline.observe(read_sdk_spans(captured.spans)) if type(each) is ModelCall]
    for each in found:
        each.trace_id, each.parent_id, each.run_id, each.sequence = each.span_id * 2, None, None, None
        each.run_is_inferred = False
    return found


def assembled_in_groups(observations):
    traces = by_trace(observations)
    groups = connected({trace_id: join_keys(items) for trace_id, items in traces.items()})
    return [run.data for group in groups for run in assemble([i for key in group for i in traces[key]]).runs]


def both_ways(captured):
    otel_traj.uninstrument()
    return documents(captured), assembled_in_groups(bare_calls(captured))


@pytest.mark.parametrize("name", LOOPS)
def test_loops_side_by_side_are_one_run_each(captured, name):
    asks = ["R1.", "R2.", "R3."] + ["R1."] * (name != "trimmed to the last round")
    rounds = [list(exchanges) for exchanges in zip(*map(LOOPS[name], asks), strict=True)]
    for number, exchanges in enumerate(rounds):
        random.Random(number).shuffle(exchanges)
        for exchange in exchanges:
            send(*exchange)
    for found in both_ways(captured):
        assert [(data.metadata.status, len(data.turns)) for data in found] == [("completed", len(rounds))] * len(asks)
        assert all(len({ask for ask in asks if ask in repr(data.turns)}) == 1 for data in found)


ANSWER = calls("a", "final_answer", answer="42")
CHATS = {
    "plain": [chat([user("Hi.")], says("Hello.")), chat([user("Hi."), says("Hello."), user("Observation: x")], ANSWER)],
    "about ReAct": [
        chat([user("An example?")], says(step(0))),
        chat([user("An example?"), says(step(0)), user("Thanks.")], says("Sure.")),
    ],
    "with a ReAct agent": [
        chat([system(REACT), user("Hi.")], says("Hello.")),
        chat([system(REACT), user("Hi."), says("Hello."), user("Bye.")], says("Final Answer: Bye.")),
    ],
    "after a final call": [
        chat([user("Hi.")], ANSWER),
        chat([user("Hi."), ANSWER, result("a"), user("More.")], ANSWER),
    ],
    "after a cut reply": [
        claude([user("Hi.")], [words("Half")], "max_tokens", **RESUMABLE),
        claude([user("Hi."), says("Half"), user("Never mind.")], [words("Fine.")]),
    ],
}


@pytest.mark.parametrize("name", CHATS)
def test_a_chats_next_message_is_a_new_run(captured, name):
    for exchange in CHATS[name]:
        send(*exchange)
    for found in both_ways(captured):
        assert [(data.metadata.status, len(data.turns)) for data in found] == [("completed", 1)] * 2


GO = [user("Go.")]
ENDINGS = {
    "by name": (chat(GO, ANSWER, ["look", "final_answer"]), "42"),
    "forced": (chat(GO, calls("a", "person", age=3), ["person"], tool_choice=forcing("person")), '{"age": 3}'),
    "a schema": (chat(GO, calls("a", "Person", called="Al"), ["look", "Person"], tool_choice="required"), "Al"),
    "the only tool, not forced": (chat(GO, calls("a"), ["look"]), None),
    "one of the required tools": (chat(GO, calls("a"), ["look", "final_result"], tool_choice="required"), None),
    "a forced first step": (chat(GO, calls("a"), ["look", "fetch"], tool_choice=forcing("look")), None),
    "a call in text": (chat([system(REACT), *GO], says(step(0))), None),
    "a pause": (claude(GO, [SEARCH], "pause_turn"), None),
    "an approval": (response(GO, "r", APPROVAL), None),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_only_a_final_call_completes_a_run(captured, name):
    exchange, answer = ENDINGS[name]
    send(*exchange)
    for [data] in both_ways(captured):
        if answer is None:
            assert (data.metadata.status, "no_final_reply" in data.metadata.gaps) == ("incomplete", True)
        else:
            assert (data.metadata.status, data.metadata.gaps, data.outcome.type) == ("completed", [], "success")
            assert Transcript(data).answer.text == answer


def test_a_final_call_completes_a_run_at_once_and_inside_run(captured):
    send(*chat(GO, ANSWER))
    with otel_traj.run():
        CLIENT.post(
            f"http://127.0.0.1/v1/{CHAT}",
            json={"model": "m", "messages": GO},
            extensions={"reply": chat(GO, ANSWER)[2]},
        )
    endings = [(data.metadata.status, data.metadata.gaps, Transcript(data).answer.text) for data in documents(captured)]
    assert endings == [("completed", [], "42")] * 2
    digests = map(digest_of, pipeline.convert_spans(captured.spans))
    assert [(digest.answer, digest.steps, bool(digest.bad_ending)) for digest in digests] == [("42", [], False)] * 2


def test_a_final_call_completes_a_run_with_content_off(captured):
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False)
    send(*chat(GO, ANSWER))
    otel_traj.uninstrument()
    assert [data.metadata.status for data in documents(captured)] == ["completed"]


def test_a_renamed_call_keeps_its_result(captured):
    for exchange in LOOPS["renamed call"]("Go."):
        send(*exchange)
    [data] = documents(captured)
    assert (data.metadata.gaps, [use.result.text for use in Transcript(data).uses]) == ([], ["seen"])


def test_a_resumed_reply_is_one_answer(captured):
    for exchange in LOOPS["resumption"]("Go."):
        send(*exchange)
    assert [Transcript(data).answer.text for [data] in both_ways(captured)] == ["Half done."] * 2
    digests = map(digest_of, pipeline.convert_spans(captured.spans))
    assert [(digest.answer, digest.steps) for digest in digests] == [("Half done.", [])]


@pytest.mark.parametrize("add", [in_messages, in_last_message])
@pytest.mark.parametrize("unread", ["", "\nObserv", "\nObservation: made up"])
def test_a_text_agent_that_closes_its_stream_at_the_call(captured, add, unread):
    def answer(sent):
        chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": sent.extensions["text"]}}]}
        events = iter([f"data: {json.dumps(chunk)}\n\n".encode(), b"data: [DONE]\n\n"])
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events)

    *steps, last = text_loop("Go.", add)
    for path, body, reply in steps:
        with httpx.Client(transport=httpx.MockTransport(answer)).stream(
            "POST",
            f"http://127.0.0.1/v1/{path}",
            json=body | {"model": "m", "stream": True},
            extensions={"text": reply["choices"][0]["message"]["content"] + unread},
        ) as stream:
            next(stream.iter_raw())
    send(*last)
    for found in both_ways(captured):
        assert [(data.metadata.status, len(data.turns), data.metadata.tools_used) for data in found] == [
            ("completed", 4, ["look"])
        ]


@pytest.mark.parametrize("name", ["ReAct", "tagged", "ReAct, result in the reply"])
def test_equal_calls_do_not_chain_other_requests_traces_into_one_group(captured, name):
    for exchange in (exchange for ask in ("R1.", "R2.") for exchange in LOOPS[name](ask)):
        send(*exchange)
    traces = by_trace(bare_calls(captured))
    assert len(connected({trace_id: join_keys(items) for trace_id, items in traces.items()})) == 2


def test_a_loop_whose_ids_recur_survives_a_clock_step(captured):
    for exchange in tool_loop("Go.", lambda messages: messages):
        send(*exchange)
    found = bare_calls(captured)
    for each in found[2:]:
        each.start_ns, each.end_ns = each.start_ns - 200 * 10**9, each.end_ns - 200 * 10**9
    assert [(data.metadata.status, len(data.turns)) for data in assembled_in_groups(found)] == [("completed", 4)]
