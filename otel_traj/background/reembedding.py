"""Gives this process's model the runs that another one embedded, from their stored task and summary."""

import logging
import threading
import time

from otel_traj.document.recalled import without_recalled
from otel_traj.errors import UnavailableError
from otel_traj.search.embedder import Embedder, ModelLoader, loggable
from otel_traj.store.db.database import Database
from otel_traj.store.search.reembedding import Backlog, Texts
from otel_traj.store.search.vectors import Embedded, VectorIndexes

logger = logging.getLogger(__name__)

POLL_S = 2.0
RENEW_S = 60.0
_BATCH = 16
_STOP_WAIT_S = 3.0


class Reembedder:
    def __init__(self, database: Database, model: ModelLoader) -> None:
        self._database = database
        self._model = model
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._work = False
        self._backlog: Backlog | None = None
        self._renew_at = 0.0

    def start(self, *, work: bool) -> None:
        """Without `work`, only keep the model's vectors from being retired while this process searches them."""
        self._work |= work
        if self._thread is None:
            self._stopped = threading.Event()
            self._thread = threading.Thread(
                target=self._run, args=(self._stopped,), name="otel-traj-reembedding", daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._work = False
        thread, self._thread = self._thread, None
        if thread:
            thread.join(_STOP_WAIT_S)

    def is_done(self) -> bool:
        """Whether nothing is left that could be done now."""
        embedder = self._model.get(wait_s=0)
        return not (embedder and self._work) or Backlog(self._database, embedder.name).is_done()

    def _run(self, stopped: threading.Event) -> None:
        failing = False
        while not stopped.is_set():
            try:
                busy, failing = self._step(), False
            except UnavailableError:
                busy = False  # The model's loader or the worker reports an outage.
            except Exception as error:
                if not failing and not stopped.is_set():
                    logger.warning("Re-embedding is paused, and will resume by itself. %s", loggable(error))
                busy, failing = False, True
            if not busy:
                stopped.wait(POLL_S if self._backlog or failing else 0.1)

    def _step(self) -> bool:
        embedder = self._model.get_for_backlog()
        if embedder and (not self._backlog or self._backlog.model != embedder.name):
            self._backlog, self._renew_at = Backlog(self._database, embedder.name), 0.0
        if not (backlog := self._backlog):
            return False
        # Also during the model's outage, which is no reason to lose its vectors.
        if time.monotonic() >= self._renew_at:
            backlog.renew()
            VectorIndexes(self._database).replace_earlier(backlog.model)
            self._renew_at = time.monotonic() + RENEW_S
        if not (embedder and self._work):
            return False
        if not (leased := backlog.claim(_BATCH)):
            return backlog.retire_others()
        try:
            self._embed(embedder, backlog, leased)
        finally:
            backlog.release(leased)
        return True

    def _embed(self, embedder: Embedder, backlog: Backlog, leased: list[Texts]) -> None:
        # Rollouts share their task, which is embedded once.
        texts = list({text: None for run in leased for text in _texts(run) if text.strip()})
        try:
            vectors = dict(zip(texts, embedder.embed(texts), strict=True))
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
            VectorIndexes(self._database).ensure(backlog.model, len(vectors[texts[0]]))
        for run in leased:
            task, summary = map(vectors.get, _texts(run))
            backlog.finish(run, Embedded(backlog.model, task, summary) if summary else None)


def _texts(run: Texts) -> tuple[str, str]:
    """The task and the summary, as the worker embeds them."""
    return without_recalled(run.task or ""), " ".join([run.summary, *(run.lessons or [])]) if run.summary else ""
