"""Which calls make up one run. `_RULES` lists the rules, the strongest first."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from otel_traj.assembly import letta_v1
from otel_traj.assembly.calls import Call, find_calls
from otel_traj.assembly.clocks import mend_times
from otel_traj.assembly.duplicate_calls import duplicate_keys, merge_duplicates
from otel_traj.assembly.loops import is_bare, join_loops, loop_keys
from otel_traj.assembly.tree import Place, SpanKey, build_tree, span_key
from otel_traj.observation import Evaluation, Hosted, ModelCall, Node, Observation, Run

_RULES = ("explicit", "agent", "inferred", "trace")


@dataclass(eq=False)
class RunParts:
    """Everything that is known to belong to one run."""

    run_type: str
    calls: list[Call]
    stamped_id: str | None = None
    # The span whose end is the run's end, once it has arrived.
    root: Place | None = None
    places: list[Place] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)

    @property
    def run_id(self) -> str:
        # The first call, not the root: that arrives last, and the id should not change when it does.
        return self.stamped_id or run_id_from(self.calls[0].facts)

    @property
    def user_ids(self) -> set[str]:
        """The users of the run and of the runs nested in it."""
        of_agents = {place.user_id for place in self.places if place.user_id and isinstance(place.node, Run)}
        labels = filter(None, (place.node.run_labels for place in self.places))
        of_agents |= {each.nested_user_id for each in labels if each.nested_user_id}
        of_calls = {place.user_id for call in self.calls for place in call.places if place.user_id}
        # An id that all calls share may be another name for the run's user, such as the hash that a provider is given.
        return of_agents | of_calls if len(of_calls) > 1 else of_agents

    @property
    def hosted(self) -> list[Hosted]:
        """The hosted runs that this one is, or holds."""
        return [p.node.hosted for p in self.places if p.node.hosted and isinstance(p.node, Run)]

    @property
    def hosted_ids(self) -> set[str]:
        return {run_id for hosted in self.hosted for run_id in hosted.run_ids}

    @property
    def possible_ids(self) -> set[str]:
        """Every run id that a part of this run may have had while other spans were still missing."""
        places = [place for call in self.calls for place in call.places]
        ids = {run_id_from(place.node) for place in places} | {self.run_id} | self.hosted_ids
        if any(place.node.part_of for place in places):
            nodes = (place.node for place in self.places)
            ids |= {run_id_from(node) for node in nodes if node.part_of and node.part_of.kind in ("prompt", "call")}
        return ids | {place.node.run_id for place in places if place.node.run_id}


def find_runs(tree: dict[SpanKey, Place]) -> list[RunParts]:
    """The runs in time order."""
    calls = merge_duplicates(find_calls(tree.values()))
    runs: dict[Hashable, RunParts] = {}
    # For each owner, the runs that its spans' calls went to.
    runs_by_owner: dict[Hashable, set[RunParts]] = defaultdict(set)
    for call in calls:
        owner = _owner(min(call.places, key=_claim) if len(call.places) > 1 else call.places[0])
        if owner not in runs:
            stamped_id = owner[1] if owner[0] in ("explicit", "inferred") else None
            runs[owner] = RunParts(owner[0], [], stamped_id if isinstance(stamped_id, str) else None)
        runs[owner].calls.append(call)
        for place in call.places:
            runs_by_owner[_owner(place)].add(runs[owner])
    # Another instrumentation's view of a run brings its tool spans and rewards along.
    run_of = {owner: its.pop() for owner, its in runs_by_owner.items() if len(its) == 1} | runs
    for place in tree.values():
        if run := run_of.get(_owner(place)):
            run.places.append(place)
    for run in runs.values():
        mend_times(run.calls, run.places)
        _find_root(run)
    return sorted(_with_loops_joined(list(runs.values()), calls), key=lambda run: run.calls[0].order)


def join_keys(observations: list[Observation], *, of_each_call: bool = True) -> set[str]:
    """One trace's keys. Traces are assembled together if their keys match, directly or through other traces.

    The keys of each call cost the most. They follow from its span alone, so who kept them can leave them out.
    """
    run_ids = {item.run_id for item in observations if item.run_id}
    keys = {hashlib.sha256(run_id.encode()).hexdigest()[:32] for run_id in run_ids}
    keys |= {item.part_of.group for item in observations if item.part_of and item.part_of.group}
    if any(item.hosted for item in observations):
        keys |= letta_v1.join_keys(observations)
        observations = [item for item in observations if not item.hosted]
    spans = [item for item in observations if type(item) is ModelCall]
    if of_each_call:
        keys.update(*map(duplicate_keys, spans))
    if any(span.parent_id is None and not span.part_of for span in spans):
        calls = find_calls(build_tree(observations).values())
        if is_bare(calls):
            keys |= loop_keys(calls[0])
    return keys


def run_id_from(node: Node) -> str:
    """The id of a run that has no id of its own and begins with this span."""
    return f"{node.trace_id}-{node.span_id}"


def _owner(place: Place) -> tuple[str, str | SpanKey]:
    if place.given_run_id:
        return "explicit", place.given_run_id
    if place.outer_run:
        return "agent", span_key(place.outer_run.node)
    if place.inferred_run_id:
        return "inferred", place.inferred_run_id
    return "trace", place.node.trace_id


def _claim(place: Place) -> tuple[int, bool, str | SpanKey]:
    """A sort key: of one call's spans, the one that sorts first decides the call's run."""
    rule, key = _owner(place)
    top = (place.top or place).node
    is_alone = isinstance(top, ModelCall) and top.parent_id is None
    return _RULES.index(rule), is_alone, key


def _find_root(run: RunParts) -> None:
    if run.stamped_id:
        own = [
            p for p in run.places if isinstance(p.node, Run) and p.node.run_id == run.stamped_id and not p.node.nested
        ]
        run.root = max(own, key=lambda place: place.end_ns, default=None)
        if run.root and run.root.node.hosted:
            run.run_type = "hosted"
    elif run.run_type == "agent":
        run.root = next(place.outer_run for place in run.calls[0].places if place.outer_run)
        run.run_type = run.root.node.run_type if isinstance(run.root.node, Run) else "agent"
    elif all(roots := [call.place.root for call in run.calls]):
        run.root = roots[-1]


def _with_loops_joined(runs: list[RunParts], calls: list[Call]) -> list[RunParts]:
    if all(run.run_type != "trace" for run in runs):
        return runs
    by_trace: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        for trace_id in {place.node.trace_id for place in call.places}:
            by_trace[trace_id].append(call)
    bare = {
        run.calls[0]: run
        for run in runs
        if run.run_type == "trace" and all(is_bare(by_trace[place.node.trace_id]) for place in run.calls[0].places)
    }
    loops = [
        RunParts("loop", loop, places=[place for call in loop for place in bare[call].places])
        for loop in join_loops(sorted(bare, key=lambda call: call.order))
    ]
    for run in loops:
        mend_times(run.calls, run.places)
    return [run for run in runs if run.calls[0] not in bare] + loops
