"""The job that summarises and embeds each finished run."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from otel_traj.background.loop import QueueJob
from otel_traj.errors import Error, UnavailableError
from otel_traj.search.embedder import Embedder, ModelLoader, describe
from otel_traj.search.run_vectors import embed_runs
from otel_traj.search.summary import summarise, task_with_topic
from otel_traj.store.db.database import Database
from otel_traj.store.processing import RunRevision, Summaries, Summary
from otel_traj.store.queue import OUTAGES, Lease
from otel_traj.store.search.vectors import Embedded, Embeddings, VectorIndexes, hash_task

logger = logging.getLogger(__name__)

RETRY_DELAYS_S = (1.0, 5.0)
# Beyond the retries, this allows for workers that were killed, or lost the database, through no fault of the run.
MAX_STARTS = 6


class Summarizing(QueueJob):
    name = "Processing"

    def __init__(self, database: Database, model: ModelLoader, on_run: Callable[[RunRevision], None]) -> None:
        """`on_run` sees each run before it is summarised, and may queue it for other jobs."""
        super().__init__()
        self.threads = model.threads
        self.failures = 0
        self._on_run = on_run
        self._summaries = Summaries(database)
        self._queue = self._summaries.queue
        self._indexes = VectorIndexes(database)
        self._embeddings = Embeddings(database)
        self._model = model
        self._indexed: set[str] = set()

    def step(self, stopping: threading.Event) -> bool:
        embedder = self._model.get_for_backlog()
        if not embedder and self._model.loading and not self._model.problem:
            stopping.wait(0.05)  # Cheaper than summarising now and coming back for the embedding.
            return True
        leases = self._queue.claim(parked=embedder is not None)
        for lease in leases:
            with self.holding(self._queue, lease):
                if (run := self._summaries.read(lease)) and not self.attempt(run, embedder, lease):
                    self._queue.release([lease])
        return bool(leases)

    def is_done(self) -> bool:
        return self._queue.is_empty(parked=self._model.problem is None)

    def attempt(self, run: RunRevision, embedder: Embedder | None, lease: Lease | None = None) -> bool:
        """Store the run's summary, or why it has none. False if the run changed meanwhile. No lease, no retry."""
        if lease and lease.attempt > MAX_STARTS:
            self.failures += 1
            reason = f"Processing was started {MAX_STARTS} times and never ended. Check the worker's log."
            return self._summaries.fail(run, reason)
        try:
            self._on_run(run)
            return self._summaries.save(run, self._summarise(run, embedder))
        except OUTAGES:
            raise
        except Exception as error:
            self.failures += 1
            if lease and (delay_s := lease.retry_delay_s(RETRY_DELAYS_S)) is not None:
                self._summaries.retry(lease, delay_s)
                return True
            logger.warning("%s could not be processed. `otel-traj show` says why.", run.id)
            return self._summaries.fail(run, describe(error))

    def _summarise(self, run: RunRevision, embedder: Embedder | None) -> Summary:
        judged = " ".join([run.judge_summary, *run.lessons]) if run.judge_summary else ""
        extracted, words = summarise(run.agent_id, run.task, run.data(), judged, run.earlier_tasks)
        summary = run.judge_summary or extracted
        if not embedder:
            return Summary(summary, words, None)
        embedded = self._embed(embedder, run, judged or summary)
        if embedded and embedded.model not in self._indexed:
            self._indexes.ensure(embedded.model, len(embedded.summary))
            self._indexed.add(embedded.model)
        return Summary(summary, words, embedded)

    def _embed(self, embedder: Embedder, run: RunRevision, summary: str) -> Embedded | None:
        task = task_with_topic(run.task, summary)
        task_hash = hash_task(run.organization_id, task) if task.strip() else None
        stored = self._embeddings.of_task(embedder.name, task_hash) if task_hash else None
        try:
            [embedded] = embed_runs(embedder, [(task, summary)], {task: stored} if stored else {})
        except UnavailableError:
            return None  # The model's outage is no fault of the run, which is parked.
        except Exception as error:
            # Not passed on as it is, since an embedder's own database error would be taken for an outage of ours.
            raise Error(describe(error)) from error
        return replace(embedded, task_hash=task_hash)
