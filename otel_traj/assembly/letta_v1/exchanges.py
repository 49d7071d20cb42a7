"""A hosted run, with the runs that continue it after a pause, as one ordinary run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from otel_traj import jsontext
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.assembly.letta_v1.facts import RunFacts, about, gather, rank
from otel_traj.assembly.letta_v1.steps import MergedStep, complete_prompts, keep_in_order, merge_steps, results_of
from otel_traj.observation import Hosted, Link, ModelCall, Node, Observation, Run, RunLabels, ToolExecution


def resolve(observations: list[Observation]) -> list[Observation]:
    """`observations` with ordinary ones in place of the facts about hosted runs."""
    ordinary = [item for item in observations if not item.hosted]
    if len(ordinary) == len(observations):
        return observations
    runs = gather(observations)
    steps = {run: merge_steps(run) for run in runs}
    started: dict[str | None, list[str]] = defaultdict(list)
    for run in runs:
        started[run.started_by].append(run.id)
    return ordinary + [item for chain in _chains(runs, steps) for item in _as_ordinary(chain, steps, started)]


def join_keys(observations: list[Observation]) -> set[str]:
    """Join keys of one trace: the runs that it names, and the steps at which a run paused or went on."""
    by_run: dict[str, list[Observation]] = defaultdict(list)
    for item in observations:
        if item.hosted and item.hosted.run_id and not isinstance(item, Link):
            by_run[item.hosted.run_id].append(item)
    return {key for run_id, facts in by_run.items() for key in _keys_of(run_id, facts)}


def _keys_of(run_id: str, facts: list[Observation]) -> Iterator[str]:
    marks = [about(fact) for fact in facts]
    yield _digest("run", run_id)
    yield from (_digest("run", started) for mark in marks for started in mark.started_runs)
    if any(mark.paused for mark in marks):
        for fact in facts:
            if isinstance(fact, ModelCall) and (fact.output is None or fact.output.tool_calls):
                yield OFFERS + _digest("step", about(fact).step_id)
                yield from (OFFERS + _digest("call", call.id) for call in fact.output.tool_calls) if fact.output else ()
    step_ids = _resumed_steps(facts)
    yield from (NEEDS + _digest("step", step_id) for step_id in step_ids)
    # The last resort: some models give every call the same id, which would join all their runs' traces.
    if not step_ids and any(mark.part == "end" for mark in marks):
        yield from (NEEDS + _digest("call", call_id) for mark in marks for call_id in mark.resumes)


def _resumed_steps(facts: Sequence[Node]) -> set[str | None]:
    """Other runs' steps that this run has results for. They tell of a pause even if the run's input was cut."""
    own = {about(fact).step_id for fact in facts if isinstance(fact, ModelCall)}
    return {about(fact).step_id for fact in facts if isinstance(fact, ToolExecution)} - own - {None}


def _digest(*words: str | None) -> str:
    return hashlib.sha256(repr(words).encode()).hexdigest()[:32]


def _chains(runs: list[RunFacts], steps: dict[RunFacts, list[MergedStep]]) -> Iterator[list[RunFacts]]:
    """Each run with those that answer its pauses, in order."""
    waiting: dict[str | None, list[RunFacts]] = defaultdict(list)
    for run in runs:
        own = [step.call for step in steps[run] if not step.aside]
        if own and any(about(report).paused for report in run.reports):
            # With content off there is no reply, and the step that a result names is the only link.
            calls = own[-1].output.tool_calls if own[-1].output else []
            for key in {*(call.id for call in calls), *(step.id for step in run.steps)} - {None}:
                waiting[key].append(run)
    followers: dict[RunFacts | None, list[RunFacts]] = defaultdict(list)
    paused_by: dict[RunFacts, RunFacts | None] = {}
    for run in runs:
        resumes = [call_id for report in run.reports for call_id in about(report).resumes]
        # Steps first: every paused run may be waiting under the same call id.
        candidates = [paused for key in _resumed_steps(run.facts) or resumes for paused in waiting[key]]
        earlier = paused = _paused_run(run, candidates)
        while earlier and earlier is not run:
            earlier = paused_by.get(earlier)
        paused_by[run] = None if earlier else paused
        followers[paused_by[run]].append(run)
    for first in followers[None]:
        chain = [first]
        for run in chain:
            chain += followers[run]
        yield chain


def _paused_run(run: RunFacts, candidates: list[RunFacts]) -> RunFacts | None:
    """Tool call ids can repeat, so the step that a result names decides, else the agent and the time."""
    candidates = [other for other in candidates if other is not run and _may_be_one_exchange(other, run)]
    named = {about(fact).step_id for fact in run.facts if isinstance(fact, ToolExecution)}
    named -= {None, *(step.id for step in run.steps)}
    if named:
        candidates = [other for other in candidates if any(step.id in named for step in other.steps)]
    else:
        candidates = [other for other in candidates if other.start_ns <= run.start_ns]
    return max(candidates, key=lambda other: (other.start_ns, other.id), default=None)


def _may_be_one_exchange(a: RunFacts, b: RunFacts) -> bool:
    pairs = (a.agent_id, b.agent_id), (a.conversation_id, b.conversation_id), (a.outer_run_id, b.outer_run_id)
    return all(x is None or y is None or x == y for x, y in pairs)


def _ending(run: RunFacts) -> Run | None:
    """The report to believe on how the run ended. None while it goes on."""
    ends = [report for report in run.reports if about(report).part == "end" or report.error]
    if best := [report for report in ends if rank(report) == rank(ends[0])]:
        # The request that was cancelled may still report an end of its own.
        return max(best, key=lambda end: (end.cancelled, bool(end.error), about(end).part == "end", end.end_ns))
    # Failing that, a client that stopped listening ends the run, unless a more trusted source reports on it too.
    reports = [report for report in run.reports if rank(report) == rank(run.facts[0])]
    last = next((report for report in reversed(reports) if about(report).source != "server"), None)
    return last if last and (last.cancelled or about(last).source == "history") else None


def _steps_of(run: RunFacts, steps: list[MergedStep]) -> list[MergedStep]:
    """With the run's input in its first step, and a step made up for a run that failed before it had one."""
    given = next((report.last_input for report in run.reports if report.last_input), None)
    end = _ending(run)
    if not steps and end and (end.error or end.cancelled):
        call = ModelCall(trace_id="", span_id="", start_ns=run.start_ns, end_ns=max(run.start_ns, end.end_ns))
        call.error, call.cancelled = end.error, end.cancelled
        steps = [MergedStep(call)]
    if first := next((step for step in steps if not step.aside), None):
        first.call.input = first.call.input or given or first.call.input
    return steps


def _as_ordinary(
    chain: list[RunFacts], merged: dict[RunFacts, list[MergedStep]], started: dict[str | None, list[str]]
) -> Iterator[Observation]:
    steps = [step for run in chain for step in _steps_of(run, merged[run])]
    if not (own := [step for step in steps if not step.aside]):
        return
    keep_in_order(steps)
    # Results for a paused run that was not seen are all that is known of the history.
    asked = {step.id for run in chain for step in run.steps} | {tool.call_id for step in own for tool in step.tools}
    loose = [
        f
        for f in chain[0].facts
        if isinstance(f, ToolExecution) and asked.isdisjoint({about(f).step_id or "", f.call_id})
    ]
    complete_prompts(own, list(results_of({tool.call_id: tool for tool in reversed(loose)}.values()))[::-1])
    root = _root(chain, steps, started)
    yield root
    for index, step in enumerate(steps):
        holder = root
        if step.aside:
            holder = Run(**_under(root, "aside", index), start_ns=step.call.start_ns, end_ns=step.call.end_ns)
            holder.nested, holder.agent_name = True, step.aside
            yield holder
        nodes: list[ModelCall | ToolExecution] = [step.call, *step.tools]
        for position, node in enumerate(nodes):
            for name, value in _under(holder, index, position).items():
                setattr(node, name, value)
            node.run_id = None
            yield node


def _under(parent: Run, *words: str | int) -> dict[str, Any]:
    return {
        "trace_id": parent.trace_id,
        "span_id": _digest(parent.span_id, *map(str, words))[:16],
        "parent_id": parent.span_id,
        "parent_is_remote": False,
        "service": parent.service,
    }


def _root(chain: list[RunFacts], steps: list[MergedStep], started: dict[str | None, list[str]]) -> Run:
    first, end = chain[0], _ending(chain[-1])
    facts = [fact for run in chain for fact in run.facts]
    reports = [report for run in chain for report in run.reports]
    outer_run_id = next((run.outer_run_id for run in chain if run.outer_run_id), None)
    inside = [fact for fact in (*reports, *facts) if outer_run_id and fact.run_id == outer_run_id]
    home = (inside or facts)[0]
    last_facts = [fact for fact in chain[-1].facts if rank(fact) == rank(chain[-1].facts[0])]
    hosted = Hosted(source=about(facts[0]).source, run_id=first.id)
    hosted.part, hosted.paused = "end" if end else None, bool(end and about(end).paused)
    hosted.run_ids = [run.id for run in chain]
    hosted.trace_ids = list(dict.fromkeys(fact.trace_id for fact in facts))
    return Run(
        trace_id=home.trace_id,
        span_id=_digest("run", first.id)[:16],
        parent_id=home.parent_id if inside and isinstance(home, Run) else None,
        parent_is_remote=bool(inside) and hosted.source != "client",
        start_ns=min(first.start_ns, steps[0].call.start_ns),
        end_ns=max(*(fact.end_ns for fact in last_facts), *(step.call.end_ns for step in steps)),
        service=facts[0].service,
        run_id=outer_run_id or first.id,
        nested=outer_run_id is not None,
        hosted=hosted,
        agent_id=next((run.agent_id for run in chain if run.agent_id), None)
        or next((report.agent_id for report in reports if report.agent_id), None),
        agent_name=next((fact.agent_name for fact in facts if fact.agent_name), None),
        conversation_id=next((run.conversation_id for run in chain if run.conversation_id), None),
        user_id=next((fact.user_id for fact in facts if fact.user_id), None),
        run_labels=max((fact.run_labels for fact in facts if fact.run_labels), key=_size, default=None),
        task=next((report.task for report in first.reports if report.task), None),
        tags=[tag for report in reports for tag in report.tags],
        error=end.error if end else None,
        cancelled=bool(end and end.cancelled),
        stop_reason=end.stop_reason if end else None,
        attributes={name: value for r in reversed(reports) for name, value in r.attributes.items()}
        | _links(chain, started),
        gaps=sorted({gap for run in chain for r in run.reports if rank(r) == rank(run.facts[0]) for gap in r.gaps}),
    )


def _size(labels: RunLabels) -> int:
    return len(jsontext.dumps(labels))


def _links(chain: list[RunFacts], started: dict[str | None, list[str]]) -> dict[str, Any]:
    named = {run_id for run in chain for report in run.reports for run_id in about(report).started_runs}
    links = {
        "continued_in_runs": [run.id for run in chain[1:]],
        "started_runs": sorted(named.union(*(started[run.id] for run in chain))),
        "started_by_run": chain[0].started_by,
    }
    return {name: value for name, value in links.items() if value}
