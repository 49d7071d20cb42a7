"""From an agent's runs to the rules that they bear out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from otel_traj.learning.corrections import corrections
from otel_traj.learning.effects import StateTools
from otel_traj.learning.episodes import Episode
from otel_traj.learning.findings import Finding, Project, Subject
from otel_traj.learning.fixes import fixes
from otel_traj.learning.playbook import MAX_RULE_CHARS, MIN_SUPPORT, Rule, has_support, joined, rule_id
from otel_traj.learning.practices import practices
from otel_traj.learning.vocabulary import PLAIN_STEMS, name_words, stems, words_of

_MAX_RUNS = 100
_NAMED = re.compile(r"`[^`]+`")
_SYMBOLS = re.compile(r"""\d+|[^\w\s.,:;'"()-]|\w[.:]\w""")
_WARNING = re.compile(r"(?i)\b(?:not|don't|never|no|avoid|without|only|unless|instead of|rather than|leave out|omit)\b")


def propose(episodes: Iterable[Episode], state_tools: StateTools | None = None) -> list[Rule]:
    """The rules that one agent's runs support. The strongest of each source comes first, then the next of each."""
    usable = sorted((r for r in episodes if r.is_usable), key=lambda r: (r.digest.time, r.digest.id), reverse=True)
    rules: list[Rule] = []
    for folder, runs in _projects(usable):
        project, has_users = Project(runs), 2 * sum(run.user is not None for run in runs) >= len(runs)
        sources = corrections(project), fixes(project), practices(project, state_tools or StateTools())
        for finding in filter(None, chain(*zip_longest(*sources))):
            rule = _rule(finding, folder, has_users)
            is_new = not any(old.ids & rule.ids or (rule.topic and old.topic == rule.topic) for old in rules)
            is_said = any(old.text == rule.text and _contains(old.project, folder) for old in rules)
            # A folder that holds several projects must not take on the ways of one of them.
            is_own = any(run.project == folder for run in finding.runs)
            if is_new and is_own and not is_said and has_support(rule.users) and len(rule.text) <= MAX_RULE_CHARS:
                rules.append(rule)
    return rules


def _projects(runs: Sequence[Episode]) -> Iterator[tuple[str | None, list[Episode]]]:
    """Each working folder with the runs in it and below it, outer folders first."""
    folders = sorted({run.project for run in runs}, key=lambda folder: folder or "")
    for folder in folders:
        inner = {each for each in folders if _contains(folder, each)}
        if len(its := [run for run in runs if run.project in inner]) >= MIN_SUPPORT:
            yield folder, its


def _contains(root: str | None, folder: str | None) -> bool:
    return root == folder or bool(root and folder and folder.startswith(f"{root}/"))


def _rule(finding: Finding, folder: str | None, has_users: bool) -> Rule:
    def named(subject: Subject) -> str:
        return rule_id(folder, *subject)

    runs = _spread(finding.runs)[:_MAX_RUNS]
    # Among runs with users, all those without may be one person's.
    numbers: dict[str | None, int] = {} if has_users else {None: 0}
    return Rule(
        id=named(finding.subject),
        text=finding.text,
        source=finding.source,
        evidence=finding.evidence,
        runs=[run.digest.id for run in runs],
        users=[numbers.setdefault(run.user, len(numbers) + 1) for run in runs],
        support=len(finding.runs),
        project=folder,
        merged=sorted({named(subject) for subject in finding.merged if subject != finding.subject}),
        topic=named(("topic", *finding.topic)) if finding.topic else None,
    )


def _spread(runs: Sequence[Episode]) -> list[Episode]:
    """One run of each user in turn, so that erasing a busy user leaves the others' support in sight."""
    by_user: dict[str | None, list[Episode]] = defaultdict(list)
    for run in runs:
        by_user[run.user].append(run)
    return list(filter(None, chain(*zip_longest(*by_user.values()))))


def with_wording(rules: Sequence[Rule], wordings: Iterable[tuple[Sequence[int], str]]) -> list[Rule]:
    """`rules` in a model's words, each text given after the indexes of the rules that it stands for.

    A rule stays as it is if the model left it out, or if its text is not faithful.
    """
    worded: list[Rule | None] = list(rules)
    free = set(range(len(rules)))
    for given, written in wordings:
        indexes, text = sorted(set(given)), " ".join(written.split())
        if indexes and free.issuperset(indexes) and _is_faithful(text, parts := [rules[at] for at in indexes]):
            free.difference_update(indexes)
            for at in indexes:
                worded[at] = joined(parts, text) if at == indexes[0] else None
    return [rule for rule in worded if rule]


def _is_faithful(text: str, parts: Sequence[Rule]) -> bool:
    """Whether a model's text names what the rules name, adds only everyday words, and keeps a warning a warning."""
    plain = " ".join(rule.text for rule in parts)
    allowed = PLAIN_STEMS | stems(words_of(plain)) | stems(name_words(plain.replace("__", " ")))
    return (
        0 < len(text) <= min(MAX_RULE_CHARS, 2 * len(plain))
        and len({rule.project for rule in parts}) == 1
        and set(_NAMED.findall(text)) == set(_NAMED.findall(plain))
        and stems(words_of(text)) <= allowed
        and set(_SYMBOLS.findall(text)) <= set(_SYMBOLS.findall(plain))
        and all(_gist(rule.text) & stems(words_of(text)) or not _gist(rule.text) for rule in parts)
        and _warns(text) == _warns(plain)
    )


def _warns(text: str) -> bool:
    """Whether the text warns against something. The errors that it quotes are not read."""
    return _WARNING.search(re.sub(r'"[^"]*"', "", text)) is not None


def _gist(text: str) -> set[str]:
    return stems(words_of(text)) - PLAIN_STEMS
