"""Where a failed run left a twin: a run of the same task that passed."""

from dataclasses import dataclass

from otel_traj.errors import NotFoundError, SetupError
from otel_traj.learning import Departure, StateTools, departure, digest
from otel_traj.learning.tasks import tasks_of
from otel_traj.store.records.listing import Briefs
from otel_traj_collector.operations import Operations
from otel_traj_collector.web.entries import Entry
from otel_traj_collector.web.shown_run import ShownRun

_MAX_TWINS = 8
# The page waits for every twin to be read, so long runs get fewer.
_MAX_TWIN_STEPS = 400


@dataclass(frozen=True)
class Contrast:
    """There is no `departure` if the run makes the calls that matter as its twins do."""

    run: ShownRun
    twin: ShownRun
    departure: Departure | None

    @property
    def entry(self) -> Entry | None:
        """The call that departs. For a call that was never tried, the run's end."""
        if not (self.departure and self.run.transcript):
            return None
        if self.departure.step is None:
            return self.run.entries[-1]
        use = self.run.transcript.uses[self.departure.step]
        return next((entry for entry in self.run.entries if entry.use is use), None)

    @property
    def twin_entry(self) -> Entry | None:
        """The twin's call that the run never tried."""
        found = self.departure
        if not found or found.step is not None or found.twin_turn is None:
            return None
        calls = (entry for entry in self.twin.entries if entry.use and entry.use.turn_index == found.twin_turn)
        return next((entry for entry in calls if entry.name.startswith(found.tool)), None)

    @property
    def in_short(self) -> str:
        """The departure as a clause, for a page that shows this one twin."""
        if not (found := self.departure):
            return ""
        if found.kind == "other_argument":
            return f"{found.operation} is called with other arguments: {', '.join(found.arguments)}"
        if found.kind == "extra_call":
            return f"there is an extra call of {found.operation}"
        return f"a call of {found.operation} {'is missing' if found.step is None else 'does not get through'}"


def contrast(run: ShownRun, twins: list[ShownRun]) -> Contrast | None:
    """With the nearest of `twins`. None if there are no calls on record to compare."""
    own, others = digest(run.record), [digest(twin.record) for twin in twins]
    tries = next((tries for tries in tasks_of([own, *others])[0] if own in tries), [])
    successes = [each for each in tries if not each.failed and each.is_comparable]
    if not (own.is_comparable and successes):
        return None
    try:
        state_tools = StateTools.from_environment()
    except SetupError:
        return None  # The run stays readable, and the Failures page says what is wrong with the setting.
    found = departure(own, successes, state_tools)
    nearest = found.twin if found else successes[-1].id
    return Contrast(run, next(twin for twin in twins if twin.record.id == nearest), found)


def stored_contrast(operations: Operations, run: ShownRun) -> Contrast | None:
    """None unless the run failed and has a twin."""
    if run.result != "failed" or not run.entries:
        return None
    twins, steps = [], 0
    for brief in Briefs(operations.database).twins(operations.organization_id, run.brief, limit=_MAX_TWINS):
        try:
            twins.append(ShownRun(operations.outline(brief.id), brief))
        except NotFoundError:
            continue  # Deleted meanwhile.
        if (steps := steps + (brief.step_count or 0)) > _MAX_TWIN_STEPS:
            break
    return contrast(run, twins) if twins else None
