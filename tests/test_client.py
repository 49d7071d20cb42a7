import asyncio
import dataclasses
import inspect
import math
import socket
from datetime import UTC, datetime, timedelta

import pytest

from otel_traj import AsyncClient, Client, InvalidInputError, NotFoundError, SetupError, UnavailableError
from otel_traj.client import Filters
from otel_traj.store.records import filters
from otel_traj_collector.http import replies
from support.canned import canned_server, refusing_url


class Awaited:
    """An AsyncClient behind Client's interface, so that each test covers both."""

    def __init__(self, *arguments, **options):
        self._client, self._runner = AsyncClient(*arguments, **options), asyncio.Runner()

    def __enter__(self):
        self._runner.run(self._client.__aenter__())
        return self

    def __exit__(self, *error):
        with self._runner:
            self._runner.run(self._client.__aexit__(*error))

    def __getattr__(self, name):
        async def finish(result):
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *a, **k: self._runner.run(finish(getattr(self._client, name)(*a, **k)))


@pytest.fixture(params=[Client, Awaited], ids=["sync", "async"])
def connect(request):
    return request.param


@pytest.fixture
def client(connect, service):
    with connect(service.url) as client:
        yield client


def test_a_record_goes_through_every_route(client):
    created = client.create("support", {"task": "Refund a broken teapot", "odd": ["\0", "\ud800", math.nan]})
    id_ = created["id"]
    assert client.get(id_)["data"] == {"task": "Refund a broken teapot", "odd": ["\0", "\ufffd", None]}
    assert client.reward(id_, 0.25)["outcome_score"] == 0.25

    changed = client.update(id_, tags=("a", "b"), outcome_score=1)
    assert (changed["tags"], changed["outcome_score"], changed["reward"]) == (["a", "b"], 1, 0.25)
    cleared = client.update(id_, reward=None, outcome_score=None)
    assert (cleared["tags"], cleared["outcome_score"], cleared["reward"]) == (["a", "b"], None, None)
    assert client.update(id_, data={"task": "Refund a teapot"})["task"] == "Refund a teapot"

    assert "teapot" in client.process(id_)["searchable_summary"]
    results = client.search("teapot", tag="a", include_data=False)
    assert [(each["trajectory"]["id"], "data" in each["trajectory"]) for each in results] == [(id_, False)]
    assert results[0]["similarity"] > 0
    assert (results.mode, bool(results.notice)) in {("semantic", False), ("words", True)}
    assert (client.stats()["count"], client.stats(agent_id="other")["count"]) == (1, 0)

    assert client.delete(id_) is None
    with pytest.raises(NotFoundError, match=id_):
        client.get(id_)
    assert client.reward("trajectory-to-come", 2) == {"id": "trajectory-to-come", "reward": 2}


def test_a_list_is_whole_on_request_and_what_it_shortened_cannot_be_stored(client, monkeypatch):
    # The whole list is then streamed, and the short one is not.
    monkeypatch.setattr(replies, "_CHUNK_BYTES", 5000)
    earlier = {"role": "user", "content": "Hello " * 1000, "context": True}
    own = {"role": "user", "content": [{"type": "media", "data": "Zm9v" * 2000}]}
    turn = {"messages": [earlier, own], "prompt_token_ids": list(range(2000))}
    run = client.create("chat", {"task": "Teapot", "turns": [turn]})
    other = client.create("chat", {"task": "Teapot"})
    for record in (run, other):
        client.process(record["id"])

    def listed(**options):
        hits = [*client.search("Teapot", **options), *client.similar(other["id"], **options)]
        records = [*client.list(**options), *(hit["trajectory"] for hit in hits)]
        return [record["data"] for record in records if record["id"] == run["id"]]

    short, *others = listed()
    assert (others, len(str(short)) < 500) == ([short] * 2, True)
    assert short["omitted_from_list"] == {"messages": 1, "files": 1, "prompt_token_ids": 2000}
    for store in (lambda: client.update(run["id"], data=short), lambda: client.create("chat", short)):
        with pytest.raises(InvalidInputError, match="include_data=true"):
            store()
    [refused] = client.import_([run | {"id": "copy", "data": short}])["refused"]
    assert "include_data=true" in refused["reason"]

    assert listed(include_data=True) == [run["data"]] * 3
    assert list(client.iterate())[1]["data"] == list(client.export())[1]["data"] == run["data"]


def test_pages_and_filters(client):
    ids = [client.create("a&b" if n % 3 else "other", {"n": n})["id"] for n in range(6)][::-1]

    def found(records):
        return [record["id"] for record in records]

    assert found(client.list(limit=2, after=ids[0])) == ids[1:3]
    for page_size in (1, 2, 4, 100):
        assert found(client.iterate(page_size=page_size)) == ids
    assert found(client.iterate(page_size=3, agent_id="a&b", tag=None)) == [ids[n] for n in (0, 1, 3, 4)]
    third = datetime.fromisoformat(client.get(ids[2])["created_at"])
    assert found(client.list(since=third)) == found(client.list(since=third.replace(tzinfo=None))) == ids[:3]
    assert client.search("n", until=datetime.now(UTC) - timedelta(days=1)) == []


def test_refused_input_names_its_field(client):
    for field, refused in {
        "limit": lambda: client.list(limit=1001),
        "status": lambda: client.stats(status="finished"),
        "query": lambda: client.search(""),
        "data": lambda: client.create("support", [1]),
        "tags": lambda: client.update("trajectory-1", tags="one"),
    }.items():
        with pytest.raises(InvalidInputError, match=field):
            refused()


def test_input_that_would_mean_something_else_is_never_sent(connect):
    with canned_server(200) as server, connect(server.url) as client:
        for bad_id in ("", "..", "stats", "a/reward", None):
            with pytest.raises(InvalidInputError, match="not a trajectory id"):
                client.delete(bad_id)
        for bad_number in (math.nan, math.inf, "high"):
            with pytest.raises(InvalidInputError, match="reward must be a finite number"):
                client.update("trajectory-1", reward=bad_number)
        with pytest.raises(InvalidInputError, match="min_score"):
            client.search("refund", min_score=math.nan)
        with pytest.raises(TypeError, match="'agent' is not a filter"):
            client.list(agent="support")
    assert server.requests == []


def test_the_client_has_every_filter_of_the_store():
    assert {*Filters.__annotations__, "organization_id", "visible_to", "hidden_from", "ids", "without_forks"} == {
        f.name for f in dataclasses.fields(filters.Filters)
    }


def test_address_and_key_come_from_the_environment_unless_given(connect, monkeypatch):
    with Client() as unconfigured:
        assert unconfigured.url == "http://127.0.0.1:6318"
    with canned_server(200) as server, refusing_url() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("OTEL_TRAJ_URL", f"{server.url}/behind/a/path/")
        monkeypatch.setenv("OTEL_TRAJ_API_KEY", "from-env\n")
        with connect() as client, connect(server.url, api_key="given") as other:
            client.get("a b?")
            other.stats()
    assert [(path, headers["Authorization"]) for path, headers in server.requests] == [
        ("/behind/a/path/v1/trajectories/a%20b%3F", "Bearer from-env"),
        ("/v1/trajectories/stats", "Bearer given"),
    ]


@pytest.mark.parametrize("url", ["127.0.0.1:6318", "ftp://127.0.0.1", "http://", "http://127.0.0.1:99999", "http://["])
def test_a_malformed_url_is_refused_at_once(url):
    with pytest.raises(SetupError, match="must look like http://"):
        Client(url)


def test_a_stopped_service_says_how_to_start_one_and_shows_no_password(connect):
    with (
        refusing_url() as url,
        connect(url.replace("//", "//me:secret@")) as client,
        pytest.raises(UnavailableError, match=f"No service answers at {url} .*otel-traj serve"),
    ):
        client.list()


def test_a_silent_service_times_out(connect):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        connect(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout_s=0.2) as client,
        pytest.raises(UnavailableError, match=r"did not answer within 0\.2 s"),
    ):
        client.list()


def test_a_wrong_path_is_not_mistaken_for_an_unknown_id(service):
    with Client(f"{service.url}/v1/traces") as client, pytest.raises(SetupError, match="service's address"):
        client.get("trajectory-1")


@pytest.mark.parametrize(
    ("status", "body", "error", "advice"),
    [
        (200, b"<html>", SetupError, "not as an otel-traj service does"),
        (200, b'{"hello": 1}', SetupError, "not as an otel-traj service does"),
        (404, b'{"detail": "No such page"}', SetupError, "not as an otel-traj service does"),
        (404, b'{"detail": "No such route", "field": "path"}', SetupError, "not as an otel-traj service does"),
        (404, b'{"detail": "Not Found, this run", "field": null}', NotFoundError, "this run"),
        (301, b"", SetupError, "Use that address"),
        (401, b"", SetupError, "OTEL_TRAJ_API_KEY"),
        (413, b"<html>", InvalidInputError, "Send less"),
        (502, b"<html>", UnavailableError, "try again"),
        (503, b'{"detail": "The database is\\ndown."}', UnavailableError, "The database is down"),
    ],
)
def test_other_answers_become_our_errors(status, body, error, advice):
    with (
        canned_server(status, body, {"Location": "/elsewhere"}) as server,
        Client(server.url) as client,
        pytest.raises(error, match=advice),
    ):
        client.list()
