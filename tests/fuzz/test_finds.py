"""Every input that fuzzing once failed on, and enough of the seeds to keep the targets working. Needs no atheris."""

from pathlib import Path

import pytest

from fuzz import seeds
from fuzz.targets import TARGETS, run_input
from otel_traj.dialects import genai
from otel_traj.dialects import values as literals
from otel_traj.formats.files.json_values import json_values
from otel_traj.otlp import bounds

FINDS = sorted(Path(__file__).parent.glob("finds/*/*.input"))


@pytest.mark.parametrize("path", FINDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_find_stays_mended(path):
    run_input(path.parent.name, path.read_bytes())


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_passes_its_seeds(target):
    inputs = seeds.inputs_of(target)
    assert inputs
    for data in inputs:
        run_input(target, data)


def test_a_readers_bug_is_not_hidden_from_the_fuzzer(monkeypatch):
    monkeypatch.setattr(genai, "read", lambda _span, _memo: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_input("providers", seeds.inputs_of("providers")[0])


@pytest.mark.parametrize(("entries", "says"), [([], "let through"), ([None] * 99, "was refused")])
def test_the_seeds_notice_a_weigher_that_miscounts(monkeypatch, entries, says):
    monkeypatch.setattr(bounds, "_entries", lambda _message, _path: entries)
    with pytest.raises(AssertionError, match=says):
        test_a_target_passes_its_seeds("bounds")


def test_a_last_record_that_is_cut_short_is_named_by_the_line_of_its_fault():
    assert [line for line, _ in json_values(['{}\n{}\n{"a": "b\nc\nd'])] == [1, 2, 3]


def test_records_after_a_broken_one_are_found_when_their_line_ends_a_block():
    values = [value for _, value in json_values(['[{"a":[{},{"a":1}\n', "{\n"])]
    assert {"a": 1} in values


def test_text_that_str_would_not_write_stays_text():
    assert literals.literal(r"['\d']") == r"['\d']"
    assert literals.literal(r"['\\d', -1e-07, (b'', None)]")[:2] == ["\\d", -1e-07]
