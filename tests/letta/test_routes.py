"""One Letta run, seen by the server's spans, by backfill and by its caller."""

import itertools
import random

import pytest
from msgspec.structs import replace

import otel_traj
from otel_traj import pipeline
from otel_traj.assembly import by_trace, connected, join_keys
from otel_traj.background.assembly import Assembler
from otel_traj.dialects import names
from otel_traj.document import trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.otlp import Batch
from otel_traj.store.ingest import staging
from support.letta_routes import ROUTES, documents, runs_apart, send
from support.letta_truth import SCENARIOS, assert_matches, exchanges, truth_of

# The caller saw less than happened, so only a better route can tell it all.
CALLER_SAW_PART = {"cancelled", "compaction", "llm_500", "llm_500_client_retries", "sleeptime", "stream_abandoned"}


def data_by_id(found):
    return {document["id"]: document["data"] for document in found}


def close_every_window(store):
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET due_at = NULL, expires_at = now() - interval '1 second'")
        staging.expire(connection, 1000)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_combination_of_routes_is_the_same_runs(routes, scenario):
    dice = random.Random(5)
    seen = {route: getattr(routes, route)(scenario) for route in ROUTES}
    # A call that failed before it learnt a run's id cannot be joined to that run.
    seen["client"] = [span for span in seen["client"] if names.HOSTED_RUN_ID in span.attributes]
    for chosen in (chosen for size in (1, 2, 3) for chosen in itertools.combinations(ROUTES, size)):
        spans = [span for route in chosen for span in seen[route]]
        found = documents(spans)
        assert documents(dice.sample(spans * 2, len(spans) * 2)) == found, chosen
        if chosen != ("client",) or scenario not in CALLER_SAW_PART:
            assert_matches(found, scenario)
        turns = [turn for document in found for turn in document["data"]["turns"]]
        assert not any(turn["history_rewritten"] for turn in turns), chosen
        assert {turn["fidelity"] == "reconstructed" for turn in turns} <= {"native" not in chosen}


def test_the_store_ends_with_the_same_documents_in_any_order(routes, store):
    dice = random.Random(5)
    scenarios = ["approval", "cancelled", "client_tool", "compaction", "llm_500_stream", "sleeptime", "v2_tool_call"]
    spans = [span for scenario in scenarios for route in ROUTES for span in getattr(routes, route)(scenario)]
    arrivals = dice.sample(spans, len(spans)) + dice.sample(spans, len(spans) // 5)
    for start in range(0, len(arrivals), 60):
        send(store, arrivals[start : start + 60])

    assert data_by_id(store.all()) == data_by_id(documents(spans))


@pytest.mark.parametrize("scenario", ["approval", "client_tool"])
def test_a_pause_and_its_continuation_join_across_routes(routes, scenario):
    seen = [runs_apart(getattr(routes, route)(scenario)) for route in ROUTES]
    for (paused, _), (_, continued) in itertools.product(seen, seen):
        assert_matches(documents(continued, paused), scenario)


def test_a_step_that_the_server_lost_is_filled_in(routes):
    spans = routes.native("max_steps")
    second = sorted((span for span in spans if span.name == "agent_step"), key=lambda span: span.start_ns)[1:]
    kept = [span for span in spans if not second[0].start_ns - 10**6 <= span.start_ns < second[1].start_ns - 10**6]
    [document] = documents(kept, routes.client("max_steps"))

    assert_matches([document], "max_steps")
    assert [turn["fidelity"] for turn in document["data"]["turns"]] == ["exact", "reconstructed", "altered"]


def test_a_step_whose_id_the_caller_never_learnt_is_not_a_second_one(routes):
    spans = routes.client("tool_call")
    first = min((span for span in spans if span.name.startswith("chat")), key=lambda span: span.start_ns)
    root = next(span for span in spans if span.name.startswith("invoke_agent"))
    for span in (first, root):
        unknown = (names.HOSTED_STEP_ID, names.OUTPUT_MESSAGES, names.STOP_REASON)
        span.attributes = {k: v for k, v in span.attributes.items() if k not in unknown} | {names.CANCELLED: True}

    assert documents([first, root])[0]["data"]["metadata"]["status"] == "cancelled"
    assert_matches(documents([first, root], routes.backfill("tool_call")), "tool_call")


def test_agents_whose_tool_call_ids_repeat_stay_apart(routes):
    def renamed(value):
        for old in ("agent-", "run-", "step-"):
            value = value.replace(old, f"{old}other-")
        return value

    ours = routes.native("approval")
    theirs = [
        replace(
            span,
            trace_id=span.trace_id[::-1],
            start_ns=span.start_ns + 1,
            attributes={k: renamed(v) if isinstance(v, str) else v for k, v in span.attributes.items()},
        )
        for span in ours
    ]
    found = data_by_id(documents(ours, theirs))

    assert found == data_by_id(documents(ours) + documents(theirs))
    assert len(found) == 2
    traces = by_trace(pipeline.observe(Batch(spans=ours + theirs)))
    assert len(connected({trace_id: join_keys(items) for trace_id, items in traces.items()})) == 2


def test_a_continuation_that_failed_at_once_still_ends_its_exchange(routes, store):
    paused, continued = runs_apart(routes.native("approval"))
    start, end = (next(s for s in continued if s.name.endswith(name)) for name in ("V3.step", "update_run_by_id_async"))
    end.attributes["parameter.update"] = "RunUpdate(status=<RunStatus.failed: 'failed'>, stop_reason=None)"
    for spans in (paused, [start], [end]):
        send(store, spans)

    assert store.only()["data"]["metadata"]["status"] == "failed"


def test_an_unanswered_pause_runs_then_is_incomplete_then_goes_on(routes, store):
    paused, continued = runs_apart(routes.native("approval"))
    send(store, paused)
    assert store.only()["data"]["metadata"]["status"] == "running"

    store.assembler = Assembler(store.database, reward_range=RewardRange(), idle_s=0)
    send(store, paused)
    metadata = store.only()["data"]["metadata"]
    assert (metadata["status"], metadata["stop_reason"]) == ("incomplete", "requires_approval")

    send(store, continued)
    assert_matches(store.all(), "approval")


def test_a_continuation_that_came_first_keeps_resolving(routes, store):
    paused, continued = runs_apart(routes.backfill("approval"))
    send(store, continued)
    early = store.only()
    result = early["data"]["turns"][0]["messages"][0]
    assert (result["role"], result["context"]) == ("tool", True)

    send(store, paused)
    assert store.only()["id"] != early["id"]
    assert store.get(early["id"]) == store.only()


@pytest.mark.parametrize("order", list(itertools.permutations(ROUTES)), ids="-".join)
def test_a_call_inside_run_is_a_sub_agent_of_it(routes, store, order):
    run = otel_traj.run(agent_id="boss", task="Tidy up")
    for route in order:
        send(store, routes.client("approval", run) if route == "client" else getattr(routes, route)("approval"))

    document, [exchange] = store.only(), exchanges("approval")
    assert (document["agent_id"], document["task"]) == ("boss", "Tidy up")
    assert document["data"]["metadata"]["status"] == "completed"
    turns = [(turn["step_id"], turn["thread"], turn["fidelity"]) for turn in document["data"]["turns"]]
    assert turns == list(zip(exchange["steps"], ["sub-1"] * 2, ["exact", "altered"], strict=True))
    for stored in truth_of("approval")["as_stored_by_server"]:
        assert store.get(trajectory_id(stored["run_id"])) == document


@pytest.mark.parametrize("inside_run", [False, True])
def test_after_the_window_another_route_adds_nothing(routes, store, inside_run):
    send(store, routes.client("approval", otel_traj.run(agent_id="boss") if inside_run else None))
    before = store.only()
    close_every_window(store)

    for spans in (*reversed(runs_apart(routes.backfill("approval"))), routes.native("approval")):
        send(store, spans)
        assert store.only() == before


def test_an_answer_after_the_window_is_kept_as_a_run_of_its_own(routes, store):
    paused, continued = runs_apart(routes.native("approval"))
    send(store, paused)
    close_every_window(store)
    send(store, continued)
    send(store, routes.backfill("approval"))

    stored = truth_of("approval")["as_stored_by_server"]
    steps = {d["data"]["run_id"]: [turn["step_id"] for turn in d["data"]["turns"]] for d in store.all()}
    assert steps == {run["run_id"]: run["step_ids"] for run in stored}


def test_a_deleted_run_does_not_come_back_by_another_route(routes, store):
    send(store, routes.native("approval"))
    store.records.delete(store.organization_id, store.only()["id"])
    send(store, routes.backfill("approval"))

    assert store.all() == []
