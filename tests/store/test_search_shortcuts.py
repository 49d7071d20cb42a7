"""What keeps search quick in a large store must not change what it finds."""

import pytest

from otel_traj.document.scores import RewardRange
from otel_traj.store.records.filters import Filters, Scope
from otel_traj.store.records.rows import pack
from otel_traj.store.records.trajectories import Records
from otel_traj.store.search import candidates as search
from otel_traj.store.search import words as search_words
from otel_traj.store.search.vectors import Probe, VectorIndexes
from support.embeddings import scattered
from support.stored_runs import EVERYTHING, ORG, rows, run_data, used

RUNS = 600
PROBE = Probe("m", scattered("query"))


@pytest.fixture
def filled(database):
    """Every run holds "parcel" and "v100", every hundredth "zebra", and the first ten are the agent "few"'s."""
    rows(
        database,
        f"""INSERT INTO otel_traj.trajectories (organization_id, id, agent_id, created_at, packed_data,
            processing_state)
        SELECT '{ORG}', n, CASE WHEN n <= 10 THEN 'few' ELSE 'many' END, now(), '\\x{pack(b"{}").hex()}', 'done'
        FROM generate_series(1, {RUNS}) n;
        INSERT INTO otel_traj.search_words SELECT key,
            otel_traj.words('parcel v100' || CASE WHEN key % 100 = 1 THEN ' zebra' ELSE '' END)
        FROM otel_traj.trajectories;
        INSERT INTO otel_traj.embeddings SELECT key, 'm', NULL, ARRAY(
            SELECT sin(key * n * n) FROM generate_series(1, 8) n) FROM otel_traj.trajectories;
        ANALYZE""",
    )
    return database


def test_a_common_word_is_not_followed_and_weighs_the_same(filled, monkeypatch):
    def ask(probe=PROBE):
        return search.SearchStore(filled).candidates("parcel zebra v100", probe, Scope(EVERYTHING), 10)

    _, read_whole = ask()
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", RUNS - 1)
    candidates, words = ask()
    assert (words.common, words.postings["parcel"], read_whole.common) == ({"parcel"}, set(), set())
    assert words.with_all == words.postings["zebra"] == read_whole.with_all == set(range(1, RUNS, 100))
    for term, keys in words.postings.items():
        assert words.rarity(keys, term) == read_whole.rarity(read_whole.postings[term], term)
    assert all("parcel" in candidate.terms for candidate in candidates)
    assert ask(probe=None)[1].common == set()


@pytest.mark.parametrize("read_whole", [0, RUNS])
def test_a_word_is_common_or_not_among_the_runs_in_scope(filled, monkeypatch, read_whole):
    monkeypatch.setattr(search_words, "_MAX_READ_WHOLE", read_whole)
    scope = Scope(Filters(ORG, agent_id="few"), without="2")
    _, words = search.SearchStore(filled).candidates("parcel zebra", PROBE, scope, 10)
    assert (words.population, words.postings) == (9, {"parcel": {1, *range(3, 11)}, "zebra": {1}})


def test_a_filter_that_was_wide_still_finds_the_few_runs_left(filled, monkeypatch):
    monkeypatch.setattr(search, "EXACT_SCAN_LIMIT", 0)
    VectorIndexes(filled).ensure("m", 8)
    store, scope = search.SearchStore(filled), Scope(Filters(ORG, agent_id="many"))
    assert len(store.candidates("", PROBE, scope, 10)[0]) == 50
    rows(filled, "UPDATE otel_traj.trajectories SET agent_id = 'other' WHERE key > 13")
    assert {candidate.key for candidate in store.candidates("", PROBE, scope, 10)[0]} == {11, 12, 13}


@pytest.mark.parametrize(
    ("result", "is_found"),
    [("x14821 or E4821", True), ("Failed:\ne4821", True), ("id\tE4821", True), ("line4821", False), ("e48210", False)],
)
def test_a_code_is_found_as_a_whole_word_before_its_run_is_processed(database, result, is_found):
    Records(database, RewardRange()).create(ORG, "a", run_data("Pay", used("pay", {}, result)))
    _, words = search.SearchStore(database).candidates("E4821", None, Scope(EVERYTHING), 10)
    assert bool(words.postings["e4821"]) == is_found
