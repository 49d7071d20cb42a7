import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj.background.assembly import Assembler
from otel_traj.document.scores import RewardRange
from otel_traj.store.ingest import rounds, staging
from otel_traj.store.ingest.revisions import Revisions
from otel_traj.store.limits import Limits
from support.oversized import long_run
from support.spans import assistant, documents, otlp, user

REAL_STORE = Revisions.store


class Killed(BaseException):
    """As with a real death, nothing handles it and the transaction is lost."""


def sql(store, statement):
    with store.database.autocommit() as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def errors(store):
    return sql(store, "SELECT error FROM otel_traj.traces WHERE error IS NOT NULL")


@pytest.fixture
def one_bad(tracing):
    for task in ("good", "bad", "fine"):
        tracing.chat([user(task)], assistant("ok"))
    return tracing.spans


def fail_on_bad(monkeypatch, error):
    def store(self, runs, *others):
        if any(run.task == "bad" for run in runs):
            raise error
        REAL_STORE(self, runs, *others)

    monkeypatch.setattr(Revisions, "store", store)


def test_a_full_trace_is_a_partial_success_that_still_takes_its_root(serve, tracing):
    served = serve(trace_spans=3)
    with tracing.agent():
        for number in range(5):
            tracing.chat([user(f"question {number}")], assistant("ok"))
    receipts = [ExportTraceServiceResponse.FromString(served.export(otlp([span]))) for span in tracing.spans]
    assert [receipt.partial_success.rejected_spans for receipt in receipts] == [0, 0, 0, 1, 1, 0]
    assert "--max-trace-spans" in receipts[3].partial_success.error_message
    assert served.service.drain()
    [record] = served.api.get("/v1/trajectories/").json()
    assert (record["data"]["metadata"]["status"], record["data"]["metadata"]["step_count"]) == ("completed", 3)
    assert "dropped_spans" in record["data"]["metadata"]["gaps"]
    for allow_inexact in (False, True):
        lines = served.api.get("/v1/trajectories/export", params={"to": "chat", "allow_inexact": allow_inexact}).text
        assert ("question 0" in lines) == allow_inexact
    assert served.service.backend.arrivals.of("default").signals["traces"].over_limit.count == 2


@pytest.mark.parametrize("limits", [Limits(trace_spans=4), Limits(trace_bytes=4000)])
def test_repeats_do_not_use_up_a_trace(store, tracing, limits):
    store.assembler = Assembler(store.database, reward_range=RewardRange(), limits=limits)
    with tracing.agent():
        tracing.tool_loop()
    for spans in [tracing.spans[:1] * 5] + [tracing.spans[:1]] * 20 + [tracing.spans]:
        store.stage(spans)
    assert store.assembler.drain(60)
    assert store.only()["data"] == tracing.document()["data"]
    assert store.count("staged") < 12


def test_a_trace_is_bounded_in_bytes(store):
    assembler, dropped = Assembler(store.database, reward_range=RewardRange(), limits=Limits(trace_bytes=5000)), []
    for observation in long_run("short", 40):
        assembler.stage("default", [observation], lambda count, _: dropped.append(count))
    assert sum(dropped) > 40
    assert sql(store, "SELECT byte_count < 10000 FROM otel_traj.traces") == [(True,)]


@pytest.mark.parametrize("error", [RecursionError, MemoryError])
def test_a_fault_in_storing_sets_one_trace_aside_until_it_expires(store, one_bad, monkeypatch, error):
    fail_on_bad(monkeypatch, error)
    store.send(one_bad)
    assert (len(store.all()), errors(store)) == (2, [(error.__name__,)])
    for age, left in [("1 day", 1), ("8 days", 0)]:
        sql(store, f"UPDATE otel_traj.traces SET expires_at = now() - interval '{age}' WHERE expires_at IS NOT NULL")
        with store.database.transaction() as connection:
            staging.expire(connection, 10)
        assert store.count("staged") == len(errors(store)) == left


def test_a_trace_that_kills_the_process_is_found_and_stays_aside(store, one_bad, monkeypatch):
    fail_on_bad(monkeypatch, Killed)
    store.stage(one_bad)
    for _ in range(rounds.MAX_ATTEMPTS):
        with pytest.raises(Killed):
            Assembler(store.database, reward_range=RewardRange()).drain(60)
    store.send([])
    store.send(one_bad)
    assert (len(store.all()), errors(store)) == (2, [("AssemblyNeverEnded",)])

    # Each silence earns it one attempt, and no more.
    assert sql(store, "SELECT due_at > now() + '4 min' FROM otel_traj.traces WHERE error IS NOT NULL") == [(True,)]
    with pytest.raises(Killed):
        let_silence_pass(store)
    store.send([])
    assert (len(store.all()), errors(store)) == (2, [("AssemblyNeverEnded",)])
    monkeypatch.setattr(Revisions, "store", REAL_STORE)
    let_silence_pass(store)
    assert (len(store.all()), errors(store)) == (3, [])


def let_silence_pass(store):
    sql(store, "UPDATE otel_traj.traces SET due_at = now() WHERE error IS NOT NULL")
    store.assembler._assemble()
    store.send([])


def test_workers_that_choose_at_the_same_moment_set_nothing_aside(store, one_bad):
    store.stage(one_bad)
    with store.database.transaction() as connection:
        # One transaction, so that no time passes.
        chosen = [rounds.choose(connection) for _ in range(2 * rounds.MAX_ATTEMPTS)]
    assert [len(traces) for traces in chosen if traces] == [3]
    store.send([])
    assert (len(store.all()), errors(store)) == (3, [])


def test_a_run_says_that_a_span_was_too_deep_to_keep(store):
    observations, dropped = long_run("short", 2), []
    for _ in range(300):
        observations[0].settings = {"deep": observations[0].settings}
    store.assembler.stage("default", observations, lambda count, _: dropped.append(count))
    assert store.assembler.drain(60)
    assert dropped == [1]
    assert "unreadable_span" in store.only()["data"]["metadata"]["gaps"]


def test_outages_set_nothing_aside(store, one_bad, monkeypatch):
    store.stage(one_bad)
    with monkeypatch.context() as patch:
        patch.setattr(rounds._Round, "_store", lambda self, groups: self.connection.execute("SELECT no_such()"))
        for _ in range(2 * rounds.MAX_ATTEMPTS):
            with pytest.raises(Exception, match="no_such"):
                store.assembler.drain(60)
    store.send([])
    assert (len(store.all()), errors(store)) == (3, [])


def test_runs_with_one_prompt_and_call_id_do_not_chain_for_ever(store, tracing, monkeypatch):
    monkeypatch.setattr(rounds, "LARGE_GROUP_TRACES", 6)
    for _ in range(20):
        tracing.tool_loop()
        store.send(tracing.spans[-2:])
        sql(store, "UPDATE otel_traj.traces SET last_seen_at = last_seen_at - interval '3 minutes'")
    with store.database.autocommit() as connection:
        for span in tracing.spans:
            assert 2 <= len(staging.keys_around(connection, "default", [f"{span.context.trace_id:032x}"])) <= 8
    store.send(tracing.spans[3:4])
    assert {d["id"]: d["data"] for d in store.all()} == {d["id"]: d["data"] for d in documents(tracing.spans)}
