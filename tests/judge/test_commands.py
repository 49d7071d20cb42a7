import json
import re

import pytest

from otel_traj import Client
from otel_traj.errors import SetupError
from otel_traj.judge.settings import JudgeSettings
from otel_traj_collector.cli.agreement import auc, share
from otel_traj_collector.settings.options import MODELS
from support.cli import started
from support.cli_in_process import error_line, otel_traj
from support.judge import after, by_worth, says, verdict
from support.stored_runs import ORG, records, rows, run_data, store, used
from support.waiting import wait_for


def test_process_retries_what_failed_and_nothing_else(serving, llm):
    client = serving()
    bad, good = (client.create(agent, run_data("Refund my parcel"))["id"] for agent in ("a", "b"))
    llm.script(says("Oops"))
    done = otel_traj("process", bad, "--url", client.url, exit_code=1)
    assert done.stdout.startswith(f"{bad}  failed  The judge's answer")
    assert otel_traj("process", "--agent", "b", "--url", client.url).stdout == f"{good}  done  judged 0.90\n"
    assert otel_traj("process", "--failed", "--url", client.url).stdout == f"{bad}  done  judged 0.90\n"
    assert len(json.loads(otel_traj("process", "--all", "--json", "--url", client.url).stdout)) == 2
    assert len(llm.requests) == 5
    assert "Say what to process" in error_line("process", "--url", client.url)


def test_agreement_compares_the_judge_with_rewards_and_the_baseline(serving, llm):
    client, llm.default = serving(), by_worth
    assert "Too few runs" in otel_traj("process", "--agreement", "--url", client.url).stdout
    for count, reward, worth, steps in [(8, 1, 0.9, 0), (2, 1, 0.2, 1), (4, 0, 0.6, 0), (6, 0, 0.1, 1)]:
        for _ in range(count):
            data = run_data("Refund", *[used("look_up", {}, "Found")] * steps, answer=f"worth {worth}")
            client.reward(client.create("support", data)["id"], reward)
    client.create("support", run_data("Refund", answer="worth 0.5"))
    report = json.loads(otel_traj("process", "--agreement", "--unjudged", "--json", "--url", client.url).stdout)
    values = {name: value["value"] if isinstance(value, dict) else value for name, value in report.items()}
    assert values == {
        "runs": 20,
        "successes": 10,
        "failures": 10,
        "rewarded_but_unjudged": 0,
        "true_positives": 8,
        "false_positives": 4,
        "auc": 0.92,
        "precision": 8 / 12,
        "recall": 0.8,
        "fewer_messages_auc": 0.7,
        "enough_runs": True,
    }
    text = otel_traj("process", "--agreement", "--agent", "support", "--url", client.url).stdout
    assert re.search(r"AUC +0.92 \(95% interval 0.\d\d to 0.9\d\)", text)
    assert len(llm.requests) == 21


def test_intervals_keep_their_width_on_few_runs():
    perfect = auc([(1, True), (0.9, True), (0.1, False), (0, False)])
    assert (perfect.value, perfect.low < 0.5, perfect.high) == (1, True, 1)
    assert auc([(1, True)]) is None
    assert str(share(8, 10)) == "0.80 (95% interval 0.49 to 0.94)"


@pytest.mark.slow
def test_workers_share_a_queue_and_take_over_from_a_killed_one(database, database_url, judge_env, llm):
    llm.script(after(llm.gate(), verdict()))
    runs = [store(database, "Refund parcel 0")]
    command = ("worker", "--database-url", database_url)
    with started(*command, env=judge_env) as doomed:
        wait_for(lambda: llm.requests and not rows(database, "SELECT 1 FROM otel_traj.processing_queue"))
        doomed.kill()
    rows(database, "UPDATE otel_traj.judge_queue SET due_at = now()")
    rows(database, "UPDATE otel_traj.judge_calls SET expires_at = now()")
    with started(*command, env=judge_env) as one, started(*command, env=judge_env) as other:
        assert all("is processing" in process.stdout.readline() for process in (one, other))
        runs += [store(database, f"Refund parcel {number}") for number in range(1, 12)]
        wait_for(lambda: all(records(database).get(ORG, run).processing.state == "done" for run in runs))
    assert (one.returncode, other.returncode, len(llm.requests)) == (0, 0, 13)
    assert {records(database).get(ORG, run).judge_score for run in runs} == {0.9}


def test_serve_takes_the_judge_from_its_options(database_url, judge_env, llm, tmp_path):
    (tmp_path / "rubric.txt").write_text("Politeness is all.")
    options = ("--judge-model", "from-option", "--judge-rubric-file", tmp_path / "rubric.txt")
    with (
        started("serve", "--port", 0, "--grpc-port", 0, "--database-url", database_url, *options, env=judge_env) as up,
        Client(up.stdout.readline().split()[-1]) as client,
    ):
        run = client.create("support", {"question": "Where is my parcel?", "answer": "In Paris."})["id"]
        wait_for(lambda: client.get(run)["processing"]["state"] == "done")
        assert client.get(run)["judge_score"] == 0.9
    assert (llm.requests[0].json["model"], b"Politeness is all." in llm.requests[0].body) == ("from-option", True)


def test_the_options_show_the_real_defaults(judge_env, monkeypatch):
    for name, value in judge_env.items():
        monkeypatch.setenv(name, value)
    assert JudgeSettings.read({option.name: option.default for option in MODELS}) == JudgeSettings.read()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BASE_URL", ""),
        ("BASE_URL", "localhost:8000"),
        ("API_KEY", "clé"),
        ("CONCURRENCY", "0"),
        ("SAMPLE_RATE", "50"),
        ("SAMPLE_RATE", "nan"),
        ("DAILY_TOKENS", "1M"),
        ("MAX_INPUT_TOKENS", "10"),
        ("TIMEOUT", "soon"),
        ("RUBRIC_FILE", "missing.txt"),
    ],
)
def test_a_bad_setting_is_named(judge_env, monkeypatch, name, value):
    for variable, text in (judge_env | {f"OTEL_TRAJ_JUDGE_{name}": value}).items():
        monkeypatch.setenv(variable, text)
    with pytest.raises(SetupError, match=f"OTEL_TRAJ_JUDGE_{name}"):
        JudgeSettings.read()
