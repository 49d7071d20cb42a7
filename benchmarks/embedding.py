"""Runs embedded a CPU second and the quality of search, beside those of the first release.

Each service stores a load with --no-processing, and is started again to work it off. CPU is that of the service and its
Postgres, and so includes summaries, words and indexes. The loads:

- generated runs that all differ, with tasks of 300 to 600 characters;
- the same runs as eight rollouts of each task;
- with --trials, real runs in the format of search_quality.py, which then scores each service's search.

The release's code comes from this checkout's git history. Needs Linux.
"""

import argparse
import io
import json
import subprocess
import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import search_quality
import workload
from backlog import work_off
from measuring import ROOT, Load, hardware, scratch

from otel_traj import Client
from service import Service

RELEASE = "cd41793"
ROLLOUTS = 8
TAU_BENCH = ROOT.parent / "shared/public/tau-bench/airline.jsonl"


class Release(Service):
    name = "the release"

    def __init__(self, source: Path, folder: Path, *options: str) -> None:
        super().__init__(folder, *options)
        self._source = source

    def is_busy(self) -> bool:
        return self.is_assembling()

    def command(self) -> list[str]:
        return [sys.executable, "-c", "from otel_traj_collector.cli import main; main()", *super().command()[1:]]

    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": f"{self._source}:{self._source / 'collector'}"}


def unpack_release(folder: Path) -> None:
    try:
        command = ["git", "-C", str(ROOT), "archive", RELEASE, "otel_traj", "collector"]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(
            f"This benchmark takes the release's code from commit {RELEASE}, which git cannot find here. "
            "Run it in a full clone, or after `git fetch --unshallow`."
        ) from None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")


def rollouts(count: int) -> Load:
    """The runs of `Load.of(count, 1)`, each with the task of the first of its group."""
    batches, shared = [], ""
    for number, spans in enumerate(workload.runs(count, 1)):
        [request] = (each.value.string_value for each in spans[-1].attributes if each.key == "gen_ai.input.messages")
        task = json.loads(request)[0]["parts"][0]["content"]
        shared = shared if number % ROLLOUTS else task
        for attribute in (each for span in spans for each in span.attributes if task in each.value.string_value):
            attribute.value.string_value = attribute.value.string_value.replace(task, shared)
        batches.append(workload.request(spans))
    return Load(count, batches)


def generated_rate(start: Callable[..., Service], load: Load) -> float:
    with scratch() as folder:
        with start(folder, "--no-processing") as service:
            service.ingest(load)
        with start(folder) as service:
            cost = work_off(service)
    return cost.runs / cost.cpu_s


def trials_rate(start: Callable[..., Service], runs: list[search_quality.Json]) -> float:
    """Also prints the quality of search over the runs."""
    with scratch() as folder:
        with start(folder, "--no-processing") as service, Client(f"http://127.0.0.1:{service.port}") as client:
            ids = search_quality.store(client, runs)
        with start(folder) as service:
            cost = work_off(service)
            search_quality.measure_search(service.api, runs, ids, service.name)
    return cost.runs / cost.cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=400, help="in each generated load; 0 leaves them out")
    parser.add_argument("--trials", type=Path, default=TAU_BENCH if TAU_BENCH.exists() else None, metavar="FILE")
    options = parser.parse_args()

    print(hardware())
    loads: dict[str, Callable[[Callable[..., Service]], float]] = {}
    if options.runs:
        loads["generated, all distinct"] = partial(generated_rate, load=Load.of(options.runs, 1))
        loads[f"generated, {ROLLOUTS} rollouts a task"] = partial(generated_rate, load=rollouts(options.runs))
    if options.trials:
        loads[options.trials.name] = partial(trials_rate, runs=search_quality.read(options.trials))
    else:
        print("The quality of search is not measured. Give runs with several trials of each task in --trials.")
    with scratch() as source:
        unpack_release(source)
        print(f"{'runs a CPU second':32}{'the release':>12}{'otel-traj':>12}{'ratio':>8}")
        for name, rate in loads.items():
            release, current = rate(partial(Release, source)), rate(Service)
            print(f"{name:32}{release:12.1f}{current:12.1f}{current / release:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
