import itertools
import json
from datetime import timedelta

import msgspec
import pytest

import otel_traj
from otel_traj import Client, InvalidInputError, NotFoundError
from otel_traj.background.trials import Trials
from otel_traj.errors import AccessError
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import cli_in_process, tries
from support.judge import says
from support.keys import bearer, new_key
from support.llm_openai import reply
from support.stored_runs import rows, run_data
from support.waiting import wait_for

AGENT = "shop/eu"
RULE = "Ask for the order's number first."


@pytest.fixture
def client(plain_service):
    with Client(plain_service.url) as client:
        yield client


def states(client):
    return [version["state"] for version in client.playbook(AGENT)["versions"]]


def teach(client, agent=AGENT, users=("ann", "bob", "cy")):
    """Stores a run of each user in which the same error was followed by the same fix. Returns their ids."""
    calls = (
        tries.call("refund_order", "Error: operation refused", order="A"),
        tries.call("unlock_order", order="A"),
        tries.call("refund_order", order="A"),
    )
    records = [
        msgspec.to_builtins(tries.run(1, *calls, agent=agent, group=None, user_id=f"{user} {agent}")) for user in users
    ]
    client.import_(records)
    return [record["id"] for record in records]


def post_run(client, status="completed", reward=None, **ids):
    """As a program in another language would."""
    given = client.playbook_text(AGENT, **ids)
    stored = client.create(AGENT, run_data("Help", status=status, attributes=given["attributes"]))
    if reward is not None:
        client.reward(stored["id"], reward)
    return given, stored["id"]


def test_real_runs_are_split_and_the_better_version_is_promoted(
    plain_service, client, llm, openai_client, strict_capture
):
    teach(client)
    assert cli_in_process.otel_traj("learn", "--agent", AGENT, "--url", plain_service.url).stdout
    [version] = client.playbook(AGENT)["versions"]
    assert "unlock_order" in version["text"]
    llm.default = lambda request: reply("Right" if "unlock_order" in json.dumps(request.json) else "Wrong")(request)
    otel_traj.instrument(endpoint=plain_service.url)
    texts = {}
    for _ in range(40):
        with otel_traj.run(agent_id=AGENT, attributes={"plan": "pro"}) as run:
            texts[run.trajectory_id] = rules = otel_traj.playbook()
            messages = [{"role": "system", "content": f"Help.\n{rules}"}, {"role": "user", "content": "Refund A"}]
            answer = openai_client.chat.completions.create(model="m", messages=messages).choices[0].message.content
            run.reward(answer == "Right")
    assert otel_traj.flush()
    assert client.wait()
    assert set(texts.values()) == {"", version["text"]}
    # A promotion waits while the new version is short of runs, as chance may leave it. These make up its share.
    shortfall = max(0, 2 * list(texts.values()).count("") - 40)
    on_new_side = (str(n) for n in itertools.count() if client.playbook_text(AGENT, run_id=str(n))["version"])
    for run_id in itertools.islice(on_new_side, shortfall):
        post_run(client, reward=1, run_id=run_id)
    for record in client.list(attributes={"plan": "pro"}):
        assert record["data"]["metadata"]["attributes"] == {
            "plan": "pro",
            "otel_traj.playbook.version": int(bool(texts.pop(record["id"]))),
            "otel_traj.playbook.trial": version["trial"]["id"],
        }
    assert texts == {}

    replicas = [Trials(plain_service.backend.database) for _ in range(2)]
    for job in replicas:
        job.start()
    try:
        wait_for(lambda: client.playbooks() == [{"agent_id": AGENT, "current": 1, "on_trial": None, "versions": 1}])
    finally:
        for job in replicas:
            job.stop()
    trial = client.playbook(AGENT)["versions"][0]["trial"]
    assert (trial["verdict"], trial["difference"], trial["interval"][0] > 0) == ("better", 1, True)
    assert trial["new"]["runs"] + trial["control"]["runs"] == trial["history"][-1]["runs"] == 40 + shortfall
    assert trial["new"]["tokens"] > 0
    wait_for(lambda: otel_traj.playbook(AGENT) == version["text"])
    client.prune(keep=0, attributes={"plan": "pro"})
    assert client.playbook(AGENT)["versions"][0]["trial"] == trial


def test_a_change_shows_at_once_in_its_own_process_and_stops_at_a_repository(client, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_TRAJ_URL", client.url)
    (tmp_path / "app" / ".git").mkdir(parents=True)
    folders = [tmp_path / "notes", tmp_path / "app" / "src"]

    def given():
        return [RULE in otel_traj.playbook(AGENT, project=folder) for folder in folders]

    assert given() == [False, False]
    client.edit_playbook(AGENT, add=[RULE], project=str(tmp_path), promote=True)
    assert given() == [True, False]
    client.edit_playbook(AGENT, add=[RULE], project=str(tmp_path / "app"), promote=True)
    assert given() == [True, True]


def test_a_harmful_version_is_withdrawn_and_not_learnt_again(client):
    teach(client)
    client.learn(AGENT)
    post_run(client, run_id="first")
    assert (client.learn(AGENT)["result"], states(client)) == ("waiting", ["on_trial"])
    for number in range(40):
        is_new = client.playbook_text(AGENT, run_id=str(number))["version"]
        post_run(client, *(("failed", None) if is_new else ("completed", 1)), run_id=str(number))
    assert client.playbook(AGENT)["versions"][0]["trial"]["verdict"] == "worse"
    assert (client.learn(AGENT)["result"], states(client)) == ("unchanged", ["withdrawn"])
    assert {client.playbook_text(AGENT, run_id=str(number))["text"] for number in range(8)} == {""}


def test_a_conversation_is_one_unit_and_late_or_changed_rewards_count(client):
    client.edit_playbook(AGENT, add=[RULE])
    runs = [post_run(client, conversation_id="c", run_id=str(number)) for number in range(3)]
    [side] = {"new" if given["text"] else "control" for given, _ in runs}
    post_run(client)

    def trial():
        return client.playbook(AGENT)["versions"][0]["trial"]

    assert [trial()[side][name] for name in ("runs", "units", "missing", "score")] == [3, 1, 1, None]
    assert "No run has a score" in trial()["notices"][0]
    for (_, stored), reward in zip((*runs, runs[0]), (0, 7, 0.25, 0.25), strict=True):
        client.reward(stored, reward)
    assert (trial()[side]["score"], trial()["verdict"], trial()["runs_needed"] > 100) == (0.5, "undecided", True)
    client.reward(runs[0][1], 3)
    assert "outside their range" in trial()["notices"][0]


def test_pruning_by_score_leaves_a_running_trial_as_it_was(plain_service, client):
    client.edit_playbook(AGENT, add=[RULE])
    ids = [post_run(client, reward=number % 2, conversation_id=f"c{number // 3}")[1] for number in range(9)]

    def trial():
        return client.playbook(AGENT)["versions"][0]["trial"]

    before = trial()
    assert client.prune(below_score=0.5)["pruned"] == 5
    assert trial() == before
    client.erase(ids=ids[:1])
    assert trial()["history"][-1]["runs"] == 8
    client.stop_trial(AGENT)
    assert rows(plain_service.backend.database, "SELECT * FROM otel_traj.pruned_trial_runs") == []


def test_reading_a_large_trial_leaves_the_look_to_the_job(client, monkeypatch):
    monkeypatch.setattr("otel_traj.background.trials._SMALL_TRIAL_RUNS", 0)
    client.edit_playbook(AGENT, add=[RULE])
    for run_id in "ab":
        post_run(client, run_id=run_id)
        assert client.playbook(AGENT)["versions"][0]["trial"]["history"][-1]["runs"] == 1
    assert client.stop_trial(AGENT)["versions"][0]["trial"]["history"][-1]["runs"] == 2


def test_people_edit_pin_remove_promote_stop_and_roll_back(client, api):
    assert client.playbook(AGENT)["versions"] == []
    secret = "ghp_" + "a1B2" * 9
    [one, two] = client.edit_playbook(AGENT, add=[RULE, f"Use {secret}."])["version"]["rules"]
    assert secret not in two["text"]
    assert api.post(f"/v1/playbooks/{AGENT}/promote").json()["current"] == 1
    assert client.edit_playbook(AGENT, pin=[one["id"]])["version"]["rules"][0]["pinned"]
    client.edit_playbook(AGENT, reword={one["id"]: "Be brief."})
    assert states(client) == ["current", "on_trial"]

    client.edit_playbook(AGENT, remove=[two["id"]])
    assert states(client) == ["retired", "stopped", "current", "on_trial"]
    texts = {client.playbook_text(AGENT, run_id=str(number))["text"].split("\n", 2)[2] for number in range(24)}
    assert texts == {f"- {text}\n[end of playbook]" for text in (RULE, "Be brief.")}
    assert client.stop_trial(AGENT)["on_trial"] is None
    assert [client.roll_back_playbook(AGENT)["current"] for _ in range(2)] == [1, 0]
    assert client.promote_playbook(AGENT, 4)["current"] == 4
    assert RULE in client.playbook_text(AGENT, version=1)["text"]

    with pytest.raises(InvalidInputError, match="is on trial"):
        client.stop_trial(AGENT)
    with pytest.raises(NotFoundError, match="no version 9"):
        client.roll_back_playbook(AGENT, 9)
    with pytest.raises(NotFoundError, match="no rule"):
        client.edit_playbook(AGENT, remove=["r-0"])
    with pytest.raises(NotFoundError, match="no stored run"):
        client.learn("nobody")

    client.edit_playbook(AGENT, add=["Run make."], project="/src/app", promote=True)
    folders = ("/src/app/web", "/src/apple", None)
    assert ["make" in client.playbook_text(AGENT, project=each)["text"] for each in folders] == [True, False, False]


def test_erasure_takes_a_rule_out_of_every_version_and_pruning_does_not(plain_service, client):
    erasures = [
        (False, lambda agent, ids: client.delete(ids[0])),
        (False, lambda agent, ids: client.erase(user_id=f"ann {agent}")),
        (False, lambda agent, ids: client.prune(keep=0)),
        (True, lambda agent, ids: client.erase(ids=ids[:1])),
        (True, lambda agent, ids: client.erase(user_id=f"ann {agent}")),
        (True, lambda agent, ids: client.prune(keep=0, agent_id=agent)),
    ]
    for number, (is_pruned, erase) in enumerate(erasures):
        agent = f"shop-{number}"
        ids = teach(client, agent, users=("ann", "bob", "cy", "di"))
        client.learn(agent)
        client.edit_playbook(agent, add=[RULE], promote=True)
        client.delete(ids[3])
        if is_pruned:
            assert client.prune(older_than=timedelta(microseconds=1), agent_id=agent)["pruned"] == 3
        assert "unlock_order" in client.playbook_text(agent)["text"]
        assert sorted(client.playbook(agent)["versions"][0]["rules"][0]["runs"]) == sorted(ids[:3])

        erase(agent, ids)
        stored = str(rows(plain_service.backend.database, "SELECT body FROM otel_traj.playbook_versions"))
        assert ("unlock" in stored, ids[0] in stored) == (False, False), number
        text = client.playbook_text(agent)["text"]
        assert ("unlock" in text, RULE in text) == (False, True)


def test_an_agents_key_gets_the_text_over_rest_and_mcp_and_no_other_organisations(plain_service, client, api):
    client.edit_playbook(AGENT, add=[RULE], promote=True)
    client.edit_playbook(AGENT, add=["Be brief."])
    with Client(plain_service.url, api_key=new_key(plain_service, scopes=["ingest"])) as sender:
        assert RULE in sender.playbook_text(AGENT)["text"]
        with pytest.raises(AccessError):
            sender.playbook(AGENT)
        expected = sender.playbook_text(AGENT, conversation_id="c")

    def over_mcp(key):
        call = {"name": "get_playbook", "arguments": {"agent_id": "other", "conversation_id": "c"}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        headers = {"accept": "application/json, text/event-stream"} | bearer(key)
        return api.post("/mcp", params={"agent_id": AGENT}, json=message, headers=headers).json()["result"]

    result = over_mcp(new_key(plain_service, scopes=["read"]))
    assert result["content"][0]["text"] == expected["text"]
    assert result["_meta"].items() >= expected["attributes"].items()
    assert over_mcp(new_key(plain_service, "rival"))["content"][0]["text"] == "There are no rules."


def test_the_judge_words_the_rules_and_learning_does_without_it(database, database_url, llm):
    worded = "Always call `unlock_order` first, then `refund_order`."
    judge = JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted", sample_rate=0)
    with running(Settings(port=0, database_url=database_url, judge=judge)) as service, Client(service.url) as client:
        teach(client)
        llm.default = lambda request: says("No JSON")
        plain = client.learn(AGENT)
        assert "did not word" in plain["notice"]
        assert "- Call `unlock_order` before you call `refund_order`." in plain["version"]["text"]
        llm.default = lambda request: says(json.dumps({"rules": [{"numbers": [1], "text": worded}]}))
        assert [(edit["kind"], edit["text"]) for edit in client.learn(AGENT)["edits"]] == [("reword", worded)]
        assert client.learn(AGENT)["result"] == "unchanged"
