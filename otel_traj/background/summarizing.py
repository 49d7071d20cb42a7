"""Works the processing queue."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg

from otel_traj.document.recalled import without_recalled
from otel_traj.errors import Error, UnavailableError
from otel_traj.search.embedder import Embedder, ModelLoader, describe, loggable
from otel_traj.search.low_priority import Background, thread_count
from otel_traj.search.summary import summarise
from otel_traj.store.db.database import Database
from otel_traj.store.queue import Job, Jobs, Lease, Result
from otel_traj.store.search.vectors import Embedded, VectorIndexes

logger = logging.getLogger(__name__)

POLL_S = 1.0
RETRY_DELAYS_S = (1.0, 5.0)
# Beyond the retries, this allows for workers that were killed, or lost the database, through no fault of the run.
MAX_STARTS = 6

OUTAGES = (UnavailableError, psycopg.OperationalError)


class _ModelError(Error):
    """The embedder failed. Unlike an outage of the database, this counts against the job."""


class Worker:
    def __init__(
        self, database: Database, model: ModelLoader, plan_judging: Callable[[Job], None] | None = None
    ) -> None:
        self.failures = 0
        self._plan_judging = plan_judging
        self._jobs = Jobs(database)
        self._indexes = VectorIndexes(database)
        self._model = model
        self._indexed: set[str] = set()

    def run(self, woken: threading.Event, stopped: threading.Event) -> None:
        failing = False
        while not stopped.is_set():
            woken.clear()
            try:
                worked = self._work_batch(stopped)
            except Exception as error:
                if not failing and not stopped.is_set():
                    logger.warning("Processing is paused, and will resume by itself. %s", loggable(error))
                failing = True
                stopped.wait(POLL_S)
                continue
            if failing:
                logger.info("Processing has resumed.")
            failing = False
            if not worked and not stopped.is_set():
                woken.wait(POLL_S)

    def attempt(self, job: Job, embedder: Embedder | None, *, retry_s: float | None) -> bool:
        """Process the job, or record why not. Returns False if the run changed meanwhile."""
        try:
            if self._plan_judging:
                self._plan_judging(job)
            return self._jobs.finish(job, self._result(job, embedder))
        except OUTAGES:
            raise
        except Exception as error:
            self.failures += 1
            if retry_s is None:
                logger.warning("%s could not be processed. `otel-traj show` says why.", job.id)
                self._jobs.fail(job, describe(error))
            else:
                self._jobs.retry(job, retry_s)
            return True

    def _work_batch(self, stopped: threading.Event) -> bool:
        embedder = self._model.get_for_backlog()
        if not embedder and self._model.loading and not self._model.problem:
            stopped.wait(0.05)  # Cheaper than summarising now and coming back for the embedding.
            return True
        leases = self._jobs.claim(parked=embedder is not None)
        if not isinstance(embedder, Background) or (lanes := min(thread_count(), len(leases))) < 2:
            self._work_through(leases, embedder, stopped)
            return bool(leases)
        with ThreadPoolExecutor(lanes, "otel-traj-processing") as threads:
            list(threads.map(lambda n: self._work_through(leases[n::lanes], embedder, stopped), range(lanes)))
        return True

    def _work_through(self, leases: list[Lease], embedder: Embedder | None, stopped: threading.Event) -> None:
        left = list(leases)
        try:
            while left and not stopped.is_set():
                if job := self._jobs.begin(left[0]):
                    self._work(job, embedder)
                del left[0]
        finally:
            if left:
                with suppress(*OUTAGES):  # Then the leases run out.
                    self._jobs.release(left)

    def _work(self, job: Job, embedder: Embedder | None) -> None:
        if job.running:
            self._jobs.drop(job)
        elif job.attempt > MAX_STARTS:
            self.failures += 1
            self._jobs.fail(job, f"Processing was started {MAX_STARTS} times and never ended. Check the worker's log.")
        else:
            retry_s = RETRY_DELAYS_S[job.attempt - 1] if job.attempt <= len(RETRY_DELAYS_S) else None
            self.attempt(job, embedder, retry_s=retry_s)

    def _result(self, job: Job, embedder: Embedder | None) -> Result:
        judged = " ".join([job.judge_summary, *job.lessons]) if job.judge_summary else ""
        extracted, words = summarise(job.agent_id, job.task, job.data(), judged)
        summary = job.judge_summary or extracted
        if not embedder:
            return Result(summary, words, None)
        try:
            embedded = _embed(embedder, without_recalled(job.task or ""), judged or summary)
        except UnavailableError:
            return Result(summary, words, None)  # The model's outage is no fault of the run, which is parked.
        if embedded.model not in self._indexed:
            self._indexes.ensure(embedded.model, len(embedded.summary))
            self._indexed.add(embedded.model)
        return Result(summary, words, embedded)


def _embed(embedder: Embedder, task: str | None, summary: str) -> Embedded:
    try:
        vectors = embedder.embed([summary, task] if task and task.strip() else [summary])
    except UnavailableError:
        raise
    except Exception as error:
        raise _ModelError(describe(error)) from error
    if not all(0 < math.hypot(*vector) < math.inf for vector in vectors):
        raise _ModelError(f"{embedder.name} returned a vector that is zero or not finite. Check the model.")
    return Embedded(embedder.name, task=vectors[1] if len(vectors) > 1 else None, summary=vectors[0])
