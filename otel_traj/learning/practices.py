"""Rules from outcomes: what successful runs do that failed ones don't, and the reverse."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise, permutations
from statistics import fmean

from otel_traj.learning.contrast import departure
from otel_traj.learning.effects import StateTools
from otel_traj.learning.episodes import Episode
from otel_traj.learning.findings import Finding, Project, Subject, recurs, sentence
from otel_traj.learning.modes import Mode, analyse
from otel_traj.learning.outcomes import HALF, LEVEL, MOST, SOME, Outcomes, Practice, bits
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.significance import PermutationTest
from otel_traj.learning.values import value_practices
from otel_traj.learning.vocabulary import is_name

_MAX_NAMES = 30
_MAX_STEPS = 6
_MAX_FINDINGS = 8
# The share of successes that must take a step, for a procedure to list it as optional.
_OPTIONAL = 0.2
# The share of runs in which a word must be shown, to be a condition.
_COMMON_CUE = 0.1


def practices(project: Project, state_tools: StateTools) -> list[Finding]:
    """Findings from the outcomes of runs, strongest first."""
    outcomes = Outcomes(project.runs)
    found: list[Finding] = []
    if outcomes.failed and outcomes.passed:
        habits = _Habits(project, outcomes, state_tools)
        families = [habits.calls(), habits.orders(), habits.successors(), habits.reactions()]
        found = outcomes.findings([*families, *value_practices(project, outcomes)])[:_MAX_FINDINGS]
    subjects = {subject for finding in found for subject in (finding.subject, *finding.merged)}
    return found + [finding for finding in _of_modes(project, state_tools) if finding.subject not in subjects]


class _Habits:
    """Lists the practices that the runs could show. An action that a result asked for follows none."""

    def __init__(self, project: Project, outcomes: Outcomes, state_tools: StateTools) -> None:
        self._project, self._outcomes, self._state_tools = project, outcomes, state_tools
        self._runs = [(1 << at, run.actions) for at, run in enumerate(outcomes.runs)]
        self._has: dict[str, int] = defaultdict(int)
        # For each run, where it first took each action with success.
        self._places: list[dict[str, int]] = []
        self._ordered: dict[str, int] = defaultdict(int)
        for bit, actions in self._runs:
            self._places.append({a.name: at for at, a in reversed(list(enumerate(actions))) if not a.failed})
            for name, action in {action.name: action for action in reversed(actions)}.items():
                self._has[name] |= bit
                self._ordered[name] |= bit * action.was_ordered
        usual = sorted(self._has, key=lambda name: (-self._has[name].bit_count(), name))
        self._names = [name for name in usual[:_MAX_NAMES] if project.label(name)]

    def _changes_state(self, name: str) -> bool:
        said = self._state_tools.says(name)
        return self._project.example(name).effect in ("write", "handoff") if said is None else said

    def _advice(self, subject: Subject, text: str, name: str, follows: int, occasions: int, *others: str) -> Practice:
        """The practice of taking the action `name`. Rules on one topic differ in the last part of their subject."""
        is_phrase = self._project.example(name).style == "phrase"
        is_choice = subject[0] in ("first", "after", "cue")
        share = HALF if is_phrase or is_choice else MOST if self._changes_state(name) else SOME
        topic = subject[:-1] if is_choice else (subject[0], *sorted(subject[1:]))
        own = follows & ~self._ordered[name]
        return Practice(subject, sentence(text), own, occasions & ~follows, frozenset({name, *others}), share, topic)

    def calls(self) -> Iterator[Practice]:
        everyone, doing = self._outcomes.all, self._project.doing
        repeats: dict[str, int] = defaultdict(int)
        asked: dict[str, int] = defaultdict(int)
        for bit, actions in self._runs:
            seen: dict[object, int] = {}
            changes = 0
            for action in actions:
                # A second look after a change is no repeat.
                if seen.get(key := (action.name, action.call, action.result)) == changes:
                    repeats["" if action.style == "phrase" else action.name] |= bit
                changes += action.effect == "write" and action.style != "phrase" and key not in seen
                seen[key] = changes
            for name, action in {action.name: action for action in reversed(actions)}.items():
                asked[name] |= bit * action.follows_user
        if runs := repeats[""]:
            text = "Do not repeat an action that you have already taken. Choose a different one."
            yield Practice(("repeat", ""), text, everyone ^ runs, runs, frozenset(self._names), HALF)
        for name in self._names:
            has, names = self._has[name], frozenset({name})
            worked = bits(name in places for places in self._places)
            yield self._advice(("call", name), f"{doing(name)} before you finish", name, worked, everyone)
            if self._is_denser_in_failures(name) and not self._project.is_discouraged(name):
                yield Practice(("avoid", name), self._avoiding(name), everyone ^ has, has, names, HALF, ("call", name))
            same = " with the same input" if self._project.example(name).values else ""
            text = f"Do not {doing(name)} twice{same}. Use its first result, and go on to the next step."
            yield Practice(("repeat", name), text, has & ~repeats[name], repeats[name], names, HALF)
            if self._changes_state(name):
                text = f"Say what you will do and wait for the user's answer before you {doing(name)}."
                yield Practice(("ask", name), text, asked[name], has & ~asked[name], names, HALF)

    def _avoiding(self, name: str) -> str:
        """The advice against an action, with what successes do in its place if they agree.

        Hard tasks may yet need it.
        """
        warning = f"Do not {self._project.doing(name)} unless the task needs it."
        steps = [(bit, a.name, b) for bit, actions in self._runs for a, b in pairwise(actions) if a.name != b.name]
        places = Counter(earlier for _, earlier, action in steps if action.name == name and earlier in self._names)
        place = max(sorted(places), key=places.__getitem__, default=None)
        passed = self._outcomes.passed
        instead = Counter(
            a.name for bit, earlier, a in steps if earlier == place and bit & passed and not a.was_ordered
        )
        for other, count in instead.most_common(1):
            is_usual = count >= max(MIN_SUPPORT, HALF * passed.bit_count(), HALF * instead.total())
            if place and is_usual and other != name and other in self._names:
                return f"After {self._project.label(place)}, {self._project.doing(other)}. {warning}"
        return warning

    def _is_denser_in_failures(self, name: str) -> bool:
        """Whether the action makes up a larger share of failed runs.

        Those are often longer, so counts would mislead.
        """
        counts: Counter[tuple[bool, bool]] = Counter()
        for bit, actions in self._runs:
            taken = sum(action.name == name for action in actions)
            counts[bool(bit & self._outcomes.failed), True] += taken
            counts[bool(bit & self._outcomes.failed), False] += len(actions) - taken
        test, both = PermutationTest(), counts[True, True]
        test.add_table(counts.total(), both + counts[True, False], both + counts[False, True], both)
        return test.p_value <= LEVEL or not counts[False, True]

    def orders(self) -> Iterator[Practice]:
        before: dict[tuple[str, str], int] = defaultdict(int)
        for (bit, actions), places in zip(self._runs, self._places, strict=True):
            tried = {action.name: at for at, action in reversed(list(enumerate(actions)))}
            for one, other in permutations(tried.keys() & self._names, 2):
                before[one, other] |= bit * (places.get(one, math.inf) < tried[other])
        # Of "before b" and "before c" with equal evidence, the earlier action says more.
        usual = {name: fmean([its[name] for its in self._places if name in its] or [0]) for name in self._names}
        for (one, other), runs in sorted(before.items(), key=lambda item: (usual[item[0][1]], item[0])):
            text = f"{self._project.doing(one)} before you {self._project.doing(other)}"
            yield self._advice(("before", one, other), text, one, runs, self._has[other], other)
        yield from self._pairs()
        yield from self._procedure()

    def _pairs(self) -> Iterator[Practice]:
        """Practices that put one call before another about the same thing, such as looking an order up to refund it."""
        pairs: dict[tuple[str, str, str, str], int] = defaultdict(int)
        for bit, actions in self._runs:
            given: dict[int, set[tuple[str, str]]] = defaultdict(set)
            seen: set[str] = set()
            for action in (action for action in actions if action.name in self._names):
                for value in action.values if action.name not in seen else ():
                    for earlier in given[value.hash]:
                        pairs[*earlier, action.name, value.name] |= bit
                seen.add(action.name)
                for value in action.values if not action.failed else ():
                    given[value.hash].add((action.name, value.name))
        for (one, its, other, argument), runs in sorted(pairs.items()):
            # If each earlier call is about the same thing, the order alone says it all.
            if runs != self._has[one] & self._has[other]:
                doing = self._project.doing
                is_tool = self._project.example(one).style == self._project.example(other).style == "tool"
                same = f"for the same `{argument}`" if is_tool else "on the same thing"
                text = f"before you {doing(other)}, {doing(one)} {same}"
                subject = ("pair", one, its, other, argument)
                yield self._advice(subject, text, one, runs, self._has[other], other)

    def _procedure(self) -> Iterator[Practice]:
        """The actions that most successes take, in their usual order. A call that was refused is no step."""
        passed = self._outcomes.passed
        usual = {n for n in self._names if (self._has[n] & passed).bit_count() >= MOST * passed.bit_count()}
        paths = [tuple(name for name, _ in groupby(a.name for a in its if not a.failed)) for _, its in self._runs]
        orders = [tuple(dict.fromkeys(name for name in path if name in usual)) for path in paths]
        steps = Counter(order for at, order in enumerate(orders) if passed >> at & 1).most_common(1)[0][0]
        if 2 <= len(steps) <= _MAX_STEPS and not any(self._ordered[name] & passed for name in steps):
            text = f"Work in this order: {', then '.join(self._with_optional(steps))}."
            for runs in (bits(path == steps for path in paths), bits(order == steps for order in orders)):
                breaks = self._outcomes.all ^ runs
                yield Practice(("procedure", *steps), text, runs, breaks, frozenset(steps), HALF, ("procedure",))

    def _with_optional(self, steps: tuple[str, ...]) -> list[str]:
        """The procedure's steps in words, with optional ones that some successes apply to a later step's object."""
        wins = self._outcomes.members(self._outcomes.passed)
        # For each action, how often it came after each number of the procedure's steps.
        places: dict[str, Counter[int]] = defaultdict(Counter)
        for run in wins:
            firsts = list({action.name: action for action in reversed(run.actions) if not action.failed}.values())
            firsts.sort(key=run.actions.index)
            for at, action in enumerate(firsts):
                later = {value.hash for each in firsts[at + 1 :] if each.name in steps for value in each.values}
                if not action.was_ordered and any(value.hash in later for value in action.values):
                    places[action.name][sum(each.name in steps for each in firsts[:at])] += 1
        ordered = [(at + 0.5, self._project.doing(name)) for at, name in enumerate(steps)]
        for name in set(self._names).difference(steps):
            for place, count in places[name].most_common(1):
                if count >= max(MIN_SUPPORT, _OPTIONAL * len(wins)) and not self._is_denser_in_failures(name):
                    ordered.append((place, f"{self._project.doing(name)} if needed"))
        return [text for _, text in sorted(ordered)]

    def successors(self) -> Iterator[Practice]:
        first: dict[str, int] = defaultdict(int)
        after: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for (bit, actions), places in zip(self._runs, self._places, strict=True):
            if actions and not actions[0].failed:
                first[actions[0].name] |= bit
            for name, at in places.items():
                # Several calls of a tool in a row are one step, but a command that is given again is a choice.
                later = (a for a in actions[at + 1 :] if a.name != name or a.style == "phrase")
                after[name][next(("" if a.failed else a.name for a in later), "")] |= bit
        for name in self._names:
            doing, label = self._project.doing(name), self._project.label(name)
            yield self._advice(("first", name), f"first {doing}", name, first[name], self._outcomes.all)
            for other, runs in sorted(after[name].items()):
                if other in self._names and other != name:
                    text = f"right after {label}, {self._project.doing(other)}"
                    yield self._advice(("after", name, other), text, other, runs, sum(after[name].values()), name)

    def reactions(self) -> Iterator[Practice]:
        """What to do on being shown something, where successes do it then and seldom otherwise."""
        runs: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        # Counts the actions of successes by cue and name. None stands for any cue, or any name.
        shown: Counter[tuple[str | None, str | None]] = Counter()
        condition = cache(self._condition)
        for (bit, actions), run in zip(self._runs, self._outcomes.runs, strict=True):
            seen: set[str] = set()
            for earlier, action in pairwise([None, *actions, None]):
                name = action.name if action else ""
                cues = [
                    condition(cue, earlier.name if earlier else None)
                    for cue in (action.cues if action else run.last_cues)
                ]
                for cue in filter(None, cues):
                    runs[cue][name] |= bit * (cue not in seen)
                    seen.add(cue)
                if bit & self._outcomes.passed and action:
                    shown.update((cue, each) for cue in (None, *filter(None, cues)) for each in (None, name))
        for cue, by_name in sorted(runs.items()):
            occasions, otherwise = sum(by_name.values()), shown[None, None] - shown[cue, None]
            if occasions.bit_count() >= _COMMON_CUE * len(self._runs) and recurs(self._outcomes.members(occasions)):
                for name in filter(self._names.__contains__, sorted(by_name)):
                    then = shown[cue, name] / (shown[cue, None] or 1)
                    is_due = then >= MOST and otherwise and shown[None, name] - shown[cue, name] <= otherwise * then / 4
                    text = f"{cue}, {self._project.doing(name)}"
                    practice = self._advice(("cue", cue, name), text, name, by_name[name], occasions)
                    # One that cannot become a rule still counts among those that were tried.
                    yield practice if is_due else replace(practice, share=math.inf)

    def _condition(self, cue: str, earlier: str | None) -> str | None:
        kind, _, what = cue.partition(" ")
        if kind == "request":
            return f'if the request mentions "{what}"'
        if kind == "result" and (earlier is None or self._project.example(earlier).style == "phrase"):
            return f'when you see "{what}"'
        if earlier is None or not (label := self._project.label(earlier)):
            return None
        ending = {"error": "fails", "empty": "finds nothing", "field": f"returns `{what}`"}
        return f"if {label} " + ending.get(kind, f'mentions "{what}"')


def _of_modes(project: Project, state_tools: StateTools) -> Iterator[Finding]:
    """Findings from failure modes, which compare a run with its own task's successes and so see what few tasks need."""
    runs = {run.digest.id: run for run in project.runs}
    for mode in analyse((run.digest for run in project.runs), state_tools).modes:
        if mode.significant and mode.p_value <= LEVEL and (advice := _of_mode(mode, project, runs, state_tools)):
            evidence = f"{mode.count} failed runs of {mode.tasks} tasks differ in this from the successful ones."
            yield Finding(*advice, "contrast", evidence, [runs[blame.id] for blame in mode.runs])


def _of_mode(
    mode: Mode, project: Project, runs: dict[str, Episode], state_tools: StateTools
) -> tuple[Subject, str] | None:
    if mode.kind == "limit":
        return ("limit",), "Be brief and take the most direct way, so that you finish within your limits."
    name = mode.tool or ""
    if not project.label(name):
        return None
    if mode.kind == "extra_call" and not project.is_discouraged(name):
        return ("avoid", name), f"Before you call `{name}`, check that the request needs it and your rules allow it."
    if mode.kind == "missing_call" and project.is_done_unasked(name):
        return ("call", name), f"If the task needs `{name}`, call it before you finish."
    if mode.kind == "bad_arguments":
        return ("schema", name), f"Give `{name}` every argument that it requires, with the types that it lists."
    if mode.kind == "other_argument":
        pairs = ((runs[blame.id].digest, runs[blame.twin].digest) for blame in mode.runs if blame.twin)
        departures = filter(None, (departure(run, [twin], state_tools) for run, twin in pairs))
        counts = Counter(each for found in departures if found.tool == name for each in found.arguments)
        names = sorted(
            f"`{each}`" for each, count in counts.most_common(2) if 2 * count >= mode.count and is_name(each)
        )
        checked = " and ".join(names) or "each argument"
        return (
            "check",
            name,
        ), f"Before you call `{name}`, check {checked} against the request and the earlier results."
    return None
