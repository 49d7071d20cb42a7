"""Success rates and paired differences with 95% intervals. `python report.py results.jsonl` prints them again."""

import json
import math
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]

CONDITIONS = {"none": "No memory", "random": "A random success", "search": "Search"}

_PAIRS = [("search", "none"), ("search", "random"), ("random", "none")]
_Z = 1.959964
_RESAMPLES = 10_000


def wilson(successes: int, count: int) -> tuple[float, float]:
    centre = successes + _Z**2 / 2
    half = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4)
    return max(0, (centre - half) / (count + _Z**2)), min(1, (centre + half) / (count + _Z**2))


def bootstrap(groups: list[list[int]]) -> tuple[float, float]:
    """The percentile interval of the mean, when whole groups are drawn again."""
    chance, totals = random.Random(0), [(sum(group), len(group)) for group in groups]
    draws = (chance.choices(totals, k=len(totals)) for _ in range(_RESAMPLES))
    means = sorted(sum(total for total, _ in draw) / sum(count for _, count in draw) for draw in draws)
    return means[_RESAMPLES // 40], means[-1 - _RESAMPLES // 40]


def report(rows: list[Row]) -> str:
    """Markdown, over the tasks that have been run under every condition."""
    by_task: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        by_task[row["task"]][row["condition"]] = row
    tasks = [task for _, task in sorted(by_task.items()) if len(task) == len(CONDITIONS)]
    if not tasks:
        return "No task has been run under every condition yet."
    return "\n".join([*_rates(tasks), "", *_differences(tasks)])


def read_rows(path: Path) -> list[Row]:
    """A last line that was cut short by a kill is no result."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n")[:-1]] if path.exists() else []


def _rates(tasks: list[dict[str, Row]]) -> Iterator[str]:
    def rate(successes: int) -> str:
        low, high = wilson(successes, len(tasks))
        return f"{successes / len(tasks):.0%} ({low * 100:.0f} to {high * 100:.0f})"

    yield f"| {len(tasks)} tasks | Solved | Shown a run | One of the same kind | Took its action | Named no action |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for condition, label in CONDITIONS.items():
        rows = [task[condition] for task in tasks]
        shown = [(row, run) for row in rows for run in row["shown"]]
        counts = [
            len(shown),
            sum(row["kind"] == run["kind"] for row, run in shown),
            sum(row["action"] == run["action"] for row, run in shown),
            sum(row["action"] is None for row in rows),
        ]
        yield f"| {label} | {rate(sum(row['solved'] for row in rows))} | {' | '.join(map(str, counts))} |"


def _differences(tasks: list[dict[str, Row]]) -> Iterator[str]:
    def points(interval: tuple[float, float]) -> str:
        return " to ".join(f"{round(end * 100):+}" for end in interval)

    yield "| Paired difference in solved | Points | Resampling tasks | Resampling kinds | Tasks won / lost |"
    yield "| --- | --- | --- | --- | --- |"
    for one, other in _PAIRS:
        by_kind: dict[str, list[int]] = defaultdict(list)
        for task in tasks:
            by_kind[task[one]["kind"]].append(task[one]["solved"] - task[other]["solved"])
        gains = [gain for kind in by_kind.values() for gain in kind]
        cells = [
            f"{CONDITIONS[one]} against {CONDITIONS[other].lower()}",
            f"{round(100 * sum(gains) / len(gains)):+}",
            points(bootstrap([[gain] for gain in gains])),
            points(bootstrap(list(by_kind.values()))),
            f"{gains.count(1)} / {gains.count(-1)}",
        ]
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit("Name a results.jsonl that experiment.py wrote.")
    print(report(read_rows(Path(sys.argv[1]))))
