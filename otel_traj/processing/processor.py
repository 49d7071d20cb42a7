"""The one object behind which processing and search live."""

import threading
import time
from contextlib import suppress

from otel_traj.processing.embedder import Embedder, ModelLoader
from otel_traj.processing.local_model import LocalModel
from otel_traj.processing.search import SearchResult, search
from otel_traj.processing.worker import OUTAGES, Worker
from otel_traj.store.database import Database
from otel_traj.store.filters import Filters
from otel_traj.store.jobs import Jobs
from otel_traj.store.search import Search

_STOP_WAIT_S = 3.0
_DRAIN_POLL_S = 0.05


class Processor:
    """Summarises, embeds and searches stored trajectories. Any number may share one database."""

    def __init__(self, database: Database, *, embedder: Embedder | None = None) -> None:
        self._jobs = Jobs(database)
        self._search = Search(database)
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._model = ModelLoader(embedder or LocalModel(), on_ready=self.wake)
        self._worker = Worker(database, self._model)

    def start(self, *, work: bool = True) -> None:
        """Load the model in the background, and with `work`, work the queue. Returns at once."""
        self._model.start()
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
        self._model.stop()

    def drain(self, timeout_s: float) -> bool:
        """Wait until nothing is queued. Embeddings don't count while the model cannot be had."""
        deadline = time.monotonic() + timeout_s
        self.wake()
        while True:
            with suppress(*OUTAGES):
                if not self._jobs.any_queued(parked=self._model.problem is None):
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_DRAIN_POLL_S)

    def process(self, organization_id: str, trajectory_id: str) -> None:
        """Summarise and embed now; the record's `processing` says how that went. A running run is left alone."""
        for _ in range(3):  # If the run keeps changing, its latest revision is in the queue.
            job = self._jobs.read(organization_id, trajectory_id)
            if job.running or self._worker.attempt(job, self._model.get(), retry_s=None):
                return

    def search(self, query: str, filters: Filters, *, limit: int, include_data: bool = True) -> SearchResult:
        return search(self._search, self._model, query, filters, limit=limit, include_data=include_data)
