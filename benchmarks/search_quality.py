"""How often search finds another trial of the same task, beside BM25.

    python benchmarks/search_quality.py runs.jsonl

Each line of the file is one run: `messages` in OpenAI's chat format, and a `group` that the trials of one task share.
The runs are stored in a scratch service, without their group. Each run's opening message is then a query, and a hit is
another run of its group in first place, the run itself aside. OTEL_TRAJ_EMBEDDING_MODEL applies.
"""

import argparse
import json
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import bm25s
import httpx
import Stemmer

from otel_traj import Client
from otel_traj.recall.selection import MIN_SIMILARITY
from otel_traj_collector.api.trajectories import PREFIX
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings

Json = dict[str, Any]

# Tasks from other lines of work, for which recall should show nothing.
STRANGERS = (
    "Why does the Kubernetes pod keep restarting?",
    "Write a SQL query for monthly active users.",
    "What is a good recipe for lentil soup?",
    "Hi! I need help resetting the password of my email account.",
    "Please summarise this research paper on protein folding.",
    "Hello, I'd like to know why my electricity bill is so high.",
    "Fix the failing unit test in the parser module.",
    "Draft a birthday message for my sister.",
)


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def opening(run: Json) -> str:
    return next(text_of(message) for message in run["messages"] if message["role"] == "user")


def with_other_trials(runs: list[Json]) -> list[int]:
    trials = Counter(run["group"] for run in runs)
    return [n for n, run in enumerate(runs) if trials[run["group"]] > 1]


def read(path: Path) -> list[Json]:
    try:
        runs = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        asked = with_other_trials(runs)
        for run in runs:
            opening(run)
    except (OSError, ValueError, KeyError, TypeError, StopIteration) as error:
        advice = "Give JSON Lines in which each run has a `group` and `messages` with a user's"
        raise SystemExit(f"{advice} ({error!r}).") from None
    if not asked:
        raise SystemExit("No two runs share a `group`.")
    return runs


def document(run: Json) -> Json:
    """The standard form: each turn ends with a reply of the model."""
    turns: list[list[Json]] = [[]]
    for message in run["messages"]:
        kept = {key: message[key] for key in ("role", "tool_calls", "tool_call_id") if message.get(key)}
        turns[-1].append(kept | {"content": [{"type": "text", "text": text}] if (text := text_of(message)) else []})
        if message["role"] == "assistant":
            turns.append([])
    return {"metadata": {"status": "completed"}, "turns": [{"messages": turn} for turn in turns if turn]}


def said(run: Json, *roles: str) -> str:
    messages = [message for message in run["messages"] if message["role"] in roles]
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or []]
    return " ".join([*map(text_of, messages), *(f"{call['name']} {call['arguments']}" for call in calls)])


def bm25_hits(runs: list[Json], asked: list[int], texts: list[str]) -> Iterator[int]:
    """The hits of each set-up: with and without stemming and stop words, in three variants of the formula."""
    stemmers = (None, Stemmer.Stemmer("english"))
    for stemmer, stopwords, method in product(stemmers, (None, "en"), ("lucene", "robertson", "bm25l")):
        options = {"stemmer": stemmer, "stopwords": stopwords, "return_ids": False, "show_progress": False}
        index = bm25s.BM25(method=method)
        index.index(bm25s.tokenize(texts, **options), show_progress=False)
        queries = bm25s.tokenize([opening(runs[n]) for n in asked], **options)
        found, _ = index.retrieve(queries, k=2, show_progress=False)
        firsts = [next(other for other in row if other != n) for n, row in zip(asked, found, strict=True)]
        yield sum(runs[n]["group"] == runs[first]["group"] for n, first in zip(asked, firsts, strict=True))


def store(client: Client, runs: list[Json]) -> list[str]:
    return [client.create("benchmark", document(run))["id"] for run in runs]


def search(api: httpx.Client, query: str, limit: int) -> list[Json]:
    """Through plain REST, which every release answers."""
    found = api.post("/search", json={"query": query, "limit": limit, "include_data": False}).raise_for_status().json()
    if found["mode"] != "semantic":
        raise SystemExit(found["notice"])
    return list(found["results"])


def measure_search(api: httpx.Client, runs: list[Json], ids: list[str], service: str = "otel-traj") -> None:
    groups = {id_: run["group"] for id_, run in zip(ids, runs, strict=True)}
    queries = {ids[n]: opening(runs[n]) for n in with_other_trials(runs)}
    hits, nearest_trials = 0, []
    for own, query in queries.items():
        results = search(api, query, 100)
        others = [(groups[id_], hit["similarity"]) for hit in results if (id_ := hit["trajectory"]["id"]) != own]
        hits += others[0][0] == groups[own]
        nearest_trials.append(next((similarity for group, similarity in others if group == groups[own]), 0.0))
    strangers = [search(api, query, 1)[0]["similarity"] for query in STRANGERS]
    print(f"{hits:4} of {len(queries)}  search by {service}")
    for name, values in (("the nearest other trial", nearest_trials), ("the nearest run to a stranger", strangers)):
        print(
            f"{sum(value >= MIN_SIMILARITY for value in values):4} of {len(values):<3}  reach recall's floor of "
            f"{MIN_SIMILARITY}: {name} ({min(values):.2f} to {max(values):.2f}, median {statistics.median(values):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    runs = read(parser.parse_args().path)
    asked, openings = with_other_trials(runs), [opening(run) for run in runs]

    for name, texts in {
        "opening messages": openings,
        "all user messages": [said(run, "user") for run in runs],
        "whole conversations": [said(run, "user", "assistant", "tool") for run in runs],
    }.items():
        hits = list(bm25_hits(runs, asked, texts))
        print(f"{max(hits):4} of {len(asked)}  BM25 on {name}: the best of {len(hits)} set-ups (worst {min(hits)})")

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)  # Under root, Postgres runs as another user.
        settings = Settings(port=0, data_dir=Path(scratch, "data"))
        with running(settings) as service, Client(service.url) as client:
            ids = store(client, runs)
            if not service.drain(600):
                raise SystemExit("The runs were not processed within ten minutes.")
            with httpx.Client(base_url=service.url + PREFIX, timeout=120, trust_env=False) as api:
                measure_search(api, runs, ids)


if __name__ == "__main__":
    main()
