"""Pruning on a schedule."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from otel_traj.errors import UnavailableError
from otel_traj.store.db.database import Database
from otel_traj.store.erasure.deletion import Rules, organizations, prune
from otel_traj.store.keys import Keys
from otel_traj.store.records.filters import Filters
from otel_traj_collector.settings.service import RetentionSettings

logger = logging.getLogger(__name__)

_Value = TypeVar("_Value")

# Between two transactions, for the benefit of ingest and search.
_PAUSE_S = 0.02
_STOP_S = 2


@contextmanager
def pruning(database: Database, settings: RetentionSettings) -> Iterator[None]:
    if not (settings.older_than_s or settings.keep or settings.below_score):
        yield
        return
    stopping = threading.Event()
    thread = threading.Thread(target=_work, args=(database, settings, stopping), name="otel-traj-prune", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        # A transaction that waits for a lock need not be seen out: it is all or nothing.
        thread.join(_STOP_S)


def _work(database: Database, settings: RetentionSettings, stopping: threading.Event) -> None:
    with _reporting_failure():
        _warn_of_unknown_names(database, settings)
    while not stopping.is_set():
        with _reporting_failure():
            for organization_id in organizations(database):
                if stopping.is_set():
                    return
                with _reporting_failure():
                    _prune(database, organization_id, settings, stopping)
        stopping.wait(settings.interval_s)


def _warn_of_unknown_names(database: Database, settings: RetentionSettings) -> None:
    """A misspelt organisation falls under the rule for all others. It is no error, since it may come later."""
    named = {name for name in (*settings.older_than_s, *settings.keep, *settings.below_score) if name}
    for name in sorted(named.difference(organizations(database), (k.organization_id for k in Keys(database).all()))):
        logger.warning("A --prune rule names the organisation %r, which has no key and no run. Check its name.", name)


def _prune(database: Database, organization_id: str, settings: RetentionSettings, stopping: threading.Event) -> None:
    def own(rule: Mapping[str | None, _Value | None]) -> _Value | None:
        return rule.get(organization_id, rule.get(None))

    rules, total = Rules(own(settings.older_than_s), own(settings.keep), own(settings.below_score)), 0
    for deleted in prune(database, Filters(organization_id), rules, give_way=True):
        total += deleted
        if stopping.wait(_PAUSE_S):
            break
    if total:
        logger.info("Pruned %d of the runs of organisation %r.", total, organization_id)


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the type: the message may quote a conversation.
        reason = str(error) if isinstance(error, UnavailableError) else type(error).__name__
        logger.warning("Pruning is held up until its next turn. %s", reason)
