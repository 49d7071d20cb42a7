"""How often the failure analysis names the right tool, how often it finds a cause in noise, and how it scales.

    python benchmarks/failures.py runs.jsonl --answers answers.json

The runs are in any format that `import` reads as whole runs, each with a reward and a `group`. The answers give each
group's right calls, as {"group": [{"name": ..., "kwargs": {...}}]}, and the analysis never sees them. A named tool is
right if the run's calls of it that worked and changed state differ from the right ones. A failure that has a successful
twin and is left unexplained counts as wrong.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import psutil
from measuring import ROOT, hardware
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.document.transcript import Transcript
from otel_traj.formats.files.sources import Fault, Record
from otel_traj.formats.importers.registry import read_paths
from otel_traj.learning import Digest, Report, analyse, digest

DATA = ROOT.parent / "shared" / "public" / "tau-bench"
# The scoring's own rule, so that a fault in the product's cannot hide itself.
READ_ONLY = r"(get|list|find|search|read|check|view)_|calculate|think|transfer_to_"
MIN_RIGHT = 0.9
MIN_QUIET = 0.95
MAX_SLOWDOWN = 12
MAX_KB_A_RUN = 20

Call = tuple[str, bytes]


def read(path: Path) -> list[Trajectory]:
    items = list(read_paths([path]))
    if fault := next((item for item in items if isinstance(item, Fault)), None):
        raise SystemExit(fault.message)
    runs = [item.trajectory for item in items if isinstance(item, Record)]
    if not any(run.reward is not None for run in runs):
        raise SystemExit(f"{path} holds no run with a reward.")
    return runs


def changes(calls: Sequence[tuple[str, Any]], read_only: str) -> list[Call]:
    return [(name, jsontext.dumps_sorted(given)) for name, given in calls if not re.match(read_only, name)]


def calls_of(run: Trajectory) -> list[tuple[str, Any]]:
    transcript = Transcript.of(run.data)
    uses = transcript.uses if transcript else []
    return [(use.name, jsontext.parsed(use.arguments)) for use in uses if not use.failed]


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none"


def named_tools(report: Report) -> dict[str, str | None]:
    return {blame.id: blame.tool for mode in report.modes for blame in mode.runs}


def accuracy(runs: list[Trajectory], digests: list[Digest], answers: dict[str, Any], read_only: str) -> bool:
    solved = {each.group for each in digests if not each.failed}
    wrong_tools: dict[str, set[str]] = {}
    last_write: dict[str, str | None] = {}
    twinned = []
    for run, each in zip(runs, digests, strict=True):
        if each.failed and each.group in answers:
            made = changes(calls_of(run), read_only)
            wanted = [(call["name"], call.get("kwargs", call.get("arguments"))) for call in answers[each.group or ""]]
            ours, right = Counter(made), Counter(changes(wanted, read_only))
            wrong_tools[run.id] = {name for name, _ in (ours - right) + (right - ours)}
            last_write[run.id] = made[-1][0] if made else None
            twinned += [run.id] if each.group in solved else []

    def right_among(ids: Sequence[str], named: dict[str, str | None]) -> int:
        return sum(named.get(run_id) in wrong_tools[run_id] for run_id in ids)

    named = named_tools(analyse(digests))
    print("The right tool, for failures with a successful twin")
    print(f"  failure modes           {share(right_among(twinned, named), len(twinned))}")
    print(f"  blaming the last write  {share(right_among(twinned, last_write), len(twinned))}")
    alone = [run_id for run_id in wrong_tools if run_id in named and run_id not in twinned]
    print(f"The right tool, for explained failures without a twin: {share(right_among(alone, named), len(alone))}")
    named_blindly = named_tools(analyse(replace(each, group=None) for each in digests))
    explained = [run_id for run_id in wrong_tools if run_id in named_blindly]
    print(
        f"With the groups removed, {share(len(explained), len(wrong_tools))} are explained, "
        f"with the right tool in {share(right_among(explained, named_blindly), len(explained))}"
    )
    return right_among(twinned, named) >= MIN_RIGHT * len(twinned)


def shuffled(digests: Sequence[Digest], seed: int, *, within_tasks: bool) -> Iterator[Digest]:
    generator = random.Random(seed)
    strata: dict[str | None, list[Digest]] = {}
    for each in digests:
        strata.setdefault(each.group if within_tasks else None, []).append(each)
    for members in strata.values():
        outcomes = generator.sample([each.failed for each in members], len(members))
        yield from (replace(each, failed=failed) for each, failed in zip(members, outcomes, strict=True))


def noise(digests: list[Digest], seeds: int) -> bool:
    quiet = []
    for within_tasks, how in ((False, "among all runs"), (True, "within each task")):
        reports = (analyse(shuffled(digests, seed, within_tasks=within_tasks)) for seed in range(seeds))
        quiet.append(sum(not any(mode.significant for mode in report.modes) for report in reports))
        print(f"Rewards shuffled {how}: no significant mode in {share(quiet[-1], seeds)} seeds")
    return min(quiet) >= MIN_QUIET * seeds


def copies(runs: Sequence[Trajectory], count: int) -> Iterator[Trajectory]:
    """The runs over and over, each time as tries of new tasks."""
    for n in range(count):
        run, lap = runs[n % len(runs)], n // len(runs)
        data = copy(run.data or {})
        data["metadata"] = {**data["metadata"], "group": f"{data['metadata'].get('group') or run.id}/{lap}"}
        yield replace(run, id=f"{run.id}/{lap}", data=data)


def scale(runs: list[Trajectory], count: int) -> bool:
    process = psutil.Process()

    def cost(count: int) -> tuple[float, float]:
        memory, began = process.memory_info().rss, time.process_time()
        digests = [digest(run) for run in copies(runs, count)]
        report = analyse(digests)
        seconds, grown = time.process_time() - began, process.memory_info().rss - memory
        significant = sum(mode.significant for mode in report.modes)
        print(f"{count:>7,} runs: {seconds:.2f} s of CPU, {grown / 2**20:.0f} MB more, {significant} significant modes")
        return seconds, grown / count / 1000

    # One short timing is mostly noise.
    small = sorted(cost(count // 10)[0] for _ in range(3))[1]
    large, kb_a_run = cost(count)
    print(f"Ten times the runs take {large / small:.1f} times as long, and {kb_a_run:.1f} KB a run")
    return large <= MAX_SLOWDOWN * small and kb_a_run <= MAX_KB_A_RUN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="?", help="default: tau-bench's, in ../shared/public/tau-bench")
    parser.add_argument("--answers", type=Path, help="default: answers.json beside the runs")
    parser.add_argument("--read-only", default=READ_ONLY, help="a pattern for the names of tools that change nothing")
    parser.add_argument("--seeds", type=int, default=200, help="how many shuffles; 0 for none")
    parser.add_argument("--scale", type=int, default=10_000, help="how many runs to time; 0 for none")
    options = parser.parse_args()
    path = options.runs or next(DATA.glob("*.jsonl"), None)
    if path is None:
        print(f"Skipped: {DATA} holds no runs. Name a file of your own with BENCH_ARGS.")
        return
    answers = options.answers or path.with_name("answers.json")
    if not answers.is_file():
        parser.error(f"{answers} is missing. Name the file of right calls with --answers.")

    print(hardware())
    runs = read(path)
    digests = [digest(run) for run in runs]
    report = analyse(digests)
    print(
        f"{len(runs)} runs. Of the failures, {share(report.failed - report.unexplained, report.failed)} are explained"
    )
    for mode in report.modes[:5]:
        print(f"  {mode.count:>4}  {mode.title} (p = {mode.p_value:.2g})")
    checks = {
        "accuracy": accuracy(runs, digests, json.loads(answers.read_text()), options.read_only),
        "shuffled rewards": not options.seeds or noise(digests, options.seeds),
        "scale": not options.scale or scale(runs, options.scale),
    }
    if missed := [name for name, is_met in checks.items() if not is_met]:
        raise SystemExit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
