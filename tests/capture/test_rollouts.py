"""Rollouts of one prompt, side by side, against a server that calls every tool call `call_0`."""

import contextvars
import cProfile
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import otel_traj
from otel_traj import pipeline
from otel_traj.assembly import assemble, by_trace, connected, join_keys
from otel_traj.otlp import read_sdk_spans
from support.spans import Tracing, assistant, call, documents, result, system, user

PLACES = ["arguments", "text", "reasoning", "system", "request", "first result"]


def marks_in(place, number, step):
    """Rollouts differ only at `place`. The last reply says which one it is."""
    mark = f"R{number}."
    return {each: mark if each == place and (step == 0 or each != "first result") else "" for each in PLACES}


class Rollout:
    """Its model is a transport that sends back the reply which it is given."""

    client = httpx.Client(
        transport=httpx.MockTransport(lambda sent: httpx.Response(200, content=sent.headers["x-reply"].encode()))
    )

    def __init__(self, number, place, edit=lambda messages: messages):
        self.number, self.place, self.edit, self.steps = number, place, edit, 0
        marks = marks_in(place, number, 0)
        self.messages = [
            {"role": "system", "content": f"Be brief. {marks['system']}"},
            {"role": "user", "content": f"Solve it. {marks['request']}"},
        ]

    def ask(self):
        marks = marks_in(self.place, self.number, self.steps)
        function = {"name": "act", "arguments": json.dumps({"x": marks["arguments"]})}
        message = {"role": "assistant", "content": marks["text"], "reasoning_content": marks["reasoning"]}
        message["tool_calls"] = [{"id": "call_0", "type": "function", "function": function}]
        if self.steps == 3:
            message = {"role": "assistant", "content": f"R{self.number}."}
        choice = {"message": message, "finish_reason": "stop" if self.steps == 3 else "tool_calls"}
        body = {"model": "m", "messages": self.edit(self.messages)}
        headers = {"x-reply": json.dumps({"id": "same", "choices": [choice]})}
        self.client.post("http://127.0.0.1/v1/chat/completions", json=body, headers=headers)
        self.messages.append(message)

    def act(self, decorated=False):
        marks = marks_in(self.place, self.number, self.steps)
        if decorated:
            otel_traj.tool(lambda x: f"R{self.number}.", name="act")(marks["arguments"])
        self.messages.append({"role": "tool", "tool_call_id": "call_0", "content": f"ok {marks['first result']}"})
        self.steps += 1


def in_contexts(function, rollouts):
    for rollout in rollouts:
        contextvars.Context().run(function, rollout)


def in_one_thread(function, rollouts):
    for rollout in rollouts:
        function(rollout)


def play(rollouts, each=in_contexts, decorated=False):
    shuffle = random.Random(1).shuffle
    for step in range(4):
        shuffle(rollouts)
        each(Rollout.ask, rollouts)
        shuffle(rollouts)
        if step < 3:
            each(lambda rollout: rollout.act(decorated), rollouts)


def turns_of_pure_runs(found):
    for document in found:
        assert len(set(re.findall(r"R\d+\.", json.dumps(document["data"]["turns"])))) <= 1
    return sorted(len(document["data"]["turns"]) for document in found)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize("batching", ["contexts", "one thread", "pool"])
def test_batched_rollouts_stay_whole_and_apart(captured, place, decorated, batching):
    with ThreadPoolExecutor(6) as pool:
        ways = {"contexts": in_contexts, "one thread": in_one_thread, "pool": lambda *job: list(pool.map(*job))}
        play([Rollout(number, place) for number in range(6)], ways[batching], decorated)
    assert turns_of_pure_runs(documents(captured.spans)) == [4] * 6
    named = {}
    for span in captured.spans:
        named.setdefault(span.attributes.get("otel_traj.run.id"), set()).update(re.findall(r"R\d+\.", span.to_json()))
    assert all(len(marks) == 1 for run_id, marks in named.items() if run_id)


EDITS = {
    "system prompt": lambda messages: [{"role": "system", "content": f"Step {len(messages)}"}, *messages[1:]],
    "trimmed": lambda messages: messages[:2] + messages[2:][-4:],
    "respaced": lambda messages: json.loads(json.dumps(messages).replace('\\": ', '\\":')),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_history_still_shows_the_way(captured, edit):
    play([Rollout(number, "arguments", EDITS[edit]) for number in range(6)])
    assert turns_of_pure_runs(documents(captured.spans)) == [4] * 6


def test_rollouts_that_hide_how_they_differ_are_not_joined(captured):
    def forget(messages):
        return [message | {"reasoning_content": ""} for message in messages]

    play([Rollout(number, "reasoning", forget) for number in range(3)])
    otel_traj.uninstrument()
    assert turns_of_pure_runs(documents(captured.spans)) == [1] * 12


@pytest.mark.parametrize("place", ["arguments", "text", "reasoning", "request"])
def test_a_second_branch_does_not_take_another_rollouts_place(captured, place):
    first, other = Rollout(0, place), Rollout(1, place)
    in_contexts(lambda rollout: (rollout.ask(), rollout.act()), [first, other])
    branch = Rollout(0, place)
    branch.messages, branch.steps = list(first.messages), 1
    in_contexts(Rollout.ask, [first, branch, other])
    otel_traj.uninstrument()
    assert turns_of_pure_runs(documents(captured.spans)) == [1, 2, 2]


def function_calls(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.slow
@pytest.mark.parametrize("place", ["arguments", "first result"])
def test_a_batch_costs_capture_in_proportion(captured, place):
    few, many = (
        function_calls(lambda n=n: play([Rollout(i, place) for i in range(n)], decorated=True)) for n in (70, 210)
    )
    assert many < 3.5 * few


def bare_calls(count, place, replayed=lambda reply: reply):
    """The same from another producer, whose calls have no parent."""
    tracing, order = Tracing(), list(range(count))
    histories = []
    for number in order:
        marks = marks_in(place, number, 0)
        histories.append([system(f"Be brief. {marks['system']}"), user(f"Solve it. {marks['request']}")])
    for step in range(3):
        random.Random(step).shuffle(order)
        for number in order:
            marks = marks_in(place, number, step)
            reply = assistant(marks["text"], call("call_0", x=marks["arguments"]), reasoning=marks["reasoning"])
            tracing.chat(histories[number], assistant(f"R{number}.") if step == 2 else reply)
            histories[number] += [replayed(reply), result("call_0", f"ok {marks['first result']}")]
            # The calls of a step overlap.
            tracing.now -= 1_999_000_000
        tracing.now += 10**10
    return tracing.spans


@pytest.mark.parametrize("place", PLACES)
def test_bare_calls_stay_whole_and_apart(place):
    assert turns_of_pure_runs(documents(bare_calls(70, place))) == [3] * 70


def test_bare_calls_that_hide_how_they_differ_are_not_joined():
    spans = bare_calls(3, "reasoning", lambda reply: reply | {"parts": reply["parts"][1:]})
    assert turns_of_pure_runs(documents(spans)) == [1] * 9


def test_a_constant_id_does_not_chain_traces_into_one_group():
    traces = by_trace(pipeline.observe(read_sdk_spans(bare_calls(20, "arguments"))))
    assert [len(group) for group in connected({key: join_keys(items) for key, items in traces.items()})] == [3] * 20


@pytest.mark.slow
@pytest.mark.parametrize("place", ["text", "first result"])
def test_bare_calls_cost_assembly_in_proportion(place):
    batches = (pipeline.observe(read_sdk_spans(bare_calls(count, place))) for count in (100, 300))
    few, many = (function_calls(lambda batch=batch: assemble(batch)) for batch in batches)
    assert many < 3.5 * few
