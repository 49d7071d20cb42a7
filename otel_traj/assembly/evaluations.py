"""Which run each reward, metric or piece of feedback is for."""

from collections import defaultdict

from otel_traj.assembly.runs import RunParts
from otel_traj.assembly.tree import Place, SpanKey, span_key
from otel_traj.observation import Evaluation


def assign_evaluations(
    evaluations: list[Evaluation], runs: list[RunParts], tree: dict[SpanKey, Place]
) -> list[Evaluation]:
    """Add each evaluation to its runs, oldest first. Returns the evaluations that belong to no run."""
    if not evaluations:
        return []
    index = _Index(runs, tree)
    unclaimed = []
    for evaluation in sorted(evaluations, key=lambda given: (given.end_ns, given.value)):
        targets = index.runs_for(evaluation)
        for run in targets:
            run.evaluations.append(evaluation)
        if not targets:
            unclaimed.append(evaluation)
    return unclaimed


def reward_among(rewards: list[Evaluation]) -> Evaluation | None:
    """The last that was given as a reward, else the last score of the only evaluator. The ledger has the same rule."""
    if meant := [given for given in rewards if given.evaluator is None]:
        return meant[-1]
    return rewards[-1] if len({given.evaluator for given in rewards}) == 1 else None


class _Index:
    def __init__(self, runs: list[RunParts], tree: dict[SpanKey, Place]) -> None:
        self.tree = tree
        self.by_id = {run_id: run for run in runs for run_id in run.possible_ids}
        self.by_place = {place: run for run in runs for place in run.places}
        self.by_place |= {place: run for run in runs for call in run.calls for place in call.places}
        self.by_trace: dict[str, list[RunParts]] = defaultdict(list)
        self.by_response: dict[str | None, list[RunParts]] = defaultdict(list)
        for run in runs:
            for trace_id in {place.node.trace_id for call in run.calls for place in call.places}:
                self.by_trace[trace_id].append(run)
            for response_id in {call.facts.response_id for call in run.calls}:
                self.by_response[response_id].append(run)

    def runs_for(self, evaluation: Evaluation) -> list[RunParts]:
        if evaluation.run_id:
            return [self.by_id[evaluation.run_id]] if evaluation.run_id in self.by_id else []
        if evaluation.conversation_id:
            return []
        around = [] if evaluation.is_direct else self._around(evaluation)
        if not evaluation.response_id:
            return around
        # The span may be the evaluator's own, so a response id outranks it, unless its run has no ids to compare.
        holders = self.by_response[evaluation.response_id]
        if near := [run for run in around if run in holders or not any(call.facts.response_id for call in run.calls)]:
            return near
        if evaluation.metric is not None and not evaluation.feedback:
            # The service cannot revise a run whose spans have expired. The record shows the feedback's value instead.
            return []
        earlier = [run for run in holders if run.calls[0].start_ns <= evaluation.end_ns]
        return (earlier or holders)[-1:]

    def _around(self, evaluation: Evaluation) -> list[RunParts]:
        """The run that holds the span, else the runs under it, else the only run of its trace."""
        place = self.tree.get(span_key(evaluation))
        if place in self.by_place:
            return [self.by_place[place]]
        if place and (place.outer_run or place.given_run_id):
            return []  # Its own run has made no call.
        in_trace = self.by_trace[evaluation.trace_id]
        below = [run for run in in_trace if place and any(place in own.ancestors() for own in run.calls[0].places)]
        return below or (in_trace if len(in_trace) == 1 else [])
