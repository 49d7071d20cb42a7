"""Rules from what several people asked for, in the words of one of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from otel_traj.learning.episodes import Episode
from otel_traj.learning.findings import GAP, Finding, Project, Subject, recurs, sentence
from otel_traj.learning.playbook import MIN_SUPPORT
from otel_traj.learning.remarks import Remark
from otel_traj.learning.vocabulary import FUNCTION_WORDS, NEGATIONS, PLAIN_STEMS, listed, stem, stems, words_of

_ALIKE = 0.5
# The share of people in whose runs a word must stand, to be an everyday one. A first name is shared by fewer.
_EVERYDAY = 0.1
_MAX_WORDINGS = 20
_MAX_TOPICS = 500
# Words that do not say what a remark is about.
_EMPTY = stems(
    FUNCTION_WORDS - {"under", "over", "before", "after"}
    | NEGATIONS
    | listed(
        """accurate add agent answer awful bad better correct expected fail fix give good great help helpful include
        incorrect keep know like make meh need nope okay poor put quite reply response result right sure terrible thing
        think try unhelpful use used useful useless using want work worry worse write wrong"""
    )
)
_CONTRAST = re.compile(r"(?i)\b(?:instead of|rather than|fewer|less|leave out|drop|remove|cut|skip|lose)\b")
_TOKEN = re.compile(r"""([("'`“]*)(.*?)([)"'`”,.:!?]*)""")
_PLAIN_WORD = re.compile(
    r"[^\W\d_]{1,24}(?:[-'][^\W\d_]{1,20}){0,3}|\d{1,3}|--?[a-z-]{1,20}|[a-z]+(?:_[a-z]+){1,4}|[a-z]+3"
)
_OWN = re.compile(
    r"(?i)\b(?:my|mine|(?:call|address|email|phone|text|contact|reach) me|i am|i'm"
    r"|passw\w+|secret|pin|code word|token)\b|[$€£]|\d ?(?:dollars?|euros?|pounds?|usd|eur|gbp)\b"
    r"|\d (?:\w+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|drive|boulevard)\b"
)


@dataclass
class _Topic:
    """Remarks that ask for the same thing."""

    terms: frozenset[str]
    remarks: list[tuple[Remark, Episode]] = field(default_factory=list)

    @property
    def instructions(self) -> int:
        """How many remarks are instructions. A complaint takes no side: "no dialogue" may ask for some or for none."""
        return sum(remark.is_instruction for remark, _ in self.remarks)

    @property
    def is_borne_out(self) -> bool:
        """Whether enough people said it. Asides may stand in for one of them, but no more."""
        speakers = {run.user or run.origin for remark, run in self.remarks if not remark.is_aside}
        return recurs(self.runs) and len(speakers) >= MIN_SUPPORT - 1

    @property
    def runs(self) -> list[Episode]:
        return list(dict.fromkeys(run for _, run in self.remarks))


def corrections(project: Project) -> list[Finding]:
    """Findings from people's remarks: instructions before complaints, and those with the most runs first."""
    known: dict[str, set[str]] = defaultdict(set)
    for run in project.runs:
        said = (
            word
            for remark in run.remarks
            for word in re.findall(r"\b[a-z]+\b", remark.text[:1].lower() + remark.text[1:])
        )
        for word in {*run.words, *stems(said)}:
            known[word].add(run.origin)
    enough = max(MIN_SUPPORT, _EVERYDAY * len({run.origin for run in project.runs}))
    common = PLAIN_STEMS | _EMPTY | {word for word, origins in known.items() if len(origins) >= enough}
    topics = sorted(_topics(project.runs), key=lambda topic: (not topic.instructions, -len(topic.runs)))
    found = []
    for topic in topics:
        # A topic gives no rule if others ask for the opposite, unless it has three times their support.
        opposed = sum(other.instructions for other in topics if _oppose(topic.terms, other.terms))
        if topic.is_borne_out and len(topic.runs) >= 3 * opposed and (finding := _finding(topic, common)):
            found.append(finding)
    return found


def _terms(text: str) -> frozenset[str]:
    """The stems that say what a remark is about, with "-" before those that it is against."""
    terms = set()
    for clause in re.split(r"[,:]", _CONTRAST.sub("not", text)):
        sign = ""
        for word in words_of(" ".join(word for _, word, _ in _tokens(clause) if _PLAIN_WORD.fullmatch(word))):
            sign = "-" if word in NEGATIONS else sign
            if stem(word) not in _EMPTY:
                terms.add(sign + stem(word))
    return frozenset(terms)


def _oppose(one: frozenset[str], other: frozenset[str]) -> bool:
    flipped = {term[1:] if term[0] == "-" else f"-{term}" for term in one}
    return _likeness(frozenset(flipped), other) > _ALIKE or {one, other} == {frozenset({"short"}), frozenset({"long"})}


def _likeness(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other)


def _topics(runs: Sequence[Episode]) -> Iterator[_Topic]:
    """Groups remarks by the terms that recur in them. The commonest wordings begin topics, and near ones join those."""
    asked = Counter(word for run in runs for word in stems(words_of(run.digest.task or "")))
    # A word that most tasks hold, such as "story" for an agent that writes stories, does not tell remarks apart.
    usual = {word for word, count in asked.items() if 2 * count > len(runs)}
    said = [
        (remark, run, _terms(remark.text) - usual or _terms(remark.text))
        for run in runs
        for remark in run.remarks
        if not _OWN.search(remark.text)
    ]
    origins: dict[str, set[str]] = defaultdict(set)
    for _, run, terms in said:
        for term in terms:
            origins[term].add(run.origin)
    wordings: dict[frozenset[str], list[tuple[Remark, Episode]]] = defaultdict(list)
    for remark, run, terms in said:
        shared = frozenset(term for term in terms if len(origins[term]) >= MIN_SUPPORT)
        # One shared word does not make "the parcel was late" and "the parcel was torn" the same.
        if shared and 2 * len(shared) + remark.is_instruction > len(terms):
            wordings[shared].append((remark, run))
    topics: list[_Topic] = []
    for terms in sorted(wordings, key=lambda terms: (-len(wordings[terms]), len(terms), sorted(terms)))[:_MAX_TOPICS]:
        topic = max(topics, key=lambda topic: _likeness(topic.terms, terms), default=None)
        # "End with a question" and "end with a moral" share half of their terms, but neither holds the other's.
        if not (topic and _likeness(topic.terms, terms) >= _ALIKE and (terms <= topic.terms or terms >= topic.terms)):
            topics.append(topic := _Topic(terms))
        topic.remarks += wordings[terms]
    yield from topics


def _finding(topic: _Topic, common: frozenset[str]) -> Finding | None:
    saying: dict[str, list[Episode]] = defaultdict(list)
    for remark, run in topic.remarks:
        for _, word, _ in _tokens(remark.text):
            saying[word.lower()].append(run)
    shared = {word for word, runs in saying.items() if recurs(runs)}
    wordings = Counter(
        Remark(text, remark.is_instruction)
        for remark, _ in topic.remarks
        if not remark.is_aside
        and (text := _general(remark.text, shared, common))
        and _likeness(_terms(text) & topic.terms, topic.terms) >= _ALIKE
    )
    wordings = Counter({each: n for each, n in wordings.items() if each.is_instruction or GAP not in each.text})
    if not wordings:
        return None
    best = min(
        wordings,
        key=lambda each: (not each.is_instruction, GAP in each.text, -wordings[each], len(each.text), each.text),
    )
    instruction = sentence(re.sub(r"\bme\b", "the user", best.text))
    text = instruction if best.is_instruction else f'Heed this feedback from users: "{best.text}".'
    subjects = [_subject(each.text) for each, _ in wordings.most_common(_MAX_WORDINGS)]
    unsigned = ("correction", *sorted(term.lstrip("-") for term in topic.terms))
    evidence = f"People asked for it in {len(topic.runs)} runs."
    return Finding(_subject(best.text), text, "correction", evidence, topic.runs, unsigned, subjects)


def _subject(text: str) -> Subject:
    return ("correction", *sorted(_terms(text)))


def _tokens(text: str) -> list[tuple[str, ...]]:
    """Each word as three parts: the punctuation before it, the word, and the punctuation after it."""
    return [found.groups() for token in text.split() if (found := _TOKEN.fullmatch(token))]


def _general(text: str, shared: set[str], common: frozenset[str]) -> str | None:
    """The remark without words that may be particular to one person, or None if it cannot do without them.

    The first clause may have one gap in their place. The text ends before any later clause that holds one.
    """
    kept: list[str] = []
    for clause in re.split(r"(?<=[,:]) ", text):
        words = []
        for at, (opening, word, closing) in enumerate(_tokens(clause)):
            is_everyday = (word.islower() or word == "I" or not (at or kept)) and stem(word.lower()) in common
            is_allowed = not word or (_PLAIN_WORD.fullmatch(word) and (is_everyday or word.lower() in shared))
            words.append(opening + word + closing if is_allowed else GAP)
        if GAP in words and kept:
            break
        kept += [word for at, word in enumerate(words) if word != GAP or words[at - 1 : at] != [GAP]]
    return " ".join(kept).rstrip(",:") if kept.count(GAP) <= 1 and kept[:1] != [GAP] else None
