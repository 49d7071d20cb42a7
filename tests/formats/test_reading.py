import gzip
import json
import math

import pytest

from otel_traj.formats.files import sources
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.otlp import read_json
from otel_traj.otlp.json_writing import write_json_logs, write_json_traces
from support.letta_code import RECORDINGS, assistant, call, converted, header, lines, recorded, user
from support.needs import ROOT
from support.otlp_files import read_file

SAVED = {
    "array": lambda records: json.dumps(records).encode(),
    "indented array": lambda records: json.dumps(records, indent=2).encode(),
    "indented": lambda records: "\n".join(json.dumps(record, indent=0) for record in records).encode(),
    "one line": lambda records: lines(records).replace("\n", "").encode(),
    "windows": lambda records: ("\n" + lines(records)).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda records: lines(records).encode("utf-16"),
    "utf-16-le": lambda records: ("\n" + lines(records)).encode("utf-16-le"),
    "gzip": lambda records: gzip.compress(lines(records).encode()),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", ["two_turns/messages.jsonl", "two_turns/stream_json.jsonl"])
def test_however_a_file_is_saved_and_wherever_its_pieces_end_it_reads_the_same(tmp_path, monkeypatch, name, how):
    expected = converted(RECORDINGS / name)
    monkeypatch.setattr(sources, "_PIECE_BYTES", 2001)
    (tmp_path / "saved").write_bytes(SAVED[how](recorded(name)))
    assert converted(tmp_path / "saved") == expected


def test_records_are_read_one_at_a_time():
    blocks = iter(["[\n", *(f' {{"n":\n {n}}},\n' for n in range(1000)), "]"])
    values = json_values(blocks)
    assert [next(values), next(values)] == [(2, {"n": 0}), (4, {"n": 1})]
    assert len(list(blocks)) > 990


def test_a_broken_item_of_an_array_costs_no_other():
    text = json.dumps([{"a": {"b": n}} for n in range(3)], indent=2).replace('"b": 1', '"b": one')
    read = [(line, None if isinstance(value, Broken) else value) for line, value in json_values(text.splitlines(True))]
    assert read == [(2, {"a": {"b": 0}}), (9, None), (12, {"a": {"b": 2}})]


def test_a_conversation_that_quotes_otlp_is_still_a_conversation(tmp_path):
    quoting = call("a") | {"arguments": {"resourceSpans": []}}
    (tmp_path / "log").write_text(lines([header(), user(1, "Send it"), assistant(2, quoting)]))
    [document], faults = converted(tmp_path / "log")
    assert (document["task"], faults) == ("Send it", [])


def test_recorded_spans_and_logs_survive_being_written_as_json():
    for path in (ROOT / "tests/recordings/otlp").glob("*/*.pb"):
        batch = read_file(path)
        assert read_json(write_json_traces(batch.spans), "traces").spans == batch.spans
        assert read_json(write_json_logs(batch.logs), "logs").logs == batch.logs
    [span, *_] = read_file(ROOT / "tests/recordings/otlp/google-adk--weather/traces-001.pb").spans
    span.attributes = {"odd": [None, -math.inf, 2**62, 1.0, {"deep": True}]}
    assert read_json(write_json_traces([span]), "traces").spans == [span]
