import gzip
import json
import runpy
import shutil
from pathlib import Path

from support import cli_in_process
from support.cli import otel_traj
from support.needs import shared
from support.otlp_files import RECORDINGS
from support.spans import otlp


def test_recorded_traffic_is_converted_exactly():
    differences = runpy.run_path(shared("checks/conformance.py"))["differences"]
    faults = {}
    for path in RECORDINGS.rglob("truth.json"):
        truth = json.loads(path.read_bytes())
        printed = cli_in_process.otel_traj("convert", *(path.parent / file["name"] for file in truth["files"])).stdout
        faults[path.parent.name] = list(differences([json.loads(line) for line in printed.split("\n") if line], truth))
    assert faults
    assert {name: found for name, found in faults.items() if found} == {}


def test_all_paths_are_one_pool_and_a_bad_file_costs_no_other(tracing, tmp_path):
    with tracing.agent():
        tracing.tool_loop()
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/root.pb.gz").write_bytes(gzip.compress(otlp(tracing.spans[2:])))
    (tmp_path / "calls.pb").write_bytes(otlp(tracing.spans[:2]))
    (tmp_path / "notes.txt").write_text("These are not spans.")
    paths = [tmp_path / name for name in ("folder", "notes.txt", "missing.pb", "calls.pb")]
    done = otel_traj("convert", *paths, check=False)
    assert [json.loads(line) for line in done.stdout.splitlines()] == tracing.documents()
    assert done.returncode == 1
    assert [Path(line.split(": ")[0]).name for line in done.stderr.splitlines()] == ["notes.txt", "missing.pb"]


def test_a_folders_other_files_are_skipped_but_a_damaged_dump_is_not(tmp_path):
    shutil.copytree(RECORDINGS / "otel-genai-openai--weather", tmp_path, dirs_exist_ok=True)
    done = otel_traj("convert", tmp_path)
    assert len(done.stdout.splitlines()) == 1
    assert done.stderr.startswith(f"Skipped {tmp_path / 'truth.json'}")
    (tmp_path / "cut.pb").write_bytes((tmp_path / "traces-001.pb").read_bytes()[:-9])
    assert otel_traj("convert", tmp_path, check=False).returncode == 1
