"""The job that has the judge name the cause and the step of failed runs that no evidence explains."""

import threading
from dataclasses import replace

from otel_traj import jsontext
from otel_traj.background.judging import MAX_STARTS, RETRY_DELAYS_S
from otel_traj.background.loop import QueueJob
from otel_traj.document.transcript import Transcript
from otel_traj.errors import Error
from otel_traj.judge.limits import LimitedJudge
from otel_traj.judge.material import has_content, passages_of
from otel_traj.judge.questions import NO_CONTENT, about_failure, cause_in
from otel_traj.llm.chat import LlmError
from otel_traj.redaction import Redactor
from otel_traj.search.embedder import ModelLoader, describe
from otel_traj.store.db.database import Database
from otel_traj.store.failures import Cause, Causes
from otel_traj.store.processing import RunRevision
from otel_traj.store.queue import OUTAGES, Lease


class Explaining(QueueJob):
    name = "Explaining"
    logs_outages = False
    # A call may take minutes, so its run goes back into the queue instead.
    stop_timeout_s = 0.5

    def __init__(self, database: Database, judge: LimitedJudge, model: ModelLoader, redactor: Redactor) -> None:
        super().__init__()
        self.threads = judge.settings.concurrency
        self._causes = Causes(database)
        self._judge = judge
        self._model = model
        self._redactor = redactor

    def step(self, stopping: threading.Event) -> bool:
        leases = self._causes.queue.claim()
        for lease in leases:
            with self.holding(self._causes.queue, lease):
                if asked := self._causes.read(lease):
                    self._attempt(lease, *asked)
        return bool(leases)

    def is_done(self) -> bool:
        return self._causes.queue.is_empty()

    def _attempt(self, lease: Lease, run: RunRevision, evidence: list[str]) -> None:
        try:
            if lease.attempt > MAX_STARTS:
                raise Error(f"The judge was asked {MAX_STARTS} times and never answered. Check the worker's log.")
            cause = self._ask(run, evidence)
        except OUTAGES:
            raise
        except Exception as error:
            retry_s = lease.retry_delay_s(RETRY_DELAYS_S)
            if isinstance(error, LlmError) and error.retry_after_s is not None and retry_s is not None:
                self._causes.retry(lease, max(retry_s, error.retry_after_s))
            else:
                self._causes.finish(lease, Cause(), self._redactor.text(jsontext.plain_text(describe(error))))
        else:
            self._causes.finish(lease, self._embedded(cause))

    def _ask(self, run: RunRevision, evidence: list[str]) -> Cause:
        if not has_content(data := run.data()):
            raise Error(NO_CONTENT)
        question = about_failure(passages_of(run.task, data, numbered=True), evidence, self._judge.settings)
        transcript = Transcript.of(data)
        tools = [[use.name for use in turn.uses] for turn in transcript.turns] if transcript else []
        return cause_in(self._judge.ask(question), tools, self._redactor.text)

    def _embedded(self, cause: Cause) -> Cause:
        """The answer is paid for, so it is kept even if it cannot be embedded."""
        if not (cause.title and (embedder := self._model.get())):
            return cause
        try:
            [vector] = embedder.embed([cause.title])
        except Error:
            return cause
        return replace(cause, embedding=[float(value) for value in vector], embedding_model=embedder.name)
