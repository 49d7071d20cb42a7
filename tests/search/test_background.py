import os
import sys
import threading

import pytest

from otel_traj.search import embedder as loading
from otel_traj.search import local_model
from otel_traj.search.local_model import LocalModel
from support.stored_runs import found, rows, store
from support.waiting import wait_for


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
    on_text.append(lambda text: text.startswith("Request") and go_on.wait(60))
    for n in range(8):
        store(database, f"task {n}")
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
        store(database, "Cancel my flight", answer=f"Cancelled at {n}.")
    processor = make_processor()
    processor.start()
    assert processor.drain(60)
    assert seen.count("Cancel my flight") <= 2  # Both threads may begin with it.
    counts = "SELECT count(task), count(DISTINCT task), count(DISTINCT summary) FROM otel_traj.embeddings"
    assert rows(database, counts) == [(8, 1, 8)]
