"""Filters by attribute, statistics by label or system prompt, and ids that are given in part."""

import json
import re

import httpx
import pytest

from otel_traj.errors import InvalidInputError
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.prefixes import ids_named_by, match_ids
from support.cli_in_process import otel_traj
from support.spans import Tracing, assistant, otlp, system, user
from support.stored_runs import ORG, records, run_data, said, store
from support.waiting import wait_for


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


def table_lines(*arguments):
    return [re.sub(" +", " ", line) for line in otel_traj("stats", *arguments).stdout.splitlines()]


def test_slices_have_metrics_feedback_and_intervals(client):
    for number in range(10):
        metrics = {"resolved": float(number < 8), "turns": number}
        data = run_data("Help", attributes={"plan": "pro", "tag": ["x", "y"]}, metrics=metrics, group="g")
        run = client.update(
            client.create("bot", data)["id"], outcome_score=float(number > 0), tags=["a", "b"][number % 2 :]
        )
        if number < 2:
            client.feedback("thumbs", 0, trajectory_id=run["id"])
    client.feedback("thumbs", 1, trajectory_id=client.list(max_score=0)[0]["id"])
    client.create("bot", run_data("Help", attributes={"plan": "free\x1b[2J"}, status="failed"))
    client.create("bot", run_data("Help", status="running"))

    pro, free, without = client.stats(by="attribute:plan")["slices"]
    assert [(each["value"], each["count"]) for each in (pro, without)] == [("pro", 10), (None, 1)]
    # Wilson's interval for 8 of 10, as tables of it have it.
    expected = {"rate": 0.8, "hits": 8, "count": 10, "interval": pytest.approx([0.4902, 0.9433], abs=1e-4)}
    assert pro["metrics"]["resolved"]["rate"] == expected
    assert (pro["metrics"]["turns"]["mean"], pro["metrics"]["turns"]["rate"]) == (4.5, None)
    assert [pro["feedback"]["thumbs"]["rate"][name] for name in ("hits", "count")] == [1, 2]
    assert (pro["failure_rate"]["hits"], free["failure_rate"]["hits"], without["failure_rate"]) == (1, 1, None)
    assert (free["feedback"]["thumbs"]["count"], free["feedback"]["thumbs"]["rate"]) == (0, None)
    for by, counts in {
        "tag": {"b": 10, "a": 5, None: 2},
        "attribute:tag": {"x": 10, "y": 10, None: 2},
        "group": {"g": 10, None: 2},
        "agent": {"bot": 12},
        "model": {None: 12},
    }.items():
        assert {each["value"]: each["count"] for each in client.stats(by=by)["slices"]} == counts
    assert client.stats(by="tag", agent_id="nobody")["slices"] == []

    shown = table_lines("--by", "plan")
    assert "pro 10 10% (2-40, n=10) 0.90 (n=10) - - - -" in shown
    assert "pro 50% (9-91, n=2) 80% (49-94, n=10) 4.5 (n=10)" in shown
    assert "\x1b" not in "".join(shown)
    assert "None of these runs has the attribute plna. They have plan, tag." in table_lines("--by", "plna")
    page = re.sub(r"\s+", " ", httpx.get(f"{client.url}/overview?by=plan&attribute=tag=x").text)
    assert 'href="/?attribute=tag%3Dx&amp;attribute=plan%3Dpro">pro</a>' in page
    assert 'type="hidden" name="attribute" value="tag=x"' in page
    assert "8 of 10 · 49% to 94%" in page
    assert "attribute:plan" in otel_traj("stats", "--by", "attribute", exit_code=1).stderr


def test_a_system_prompt_is_one_version_whatever_recall_added_to_it(client):
    def run(*prompts):
        data = run_data("Where is my parcel?")
        data["turns"][0]["messages"][:0] = [said("system", prompt) for prompt in prompts]
        return client.create("bot", data)

    nothing = client.recall("Where is my parcel?")["text"]
    first = client.process(run("You help. Be brief.")["id"])
    recalled = client.recall("Where is my parcel?")["text"]
    assert first["id"] in recalled
    run(f"You help. Be brief.\n\n{recalled}")
    run(f"You help.\n{nothing}\nBe brief.")
    run("You help. Be brief.", recalled)
    second = run("You help. Be thorough.")
    run(recalled)

    slices = client.stats(by="system_prompt")["slices"]
    assert [(each["first_words"], each["count"]) for each in slices] == [
        ("You help. Be brief.", 4),
        ("You help. Be thorough.", 1),
        (None, 1),
    ]
    assert (slices[0]["first_id"], slices[0]["first_seen"]) == (first["id"], first["created_at"])
    assert [record["id"] for record in lines("export", "--system-prompt", slices[1]["value"])] == [second["id"]]
    shown = table_lines("--by", "system-prompt", "--limit", 1)
    assert (" You help. Be thorough." in shown, " You help. Be brief." in shown) == (True, False)


def with_ids(client, *digits):
    ids = [f"trajectory-{start}{'00000000-0000-0000-0000-000000000000'[len(start) :]}" for start in digits]
    times = {"created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z"}
    given = [{"id": each, "agent_id": "bot", "task": f"Task {each}", "data": run_data(each), **times} for each in ids]
    assert client.import_(given)["added"] == len(ids)
    return ids


def test_commands_take_a_unique_prefix_and_list_the_candidates_of_another(client):
    one, two, three = with_ids(client, "ab1", "ab2", "c")
    for text in ("ab1", "trajectory-ab1", one, one.removeprefix("trajectory-")):
        assert json.loads(otel_traj("show", text, "--json").stdout)["id"] == one
    for command in (["show"], ["export"], ["process"], ["search", "--like"], ["list", "--after"], ["rank", "c"]):
        message = otel_traj(*command, "ab", exit_code=1).stderr
        assert (one in message, two in message, three in message) == (True, True, False)
    assert "No trajectory has the id 'f'" in otel_traj("export", "c", "f", exit_code=1).stderr
    assert [record["id"] for record in lines("export", "ab2", "c", two)] == [two, three]
    assert lines("export", "c") == list(client.export(ids=[three]))
    assert "either ids or filters" in otel_traj("export", "c", "--tag", "x", exit_code=2).stderr
    with pytest.raises(InvalidInputError):
        list(client.export(ids=[]))


def test_a_prefix_never_deletes_more_than_was_meant(client):
    one, two, three = with_ids(client, "aaaaaaaa-1", "aaaaaaaa-2", "b")
    for ids in (["aaaaaaaa"], ["b"], ["b0000000", "aaaaaaaa"]):
        otel_traj("prune", *(f"--erase-id={each}" for each in ids), exit_code=1)
    assert client.erase(ids=["trajectory-b0000"])["erased"] == 0
    assert httpx.delete(f"{client.url}/v1/trajectories/trajectory-b000").status_code == 404
    assert len(client.list()) == 3
    assert "Erased 1 run" in otel_traj("prune", "--erase-id", "aaaaaaaa-1").stdout
    assert "deleted run" in otel_traj("prune", "--erase-id", "aaaaaaaa", exit_code=1).stderr
    assert "Erased 0 runs" in otel_traj("prune", "--erase-id", one).stdout
    assert {record["id"] for record in client.list()} == {two, three}


def test_search_finds_a_run_by_its_id_or_run_id(client):
    tracing = Tracing()
    with tracing.agent("bot", **{"otel_traj.run.attributes": '{"plan": "pro"}'}):
        tracing.chat([system("You help."), user("Where is my parcel?")], assistant("Here."))
    headers = {"content-type": "application/x-protobuf"}
    httpx.post(f"{client.url}/v1/traces", content=otlp(tracing.spans), headers=headers).raise_for_status()
    [traced] = wait_for(lambda: client.list(status="completed"))
    assert client.stats(by="system_prompt", attributes={"plan": "pro"})["slices"][0]["first_words"] == "You help."
    posted = client.create("other", run_data("Cancel it") | {"run_id": "ticket 7"})["id"]
    client.create("other", run_data("What about ticket 7?"))

    def first(query, **filters):
        return [hit["trajectory"]["id"] for hit in client.search(query, limit=1, **filters) if hit["similarity"] == 1]

    for query in (traced["data"]["run_id"], f" {traced['id']} ", traced["id"][11:19], traced["id"][:16]):
        assert first(query) == [traced["id"]]
        assert first(query, agent_id="other") == []
    assert first("ticket 7") == [posted]


def test_a_prefix_keeps_to_the_organisation_and_follows_a_merge(database):
    ours = store(database, "Help")
    records(database).create("another", "bot", run_data("Help") | {"run_id": "theirs"})
    with database.autocommit() as connection:
        connection.execute(
            "INSERT INTO otel_traj.ledger (organization_id, id, successor_id) VALUES (%s, 'trajectory-old', %s)",
            (ORG, ours),
        )
    for prefix in ("trajectory-", "ol", "trajectory-old"):
        assert [match.id for match in match_ids(database, ORG, prefix).matches] == [ours]
    for query, expected in (("trajectory-old", [ours]), ("theirs", [])):
        named = Filters(ORG, ids=ids_named_by(database, ORG, query))
        assert [run.id for run in records(database).newest(named, limit=9)] == expected
