"""The jobs that work on stored runs, started and stopped together."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from otel_traj.background.explaining import Explaining
from otel_traj.background.judging import JudgeJob
from otel_traj.background.loop import Job
from otel_traj.background.reembedding import ModelRenewal, Reembedding
from otel_traj.background.summarizing import Summarizing
from otel_traj.background.trials import Trials
from otel_traj.errors import SetupError
from otel_traj.judge import ranking
from otel_traj.judge.limits import LimitedJudge
from otel_traj.judge.settings import NO_JUDGE, JudgeSettings
from otel_traj.redaction import Redactor
from otel_traj.search.embedder import LoadableEmbedder, ModelLoader, configured_embedder
from otel_traj.store.db.database import Database
from otel_traj.store.processing import RunRevision, read_revision
from otel_traj.store.queue import OUTAGES
from otel_traj.store.records import linking

_DRAIN_POLL_S = 0.05


class Linking(Job):
    """Links finished runs into conversations."""

    name = "Linking"
    logs_outages = False

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    def step(self, stopping: threading.Event) -> bool:
        return linking.link_queued(self._database)

    def is_done(self) -> bool:
        return linking.is_queue_empty(self._database)


class Processor:
    """Summarises, embeds and judges stored trajectories. Any number may share one database."""

    def __init__(
        self,
        database: Database,
        *,
        embedder: LoadableEmbedder | None = None,
        judge: JudgeSettings | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        """The embedder, the judge and the redactor default to what the environment names."""
        judge = judge or JudgeSettings.read()
        self.database = database
        self.model = ModelLoader(embedder or configured_embedder(), on_ready=self._wake_all)
        self._judge = LimitedJudge(database, judge.model, judge) if judge.model else None
        self._judging = JudgeJob(database, self._judge, on_judged=self.wake) if self._judge else None
        self._summarizing = Summarizing(database, self.model, on_run=self._plan_judging)
        self._linking = Linking(database)
        self._renewal = ModelRenewal(database, self.model, on_renewed=self._wake_all)
        # A new job is added here.
        self._jobs: list[Job] = [
            self._summarizing,
            self._linking,
            Reembedding(database, self.model),
            Trials(database),
            *([self._judging] if self._judging else []),
        ]
        if self._judge:
            self._jobs.append(Explaining(database, self._judge, self.model, redactor or Redactor.from_environment()))

    @property
    def judge(self) -> LimitedJudge | None:
        return self._judge

    @property
    def has_judge(self) -> bool:
        return self._judge is not None

    @property
    def failures(self) -> dict[str, int]:
        """By step, the attempts on a run that have failed in this process."""
        return {"processing": self._summarizing.failures, "judge": self._judging.failures if self._judging else 0}

    def start(self, *, work: bool = True) -> None:
        """Load the model and link conversations in the background, and with `work`, run all jobs. Returns at once."""
        self.model.start()
        if self._judge:
            self._judge.stopped.clear()
        if not work:
            self._jobs = [self._linking]
        for job in [self._renewal, *self._jobs]:
            job.start()

    def wake(self) -> None:
        """Say that a run was queued. Without this it is found at the next poll."""
        self._summarizing.wake()
        self._linking.wake()

    def stop(self) -> None:
        """What is not done yet stays queued."""
        for job in [*self._jobs, self._renewal]:
            job.stop()
        if self._judge:
            self._judge.stop()
        self.model.stop()

    def drain(self, timeout_s: float) -> bool:
        """Wait until nothing is queued. Embeddings don't count while the model cannot be had."""
        deadline = time.monotonic() + timeout_s
        self._wake_all()
        while True:
            with suppress(*OUTAGES):
                # Twice, because a job may hand a run to one that has just been asked.
                if all(job.is_done() for job in self._jobs * 2):
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_DRAIN_POLL_S)

    def process(self, organization_id: str, trajectory_id: str) -> None:
        """Summarise, judge and embed now; the record's `processing` says how that went. A running run is left alone."""
        run = self._summarise(organization_id, trajectory_id)
        read_again = partial(read_revision, self.database, organization_id, trajectory_id)
        if run and self._judging and self._judging.judge_now(run, read_again):
            self._summarise(organization_id, trajectory_id)

    def rank(self, organization_id: str, ids: Sequence[str]) -> ranking.Ranking:
        if not self._judge:
            raise SetupError(NO_JUDGE)
        return ranking.rank(self.database, self._judge, organization_id, ids)

    def _summarise(self, organization_id: str, trajectory_id: str) -> RunRevision | None:
        for _ in range(3):  # If the run keeps changing, its latest revision is in the queue.
            run = read_revision(self.database, organization_id, trajectory_id)
            if run.running:
                break
            self._plan_judging(run, reserved=True)
            if self._summarizing.attempt(run, self.model.get()):
                return run
        return None

    def _plan_judging(self, run: RunRevision, *, reserved: bool = False) -> None:
        if self._judging:
            self._judging.plan(run, reserved=reserved)

    def _wake_all(self) -> None:
        for job in [self._renewal, *self._jobs]:
            job.wake()
