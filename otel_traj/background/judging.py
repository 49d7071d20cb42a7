"""The job that has the judge score each finished run."""

import hashlib
import logging
import threading
from collections.abc import Callable

from otel_traj.background.loop import QueueJob
from otel_traj.document import Judging
from otel_traj.judge.limits import CapReachedError, LimitedJudge
from otel_traj.judge.material import has_content, passages_of
from otel_traj.judge.questions import NO_CONTENT, about_run, judgement_in
from otel_traj.llm.chat import LlmError, Usage
from otel_traj.search.embedder import describe
from otel_traj.store.db.database import Database
from otel_traj.store.judge import Judgements
from otel_traj.store.processing import RunRevision
from otel_traj.store.queue import OUTAGES, Lease

logger = logging.getLogger(__name__)

RETRY_DELAYS_S = (2.0, 15.0, 120.0, 600.0)
# Beyond the retries, this allows for workers that were killed.
MAX_STARTS = 8


class JudgeJob(QueueJob):
    name = "Judging"
    logs_outages = False
    # A call may take minutes, so its run goes back into the queue instead.
    stop_timeout_s = 0.5

    def __init__(self, database: Database, judge: LimitedJudge, on_judged: Callable[[], None]) -> None:
        super().__init__()
        self.threads = judge.settings.concurrency
        self.failures = 0
        self._judgements = Judgements(database)
        self._queue = self._judgements.queue
        self._judge = judge
        self._on_judged = on_judged

    def plan(self, run: RunRevision, *, reserved: bool = False) -> None:
        """Decide whether a new revision is judged."""
        if not run.is_new or run.running:
            return
        rate = self._judge.settings.sample_rate
        why_not = None
        if not has_content(run.data()):
            why_not = NO_CONTENT
        # By id, so that every worker and every revision decides alike.
        elif int.from_bytes(hashlib.sha256(run.id.encode()).digest()[:6]) >= rate * 2**48:
            why_not = f"The run was not sampled at a rate of {rate:g}. `otel-traj process ID` judges it."
        self._judgements.plan(run, why_not, reserved=reserved)
        self.wake()

    def step(self, stopping: threading.Event) -> bool:
        leases = self._queue.claim()
        for lease in leases:
            with self.holding(self._queue, lease):
                if run := self._judgements.read(lease):
                    self._attempt(run, lease, lease.retry_delay_s(RETRY_DELAYS_S))
        return bool(leases)

    def is_done(self) -> bool:
        return self._queue.is_empty()

    def judge_now(self, run: RunRevision, read_again: Callable[[], RunRevision]) -> bool:
        """Judge the run, or wait for whoever is doing so. True if it has a new judgement."""
        first = run
        # If the run keeps changing, its latest revision is in the queue.
        while not run.running and run.revision <= first.revision + 1 and not self._judge.stopped.is_set():
            settled = False
            if lease := self._judgements.take(run):
                with self.holding(self._queue, lease):
                    settled = self._attempt(run, lease, retry_s=None)
            else:
                self._judge.stopped.wait(0.1)
            run = read_again()
            if run.judged_at not in (None, first.judged_at):
                return True
            if settled:
                break
        return False

    def _attempt(self, run: RunRevision, lease: Lease, retry_s: float | None) -> bool:
        """Store a judgement, or why there is none. False if the run changed meanwhile."""
        if lease.attempt > MAX_STARTS:
            reason = f"Judging was started {MAX_STARTS} times and never ended. Check the worker's log."
            return self._fail(run, lease, reason)
        answer = None
        try:
            if not has_content(data := run.data()):
                return self._judgements.finish(run, lease, Judging("skipped", NO_CONTENT))
            answer = self._judge.ask(about_run(passages_of(run.task, data), self._judge.settings))
            stored = self._judgements.finish(run, lease, Judging("done", **vars(answer.usage)), judgement_in(answer))
        except OUTAGES:
            raise
        except CapReachedError as error:
            return self._judgements.finish(run, lease, Judging("skipped", str(error)))
        except Exception as error:
            if isinstance(error, LlmError) and error.retry_after_s is not None and retry_s is not None:
                self.failures += 1
                delay_s = max(retry_s, error.retry_after_s)
                return self._judgements.retry(run, lease, delay_s, f"{error} It is asked again.")
            return self._fail(run, lease, describe(error), answer.usage if answer else None)
        self._on_judged()
        return stored

    def _fail(self, run: RunRevision, lease: Lease, reason: str, usage: Usage | None = None) -> bool:
        self.failures += 1
        # The reason stays out of the log, since it may quote a conversation.
        logger.warning("%s could not be judged. `otel-traj show` says why.", run.id)
        state = Judging("failed", f"{reason} `otel-traj process --failed` tries again.", **vars(usage) if usage else {})
        return self._judgements.finish(run, lease, state)
