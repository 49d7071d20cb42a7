import random
from dataclasses import fields
from datetime import UTC, datetime

import psycopg
import pytest

from otel_traj.background import Processor
from otel_traj.errors import InvalidInputError
from otel_traj.store.db.database import open_database
from otel_traj.store.records.filters import Filters, Scope
from otel_traj.store.records.rows import pack
from otel_traj.store.search import candidates as search
from otel_traj.store.search.vectors import Embedded, Embeddings, Probe, VectorIndexes, cosine
from support.stored_runs import EVERYTHING, ORG, found, records, rows, run_data, said, searcher, store, used
from support.waiting import wait_for

INDEX_SCANS = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname ~ '^embeddings_blend'"
TASKS = [
    "My parcel arrived crushed and I want my money back",
    "What is the weather in Paris?",
    "Book a table for four tonight",
    "Reset the password of my account",
    "Where is order ORD-48214?",
    "Where is order ORD-48215?",
]


class Scattered:
    """Gives each text a random direction of its own, so that no word hints at the nearest."""

    def __init__(self, name="scattered", width=8):
        self.name, self._width = name, width

    def load(self):
        pass

    def embed(self, texts):
        return [[dice.gauss(0, 1) for _ in range(self._width)] for dice in map(random.Random, texts)]


@pytest.fixture
def processed(make_processor, embedder):
    def process(model=embedder):
        processor = make_processor(model)
        processor.start()
        assert processor.drain(60)
        processor.stop()
        return processor

    return process


def test_a_paraphrase_finds_its_run(database, processed):
    ids = [store(database, task) for task in TASKS]
    result = searcher(processed()).search("refund for a damaged package", EVERYTHING, limit=4, include_data=False)
    assert (result.mode, result.notice, result.results[0].trajectory.id) == ("semantic", None, ids[0])
    similarities = [hit.similarity for hit in result.results]
    assert similarities == sorted(similarities, reverse=True)
    assert len(similarities) == 4
    assert 0 <= similarities[-1] < 0.3 < similarities[0] < 0.9
    assert not result.results[0].trajectory.data


def test_what_was_done_finds_a_run_too(database, processed):
    for task in TASKS:
        store(database, task)
    run = store(database, "Help", used("restart_server", {"host": "db"}, "ok"), answer="The database is up again.")
    assert found(processed(), "SQL outage")[0] == run


@pytest.mark.parametrize("query", ["48213", "ord-48213", "what became of order ORD-48213", "CARD_DECLINED"])
def test_a_code_in_a_tool_result_beats_its_lookalikes(database, processed, query):
    run = store(database, "Pay my bill", used("pay", {}, '{"order": "ORD-48213", "code": "CARD_DECLINED"}'))
    for task in TASKS:
        store(database, task)
    assert found(processed(), query)[0] == run


def test_runs_are_found_before_they_are_processed(database, processed):
    for task in [*TASKS, "Book a table for two tomorrow"]:
        store(database, task)
    processor = processed()
    fresh = store(database, "Book a table for two", used("book", {}, "Confirmed as RES-90417"))
    assert found(processor, "Book a table for two")[0] == fresh
    assert found(processor, "90417")[0] == fresh
    assert records(database).get(ORG, fresh).searchable_summary is None


def test_waiting_runs_with_the_same_long_task_are_equally_similar(database, processed):
    processor = processed()
    for _ in range(3):
        store(database, "My parcel arrived crushed and I want my money back. " * 8)
    hits = searcher(processor).search("refund for a crushed package", EVERYTHING, limit=3, include_data=False).results
    assert [hit.similarity for hit in hits] == [hits[0].similarity] * 3
    assert hits[0].similarity > 0.4


@pytest.mark.parametrize("stage", ["queued", "exact", "index"])
def test_every_filter_applies(database, make_processor, processed, embedder, stage, monkeypatch):
    labels = {"group": "g", "conversation_id": "c", "user_id": "u", "status": "failed"}
    data = run_data("Cancel a flight", used("t", {}, "No.", is_error=True), tools_used=["t"], models=["m"], **labels)
    data |= {"outcome": {"type": "failure"}}
    data["metadata"]["attributes"] = {"plan": "pro"}
    data["turns"][0]["messages"].insert(0, said("system", "Be brief."))
    wanted = records(database).create(ORG, "a", data).id
    records(database).update(ORG, wanted, outcome_score=0.9, tags=["x"])
    between = datetime.now(UTC)
    other = store(database, "Cancel a flight")
    records(database).update(ORG, other, outcome_score=0.1)
    foreign = records(database).create("other", "a", data).id
    processor = make_processor(embedder) if stage == "queued" else processed()
    if stage == "index":
        monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 0)
    to_wanted = {"agent_id": "a", "min_score": 0.5, "outcome": "failure", "tool": "t", "model": "m", "tag": "x"}
    to_wanted |= {"until": between, "failed_tool": "t", **labels}
    [(prompt,)] = rows(database, "SELECT max(system_prompt_hash) FROM otel_traj.trajectories")
    to_wanted |= {"attributes": (("plan", "pro"),), "system_prompt": prompt, "ids": (wanted, foreign)}
    to_other = {"result": "failed", "max_score": 0.5, "since": between}
    assert {*to_wanted, *to_other, "organization_id", "visible_to", "hidden_from", "without_forks"} == {
        field.name for field in fields(Filters)
    }
    for name, value in (to_wanted | to_other).items():
        assert found(processor, "flight", Filters(ORG, **{name: value})) == [wanted if name in to_wanted else other]
    assert found(processor, "flight", Filters("other")) == [foreign]


def test_a_large_store_uses_the_index_and_a_narrow_filter_stays_exact(database, processed, monkeypatch):
    for n in range(300):
        store(database, f"task {n}", agent_id="rare" if n % 30 == 0 else "common")
    processor = processed(Scattered())
    narrow = Filters(ORG, agent_id="rare")
    exact = found(processor, "anything"), found(processor, "anything", narrow)
    assert [len(ids) for ids in exact] == [10, 10]
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 50)

    def index_was_used():
        assert (found(processor, "anything"), found(processor, "anything", narrow)) == exact
        return min(rows(database, INDEX_SCANS))[0]

    wait_for(index_was_used)


@pytest.mark.parametrize(("width", "indexes"), [(384, 1), (1536, 1), (3072, 1), (4096, 0)])
def test_each_width_is_indexed_or_else_exact(database, processed, monkeypatch, width, indexes):
    for n in range(60):
        store(database, f"task {n}")
    processor = processed(Scattered(width=width))
    exact = found(processor, "anything")
    assert len(exact) == 10
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 0)

    def every_index_was_used():
        assert found(processor, "anything") == exact
        return [scans > 0 for (scans,) in rows(database, INDEX_SCANS)] == [True] * indexes

    wait_for(every_index_was_used)


@pytest.mark.parametrize("one_in", [100, 10])
def test_the_index_finds_the_true_nearest_of_runs_that_lie_far_from_the_query(database, monkeypatch, one_in):
    dice = random.Random(1)
    near, far = [1.0] * 8 + [0.0] * 8, [0.0] * 8 + [1.0] * 8
    embeddings, wanted = Embeddings(database), {}
    with database.transaction() as connection:
        for key, agent in connection.execute(
            "INSERT INTO otel_traj.trajectories (organization_id, id, agent_id, created_at, packed_data, "
            "processing_state) "
            "SELECT %s, n, CASE WHEN n %% %s = 0 THEN 'rare' ELSE 'common' END, now(), %s, 'done' "
            "FROM generate_series(1, 2000) n RETURNING key, agent_id",
            (ORG, one_in, pack(b"{}")),
        ).fetchall():
            vector = [value + dice.gauss(0, 0.3) for value in (far if agent == "rare" else near)]
            embeddings.add(connection, key, Embedded("m", vector, vector))
            if agent == "rare":
                wanted[key] = cosine(near, vector)
    VectorIndexes(database).ensure("m", 16)
    rows(database, "ANALYZE")
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 0)
    scope = Scope(Filters(ORG, agent_id="rare"))
    candidates, _ = search.SearchStore(database).candidates("anything", Probe("m", near), scope, 10)
    assert set(sorted(wanted, key=wanted.get)[-10:]) <= {candidate.key for candidate in candidates} <= set(wanted)


def test_vectors_of_other_models_are_never_compared(database, processed, make_processor):
    old = store(database, "Cancel a flight")
    processed(Scattered("old", width=8))
    new = store(database, "Book a table")
    processor = make_processor(Scattered("new", width=1536))
    processor.process(ORG, new)
    assert found(processor, "anything") == [new]
    assert found(processor, "flight")[0] == old


def test_odd_queries_are_answered(database, processed):
    run = store(database, "naïve \0 café 東京")
    processor = processed()
    for query in ["the", "' & | ! \\ :* %s {}", "a\0b \ud800", "word1 " * 9000, "東京", "🙂"]:
        assert found(processor, query) == [run]
    with pytest.raises(InvalidInputError, match="query is empty"):
        found(processor, " \n")


def test_pgvector_may_live_off_the_search_path(empty_database_url, embedder, monkeypatch):
    with psycopg.connect(empty_database_url, autocommit=True) as admin:
        admin.execute('CREATE SCHEMA "My Extensions"; CREATE EXTENSION vector SCHEMA "My Extensions"')
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 0)
    with open_database(empty_database_url) as database:
        run = store(database, "Cancel my flight")
        processor = Processor(database, embedder=embedder)
        processor.process(ORG, run)
        assert found(processor, "call off the plane trip") == [run]


@pytest.mark.parametrize("by_meaning", [True, False])
def test_of_equally_similar_runs_the_best_scored_come_first(database, make_processor, no_model, by_meaning):
    best, poor, *_, newest = [store(database, TASKS[0]) for _ in range(60)]
    records(database).update(ORG, best, outcome_score=0.9)
    records(database).update(ORG, poor, outcome_score=0.0)
    if by_meaning:
        processor = make_processor(Scattered())
        processor.start()
        assert processor.drain(60)
    else:
        processor = make_processor()
    assert found(processor, "crushed parcel", limit=3) == [best, poor, newest]
