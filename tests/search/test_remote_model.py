import pytest

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.recall.selection import Chooser
from otel_traj.search import embedder as loading
from otel_traj.search import remote_model
from otel_traj.search.embedder import configured_embedder
from otel_traj.search.local_model import LocalModel
from otel_traj.store.search.vectors import cosine
from support.embeddings import embeddings, refusal, scattered
from support.llm import Answer, ScriptedServer, json_answer
from support.stored_runs import EVERYTHING, ORG, found, records, searcher, store
from support.waiting import wait_for


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(loading, "FIRST_RETRY_S", 0.05)
    with ScriptedServer(embeddings()) as server:
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_MODEL", "remote")
        monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_BASE_URL", f"{server.url}/v1")
        yield server


@pytest.fixture
def model(endpoint):
    model = configured_embedder()
    model.load()
    endpoint.requests.clear()
    return model


def test_a_key_alone_chooses_the_local_model(monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_API_KEY", "key")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert isinstance(configured_embedder(), LocalModel)


@pytest.mark.parametrize(
    ("name", "url", "advice"), [(None, "http://127.0.0.1", "_MODEL"), ("m", "localhost", "_URL"), ("m", None, "_KEY")]
)
def test_settings_that_cannot_work_are_refused(monkeypatch, name, url, advice):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(SetupError, match=advice):
        configured_embedder(name, url)


@pytest.mark.parametrize("key", ["sk-secret\u2026", "sk-secret\nmore"])
def test_a_key_that_fits_no_header_is_refused_unquoted(endpoint, monkeypatch, key):
    monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_API_KEY", key)
    with pytest.raises(SetupError, match="OTEL_TRAJ_EMBEDDING_API_KEY") as refused:
        configured_embedder()
    assert "secret" not in str(refused.value)


def test_another_host_gets_its_own_key_and_nothing_of_openais(endpoint, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private\nAuthorization: Bearer private")
    configured_embedder().load()
    monkeypatch.setenv("OTEL_TRAJ_EMBEDDING_API_KEY", "own")
    configured_embedder().load()
    assert "private" not in str(endpoint.requests)
    assert "Bearer own" in endpoint.requests[1].headers.values()


def test_texts_go_in_batches_and_keep_their_order(model, endpoint):
    texts = [f"text {n}" for n in range(40)]
    nearness = [cosine(vector, scattered(text)) for text, vector in zip(texts, model.embed(texts), strict=True)]
    assert nearness == pytest.approx([1] * 40)
    assert [len(request.json["input"]) for request in endpoint.requests] == [32, 8]


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_is_cut_until_the_endpoint_takes_it(model, endpoint, status):
    endpoint.default = lambda r: refusal(status) if max(map(len, r.json["input"])) > 1200 else embeddings()(r)
    short, long = model.embed(["short", "x" * 50_000])
    assert (cosine(short, scattered("short")), cosine(long, scattered("x" * 1000))) == pytest.approx((1, 1))


def test_no_encoding_is_named_since_servers_disagree_on_it(model, endpoint):
    model.embed(["a"])
    assert endpoint.requests[0].json == {"model": "remote", "input": ["a"]}


def test_passing_faults_are_retried(model, endpoint, monkeypatch):
    endpoint.script(refusal(429), refusal(200))
    assert len(model.embed(["a"])) == 1
    endpoint.script(refusal(429), refusal(503))
    assert len(model.embed(["a"])) == 1
    monkeypatch.setattr(remote_model, "TIMEOUT_S", 1)
    endpoint.script(Answer([endpoint.gate()]))
    assert len(model.embed(["a"])) == 1


@pytest.mark.parametrize(
    "answer",
    [refusal(401), refusal(400), json_answer({}), Answer([b"<html>"]), embeddings(lambda _: [0, 0])],
    ids=["key", "model", "empty", "html", "zero"],
)
def test_a_broken_endpoint_is_an_outage_in_one_line(model, endpoint, answer):
    endpoint.default = answer
    with pytest.raises(UnavailableError, match=r"^The embeddings endpoint at 127.0.0.1:\d+ .*_API_KEY.$") as raised:
        model.embed(["a"])
    assert "sk-secret" not in str(raised.value)


def test_an_outage_parks_runs_and_search_goes_by_words(database, make_processor, endpoint):
    processor = make_processor(configured_embedder())
    wait_for(lambda: searcher(processor).search("flight", EVERYTHING, limit=1).mode == "semantic")
    endpoint.default = refusal(503)
    runs = [store(database, f"Cancel flight {n}") for n in range(3)]

    def states():
        return {records(database).get(ORG, run).processing.state for run in runs}

    processor.start()
    assert processor.drain(60)
    assert states() == {"pending"}
    result = searcher(processor).search("flight", EVERYTHING, limit=5)
    assert (result.mode, len(result.results), "answered 503" in result.notice) == ("words", 3, True)
    endpoint.default = embeddings()
    wait_for(lambda: states() == {"done"})
    assert len(found(processor, "anything")) == 3


def test_a_query_is_not_retried(database, make_processor, endpoint):
    processor = make_processor(configured_embedder())
    wait_for(lambda: searcher(processor).search("flight", EVERYTHING, limit=1).mode == "semantic")
    endpoint.script(refusal(429))
    assert [searcher(processor).search("flight", EVERYTHING, limit=1).mode for _ in range(2)] == ["words", "semantic"]


def test_recall_tells_related_from_unrelated_when_every_cosine_is_high(database, make_processor, endpoint, embedder):
    # MiniLM with a large part in common, as in the E5 family: unrelated texts come out at 0.8.
    endpoint.default = embeddings(lambda text: [2.0, *embedder.embed([text])[0]])
    run = store(database, "My parcel arrived crushed and I want my money back")
    processor = make_processor(configured_embedder())
    processor.start()
    wait_for(lambda: records(database).get(ORG, run).processing.state == "done")
    chooser = Chooser(searcher(processor), records(database))
    assert chooser.recall("refund for a damaged package", EVERYTHING, audience=None, limit=3, max_tokens=500).ids == [
        run
    ]
    assert (
        chooser.recall("Why does the pod keep restarting?", EVERYTHING, audience=None, limit=3, max_tokens=500).ids
        == []
    )


def test_a_run_that_is_processed_on_request_as_an_outage_begins_waits(database, make_processor, endpoint):
    processor, run = make_processor(configured_embedder()), store(database, "Cancel my flight")
    wait_for(lambda: searcher(processor).search("flight", EVERYTHING, limit=1).mode == "semantic")
    endpoint.default = refusal(401)
    processor.process(ORG, run)
    record = records(database).get(ORG, run)
    assert (record.processing.state, "Cancel my flight" in record.searchable_summary) == ("pending", True)
    endpoint.default = embeddings()
    processor.start()
    wait_for(lambda: records(database).get(ORG, run).processing.state == "done")
