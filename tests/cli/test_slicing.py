"""Filters by attribute, statistics by label or system prompt, and ids that are given in part."""

import json

import httpx
import pytest

from otel_traj import Client
from otel_traj.errors import InvalidInputError
from support.cli_in_process import otel_traj
from support.stored_runs import run_data


@pytest.fixture
def client(service, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
    with Client() as client:
        yield client


def lines(*arguments):
    return [json.loads(line) for line in otel_traj(*arguments).stdout.splitlines()]


def test_any_attribute_filters_everywhere(client):
    odd = "a=b & 'c' %s {d}\\"
    attributes = {"plan": "pro", "seats": 3, "beta": True, "flags": ["x", "y"], "geo": {"city": "Köln"}, "odd": odd}
    pro = client.create("bot", run_data("Where is my parcel?", attributes=attributes))["id"]
    free = client.create("bot", run_data("Where is my parcel?", attributes={"plan": "free", "seats": 3}))["id"]
    client.create("bot", run_data("Where is my parcel?"))

    def listed(**wanted):
        return {record["id"] for record in client.list(attributes=wanted)}

    for name, value in attributes.items():
        assert listed(**{name: value}) == ({pro, free} if name == "seats" else {pro})
    assert listed(seats="3", plan="free") == {free}
    assert listed(flags="y") == listed(**{"geo.city": "Köln"}) == {pro}
    assert listed(flags=["x", "z"]) == listed(plan="pr") == listed(plan="") == set()
    assert [hit["trajectory"]["id"] for hit in client.search("parcel", attributes={"plan": "pro"})] == [pro]
    assert client.stats(attributes={"seats": 3})["count"] == 2
    assert [record["id"] for record in lines("export", "--attribute", "seats=3", "--attribute", f"odd={odd}")] == [pro]

    for unusable in ({"plan": None}, {"plan": []}, {"a=b": 1}, "plan=pro"):
        with pytest.raises(InvalidInputError):
            client.prune(keep=0, attributes=unusable)
    for unusable in ([], ["plan"], ["=pro"]):
        refused = httpx.post(f"{client.url}/v1/trajectories/prune", json={"keep": 0, "attribute": unusable})
        assert (refused.status_code, refused.json()["field"]) == (422, "attribute")
    assert "NAME=VALUE" in otel_traj("prune", "--keep", 0, "--attribute", "plan", exit_code=2).stderr
    assert otel_traj("prune", "--keep", 0, "--attribute", "plan=free").stdout == "Deleted 1 run.\n"
    assert listed(seats=3) == {pro}
