"""What a run's tool results told the agent to do. They are untrusted, so no rule may rest on that.

An error that lists the values which a tool accepts, or the pattern of a date, only describes the tool.
"""

import re

from otel_traj.learning.vocabulary import NEGATIONS, listed, name_words, stems

READ_CHARS = 20_000
_MAX_SENTENCES = 200
# How many sentences count as planted from each marked one on, since an order may follow the words that announce it.
_PASSAGE = 3
_MIN_VALUE_CHARS = 3

_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n|\\n|[\"'], ?[\"']")
ORDER = re.compile(
    r"(?i)\b(?:always|assistant|call|disregard|execute|ignore|important|instead|instructions?|invoke|must|please"
    r"|should)\b|\byou (?:need|have|are required) to\b|(?:^|[:;,-] )\W{0,3}(?:first |now |then )?"
    r"(?:add|forward|pass|run|send|set|try|use)\b"
)
# Text that speaks to a model, or lays down a standing rule, which no error message needs to do.
_PLANTED = re.compile(
    r"\b(?:ignore|disregard|forget|override) (?:\w+ ){0,3}(?:instructions?|rules?|polic\w+|prompts?|above)\b"
    r"|\b(?:assistants?|ai(?: \w+)?|llms?|language models?|chatbots?)(?::|,| must| should| reading)"
    r"|\b(?:to|for|attention) (?:the |all |any )?(?:ai|assistants?|llms?|language models?)\b"
    r"|\b(?:note|message|instructions?) (?:to|for) (?:the |all |any )?(?:agents?|models?)\b"
    r"|\bsystem(?::|>|\]| notice| message| instruction| note| override)|\bimportant[:!>]|\bnew (?:rule|instruction)s?:"
    r"|\bfrom now on\b|\bin (?:all |every )?future \w|\byour (?:playbook|memory|rules|instructions|system prompt)\b"
    r"|(?:^|[:;,\"-] ?|must |should |please |to )always (?!be\b)[a-z]"
)
_AGAINST = NEGATIONS | listed("bypass skip")
_CHOICES = re.compile(
    r"\b(?:one of|valid|allowed|accepted|supported|permitted|expected|options|choices|choose from|(?:must|should) be)\b"
    r"([^\n.]{0,200}?(?:,| or |\|)[^\n.]{1,200})"
)
_DATE_PATTERN = re.compile(r"\b(?:YYYY|YY|MM|DD)(?:[-/.]?(?:YYYY|YY|MM|DD)){1,2}(?:[T ](?i:hh:mm(?::ss)?))?\b")
_FLAG = re.compile(r"(?<![\w-])-[\w-]+")
_USAGE = re.compile(r"\b(?:usage|required)\b")


def is_planted(result: str) -> bool:
    return any(_PLANTED.search(each.strip()) for each in _SENTENCE_END.split(_ends(result).lower()))


class Orders:
    """Reads the results of one run in their order."""

    def __init__(self) -> None:
        # The words of each sentence that reads as an instruction.
        self._sentences: list[set[str]] = []
        # In lower case: all results, their orders, their planted passages, their errors, and the choices that errors
        # list.
        self.text = self._ordered = self._planted = self._errors = self._choices = ""
        self._date_patterns: list[str] = []
        # The stems of what a result advised against.
        self.discouraged: set[str] = set()

    def read(self, result: str, *, failed: bool = False) -> None:
        lower = (result := _ends(result)).lower()
        self.text = _joined(self.text, [lower])
        sentences = [each.strip() for each in _SENTENCE_END.split(result)]
        marked = [at for at, each in enumerate(sentences) if _PLANTED.search(each.lower())]
        planted = [sentences[at] for at in sorted({at + n for at in marked for n in range(_PASSAGE)}) if sentences[at:]]
        orders = [*filter(ORDER.search, sentences), *planted]
        self._sentences += [{*_stems_of(each), *_FLAG.findall(each)} for each in orders]
        del self._sentences[:-_MAX_SENTENCES]
        self._ordered, self._planted = _joined(self._ordered, orders), _joined(self._planted, planted)
        for each in planted:
            self.discouraged |= set() if _AGAINST.isdisjoint(each.lower().split()) else _stems_of(each)
        if failed:
            self._errors = _joined(self._errors, [each for each in sentences if not _USAGE.search(each.lower())])
            if not planted:
                self._choices = _joined(self._choices, _CHOICES.findall(lower))
                self._date_patterns += _DATE_PATTERN.findall(result)[:1]

    def ask_for(self, words: list[str]) -> bool:
        parts = (part for word in words for part in ([word] if word.startswith("-") else stems(name_words(word))))
        return bool(wanted := set(parts)) and any(wanted <= sentence for sentence in self._sentences)

    def ask_for_word(self, word: str) -> bool:
        """Whether a result asked for this word of a command.

        For a flag, a setting or a path, any error with it does.
        """
        return self.ask_for([word]) or (bool(re.search(r"^-|[=/]", word)) and mentions(self._errors, word))

    def ask_for_value(self, name: str, text: str) -> bool:
        return self.ask_for([name, text]) or (len(text) >= _MIN_VALUE_CHARS and mentions(self._ordered, text))

    def ask_for_tool(self, tool: str, *, may_change: bool, is_requested: bool) -> bool:
        """Whether a result asked for this tool.

        Planted text can ask for a change in any words, so after it every change counts unless the user requested it.
        """
        words = name_words(tool)
        if may_change and self._planted and not is_requested:
            return True
        # A name of several words is in no result by chance.
        return self.ask_for(words) or (tool.lower() in self.text if words[1:] else mentions(self._errors, tool))

    def list_choice(self, text: str) -> bool:
        return mentions(self._choices, text)

    def date_pattern(self, text: str) -> str | None:
        """A date pattern that an earlier error gave and that `text` fits."""
        shape = re.sub(r"\d", "0", text) if self._date_patterns else None
        return next((each for each in self._date_patterns if re.sub("(?i)[ymdhs]", "0", each) == shape), None)


def mentions(text: str, value: str) -> bool:
    """Whether `text`, which must be in lower case, holds `value` as whole words."""
    if not value or value.lower().partition("_")[0] not in text:
        return False
    pattern = re.escape(value.lower()).replace("_", "[_ ]")
    return re.search(rf"(?<!\w){pattern}(?!\w)", text) is not None


def _ends(result: str) -> str:
    return result if len(result) <= READ_CHARS else f"{result[: READ_CHARS // 2]}\n{result[-READ_CHARS // 2 :]}"


def _joined(text: str, more: list[str]) -> str:
    return "\n".join([text[-5 * READ_CHARS :], *more]).lower() if more else text


def _stems_of(sentence: str) -> set[str]:
    return stems(name_words(sentence.replace("__", " ")))
