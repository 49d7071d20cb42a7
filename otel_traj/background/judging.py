"""Works the judge's queue, on threads of its own."""

import hashlib
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from otel_traj.background.summarizing import OUTAGES, POLL_S
from otel_traj.judge.limits import CapReachedError, LimitedJudge, renewing
from otel_traj.judge.material import entries_of, has_content
from otel_traj.judge.model import JudgeError
from otel_traj.judge.questions import about_run, judgement_in
from otel_traj.search.embedder import describe, loggable
from otel_traj.store.db.database import Database
from otel_traj.store.judge import Hold, Judgements, Usage
from otel_traj.store.queue import Job

logger = logging.getLogger(__name__)

RETRY_DELAYS_S = (2.0, 15.0, 120.0, 600.0)
# Beyond the retries, this allows for workers that were killed.
MAX_STARTS = 8

NO_CONTENT = "The run has no recorded content to judge. `otel-traj doctor` says how to switch content on."


class JudgeWorker:
    def __init__(self, database: Database, judge: LimitedJudge, on_judged: Callable[[], None]) -> None:
        self.failures = 0
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._judgements = Judgements(database)
        self._judge = judge
        self._on_judged = on_judged
        self._holds: set[Hold] = set()

    def plan(self, job: Job, *, reserved: bool = False) -> None:
        """Decide whether a new revision is judged."""
        if not job.is_new or job.running:
            return
        rate = self._judge.settings.sample_rate
        why_not = None
        if not has_content(job.data()):
            why_not = NO_CONTENT
        # By id, so that every worker and every revision decides alike.
        elif int.from_bytes(hashlib.sha256(job.id.encode()).digest()[:6]) >= rate * 2**48:
            why_not = f"The run was not sampled at a rate of {rate:g}. `otel-traj process ID` judges it."
        self._judgements.plan(job, why_not, reserved=reserved)
        self._woken.set()

    def start(self, *, work: bool) -> None:
        self._judge.stopped.clear()
        if work and self._thread is None:
            self._stopped = threading.Event()
            self._thread = threading.Thread(
                target=self._run, args=(self._stopped,), name="otel-traj-judge", daemon=True
            )
            self._thread.start()

    def stop(self, wait_s: float) -> None:
        """Runs that are being judged go back into the queue."""
        self._stopped.set()
        self._woken.set()
        thread, self._thread = self._thread, None
        if thread:
            thread.join(wait_s)
        self._judge.stop()

    def judge_now(self, job: Job, read_again: Callable[[], Job]) -> bool:
        """Judge the run, or wait for whoever is doing so. True if it has a new judgement."""
        first = job
        # If the run keeps changing, its latest revision is in the queue.
        while not job.running and job.revision <= first.revision + 1 and not self._judge.stopped.is_set():
            hold = self._judgements.take(job)
            settled = hold is not None and self._attempt(hold, retry_s=None)
            if not hold:
                self._judge.stopped.wait(0.1)
            job = read_again()
            if job.judged_at not in (None, first.judged_at):
                return True
            if settled:
                break
        return False

    def _run(self, stopped: threading.Event) -> None:
        claims = count()
        while not stopped.is_set():
            self._woken.clear()
            try:
                while len(self._holds) < self._judge.settings.concurrency and not stopped.is_set():
                    # Mostly the newest, so that a backlog does not delay a fresh run, but none starves.
                    if not (hold := self._judgements.claim(newest=next(claims) % 4 != 0)):
                        break
                    self._holds.add(hold)
                    # A daemon, because a call cannot be interrupted.
                    threading.Thread(target=self._work, args=(hold,), name="otel-traj-judging", daemon=True).start()
            except OUTAGES:
                pass  # The processing worker logs it.
            except Exception as error:
                logger.warning("Judging is paused, and will resume by itself. %s", loggable(error))
                stopped.wait(30)
            if not stopped.is_set():
                self._woken.wait(POLL_S)
        for hold in self._holds.copy():
            with suppress(*OUTAGES):  # Then the lease runs out.
                self._judgements.release(hold)

    def _work(self, hold: Hold) -> None:
        attempt = hold.job.attempt
        try:
            with suppress(*OUTAGES):  # Then the lease runs out.
                if attempt > MAX_STARTS:
                    self._fail(hold, f"Judging was started {MAX_STARTS} times and never ended. Check the worker's log.")
                else:
                    self._attempt(hold, retry_s=RETRY_DELAYS_S[attempt - 1] if attempt <= len(RETRY_DELAYS_S) else None)
        finally:
            self._holds.discard(hold)
            self._woken.set()

    def _attempt(self, hold: Hold, *, retry_s: float | None) -> bool:
        answer = None
        try:
            if not has_content(data := hold.job.data()):
                return self._judgements.give_up(hold, "skipped", NO_CONTENT)
            with renewing(lambda: self._judgements.renew(hold)):
                answer = self._judge.ask(about_run(entries_of(hold.job.task, data), self._judge.settings))
            stored = self._judgements.finish(hold, judgement_in(answer), answer.usage)
        except OUTAGES:
            raise
        except CapReachedError as error:
            return self._judgements.give_up(hold, "skipped", str(error))
        except Exception as error:
            if isinstance(error, JudgeError) and error.retry_after_s is not None and retry_s is not None:
                self.failures += 1
                return self._judgements.retry(hold, max(retry_s, error.retry_after_s), f"{error} It is asked again.")
            return self._fail(hold, describe(error), answer.usage if answer else None)
        self._on_judged()
        return stored

    def _fail(self, hold: Hold, reason: str, usage: Usage | None = None) -> bool:
        self.failures += 1
        # The reason stays out of the log, since it may quote a conversation.
        logger.warning("%s could not be judged. `otel-traj show` says why.", hold.job.id)
        return self._judgements.give_up(hold, "failed", f"{reason} `otel-traj process --failed` tries again.", usage)
