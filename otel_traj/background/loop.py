"""The worker loop. A background job is a subclass of `Job`, or of `QueueJob` if it works run by run."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from otel_traj.errors import SetupError, UnavailableError
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj.store.queue import OUTAGES, Lease, Queue, renewing

logger = logging.getLogger(__name__)

_RELEASE_TIMEOUT_S = 2.0


class Job(ABC):
    """Calls `step` on background threads: again at once while there is work, and else after `wake` or `poll_s`.

    A step that raises is logged once, and tried again after `poll_s`. Any number of processes may run the same job.
    """

    # Begins the job's lines in the log, and names its threads.
    name: str
    threads = 1
    poll_s = 1.0
    # How long `stop` waits for the steps that are under way.
    stop_timeout_s = 3.0
    # Off for a job that runs beside another, so that one outage of the database is not logged by each.
    logs_outages = True
    when_paused = "is paused, and will resume by itself."

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._stopping = threading.Event()
        self._woken = threading.Event()
        # Idle threads wait their turn at this lock, so a job polls at the same rate however many threads it has.
        self._idle = threading.Lock()
        self._failing, self._failing_changed_at = False, time.monotonic()
        self._failing_lock = threading.Lock()

    @abstractmethod
    def step(self, stopping: threading.Event) -> bool:
        """Do a bounded piece of work. Returns whether more may be waiting."""

    def is_done(self) -> bool:
        """Whether no work waits that could be done now."""
        return True

    @property
    def is_running(self) -> bool:
        return bool(self._threads)

    def start(self) -> None:
        if self._threads:
            return
        # A new event, since a thread from before `stop` may still be in its step.
        self._stopping = stopping = threading.Event()
        self.wake()
        name = f"otel-traj-{self.name.lower()}"
        # Daemons, because a call to a model cannot be interrupted.
        self._threads = [
            threading.Thread(target=self._run, args=(stopping,), name=name, daemon=True) for _ in range(self.threads)
        ]
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        """Say that there is work, which would otherwise be found at the next poll."""
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        threads, self._threads = self._threads, []
        deadline = time.monotonic() + self.stop_timeout_s
        for thread in threads:
            thread.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    def _run(self, stopping: threading.Event) -> None:
        busy = failed = False
        while not stopping.is_set():
            if not busy:
                with self._idle:
                    if not stopping.is_set():
                        (stopping if failed else self._woken).wait(self.poll_s)
                    if stopping.is_set():
                        return
                    self._woken.clear()
            began = time.monotonic()
            try:
                busy, failed = self.step(stopping), False
            except Exception as error:
                busy, failed = False, True
                is_news = not stopping.is_set() and (self.logs_outages or not isinstance(error, OUTAGES))
                if is_news and self._set_failing(True, began):
                    logger.warning("%s %s %s", self.name, self.when_paused, loggable(error))
            else:
                if self._set_failing(False, began):
                    logger.info("%s has resumed.", self.name)

    def _set_failing(self, failing: bool, step_began: float) -> bool:
        """Returns whether that is a change. A step that began before another thread's change is out of date."""
        with self._failing_lock:
            if failing == self._failing or step_began < self._failing_changed_at:
                return False
            self._failing, self._failing_changed_at = failing, time.monotonic()
            return True


class QueueJob(Job):
    """A job whose steps hold leases, which are renewed while it works and handed back when it stops."""

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[tuple[Lease, ...], Queue] = {}

    @contextmanager
    def holding(self, queue: Queue, *leases: Lease) -> Iterator[None]:
        """If the block raises, the leases run out and the attempt counts, so that a run cannot fail for ever."""
        self._held[leases] = queue
        if self.threads > 1:
            self.wake()  # The queue may have work for another thread.
        try:
            with renewing(lambda: queue.renew(leases)):
                yield
        finally:
            if self._stopping.is_set():
                _release({leases: queue})
            del self._held[leases]

    def stop(self) -> None:
        super().stop()
        _release(self._held.copy())


def loggable(error: Exception) -> str:
    """Only the type of a foreign error, whose message may quote a run."""
    return str(error) if isinstance(error, UnavailableError | SetupError) else type(error).__name__


def _release(held: dict[tuple[Lease, ...], Queue]) -> None:
    # A database that does not answer must not hold up the stop. The leases then run out.
    with suppress(*OUTAGES), statement_timeout(_RELEASE_TIMEOUT_S):
        for leases, queue in held.items():
            queue.release(leases)
