"""What an embedding model must offer, and getting one ready in the background."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from otel_traj.errors import Error, UnavailableError
from otel_traj.processing.text import shorten
from otel_traj.store.embeddings import Vector

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 5.0
_LAST_RETRY_S = 600.0
_LOAD_WAIT_S = 30.0


class Embedder(Protocol):
    """A model that turns texts into vectors. `embed` is called from several threads."""

    @property
    def name(self) -> str:
        """Vectors are compared only with those stored under the same name. Read after `load`."""

    def load(self) -> None:
        """Get ready from what is on this machine. Raises UnavailableError if `download` is needed."""

    def download(self) -> None:
        """Fetch what `load` lacked. This may take long."""

    def embed(self, texts: Sequence[str]) -> list[Vector]: ...


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else shorten(f"{type(error).__name__}: {error}", 300)


class ModelLoader:
    """Loads an embedder on a thread of its own, and keeps trying until it works."""

    def __init__(self, embedder: Embedder, on_ready: Callable[[], None]) -> None:
        self._embedder = embedder
        self._on_ready = on_ready
        self._lock = threading.Lock()
        self._stopped: threading.Event | None = None
        self._not_loading = threading.Event()
        self._ready = False
        # Why the last attempt failed. None before one has, and once the model is ready.
        self.problem: str | None = None

    def start(self) -> None:
        with self._lock:
            if self._stopped is None and not self._ready:
                self._stopped = threading.Event()
                self._not_loading.clear()
                # A daemon, because a download cannot be interrupted.
                threading.Thread(target=self._run, args=(self._stopped,), name="otel-traj-model", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            stopped, self._stopped = self._stopped, None
        if stopped:
            stopped.set()
            # Native code that is still loading when Python exits can abort the process.
            self._not_loading.wait(2)

    def get(self, wait_s: float = _LOAD_WAIT_S) -> Embedder | None:
        """The model, if it can be had. Waits for a load from disk, but not for a download."""
        self.start()
        self._not_loading.wait(wait_s)
        return self._embedder if self._ready else None

    @property
    def loading(self) -> bool:
        return not self._not_loading.is_set()

    def _run(self, stopped: threading.Event) -> None:
        delay_s = FIRST_RETRY_S
        while not stopped.is_set():
            try:
                self._obtain(stopped)
            except Exception as error:
                if self.problem is None:
                    logger.warning("Search uses words alone for now. %s", describe(error))
                self.problem = describe(error)
                stopped.wait(delay_s)
                delay_s = min(delay_s * 2, _LAST_RETRY_S)
            if self._ready:
                if self.problem:
                    logger.info("The embedding model is ready. Stored runs are being embedded.")
                self.problem = None
                self._on_ready()
                return

    def _obtain(self, stopped: threading.Event) -> None:
        try:
            self._load()
        except UnavailableError:
            if not stopped.is_set():
                self._embedder.download()
            if not stopped.is_set():
                self._load()

    def _load(self) -> None:
        self._not_loading.clear()
        try:
            self._embedder.load()
            self._ready = True
        finally:
            self._not_loading.set()
