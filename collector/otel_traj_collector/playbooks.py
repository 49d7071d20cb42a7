"""What a caller can do with playbooks: learn, edit, promote, stop and roll back, and get a run's text."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from otel_traj import jsontext
from otel_traj.background.trials import StoredPlaybook
from otel_traj.client.offers import Offer
from otel_traj.dialects import names
from otel_traj.errors import NotFoundError, UnavailableError
from otel_traj.judge import wording
from otel_traj.judge.limits import CapReachedError, LimitedJudge
from otel_traj.learning import (
    MAX_PLAYBOOK_TOKENS,
    Edit,
    Revision,
    Rule,
    count_tokens,
    episode,
    playbook_text,
    propose,
    revise,
    reworded,
    with_wording,
    written_rule,
)
from otel_traj.learning.trials import DEFAULT_SHARE
from otel_traj.learning.versions import History, Version
from otel_traj.llm.chat import LlmError
from otel_traj.redaction import Redactor
from otel_traj.store import playbooks
from otel_traj.store.db.database import Database
from otel_traj.store.failures import Sample, read_sample
from otel_traj.store.records.columns import label
from otel_traj.store.records.filters import Filters
from otel_traj_collector import display
from otel_traj_collector.failures import state_tools_with
from otel_traj_collector.http.inputs import Input, Label
from otel_traj_collector.http.replies import Refusal, invalid

_RUNS_READ = 2000
_MOST_TOKENS = 5000

Share = Annotated[float, Meta(ge=0.05, le=0.95, description="The share of runs that get the new version.")]
Number = Annotated[int, Meta(ge=0, lt=2**31, description="0 is no playbook.")]
Project = Annotated[str, Meta(min_length=1, max_length=4096, description="A coding agent's working folder.")]
Repository = Annotated[
    str, Meta(min_length=1, max_length=4096, description="The project's Git root. Rules from above it are left out.")
]
_RuleIds = Annotated[list[Label], Meta(max_length=100)]


class ProjectQuery(Input):
    """Whose rules the texts hold, beside those of no project."""

    project: Project | None = None


class TextQuery(Input):
    """Whose text to give. With a conversation's id, or else any id that is new for each run, it may join a trial."""

    agent_id: Label
    conversation_id: Label | None = None
    run_id: Label | None = None
    version: Number | None = None
    project: Project | None = None
    repository: Repository | None = None


class Learning(Input):
    """How to learn the next version."""

    share: Share = DEFAULT_SHARE
    max_tokens: Annotated[int, Meta(ge=100, le=_MOST_TOKENS)] = MAX_PLAYBOOK_TOKENS
    state_tools: Annotated[str, Meta(max_length=4000, description="As for failure modes.")] = ""
    replace: Annotated[bool, Meta(description="Stop a trial that is under way, and build on its version.")] = False
    dry_run: bool = False


class Editing(Input):
    """Changes to the version on trial, or else the current one. `project` is that of the rules in `add`."""

    add: Annotated[list[str], Meta(max_length=100)] = field(default_factory=list)
    reword: Annotated[dict[Label, str], Meta(max_length=100)] = field(default_factory=dict)
    remove: _RuleIds = field(default_factory=list)
    pin: _RuleIds = field(default_factory=list)
    unpin: _RuleIds = field(default_factory=list)
    project: Project | None = None
    share: Share = DEFAULT_SHARE
    promote: Annotated[
        bool | None,
        Meta(description="Whether every run gets the changes at once, untested. By default, removals only."),
    ] = None

    def __post_init__(self) -> None:
        if not (self.add or self.reword or self.remove or self.pin or self.unpin):
            raise invalid("add", "give at least one of add, reword, remove, pin and unpin")


class VersionChoice(Input):
    """Which version is to be the current one."""

    version: Number | None = None


class ShownVersion(Version, kw_only=True):
    """A version with its text for a system prompt."""

    text: str
    tokens: int


class Playbook(Struct):
    """An agent's versions, oldest first. `current` is 0 if runs get none outside a trial."""

    agent_id: str
    current: int
    on_trial: int | None
    versions: list[ShownVersion]


class ListedPlaybook(Struct):
    """`versions` is how many the agent has."""

    agent_id: str
    current: int
    on_trial: int | None
    versions: int


class Given(Struct):
    """The text for one run. Put `attributes` on any of its spans, also where the text is empty."""

    text: str
    version: int
    attributes: dict[str, str | int]
    offer: Offer


class Revised(Struct, kw_only=True):
    """What came of learning or editing. `runs` is how many were read, and `version` the new or latest one."""

    result: Literal["created", "unchanged", "waiting", "dry_run"]
    notice: str
    runs: int | None = None
    edits: list[Edit] = field(default_factory=list)
    version: ShownVersion | None = None


@dataclass(frozen=True)
class Playbooks:
    """The playbooks of one organisation. Every method blocks."""

    organization_id: str
    database: Database
    redactor: Redactor
    judge: LimitedJudge | None

    def listed(self) -> list[ListedPlaybook]:
        return [ListedPlaybook(*row) for row in playbooks.listed(self.database, self.organization_id)]

    def get(self, agent_id: str, project: str | None = None) -> Playbook:
        history, project = self._stored(agent_id).look(only_if_small=True), self._project(project)
        current, on_trial = (each.version if each else None for each in (history.current, history.on_trial))
        return Playbook(agent_id, current or 0, on_trial, [_shown(each, project) for each in history.versions])

    def give(self, asked: TextQuery) -> Given:
        project, repository = self._project(asked.project), self._project(asked.repository)
        offer = self._stored(asked.agent_id).offer(project, asked.version, repository)
        given, attributes = offer.assign(asked.conversation_id, asked.run_id)
        return Given(given.text, given.version, attributes | {names.PLAYBOOK_AGENT_ID: asked.agent_id}, offer)

    def learn(self, agent_id: str, asked: Learning) -> Revised:
        state_tools = state_tools_with(asked.state_tools)
        stored = self._stored(agent_id)
        if waiting := _waiting(stored.look(), asked):
            return waiting
        keys = playbooks.newest_keys(self.database, Filters(self.organization_id, agent_id=agent_id), _RUNS_READ)
        episodes = [episode(run.record) for run in read_sample(self.database, Sample(keys, frozenset(), 0, False))]
        if not episodes:
            raise NotFoundError("This agent has no stored run to learn from. `otel-traj stats --by agent` lists them.")
        found = [self._redacted(rule) for rule in propose(episodes, state_tools=state_tools)]
        found, caveat = self._worded(found)
        with stored.changing() as history:
            if waiting := _waiting(history, asked):
                return waiting
            last = history.latest
            revision = revise(
                last.rules if last else [],
                found,
                removed=history.removed_ids,
                lost=history.lost_rules,
                max_tokens=asked.max_tokens,
            )
            if not revision.edits:
                if last and not asked.dry_run:
                    last.rules = revision.rules
                notice = f"Found no {'new ' * bool(last)}rule that enough runs support, so there is no new version."
                latest = _shown(last) if last else None
                return Revised(result="unchanged", notice=notice, runs=len(episodes), version=latest)
            added = (deepcopy(history) if asked.dry_run else history).add(last, revision, "learn", asked.share)
        if asked.dry_run:
            notice = f"This would be version {added.version}. Nothing was stored."
            return Revised(
                result="dry_run", notice=notice, runs=len(episodes), edits=added.edits, version=_shown(added)
            )
        created = _created(added, len(episodes))
        return structs.replace(created, notice=created.notice + caveat)

    def edit(self, agent_id: str, asked: Editing) -> Revised:
        with self._changing(agent_id) as history:
            last, current = history.latest, history.current
            revision = self._edited(last.rules if last else [], asked)
            if not revision.edits:
                if last:
                    last.rules = revision.rules
                notice = "The text is the same, so there is no new version."
                latest = _shown(last) if last else None
                return Revised(result="unchanged", notice=notice, version=latest)
            at_once = asked.promote or (asked.promote is None and last is current and _only_removes(revision))
            in_use = [rule.id for rule in current.rules if rule.id in asked.remove] if current else []
            if current and in_use and asked.promote is None and not at_once:
                # Removals take effect at once, so the current version, which is the trial's control, loses them too.
                control = history.add(
                    current, self._edited(current.rules, Editing(remove=in_use)), "person", asked.share
                )
                history.promote(control.version)
            added = history.add(last, revision, "person", asked.share)
            if at_once:
                history.promote(added.version)
        return _created(added)

    def promote(self, agent_id: str, version: int | None = None) -> Playbook:
        """Gives a version to every run: by default the one on trial."""
        with self._changing(agent_id) as history:
            history.promote(_on_trial(history).version if version is None else version)
        return self.get(agent_id)

    def stop(self, agent_id: str) -> Playbook:
        with self._changing(agent_id) as history:
            _on_trial(history)
            history.stop()
        return self.get(agent_id)

    def roll_back(self, agent_id: str, version: int | None = None) -> Playbook:
        """Goes back to a version: by default the one that the current one replaced."""
        with self._changing(agent_id) as history:
            if version is None:
                if history.current is None:
                    raise Refusal(409, "This agent has no current version to roll back. To end a trial, stop it.")
                version = history.current.replaced
            history.roll_back(version)
        return self.get(agent_id)

    def _stored(self, agent_id: str) -> StoredPlaybook:
        return StoredPlaybook(self.database, self.organization_id, label(self.redactor.field("agent_id", agent_id)))

    @contextmanager
    def _changing(self, agent_id: str) -> Iterator[History]:
        """Updates the trial's figures first, since a trial that ends keeps them."""
        stored = self._stored(agent_id)
        stored.look()
        with stored.changing() as history:
            yield history

    def _edited(self, last: list[Rule], asked: Editing) -> Revision:
        rules, edits = {rule.id: rule for rule in last}, list[Edit]()
        if unknown := [each for each in (*asked.reword, *asked.remove, *asked.pin, *asked.unpin) if each not in rules]:
            raise NotFoundError(f"The latest version has no rule {unknown[0]!r}. `otel-traj playbook` lists them.")

        def note(kind: Literal["add", "reword", "remove"], rule: Rule) -> None:
            edits.append(Edit(kind=kind, rule_id=rule.id, text=rule.text, reason="By hand."))

        for rule_id in (*asked.pin, *asked.unpin):
            rules[rule_id] = structs.replace(rules[rule_id], pinned=rule_id in asked.pin)
        for rule_id, text in asked.reword.items():
            if (rule := reworded(rules[rule_id], self._text(text))).text != rules[rule_id].text:
                rules[rule_id] = rule
                note("reword", rule)
        for rule_id in dict.fromkeys(asked.remove):
            note("remove", rules.pop(rule_id))
        for text in asked.add:
            rule = written_rule(self._text(text), self._project(asked.project))
            if not any((each.text, each.project) == (rule.text, rule.project) for each in rules.values()):
                is_back = rule.id in rules
                rules[rule.id] = rule
                note("reword" if is_back else "add", rule)
        edited = list(rules.values())
        if count_tokens(playbook_text(edited, self._project(asked.project))) > _MOST_TOKENS:
            raise invalid("add", f"the playbook would have over {_MOST_TOKENS:,} tokens; remove a rule first")
        return Revision(edited, edits)

    def _worded(self, rules: list[Rule]) -> tuple[list[Rule], str]:
        """The rules as the judge words them. If it fails, they stay as they are, with a sentence that says why."""
        if not (self.judge and rules):
            return rules, ""
        try:
            answer = self.judge.ask(wording.about_rules([rule.text for rule in rules]))
            return with_wording(rules, wording.wordings_in(answer)), ""
        except (LlmError, CapReachedError, UnavailableError) as error:
            return rules, f" The judge did not word its rules: {error}"

    def _redacted(self, rule: Rule) -> Rule:
        texts = {name: text for name in ("text", "evidence", "project", "topic") if (text := getattr(rule, name))}
        return structs.replace(rule, **{name: self._text(text) for name, text in texts.items()})

    def _project(self, project: str | None) -> str | None:
        return project and self._text(project)

    def _text(self, text: str) -> str:
        return self.redactor.text(jsontext.plain_text(text))


def _shown(version: Version, project: str | None = None) -> ShownVersion:
    """The version with its text. If all its rules are one project's, the text is for that project by default."""
    projects = {rule.project for rule in version.rules}
    text = playbook_text(version.rules, projects.pop() if project is None and len(projects) == 1 else project)
    return ShownVersion(**structs.asdict(version), text=text, tokens=count_tokens(text))


def _on_trial(history: History) -> Version:
    if history.on_trial is None:
        raise Refusal(409, "No version of this agent's playbook is on trial. `otel-traj playbook` shows their states.")
    return history.on_trial


def _waiting(history: History, asked: Learning) -> Revised | None:
    """The answer that tells learning to wait, if a new version would throw away what a running trial has seen."""
    tried = history.on_trial
    if tried is None or asked.replace or asked.dry_run or not (runs := tried.trial.new.runs + tried.trial.control.runs):
        return None
    notice = (
        f"Version {tried.version} is on trial, with {display.counted(runs, 'run')} and about "
        f"{tried.trial.runs_needed:,} to go. Learn again after its verdict, or replace it."
    )
    return Revised(result="waiting", notice=notice, version=_shown(tried))


def _only_removes(revision: Revision) -> bool:
    return all(edit.kind == "remove" for edit in revision.edits)


def _created(added: Version, runs: int | None = None) -> Revised:
    against = f"version {added.trial.against}" if added.trial.against else "no playbook"
    fate = {
        "on_trial": f"is on trial against {against}, with {added.trial.share:.0%} of the runs",
        "current": "goes to every run, untested",
    }.get(added.state, f"is the same as {against}, so it needs no trial")
    notice = f"Version {added.version} {fate}."
    return Revised(result="created", notice=notice, runs=runs, edits=added.edits, version=_shown(added))
