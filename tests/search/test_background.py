import os
import sys
import threading

import pytest

from otel_traj.search import embedder as loading
from otel_traj.search import local_model
from otel_traj.search.local_model import LocalModel
from otel_traj.search.run_vectors import WHOLE_TASK_TOKENS
from support.stored_runs import ORG, found, records, rows, run_data, store, used
from support.waiting import wait_for

THINGS = ["tickets", "seats", "bags", "meals", "hotels", "cars", "trains", "boats"]


@pytest.fixture
def on_text(embedder, monkeypatch):
    """Hooks that see each text on its way into the local model."""
    hooks, texts, tokens, vector = [], {}, LocalModel.tokens, LocalModel.vector
    own = os.nice(0)

    def split(model, text):
        assert os.nice(0) == own, "A thread of low priority holds Python's lock."
        texts[ids := tokens(model, text)] = text
        return ids

    def watched(model, ids):
        for hook in hooks:
            hook(texts[ids])
        return vector(model, ids)

    monkeypatch.setattr(LocalModel, "tokens", split)
    monkeypatch.setattr(LocalModel, "vector", watched)
    for module in (local_model, loading):
        monkeypatch.setattr(module, "thread_count", lambda: 2)
    return hooks


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux gives each thread a priority.")
def test_a_query_overtakes_a_backlog_which_runs_at_low_priority(database, make_processor, on_text):
    own, niceness, go_on = os.nice(0), {}, threading.Event()
    on_text.append(lambda text: niceness.update({text: os.nice(0)}))
    on_text.append(lambda text: text.startswith("done") and go_on.wait(60))
    for n in range(8):
        store(database, f"task {n}", answer=f"Done with {THINGS[n]}.")
    processor = make_processor()
    processor.start()
    wait_for(lambda: len(niceness) >= 2)
    assert found(processor, "anything") == []
    go_on.set()
    assert processor.drain(60)
    assert (niceness.pop("anything"), os.nice(0)) == (own, own)
    assert (len(niceness), set(niceness.values())) == (16, {min(own + 10, 19)})


def test_rollouts_share_the_embedding_of_their_task(database, make_processor, on_text):
    seen = []
    on_text.append(seen.append)
    for n in range(8):
        store(database, "Cancel my flight", answer=f"Cancelled the {THINGS[n]}.")
    processor = make_processor()
    processor.start()
    assert processor.drain(60)
    assert seen.count("Cancel my flight") <= 2  # Both threads may begin with it.
    counts = "SELECT count(task), count(DISTINCT task), count(DISTINCT summary) FROM otel_traj.embeddings"
    assert rows(database, counts) == [(8, 1, 8)]


def test_a_task_is_shared_only_with_stored_runs_of_the_organisation(database, make_processor, on_text):
    seen, processor = [], make_processor()
    on_text.append(seen.append)

    def process(organization_id):
        run = records(database).create(organization_id, "support", run_data("Cancel my flight")).id
        processor.process(organization_id, run)
        return run, seen.count("Cancel my flight")

    runs, counts = zip(process(ORG), process(ORG), process("other"), strict=True)
    assert counts == (1, 1, 2)
    for run in runs[:2]:
        records(database).delete(ORG, run)
    assert process(ORG)[1] == 3


def test_the_model_reads_little_of_a_run_and_each_part_still_finds_it(database, make_processor, embedder, on_text):
    seen = []
    on_text.append(seen.append)
    preamble = "You are the assistant of a shop, and you will be given a message of one of its customers. " * 20
    asked = {"lamp": "My lamp arrived shattered.", "parcel": "Where is my parcel? The courier never came."}
    lookup = used("find_order", {"order_id": "A-17", "customer_id": "c_4821"}, "Found.")
    runs = {name: store(database, preamble + text, lookup) for name, text in asked.items()}
    refund = used("refund", {"order_id": "A-17"}, "Error: Card expired", is_error=True)
    runs["error"] = store(database, "Help me with order A-17", lookup, refund)
    runs["tool"] = store(database, "Help me with order A-17", lookup, used("transfer_to_human", {}, "Done."))
    runs["answer"] = store(database, "Help me with order A-17", lookup, answer="We are closed on Christmas.")
    runs["failure"] = store(
        database, "Help me with order A-17", answer=None, status="failed", error={"message": "Out of memory"}
    )
    processor = make_processor()
    processor.start()
    assert processor.drain(60)
    assert max(sum(word.tokens for word in embedder.words(text)) for text in seen) <= WHOLE_TASK_TOKENS
    # No query shares a word with its run.
    queries = {
        "lamp": "broken light",
        "parcel": "missing package delivery",
        "error": "reimbursement rejected, outdated visa",
        "tool": "handed over to a person",
        "answer": "holiday opening hours",
        "failure": "insufficient RAM",
    }
    assert {name: found(processor, query)[0] for name, query in queries.items()} == runs
