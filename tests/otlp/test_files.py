import gzip
import json

import pytest
import zstandard

from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.registry import read_paths
from otel_traj.otlp import read_protobuf
from support.needs import ROOT, shared
from support.otlp_files import read_file
from support.otlp_json import as_dumped_json, as_otlp_json

FOLDER = ROOT / "tests/recordings/otlp/google-adk--weather"
BODIES = {signal: (FOLDER / f"{signal}-001.pb").read_bytes() for signal in ("traces", "logs")}
BATCHES = [read_protobuf(body, signal) for signal, body in BODIES.items()]
REQUESTS = [as_otlp_json(body, signal) for signal, body in BODIES.items()]
LINES = "".join(json.dumps(request) + "\n" for request in REQUESTS)


def framed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


DUMPS = {
    "lines": LINES.encode(),
    "array": json.dumps(REQUESTS, indent=2).encode(),
    "indented": "\n".join(json.dumps(request, indent=2) for request in REQUESTS).encode(),
    "one line": LINES.replace("\n", "").encode(),
    "python": json.dumps([as_dumped_json(body, signal) for signal, body in BODIES.items()]).encode(),
    "tempo": LINES.replace("resourceSpans", "batches")
    .replace("scopeSpans", "instrumentationLibrarySpans")
    .replace('"scope":', '"instrumentationLibrary":')
    .encode(),
    "windows": ("\n" + LINES).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "utf-16-be": LINES.encode("utf-16-be"),
    "gzip": gzip.compress(LINES.encode()),
    "zstd": b"".join(zstandard.compress(line.encode()) for line in LINES.splitlines(keepends=True)),
    "framed": framed(BODIES.values()),
    "framed zstd": framed(map(zstandard.compress, BODIES.values())),
    "framed zstd json": framed(map(zstandard.compress, LINES.encode().splitlines())),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "dump").write_bytes(data)
        items = list(read_paths([tmp_path / "dump"]))
        faults = [item.message.removeprefix(f"{tmp_path}/") for item in items if isinstance(item, Fault)]
        return [item.batch for item in items if not isinstance(item, Fault)], faults

    return read


@pytest.mark.parametrize("kind", DUMPS)
def test_every_kind_of_dump_gives_the_same_batches(read, kind):
    assert read(DUMPS[kind]) == (BATCHES, [])


def test_broken_lines_are_named_and_the_rest_go_in(read):
    first, second = LINES.splitlines()
    batches, faults = read("\n".join([first[40:200], first, first[:99], "", '{"a": 1}', second, "{"]).encode())
    assert batches == BATCHES
    assert sorted({fault.split(": ")[0] for fault in faults}) == ["dump:1", "dump:3", "dump:5", "dump:7"]


@pytest.mark.parametrize("kind", ["gzip", "zstd", "framed"])
def test_a_file_that_is_cut_short_gives_what_it_holds(read, kind):
    batches, faults = read(DUMPS[kind][:-30])
    assert batches == BATCHES[:1]
    assert "cut short" in faults[0]


@pytest.mark.parametrize("pattern", ["otlp-agent-prism/*.json", "otlp-agentevals-tempo/*.json", "otlp-proto-*/*.json"])
def test_public_dumps_are_read_whole(pattern):
    batches = [read_file(path) for path in shared("public").glob(pattern)]
    assert batches
    assert all((batch.spans or batch.logs) and not batch.rejected for batch in batches)
