"""A playbook's versions, and how one goes on trial, becomes the current one or is withdrawn."""

import secrets
import time
from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field, structs

from otel_traj.client.offers import Candidate, Offer, VersionText
from otel_traj.document import format_time
from otel_traj.errors import NotFoundError
from otel_traj.learning.playbook import Edit, Revision, Rule, playbook_text, without_runs
from otel_traj.learning.trials import Result, evaluate

State = Literal["on_trial", "current", "retired", "withdrawn", "stopped"]
Author = Literal["learn", "person"]


class Trial(Result, kw_only=True):
    """A version against the one that was current, or with `against` 0, against no playbook. It is fixed once ended."""

    id: str
    against: int
    share: float
    started_at: str
    ended_at: str | None = None


class Version(Struct, kw_only=True):
    """`edits` lead from the version `parent` to this one. It became current in the place of `replaced`."""

    version: int
    state: State
    author: Author
    parent: int
    created_at: str
    rules: list[Rule]
    edits: list[Edit]
    trial: Trial
    replaced: int = 0
    # The ids of the rules that a person took out. They are kept apart from `edits`, which erasure shortens.
    removed: list[str] = field(default_factory=list)


class History:
    """One agent's versions, oldest first. At most one is current, and at most one is on trial."""

    def __init__(self, versions: list[Version]) -> None:
        self.versions = versions

    @property
    def current(self) -> Version | None:
        return next((each for each in self.versions if each.state == "current"), None)

    @property
    def on_trial(self) -> Version | None:
        return next((each for each in self.versions if each.state == "on_trial"), None)

    @property
    def latest(self) -> Version | None:
        """The version that the next one builds on."""
        return self.on_trial or self.current

    @property
    def removed_ids(self) -> set[str]:
        """The ids of the rules that a person removed, except those that a rollback or a verdict has brought back."""
        in_use = {name for rule in self.latest.rules for name in rule.ids} if self.latest else set()
        return {rule_id for each in self.versions for rule_id in each.removed} - in_use

    @property
    def lost_rules(self) -> list[Rule]:
        """The rules that withdrawn versions had added."""
        return [
            rule
            for each in self.versions
            if each.state == "withdrawn"
            for rule in each.rules
            if rule.id not in self._rule_ids(each.trial.against)
        ]

    @property
    def supporting_runs(self) -> set[str]:
        return {run_id for each in self.versions for rule in each.rules for run_id in rule.runs}

    def get(self, number: int) -> Version:
        if found := next((each for each in self.versions if each.version == number), None):
            return found
        raise NotFoundError(f"This agent's playbook has no version {number}. `otel-traj playbook` lists them.")

    def offer(self, project: str | None, fixed: int | None = None, repository: str | None = None) -> Offer:
        """The texts that a run may get: the current one and the one on trial, or only that of a `fixed` version."""
        given = self.current if fixed is None else self.get(fixed) if fixed else None
        offer = Offer()
        if given:
            offer.current = VersionText(given.version, playbook_text(given.rules, project, repository))
        # Where both sides would get the same text, as in a project that the edits don't touch, a run adds only noise.
        if fixed is None and (new := self.on_trial):
            text = playbook_text(new.rules, project, repository)
            if text != offer.current.text:
                offer.candidate = Candidate(new.version, text, new.trial.id, new.trial.share)
        return offer

    def add(self, parent: Version | None, revision: Revision, author: Author, share: float) -> Version:
        """Adds a version and starts its trial. A trial that is running is stopped."""
        now, kept = _now(), {rule.id for rule in revision.rules}
        taken_out = [rule for rule in parent.rules if rule.id not in kept] if parent and author == "person" else []
        self.stop()
        # The letter keeps redaction from taking the id for a number.
        trial = Trial(id=f"t{secrets.token_hex(6)}", against=_number(self.current), share=share, started_at=now)
        added = Version(
            version=len(self.versions) + 1,
            state="on_trial",
            author=author,
            parent=_number(parent),
            created_at=now,
            rules=revision.rules,
            edits=revision.edits,
            trial=trial,
            removed=sorted(name for rule in taken_out for name in rule.ids),
        )
        self.versions.append(added)
        self.record(evaluate([], share))
        self._stop_if_pointless()
        return added

    def record(self, result: Result) -> None:
        """Takes the running trial's figures, and acts on a verdict."""
        if tried := self.on_trial:
            tried.trial = structs.replace(tried.trial, **structs.asdict(result))
            if result.verdict == "better":
                self.promote(tried.version)
            elif result.verdict == "worse":
                self.stop("withdrawn")

    def stop(self, state: State = "stopped") -> None:
        if tried := self.on_trial:
            tried.state, tried.trial.ended_at, tried.trial.runs_needed = state, _now(), None

    def promote(self, number: int) -> None:
        """Makes a version the current one. A running trial ends, since its control is gone."""
        if (promoted := self.get(number)) is not self.current:
            promoted.replaced = _number(self.current)
            self._switch_to(promoted, "retired")

    def roll_back(self, number: int) -> None:
        """Goes back to a version, or with 0 to no playbook. The rules that the current one added count as lost."""
        self._switch_to(self.get(number) if number else None, "withdrawn")

    def withdraw_support(self, erased: Collection[str]) -> None:
        for each in self.versions:
            each.rules = without_runs(each.rules, erased)
        for each in self.versions:
            # An edit quotes its rule, so it must go when the rule does.
            own, of_parent = self._rule_ids(each.version), self._rule_ids(each.parent)
            each.edits = [edit for edit in each.edits if edit.rule_id in (of_parent if edit.kind == "remove" else own)]
        self._stop_if_pointless()

    def _stop_if_pointless(self) -> None:
        """Stops the trial if edits or erasure have left its version with the same rules as the current one."""
        sides = (self.on_trial, self.current)
        new, current = ([(rule.text, rule.project) for rule in each.rules] if each else [] for each in sides)
        if new == current:
            self.stop()

    def _switch_to(self, version: Version | None, state_of_last: State) -> None:
        self.stop()
        if last := self.current:
            last.state = state_of_last
        if version:
            version.state = "current"

    def _rule_ids(self, number: int) -> set[str]:
        return {rule.id for rule in self.get(number).rules} if number else set()


def _number(version: Version | None) -> int:
    return version.version if version else 0


def _now() -> str:
    return format_time(time.time_ns())
