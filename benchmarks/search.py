"""Search at 100,000 runs through REST, query embedding included, beside an exact scan. Needs Linux.

    python benchmarks/search.py [--folder build/bench-search]

The store is built once, in a few minutes, and kept in the folder; search_store.py describes it. Each row is 200
different queries, and an answer has ten runs with their documents. The exact scan is the same service, made to compare
every run and to follow every word. `recall` is the share of its ten results that search returns. `by vector` is the
share of the ten nearest by cosine, as numpy finds them, that search puts among its candidates.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
import numpy as np
import psutil
import search_corpus
import search_store
from measuring import ROOT, hardware, p95

from otel_traj.search.local_model import LocalModel
from otel_traj.store.records.filters import Filters, Scope
from otel_traj.store.search import candidates as search
from otel_traj.store.search import words
from otel_traj.store.search.vectors import Probe
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings

FILTERS: dict[str, dict[str, Any]] = {
    "none": {},
    "agent, 1%": {"agent_id": "small"},
    "agent, 1% in two topics": {"agent_id": "niche"},
    "tag, 1%": {"tag": "audited"},
    "score, 1%": {"min_score": 0.99},
    "agent, 0.05%": {"agent_id": "tiny"},
    "score, 30%": {"min_score": 0.7},
}
WARM_UP = 10


@contextmanager
def scanning_exactly(store: search.SearchStore) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.object(search, "EXACT_SCAN_LIMIT", 10**9))
        stack.enter_context(patch.object(words.WordShares, "common", return_value=set()))
        store._wide.clear()
        yield


def cpu_ms() -> float:
    """Of the service, its PostgreSQL and this client."""
    children = psutil.Process().children(recursive=True)
    postgres_ns = sum(int(Path(f"/proc/{child.pid}/schedstat").read_text().split()[0]) for child in children)
    return 1000 * time.process_time() + postgres_ns / 1e6


def ask(http: httpx.Client, queries: list[str], filters: dict[str, Any]) -> tuple[list[float], list[set[str]]]:
    times_ms, found = [], []
    for query in queries:
        began = time.perf_counter()
        response = http.post("/v1/trajectories/search", json={"query": query, **filters})
        times_ms.append(1000 * (time.perf_counter() - began))
        answer = response.raise_for_status().json()
        if answer["mode"] != "semantic" or len(answer["results"]) != 10:
            raise SystemExit(f"A search fell short: {answer['notice']}")
        found.append({hit["trajectory"]["id"] for hit in answer["results"]})
    return times_ms, found


def passing(runs: search_store.Runs, agent_id: str = "", tag: str = "", min_score: float = 0) -> np.ndarray:
    return ((runs.agents == agent_id) | (not agent_id)) & ((runs.tags == tag) | (not tag)) & (runs.scores >= min_score)


def main(folder: Path, count: int, compared: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / str(count)).exists():
        search_store.build(folder, count)
    print(hardware())
    corpus, model = search_corpus.load(folder), LocalModel()
    model.load()
    runs, queries = search_store.Runs(corpus, count), np.random.default_rng(3).permutation(corpus.queries).tolist()
    vectors = np.array(model.embed(queries), np.float32)
    cosines = np.maximum(vectors @ runs.task.astype(np.float32).T, vectors @ runs.summary.astype(np.float32).T)

    print(f"{'filter':24} median ms  p95 ms  CPU ms  exact median  ratio  recall  by vector")
    with (
        running(Settings(port=0, data_dir=folder / str(count))) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=120) as http,
    ):
        store = service.backend.processor._search
        for name, filters in FILTERS.items():
            ask(http, corpus.sentences[:: len(corpus.sentences) // WARM_UP], filters)
            before_ms = cpu_ms()
            times_ms, found = ask(http, queries, filters)
            busy_ms, median_ms = (cpu_ms() - before_ms) / len(queries), statistics.median(times_ms)

            scope, by_vector = Scope(Filters("default", **filters)), []
            for vector, nearness in zip(vectors, np.where(passing(runs, **filters), cosines, -1), strict=True):
                candidates, _ = store.candidates("", Probe(model.name, vector.tolist()), scope, 10)
                nearest = np.argpartition(-nearness, 10)[:10] + search_store.ORIGINALS + 1
                by_vector.append(len({candidate.key for candidate in candidates} & set(nearest.tolist())) / 10)
            with scanning_exactly(store):
                exact_ms, truths = ask(http, queries[:compared], filters)
            recall = statistics.mean(len(truth & got) / 10 for truth, got in zip(truths, found, strict=False))
            exact = statistics.median(exact_ms)
            print(
                f"{name:24} {median_ms:9.1f} {p95(times_ms):7.1f} {busy_ms:7.1f} {exact:13.1f} "
                f"{exact / median_ms:5.1f}x {recall:7.3f} {statistics.mean(by_vector):10.3f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/bench-search")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--compared", type=int, default=50, help="how many of the 200 queries the exact scan answers")
    arguments = parser.parse_args()
    if arguments.runs < 20_000:
        parser.error("--runs must be at least 20,000, or the narrowest filter leaves fewer than ten.")
    main(arguments.folder.resolve(), arguments.runs, arguments.compared)
