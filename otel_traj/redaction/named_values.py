"""Values that only their name gives away, as in `DB_PASSWORD=…`. Code and documentation use the same names."""

import re

_NAME = (
    r"(?i:pass(?:word|wd|phrase)|(?:api|secret|private|secret[_-]?access)[_-]?key"
    r"|(?:client|api|app|jwt|webhook)[_-]?secret|(?:access|refresh|auth|api|session|bot|private)[_-]?token)"
)
_QUOTE = r"\\{0,16}[\"']"

HINT = rf"{_NAME}[\s\"'\\nrt]*[:=]"
QUOTED = (
    rf"{_NAME}(?:{_QUOTE})? {{0,8}}(?:=>?|:=?) {{0,8}}\\{{0,16}}(?P<quote>[\"'])"
    r"(?P<secret>(?:[^\s\"'\\]|\\{1,16}/){6,2048}+)\\{0,16}(?P=quote)"
)
BARE = (
    rf"(?P<name>{_NAME})(?P<sign>=| = |: {{1,8}})"
    r"(?P<secret>(?:[^\s\"'`\\,;&()\[\]{}<>]|\\{1,16}/){6,}+)(?P<call>[(\[{<])?"
)

_ENDS_IN_NAME = re.compile(rf"{_NAME}\Z", re.ASCII)
_PLACEHOLDER = re.compile(
    r"""
    \$\{.* | \$\(.* | \$[A-Z_]+ | \$[a-z_]+ | \{.*\} | <.*> | \[.*\] | %.*[%s] | .*\.\.\..* | .*….* | .*\*\*\*.*
    | [A-Z]+(?:_[A-Z0-9]+)+ | [^A-Za-z0-9]+ | (?:~|\.{1,2})/.* | (?:/[a-z_.-]+){2,} | https?://.*
    | (?i: .*x{5}.* | (?:[a-z]+[_-])*(?:your|my|example|dummy|fake|test|some|insert|enter)(?:[_-][a-z]+)+
      | (?:[a-z]+[_.-])*(?:(?:old|new|my|your|user)?pass(?:word|wd|phrase)?|pwd?|(?:api)?key|secret|token|here):?
      | (?:env|os\.environ|op|vault|secret)[:/].*
      | string|required|optional|hidden|masked|redacted|undefined|unknown|missing|invalid|changeme|placeholder
      | not[_-][a-z]+|unused|ignored|example|ollama|lm-studio|anything|boolean|number|integer
      | enabled|disabled|incorrect|expired|revoked|changed|updated|present|absent|configured|provided|allowed|denied )
    """,
    re.VERBOSE,
)
_WORD = r"(?:[A-Z]?[a-z]{1,14}+(?:[A-Z][a-z]{2,14}+)*+|[A-Z]{1,14}+)\d{0,2}+|\d{1,3}+"
_WORDS = re.compile(rf"[_*$@:!-]{{0,2}}(?:{_WORD})(?:[_./:-]{{1,3}}(?:{_WORD}))*+[.:!?]?")
_LONGEST_PLACEHOLDER = 200


def names_a_secret(key: str) -> bool:
    return _ENDS_IN_NAME.search(key[-24:]) is not None


def is_placeholder(value: str) -> bool:
    return len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value) is not None


def is_made_of_words(value: str) -> bool:
    """As names in code are, and random keys are not."""
    return _WORDS.fullmatch(value) is not None


def may_be_secret(value: str) -> bool:
    """A value with spaces is far more often a description or a message."""
    return len(value) >= 6 and len(value.split(maxsplit=1)) == 1 and not is_placeholder(value)


def accepts_quoted(match: re.Match[str]) -> bool:
    # In `"password=" + value + "&"`, the quote ends a string.
    return match["secret"][0] not in "+,;)]}." and may_be_secret(match["secret"])


def accepts_bare(match: re.Match[str]) -> bool:
    """Without quotes it may be a variable, a type or prose."""
    value = match["secret"]
    if match["call"] or value[0] == "=" or is_placeholder(value):
        return False
    if match["name"].isupper() and match["sign"] == "=":
        return not (is_made_of_words(value) and ("." in value or "_" in value))
    return (
        value.isascii()
        and any(map(str.isdigit, value))
        and "=" not in value.rstrip("=")
        and not is_made_of_words(value)
    )
