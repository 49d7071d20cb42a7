"""Pruning on a schedule."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from otel_traj.background.loop import Job, loggable
from otel_traj.store.db.database import Database
from otel_traj.store.erasure.deletion import RetentionRules, organizations, prune
from otel_traj.store.keys import Keys
from otel_traj.store.records.filters import Filters
from otel_traj_collector.settings.service import RetentionSettings

logger = logging.getLogger(__name__)

_Value = TypeVar("_Value")

# Between two transactions, for the benefit of ingest and search.
_PAUSE_S = 0.02


class PruningJob(Job):
    name = "Pruning"
    when_paused = "is held up until its next turn."
    # Shutdown need not wait for a transaction that is blocked on a lock: Postgres rolls it back.
    stop_timeout_s = 2.0

    def __init__(self, database: Database, settings: RetentionSettings) -> None:
        super().__init__()
        self.poll_s = settings.interval_s
        self._database = database
        self._settings = settings
        self._names_checked = False

    def step(self, stopping: threading.Event) -> bool:
        if not self._names_checked:
            _warn_of_unknown_names(self._database, self._settings)
            self._names_checked = True
        for organization_id in organizations(self._database):
            if stopping.is_set():
                break
            try:
                _prune(self._database, organization_id, self._settings, stopping)
            except Exception as error:  # One organisation's failure must not keep the runs of the others.
                logger.warning("%s %s %s", self.name, self.when_paused, loggable(error))
        return False


@contextmanager
def pruning(database: Database, settings: RetentionSettings) -> Iterator[None]:
    job = PruningJob(database, settings)
    if settings.older_than_s or settings.keep or settings.below_score:
        job.start()
    try:
        yield
    finally:
        job.stop()


def _warn_of_unknown_names(database: Database, settings: RetentionSettings) -> None:
    """A misspelt organisation falls under the rule for all others. It is no error, since it may come later."""
    named = {name for name in (*settings.older_than_s, *settings.keep, *settings.below_score) if name}
    for name in sorted(named.difference(organizations(database), (k.organization_id for k in Keys(database).all()))):
        logger.warning("A --prune rule names the organisation %r, which has no key and no run. Check its name.", name)


def _prune(database: Database, organization_id: str, settings: RetentionSettings, stopping: threading.Event) -> None:
    def own(rule: Mapping[str | None, _Value | None]) -> _Value | None:
        return rule.get(organization_id, rule.get(None))

    rules, total = RetentionRules(own(settings.older_than_s), own(settings.keep), own(settings.below_score)), 0
    for deleted in prune(database, Filters(organization_id), rules, give_way=True):
        total += deleted
        if stopping.wait(_PAUSE_S):
            break
    if total:
        logger.info("Pruned %d of the runs of organisation %r.", total, organization_id)
