"""The words that a rule may hold. Whatever is not listed here must recur in the runs of several people."""

import re
from collections.abc import Iterable
from functools import lru_cache

_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(r"(?!.*\d{4})[A-Za-z_][\w.-]{0,63}", re.ASCII)
_ENDING = re.compile(r"(?<=\w{3})(?:ation|ing|ed|er|es|ly|e|(?<!s)s)$")
_DOUBLED = re.compile(r"(?<=\w{2})(\w)\1$")


def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


NEGATIONS = listed("avoid can't cannot didn't doesn't don't isn't never no not shouldn't stop wasn't without won't")
FUNCTION_WORDS = listed(
    """a about after again all already also always am an and any are as at be because been before being both but by can
    could did do does each either else even ever every for from had has have here how i i'd i'm i've if in instead into
    is it it's its just may me might must my of off on once only or other our out over own please rather really should
    so some still such than that that's the their them then there there's these they this those to too under until up us
    very was way we were what when where whether which while who why will with would yet you you're your"""
)
# The everyday words of advice, none of which can name anything.
ADVICE_WORDS = listed(
    """above accept action add adjust agent allow amend another answer apply argument ask attempt available back begin
    below better brief call carefully cause change check choose clear command complete concise condition confirm contain
    continue correct current detail different directly done during early empty end enough ensure entry error essential
    exact execute expect fail failure far few field final finally find finish first fix follow form format get give go
    good identical immediately include input instruction invalid item keep last late least leave less like limit line
    list little long look make many match matter mention message miss more most much necessary need new next nothing
    number occur often omit once one order otherwise output parameter pass perform pick plain prefer prevent previous
    prior proceed provide put question read repeat reply request require resend resolve respond result retry return
    review right run same say see sentence sequence set short show simple skip soon specify start step supply sure take
    task tell text thing three time tool try turn twice two unchanged unless use user valid validate value verify want
    whenever within word work write wrong"""
)
# An argument or a field whose name ends in one of these words holds a personal value.
_PERSONAL = listed(
    """account address age amount assignee attendee auth author balance bcc birth buyer card cc city client company
    contact cost credentials customer dob email employee guest host id ids key login manager member name org owner pass
    passenger password path patient payee person phone pin price profile pwd recipient reviewer salary secret sender ssn
    street sum tenant to token total url user username who year zip"""
)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\u2019", "'"))


def name_words(name: str) -> list[str]:
    """The words in the name of a tool or an argument, without the name of its MCP server."""
    return [word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2])]


def is_name(text: str) -> bool:
    """Whether the text looks like the name of a tool or an argument. A model may put any text in that place."""
    return _NAME.fullmatch(text) is not None


def is_personal(name: str) -> bool:
    return not _PERSONAL.isdisjoint(name_words(name)[-1:])


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))


def stems(words: Iterable[str]) -> set[str]:
    return set(map(stem, words))


PLAIN_STEMS = frozenset(stems(FUNCTION_WORDS | NEGATIONS | ADVICE_WORDS))
