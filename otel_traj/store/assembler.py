"""Stages observations, and turns them into stored trajectories in the background. Any number may share a database."""

import logging
import threading
import time
from collections.abc import Callable

from otel_traj.assembly import by_trace
from otel_traj.errors import UnavailableError
from otel_traj.observation import Evaluation, Observation
from otel_traj.scores import RewardRange
from otel_traj.store import staging
from otel_traj.store.assembling import assemble_due
from otel_traj.store.database import Database
from otel_traj.store.limits import Limits
from otel_traj.store.rewards import Rewards

logger = logging.getLogger(__name__)

_POLL_S = 0.25
_EXPIRIES_A_ROUND = 1000

_RETRY_SET_ASIDE = """
UPDATE otel_traj.traces SET due_at = now() WHERE (organization_id, trace_id) IN (
    SELECT organization_id, trace_id FROM otel_traj.traces WHERE error IS NOT NULL FOR UPDATE SKIP LOCKED
)
"""
_WAITING = "changed AND due_at IS NOT NULL AND last_seen_at <= %(since)s"
_HURRY = f"""
WITH hurried AS (
    UPDATE otel_traj.traces SET due_at = now() WHERE (organization_id, trace_id) IN (
        SELECT organization_id, trace_id FROM otel_traj.traces
        WHERE {_WAITING} AND due_at > now() FOR UPDATE SKIP LOCKED
    )
)
SELECT EXISTS (SELECT FROM otel_traj.traces WHERE {_WAITING})
"""


class Assembler:
    def __init__(
        self,
        database: Database,
        *,
        reward_range: RewardRange,
        idle_s: float = 300,
        revision_window_s: float = 86_400,
        limits: Limits | None = None,
        on_stored: Callable[[], None] = lambda: None,
    ) -> None:
        self._database = database
        self._reward_range = reward_range
        self._windows = staging.Windows(idle_s, revision_window_s)
        self._on_stored = on_stored
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="otel-traj-assembler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join()

    def stage(self, organization_id: str, observations: list[Observation]) -> int:
        """Commit these observations. Returns how many spans were dropped because their revision window has closed."""
        if not (traces := by_trace(observations)):
            return 0
        with self._database.autocommit() as connection:
            closed = staging.stage(connection, organization_id, traces, self._windows)
        self._woken.set()
        late = [observation for trace_id in closed for observation in traces[trace_id]]
        if evaluations := [observation for observation in late if isinstance(observation, Evaluation)]:
            with self._database.transaction() as connection:
                Rewards(connection, organization_id, self._reward_range).give_late(evaluations)
        return len(late) - len(evaluations)

    def drain(self, timeout_s: float) -> bool:
        """Assemble everything staged so far, now. False if that took longer than `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        with self._database.autocommit() as connection:
            [(since,)] = connection.execute("SELECT now()")
        while time.monotonic() < deadline:
            with self._database.autocommit() as connection:
                [(waiting,)] = connection.execute(_HURRY, {"since": since})
            if not waiting:
                return True
            if not self._assemble():
                time.sleep(0.01)  # Another worker has them.
        return False

    def _assemble(self) -> int:
        with self._database.transaction() as connection:
            count = assemble_due(connection, self._windows, self._reward_range)
        if count:
            self._on_stored()
        return count

    def _work(self) -> None:
        expiry_interval_s = min(30.0, self._windows.idle_s / 2, self._windows.revision_s / 2)
        next_expiry: float | None = None
        failing = False
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if next_expiry is None:
                    with self._database.autocommit() as connection:
                        connection.execute(_RETRY_SET_ASIDE)
                    next_expiry = 0.0
                busy = self._assemble() > 0
                if time.monotonic() >= next_expiry:
                    with self._database.transaction() as connection:
                        more = staging.expire(connection, _EXPIRIES_A_ROUND) == _EXPIRIES_A_ROUND
                    next_expiry, busy = 0.0 if more else time.monotonic() + expiry_interval_s, busy or more
                failing = False
            except Exception as error:
                if not failing:
                    reason = str(error) if isinstance(error, UnavailableError) else type(error).__name__
                    logger.warning("Assembly is held up and will try again; staged spans are safe. %s", reason)
                failing = True
                self._stopping.wait(_POLL_S * 2)
                continue
            if not busy:
                self._woken.wait(_POLL_S)
