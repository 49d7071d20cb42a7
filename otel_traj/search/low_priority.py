"""Lets the local model work off a backlog with the cores that nothing else wants."""

import math
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from otel_traj.search.local_model import LocalModel
from otel_traj.store.search.vectors import Vector

_MAX_THREADS = 4
# About a tenth of a contested core, so that a backlog still shrinks on a busy machine.
_NICENESS = 10
_REMEMBERED_TEXTS = 128


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        # A container that uses up its quota is paused whole, whatever the priority of its threads.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.floor(int(quota) / int(period)) - 1)
    return max(1, min(cores, _MAX_THREADS))


class Background:
    """A loaded model that runs at low priority. Queries use the model itself, and so never wait for this.

    Only the model's own work is lowered: a slow thread that held a row's lock, or Python's, would hold up the others.
    """

    def __init__(self, model: LocalModel) -> None:
        self.name = model.name
        self._model = model
        self._threads = ThreadPoolExecutor(thread_count(), "otel-traj-embedding", _lower_priority)
        # Rollouts share their task.
        self._vector = lru_cache(_REMEMBERED_TEXTS)(model.vector)

    def load(self) -> None:
        """It is loaded."""

    def download(self) -> None:
        """There is nothing to fetch."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        # The tokenizer holds Python's lock throughout, so it runs here, at the caller's priority.
        return list(self._threads.map(self._vector, [self._model.tokens(text) for text in texts]))


def _lower_priority() -> None:
    # Elsewhere a priority belongs to the whole process.
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)
