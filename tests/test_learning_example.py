"""examples/learning against a real service, with a scripted llama.cpp and a game of one room that needs no Java."""

import importlib
import json
import re
import sys

import pytest

from support.llm import json_answer
from support.needs import ROOT

FOLDER = ROOT / "examples" / "learning"


@pytest.fixture
def example(monkeypatch):
    """Imports one of the example's modules, whose plain names must not outlast the test."""
    monkeypatch.syspath_prepend(FOLDER)
    yield importlib.import_module
    for path in FOLDER.glob("*.py"):
        sys.modules.pop(path.stem, None)


class Bedroom:
    """Each coat belongs in the wardrobe."""

    def start(self, fold, seed):
        self.coat, self.is_won = f"coat {seed}", False
        self.commands = [f"take {self.coat}", "look around"]
        return f"You are in the bedroom. You see a {self.coat}."

    def step(self, command):
        if command.startswith("take"):
            self.commands = [f"put {self.coat} in bed", "open wardrobe", "look around"]
        elif command.startswith("open"):
            self.commands = [f"put {self.coat} in bed", f"put {self.coat} in wardrobe", "look around"]
        self.is_won = command.endswith("in wardrobe")
        return "You are in the bedroom." if command == "look around" else f"You {command}."


def llama_cpp(request):
    """A token is a word. It opens the wardrobe for even coats, or when its system prompt says `open`."""
    body = request.json
    if request.path == "/tokenize":
        return json_answer({"tokens": body["content"].split()})
    if request.path == "/detokenize":
        return json_answer({"content": " ".join(body["tokens"])})
    memory, _, game = body["prompt"].partition("somewhere.")[2].partition("<|im_end|>")
    opens = "open" in memory or re.search(r"coat \d*[02468]\.", game)
    liked = ["take", "wardrobe"] if opens else ["take", "look"]
    options = [json.loads(option) for option in body["grammar"].removeprefix("root ::= ").split(" | ")]
    chosen = next(option for word in liked for option in options if word in option)
    return json_answer({"content": re.match(r" ?\S+", chosen)[0]})


@pytest.mark.slow
def test_the_experiment_learns_from_its_runs_and_resumes(example, service, embedder, llm, tmp_path):
    experiment, report = example("experiment"), example("report")
    llm.default = llama_cpp
    agent = experiment.Agent(Bedroom(), experiment.LlamaCpp(llm.url))
    tasks = [experiment.Task("train", seed, "bedroom", f"coat {seed}") for seed in range(28)]
    training, unseen, path = tasks[:24], tasks[24:], tmp_path / "final.csv"

    shown = experiment.prepare(agent, training, unseen, service.url)
    assert len(shown["filler"].split()) == len(shown["playbook"].split())
    assert all('open(container="wardrobe")' in text for text in shown["recalled"])
    assert not any(task.object in json.dumps([shown, [r.json for r in llm.requests]]) for task in unseen)

    experiment.evaluate(agent, unseen, shown, ["none"], path)
    experiment.evaluate(agent, unseen, shown, report.ARMS, path)
    rows = report.read_rows(path)
    won = {arm: [row["won"] for row in rows if row["arm"] == arm] for arm in report.ARMS}
    assert won == {"none": list("1010"), "filler": list("1010"), "recall": list("1111"), "playbook": list("1111")}
    assert rows[0]["commands"] == "take coat 24; open wardrobe; put coat 24 in wardrobe"
    assert "| Filler | 50% (15 to 85) | 0 | 2 |" in report.report(rows)


def test_intervals_match_known_values(example):
    report = example("report")
    assert report.wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    # Half of the groups are gained whole, so resampling is binomial.
    assert report.bootstrap([[n % 2] for n in range(100)]) == (0.4, 0.6)
    assert report.bootstrap([[n % 2] * 10 for n in range(10)]) == (0.2, 0.8)
