import json
import random

import httpx
import pytest
from click.testing import CliRunner

from otel_traj import Client, InvalidInputError
from otel_traj.document import format_time, trajectory_id
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.cli.importing import import_files
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.judge import vectors, verdict
from support.llm import ScriptedServer
from support.terminal import terminal_output

MESSAGES = [{"role": "user", "content": "Refund my teapot"}, {"role": "assistant", "content": "Done."}]


@pytest.fixture
def service(database_url, llm):
    """With a judge, and scripted embeddings."""
    llm.default = verdict()
    with ScriptedServer(vectors) as embeddings:
        settings = Settings(
            port=0,
            database_url=database_url,
            embedding_model="tiny",
            embedding_base_url=embeddings.url,
            judge=JudgeSettings("judge", f"{llm.url}/v1", "sk-scripted"),
        )
        with running(settings) as service:
            yield service


def send(service, records):
    text = "\n".join(record if isinstance(record, str) else json.dumps(record) for record in records)
    return CliRunner().invoke(import_files, ["-", "--url", service.url], input=text, catch_exceptions=False)


def stored(service):
    return {record["id"]: record for record in httpx.get(f"{service.url}/v1/trajectories?limit=1000").json()}


def random_record(rng, number):
    def words():
        return "".join(rng.choices(["refund ", "é", "😀", '"', "\\", "\n", "{", ",", "NULL"], k=rng.randint(1, 8)))

    def maybe(value):
        return rng.choice([None, value])

    reward, judge_score = maybe(rng.uniform(-5, 5)), maybe(rng.random())
    source = rng.choice(["direct", "reward" if reward is not None else "judge" if judge_score is not None else None])
    judging = {"state": "done", "reason": None, "model": "m", "input_tokens": 9, "output_tokens": 1, "cost_usd": 0.25}
    messages = [{"role": role, "content": [{"type": "text", "text": words() + "\0"}]} for role in ("user", "assistant")]
    standard = {"schema_version": 1, "run_id": f"run-{number}", "turns": [{"messages": messages}], "later": 1}
    odd_time = standard | {"metadata": {"start_time": "yesterday"}}
    return {
        "id": trajectory_id(f"run-{number}"),
        "agent_id": words(),
        "organization_id": "default",
        "task": maybe(words()),
        "searchable_summary": words(),
        "lessons": [words() for _ in range(rng.randint(0, 2))],
        "tags": list(dict.fromkeys(words() for _ in range(rng.randint(0, 3)))),
        "reward": reward,
        "outcome_score": judge_score if source == "judge" else source and rng.random(),
        "score_source": source,
        "score_reasoning": maybe(words()),
        "judge_score": judge_score,
        "rank_score": maybe(rng.random()),
        "feedback": [],
        "processing": {"state": "done", "error": None} | ({} if judge_score is None else {"judge": judging}),
        "created_at": format_time(rng.randrange(10**18, 17 * 10**17)),
        "updated_at": format_time(rng.randrange(10**18, 17 * 10**17)),
        "data": rng.choice([standard, odd_time, {"z": "1", "turns": [{"messages": [{"role": "User"}]}]}, {}]),
    }


def test_a_backup_comes_back_unchanged_and_is_not_judged_again(service, llm):
    rng = random.Random(7)
    backup = [random_record(rng, number) for number in range(40)]
    assert send(service, backup).stdout == f"Added 40 runs to {service.url}.\n"
    assert service.drain()
    restored = stored(service)
    assert [json.dumps(restored[record["id"]]) for record in backup] == [json.dumps(record) for record in backup]
    assert not llm.requests

    with Client(service.url) as client:
        client.delete(backup[0]["id"])
        client.update(backup[1]["id"], tags=["mine"])
        before = stored(service)
        again = send(service, backup)
        assert again.stdout.endswith("It had 39 already. Left out 1 that had been deleted.\n")
        assert (again.exit_code, stored(service)) == (0, before)

        unjudged = next(r for r in backup[2:] if r["judge_score"] is None and r["rank_score"] is None)
        changed = client.update(unjudged["id"], data={"task": "Something else"})
        assert (changed["searchable_summary"], changed["lessons"]) == (None, [])


def test_logs_are_scored_and_judged_and_bad_records_named(service):
    log = {"reward": 0.25, "messages": MESSAGES}
    too_deep = log | {"run_id": "deep", "note": json.loads("[" * 300 + "]" * 300)}
    done = send(service, [log, "{oops", too_deep, log])
    assert (done.exit_code, done.stdout) == (1, f"Added 2 runs to {service.url}.\n")
    assert [line[:4] for line in done.stderr.splitlines()] == ["-:2:", "-:3:"]
    assert service.drain()
    record, _ = stored(service).values()
    assert (record["outcome_score"], record["score_source"], record["judge_score"]) == (0.25, "reward", 0.9)

    posted = [{"agent_id": "a", "data": {}, "outcome_score": 7}, {"agent_id": "a", "data": {"task": "x"}}]
    answer = httpx.post(f"{service.url}/v1/trajectories/import", json={"trajectories": posted}).json()
    assert (answer["added"], [refusal["index"] for refusal in answer["refused"]]) == (1, [0])


def test_the_client_imports_records_and_the_route_refuses_rewards_that_are_not_finite(service):
    record = {"id": "mine", "agent_id": "a", "reward": 0.5, "data": {"task": "x"}}
    with Client(service.url) as client:
        assert client.import_([record]) == {"added": 1, "known": 0, "deleted": 0, "refused": []}
        assert client.import_(client.export())["known"] == 1
        assert client.get("mine")["reward"] == 0.5
        for wrong in (record, "backup.jsonl", [record | {"reward": float("nan")}]):
            with pytest.raises(InvalidInputError):
                client.import_(wrong)
    posted = [record | {"id": str(reward), "reward": float(reward)} for reward in ("nan", 1, "-inf")]
    answer = httpx.post(f"{service.url}/v1/trajectories/import", content=json.dumps({"trajectories": posted})).json()
    assert (answer["added"], [refusal["index"] for refusal in answer["refused"]]) == (1, [0, 2])


def test_a_terminal_shows_progress(service, tmp_path):
    (path := tmp_path / "log.json").write_text(json.dumps(MESSAGES))
    shown = terminal_output("import", path, "--url", service.url)
    assert "100%" in shown
    assert "Added 1 run" in shown
