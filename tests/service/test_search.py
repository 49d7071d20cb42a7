import asyncio
import json

import pytest

from otel_traj import AsyncClient, Client
from otel_traj.errors import InvalidInputError, NotFoundError
from support.cli_in_process import otel_traj
from support.stored_runs import run_data, used


@pytest.fixture
def client(embedder, service):
    with Client(service.url) as client:
        yield client


def ids(results):
    return [result["trajectory"]["id"] for result in results]


def test_similar_runs_leave_out_the_run_itself(client, service):
    refund = used("refund", {"order": 7}, "ok")
    run = client.create("support", run_data("My parcel arrived crushed", refund))["id"]
    assert client.similar(run).notice.startswith("No other run is stored yet.")
    alike = client.create("shop", run_data("The package was damaged in the post", refund))["id"]
    unlike = client.create("support", run_data("What is the weather in Paris?"))["id"]
    assert service.drain()
    assert ids(client.similar(run)) == [alike, unlike]
    assert ids(client.similar(run, agent_id="support")) == [unlike]
    assert "agent_id" in client.similar(alike, agent_id="shop").notice

    async def nearest():
        async with AsyncClient(service.url) as other:
            return await other.similar(run, limit=1, include_data=False)

    assert ids(asyncio.run(nearest())) == [alike]
    printed = otel_traj("search", "--like", run, "--json", "--url", service.url).stdout
    assert ids(json.loads(printed)["results"]) == [alike, unlike]


def test_a_run_that_cannot_be_compared_is_refused(client):
    with pytest.raises(NotFoundError):
        client.similar("trajectory-none")
    with pytest.raises(InvalidInputError, match="no task"):
        client.similar(client.create("support", {"metadata": {"status": "running"}, "turns": []})["id"])


@pytest.mark.parametrize("arguments", [[], ["refund", "--like", "x"]])
def test_the_command_takes_a_query_or_a_run(arguments):
    assert "either a QUERY or --like ID" in otel_traj("search", *arguments, exit_code=2).stderr


def test_an_empty_result_says_why(client, service):
    def why(**filters):
        results = client.search("refund", **filters)
        assert results == []
        return results.notice

    assert "no trajectories yet" in why(min_score=0.5)
    client.create("bot", run_data("Wait", status="running"))
    assert "still running" in why()
    run = client.create("support", run_data("Refund my teapot", user_id="ann"))["id"]
    assert service.drain()
    assert "the filter tool." in why(agent_id="support", tool="refund")
    assert "agent_id and user_id together" in why(agent_id="bot", user_id="ann")
    assert "none has a score yet" in why(min_score=0.5)
    assert "OTEL_TRAJ_JUDGE_MODEL" in why(max_score=0.5)
    client.reward(run, 0.2)
    assert "none has the score that was asked for" in why(min_score=0.5)
    assert "none has a score yet" in why(min_score=0.1, agent_id="bot")
    assert client.search("refund", min_score=0.1).notice is None
