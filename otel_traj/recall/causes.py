"""Why a recalled run went badly, by the same rules as the failure modes."""

from collections.abc import Iterator
from contextlib import suppress

from otel_traj import learning
from otel_traj.errors import NotFoundError
from otel_traj.learning.modes import strongest
from otel_traj.learning.tasks import tasks_of
from otel_traj.recall.digests import Cause, Digest, digest_of, is_own_tool, state_tools
from otel_traj.store.media import without_files
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Briefs
from otel_traj.store.records.trajectories import Records

# How many successful runs of the task are listed, and how many of those in the caller's scope are read.
_CANDIDATES, _MAX_TWINS = 100, 8
# The agent waits for every twin to be read, so long runs get fewer.
_MAX_TWIN_STEPS = 400


def cause_of(run: Digest, records: Records, filters: Filters) -> Cause | None:
    """Why the run went badly, or None if nothing on record says. `filters` are those of the search that found it."""
    own, twins = learning.digest(run.record), list(_twins(run, records, filters))
    tries = next((tries for tries in tasks_of([own, *twins])[0] if own in tries), [])
    successes = [each for each in tries if each is not own and not each.failed]
    left = learning.departure(own, successes, state_tools())
    harmless = {mark.key for each in successes for mark in each.marks}
    marks = [mark for mark in own.marks if mark.key not in harmless and not is_own_tool(mark.tool)]
    if not (found := strongest(own, marks, [left] if left and not is_own_tool(left.tool) else [])):
        return None
    mark, left = found
    there = [step for step in own.steps if (step.turn, step.tool) == (mark.turn, mark.tool)]
    # Among parallel calls of one tool, only an error singles one out.
    there = [step for step in there if step.error is not None] if there[1:] else there
    index = left.step if left else there[0].index if there else None
    step = next((step for step in run.steps if index is not None and step.index == index), None)
    if mark.kind == "model_error" and run.error:
        return None  # The run's error says it all.
    evidence = mark.detail.removesuffix(there[0].error or "") if step and there else mark.detail
    return Cause(evidence, step, bool(left and left.is_sure), left.arguments if left else ())


def _twins(run: Digest, records: Records, filters: Filters) -> Iterator[learning.Digest]:
    """Successes of the same task. The caller must be allowed to see them, as the evidence names their tools."""
    briefs, organization_id, steps = Briefs(records.database), filters.organization_id, 0
    with suppress(NotFoundError):  # A run was deleted a moment ago.
        passed = briefs.twins(organization_id, briefs.get(organization_id, run.record.id), limit=_CANDIDATES)
        scope = Filters(
            organization_id,
            ids=tuple(brief.id for brief in passed),
            user_id=filters.user_id,
            attributes=filters.attributes,
            visible_to=filters.visible_to,
        )
        allowed = {record.id for record in records.page(scope, limit=_CANDIDATES, include_data=False)}
        for brief in [brief for brief in passed if brief.id in allowed][:_MAX_TWINS]:
            record = records.get(organization_id, brief.id, without_files)
            if digest_of(record).is_visible_to(filters.visible_to):
                yield learning.digest(record)
            if (steps := steps + (brief.step_count or 0)) > _MAX_TWIN_STEPS:
                return
