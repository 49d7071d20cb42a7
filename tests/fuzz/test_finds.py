"""Every input that fuzzing once failed on, and enough of the seeds to keep the targets working. Needs no atheris."""

from pathlib import Path

import pytest

from fuzz import seeds
from fuzz.targets import TARGETS, run_input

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
