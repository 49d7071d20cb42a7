"""Stages observations, and turns them into stored trajectories in the background. Any number may share a database."""

import logging
import math
import operator
import threading
import time
from collections.abc import Callable

import psycopg

from otel_traj import jsontext
from otel_traj.assembly import by_trace
from otel_traj.background.loop import Job
from otel_traj.background.recent import Caches
from otel_traj.document.scores import RewardRange
from otel_traj.errors import UnavailableError
from otel_traj.observation import Evaluation, Link, Observation
from otel_traj.settings import MIB
from otel_traj.store import histories
from otel_traj.store.db.database import Database
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj.store.erasure import staged
from otel_traj.store.ingest import rounds, staging, trace_limits
from otel_traj.store.ingest.packing import Packer, TooDeepError, is_shallow
from otel_traj.store.ingest.rounds import LONGEST_SILENCE_S, assemble_due
from otel_traj.store.limits import Limits
from otel_traj.store.records import feedback
from otel_traj.store.records.feedback import FeedbackStore
from otel_traj.store.records.ledger import Rewards

logger = logging.getLogger(__name__)

_EXPIRIES_A_ROUND = 1000
_BACKLOG_CHECK_INTERVAL_S = 1.0
_STATEMENT_TIMEOUT_S = 60
_TOO_DEEP = f"A span holds a value that is nested more than {jsontext.MAX_DEPTH} levels deep."

_BACKLOG_IS_FULL = "SELECT EXISTS (SELECT FROM otel_traj.traces WHERE due_at <= now() ORDER BY due_at OFFSET %s)"
# A trace whose assembly never ended may have killed the process.
# It keeps its own retry times, or every start would crash.
_RETRY_SET_ASIDE = f"""
UPDATE otel_traj.traces SET due_at = now() WHERE (organization_id, trace_id) IN (
    SELECT organization_id, trace_id FROM otel_traj.traces
    WHERE error <> '{rounds.NEVER_ENDED}' FOR UPDATE SKIP LOCKED
)
"""
_WAITING = """changed AND due_at IS NOT NULL AND last_seen_at <= %(since)s
    AND organization_id = coalesce(%(organization_id)s, organization_id)"""
_HURRY = f"""
WITH hurried AS (
    UPDATE otel_traj.traces SET due_at = now() WHERE (organization_id, trace_id) IN (
        SELECT organization_id, trace_id FROM otel_traj.traces
        WHERE {_WAITING} AND due_at > now() FOR UPDATE SKIP LOCKED
    )
)
SELECT EXISTS (SELECT FROM otel_traj.traces WHERE {_WAITING})
"""


def _log_dropped(count: int, reason: str) -> None:
    logger.warning("Dropped %d span(s). %s", count, reason)


def _unreadable(item: Observation) -> Link:
    """Keeps the span's place in the tree, and tells its run that something is missing."""
    place = ("trace_id", "span_id", "parent_id", "parent_is_remote", "start_ns", "end_ns")
    return Link(**{name: getattr(item, name) for name in place}, gaps=["unreadable_span"])


class Assembler(Job):
    name = "Assembly"
    poll_s = 0.25
    stop_timeout_s = math.inf
    when_paused = "is held up and will try again; staged spans are safe."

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
        super().__init__()
        self.caches = Caches()
        self._database = database
        self._reward_range = reward_range
        self._windows = staging.Windows(idle_s, revision_window_s)
        self._limits = limits or Limits()
        self._on_stored = on_stored
        self._backlog_is_full, self._next_backlog_check = False, 0.0
        self._attempts_to_undo: rounds.Chosen = set()
        self._choosing = threading.Lock()
        self._expire_at: float | None = None

    def step(self, stopping: threading.Event) -> bool:
        self.caches.trim()
        if self._expire_at is None:  # The first step after a start.
            with statement_timeout(_STATEMENT_TIMEOUT_S), self._database.autocommit() as connection:
                connection.execute(_RETRY_SET_ASIDE)
            self._expire_at = 0.0
        assembled, more_expired = self._assemble(), False
        if time.monotonic() >= self._expire_at:
            with statement_timeout(_STATEMENT_TIMEOUT_S), self._database.transaction() as connection:
                more_expired = staging.expire(connection, _EXPIRIES_A_ROUND) == _EXPIRIES_A_ROUND
                staged.forget_old_erasures(connection)
            with statement_timeout(_STATEMENT_TIMEOUT_S), self._database.autocommit() as connection:
                feedback.sweep(connection, self._reward_range)
            histories.delete_unused(self._database)
            if not more_expired:
                self._expire_at = time.monotonic() + min(30.0, self._windows.idle_s / 2, self._windows.revision_s / 2)
        return assembled > 0 or more_expired

    def require_room(self) -> None:
        """Raise UnavailableError while the backlog is full. Most calls cost no statement."""
        if time.monotonic() >= self._next_backlog_check:
            self._next_backlog_check = time.monotonic() + _BACKLOG_CHECK_INTERVAL_S
            with self._database.autocommit() as connection:
                [(self._backlog_is_full,)] = connection.execute(_BACKLOG_IS_FULL, (self._limits.backlog_traces - 1,))
        if self._backlog_is_full:
            raise UnavailableError(
                f"{self._limits.backlog_traces:,} traces wait for assembly (--max-backlog): try again shortly."
            )

    def stage(
        self,
        organization_id: str,
        observations: list[Observation],
        on_dropped: Callable[[int, str], None] = _log_dropped,
        packer: Packer | None = None,
    ) -> int:
        """Commit these observations. Returns how many spans were dropped because their revision window has closed.

        `on_dropped` hears how many were past a limit, and which.
        """
        # So a comment is in one place only, where erasure finds it.
        if direct := [item for item in observations if isinstance(item, Evaluation) and item.is_direct]:
            with self._database.transaction() as connection:
                FeedbackStore(connection, organization_id, self._reward_range).give_observed(direct)
            observations = [item for item in observations if not (isinstance(item, Evaluation) and item.is_direct)]
        if not (traces := by_trace(observations)):
            return 0
        try:
            with self._database.autocommit() as connection:
                refused = staging.stage(connection, organization_id, traces, self._windows, self._limits, packer)
        except TooDeepError:
            # Without `packer`, which has counted the bytes of the other spans as staged.
            shallow = [item if is_shallow(item) else _unreadable(item) for item in observations]
            on_dropped(sum(map(operator.is_not, shallow, observations)), _TOO_DEEP)
            return self.stage(organization_id, shallow, on_dropped)
        late = []
        for trace_id, is_closed in refused.items():
            if is_closed or self._stage_what_fits(organization_id, traces[trace_id], on_dropped).is_closed:
                late += traces[trace_id]
        self.wake()
        if evaluations := [observation for observation in late if isinstance(observation, Evaluation)]:
            with self._database.transaction() as connection:
                Rewards(connection, organization_id, self._reward_range).give_late(evaluations)
                FeedbackStore(connection, organization_id, self._reward_range).give_late(evaluations)
        return len(late) - len(evaluations)

    def _stage_what_fits(
        self, organization_id: str, observations: list[Observation], on_dropped: Callable[[int, str], None]
    ) -> trace_limits.Fitted:
        limits = self._limits
        with self._database.transaction() as connection:
            fitted = trace_limits.stage_what_fits(connection, organization_id, observations, self._windows, limits)
        if fitted.dropped:
            on_dropped(
                fitted.dropped,
                f"Trace {observations[0].trace_id} has reached {limits.trace_spans:,} spans (--max-trace-spans) or "
                f"{limits.trace_bytes // MIB} MiB (--max-trace-mib). Start a new trace for each run.",
            )
        return fitted

    def drain(self, timeout_s: float, organization_id: str | None = None) -> bool:
        """Assemble everything staged so far, or one organisation's, now. False if that took longer than `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        with self._database.autocommit() as connection:
            [(since,)] = connection.execute("SELECT now()")
        while time.monotonic() < deadline:
            with self._database.autocommit() as connection:
                [(waiting,)] = connection.execute(_HURRY, {"since": since, "organization_id": organization_id})
            if not waiting:
                return True
            if not self._assemble():
                time.sleep(0.01)  # Another worker has them.
        return False

    def _assemble(self) -> int:
        with statement_timeout(_STATEMENT_TIMEOUT_S):
            if not (chosen := self._choose()):
                return 0
            began = time.monotonic()
            try:
                with self._database.transaction() as connection:
                    done = assemble_due(connection, chosen, self._windows, self._reward_range)
            except (UnavailableError, psycopg.Error):
                if time.monotonic() - began < LONGEST_SILENCE_S:
                    self._undo_attempts_later(chosen)
                raise
        self._undo_attempts_later(chosen - done)
        if done:
            self._on_stored()
            histories.delete_unused(self._database)
        return len(done)

    def _undo_attempts_later(self, traces: rounds.Chosen) -> None:
        with self._choosing:
            self._attempts_to_undo |= traces

    def _choose(self) -> rounds.Chosen:
        with self._choosing, self._database.autocommit() as connection:
            if self._attempts_to_undo:
                rounds.undo_attempt(connection, self._attempts_to_undo)
                self._attempts_to_undo = set()
            return rounds.choose(connection)
