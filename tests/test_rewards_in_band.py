"""Evaluation events, through `convert` and through the store."""

import pytest

from otel_traj import pipeline
from otel_traj.background.assembly import Assembler
from otel_traj.document.scores import RewardRange
from otel_traj.otlp import read_protobuf_logs, read_protobuf_traces
from support.logs import event, otlp_logs
from support.spans import SECOND, assistant, otlp, user
from support.waiting import wait_for

EVENT = "gen_ai.evaluation.result"


def score(value, name="correctness", **more):
    return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value, **more}


@pytest.fixture
def calls(tracing):
    """The calls of two runs in one trace."""
    found = []
    with tracing.span():
        for name in ("judged", "other"):
            with tracing.agent(name):
                found.append(tracing.chat([user(name)], assistant("ok")))
    return found


def converted(tracing, *records):
    batches = [read_protobuf_traces(otlp(tracing.spans)), read_protobuf_logs(otlp_logs(*records))]
    return {t.agent_id: (t.reward, t.data["metadata"]["metrics"]) for t in pipeline.convert(batches)}


def send_logs(store, *records):
    store.assembler.stage("default", pipeline.observe(read_protobuf_logs(otlp_logs(*records))))
    assert store.assembler.drain(60)


def stored(store):
    return {d["agent_id"]: (d["reward"], d["data"]["metadata"]["metrics"]) for d in store.all()}


def test_an_event_on_a_span_rewards_that_spans_run(tracing):
    with tracing.agent() as agent:
        tracing.tool_loop()
        agent.add_event(EVENT, {"gen_ai.evaluation.name": "check", "gen_ai.evaluation.score.label": "pass"})
    assert converted(tracing) == {"support": (1.0, {"check": 1.0})}


def test_a_later_log_record_rewards_its_run_and_the_latest_holds(tracing, calls, store):
    first, second = (event(EVENT, calls[0], tracing.now + n * SECOND, score(n / 10)) for n in (1, 2))
    store.send(tracing.spans)
    for record in (second, first, second):
        send_logs(store, record)
    assert (
        stored(store)
        == converted(tracing, first, second)
        == {"judged": (0.2, {"correctness": 0.2}), "other": (None, {})}
    )


def test_a_setting_names_the_evaluation_that_is_the_reward(tracing, calls, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_REWARD_EVALUATION", "correctness")
    records = [
        event(EVENT, calls[0], tracing.now, score(0.9)),
        event(EVENT, calls[0], tracing.now + 1, score(0, "toxicity")),
    ]
    assert converted(tracing, *records)["judged"] == (0.9, {"correctness": 0.9, "toxicity": 0.0})


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("by_response", [False, True])
def test_of_several_evaluators_none_is_the_reward(tracing, calls, store, backwards, by_response):
    named = {"gen_ai.response.id": "response-1"} if by_response else {}
    records = [
        event(EVENT, calls[0], tracing.now, score(0.9)),
        event(EVENT, None if by_response else calls[0], tracing.now + 1, score(0.1, "toxicity", **named)),
    ][:: -1 if backwards else 1]
    store.send(tracing.spans)
    send_logs(store, records[0])
    assert stored(store)["judged"][0] == (0.1 if backwards else 0.9)
    for record in (records[1], *records):
        send_logs(store, record)
        assert stored(store) == converted(tracing, *records)
        assert stored(store)["judged"][0] is None


def test_a_later_evaluation_does_not_replace_a_reward(tracing, store):
    with tracing.agent(**{"otel_traj.reward": 1.0}) as agent:
        tracing.tool_loop()
    record = event(EVENT, agent, tracing.now + SECOND, score(0.0, "toxicity"))
    store.send(tracing.spans)
    send_logs(store, record)
    assert stored(store) == converted(tracing, record) == {"support": (1.0, {"toxicity": 0.0})}


@pytest.mark.parametrize("in_a_span", [False, True])
@pytest.mark.parametrize("comes_first", [False, True])
def test_an_evaluator_elsewhere_names_the_run_by_its_response(tracing, calls, store, in_a_span, comes_first):
    runs = tracing.spans
    with tracing.agent("evaluator") as evaluator:
        tracing.chat([user("Was it right?")], assistant("Half."))
    record = event(
        EVENT, evaluator if in_a_span else None, tracing.now, score(0.5, **{"gen_ai.response.id": "response-1"})
    )
    expected = {"judged": (0.5, {"correctness": 0.5}), "other": (None, {}), "evaluator": (None, {})}
    assert converted(tracing, record) == expected
    store.assembler.start()
    try:
        store.send(tracing.spans[len(runs) :] if comes_first else tracing.spans)
        send_logs(store, record)
        store.send(runs)
        wait_for(lambda: stored(store) == expected)
    finally:
        store.assembler.stop()


def test_an_evaluation_counts_after_the_revision_window(tracing, calls, store):
    store.assembler = Assembler(store.database, reward_range=RewardRange(), revision_window_s=0.2)
    store.assembler.start()
    try:
        store.send(tracing.spans)
        wait_for(lambda: store.count("staged") == 0)
        by_response = score(0.3, **{"gen_ai.response.id": "response-2"})
        send_logs(store, event(EVENT, calls[0], tracing.now, score(0.8)), event(EVENT, None, tracing.now, by_response))
        assert {name: reward for name, (reward, _) in stored(store).items()} == {"judged": 0.8, "other": 0.3}
        send_logs(store, event(EVENT, calls[0], tracing.now + 1, score(0.0, "toxicity")))
    finally:
        store.assembler.stop()
    assert {name: reward for name, (reward, _) in stored(store).items()} == {"judged": None, "other": 0.3}
