"""Success rates and paired differences with 95% intervals. `python report.py final.csv` prints them again."""

import csv
import math
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, str]

COLUMNS = ["task", "room", "arm", "won", "commands"]
ARMS = {"none": "No memory", "filler": "Filler", "recall": "Recall", "playbook": "Playbook"}

_PAIRS = [
    ("playbook", "filler"),
    ("playbook", "none"),
    ("recall", "filler"),
    ("recall", "none"),
    ("playbook", "recall"),
    ("filler", "none"),
]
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
    """Markdown, over the tasks that have been played in every arm."""
    by_task: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        by_task[row["task"]][row["arm"]] = row
    tasks = [task for _, task in sorted(by_task.items()) if len(task) == len(ARMS)]
    if not tasks:
        return "No task has been played in every arm yet."
    return "\n".join([*_rates(tasks), "", *_differences(tasks)])


def read_rows(path: Path) -> list[Row]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def _rates(tasks: list[dict[str, Row]]) -> Iterator[str]:
    yield f"| {len(tasks)} tasks | Won | Chose a wrong place | Ran out of commands |"
    yield "| --- | --- | --- | --- |"
    for arm, label in ARMS.items():
        won = sum(int(task[arm]["won"]) for task in tasks)
        placed = sum("; put " in task[arm]["commands"] for task in tasks)
        low, high = wilson(won, len(tasks))
        rate = f"{won / len(tasks):.0%} ({low * 100:.0f} to {high * 100:.0f})"
        yield f"| {label} | {rate} | {placed - won} | {len(tasks) - placed} |"


def _differences(tasks: list[dict[str, Row]]) -> Iterator[str]:
    def points(interval: tuple[float, float]) -> str:
        return " to ".join(f"{round(end * 100):+}" for end in interval)

    yield "| Paired difference | Points | Resampling tasks | Resampling rooms | Tasks gained / lost |"
    yield "| --- | --- | --- | --- | --- |"
    for one, other in _PAIRS:
        by_room: dict[str, list[int]] = defaultdict(list)
        for task in tasks:
            by_room[task[one]["room"]].append(int(task[one]["won"]) - int(task[other]["won"]))
        gains = [gain for room in by_room.values() for gain in room]
        cells = [
            f"{ARMS[one]} against {ARMS[other].lower()}",
            f"{round(100 * sum(gains) / len(gains)):+}",
            points(bootstrap([[gain] for gain in gains])),
            points(bootstrap(list(by_room.values()))),
            f"{gains.count(1)} / {gains.count(-1)}",
        ]
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit("Name a final.csv that experiment.py wrote.")
    print(report(read_rows(Path(sys.argv[1]))))
