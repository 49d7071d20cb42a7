import pytest

from otel_traj.background import summarizing
from otel_traj.errors import NotFoundError
from otel_traj.store.queue import Queue
from support.outage import outage
from support.stored_runs import ORG, found, records, rows, run_data, store
from support.waiting import wait_for


class Watched:
    """The real model, with a hook on each text."""

    def __init__(self, embedder, on_text):
        self.name, self._embedder, self._on_text = embedder.name, embedder, on_text

    def load(self):
        pass

    def embed(self, texts):
        self._on_text(texts[-1])
        return self._embedder.embed(texts)


def work_off(processor):
    processor.start()
    assert processor.drain(60)


def test_a_run_gets_summary_and_vectors_which_go_with_it(database, make_processor, embedder):
    run = store(database, "Cancel my flight")
    work_off(make_processor())
    record = records(database).get(ORG, run)
    assert (record.processing.state, record.processing.error) == ("done", None)
    assert record.searchable_summary == "Request: Cancel my flight. Answer: Done."
    [(model, task, summary)] = rows(database, "SELECT model, task::text, summary::text FROM otel_traj.embeddings")
    assert (model, len(task.split(",")), len(summary.split(","))) == ("Xenova/all-MiniLM-L6-v2", 384, 384)
    records(database).delete(ORG, run)
    assert rows(database, "SELECT 1 FROM otel_traj.embeddings UNION SELECT 1 FROM otel_traj.search_words") == []


def test_process_works_at_once_and_follows_a_superseded_id(database, make_processor, embedder):
    run = store(database, "Cancel my flight")
    rows(database, f"INSERT INTO otel_traj.ledger (organization_id, id, successor_id) VALUES ('{ORG}', 'old', '{run}')")
    processor = make_processor(embedder)
    processor.process(ORG, "old")
    assert records(database).get(ORG, run).processing.state == "done"
    assert not rows(database, "SELECT FROM otel_traj.processing_queue")
    for organization, unknown in [(ORG, "nothing\0"), ("other", run)]:
        with pytest.raises(NotFoundError):
            processor.process(organization, unknown)


def test_a_running_run_is_left_alone(database, make_processor, embedder):
    run = store(database, "Cancel my flight")
    records(database).update(ORG, run, data=run_data("Cancel my flight", status="running"))
    processor = make_processor(embedder)
    processor.process(ORG, run)
    work_off(processor)
    assert records(database).get(ORG, run).searchable_summary is None
    assert found(processor, "flight") == []


def test_the_newest_go_first_and_the_oldest_are_not_starved(database, make_processor, embedder):
    for n in range(30):
        store(database, f"task {n}")
    seen = []
    work_off(make_processor(Watched(embedder, seen.append)))
    assert seen[0] == "task 29"
    assert "task 0" in seen[:8]


def test_workers_share_the_queue_without_repeats(database, make_processor, embedder):
    tasks = [f"task {n}" for n in range(40)]
    for task in tasks:
        store(database, task)
    seen = []
    make_processor(Watched(embedder, seen.append)).start()
    work_off(make_processor(Watched(embedder, seen.append)))
    assert sorted(seen) == sorted(tasks)


def test_a_dead_workers_job_is_taken_when_its_lease_ends(database, make_processor, embedder):
    run = store(database, "Cancel my flight")
    queue = Queue(database, "processing_queue")
    assert len(queue.claim()) == 1
    assert queue.claim(parked=True) == []
    rows(database, "UPDATE otel_traj.processing_queue SET due_at = due_at - interval '1 minute'")
    work_off(make_processor(embedder))
    assert records(database).get(ORG, run).processing.state == "done"


def test_a_run_that_keeps_killing_its_worker_is_given_up(database, make_processor, embedder):
    run = store(database, "Cancel my flight")
    rows(database, f"UPDATE otel_traj.processing_queue SET attempts = {summarizing.MAX_STARTS}")
    work_off(make_processor(embedder))
    assert "never ended" in records(database).get(ORG, run).processing.error


def test_a_result_for_older_data_is_discarded(database, make_processor, embedder):
    run = store(database, "first")
    summaries = []

    def on_text(text):
        if text == "first":  # This would block if the worker held a lock across the model call.
            records(database).update(ORG, run, data=run_data("second"))
        else:
            summaries.append(records(database).get(ORG, run).searchable_summary)

    work_off(make_processor(Watched(embedder, on_text)))
    assert summaries == [None]
    assert records(database).get(ORG, run).searchable_summary == "Request: second. Answer: Done."


def test_a_failing_run_is_marked_and_the_queue_moves_on(database, make_processor, embedder, monkeypatch):
    monkeypatch.setattr(summarizing, "RETRY_DELAYS_S", (0, 0))
    good, bad = store(database, "good"), store(database, "poison")
    tries = []

    def on_text(text):
        if text == "poison":
            tries.append(text)
            raise ValueError("cannot\0 embed")

    work_off(make_processor(Watched(embedder, on_text)))
    failed = records(database).get(ORG, bad).processing
    assert (failed.state, failed.error, len(tries)) == ("failed", "ValueError: cannot\ufffd embed", 3)
    assert records(database).get(ORG, good).processing.state == "done"
    make_processor(embedder).process(ORG, bad)
    assert records(database).get(ORG, bad).processing.state == "done"


def test_an_outage_is_logged_once_and_survived(
    database, database_url, postgres, make_processor, embedder, caplog, monkeypatch
):
    monkeypatch.setattr(summarizing.Summarizing, "poll_s", 0.02)
    processor = make_processor(Watched(embedder, lambda _: None))
    work_off(processor)
    with outage(postgres, database_url):
        wait_for(lambda: "Processing is paused" in caplog.text)
        assert not processor.drain(0.2)
    assert processor.drain(60)
    run = store(database, "Cancel my flight")
    assert processor.drain(60)
    assert records(database).get(ORG, run).processing.state == "done"
    assert caplog.text.count("Processing is paused") == 1
