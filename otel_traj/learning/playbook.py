"""A playbook's rules and text, and how one version becomes the next."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document.recalled import PLAYBOOK_CLOSING, PLAYBOOK_OPENING, PLAYBOOK_PREAMBLE, without_marks
from otel_traj.errors import InvalidInputError
from otel_traj.learning.tasks import short_key
from otel_traj.llm.chat import estimate_tokens

MAX_PLAYBOOK_TOKENS = 500
# How many runs a rule needs or, where runs have users, how many users.
MIN_SUPPORT = 3
MAX_RULE_CHARS = 400

Source = Literal["contrast", "fix", "correction", "person"]

_MAX_FIRST_RULES = 8
_MAX_EDITS = 4
_FOLDER_SEPARATOR = re.compile(r"[/\\]+")
_HOME = re.compile(r"^(?:(?:[A-Za-z]:)?/(?:home|Users)/[^/]+|/root)(?=/|$)")


class Rule(Struct, frozen=True, kw_only=True):
    """`id` follows from what the rule is about, so it outlasts its wording."""

    id: str
    text: str
    source: Source
    # The evidence is shown to people. The agent is given only `text`.
    evidence: str = ""
    # The newest of the `support` runs. `users` numbers the user of each, with 0 for none.
    runs: list[str] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    support: int = 0
    project: str | None = None
    pinned: bool = False
    edited: bool = False
    # The ids of rules that say the same, which this one stands for.
    merged: list[str] = field(default_factory=list)
    # Rules on one topic exclude each other, as two first steps do.
    topic: str | None = None
    # The text before a model or a person worded it.
    plain: str | None = None
    # The rules that a model joined into this one. Each needs support of its own.
    parts: "list[Rule]" = field(default_factory=list)

    @property
    def ids(self) -> set[str]:
        return {self.id, *self.merged}

    @property
    def is_kept(self) -> bool:
        """Whether a person pinned, edited or wrote the rule, so that learning leaves it alone."""
        return self.pinned or self.edited or self.source == "person"


class Edit(Struct, frozen=True):
    kind: Literal["add", "reword", "remove"]
    rule_id: str
    text: str
    reason: str


class Revision(Struct, frozen=True):
    rules: list[Rule]
    edits: list[Edit]


def rule_id(*subject: object) -> str:
    return f"r-{short_key(*subject)[:8]}"


def has_support(users: Sequence[int]) -> bool:
    return len(set(users) - {0}) >= MIN_SUPPORT or users.count(0) >= MIN_SUPPORT


def count_tokens(text: str) -> int:
    """An estimate that errs high, since the model that will read the text is not known."""
    return estimate_tokens(text) if text else 0


def playbook_text(rules: Iterable[Rule], project: str | None = None, repository: str | None = None) -> str:
    """The rules as text for a system prompt. A project's rules apply in its folder and below."""
    own = (rule for rule in rules if not (rule.project and repository) or _is_within(rule.project, repository))
    lines = dict.fromkeys(f"- {rule.text}" for rule in own if _applies(rule, project))
    return "\n".join([PLAYBOOK_OPENING, PLAYBOOK_PREAMBLE, *lines, PLAYBOOK_CLOSING]) if lines else ""


def _applies(rule: Rule, project: str | None) -> bool:
    if rule.project is None or project is None:
        return rule.project is None
    return _is_within(project, rule.project)


def _is_within(folder: str, outer: str) -> bool:
    return f"{shared_folder(folder)}/".startswith(f"{shared_folder(outer).rstrip('/')}/")


def shared_folder(path: str) -> str:
    """The path with `~` for its home folder, so that colleagues' checkouts are one project, which names nobody."""
    return _HOME.sub("~", _FOLDER_SEPARATOR.sub("/", path).rstrip("/")) or "/"


def local_folder(project: str, beside: str) -> str:
    """Replaces the `~` of a shared folder with the home folder that `beside` is in, or else with our own."""
    if project.partition("/")[0] != "~":
        return project
    home = _HOME.match(_FOLDER_SEPARATOR.sub("/", beside))
    return f"{home[0] if home else Path.home()}{project[1:]}"


def written_rule(text: str, project: str | None = None) -> Rule:
    """A new rule that a person wrote."""
    text = _line(text)
    return Rule(id=rule_id("person", project, text), text=text, source="person", project=project)


def reworded(rule: Rule, text: str) -> Rule:
    """The rule with a text that a person gave it."""
    return replace(rule, text=_line(text), edited=True, plain=rule.plain or rule.text)


def _line(text: str) -> str:
    line = without_marks(" ".join(jsontext.plain_text(text).split()))
    if not 0 < len(line) <= MAX_RULE_CHARS:
        raise InvalidInputError(f"A rule's text must have 1 to {MAX_RULE_CHARS} characters, not {len(line)}.")
    return line


def joined(parts: Sequence[Rule], text: str) -> Rule:
    """A rule that stands for one or more `parts`, with a text that a model wrote."""
    first = replace(parts[0], text=text, plain=parts[0].text)
    if len(parts) == 1:
        return first
    merged = sorted({name for part in parts for name in part.ids} - {first.id})
    return _with_parts(replace(first, merged=merged), list(parts))


def _with_parts(rule: Rule, parts: list[Rule]) -> Rule:
    users = {run: user for part in parts for run, user in zip(part.runs, part.users, strict=True)}
    support = max(len(users), *(part.support for part in parts))
    evidence = " ".join(part.evidence for part in parts)
    return replace(rule, parts=parts, runs=list(users), users=list(users.values()), support=support, evidence=evidence)


def without_runs(rules: Iterable[Rule], erased: Collection[str]) -> list[Rule]:
    """Takes erased runs out of the rules. A learnt rule with too little support left goes, even if pinned or edited."""
    kept = []
    for rule in rules:
        left = [at for at, run in enumerate(rule.runs) if run not in erased]
        if len(left) == len(rule.runs):
            kept.append(rule)
        elif rule.parts:
            parts = without_runs(rule.parts, erased)
            kept += [_with_parts(rule, parts)] if len(parts) == len(rule.parts) else parts
        elif has_support(users := [rule.users[at] for at in left]):
            support = rule.support - len(rule.runs) + len(left)
            # The old evidence counted the erased runs.
            evidence = f"{support} runs support it."
            runs = [rule.runs[at] for at in left]
            kept.append(replace(rule, runs=runs, users=users, support=support, evidence=evidence))
    return kept


def revise(
    last: Sequence[Rule],
    found: Sequence[Rule],
    *,
    removed: Collection[str] = (),
    lost: Iterable[Rule] = (),
    max_tokens: int = MAX_PLAYBOOK_TOKENS,
) -> Revision:
    """`last` with a few edits from `found`, which is strongest first.

    A rule that is not found again stays, since the failures that taught it vanish when it works. One that a person
    `removed` never returns, and one that `lost` a trial needs twice the support that it had.
    """
    draft, lost = _Draft(last, max_tokens), list(lost)
    confirmed = {name for rule in found for name in rule.ids}
    for rule in found:
        is_barred = any(_repeats(rule, loser, last) for loser in lost)
        if same := [old for old in draft.rules if old.ids & rule.ids]:
            draft.update(same, rule, may_reword=not is_barred)
        elif not is_barred and rule.ids.isdisjoint(removed):
            rivals = [old for old in draft.rules if rule.topic and old.topic == rule.topic]
            if not any(old.is_kept or old.ids & confirmed for old in rivals):
                draft.add(rule, rivals)
    return Revision(draft.rules, draft.edits)


def _repeats(rule: Rule, loser: Rule, last: Sequence[Rule]) -> bool:
    """Whether `rule` repeats one that lost a trial, without twice its support.

    A loser that is still in force in the same words does not count, as it was not what the trial tested.
    """
    is_in_force = any(old.id == loser.id and old.text == loser.text for old in last)
    return bool(rule.ids & loser.ids) and not is_in_force and rule.support < 2 * loser.support


class _Draft:
    """The next version. Each project has the token cap and the limit on edits to itself."""

    def __init__(self, last: Sequence[Rule], max_tokens: int) -> None:
        self.rules, self._max_tokens = list(last), max_tokens
        self.edits: list[Edit] = []
        self._begun = {rule.project for rule in last if rule.source != "person"}
        self._edited: Counter[str | None] = Counter()
        for rule in sorted(last, key=lambda rule: rule.support):
            if not rule.is_kept and not self._fits(self.rules, rule.project):
                self.rules.remove(rule)
                self.edits.append(Edit("remove", rule.id, rule.text, "The playbook was over its token cap."))

    def add(self, rule: Rule, rivals: list[Rule]) -> None:
        edits = [Edit("remove", old.id, old.text, f"Newer runs bear out {rule.id} in its place.") for old in rivals]
        rules = [*(old for old in self.rules if old not in rivals), rule]
        if not self._fits(rules, rule.project) and (weak := self._weakest(rules, rule)):
            rules.remove(weak)
            edits.append(Edit("remove", weak.id, weak.text, f"It made room for {rule.id}, which has more support."))
        self._apply(rules, [*edits, Edit("add", rule.id, rule.text, rule.evidence)], rule.project)

    def _weakest(self, rules: list[Rule], new: Rule) -> Rule | None:
        """The learnt rule with the least support that can make room for `new`. It has at most half as much."""
        edited = {edit.rule_id for edit in self.edits}
        weak = (r for r in rules if r.project == new.project and not (r.is_kept or r.id in edited))
        return min((r for r in weak if 2 * r.support <= new.support), key=lambda r: r.support, default=None)

    def update(self, same: list[Rule], found: Rule, *, may_reword: bool) -> None:
        """Updates the support or the wording of `same`, which are the existing rules that `found` stands for."""
        old = next((rule for rule in same if rule.id == found.id), same[0])
        at = self.rules.index(old)
        # Support is refreshed only for the same words. A rule in other words has other runs, which need not fit.
        if old.id == found.id and (old.plain or old.text) == (found.plain or found.text):
            if found.support >= old.support and not (old.parts or found.parts):
                fresh = {name: getattr(found, name) for name in ("runs", "users", "support", "evidence")}
                self.rules[at] = replace(old, **fresh)
            # A rule keeps the first wording that a model gave it, since each new one would differ.
            if old.plain or not found.plain:
                return
        elif old.id != found.id and not (found.plain and not old.plain):
            return
        if may_reword and old.text != found.text and not any(rule.is_kept for rule in same):
            new = replace(found, id=old.id, merged=sorted((old.ids | found.ids) - {old.id}))
            folded = [rule for rule in same if rule is not old]
            edits = [Edit("reword", old.id, new.text, new.evidence)]
            edits += [Edit("remove", rule.id, rule.text, f"It was merged into {old.id}.") for rule in folded]
            rules = [new if rule.id == old.id else rule for rule in self.rules if rule not in folded]
            self._apply(rules, edits, found.project)

    def _apply(self, rules: list[Rule], edits: list[Edit], project: str | None) -> None:
        limit = _MAX_EDITS if project in self._begun else _MAX_FIRST_RULES
        if self._edited[project] + len(edits) <= limit and self._fits(rules, project):
            self.rules = rules
            self.edits += edits
            self._edited[project] += len(edits)

    def _fits(self, rules: list[Rule], project: str | None) -> bool:
        """Whether every text that includes the rules of `project` is within the token cap."""
        probe = Rule(id="", text="", source="person", project=project)
        folders = {folder for folder in (project, *(rule.project for rule in rules)) if _applies(probe, folder)}
        return all(count_tokens(playbook_text(rules, folder)) <= self._max_tokens for folder in folders)
