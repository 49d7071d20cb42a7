"""What an embedding model must offer, and getting one ready in the background."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from otel_traj import settings
from otel_traj.errors import Error, SetupError, UnavailableError
from otel_traj.jsontext import shorten
from otel_traj.search.local_model import REPOSITORY, LocalModel, LowPriorityModel, thread_count
from otel_traj.search.remote_model import KEY_VARIABLE, MODEL_VARIABLE, QUERY_TIMEOUT_S, URL_VARIABLE, RemoteModel
from otel_traj.store.search.vectors import Vector

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 5.0
_LAST_RETRY_S = 600.0
_LOAD_WAIT_S = 30.0


class Embedder(Protocol):
    """A loaded model that turns texts into vectors. `embed` is called from several threads."""

    @property
    def name(self) -> str:
        """Vectors are compared only with those stored under the same name."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Raises UnavailableError for an outage, which is no fault of the texts: their work should wait."""


class LoadableEmbedder(Embedder, Protocol):
    """An embedder as it is configured. `name` and `embed` may be used after `load`."""

    def load(self) -> None:
        """Get ready from what is on this machine. Raises UnavailableError if `download` is needed."""

    def download(self) -> None:
        """Fetch what `load` lacked. This may take long."""


def configured_embedder(model: str | None = None, base_url: str | None = None) -> LoadableEmbedder:
    """The model named here or in the environment, else the local one. Raises SetupError for what cannot work."""
    model, base_url = settings.text(MODEL_VARIABLE, model or None), settings.text(URL_VARIABLE, base_url or None)
    if not base_url and model in ("", REPOSITORY):
        return LocalModel()
    if not model:
        raise SetupError(f"An embeddings endpoint is set, but no model. Name one in {MODEL_VARIABLE}.")
    return RemoteModel(model, base_url, settings.text(KEY_VARIABLE))


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else shorten(f"{type(error).__name__}: {error}", 300)


class ModelLoader:
    """Loads an embedder on a thread of its own, and retries until that works. An outage starts that over."""

    def __init__(self, embedder: LoadableEmbedder, on_ready: Callable[[], None]) -> None:
        self._embedder = embedder
        self._remote = embedder if isinstance(embedder, RemoteModel) else None
        # How many threads a backlog can keep busy.
        self.threads = thread_count() if isinstance(embedder, LocalModel) else 1
        self._low_priority: LowPriorityModel | None = None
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
        """The model, if it can be had. Waits for a load from disk, but not for a download or an outage's end."""
        self.start()
        if self._remote:
            self._not_loading.wait(0 if self.problem else min(wait_s, QUERY_TIMEOUT_S))
            return _GuardedRemote(self._remote, self) if self._ready else None
        self._not_loading.wait(wait_s)
        return self._embedder if self._ready else None

    def get_for_backlog(self) -> Embedder | None:
        """Like `get` without the wait, for work that nobody is waiting on."""
        return (embedder := self.get(wait_s=0)) and (self._low_priority or embedder)

    def embed_query(self, texts: Sequence[str]) -> list[Vector]:
        """For a caller who is waiting, once `get` has given the model."""
        return self._remote.embed_at_once(texts) if self._remote else self._embedder.embed(texts)

    @property
    def baseline(self) -> float:
        """The cosine that the model gives unrelated texts."""
        return self._remote.baseline if self._remote else 0.0

    def report_outage(self, problem: str) -> None:
        """Withhold the model until it loads again."""
        with self._lock:
            if self._ready:
                logger.warning("Search uses words alone for now. %s", problem)
                self.problem, self._ready, self._stopped = problem, False, None

    @property
    def loading(self) -> bool:
        return not self._not_loading.is_set()

    def _run(self, stopped: threading.Event) -> None:
        delay_s = FIRST_RETRY_S
        if self._remote and self.problem:
            self._not_loading.set()
            stopped.wait(delay_s)
        while not stopped.is_set():
            try:
                self._obtain(stopped)
            except Exception as error:
                if self.problem is None:
                    logger.warning("Search uses words alone for now. %s", describe(error))
                self.problem = describe(error)
                stopped.wait(delay_s)
                delay_s = min(delay_s * 2, _LAST_RETRY_S)
            else:
                self._on_ready()
                return

    def _obtain(self, stopped: threading.Event) -> None:
        try:
            self._load()
        except UnavailableError:
            if self._remote:
                raise
            if not stopped.is_set():
                self._embedder.download()
            if not stopped.is_set():
                self._load()

    def _load(self) -> None:
        self._not_loading.clear()
        try:
            self._embedder.load()
            if isinstance(self._embedder, LocalModel):
                self._low_priority = LowPriorityModel(self._embedder)
            if self.problem:
                logger.info("The embedding model is ready. Stored runs are being embedded.")
            self.problem, self._ready = None, True
        finally:
            self._not_loading.set()


class _GuardedRemote:
    """Reports a remote model's outage to its loader, so that other work waits instead of calling the endpoint."""

    def __init__(self, model: RemoteModel, loader: ModelLoader) -> None:
        self.name = model.name
        self._model = model
        self._loader = loader

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        if problem := self._loader.problem:
            raise UnavailableError(problem)
        try:
            return self._model.embed(texts)
        except UnavailableError as error:
            self._loader.report_outage(str(error))
            raise
