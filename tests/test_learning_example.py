"""examples/learning, whole, against a scripted model that copies a past run's answer or else takes the first action."""

import importlib
import json
import re
import subprocess
import sys

import pytest

from support import llm_openai
from support.needs import ROOT

FOLDER = ROOT / "examples" / "learning"
CONDITIONS = ("none", "random", "search")


@pytest.fixture
def example(monkeypatch):
    """Imports one of the example's modules, whose plain names must not outlast the test."""
    monkeypatch.syspath_prepend(FOLDER)
    yield importlib.import_module
    for path in FOLDER.glob("*.py"):
        sys.modules.pop(path.stem, None)


def imitate(request):
    system, user, *later = (message["content"] for message in request.json["messages"])
    if past := re.search(r'Answer: "(\w+)"', user):
        return llm_openai.reply(past[1])(request)
    fumbles = "month" in user and not later
    return llm_openai.reply("Hmm" if fumbles else re.search(r"one word: (\w+)", system)[1])(request)


def experiment(llm, output, *options):
    settings = ["--base-url", f"{llm.url}/v1", "--model", "m", "--training-tasks", "10", "--tasks", "8"]
    command = [sys.executable, FOLDER / "experiment.py", *settings, "--output", output, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=150)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_the_experiment_keeps_honest_books_and_resumes(llm, embedder, example, tmp_path):
    helpdesk, report = example("helpdesk"), example("report")
    training, tasks = helpdesk.tasks("train", 1)[:10], helpdesk.tasks("test", 1)[:8]
    llm.default = imitate
    llm.script(*[imitate] * 12, llm_openai.error(400, "Out of credit"))
    broken = experiment(llm, tmp_path)
    assert (broken.returncode, "Out of credit" in broken.stderr.splitlines()[-1]) == (1, True), broken.stderr
    done = experiment(llm, tmp_path)
    assert done.returncode == 0, done.stderr

    runs = lines(tmp_path / "memory.jsonl")
    successes = {run["id"]: run for run in runs if run["reward"] == 1}
    assert sorted(run["task"] for run in successes.values()) == sorted(task.text for task in training)
    assert {run["task"] for run in runs} == {task.text for task in training}
    tries = [request for request in llm.requests if request.json["temperature"]]
    assert len(runs) == len(tries)
    assert not any(task.text in json.dumps([runs, [r.json for r in tries]]) for task in tasks)

    shown = json.loads((tmp_path / "shown.json").read_text())["tasks"]
    evaluated = [request.json for request in llm.requests[len(tries) :]]
    assert {(body["model"], body["temperature"], body["max_tokens"]) for body in evaluated} == {("m", 0, 6)}
    prompts = [body["messages"][1]["content"] for body in evaluated]
    rows = {(row["task"], row["condition"]): row for row in lines(tmp_path / "results.jsonl")}
    assert set(rows) == {(task.id, condition) for task in tasks for condition in CONDITIONS}
    assert len(evaluated) == sum(len(row["replies"]) for row in rows.values())
    rules = {task.text: task.action for task in training}
    for task in tasks:
        none, drawn, found = (shown[task.id][condition] for condition in CONDITIONS)
        assert (none, len(drawn["ids"])) == ({"text": "", "ids": []}, len(found["ids"]))
        for condition, past in shown[task.id].items():
            sources = [successes[run_id]["task"] for run_id in past["ids"]]
            assert all(source in past["text"] for source in sources)
            assert any(prompt.startswith(f'{past["text"]}\n\nTask: "{task.text}"'.lstrip()) for prompt in prompts)
            action = rules[sources[0]] if sources else helpdesk.ACTIONS[0]
            assert (rows[task.id, condition]["action"], rows[task.id, condition]["solved"]) == (
                action,
                action == task.action,
            )
    assert any(past["random"]["ids"] != past["search"]["ids"] for past in shown.values())
    assert rows["test-000", "none"]["replies"] == ["Hmm", helpdesk.ACTIONS[0]]
    assert done.stdout == report.report(list(rows.values())) + "\n"

    whole, memory, asked = (tmp_path / "results.jsonl").read_text(), lines(tmp_path / "memory.jsonl"), len(llm.requests)
    (tmp_path / "results.jsonl").write_text(whole[:-20])
    assert experiment(llm, tmp_path).stdout == done.stdout
    assert (len(llm.requests), (tmp_path / "results.jsonl").read_text()) == (asked + 1, whole)
    assert lines(tmp_path / "memory.jsonl") == memory

    refused = experiment(llm, tmp_path, "--seed", "2")
    assert (refused.returncode, "other settings" in refused.stderr) == (1, True)


def test_splits_share_nothing_and_no_action_beats_chance(example):
    helpdesk, wordings = example("helpdesk"), example("wordings")
    sentences = [sentence for kind in wordings.WORDINGS.values() for sentence in kind]
    items = [item for split in wordings.ITEMS.values() for item in split]
    assert (len(set(sentences)), len(set(items))) == (150, len(items))
    assert not any(action in sentence.lower() for sentence in sentences for action in helpdesk.ACTIONS)
    used = [n for split in wordings.SPLITS.values() for n in range(15)[split]]
    assert used == list(range(15))
    tasks = helpdesk.tasks("test", 1)
    assert [sum(task.accepts(f'"{action.title()}."') for task in tasks) for action in helpdesk.ACTIONS] == [20] * 5
    assert not any(task.accepts(" or ".join(helpdesk.ACTIONS)) for task in tasks)


def test_intervals_match_known_values(example):
    report = example("report")
    assert report.wilson(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert report.wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    # Search wins every task of five kinds in ten, so resampling is binomial: n = 100 by task, and 10 by kind.
    rows = [
        {"task": n, "kind": n % 10, "condition": c, "shown": [], "action": "x", "solved": c == "search" and n % 2 == 0}
        for n in range(100)
        for c in CONDITIONS
    ]
    text = report.report([*rows, {**rows[2], "task": 100}])
    assert "| Search | 50% (40 to 60) |" in text
    assert "| Search against no memory | +50 | +40 to +60 | +20 to +80 | 50 / 0 |" in text
