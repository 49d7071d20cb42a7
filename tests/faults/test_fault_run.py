"""Runs go to three replicas in pieces while replicas and Postgres are killed. FAULT_RUNS and FAULT_SEED vary it.

The seed fixes the spans, the requests and the faults. What is in flight at a kill is left to the scheduler.
"""

import itertools
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from otel_traj.dialects import names
from otel_traj.store.embedded import EmbeddedServer
from support.incremental import incremental
from support.replicas import Replica, assert_same_runs, converted, kill_postgres
from support.spans import otlp
from support.varied_runs import VariedRuns
from support.waiting import wait_for

RUNS = int(os.environ.get("FAULT_RUNS", 400))
SEED = int(os.environ.get("FAULT_SEED", 1))
FAULTS = ("replica", "postgres", "replica", "postgres", "everything", "postgres")
ROUNDS = max(len(FAULTS), RUNS // 100)
SENDERS = 6
# Most spans are acknowledged once and never sent again, so that nothing covers up a loss.
REPEATED_SHARE = 0.1


def requests_for(runs, dice):
    """Each run's spans cut up, mixed with those of the runs around it, and now and then repeated much later.

    A request is a body with whole spans, and the same with references if it has any. Half of the runs use those.
    """
    pieces = []
    for position, spans in enumerate(runs):
        pairs = list(zip(spans, incremental(spans) if position % 2 else spans, strict=True))
        mixed, count = dice.sample(pairs, len(pairs)), dice.randint(1, min(4, len(pairs)))
        for piece in (tuple(map(otlp, zip(*mixed[start::count], strict=True))) for start in range(count)):
            pieces.append((position + dice.uniform(0, 40), piece))
            if dice.random() < REPEATED_SHARE:
                pieces.append((position + dice.uniform(0, 200), piece))
    in_order, requests = (piece for _, piece in sorted(pieces)), []
    while together := list(itertools.islice(in_order, dice.randint(1, 3))):
        whole, short = map(b"".join, zip(*together, strict=True))
        requests.append((whole, short if names.INPUT_REFERENCE.encode() in short else None))
    return requests


class Fleet:
    def __init__(self, replicas, data_dir):
        self.replicas, self._data_dir = replicas, data_dir
        self.tally = Counter()
        self._lock = threading.Lock()

    def wait_until_ready(self):
        wait_for(lambda: all(replica.is_ready() for replica in self.replicas), 120)

    def send_through(self, fault, bodies, dice):
        """The fault strikes just after an acknowledgement, when a loss is likeliest, with other requests in flight."""
        striker = dice.randrange(len(bodies) // 4, len(bodies) * 3 // 4)
        faults = [fault if at == striker else None for at in range(len(bodies))]
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(self._send, bodies, [dice.randrange(len(self.replicas)) for _ in bodies], faults))

    def _send(self, body, first, fault):
        turns = itertools.islice(itertools.cycle(self.replicas), first, None)

        def try_next():
            replica = next(turns)
            acknowledged = replica.acknowledges(*body)
            with self._lock:
                self.tally["acknowledged" if acknowledged else "sent again"] += 1
            return replica if acknowledged else None

        replica = wait_for(try_next, 120)
        if fault:
            self._strike(fault, replica)

    def _strike(self, fault, last_used):
        victims = {"replica": [last_used], "postgres": [], "everything": self.replicas}[fault]
        for replica in victims:
            replica.process.kill()
        if fault != "replica":
            kill_postgres(self._data_dir)
            self.tally["Postgres kills"] += 1
        if fault == "everything":
            # `serve` does not start without its database. Opening the folder waits for the recovery.
            EmbeddedServer(self._data_dir).close()
        for replica in victims:
            replica.process.wait()
            replica.start()
            self.tally["replica kills"] += 1


@pytest.mark.slow
@pytest.mark.timeout(300 + RUNS)
def test_every_acknowledged_run_is_stored_once_and_equals_convert(data_dir, tmp_path, no_model):
    dice = random.Random(SEED)
    # This process's use of the embedded server is what starts it again after a kill.
    with EmbeddedServer(data_dir) as postgres, ExitStack() as stack:
        replicas = [Replica(tmp_path / f"replica-{n}.log", "--database-url", postgres.url()) for n in range(3)]
        fleet = Fleet([stack.enter_context(replica) for replica in replicas], data_dir)
        runs = list(VariedRuns(SEED).until(RUNS, (*VariedRuns.SHAPES, "long")))
        requests = requests_for(runs, dice)

        bounds = [len(requests) * n // ROUNDS for n in range(ROUNDS + 1)]
        for (start, end), fault in zip(itertools.pairwise(bounds), itertools.cycle(FAULTS)):
            fleet.wait_until_ready()
            fleet.send_through(fault, requests[start:end], dice)

        documents = converted(tmp_path, map(otlp, runs))
        fleet.wait_until_ready()
        records = replicas[0].records_once_assembled(120 + RUNS / 10)

        answers = Counter(status for replica in replicas for status in replica.answers_to_references)
        fleet.tally.update({"references resolved": answers[200], "references missed": answers[412]})
        print(f"seed {SEED}: {len(records)} runs of {sum(map(len, runs))} spans; {dict(fleet.tally)}")
        assert len(documents) == RUNS
        assert fleet.tally["acknowledged"] == len(requests)
        assert fleet.tally["sent again"], "no fault met a request"
        assert min(answers[200], answers[412]) > RUNS // 20
        assert_same_runs(records, documents)
