"""Sub-agents and side calls behind the proxy, and requests that only look like them."""

import json
import urllib.request

import pytest

import otel_traj
from otel_traj.document import read_data
from otel_traj.pipeline import convert_spans
from otel_traj_collector.proxy import Proxy
from support.llm_openai import reply, tool_call

TOOLS = {"tools": [{"type": "function", "function": {"name": "delegate", "parameters": {}}}]}
AS_JSON = {"response_format": {"type": "json_object"}}
SESSION = {"session-id": "s1"}
CALL = tool_call("c1", "delegate", '{"prompt": "Count the files."}')
ANSWERED = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "Two"}]


@pytest.fixture
def record(llm, captured):
    """Sends each request with its scripted reply, and returns each run's task, threads and status."""

    def record(*exchanges, headers=None):
        with Proxy([llm.url]) as proxy:
            for body, answer in exchanges:
                llm.script(answer)
                url = f"{proxy.urls[0]}/v1/chat/completions"
                with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers or {})) as r:
                    r.read()
        otel_traj.uninstrument()
        runs = [(run.task, read_data(run.data)) for run in convert_spans(captured.spans)]
        assert [data.metadata.gaps for _, data in runs] == [[]] * len(runs)
        return [(task, [turn.thread for turn in data.turns], data.metadata.status) for task, data in runs]

    return record


def request(system, text, *later, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}, *later]
    return {"model": "m", "messages": messages, **fields}


FIRST = request("Lead.", "Check it.", **TOOLS), reply(tool_calls=[CALL])
LAST = request("Lead.", "Check it.", *ANSWERED, **TOOLS), reply("Done.")


@pytest.mark.parametrize(
    ("between", "headers"),
    [(request("Help.", "Count the files.", **TOOLS), None), (request("Name it.", "A title for: Check it."), SESSION)],
)
def test_a_call_that_serves_a_waiting_run_is_part_of_it(record, between, headers):
    runs = record(FIRST, (between, reply("Two")), LAST, headers=headers)
    assert runs == [("Check it.", ["main", "sub-1", "main"], "completed")]


@pytest.mark.parametrize(
    ("text", "threads"),
    [
        ("<system-reminder>It has finished.</system-reminder>", [["main", "main", "sub-1", "main"]]),
        ("Thanks.", [["main", "main", "sub-1"], ["main"]]),
    ],
)
def test_a_background_sub_agent_and_its_notification_are_part_of_the_run(record, text, threads):
    later = [*ANSWERED, {"role": "assistant", "content": "Done."}, {"role": "user", "content": text}]
    background = request("Help.", "Count the files.", **TOOLS), reply("Two")
    runs = record(
        FIRST, LAST, background, (request("Lead.", "Check it.", *later, **TOOLS), reply("Ok")), headers=SESSION
    )
    assert [run[1] for run in runs] == threads


def test_two_models_that_get_one_request_and_give_one_response_id_are_two_turns(record):
    routed = request("Route.", "Count the files.", model="small"), reply("{}")
    runs = record(FIRST, routed, (request("Help.", "Count the files.", model="large"), reply("Two")), LAST)
    assert runs == [("Check it.", ["main", "sub-1", "sub-2", "main"], "completed")]


@pytest.mark.parametrize(
    "between", [request("Lead.", "Count the files.", **TOOLS), request("Help.", "Count the cats.", **TOOLS)]
)
def test_the_same_agent_or_another_request_is_a_run_of_its_own(record, between):
    runs = record(FIRST, (between, reply("Two")), LAST)
    assert [threads for _, threads, _ in runs] == [["main", "main"], ["main"]]


@pytest.mark.parametrize(
    ("before", "headers"),
    [(request("Route.", "Check it.", **AS_JSON), None), (request("Name it.", "A title for: Check it."), SESSION)],
)
def test_a_side_call_joins_the_run_that_follows_it(record, before, headers):
    runs = record((before, reply("{}")), FIRST, LAST, headers=headers)
    assert runs == [("Check it.", ["sub-1", "main", "main"], "completed")]


@pytest.mark.parametrize(
    ("text", "fields", "answer", "task"),
    [
        ("A title for: Check it.", {}, "A check", "Check it."),
        ("quota", {"max_tokens": 1}, "A", "Check it."),
        ("Build it. Check it.", {}, "1. Check it.", "Build it. Check it."),
        ("Ship it.", {}, "Test first.", "Ship it."),
    ],
)
def test_in_one_run_a_planner_gives_the_task_and_a_side_call_does_not(llm, captured, text, fields, answer, task):
    with otel_traj.run(), Proxy([llm.url]) as proxy:
        for body, scripted in ((request("Other.", text, **fields), reply(answer)), FIRST, LAST):
            llm.script(scripted)
            urllib.request.urlopen(f"{proxy.urls[0]}/v1/chat/completions", json.dumps(body).encode()).read()
    assert [run.task for run in convert_spans(captured.spans)] == [task]


@pytest.mark.parametrize("before", [request("Chat.", "Check it."), request("Route.", "Check it. Now.", **AS_JSON)])
def test_any_other_earlier_call_is_a_run_of_its_own(record, before):
    runs = record((before, reply("{}")), FIRST, LAST)
    assert [run[1:] for run in runs] == [(["main"], "completed"), (["main", "main"], "completed")]


@pytest.mark.parametrize(
    ("sent", "task"),
    [
        ("<system-reminder>a</system-reminder>\n<session_context>b</session_context>Fix it.", "Fix it."),
        ("Fix it.\n<environment_details>a</environment_details>\n", "Fix it."),
        ("Is <user_context>a</user_context> valid?", None),
        ("<question>Why?</question> Be brief.", None),
        ("<system-reminder>Nothing else.</system-reminder>", None),
        ("<system-reminder> is never closed", None),
    ],
)
def test_the_task_is_what_the_person_typed(record, sent, task):
    assert record((request("Chat.", sent), reply("Done."))) == [(task or sent, ["main"], "completed")]
