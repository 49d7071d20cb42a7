"""Four times the steps may take four times the function calls and the memory."""

import cProfile
import tracemalloc

import pytest

from otel_traj.assembly import assemble
from support.oversized import LONG_RUNS, long_run


def cost(kind, steps):
    observations = long_run(kind, steps)
    tracemalloc.start()
    try:
        with cProfile.Profile() as profile:
            [run] = assemble(observations).runs
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(run.data.turns) == steps * (2 if kind == "sub_agents" else 1)
    assert sum(len(turn.tool_runs) for turn in run.data.turns) == steps
    return sum(entry.callcount for entry in profile.getstats()), peak_bytes


# Counting is slow, so only the usual kind is taken to the full length here. The benchmark takes them all there.
@pytest.mark.slow
@pytest.mark.parametrize(("kind", "steps"), [(kind, 2000 if kind == "full" else 400) for kind in LONG_RUNS])
def test_a_long_run_costs_in_proportion(kind, steps):
    (few_calls, few_bytes), (calls, size_bytes) = cost(kind, steps // 4), cost(kind, steps)
    assert calls < 4.6 * few_calls
    assert size_bytes < 4.6 * few_bytes


@pytest.mark.parametrize(("due_at", "wait_s"), [("now() + interval '1 hour'", 1 + 200 + 16), ("NULL", 30)])
def test_a_run_that_arrives_in_many_requests_is_not_assembled_for_each(store, due_at, wait_s):
    """A trace is due again only while its run goes on. A late span of an ended run does not wait long.

    The wait is a second, a twentieth of the trace's age, and a second for each 100 kB of its 1.6 MB.
    """
    observations = long_run("short", 2000)
    for start in range(0, 4000, 100):
        store.assembler.stage("default", observations[start : start + 100])
    with store.database.autocommit() as connection:
        connection.execute(f"UPDATE otel_traj.traces SET first_seen_at = now() - interval '4000 s', due_at = {due_at}")
        store.assembler.stage("default", observations[:1])
        [(wait,)] = connection.execute("SELECT due_at - last_seen_at FROM otel_traj.traces")
    assert wait.total_seconds() == pytest.approx(wait_s, abs=1)
    store.assembler.stage("default", observations[4000:])
    assert store.assembler.drain(60)
    assert store.only()["data"]["metadata"]["step_count"] == 2000
