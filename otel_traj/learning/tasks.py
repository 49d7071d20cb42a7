"""Which runs are tries of one task, which tasks are near each other, and how often each is solved."""

import hashlib
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from otel_traj.learning.digests import Digest

_MAX_K = 8
# The cosine between two requests' words, weighted by rarity, from which they are near. One word can turn a short
# request into another task, while two wordings of a long one share few.
_NEAR_IF_SHORT, _NEAR_IF_LONG = 0.75, 0.35
_LONG_WORDS = 50
# A request is compared with the latest few that share one of its rarest words, which keeps the time linear.
_RARE_WORDS = 6
_CANDIDATES_A_WORD = 8
_MIN_NEAR_GROUPS = 2


class Task(Struct, kw_only=True):
    """`pass_k[k - 1]` is the chance that k tries all pass. The ids are of the latest run with each outcome."""

    key: str
    agent_id: str
    group: str | None
    task: str | None
    tries: int
    passed: int
    pass_rate: float
    pass_k: list[float]
    state: Literal["always_failing", "flaky", "solved"]
    failed_id: str | None
    passed_id: str | None


def short_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def tasks_of(runs: Iterable[Digest]) -> tuple[list[list[Digest]], list[list[Digest]]]:
    """One agent's runs as the tries of each task, and as sets of near tasks.

    A task is a group, else a request, also in other words if those name the same things.
    """
    exact: dict[object, list[Digest]] = defaultdict(list)
    for run in runs:
        if run.is_decided:
            exact[_identity(run)].append(run)
    tasks = [tries for tries in exact.values() if tries[0].group]
    near = _near_tasks([tries for tries in exact.values() if not tries[0].group])
    # Different groups are different tasks, so one near group's successes prove little. It takes several.
    near_groups = [alike for alike in _near_tasks(tasks) if sum(map(_has_success, alike)) >= _MIN_NEAR_GROUPS]
    naming = Counter(name for tries in exact.values() for name in tries[0].ids)
    for alike in near:
        by_ids: dict[object, list[Digest]] = defaultdict(list)
        for tries in alike:
            # An id that most requests hold is part of their template.
            names_one = any(2 * naming[name] <= len(exact) for name in tries[0].ids)
            by_ids[frozenset(tries[0].numbers) if names_one else tries[0].id] += tries
        tasks += [sorted(tries, key=lambda run: (run.time, run.id)) for tries in by_ids.values()]
    tasks = [_known_outcomes(tries) for tries in tasks]
    known = {run for tries in tasks for run in tries}
    sets = ([run for tries in alike for run in tries if run in known] for alike in near + near_groups if len(alike) > 1)
    return tasks, [_known_outcomes(runs) for runs in sets]


def _has_success(tries: list[Digest]) -> bool:
    return not all(run.failed for run in _known_outcomes(tries))


def _known_outcomes(runs: list[Digest]) -> list[Digest]:
    """The runs whose outcome is known. If some have scores, a run that merely completed is not taken for a success."""
    return [run for run in runs if run.is_scored or run.failed] if any(run.is_scored for run in runs) else runs


def _identity(run: Digest) -> tuple[str, object]:
    return ("group", run.group) if run.group else ("request", run.request) if run.request else ("run", run.id)


def _near_tasks(tasks: Sequence[list[Digest]]) -> list[list[list[Digest]]]:
    """Sets of tasks whose requests are alike. Outcomes play no part."""
    counts = Counter(word for tries in tasks for word in tries[0].words)
    weights = {word: math.log(1 + len(tasks) / count) ** 2 for word, count in counts.items()}
    # A number that one request alone has would set every task apart, so it weighs as much as a word that all have.
    weights.update((word, math.log(2) ** 2) for tries in tasks for word in tries[0].numbers if counts[word] == 1)
    sets: list[tuple[frozenset[int], float, list[list[Digest]]]] = []
    having: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=_CANDIDATES_A_WORD))
    for tries in tasks:
        words = frozenset(tries[0].words)
        norm = math.sqrt(sum(weights[word] for word in words))
        rare = sorted((word for word in words if counts[word] > 1), key=lambda w: (counts[w], w))[:_RARE_WORDS]
        candidates = {index for word in rare for index in having[word]}
        cosines = ((sum(weights[word] for word in words & sets[i][0]) / (norm * sets[i][1]), i) for i in candidates)
        cosine, nearest = max(cosines, default=(0.0, 0))
        if cosine >= _NEAR_IF_SHORT - (_NEAR_IF_SHORT - _NEAR_IF_LONG) * min(1, len(words) / _LONG_WORDS):
            sets[nearest][2].append(tries)
            continue
        for word in rare:
            having[word].append(len(sets))
        sets.append((words, norm, [tries]))
    return [members for _, _, members in sets]


def task_row(tries: Sequence[Digest]) -> Task:
    """A task's row in the report, from its tries, which are oldest first."""
    first, count = tries[0], len(tries)
    passed = sum(not run.failed for run in tries)
    latest = {run.failed: run.id for run in tries}
    return Task(
        key=short_key(first.agent_id, _identity(first)),
        agent_id=first.agent_id,
        group=first.group,
        task=first.task,
        tries=count,
        passed=passed,
        pass_rate=passed / count,
        pass_k=[math.comb(passed, k) / math.comb(count, k) for k in range(1, min(count, _MAX_K) + 1)],
        state="solved" if passed == count else "flaky" if passed else "always_failing",
        failed_id=latest.get(True),
        passed_id=latest.get(False),
    )


def mean_pass_k(tasks: Sequence[Task]) -> list[float]:
    """The mean pass^k for each k, over the tasks with k tries or more. It ends where those are under half of all."""
    columns = ([task.pass_k[k] for task in tasks if len(task.pass_k) > k] for k in range(_MAX_K))
    return [sum(column) / len(column) for column in columns if column and 2 * len(column) >= len(tasks)]
