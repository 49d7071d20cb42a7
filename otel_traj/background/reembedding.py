"""The jobs that give this process's model the runs that another model embedded, from their task and summary."""

import logging
import math
import threading
import time
from collections.abc import Callable

from otel_traj.background.loop import Job, QueueJob, loggable
from otel_traj.errors import UnavailableError
from otel_traj.search.embedder import Embedder, ModelLoader
from otel_traj.search.run_vectors import embed_runs
from otel_traj.search.summary import task_with_topic
from otel_traj.store.db.database import Database
from otel_traj.store.search.reembedding import ModelBacklog, Texts
from otel_traj.store.search.vectors import VectorIndexes

logger = logging.getLogger(__name__)

_RENEW_S = 60.0
_BATCH = 16


class ModelRenewal(Job):
    """Marks the model as in use, so that its vectors are kept. A process that only searches runs this too."""

    name = "Model-renewal"
    logs_outages = False

    def __init__(self, database: Database, model: ModelLoader, on_renewed: Callable[[], None]) -> None:
        super().__init__()
        self._database = database
        self._model = model
        self._on_renewed = on_renewed
        self._model_name: str | None = None
        self._renewed_at = -math.inf

    def step(self, stopping: threading.Event) -> bool:
        if (embedder := self._model.get(wait_s=0)) and embedder.name != self._model_name:
            self._model_name, self._renewed_at = embedder.name, -math.inf
        # Also during the model's outage, which is no reason to lose its vectors.
        if self._model_name and time.monotonic() >= self._renewed_at + _RENEW_S:
            ModelBacklog(self._database, self._model_name).renew()
            self._renewed_at = time.monotonic()
            self._on_renewed()
        return False


class Reembedding(QueueJob):
    name = "Re-embedding"
    poll_s = 2.0
    logs_outages = False

    def __init__(self, database: Database, model: ModelLoader) -> None:
        super().__init__()
        self._database = database
        self._model = model

    def step(self, stopping: threading.Event) -> bool:
        if not (embedder := self._model.get_for_backlog()):
            return False
        backlog = ModelBacklog(self._database, embedder.name)
        if not (leases := backlog.queue.claim(_BATCH)):
            return backlog.retire_others()
        with self.holding(backlog.queue, *leases):
            try:
                self._embed(embedder, backlog, backlog.read(leases))
            except Exception:
                backlog.queue.release(leases)
                raise
        return True

    def is_done(self) -> bool:
        embedder = self._model.get(wait_s=0)
        return not (embedder and self.is_running) or ModelBacklog(self._database, embedder.name).is_done()

    def _embed(self, embedder: Embedder, backlog: ModelBacklog, leased: list[Texts]) -> None:
        texts = {run.lease: its for run in leased if (its := _texts(run))[1].strip()}
        try:
            vectors = dict(zip(texts, embed_runs(embedder, list(texts.values()), {}), strict=True))
        except UnavailableError:
            raise
        except Exception as error:
            if len(leased) > 1:
                for run in leased:
                    self._embed(embedder, backlog, [run])
                return
            logger.warning("A run could not be re-embedded, and is found by its words alone. %s", loggable(error))
            vectors = {}
        if vectors:
            VectorIndexes(self._database).ensure(backlog.model, len(next(iter(vectors.values())).summary))
        for run in leased:
            backlog.save(run, vectors.get(run.lease))


def _texts(run: Texts) -> tuple[str, str]:
    """The task and the summary, as `Summarizing` embeds them."""
    task = task_with_topic(run.task, run.summary)
    return task, " ".join([run.summary, *(run.lessons or [])]) if run.summary else ""
