"""The files that `otel-traj run --output` leaves behind when it is killed."""

import pytest

from otel_traj.document import Message, Text
from otel_traj.formats.importers import spool
from otel_traj.formats.importers.registry import read_paths
from otel_traj.observation import ModelCall


def line(number, text):
    prompt = [Message("user", [Text(text)])]
    call = ModelCall(trace_id=f"{number:032x}", span_id=f"{number:016x}", start_ns=number, end_ns=number, input=prompt)
    return spool.write_line([call])


@pytest.mark.parametrize(("cut", "whole"), [(1, 4), (9, 3)])
def test_lines_of_any_length_are_read_but_for_an_unfinished_one(tmp_path, cut, whole):
    texts = ["one", "é" * 2**21, "three", "four"]
    lines = [line(number, text) for number, text in enumerate(texts, 1)]
    (tmp_path / "1.jsonl").write_bytes(b" \n".join(lines)[:-cut])
    records = list(read_paths([tmp_path]))
    assert [r.trajectory.data["turns"][0]["messages"][0]["content"][0]["text"] for r in records] == texts[:whole]
