"""Stored trajectories while their spans are still arriving, and afterwards."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from otel_traj.background.assembly import Assembler
from otel_traj.document import trajectory_id
from otel_traj.document.scores import RewardRange
from otel_traj.errors import NotFoundError
from otel_traj.store.ingest import rounds, staging
from support.scenes import RUN_COUNT, play_every_kind_of_run
from support.spans import Tracing, assistant, documents, user
from support.waiting import wait_for

STAMP = {"otel_traj.run.id": "run-1"}


@contextmanager
def working(store, **windows):
    store.assembler = assembler = Assembler(store.database, reward_range=RewardRange(), **windows)
    assembler.start()
    try:
        yield
    finally:
        assembler.stop()


def status(store):
    return [document["data"]["metadata"]["status"] for document in store.all()]


def reward_span(tracing, value):
    with tracing.span("reward", STAMP | {"otel_traj.reward": value}):
        pass
    return tracing.spans[-1:]


@pytest.fixture
def run(tracing):
    """Two calls, then the root."""
    with tracing.agent(**STAMP, **{"otel_traj.run.tags": ["nightly"]}):
        tracing.tool_loop(**STAMP)
    return tracing.spans


def test_a_run_is_running_until_its_root_arrives_and_only_then_processed(store, run):
    store.send(run[:2])
    assert (status(store), store.count("processing_queue")) == (["running"], 0)
    store.send(run[2:])
    assert (status(store), store.count("processing_queue")) == (["completed"], 1)


def test_a_run_whose_root_stays_away_turns_incomplete_and_can_still_recover(store, run):
    with working(store, idle_s=0.2):
        store.stage(run[:2])
        wait_for(lambda: status(store) == ["incomplete"])
        store.stage(run[2:])
        wait_for(lambda: status(store) == ["completed"])


def test_repeated_spans_change_nothing(store, run):
    store.send(run)
    before = store.only()
    store.send(run)
    assert store.only() == before


def test_parts_that_turn_out_to_be_one_run_pass_on_their_id_reward_score_and_tags(store, tracing):
    with tracing.agent():
        tracing.tool_loop()
    first, *rest = tracing.spans
    store.send(rest)
    old_id = store.only()["id"]
    store.records.update("default", old_id, reward=0.5, outcome_score=0.75, tags=["seen"])
    store.send([first])
    merged = store.only()
    assert merged["id"] != old_id
    assert store.get(old_id) == merged
    assert (merged["reward"], merged["outcome_score"], merged["tags"]) == (0.5, 0.75, ["seen"])
    assert store.records.reward("default", old_id, 1.0).id == merged["id"]


def test_a_revision_does_not_restore_a_removed_tag(store, run):
    store.send(run[1:])
    store.records.update("default", store.only()["id"], tags=["mine"])
    store.send(run)
    assert (store.only()["tags"], store.only()["data"]["metadata"]["step_count"]) == (["mine"], 2)


def test_spans_no_longer_revise_patched_data(store, run):
    store.send(run[:1])
    store.records.update("default", store.only()["id"], data={"note": "mine"})
    store.send(run)
    assert store.only()["data"] == {"note": "mine"}


def test_a_deleted_run_never_comes_back_not_even_under_another_id(store, tracing):
    with tracing.agent():
        tracing.tool_loop()
    store.send(tracing.spans[1:])
    deleted = store.only()["id"]
    store.records.delete("default", deleted)
    store.send(tracing.spans)
    assert store.all() == []
    for gone in (deleted, tracing.document()["id"]):
        with pytest.raises(NotFoundError):
            store.get(gone)


def test_a_reward_may_come_first_and_a_replay_cannot_undo_its_correction(store, tracing, run):
    in_band = reward_span(tracing, 0.2)
    store.send(in_band)
    store.send(run)
    assert store.only()["reward"] == 0.2
    store.records.reward("default", store.only()["id"], 0.9)
    store.send(run + in_band)
    assert (store.only()["reward"], store.only()["outcome_score"]) == (0.9, 0.9)


def test_a_reward_posted_before_the_run_exists_waits_for_it(store, run):
    assert store.records.reward("default", trajectory_id("run-1"), 0.4) is None
    store.send(run)
    assert store.only()["reward"] == 0.4


def test_after_the_window_spans_are_dropped_but_rewards_still_count(store, tracing, run):
    with working(store, revision_window_s=0.2):
        store.send(run)
        whole = store.only()["data"]
        wait_for(lambda: store.count("staged") == store.count("join_keys") == 0)
        assert store.send(run[:1]) == 1
        tracing.chat([user("a fragment in a new trace")], assistant("ok"), **STAMP)
        store.send(tracing.spans[-1:] + reward_span(tracing, 0.7))
    assert (store.only()["data"], store.only()["reward"]) == (whole, 0.7)


def test_ordinary_traces_soon_leave_nothing(store, tracing):
    for _ in range(20):
        with tracing.span("GET /"), tracing.span("SELECT"):
            pass
    with working(store, idle_s=0.2):
        store.send(tracing.spans)
        wait_for(lambda: store.count("traces") == store.count("staged") == 0)
    assert store.all() == []


def test_equal_traces_in_two_organisations_never_meet(store, run):
    store.send(run)
    store.organization_id = "other"
    store.send(run[:1])
    assert status(store) == ["running"]
    store.organization_id = "default"
    assert status(store) == ["completed"]


def test_a_trace_that_breaks_assembly_is_set_aside_and_tried_after_a_restart(store, tracing, run, monkeypatch):
    real = rounds.assemble
    with monkeypatch.context() as patch:
        patch.setattr(rounds, "assemble", lambda found, busy: 1 / 0 if found[0].run_id else real(found, busy))
        tracing.chat([user("innocent")], assistant("ok"), tokens=(7, 3))
        store.send(tracing.spans)
    assert store.only()["task"] == "innocent"
    with working(store):
        wait_for(lambda: len(store.all()) == 2)


def test_replicas_that_race_store_each_run_once(store, database):
    scenes = [play_every_kind_of_run(Tracing(f"service-{n}")) for n in range(8)]
    replicas = [type(store)(database) for _ in range(3)]
    spans = [span for scene in scenes for span in scene]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: [replicas[n].send([span]) for span in spans[n::3]], range(3)))
    assert store.assembler.drain(60)
    assert len(store.all()) == RUN_COUNT * len(scenes)
    assert {d["id"]: d["data"] for d in store.all()} == {d["id"]: d["data"] for d in documents(spans)}


def test_a_prompt_that_keeps_coming_does_not_chain_its_runs_together(store, tracing):
    for number in range(10):
        tracing.tool_loop(call_id=f"call-{number}")
        tracing.now += 60 * 10**9
    store.send(tracing.spans)
    assert len(store.all()) == 10
    with store.database.autocommit() as connection:
        assert len(staging.keys_around(connection, "default", [f"{tracing.spans[0].context.trace_id:032x}"])) == 2


def test_windows_close_in_a_database_that_publishes_its_tables(store, run):
    with store.database.autocommit() as connection:
        connection.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with working(store, idle_s=0.1, revision_window_s=0.1):
        store.stage(run)
        wait_for(lambda: store.count("staged") == 0)


@pytest.mark.parametrize("on_the_agent", [True, False])
def test_a_reward_that_comes_before_its_own_run_does_not_stay_with_a_sibling(store, tracing, on_the_agent):
    reward = {"otel_traj.reward": 1}
    with tracing.span("batch"):
        with tracing.agent("unrewarded"):
            tracing.tool_loop()
        sibling = tracing.spans
        with tracing.agent("rewarded", **reward if on_the_agent else {}):
            tracing.tool_loop()
            with tracing.span("grade", None if on_the_agent else reward):
                pass
    store.send([*sibling, *(span for span in tracing.spans if "otel_traj.reward" in span.attributes)])
    store.send(tracing.spans)
    assert {d["agent_id"]: d["outcome_score"] for d in store.all()} == {"unrewarded": None, "rewarded": 1}


def test_the_reward_of_an_agent_that_made_no_call_is_not_its_siblings(store, tracing):
    with tracing.span("batch"):
        with tracing.agent("good", **{"otel_traj.reward": 1}):
            tracing.tool_loop()
        with tracing.agent("crashed", **{"otel_traj.reward": 0}):
            pass
    store.send(tracing.spans)
    assert store.only()["reward"] == 1


@pytest.mark.parametrize("reward", [5e-324, -1.7976931348623157e308, 0.1 + 0.2])
def test_odd_values_reach_their_columns_unchanged(store, tracing, reward):
    odd = 'a\0 \\u0000 "{b,c}" \\ \U0001f600'
    labels = {"otel_traj.run.task": odd, "otel_traj.run.tags": [odd, "NULL"], "otel_traj.reward": reward}
    with tracing.agent(**STAMP, **labels):
        tracing.tool_loop(**STAMP)
    store.send(tracing.spans)
    [record] = store.all()
    plain = odd.replace("\0", "\ufffd")
    assert (record["task"], record["tags"], record["reward"]) == (plain, [plain, "NULL"], reward)
