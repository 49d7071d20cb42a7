import threading
from collections import Counter
from datetime import timedelta

import pytest

from otel_traj.background.reembedding import Reembedding
from otel_traj.errors import UnavailableError
from otel_traj.store import queue
from otel_traj.store.search.reembedding import ModelBacklog
from otel_traj.store.search.vectors import Embedded
from support.embeddings import scattered
from support.stored_runs import EVERYTHING, ORG, found, records, rows, run_data, searcher, store
from support.waiting import wait_for

RUNS = 40


class Model:
    def __init__(self, name, width=8, before=lambda texts: None):
        self.name, self._width, self._before = name, width, before
        self.seen = []

    def load(self):
        pass

    def embed(self, texts):
        if threading.current_thread().name == "otel-traj-re-embedding":
            self._before(texts)
        self.seen += texts
        return [scattered(text, self._width) for text in texts]


@pytest.fixture
def started(make_processor, monkeypatch):
    monkeypatch.setattr(Reembedding, "poll_s", 0.05)

    def start(model, **options):
        processor = make_processor(model)
        processor.start(**options)
        return processor

    return start


@pytest.fixture
def runs(database, started):
    """Runs that the model "old" has embedded."""
    ids = [store(database, f"Cancel flight FL{n:03}") for n in range(RUNS)]
    old = started(Model("old"))
    assert old.drain(60)
    old.stop()
    return ids


def vectors(database):
    return dict(rows(database, "SELECT model, count(*) FROM otel_traj.embeddings GROUP BY model"))


def an_hour_passes(database, model):
    rows(database, f"UPDATE otel_traj.embedding_models SET used_at = used_at - interval '61m' WHERE model = '{model}'")


def test_workers_share_the_work_and_rewrite_no_run(database, runs, started):
    versions = "SELECT key, xmin::text FROM otel_traj.trajectories ORDER BY key"
    before = rows(database, versions)
    model = Model("new", 1536)
    workers = [started(model) for _ in range(3)]
    assert all(worker.drain(60) for worker in workers)
    assert vectors(database) == {"old": RUNS, "new": RUNS}
    assert Counter(Counter(model.seen).values()) == {1: 2 * RUNS}
    assert rows(database, versions) == before
    result = searcher(workers[0]).search("anything", EVERYTHING, limit=RUNS)
    assert (len(result.results), result.notice) == (RUNS, None)


def test_search_goes_on_meanwhile_and_old_vectors_outlast_the_work(database, runs, started):
    go_on = threading.Event()
    an_hour_passes(database, "old")
    processor = started(Model("new", 16, lambda _: go_on.wait(60)))
    wait_for(lambda: rows(database, "SELECT 1 FROM otel_traj.reembedding_queue"))
    result = searcher(processor).search("FL007", EVERYTHING, limit=1)
    assert (result.results[0].trajectory.id, "yet to be embedded" in result.notice) == (runs[7], True)
    assert len(found(processor, "flights", limit=RUNS)) == RUNS
    assert vectors(database) == {"old": RUNS}
    go_on.set()
    wait_for(lambda: rows(database, "SELECT model FROM otel_traj.embedding_models") == [("new",)])
    assert vectors(database) == {"new": RUNS}
    indexes = rows(database, "SELECT indexdef FROM pg_indexes WHERE indexdef LIKE '%hnsw%'")
    assert ["'new'" in index for (index,) in indexes] == [True]


def test_replicas_with_different_models_both_get_every_run(database, runs, started):
    an_hour_passes(database, "old")
    first = started(Model("old"))
    wait_for(
        lambda: len(rows(database, "SELECT 1 FROM otel_traj.embedding_models WHERE used_at > now() - '1m'::interval"))
    )
    second = started(Model("new"))
    for n in range(20):
        store(database, f"Book table {n}")
    records(database).update(ORG, runs[0], data=run_data("Changed"))
    records(database).delete(ORG, runs[1])
    assert all(processor.drain(60) for processor in (first, second, first))
    assert not ModelBacklog(database, "new").retire_others()
    assert vectors(database) == {"old": RUNS + 19, "new": RUNS + 19}


def test_a_dead_workers_runs_are_taken_over_and_an_outage_loses_none(database, runs, started, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(queue, "LEASE", timedelta(seconds=0.5))
        ModelBacklog(database, "new").renew()
        assert len(ModelBacklog(database, "new").queue.claim(5)) == 5
    outages = [UnavailableError("Down.")] * 3

    def flaky(_):
        if outages:
            raise outages.pop()

    assert started(Model("new", before=flaky)).drain(60)
    assert vectors(database)["new"] == RUNS


def test_one_refused_run_holds_up_no_other(database, runs, started, caplog):
    def picky(texts):
        if "Cancel flight FL007" in texts:
            raise ValueError("Not that one.")

    processor = started(Model("new", before=picky))
    assert processor.drain(60)
    assert (vectors(database)["new"], found(processor, "FL007")[0]) == (RUNS - 1, runs[7])
    assert caplog.text.count("could not be re-embedded") == 1


def test_vectors_of_a_run_that_changed_meanwhile_are_discarded(database, runs, make_processor):
    backlog = ModelBacklog(database, "new")
    backlog.renew()
    [leased] = backlog.read(backlog.queue.claim())
    records(database).update(ORG, runs[-1], data=run_data("Changed"))
    make_processor(Model("old")).process(ORG, runs[-1])
    backlog.save(leased, Embedded("new", None, [1.0]))
    assert "new" not in vectors(database)
    assert backlog.read(backlog.queue.claim())[0].task == "Changed"
