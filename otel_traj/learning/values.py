"""Practices that concern arguments: the value to give, always or when a certain word is at hand, and one to avoid."""

import math
from collections import defaultdict
from collections.abc import Iterator

from otel_traj.learning.episodes import Action, Episode, Value
from otel_traj.learning.findings import GAP, Project, recurs, sentence
from otel_traj.learning.outcomes import MOST, SOME, Outcomes, Practice
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.vocabulary import FUNCTION_WORDS, words_of

_MAX_CHOICES = 8
# The share of successes that must do without a value, for it to be advised against.
_NEARLY_ALL = 0.95


def setting(tool: str, argument: str, kind: str, what: str) -> str:
    advice = {"choice": f"set `{argument}` to {what}", "form": f"give `{argument}` as {what}"}
    return f"When you call `{tool}`, {advice.get(kind, f'always give `{argument}`')}."


def value_practices(project: Project, outcomes: Outcomes) -> tuple[list[Practice], list[Practice]]:
    """The practices that always apply, and those with a condition. Only an action's first use in a run counts."""
    arguments: dict[tuple[str, str], _Argument] = {}
    has: dict[str, int] = defaultdict(int)
    for at, run in enumerate(outcomes.runs):
        for name, action in {action.name: action for action in reversed(run.actions)}.items():
            has[name] |= 1 << at
            for value in action.values if project.label(name) else ():
                if (key := (name, value.name)) not in arguments:
                    arguments[key] = _Argument(project, outcomes, *key)
                arguments[key].add(1 << at, run, action, value)
    ordered = [arguments[key] for key in sorted(arguments)]
    return (
        [practice for each in ordered for practice in each.always(has[each.action])],
        [practice for each in ordered for practice in each.conditional()],
    )


class _Argument:
    """Sorts runs by the value that they gave to one argument of one action. Sets of runs are bits."""

    def __init__(self, project: Project, outcomes: Outcomes, action: str, name: str) -> None:
        self._project, self._outcomes, self.action, self._name = project, outcomes, action, name
        self._is_command = project.example(action).style != "tool"
        self._given = self._told = self._from_results = 0
        self._hashes: set[int] = set()
        self._forms: dict[str, int] = defaultdict(int)
        self._choices: dict[str, int] = defaultdict(int)
        self._conditions: dict[tuple[str, str], int] = defaultdict(int)

    def add(self, bit: int, run: Episode, action: Action, value: Value) -> None:
        self._given |= bit
        self._told |= bit * (value.origin != "own")
        self._from_results |= bit * (value.origin == "result" or action.was_ordered)
        self._hashes.add(value.hash)
        if value.form:
            self._forms[value.form] |= bit
        if value.choice:
            self._choices[value.choice] |= bit
        for other in action.values:
            for word in words_of(other.choice or "") if other is not value and other.origin != "result" else ():
                self._conditions[other.name, word] |= bit * (word not in FUNCTION_WORDS)
        for cue in run.actions[0].cues:
            if cue.startswith("request "):
                self._conditions["the request", cue.removeprefix("request ")] |= bit

    def _shared_choices(self, among: int) -> list[tuple[str, int]]:
        choices = ((choice, runs & among) for choice, runs in sorted(self._choices.items()))
        return [(choice, runs) for choice, runs in choices if recurs(self._outcomes.members(runs))]

    def _doing(self, choice: str) -> str:
        if not self._is_command:
            return f"call `{self.action}` with `{self._name}` set to {choice}"
        has_object = GAP in (self._project.label(self.action) or "").partition(f" {self._name} ")[0]
        has_more = not self._name and (self._project.label(self.action) or "").count(GAP) > 1
        words = (self.action, GAP if self._name and has_object else "", self._name, choice, GAP if has_more else "")
        return f"use `{' '.join(filter(None, words))}`"

    def always(self, uses: int) -> Iterator[Practice]:
        """The practices without a condition. Values that the user or a result gave are not the agent's choice."""
        occasions, names = uses & ~self._told & ~self._from_results, frozenset({self.action})
        choices = self._shared_choices(occasions)
        # The most exact advice first.
        options = [("choice", *each) for each in choices if len(self._hashes) <= _MAX_CHOICES]
        if not self._is_command:
            options += [("form", form, runs & occasions) for form, runs in sorted(self._forms.items())]
            options.append(("given", "", self._given & occasions))
        for at, (kind, what, runs) in enumerate(options):
            if all(runs != earlier for _, _, earlier in options[:at]):
                subject = ("value", self.action, self._name, f"{kind} {what}".strip())
                text = sentence(self._doing(what)) if self._is_command else setting(self.action, self._name, kind, what)
                yield Practice(
                    subject, text, runs, occasions ^ runs, names, MOST if self._is_command else SOME, subject[:-1]
                )
        for choice, runs in choices if len(self._hashes) > 2 else ():
            subject = ("avoid value", self.action, self._name, choice)
            yield Practice(subject, f"Do not {self._doing(choice)}.", occasions ^ runs, runs, names, _NEARLY_ALL)

    def conditional(self) -> Iterator[Practice]:
        own, passed = self._given & ~self._from_results, self._outcomes.passed
        choices = self._shared_choices(own)
        for (place, word), shown in sorted(self._conditions.items()):
            occasions, others = shown & own, own & ~shown & passed
            for choice, runs in choices if others else ():
                follows = runs & occasions
                if follows.bit_count() < MIN_SUPPORT or word in words_of(choice):
                    continue
                # A value that is right without the word too needs no condition.
                is_due = 2 * (runs & others).bit_count() <= others.bit_count()
                is_due = is_due and recurs(self._outcomes.members(follows & passed))
                where = place if place == "the request" else f"`{place}`"
                condition = (
                    f'for anything with "{word}" in its name' if self._is_command else f'if {where} mentions "{word}"'
                )
                subject = ("cue", self.action, self._name, place, word, choice)
                text, names = sentence(f"{condition}, {self._doing(choice)}"), frozenset({self.action})
                yield Practice(
                    subject, text, follows, occasions ^ follows, names, MOST if is_due else math.inf, subject[:-1]
                )
