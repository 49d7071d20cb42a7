"""What a file holds is never changed or dropped without a word."""

import json
import math

import pytest
from click.testing import CliRunner

from otel_traj_collector.cli.importing import convert


def chat_log(text, reward):
    return {"reward": reward, "messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Ok"}]}


def document(text, reward):
    return {"agent_id": "a", "reward": reward, "data": {"task": text}}


def atif(text, reward):
    steps = [{"source": "user", "message": text}, {"source": "agent", "message": "Ok"}]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": steps, "extra": {"reward": reward}}


def converted(records, encoding="utf-8", indent=None):
    text = "\n".join(json.dumps(record, ensure_ascii=False, indent=indent) for record in records)
    done = CliRunner().invoke(convert, ["-"], input=text.encode(encoding), catch_exceptions=False)
    return done.exit_code, [(r["task"], r["reward"]) for r in map(json.loads, done.stdout.splitlines())], done.stderr


each_shape = pytest.mark.parametrize("shape", [chat_log, document, atif])


@each_shape
def test_nan_rewards_are_missing_and_counted(shape):
    records = [shape("a", 1), shape("b", math.nan), shape("c", "nan"), shape("d", None)]
    assert converted(records) == (
        0,
        [("a", 1), ("b", None), ("c", None), ("d", None)],
        "-:2: reward is NaN, so the run has no reward. So it is with 1 more.\n",
    )


@each_shape
@pytest.mark.parametrize("indent", [None, 2])
def test_an_infinite_reward_is_refused(shape, indent):
    assert converted([shape("a", -math.inf), shape("b", 1)], indent=indent) == (
        1,
        [("b", 1)],
        "-:1: reward is '-Infinity'. Write a number such as 0.5.\n",
    )


@each_shape
def test_text_in_another_encoding_is_refused_and_not_garbled(shape):
    status, runs, said = converted([shape("tea", 1), shape("café", 1), shape("milk", 1)], "cp1252")
    assert (status, runs) == (1, [("tea", 1), ("milk", 1)])
    assert said == "-:2: broken JSON (its text is not UTF-8: save the file as UTF-8).\n"
    assert converted([shape("caf\ufffd", 1)]) == (0, [("caf\ufffd", 1)], "")
