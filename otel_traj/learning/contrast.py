"""Where a run's calls differ from those of the successful runs of its task.

Two successes seldom make the same calls, so what is compared is their effects: the calls that worked and changed
state, in any order, by the arguments on which successes agree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct, structs

from otel_traj.learning.alignment import similar_calls
from otel_traj.learning.digests import Digest
from otel_traj.learning.effects import StateTools
from otel_traj.learning.evidence import Kind, Mark
from otel_traj.learning.steps import Step

# An operation, with the names and hashes of the arguments that count.
Call = tuple[str, frozenset[tuple[str, int]]]
Calls = dict[Call, Step]

# How sure a difference is to matter, surest first. From `LOOKUP` on, a run's own errors and loops say more.
_NEW_OPERATION, _ABSENT_OPERATION, _OTHER_CALL, _ABSENT_CALL, _DOUBTFUL, LOOKUP = range(6)

_MAX_TWINS = 8
# One success in this many may be an exception to what the others do.
_EXCEPTIONS = 10
# The share of successes that are expected to agree before any are seen. That guess weighs as much as `_PRIOR_TASKS`.
_PRIORS = {"write": 1.0, "unknown": 0.6, "value": 0.9, "prose": 0.1}
_PRIOR_TASKS = 2
_PROSE_SHARE = 0.25
# Where successes agree less than this, a difference from them is often chance.
_FIRM = 0.8


class Departure(Struct, frozen=True, kw_only=True):
    """A difference from `twin`, the nearest success. `step` is an index in the transcript's `uses`.

    The `turn` of a missing call is that of the last try at it, else the run's last.
    """

    kind: Kind
    operation: str
    tool: str
    title: str
    detail: str
    turn: int | None
    step: int | None
    twin: str
    twin_turn: int | None
    arguments: tuple[str, ...] = ()
    rank: int = 0

    @property
    def is_sure(self) -> bool:
        """Whether the difference is in a state-changing call on which the successes agree."""
        return self.rank < _DOUBTFUL

    @property
    def mark(self) -> Mark:
        return Mark(self.kind, self.operation, self.title, self.detail, self.turn, self.tool)


class Agreement:
    """Which of one agent's operations and arguments count, learnt from pairs of successes of the same task."""

    def __init__(self, tasks: Iterable[Sequence[Digest]], state_tools: StateTools) -> None:
        self._state_tools = state_tools
        # For each operation, and each pair of operation and argument: how many tasks show it, and in how many of them
        # the successes agree on it.
        self._seen: dict[object, float] = defaultdict(float)
        self._agreed: dict[object, float] = defaultdict(float)
        self._values: Counter[tuple[str, str]] = Counter()
        self._prose: Counter[tuple[str, str]] = Counter()
        self._changes: dict[tuple[str, str], bool] = {}
        for tries in tasks:
            for step in (step for run in tries for step in run.steps):
                for argument in step.arguments:
                    self._values[step.operation, argument.name] += 1
                    self._prose[step.operation, argument.name] += argument.is_prose
            self._learn([run for run in tries if not run.failed and run.is_comparable][:_MAX_TWINS])
        self._compared = {
            subject
            for subject, count in self._values.items()
            if self._agree(subject, "prose" if self._prose[subject] >= _PROSE_SHARE * count else "value")
        }

    def _learn(self, successes: list[Digest]) -> None:
        votes: dict[object, list[bool]] = defaultdict(list)
        for one, other in pairwise(map(_values_by_operation, successes)):
            for operation in one.keys() | other.keys():
                votes[operation].append(in_both := operation in one and operation in other)
                for name in one[operation].keys() | other[operation].keys() if in_both else ():
                    votes[operation, name].append(one[operation].get(name) == other[operation].get(name))
        for subject, agreed in votes.items():
            self._seen[subject] += 1
            self._agreed[subject] += sum(agreed) / len(agreed)

    def _agree(self, subject: object, prior: str) -> bool:
        agreed = self._agreed.get(subject, 0) + _PRIORS[prior] * _PRIOR_TASKS
        return agreed >= (self._seen.get(subject, 0) + _PRIOR_TASKS) / 2

    def is_firm(self, departure: Departure) -> bool:
        """Whether successes seldom differ in this way from each other."""
        subjects: list[object] = [(departure.operation, name) for name in departure.arguments]
        return any(
            self._agreed.get(subject, 0) + _PRIOR_TASKS >= _FIRM * (self._seen.get(subject, 0) + _PRIOR_TASKS)
            for subject in subjects or [departure.operation]
        )

    def changes_state(self, step: Step) -> bool:
        key = step.operation, step.effect
        if key not in self._changes:
            said = self._state_tools.says(step.tool)
            inferred = step.effect in _PRIORS and self._agree(step.operation, step.effect)
            self._changes[key] = inferred if said is None else said
        return self._changes[key]

    def can_compare(self, run: Digest) -> bool:
        """False if calls are missing. A long run's digest drops reads, which the setting may say change state."""
        reads = (step for step in run.steps if step.effect not in _PRIORS)
        return run.is_comparable and (run.has_all_steps or not any(map(self.changes_state, reads)))

    @property
    def state_operations(self) -> set[str]:
        """The operations that were found to change state, among those that have been looked at so far."""
        return {operation for (operation, _), changes in self._changes.items() if changes}

    def calls(self, run: Digest, *, with_arguments: bool = True) -> tuple[Calls, Calls]:
        """The calls that worked: those that change state, and the others."""
        effects: Calls = {}
        lookups: Calls = {}
        for step in run.steps:
            changes = self.changes_state(step)
            if step.error is None and (changes or not step.thinking):
                arguments = step.arguments if with_arguments else ()
                values = frozenset((a.name, a.value) for a in arguments if (step.operation, a.name) in self._compared)
                (effects if changes else lookups).setdefault((step.operation, values), step)
        return effects, lookups


def _values_by_operation(run: Digest) -> dict[str, dict[str, set[int]]]:
    found: dict[str, dict[str, set[int]]] = {}
    for step in run.steps:
        if step.error is None:
            values = found.setdefault(step.operation, {})
            for argument in step.arguments:
                values.setdefault(argument.name, set()).add(argument.value)
    return found


class Successes:
    """What the successful runs of a task do. Near tasks are about other things, so there no arguments are compared."""

    def __init__(self, runs: Iterable[Digest], agreement: Agreement, *, with_arguments: bool = True) -> None:
        self._agreement, self._with_arguments = agreement, with_arguments
        self._whose = f"successful runs of {'the task' if with_arguments else 'similar tasks'}"
        self._members: set[Digest] = set()
        # How many successes make each call, and use each operation.
        self._making: Counter[object] = Counter()
        self._most_repeats: Counter[tuple[str, int]] = Counter()
        alike: dict[frozenset[Call], list[Digest]] = defaultdict(list)
        for run in runs:
            if not run.failed and agreement.can_compare(run):
                effects, lookups = self._calls(run)
                self._members.add(run)
                self._making.update({*effects, *lookups, *(call[0] for call in (*effects, *lookups))})
                self._most_repeats |= Counter((s.operation, s.call) for s in run.steps if s.error is None)
                alike[frozenset(effects)].append(run)
        kinds = sorted(alike.values(), key=len, reverse=True)[:_MAX_TWINS]
        # A rare kind of success may be luck. As a twin it would excuse every failure that is like it.
        kinds = [kind for kind in kinds if len(kind) > len(self._members) // _EXCEPTIONS] or kinds
        # Two runs of each kind are kept, since a success cannot be its own twin.
        self._twins = [(run, *self._calls(run)) for kind in kinds for run in kind[:2]]

    def _calls(self, run: Digest) -> tuple[Calls, Calls]:
        return self._agreement.calls(run, with_arguments=self._with_arguments)

    def has_twin_for(self, run: Digest) -> bool:
        return self._agreement.can_compare(run) and len(self._members) > (run in self._members)

    def departures(self, run: Digest) -> list[Departure]:
        """How a run differs from the nearest success: surest first, then earliest.

        A success is compared with the other successes, which shows how often such a difference misleads.
        """
        if not self.has_twin_for(run):
            return []
        effects, lookups = self._calls(run)
        twin, its_effects, its_lookups = min(
            (twin for twin in self._twins if twin[0] is not run),
            key=lambda twin: (len(twin[1].keys() ^ effects.keys()), len(twin[2].keys() ^ lookups.keys())),
        )
        found = [
            *self._of_effects(run, effects, twin, its_effects),
            *self._of_repeats(run, twin),
            *self._of_lookups(run, lookups, twin, its_lookups),
        ]
        found = [
            each if is_firm else structs.replace(each, rank=_DOUBTFUL)
            for each in found
            if (is_firm := self._agreement.is_firm(each)) or each.rank < LOOKUP
        ]
        if any(mark.kind in ("model_error", "limit") for mark in run.marks):
            # A run that was cut off had no chance to make the call.
            found = [each for each in found if each.kind != "missing_call"]
        return sorted(found, key=lambda each: (each.rank, each.turn or 0))

    def _is_rare(self, subject: object, run: Digest) -> bool:
        """Whether hardly any other success has this call or operation, which the run has."""
        own = run in self._members
        return self._making[subject] - own <= (len(self._members) - own) // _EXCEPTIONS

    def _is_usual(self, subject: object, run: Digest) -> bool:
        """Whether nearly all other successes have this call or operation, which the run lacks."""
        others = len(self._members) - (run in self._members)
        return self._making[subject] >= others - others // _EXCEPTIONS

    def _of_effects(self, run: Digest, ours: Calls, twin: Digest, theirs: Calls) -> Iterator[Departure]:
        extra = [call for call in ours if call not in theirs and self._is_rare(call, run)]
        lacking = [call for call in theirs if call not in ours]
        pairs = dict(similar_calls([ours[call] for call in extra], [theirs[call] for call in lacking]))
        for index, call in enumerate(extra):
            step = ours[call]
            if index in pairs:
                other = lacking[pairs[index]]
                is_sure = self._is_usual(other, run) and step.result != theirs[other].result
                yield _other_argument(step, theirs[other], call, other, twin, _OTHER_CALL if is_sure else _DOUBTFUL)
            else:
                yield _extra(step, twin, self._whose, _NEW_OPERATION if self._is_rare(call[0], run) else _OTHER_CALL)
        used, paired = {call[0] for call in ours}, set(pairs.values())
        for index, call in enumerate(lacking):
            if call[0] not in used and self._is_usual(call[0], run):
                yield _missing(run, theirs[call], twin, self._whose, _ABSENT_OPERATION)
            elif index not in paired and self._is_usual(call, run):
                yield _missing(run, theirs[call], twin, self._whose, _ABSENT_CALL)

    def _of_repeats(self, run: Digest, twin: Digest) -> Iterator[Departure]:
        """A change made more often than any success makes it. A second payment matters, a second update may not."""
        made: Counter[tuple[str, int]] = Counter()
        for step in run.steps:
            if step.error is None and self._agreement.changes_state(step):
                made[call := (step.operation, step.call)] += 1
                if made[call] - 1 == self._most_repeats[call] > 0:
                    yield _extra(step, twin, self._whose, _DOUBTFUL)

    def _of_lookups(self, run: Digest, ours: Calls, twin: Digest, theirs: Calls) -> Iterator[Departure]:
        """Differences in calls that change nothing. Those vary freely, so it takes several successes that agree."""
        if len(self._members) - (run in self._members) < 2 or not run.has_all_steps:
            return
        extra = [call for call in ours if self._is_rare(call, run)]
        lacking = [call for call in theirs if call not in ours and self._is_usual(call, run)]
        pairs = dict(similar_calls([theirs[call] for call in lacking], [ours[call] for call in extra]))
        for call in extra:
            if ours[call].effect == "handoff" and self._is_rare(call[0], run):
                yield _extra(ours[call], twin, self._whose, LOOKUP)
        for index, call in enumerate(lacking):
            if index in pairs:
                own = extra[pairs[index]]
                yield _other_argument(ours[own], theirs[call], own, call, twin, LOOKUP)
            else:
                yield _missing(run, theirs[call], twin, self._whose, LOOKUP)


def departure(run: Digest, successes: Sequence[Digest], state_tools: StateTools | None = None) -> Departure | None:
    """Where a failed run left the successes of its task. None if it did what they do."""
    agreement = Agreement([[run, *successes]], state_tools or StateTools())
    return next(iter(Successes(successes, agreement).departures(run)), None)


def _extra(step: Step, twin: Digest, whose: str, rank: int) -> Departure:
    theirs = [its for its in twin.steps if its.operation == step.operation]
    detail = f"It called {step.operation}, which {whose} don't call."
    if theirs and all(its.error is not None for its in theirs):
        detail = f"Its call of {step.operation} went through, where the successful run's was refused."
    elif rank in (_OTHER_CALL, _DOUBTFUL):
        detail = f"It called {step.operation}, beyond the calls that {whose} make."
    return Departure(
        kind="extra_call",
        operation=step.operation,
        tool=step.tool,
        title=f"{step.operation} was called where successful runs don't call it",
        detail=detail,
        turn=step.turn,
        step=step.index,
        twin=twin.id,
        twin_turn=None,
        rank=rank,
    )


def _missing(run: Digest, theirs: Step, twin: Digest, whose: str, rank: int) -> Departure:
    tries = [step for step in run.steps if step.operation == theirs.operation]
    refused = tries[-1] if tries and tries[-1].error is not None else None
    detail = f"It ended without a call of {theirs.operation} that {whose} make."
    return Departure(
        kind="missing_call",
        operation=theirs.operation,
        tool=theirs.tool,
        title=f"{theirs.operation} was not called where successful runs call it",
        detail=f"Its call of {theirs.operation} failed, where successful runs get one through." if refused else detail,
        turn=refused.turn if refused else run.last_turn,
        step=refused.index if refused else None,
        twin=twin.id,
        twin_turn=theirs.turn,
        rank=rank,
    )


def _other_argument(step: Step, theirs: Step, call: Call, their_call: Call, twin: Digest, rank: int) -> Departure:
    differing = {name for name, _ in call[1] ^ their_call[1]}
    names = tuple(dict.fromkeys(a.name for a in (*step.arguments, *theirs.arguments) if a.name in differing))
    return Departure(
        kind="other_argument",
        operation=step.operation,
        tool=step.tool,
        title=f"{step.operation} was called with other arguments than in successful runs",
        detail=f"It gave {step.operation} another value than the successful run did for: {', '.join(names)}.",
        turn=step.turn,
        step=step.index,
        twin=twin.id,
        twin_turn=theirs.turn,
        arguments=names,
        rank=rank,
    )
