"""Keeps one report of a run that also came as a copy, such as its export, so that no call counts twice."""

from collections import defaultdict
from collections.abc import Iterable

from otel_traj.assembly import letta_v1, pieces
from otel_traj.assembly.runs import RunParts, find_runs
from otel_traj.assembly.tree import SpanKey, build_tree, span_key
from otel_traj.document import trajectory_id
from otel_traj.observation import ModelCall, Node, Observation

# A copy's times may have been rounded.
_CLOCK_SLACK_NS = 10**9


def without_copies(observations: list[Observation]) -> list[Observation]:
    """The report with the most replies stays, and among equals the original. Each trace of copies is one report."""
    copies: dict[str, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for item in observations:
        if item.copy_of_id:
            copies[item.copy_of_id][item.trace_id].append(item)
    if not copies:
        return observations
    copied = {span_key(item) for item in observations if item.copy_of_id}
    others = [item for item in observations if span_key(item) not in copied]
    runs = find_runs(build_tree(pieces.resolve(letta_v1.resolve(others))))
    originals = {trajectory_id(run_id): run for run in runs for run_id in run.possible_ids}
    dropped: set[SpanKey] = set()
    for original_id, traces in copies.items():
        reports = [traces[trace_id] for trace_id in sorted(traces)]
        best = max(reports, key=_reply_count)
        original = originals.get(original_id)
        if original is None or _began_after(original, best):
            reports.remove(best)
        # The calls of a hosted run are made by assembly, so there are no spans of them to drop.
        elif not original.hosted and _reply_count(best) > _reply_count(call.facts for call in original.calls):
            reports.remove(best)
            reports += [[place.node for place in call.places] for call in original.calls]
        dropped.update(span_key(node) for report in reports for node in report)
    return [item for item in observations if span_key(item) not in dropped]


def _began_after(original: RunParts, copy: list[Node]) -> bool:
    """Whether the run went on after it was copied, so that the two have no call in common."""
    copy_end_ns = max(node.end_ns for node in copy) + _CLOCK_SLACK_NS
    return all(call.facts.start_ns > copy_end_ns for call in original.calls)


def _reply_count(nodes: Iterable[Node]) -> int:
    calls = (node for node in nodes if isinstance(node, ModelCall))
    return len({span_key(call) for call in calls if call.output and not call.error and not call.cancelled})
