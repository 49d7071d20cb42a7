"""Recordings of real coding agents, which `make test-coding-agents` makes, against what their model received."""

import pytest

from otel_traj.formats.files.sources import Record
from otel_traj.formats.importers.registry import read_paths
from support import sessions


@pytest.mark.parametrize("name", sorted(path.stem for path in sessions.RECORDINGS.glob("*.json")))
def test_a_recording_reads_as_the_model_saw_it(name, tmp_path):
    recording = sessions.restore(name, tmp_path)
    items = read_paths([tmp_path / relative for relative in recording["files"]])
    runs = [item.trajectory for item in items if isinstance(item, Record)]
    sessions.compare(runs, recording["calls"], recording["tasks"])
