"""The one object behind which processing and search live."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from otel_traj.background.judging import JudgeWorker
from otel_traj.background.reembedding import Reembedder
from otel_traj.background.summarizing import OUTAGES, Worker
from otel_traj.errors import SetupError
from otel_traj.judge import ranking
from otel_traj.judge.limits import LimitedJudge
from otel_traj.judge.settings import NO_JUDGE, JudgeSettings
from otel_traj.search.embedder import Embedder, ModelLoader, configured_embedder
from otel_traj.store.db.database import Database
from otel_traj.store.queue import Job, Jobs

_STOP_WAIT_S = 3.0
_DRAIN_POLL_S = 0.05


class Processor:
    """Summarises, embeds, judges and searches stored trajectories. Any number may share one database."""

    def __init__(
        self, database: Database, *, embedder: Embedder | None = None, judge: JudgeSettings | None = None
    ) -> None:
        """The embedder and the judge default to what the environment names."""
        judge = judge or JudgeSettings.read()
        self.database = database
        self._judge = LimitedJudge(database, judge.model, judge) if judge.model else None
        self._judging = JudgeWorker(database, self._judge, on_judged=self.wake) if self._judge else None
        self._jobs = Jobs(database)
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self.model = ModelLoader(embedder or configured_embedder(), on_ready=self.wake)
        self._reembedder = Reembedder(database, self.model)
        self._worker = Worker(database, self.model, self._judging.plan if self._judging else None)

    def start(self, *, work: bool = True) -> None:
        """Load the model in the background, and with `work`, work the queue. Returns at once."""
        self.model.start()
        if self._judging:
            self._judging.start(work=work)
        self._reembedder.start(work=work)
        if work and self._thread is None:
            self._stopped = threading.Event()
            self._thread = threading.Thread(
                target=self._worker.run, args=(self._woken, self._stopped), name="otel-traj-processing", daemon=True
            )
            self._thread.start()

    def wake(self) -> None:
        """Say that something was queued. Without this it is found at the next poll."""
        self._woken.set()

    def stop(self) -> None:
        """What is not done yet stays queued."""
        self._stopped.set()
        self.wake()
        thread, self._thread = self._thread, None
        if thread:
            thread.join(_STOP_WAIT_S)
        self._reembedder.stop()
        if self._judging:
            self._judging.stop(_STOP_WAIT_S)
        self.model.stop()

    def drain(self, timeout_s: float) -> bool:
        """Wait until nothing is queued. Embeddings don't count while the model cannot be had."""
        deadline = time.monotonic() + timeout_s
        self.wake()
        while True:
            with suppress(*OUTAGES):
                if (
                    not self._jobs.any_queued(parked=self.model.problem is None, judging=self.has_judge)
                    and self._reembedder.is_done()
                ):
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_DRAIN_POLL_S)

    def process(self, organization_id: str, trajectory_id: str) -> None:
        """Summarise, judge and embed now; the record's `processing` says how that went. A running run is left alone."""
        job = self._summarise(organization_id, trajectory_id)
        if job and self._judging and self._judging.judge_now(job, lambda: self._jobs.read(organization_id, job.id)):
            self._summarise(organization_id, trajectory_id)

    @property
    def has_judge(self) -> bool:
        return self._judge is not None

    @property
    def failures(self) -> dict[str, int]:
        """By step, the attempts on a run that have failed in this process."""
        return {"processing": self._worker.failures, "judge": self._judging.failures if self._judging else 0}

    def rank(self, organization_id: str, ids: Sequence[str]) -> ranking.Ranking:
        if not self._judge:
            raise SetupError(NO_JUDGE)
        return ranking.rank(self.database, self._judge, organization_id, ids)

    def _summarise(self, organization_id: str, trajectory_id: str) -> Job | None:
        for _ in range(3):  # If the run keeps changing, its latest revision is in the queue.
            job = self._jobs.read(organization_id, trajectory_id)
            if job.running:
                break
            if self._judging:
                self._judging.plan(job, reserved=True)
            if self._worker.attempt(job, self.model.get(), retry_s=None):
                return job
        return None
