import threading

from otel_traj.background.loop import Job
from otel_traj.store.queue import Queue
from support.stored_runs import ORG, records, run_data, store
from support.waiting import wait_for


def test_a_job_that_raises_is_logged_once_without_its_words_and_goes_on(caplog):
    errors, recovered = [ValueError("a quoted run")] * 3, threading.Event()

    class Learning(Job):
        name, poll_s = "Learning", 0.01

        def step(self, stopping):
            if errors:
                raise errors.pop()
            recovered.set()
            return False

    job = Learning()
    job.start()
    assert recovered.wait(60)
    job.stop()
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [
        "Learning is paused, and will resume by itself. ValueError"
    ]


def test_a_step_from_before_an_outage_does_not_end_it(caplog):
    first, go_on, failures = threading.Lock(), threading.Event(), []

    class Learning(Job):
        name, poll_s, threads = "Learning", 0.01, 2

        def step(self, stopping):
            if first.acquire(blocking=False):
                return go_on.wait(60)
            failures.append(threading.current_thread())
            raise ValueError

    job = Learning()
    job.start()
    wait_for(lambda: caplog.records)
    go_on.set()
    wait_for(lambda: len(set(failures)) == 2 and failures.count(failures[-1]) > 2)
    job.stop()
    assert caplog.text.count("is paused") == 1


def test_an_idle_job_steps_when_it_is_woken_and_can_be_started_again():
    steps = []

    class Learning(Job):
        name, poll_s, threads = "Learning", 3600, 3

        def step(self, stopping):
            steps.append(threading.current_thread())
            return False

    job = Learning()
    for count, action in enumerate([job.start, job.wake, lambda: (job.stop(), job.start())], 1):
        action()
        wait_for(lambda count=count: len(steps) == count)
    job.stop()
    assert not any(thread.is_alive() for thread in steps)


def test_a_lease_is_exclusive_and_ends_when_its_run_is_queued_anew(database):
    run, queue = store(database, "first"), Queue(database, "processing_queue")
    [released] = queue.claim()
    assert queue.claim() == []
    queue.release([released])
    [lease] = queue.claim()
    assert lease.attempt == 1
    records(database).update(ORG, run, data=run_data("second"))
    with database.autocommit() as connection:
        assert not queue.complete(connection, lease)
        assert queue.complete(connection, queue.claim()[0])
    assert queue.is_empty()
