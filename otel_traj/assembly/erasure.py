"""Takes erased runs out of staged observations, and leaves the other runs among them as they were. Pure.

An erased span keeps its ids, times and place in the tree, so that late spans still find the run that they are part of.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from otel_traj.assembly import letta_v1, pieces
from otel_traj.assembly.duplicate_calls import duplicate_marks
from otel_traj.assembly.runs import RunParts, find_runs
from otel_traj.assembly.tree import Place, build_tree, span_key
from otel_traj.observation import CallDetail, Evaluation, Link, ModelCall, Node, Observation, Run
from otel_traj.redaction import pseudonym

# A gap on what is left of a call or an agent span. A run that assembles with it is never stored.
ERASED = "erased"

_INHERITED = ("agent_name", "conversation_id", "user_id")
_SHAPE = (
    *("trace_id", "span_id", "parent_id", "parent_is_remote", "start_ns", "end_ns", "service"),
    *("run_id", "run_is_inferred", "nested", "run_type", "scope", "response_id", "call_id", "sequence", "part_of"),
)


@dataclass(frozen=True)
class Subject:
    """The user or conversation to erase."""

    field: Literal["user_id", "conversation_id"]
    value: str

    @cached_property
    def forms(self) -> tuple[str, str]:
        """As given, and as redaction may have stored it."""
        return self.value, pseudonym(self.value)

    def owns(self, holder: Node | Place) -> bool:
        labels = holder.run_labels if isinstance(holder, Node) else None
        named = getattr(holder, self.field), getattr(labels, self.field, None)
        return any(each in self.forms for each in (*named, getattr(holder, f"request_{self.field}", None)))


class TraceGroup:
    """The observations of traces that are assembled together. Assembly leaves the `closed` hosted runs out."""

    def __init__(self, observations: list[Observation], closed: Collection[str]) -> None:
        self._observations = observations
        self._tree = build_tree(pieces.resolve(letta_v1.resolve(letta_v1.without_runs(observations, closed))))
        self._runs = find_runs(self._tree)
        self._hosted = letta_v1.gather(observations)

    @property
    def run_ids(self) -> set[str]:
        """Every run id under which something here may have been deleted."""
        given = {place.given_run_id for place in self._tree.values() if place.given_run_id}
        return given.union((run.id for run in self._hosted), *(run.possible_ids for run in self._runs))

    def without(self, deleted: Collection[str], subject: Subject | None) -> tuple[list[Observation], list[set[str]]]:
        """What is left without the `deleted` run ids and the subject, and the ids of each run that went."""
        gone = dict.fromkeys(run for run in self._runs if _is_erased(run, deleted, subject))
        places = {place for run in gone for place in _places(run)}
        staying = {place for run in self._runs if run not in gone for place in _places(run)}
        # Spans of a run that has made no call yet.
        loose = {
            place
            for place in self._tree.values()
            if place not in staying and (place.given_run_id in deleted or (subject and subject.owns(place)))
        }
        ids = [{run.run_id, *run.hosted_ids} for run in gone]
        ids += [{given} for given in {place.given_run_id for place in loose - places} if given]
        assembled = {run_id for run in self._runs for run_id in run.hosted_ids}
        hosted_ids = {
            run.id
            for run in self._hosted
            if run.id in deleted
            or any(run.id in own for own in ids)
            or (subject and run.id not in assembled and any(map(subject.owns, run.facts)))
        }
        ids += [{run_id} for run_id in hosted_ids.difference(*ids)]
        roots = {run.root for run in self._runs if run.root and run not in gone}
        eraser = _SpanEraser(self._tree, places | loose, roots, subject)
        facts = letta_v1.facts_about(
            hosted_ids, self._hosted, self._observations, {place.node.trace_id for place in staying}
        )
        left = [_without_content(item) if id(item) in facts else eraser.remainder(item) for item in self._observations]
        return [item for item in left if item], ids


class _SpanEraser:
    def __init__(
        self, tree: dict[tuple[str, str], Place], erased: set[Place], roots: set[Place], subject: Subject | None
    ) -> None:
        self._tree, self._erased, self._subject = tree, erased, subject
        self._traces = {place.node.trace_id for place in erased}
        content = {place for place in tree.values() if not isinstance(place.node, Link)}
        self._above_content = _with_ancestors(content)
        kept = content - erased | roots
        self._needed = _with_ancestors(kept)
        # An erased span keeps the names that a kept run inherits from it.
        self._inherited: set[tuple[Place, str]] = set()
        for name in _INHERITED:
            heirs = _with_ancestors(kept, until=name)
            self._inherited |= {(place, name) for place in heirs}
        self._roots = roots

    def remainder(self, item: Observation) -> Observation | None:
        """What stays staged of `item`."""
        place = self._tree.get(span_key(item))
        if item.hosted:
            return item
        if place is None:
            if not (self._subject and self._subject.owns(item)):
                return item
            return replace(item, user_id=None, conversation_id=None) if isinstance(item, Evaluation) else None
        is_erased = place in self._erased
        if isinstance(item, Evaluation | CallDetail):
            return None if is_erased else item
        if not is_erased and (not isinstance(item, Link) or item.trace_id not in self._traces):
            return item
        inherited = {name: getattr(item, name) for name in _INHERITED if (place, name) in self._inherited}
        if not isinstance(item, Link):
            return _without_content(item, **inherited)
        if place in self._needed:
            error = item.error if place in self._roots or not is_erased else None
            return replace(
                item,
                error=error,
                run_labels=None if is_erased else item.run_labels,
                **dict.fromkeys(_INHERITED) | inherited,
            )
        if is_erased and self._subject and self._subject.owns(item) and place not in self._above_content:
            # The span's calls have not arrived yet. An erased run in its place marks them as erased when they do.
            return _without_content(Run(**{name: getattr(item, name) for name in _SHAPE if hasattr(item, name)}))
        return _without_content(item) if is_erased or place in self._above_content else item


def _without_content(item: Observation, **kept: Any) -> Observation | None:
    """The observation's ids, times and place. What stays is listed, so that a field added later is erased too."""
    if isinstance(item, Evaluation | CallDetail):
        return None
    left = type(item)(**{name: getattr(item, name) for name in _SHAPE if hasattr(item, name)}, **kept)
    left.hosted = item.hosted and replace(item.hosted, agent_id=None)
    if isinstance(left, ModelCall) and isinstance(item, ModelCall):
        left.duplicate_marks = duplicate_marks(item)
    if isinstance(left, ModelCall | Run):
        left.gaps = [ERASED]
        # Of two versions of a span, assembly takes the one that ends later. So a resent span cannot replace this one.
        left.end_ns += ERASED not in item.gaps
    return left


def _is_erased(run: RunParts, deleted: Collection[str], subject: Subject | None) -> bool:
    if any(run_id in deleted for run_id in run.possible_ids) or any(ERASED in p.node.gaps for p in _places(run)):
        return True
    if subject is None:
        return False
    # The same rules by which assembly fills in the document's user and conversation.
    if subject.field == "user_id" and not run.user_ids.isdisjoint(subject.forms):
        return True
    places = ([run.root] if run.root else []) + [place for call in run.calls for place in call.places]
    return next(filter(None, (getattr(place, subject.field) for place in places)), None) in subject.forms


def _places(run: RunParts) -> Iterator[Place]:
    yield from run.places
    for call in run.calls:
        yield from call.places


def _with_ancestors(places: set[Place], until: str | None = None) -> set[Place]:
    """With `until`, the walk upwards stops at the first span that has this field."""
    found: set[Place] = set()
    for start in places:
        place: Place | None = start
        while place and place not in found:
            found.add(place)
            place = None if until and getattr(place.node, until) else place.parent
    return found
