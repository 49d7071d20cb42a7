"""Stored playbooks as their versions, and the job that decides their trials."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from otel_traj.background.loop import Job
from otel_traj.client.offers import Offer
from otel_traj.document import format_time
from otel_traj.document.failures import run_failed
from otel_traj.document.outcome import mean
from otel_traj.document.scores import RANGE_VARIABLE
from otel_traj.learning.trials import Result, Unit, evaluate
from otel_traj.learning.versions import History, Version
from otel_traj.store import playbooks
from otel_traj.store.db.database import Database
from otel_traj.store.playbooks import PlaybookRows, TrialRun

_LEASE_S = 60.0
# A look reads all of a trial's runs, so a large trial is looked at less often.
_LEAST_PAUSE_S = 2.0
_PAUSE_PER_SECOND_OF_WORK = 50
_SMALL_TRIAL_RUNS = 5000
# A run is stored once its first model call has ended, for which the providers' SDKs wait this long.
_ARRIVES_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True)
class StoredPlaybook:
    database: Database
    organization_id: str
    agent_id: str

    def offer(self, project: str | None, fixed: int | None, repository: str | None) -> Offer:
        with self.database.autocommit() as connection:
            rows = PlaybookRows(connection, self.organization_id, self.agent_id)
            if not rows.has_withdrawn():
                return _history(rows.versions(served_only=True, also=fixed)).offer(project, fixed, repository)
        with self.changing() as history:
            return history.offer(project, fixed, repository)

    def look(self, *, only_if_small: bool = False) -> History:
        """With the running trial's figures up to date. A verdict is acted on, so that whoever saw it sees it again.

        With `only_if_small`, a large trial has the figures of the job's last look.
        """
        with self.changing() as history:
            tried = history.on_trial
        if tried is None or (only_if_small and tried.trial.new.runs + tried.trial.control.runs > _SMALL_TRIAL_RUNS):
            return history
        with self.database.autocommit() as connection:
            runs = PlaybookRows(connection, self.organization_id, self.agent_id).trial_runs(tried.trial.id)
        result = _evaluate(tried, runs)
        with self.changing() as history:
            # Another replica or a person may have ended it meanwhile.
            if history.on_trial and history.on_trial.version == tried.version:
                history.record(result)
        return history

    @contextmanager
    def changing(self) -> Iterator[History]:
        """Every version, locked and without erased runs. What the block changes is saved."""
        with self.database.transaction() as connection:
            rows = PlaybookRows(connection, self.organization_id, self.agent_id)
            rows.lock()
            history = _history(rows.versions())
            tried = history.on_trial
            before = {each.version: msgspec.json.encode(each) for each in history.versions}
            if erased := rows.take_withdrawn():
                history.withdraw_support(erased)
            known = history.supporting_runs
            yield history
            rows.add_support(history.supporting_runs - known)
            # A run may have been erased since a rule was learnt from it.
            if erased := rows.take_withdrawn():
                history.withdraw_support(erased)
            for each in history.versions:
                if (body := msgspec.json.encode(each)) != before.get(each.version):
                    rows.save(each.version, body)
            if history.on_trial is not tried:
                rows.forget_pruned_runs()


def remove_erased_support(database: Database) -> None:
    for owner in playbooks.with_withdrawn_support(database):
        with StoredPlaybook(database, *owner).changing():
            pass


class Trials(Job):
    """Promotes and withdraws versions on trial, and takes erased runs out of playbooks."""

    name = "Trials"
    logs_outages = False
    poll_s = _LEAST_PAUSE_S

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    def step(self, stopping: threading.Event) -> bool:
        remove_erased_support(self._database)
        if (owner := playbooks.lease_due_trial(self._database, _LEASE_S)) is None:
            return False
        began = time.monotonic()
        StoredPlaybook(self._database, *owner).look()
        pause_s = max(_LEAST_PAUSE_S, (time.monotonic() - began) * _PAUSE_PER_SECOND_OF_WORK)
        with self._database.autocommit() as connection:
            PlaybookRows(connection, *owner).look_again_in(min(pause_s, 10 * _LEASE_S))
        return True


def _history(bodies: list[str]) -> History:
    return History([msgspec.json.decode(body, type=Version) for body in bodies])


def _evaluate(tried: Version, runs: list[TrialRun]) -> Result:
    sides = {str(tried.version): True, str(tried.trial.against): False}
    by_unit: dict[tuple[str, bool], list[TrialRun]] = defaultdict(list)
    for run in runs:
        if run.version in sides:
            by_unit[run.unit, sides[run.version]].append(run)
    since = datetime.now(UTC) - _ARRIVES_WITHIN
    result = evaluate([_unit(its, is_new, since) for (_, is_new), its in by_unit.items()], tried.trial.share)
    if any(len({run.reward for run in runs if run.score == end} - {None}) > 1 for end in (0, 1)):
        result.notices.append(f"Some rewards lie outside their range and count as its ends. Set {RANGE_VARIABLE}.")
    seen = {(run.conversation_id, run.version) for run in runs if run.conversation_id}
    if len(seen) > len({conversation_id for conversation_id, _ in seen}):
        result.notices.append("Some conversations have runs on both sides. Pass conversation_id to run().")
    return result


def _unit(runs: list[TrialRun], is_new: bool, recent_since: datetime) -> Unit:
    return Unit(
        is_new,
        score=mean(0.0 if run.score is None and run_failed(None, run.status) else run.score for run in runs),
        time=format_time(runs[0].created_at),
        runs=len(runs),
        is_recent=runs[0].created_at > recent_since,
        is_running=any(run.status == "running" for run in runs),
        broke_off=any(run.status == "incomplete" for run in runs),
        tokens=mean(run.tokens for run in runs),
        cost_usd=mean(run.cost_usd for run in runs),
    )
