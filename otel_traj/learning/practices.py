"""Rules from outcomes: what successful runs do that failed ones don't, and the reverse.

Each run follows a practice, breaks it, or has no occasion to. Sets of runs are the bits of an integer.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, permutations
from statistics import fmean

from otel_traj.learning.contrast import departure
from otel_traj.learning.effects import StateTools
from otel_traj.learning.episodes import Action, Episode
from otel_traj.learning.findings import Finding, Project, Subject, recurs, sentence
from otel_traj.learning.modes import Mode, analyse
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.significance import Test
from otel_traj.learning.tasks import tasks_of
from otel_traj.learning.vocabulary import is_name

# For each family of practices, the chance that it gives a rule if outcomes have nothing to do with actions.
_LEVEL = 0.008
# Of two practices that mark the same runs, the one that says more is chosen unless its evidence is clearly weaker.
_PREFERENCE = {"procedure": 1.3, "before": 1.25, "value": 1.2, "after": 1.1, "first": 1.1, "cue": 0.9}
_SAME_RUNS = 0.7
_MIN_GAIN = 0.15
# The share of successes that must follow a practice. One that changes state must be what nearly every task needs.
_SOME, _HALF, _MOST = 0.3, 0.5, 0.7
_MAX_NAMES = 30
_MAX_STEPS = 6
_MAX_CHOICES = 8
_MAX_FINDINGS = 8
# Fewer near tasks than this are too few to be compared among themselves.
_MIN_NEAR = 10
# The share of runs in which a word must be shown, to be a condition.
_COMMON_CUE = 0.1


@dataclass(frozen=True)
class _Practice:
    subject: Subject
    text: str
    follows: int
    breaks: int
    # The actions that it is about.
    names: frozenset[str]
    share: float = _SOME
    topic: Subject | None = None


def practices(project: Project, state_tools: StateTools) -> list[Finding]:
    """Strongest first."""
    outcomes = _Outcomes(project.runs)
    found: list[Finding] = []
    if outcomes.failed and outcomes.passed:
        habits = _Habits(project, outcomes, state_tools)
        families = (habits.calls(), habits.orders(), habits.successors(), habits.values(), habits.reactions())
        tested = [each for family in families for each in outcomes.significant(family)]
        ranked = sorted(
            tested, key=lambda t: (math.log(t[0] or 1e-300) * _PREFERENCE.get(t[1].subject[0], 1), t[1].text)
        )
        found = _distinct([practice for _, practice in ranked], outcomes)[:_MAX_FINDINGS]
    subjects = {subject for finding in found for subject in (finding.subject, *finding.merged)}
    return found + [finding for finding in _of_modes(project, state_tools) if finding.subject not in subjects]


class _Outcomes:
    """Which runs failed, and which may be compared: the tries of a task, else one try each of near tasks."""

    def __init__(self, runs: Sequence[Episode]) -> None:
        # A model's outage is no choice of the agent.
        runs = [run for run in runs if run.digest.is_decided and all(m.kind != "model_error" for m in run.digest.marks)]
        scores = [run.score for run in runs if run.score is not None]
        self.runs = [run for run in runs if run.score is not None or run.digest.failed or not scores]
        self.all = (1 << len(self.runs)) - 1
        self.failed = _bits(run.digest.failed for run in self.runs)
        if scores and self.failed in (0, self.all):
            mean = fmean(scores)
            self.failed = _bits((run.score or 0) < mean for run in self.runs)
        self.passed = self.all ^ self.failed
        bit = {run.digest: 1 << at for at, run in enumerate(self.runs)}
        tasks, near = tasks_of(bit)
        self._tasks = [sum(bit[run] for run in tries) for tries in tasks if len(tries) > 1]
        firsts = {tries[0] for tries in tasks}
        self._near = [sum(bit[run] for run in alike) for alike in near if len(firsts & set(alike)) >= _MIN_NEAR]
        self._near.append(self.all ^ sum(self._near))

    def members(self, runs: int) -> list[Episode]:
        return [run for at, run in enumerate(self.runs) if runs >> at & 1]

    def significant(self, family: Iterable[_Practice]) -> Iterator[tuple[float, _Practice]]:
        """By Bonferroni's rule, over the practices with enough runs on both sides."""
        testable = [each for each in family if min(each.follows.bit_count(), each.breaks.bit_count()) >= MIN_SUPPORT]
        for each in testable:
            good, bad = (each.follows & self.passed).bit_count(), (each.breaks & self.passed).bit_count()
            gain = good / each.follows.bit_count() - bad / each.breaks.bit_count()
            is_worthwhile = gain >= _MIN_GAIN and good >= each.share * (good + bad)
            if is_worthwhile and (p_value := self._test(each.follows, each.breaks).p_value) <= _LEVEL / len(testable):
                yield p_value, each

    def _test(self, follows: int, breaks: int) -> Test:
        strata, rest = [], follows | breaks
        for task in self._tasks:
            tries = task & rest
            rest ^= tries
            if tries & follows and tries & breaks:
                strata.append(tries)
            else:
                rest |= tries & -tries
        test = Test()
        for runs in [*strata, *(alike & rest for alike in self._near)]:
            counts = (runs, runs & self.failed, runs & breaks, runs & breaks & self.failed)
            test.add_table(*(each.bit_count() for each in counts))
        return test


class _Habits:
    """Lists the practices that the runs could show. An action that a result asked for follows none."""

    def __init__(self, project: Project, outcomes: _Outcomes, state_tools: StateTools) -> None:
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

    def _advice(self, subject: Subject, text: str, name: str, follows: int, occasions: int, *others: str) -> _Practice:
        """To take the action `name`. The subject's last part is what rules on its topic differ in."""
        is_phrase = self._project.example(name).style == "phrase"
        is_choice = subject[0] in ("first", "after", "cue")
        share = _HALF if is_phrase or is_choice else _MOST if self._changes_state(name) else _SOME
        topic = subject[:-1] if is_choice else (subject[0], *sorted(subject[1:]))
        own = follows & ~self._ordered[name]
        return _Practice(subject, sentence(text), own, occasions & ~follows, frozenset({name, *others}), share, topic)

    def calls(self) -> Iterator[_Practice]:
        everyone, doing = self._outcomes.all, self._project.doing
        repeats: dict[str, int] = defaultdict(int)
        asked: dict[str, int] = defaultdict(int)
        for bit, actions in self._runs:
            seen, changes = {}, 0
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
            yield _Practice(("repeat", ""), text, everyone ^ runs, runs, frozenset(self._names), _HALF)
        for name in self._names:
            has, names = self._has[name], frozenset({name})
            worked = _bits(name in places for places in self._places)
            yield self._advice(("call", name), f"{doing(name)} before you finish", name, worked, everyone)
            if self._is_denser_in_failures(name):
                yield _Practice(
                    ("avoid", name), _avoiding(self._project, name), everyone ^ has, has, names, _MOST, ("call", name)
                )
            text = f"Do not {doing(name)} twice with the same input. Use its first result, or try something else."
            yield _Practice(("repeat", name), text, has & ~repeats[name], repeats[name], names, _HALF)
            if self._changes_state(name):
                text = f"Say what you will do and wait for the user's answer before you {doing(name)}."
                yield _Practice(("ask", name), text, asked[name], has & ~asked[name], names, _HALF)

    def _is_denser_in_failures(self, name: str) -> bool:
        """Failed runs are often longer, and so hold more of every action."""
        counts: Counter[tuple[bool, bool]] = Counter()
        for bit, actions in self._runs:
            taken = sum(action.name == name for action in actions)
            counts[bool(bit & self._outcomes.failed), True] += taken
            counts[bool(bit & self._outcomes.failed), False] += len(actions) - taken
        test, both = Test(), counts[True, True]
        test.add_table(counts.total(), both + counts[True, False], both + counts[False, True], both)
        return test.p_value <= _LEVEL or not counts[False, True]

    def orders(self) -> Iterator[_Practice]:
        before: dict[tuple[str, str], int] = defaultdict(int)
        for (bit, actions), places in zip(self._runs, self._places, strict=True):
            tried = {action.name: at for at, action in reversed(list(enumerate(actions)))}
            for one, other in permutations(tried.keys() & self._names, 2):
                before[one, other] |= bit * (places.get(one, math.inf) < tried[other])
        for (one, other), runs in sorted(before.items()):
            text = f"{self._project.doing(one)} before you {self._project.doing(other)}"
            yield self._advice(("before", one, other), text, one, runs, self._has[other], other)
        yield from self._procedure()

    def _procedure(self) -> Iterator[_Practice]:
        """The actions that most successes take, in their usual order, with nothing else between them."""
        passed = self._outcomes.passed
        usual = {n for n in self._names if (self._has[n] & passed).bit_count() >= _MOST * passed.bit_count()}
        paths = [tuple(name for name, _ in groupby(a.name for a in actions)) for _, actions in self._runs]
        orders = [tuple(dict.fromkeys(name for name in path if name in usual)) for path in paths]
        steps = Counter(order for at, order in enumerate(orders) if passed >> at & 1).most_common(1)[0][0]
        if 2 <= len(steps) <= _MAX_STEPS and not any(self._ordered[name] & passed for name in steps):
            text = f"Work in this order: {', then '.join(self._project.doing(name) for name in steps)}."
            for runs in (_bits(path == steps for path in paths), _bits(order == steps for order in orders)):
                breaks = self._outcomes.all ^ runs
                yield _Practice(("procedure", *steps), text, runs, breaks, frozenset(steps), _HALF, ("procedure",))

    def successors(self) -> Iterator[_Practice]:
        first: dict[str, int] = defaultdict(int)
        after: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for (bit, actions), places in zip(self._runs, self._places, strict=True):
            if actions:
                first[actions[0].name] |= bit
            for name, at in places.items():
                # Several calls of a tool in a row are one step, but a command that is given again is a choice.
                later = (a.name for a in actions[at + 1 :] if a.name != name or a.style == "phrase")
                after[name][next(later, "")] |= bit
        for name in self._names:
            doing, label = self._project.doing(name), self._project.label(name)
            yield self._advice(("first", name), f"first {doing}", name, first[name], self._outcomes.all)
            for other, runs in sorted(after[name].items()):
                if other in self._names and other != name:
                    text = f"right after {label}, {self._project.doing(other)}"
                    yield self._advice(("after", name, other), text, other, runs, sum(after[name].values()), name)

    def values(self) -> Iterator[_Practice]:
        """Of each tool's first call. A value that the user gave is a part of the task, and no choice."""
        runs: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
        hashes: dict[tuple[str, str], set[int]] = defaultdict(set)
        for bit, actions in self._runs:
            for name, action in {action.name: action for action in reversed(actions)}.items():
                for value in action.values:
                    hashes[name, value.name].add(value.hash)
                    kinds = ["given", f"form {value.form}", f"choice {value.choice}"]
                    for kind in kinds if value.origin == "own" else ["not own"]:
                        runs[name, value.name][kind] |= bit
        for (name, argument), kinds in sorted(runs.items()):
            occasions = self._has[name] & ~kinds.pop("not own", 0)
            is_small = len(hashes[name, argument]) <= _MAX_CHOICES
            for key, follows in sorted(kinds.items()):
                kind, _, what = key.partition(" ")
                is_shared = kind != "choice" or (is_small and self._project.is_own_choice(name, argument, what))
                # Of advice that the same runs follow, the most exact is enough.
                is_vague = any(its == follows and other < key and "None" not in other for other, its in kinds.items())
                if name in self._names and what != "None" and is_shared and not is_vague:
                    subject = ("value", name, argument, key)
                    text = setting(name, argument, kind, what)
                    yield _Practice(
                        subject, text, follows, occasions & ~follows, frozenset({name}), _SOME, subject[:-1]
                    )

    def reactions(self) -> Iterator[_Practice]:
        """What to do on being shown something, where successes do it then and seldom otherwise."""
        runs: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        # Over the steps of successes.
        shown: Counter[tuple[str | None, str | None]] = Counter()
        for (bit, actions), run in zip(self._runs, self._outcomes.runs, strict=True):
            seen: set[str] = set()
            for earlier, action in pairwise([None, *actions, None]):
                name = action.name if action else ""
                cues = [self._condition(cue, earlier) for cue in (action.cues if action else run.last_cues)]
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
                    is_due = (
                        then >= _MOST and otherwise and shown[None, name] - shown[cue, name] <= otherwise * then / 4
                    )
                    text = f"{cue}, {self._project.doing(name)}"
                    practice = self._advice(("cue", cue, name), text, name, by_name[name], occasions)
                    # One that cannot become a rule still counts among those that were tried.
                    yield practice if is_due else replace(practice, share=math.inf)

    def _condition(self, cue: str, earlier: Action | None) -> str | None:
        kind, _, what = cue.partition(" ")
        if kind == "request":
            return f'if the request mentions "{what}"'
        if kind == "result" and (earlier is None or earlier.style == "phrase"):
            return f'when you see "{what}"'
        if earlier is None or not (label := self._project.label(earlier.name)):
            return None
        ending = {"error": "fails", "empty": "finds nothing", "field": f"returns `{what}`"}
        return f"if {label} " + ending.get(kind, f'mentions "{what}"')


def setting(tool: str, argument: str, kind: str, what: str) -> str:
    advice = {"choice": f"set `{argument}` to {what}", "form": f"give `{argument}` as {what}"}
    return f"When you call `{tool}`, {advice.get(kind, f'always give `{argument}`')}."


def _avoiding(project: Project, name: str) -> str:
    unless = "" if project.example(name).style == "phrase" else " unless the task cannot be done without it"
    return f"Do not {project.doing(name)}{unless}."


def _distinct(ranked: Sequence[_Practice], outcomes: _Outcomes) -> list[Finding]:
    chosen: dict[_Practice, Finding] = {}
    for practice in ranked:
        if same := next((each for each in chosen if _says_the_same(each, practice)), None):
            chosen[same].merged.append(practice.subject)
        elif not any(practice.topic and each.topic == practice.topic for each in chosen):
            good, bad = practice.follows & outcomes.passed, practice.breaks & outcomes.failed
            evidence = (
                f"{good.bit_count()} of {practice.follows.bit_count()} runs that kept to it succeeded, "
                f"and {practice.breaks.bit_count() - bad.bit_count()} of {practice.breaks.bit_count()} that did not."
            )
            # A warning rests on the failures, and advice on the successes.
            runs = outcomes.members(bad if practice.subject[0] in ("avoid", "repeat") else good)
            chosen[practice] = Finding(practice.subject, practice.text, "contrast", evidence, runs, practice.topic)
    return list(chosen.values())


def _says_the_same(one: _Practice, other: _Practice) -> bool:
    """Whether they are about the same actions, and the same runs follow them."""
    a, b, c, d = ((x & y).bit_count() for x in (one.follows, one.breaks) for y in (other.follows, other.breaks))
    spread = math.sqrt((a + b) * (c + d) * (a + c) * (b + d))
    is_alike = bool(spread) and (a * d - b * c) / spread >= _SAME_RUNS
    return one.subject == other.subject or (is_alike and not one.names.isdisjoint(other.names))


def _of_modes(project: Project, state_tools: StateTools) -> Iterator[Finding]:
    """Failure modes compare each run with its own task's successes, so they see what only some tasks need."""
    runs = {run.digest.id: run for run in project.runs}
    for mode in analyse((run.digest for run in project.runs), state_tools).modes:
        if mode.significant and (advice := _of_mode(mode, project, runs, state_tools)):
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
    if mode.kind == "extra_call":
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


def _bits(flags: Iterable[bool]) -> int:
    return sum(1 << at for at, flag in enumerate(flags) if flag)
