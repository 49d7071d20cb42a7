"""Recorded runs, bent into what other agents, models and users would have made of them."""

import json

import pytest
from msgspec.structs import replace

from otel_traj.dialects import names
from otel_traj.dialects.letta import conventions
from otel_traj.document import Message, Text
from otel_traj.otlp import Batch
from support.letta_native import named
from support.letta_routes import ROUTES, documents, edited_spans, runs_apart, send
from support.letta_truth import assert_matches, truth_of


def call_ids(scenario):
    return [call["id"] for request in truth_of(scenario)["model_requests"] for call in request["tool_calls"]]


def results(document):
    return [
        [(m["content"][0]["text"], m["is_error"]) for m in turn["messages"] if m["role"] == "tool"]
        for turn in document["data"]["turns"]
    ]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("scenario", ["max_steps", "v2_tool_call"])
def test_a_model_that_gives_every_call_the_same_id_loses_no_result(routes, route, scenario):
    [expected] = documents(getattr(routes, route)(scenario))
    routes.edits = dict.fromkeys(call_ids(scenario), "call_0")
    [document] = documents(getattr(routes, route)(scenario))

    assert results(document) == results(expected)
    for name in ("gaps", "tools_used", "message_count"):
        assert document["data"]["metadata"][name] == expected["data"]["metadata"][name]


@pytest.mark.parametrize("route", ROUTES)
def test_a_denied_approval_is_a_failed_tool_in_one_trajectory(routes, route):
    denial = "Error: request to call tool denied."
    routes.edits = {
        "deleted old.txt": denial,
        "approve=True": "approve=False",
        '"status": "OK"': '"status": "Failed"',
        "status='success'": "status='error'",
    }
    if route != "native":
        routes.edits["success"] = "error"
    spans = [span for span in getattr(routes, route)("approval") if not span.name.endswith("._execute_tool")]
    [document] = documents(spans)

    assert results(document) == [[(denial, True)], []]
    assert document["data"]["metadata"]["status"] == "completed"
    assert document["data"]["metadata"]["gaps"] == ([] if route == "native" else ["no_earlier_history"])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("same_call_id", [False, True])
def test_two_pauses_in_a_row_are_one_trajectory(routes, store, route, same_call_id):
    first, second = truth_of("approval")["as_stored_by_server"]
    [call_id], [asking], [answering] = call_ids("approval"), first["step_ids"], second["step_ids"]
    paused, continued = runs_apart(getattr(routes, route)("approval"))
    again = {asking: "step-again", call_id: call_id if same_call_id else "call_again"}
    asks_again = moved(paused, again | {first["run_id"]: second["run_id"]}, continued[0].trace_id, 100)
    last = moved(continued, again | {second["run_id"]: "run-last"}, "f" * 32, 200)
    if route == "native":
        step_start = min(span.start_ns for span in continued if span.attributes.get("parameter.step_id") == answering)
        middle = [span for span in continued if span.start_ns < step_start]
        middle += [span for span in asks_again if not span.name.endswith("V3.step")]
    else:
        middle = [span for span in continued if span.name.startswith("execute_tool")] + asks_again
        next(s for s in middle if s.name.startswith("invoke")).attributes[names.HOSTED_RESUMES] = [call_id]
    for spans in (last, paused, middle):
        send(store, spans)

    document = store.only()
    assert [turn["step_id"] for turn in document["data"]["turns"]] == [asking, "step-again", answering]
    assert results(document) == [[("deleted old.txt", False)]] * 2 + [[]]
    assert document["data"]["metadata"]["attributes"] == {"continued_in_runs": [second["run_id"], "run-last"]}
    assert document["data"]["metadata"]["status"] == "completed"


@pytest.mark.parametrize("scenario", ["approval", "client_tool"])
def test_a_continuation_whose_input_was_cut_still_joins_its_pause(routes, store, scenario):
    paused, continued = runs_apart(routes.native(scenario))
    [start] = named(Batch(spans=continued), "V3.step")
    start.attributes["parameter.input_messages"] = start.attributes["parameter.input_messages"][:60]
    send(store, paused)
    send(store, continued)

    assert_matches(store.all(), scenario)


def moved(spans, edits, trace_id, later_s):
    copies = [
        replace(
            span,
            trace_id=trace_id,
            span_id=span.span_id[::-1],
            parent_id=span.parent_id and span.parent_id[::-1],
            start_ns=span.start_ns + later_s * 10**9,
            end_ns=span.end_ns + later_s * 10**9,
        )
        for span in spans
    ]
    return edited_spans(copies, edits)


@pytest.mark.parametrize(
    ("scenario", "fidelities"),
    [
        ("compaction", ["exact"] * 4),
        ("tool_call", ["exact", "altered"]),
        ("stream_tokens", ["exact", "altered"]),
        ("v2_tool_call", ["altered", "altered"]),
        ("sleeptime", ["altered", "altered"]),
    ],
)
def test_a_turn_is_exact_only_if_it_holds_what_the_model_saw_and_wrote(routes, scenario, fidelities):
    found = documents(routes.native(scenario))

    assert [turn["fidelity"] for document in found for turn in document["data"]["turns"]] == fidelities


@pytest.mark.parametrize("streamed", [False, True])
def test_an_answer_through_send_message_is_altered_under_a_plain_prompt(routes, streamed):
    spans = [s for s in routes.native("v2_tool_call") if not (streamed and "convert_response" in s.name)]
    heartbeat = json.dumps({"type": "heartbeat", "time": "now"})
    prompt = {"messages": [{"role": "user", "content": "Weather?"}, {"role": "user", "content": heartbeat}]}
    for span in named(Batch(spans=spans), "Client.request_async"):
        span.attributes["parameter.request_data"] = repr(prompt)
    first, second = documents(spans)[0]["data"]["turns"]

    # Of a streamed reply there is only the server's copy, from which it has taken the inner thoughts.
    assert (first["fidelity"], second["fidelity"]) == ("altered" if streamed else "exact", "altered")


def test_a_streamed_answer_has_a_stop_reason(routes):
    [document] = documents(routes.native("stream_tokens"))

    assert [turn["stop_reason"] for turn in document["data"]["turns"]] == ["tool_calls", "end_turn"]


def test_reminders_that_never_close_are_the_users_text():
    # A search from each opening to the end would take hours.
    unclosed = "<system-reminder>" * 120_000
    message = Message("user", [Text(f"<system-reminder>a</system-reminder>{unclosed}")])

    assert [(m.role, m.text) for m in conventions.user_messages(message)][1:] == [("user", unclosed)]
