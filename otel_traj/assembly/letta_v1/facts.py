"""Sorts the facts about hosted runs by the run and the step that each is about."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import cast

import msgspec

from otel_traj.assembly.tree import SpanKey, span_key
from otel_traj.observation import Hosted, Link, ModelCall, Node, Observation, Run, ToolExecution

# The most trusted first.
_SOURCES = ("server", "history", "client")


@dataclass(eq=False)
class StepFacts:
    id: str | None
    calls: list[ModelCall] = field(default_factory=list)
    tools: list[ToolExecution] = field(default_factory=list)
    # Set for a call that the server made beside the agent's steps, such as a summary: its sub-agent's name.
    aside: str | None = None


@dataclass(eq=False)
class RunFacts:
    """Each list has the most trusted source first, and is then in time order."""

    id: str
    facts: list[Node] = field(default_factory=list)
    steps: list[StepFacts] = field(default_factory=list)
    agent_id: str | None = None
    started_by: str | None = None

    @property
    def reports(self) -> list[Run]:
        return [fact for fact in self.facts if isinstance(fact, Run)]

    @property
    def conversation_id(self) -> str | None:
        return next((fact.conversation_id for fact in self.facts if fact.conversation_id), None)

    @property
    def outer_run_id(self) -> str | None:
        """The caller's own run, inside which it made the request."""
        return next((fact.run_id for fact in self.facts if fact.run_id and not fact.run_is_inferred), None)

    @property
    def start_ns(self) -> int:
        return min(fact.start_ns for fact in self.facts if rank(fact) == rank(self.facts[0]))


def about(fact: Node) -> Hosted:
    return cast(Hosted, fact.hosted)


def rank(fact: Node) -> int:
    return _SOURCES.index(about(fact).source)


def run_ids(observations: Iterable[Observation]) -> set[str]:
    return {item.hosted.run_id for item in observations if item.hosted and item.hosted.run_id}


def without_runs(observations: list[Observation], ids: Container[str]) -> list[Observation]:
    """Drops the facts that name one of these runs. Their other facts name no run, so assembly ignores them."""
    return [item for item in observations if not item.hosted or (item.hosted.run_id or "") not in ids]


def gather(observations: list[Observation]) -> list[RunFacts]:
    distinct = {msgspec.json.encode(item): item for item in observations if item.hosted}
    order = sorted(distinct, key=lambda key: (rank(distinct[key]), distinct[key].start_ns, distinct[key].end_ns, key))
    facts: list[Node] = [distinct[key] for key in order]
    runs = {run_id: RunFacts(run_id) for fact in facts if (run_id := about(fact).run_id) and not isinstance(fact, Link)}
    steps = _find_steps(facts, runs)
    surroundings = _Surroundings(observations, facts, runs, steps)
    for fact in facts:
        if isinstance(fact, Link):
            continue
        named = steps.get(about(fact).step_id) or steps.get(fact.span_id)
        run, step = named or surroundings.step_of(fact) or (None, None)
        if step and isinstance(fact, ModelCall):
            step.calls.append(fact)
        elif step and isinstance(fact, ToolExecution):
            step.tools.append(fact)
        # After a pause a tool runs under the earlier run's step, at a time that is no part of that run.
        if owner := runs.get(about(fact).run_id or "") or (run if isinstance(fact, ModelCall) else None):
            owner.facts.append(fact)
    _name_agents(runs.values(), facts)
    _note_starters(runs, facts)
    return sorted(runs.values(), key=lambda run: (run.start_ns, run.id))


def facts_about(
    ids: Container[str], runs: list[RunFacts], observations: list[Observation], shared_traces: Container[str]
) -> set[int]:
    """The `id()` of each observation that reports on these runs, since one span can report on several runs.

    A fact that names no run counts too, unless its trace holds another run that it may belong to.
    """
    wanted: list[Node] = []
    others: list[Node] = []
    for run in runs:
        steps = (fact for step in run.steps for fact in (*step.calls, *step.tools))
        (wanted if run.id in ids else others).extend([*run.facts, *steps])
    own_traces = {fact.trace_id for fact in wanted} - {fact.trace_id for fact in others}
    spans = {span_key(fact) for fact in wanted}

    def is_wanted(item: Observation) -> bool:
        if item.hosted is None:
            return isinstance(item, Link) and item.trace_id in own_traces and item.trace_id not in shared_traces
        if item.hosted.run_id:
            return item.hosted.run_id in ids
        return item.trace_id in own_traces or span_key(item) in spans

    return {id(item) for item in observations if is_wanted(item)}


def _find_steps(facts: list[Node], runs: dict[str, RunFacts]) -> dict[str | None, tuple[RunFacts, StepFacts]]:
    """Add each run's steps to it. Returns them by id, or by the span's id where a route gave none."""
    steps: dict[str | None, tuple[RunFacts, StepFacts]] = {}
    reporters: dict[StepFacts, set[tuple[str, str | None]]] = defaultdict(set)
    for fact in sorted(facts, key=lambda fact: about(fact).step_id is None):
        run_id, step_id = about(fact).run_id, about(fact).step_id
        if not isinstance(fact, ModelCall) or not run_id:
            continue
        reporter, known = (fact.trace_id, fact.parent_id), runs[run_id].steps
        if (key := step_id or fact.span_id) not in steps:
            # A call with no step id belongs to the first step that its route has not reported yet.
            step = None if step_id else next((step for step in known if reporter not in reporters[step]), None)
            if step is None:
                known.append(step := StepFacts(step_id))
            steps[key] = runs[run_id], step
        reporters[steps[key][1]].add(reporter)
    return steps


class _Surroundings:
    """Finds the step of a request or a response that names none, by its place in the server's span tree."""

    def __init__(
        self,
        observations: list[Observation],
        facts: list[Node],
        runs: dict[str, RunFacts],
        steps: dict[str | None, tuple[RunFacts, StepFacts]],
    ) -> None:
        self._runs, self._steps = runs, steps
        self._parents = {span_key(item): item.parent_id for item in observations if item.parent_id}
        self._starts: dict[SpanKey, list[Node]] = defaultdict(list)
        self._asides: dict[SpanKey, Node] = {}
        self._latest_aside: dict[SpanKey, StepFacts] = {}
        # One provider's client may hand the request on to another's.
        self._wrappers = {(fact.trace_id, fact.parent_id) for fact in facts if about(fact).part == "request"}
        for fact in facts:
            if isinstance(fact, ModelCall) and about(fact).part == "start":
                self._starts[fact.trace_id, fact.parent_id or ""].append(fact)
            elif about(fact).part == "aside" or isinstance(fact, ToolExecution):
                self._asides[span_key(fact)] = fact

    def step_of(self, fact: Node) -> tuple[RunFacts, StepFacts] | None:
        if about(fact).part not in ("request", "response") or span_key(fact) in self._wrappers:
            return None
        for key in self._ancestors(fact):
            if before := [start for start in self._starts.get(key, ()) if start.start_ns <= fact.start_ns]:
                return self._steps.get(about(before[-1]).step_id)
            if key in self._asides:
                return self._aside(self._asides[key], fact)
        return None

    def _aside(self, holder: Node, fact: Node) -> tuple[RunFacts, StepFacts] | None:
        step_run, _ = self._steps.get(about(holder).step_id, (None, None))
        if (run := self._runs.get(about(holder).run_id or "") or step_run) is None:
            return None
        if about(fact).part == "request":
            name = holder.name if isinstance(holder, ToolExecution) else holder.agent_name
            run.steps.append(StepFacts(None, aside=name or "tool"))
            self._latest_aside[span_key(holder)] = run.steps[-1]
        step = self._latest_aside.get(span_key(holder))
        return (run, step) if step else None

    def _ancestors(self, fact: Node) -> Iterator[SpanKey]:
        seen: set[str] = set()
        parent_id = fact.parent_id
        while parent_id and parent_id not in seen:
            seen.add(parent_id)
            yield fact.trace_id, parent_id
            parent_id = self._parents.get((fact.trace_id, parent_id))


def _name_agents(runs: Iterable[RunFacts], facts: list[Node]) -> None:
    """A run that failed before its first step is known only by the agent that its request was for."""
    asked = {fact.trace_id: about(fact).agent_id for fact in facts if isinstance(fact, Link) and not about(fact).part}
    for run in runs:
        ids = [about(fact).agent_id for fact in run.facts] + [asked.get(fact.trace_id) for fact in run.facts]
        run.agent_id = next(filter(None, ids), None)


def _note_starters(runs: dict[str, RunFacts], facts: list[Node]) -> None:
    """The server handles a request in one trace, so a trace's first run started the trace's other runs."""
    first_of_trace: dict[str, str | None] = {}
    for fact in facts:
        hosted = about(fact)
        started = list(hosted.started_runs)
        starter = hosted.run_id
        if isinstance(fact, Run) and hosted.part == "start" and hosted.run_id:
            starter, started = first_of_trace.setdefault(fact.trace_id, hosted.run_id), [hosted.run_id]
        for run_id in started:
            if run_id in runs and run_id != starter:
                runs[run_id].started_by = runs[run_id].started_by or starter
