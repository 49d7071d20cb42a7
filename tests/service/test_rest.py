import httpx
import pytest

from support.waiting import wait_for

ALL = "/v1/trajectories/"


def run_data(outcome="success", **metadata):
    return {"metadata": {"status": "completed", **metadata}, "outcome": {"type": outcome}, "turns": []}


def ids(response):
    return [record["id"] for record in response.raise_for_status().json()]


def test_a_trajectory_is_created_read_changed_and_deleted(api, create):
    record = create(data={"z": 1, "task": "Refund order 17"})
    one = ALL + record["id"]
    assert (record["agent_id"], record["task"], record["outcome_score"]) == ("support", "Refund order 17", None)
    assert api.get(one).json() == record
    assert list(record["data"]) == ["z", "task"]

    changed = api.patch(one, json={"tags": ["a"], "reward": 0.25, "outcome_score": 1}).json()
    assert (changed["tags"], changed["outcome_score"], changed["score_source"]) == (["a"], 1, "direct")
    changed = api.patch(one, json={"outcome_score": None, "data": {"new": True}}).json()
    assert (changed["tags"], changed["outcome_score"], changed["data"]) == (["a"], 0.25, {"new": True})

    deleted = api.delete(one)
    assert (deleted.status_code, deleted.content) == (204, b"")
    assert [api.get(one).status_code, api.delete(one).status_code] == [404, 404]
    assert api.post(one + "/reward", json={"reward": 1}).status_code == 404


def test_a_reward_is_accepted_before_and_after_the_trajectory_exists(api, create):
    early = api.post(ALL + "trajectory-soon/reward", json={"reward": -3})
    assert (early.status_code, early.json()) == (202, {"id": "trajectory-soon", "reward": -3})
    late = api.post(f"{ALL}{create()['id']}/reward", json={"reward": 0.5})
    assert (late.status_code, late.json()["reward"], late.json()["score_source"]) == (200, 0.5, "reward")


def test_the_list_pages_newest_first(api, create):
    newest_first = [create()["id"] for _ in range(52)][::-1]
    assert ids(api.get(ALL)) == newest_first[:50]
    assert ids(api.get(ALL, params={"after": newest_first[49]})) == newest_first[50:]
    (slim,) = api.get(ALL, params={"limit": 1, "include_data": "false"}).json()
    assert "data" not in slim


def test_every_filter_narrows_list_and_stats(api, create):
    old = create("other", run_data(), outcome_score=0.1)
    labels = {"group": "g", "conversation_id": "c", "user_id": "u"}
    data = run_data("failure", status="failed", tools_used=["t"], models=["m"], **labels)
    new = create("support", data, outcome_score=0.9, tags=["x"])
    to_new = {"agent_id": "support", "min_score": 0.5, "status": "failed", "outcome": "failure", "tool": "t"}
    to_new |= {"model": "m", "tag": "x", "since": new["created_at"], **labels}
    for record, filters in [(new, to_new), (old, {"max_score": 0.5, "until": new["created_at"]})]:
        for name, value in filters.items():
            assert ids(api.get(ALL, params={name: value})) == [record["id"]], name
            assert api.get(ALL + "stats", params={name: value}).json()["count"] == 1, name
    assert len(ids(api.get(ALL, params={"since": "2001-01-01"}))) == 2


def test_stats_add_what_is_known(api, create):
    unknown = {"count": 0, "sum": None, "mean": None, "min": None, "max": None, "median": None, "p95": None}
    empty = api.get(ALL + "stats").json()
    assert (empty["count"], empty["by_agent"], empty["by_status"], empty["total_tokens"]) == (0, {}, {}, unknown)

    create("a", run_data(input_tokens=10, output_tokens=5, step_count=2, duration_ns=100), reward=1)
    create("a", run_data("failure", status="failed", input_tokens=30, step_count=1), reward=0.5)
    create("b", {"free": "form"})
    stats = api.get(ALL + "stats").json()
    assert stats["count"] == 3
    assert stats["by_status"] == {"completed": 1, "failed": 1}
    assert stats["by_outcome"] == {"success": 1, "failure": 1}
    assert stats["total_tokens"] == dict(zip(unknown, [2, 45, 22.5, 15, 30, 22.5, 30], strict=True))
    assert stats["outcome_score"] == dict(zip(unknown, [2, 1.5, 0.75, 0.5, 1, 0.75, 1], strict=True))
    assert stats["duration_ns"] == dict(zip(unknown, [1, 100, 100, 100, 100, 100, 100], strict=True))
    assert [(agent, figures["count"]) for agent, figures in stats["by_agent"].items()] == [("a", 2), ("b", 1)]
    assert stats["by_agent"]["a"]["step_count"]["sum"] == 3
    assert stats["by_agent"]["b"]["step_count"] == unknown


def test_stats_survive_the_largest_numbers(api, create):
    for _ in range(2):
        create(data=run_data(input_tokens=2**63 - 1, output_tokens=2**63 - 1), reward=1e308)
    stats = api.get(ALL + "stats").json()
    assert (stats["reward"]["mean"], stats["reward"]["sum"]) == (1e308, None)
    assert stats["total_tokens"]["sum"] == pytest.approx(2**65)


def test_process_summarises_now(api, create):
    record = create(data={"task": "Book a table for two"})
    assert record["searchable_summary"] is None
    assert "Book a table" in api.post(f"{ALL}{record['id']}/process").json()["searchable_summary"]


def test_a_posted_trajectory_becomes_searchable(embedder, service):
    with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as api:
        for agent_id, task in [("shop", "Refund a damaged parcel"), ("travel", "Book a flight to Oslo")]:
            api.post(ALL, json={"agent_id": agent_id, "data": {"task": task}}).raise_for_status()
        wait_for(lambda: all(record["searchable_summary"] for record in api.get(ALL).json()))
        assert service.drain(60)

        found = api.post(ALL + "search", json={"query": "money back for a broken package"}).json()
        assert (found["mode"], found["notice"]) == ("semantic", None)
        best = found["results"][0]
        assert best["trajectory"]["data"] == {"task": "Refund a damaged parcel"}
        assert 0 < best["similarity"] <= 1
        narrow = {"query": "parcel or flight", "agent_id": "travel", "include_data": False}
        (hit,) = api.post(ALL + "search", json=narrow).json()["results"]
        assert (hit["trajectory"]["agent_id"], "data" in hit["trajectory"]) == ("travel", False)


def test_the_trailing_slash_is_optional_and_never_redirected(api, create):
    one = ALL + create()["id"]
    for slash in ("", "/"):
        for path in ("/v1/trajectories", ALL + "stats", one, "/healthz", "/readyz", "/openapi.json"):
            assert api.get(path + slash).status_code == 200, path + slash
        assert api.post("/v1/trajectories" + slash, json={"agent_id": "a", "data": {}}).status_code == 200
        assert api.post(one + "/reward" + slash, json={"reward": 1}).status_code == 200
