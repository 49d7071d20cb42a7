"""The span processor's way into Postgres, with no service in between."""

import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.document.scores import RewardRange
from otel_traj.errors import SetupError
from otel_traj.observation import Observation

_CLOSE_TIMEOUT_S = 5.0


class TrajectoryWriter:
    """A sink that stores trajectories and has them summarised and embedded. Needs the `[server]` extra.

    The database is `database_url`, else OTEL_TRAJ_DATABASE_URL, else the embedded one in `data_dir`; one that cannot
    be opened raises SetupError here. With `processing=False`, summaries and embeddings are left to `otel-traj serve`.
    """

    def __init__(
        self,
        database_url: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        organization_id: str = DEFAULT_ORGANIZATION,
        processing: bool = True,
    ) -> None:
        if not database_url and not data_dir:
            database_url, data_dir = os.environ.get("OTEL_TRAJ_DATABASE_URL"), os.environ.get("OTEL_TRAJ_DATA_DIR")
        self._database_url, self._data_dir = database_url or None, Path(data_dir) if data_dir else None
        self._organization_id, self._processing = organization_id, processing
        self._lock = threading.Lock()
        self._inherited: list[ExitStack] = []
        self._resources, self._pid = ExitStack(), 0
        self._open()

    def stage(self, observations: list[Observation]) -> None:
        """Called by TrajectorySpanProcessor."""
        if self._pid != os.getpid():
            # The parent's connections stay untouched: even collecting them would close them under it.
            self._inherited.append(self._resources)
            self._lock = threading.Lock()
            self._open()
        self._assembler.stage(self._organization_id, observations)

    def flush(self, timeout_s: float = 30) -> bool:
        """Wait until every span handed over so far is part of a stored trajectory."""
        return self._pid != os.getpid() or self._assembler.drain(timeout_s)

    def close(self) -> None:
        """Finish for a few seconds at most. Whatever remains is done by the next writer or service."""
        with self._lock:
            if self._pid != os.getpid():
                return
            self._pid = 0
            deadline = time.monotonic() + _CLOSE_TIMEOUT_S
            with self._resources:
                if self._assembler.drain(_CLOSE_TIMEOUT_S) and self._processor:
                    self._processor.drain(deadline - time.monotonic())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        try:
            from otel_traj.background import Processor
            from otel_traj.background.assembly import Assembler
            from otel_traj.store.db.database import open_database
        except ModuleNotFoundError as error:
            raise SetupError(
                f"TrajectoryWriter needs {error.name}: install otel-traj with its [server] extra."
            ) from None
        reward_range = RewardRange.from_environment()
        with ExitStack() as resources:
            database = resources.enter_context(open_database(self._database_url, self._data_dir))
            self._processor = Processor(database) if self._processing else None
            if self._processor:
                self._processor.start()
                resources.callback(self._processor.stop)
            wake = self._processor.wake if self._processor else lambda: None
            self._assembler = Assembler(database, reward_range=reward_range, on_stored=wake)
            self._assembler.start()
            resources.callback(self._assembler.stop)
            self._resources, self._pid = resources.pop_all(), os.getpid()
