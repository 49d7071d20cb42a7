import asyncio

import pytest

import otel_traj
from support.keys import new_key
from support.llm_openai import reply
from support.waiting import wait_for

URL = "/v1/feedback"
SECRET = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ" * 2


def test_a_key_that_only_sends_spans_gives_feedback_within_its_organisation(plain_service, create):
    run = create()["id"]
    url, sending = plain_service.url, new_key(plain_service, scopes=["ingest"])
    with otel_traj.Client(url, api_key=new_key(plain_service, "other")) as other:
        assert other.feedback("thumbs", 0, trajectory_id=run) == {"attached": False}

    async def give():
        async with otel_traj.AsyncClient(url, api_key=sending) as client:
            return [await client.feedback("thumbs", True, f"a\0 {SECRET}", trajectory_id=run) for _ in range(2)]

    assert asyncio.run(give()) == [{"attached": True}] * 2
    with otel_traj.Client(url, api_key=new_key(plain_service)) as client:
        record = client.get(run)
    [given] = record["feedback"]
    assert (given["value"], record["reward"], record["data"]) == (1, 1, {})
    assert given["comment"].startswith("a\ufffd [")
    assert SECRET not in given["comment"]


def test_bad_feedback_is_refused_by_its_field(api):
    good = {"name": "thumbs", "value": 1, "response_id": "r"}
    assert api.post(URL, json=good).status_code == 202
    for field, change in [
        ("name", {"name": ""}),
        ("value", {"value": "up"}),
        ("value", {"value": None}),
        ("comment", {"comment": "x" * 20_001}),
        ("trajectory_id", {"conversation_id": "c"}),
        ("trajectory_id", {"response_id": None}),
    ]:
        refused = api.post(URL, json=good | change)
        assert refused.status_code == 422
        assert field in refused.text


@pytest.mark.parametrize("content", [True, False])
def test_a_run_takes_feedback_inside_its_block_and_after(plain_service, openai_client, llm, content, caplog):
    llm.script(reply("Gone."))
    otel_traj.instrument(endpoint=plain_service.url, capture_content=content)
    try:
        with otel_traj.run() as run:
            openai_client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Where?"}])
            run.feedback("thumbs", 1)
        run.feedback("thumbs", 0, comment="wrong parcel")
        run.feedback("thumbs", float("nan"))
    finally:
        otel_traj.uninstrument()
    with otel_traj.Client(plain_service.url) as client:
        [record] = wait_for(lambda: client.list(status="completed"))
    expected = [(1, None), (0, "wrong parcel" if content else None)]
    assert [(given["value"], given["comment"]) for given in record["feedback"]] == expected
    assert (record["reward"], record["data"]["metadata"]["gaps"]) == (0, [] if content else ["no_content"])
    assert "Ignored feedback" in caplog.text
