"""Values that only their name gives away, as in `DB_PASSWORD=…`. Code and documentation use the same names."""

import re

from otel_traj.redaction.marks import OPENING
from otel_traj.redaction.secret_names import LIKELY, SURE, is_likely, is_sure

_QUOTE = r"\\{0,16}[\"']"
_GAP = r" \t\r\n\"'\\nrt"
_EITHER = rf"(?:{SURE}|{LIKELY})"
_ASSIGNED = rf"(?:{_QUOTE}\]?)? {{0,8}}(?:=>?|:=?) {{0,8}}"
_LINE_END = r"(?= *+(?:[\r\n]|\\{1,16}[rn]|\Z)| +#)"
_KEY = r"(?P<secret>(?:[\w+=~@!#$%^*|-]|[.:](?=\w)|\\{0,16}/){12,}+)(?P<call>[(\[{<])?"

HINT = rf"{SURE}[{_GAP}\]]*[:=]"
QUOTED = (
    rf"{SURE}{_ASSIGNED}\\{{0,16}}(?P<quote>[\"'])"
    r"(?P<secret>(?:[^\s\"'\\]|\\{1,16}/){6,2048}+)\\{0,16}(?P=quote)"
)
BARE = (
    rf"(?P<name>{SURE})(?P<sign>=| = |: {{1,8}})"
    r"(?P<secret>(?:[^\s\"'`\\,;&()\[\]{}<>]|\\{1,16}/){6,}+)(?P<call>[(\[{<])?"
    rf"(?P<ends_line>{_LINE_END})?"
)
# As `env` prints it, with punctuation that elsewhere would end the value.
WHOLE_LINE = rf"(?P<name>{SURE})=(?P<secret>(?:[^\s\"'`\\]|\\{{1,16}}/){{8,256}}+){_LINE_END}"

RANDOM_HINT = rf'{LIKELY}[{_GAP}\]]*[:=][{_GAP}=>]*[^\s"]{{12}}'
RANDOM = rf"(?P<name>{LIKELY}){_ASSIGNED}(?:{_QUOTE})?{_KEY}"

# `--token …`, and commands that set a variable.
ARGUMENT_HINT = rf'{_EITHER} [ "\'\\]*[^\s"]{{12}}'
ARGUMENT = (
    r"(?:(?<![\w-])|(?<=\\[nrt]))(?:--|ENV |set(?:env|x)? (?:-[a-zA-Z]{1,3} )?)"
    rf"(?P<name>[\w-]{{0,48}}?{_EITHER}) {{1,8}}(?:{_QUOTE})?{_KEY}"
)

# A container's environment: `name: DB_PASSWORD`, and then `value: …`.
PAIR_HINT = rf"{_EITHER}[{_GAP},]+[Vv]alue[{_GAP}]*:"
PAIR = (
    rf"(?P<name>{_EITHER})(?P<gap>[{_GAP},]{{1,80}}+)[Vv]alue(?:{_QUOTE})?: {{0,8}}(?P<quote>{_QUOTE})?"
    r"(?P<secret>(?:[^\s\"'`\\,]|\\{1,16}/){6,2048}+)(?! \w)"
)

_PLACEHOLDER = re.compile(
    r"""
    \$\{.* | \$\(.* | \$[A-Z_]+\d? | \$[a-z_]+\d? | \$env:.* | \{.*\} | <.*> | \[.*\] | %.*[%s]
    | [~^<>=]{0,2}\d{1,4}\.\d{1,4}\.\d{1,4}(?:-[a-z]+[.\d]*)? | .*\.\.\..* | .*….* | .*\*\*\*.*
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
# What stands between the punctuation of an id or a number that is no key: PROJ-12345, k8s-proxy, 1.25e-06.
_PIECE = re.compile(rf"{_WORD}|[a-z]\d\d?[a-z]|\d+[A-Za-z]{{0,2}}|\d{{8}}T\d+Z?")
_LONGEST_PLACEHOLDER = 200
_KEY_ALONE = re.compile(r"[\w+=~@!#$%^*|.:/-]{12,}", re.ASCII)
# An address of a contract or in memory, a time, a resource's name, a path, a file and a comparison.
_NO_KEY = re.compile(
    r"0x(?:[0-9a-fA-F]{40}|[0-9a-f]{,16})|\d{4}-\d\d-\d\d[T_].*|(?:arn|urn):.*|\w+://.*"
    r"|/[a-z]+/.*|.*\.[a-z]{2,5}|=.*|\$\w+"
)
_SYLLABLES = re.compile(r"[A-Z]?[a-z]{3,}")
_ATTRIBUTE = re.compile(r"[a-z_]\w*(?:\.[a-z_]\w*)+")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]{1,80}")
_CODE = re.compile(r"[\w.]+[(\[].*|[$<{\[(].*|.*(?:[,;]|&\w+=.*|;[\w ]+=.*)")


def is_placeholder(value: str) -> bool:
    return len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value) is not None


def is_made_of_words(value: str) -> bool:
    """As names in code are, and random keys are not."""
    return _WORDS.fullmatch(value) is not None


def may_be_secret(value: str) -> bool:
    """A value with spaces is far more often a description or a message."""
    return len(value) >= 6 and len(value.split(maxsplit=1)) == 1 and not is_placeholder(value)


def looks_random(value: str) -> bool:
    if not _KEY_ALONE.fullmatch(value) or _NO_KEY.fullmatch(value) or is_placeholder(value):
        return False
    if all(map(_PIECE.fullmatch, re.findall(r"[A-Za-z0-9]+", value))):
        return False
    numbers = len(re.findall(r"\d+", value))
    if numbers >= 3 and any(map(str.isalpha, value)):
        return True
    return not _is_speakable(value) and (numbers > 0 or (len(value) >= 20 and value.isalpha() and not value.isupper()))


def _is_speakable(value: str) -> bool:
    """As names in code are, even `OAuth2AccessToken`."""
    return 2 * sum(map(len, _SYLLABLES.findall(value))) >= sum(map(str.isalpha, value))


def is_secret(name: str, value: str) -> bool:
    """Where both are known whole, as in JSON."""
    return may_be_secret(value) if is_sure(name) else is_likely(name) and looks_random(value)


def is_variable_name(text: str) -> bool:
    return _VARIABLE_NAME.fullmatch(text) is not None


def _name(match: re.Match[str]) -> str:
    """With the words that come before the part that matched."""
    return match.string[max(match.start("name") - 24, 0) : match.end("name")]


def accepts_random(match: re.Match[str]) -> bool:
    name = _name(match)
    return not match["call"] and (is_sure(name) or is_likely(name)) and looks_random(match["secret"])


def accepts_pair(match: re.Match[str]) -> bool:
    # In `{name: "DB_PASSWORD", value: config.db}`, a value without quotes is code.
    is_code = match["gap"].lstrip("\\").startswith(('",', "',")) and not match["quote"]
    return not is_code and match["name"].isupper() and is_secret(_name(match), match["secret"])


def accepts_whole_line(match: re.Match[str]) -> bool:
    value = match["secret"]
    if not match["name"].isupper() or _CODE.fullmatch(value) or is_placeholder(value) or OPENING in value:
        return False
    # A bracket at the end closes something that began before the name.
    return value[-1] not in ")]}>" and any(map(str.isdigit, value)) and not set(value).isdisjoint(",;&()[]{}<>")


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
    # As in a Compose file. A type or a variable in that place has a capital or an underscore.
    is_setting = match["name"].isupper() and match["sign"][0] == ":" and match["ends_line"] is not None
    if is_setting and "PASS" in match["name"] and value.isalnum() and value.islower():
        return True
    return (
        value.isascii()
        and any(map(str.isdigit, value))
        and "=" not in value.rstrip("=")
        and not is_made_of_words(value)
        and not (_ATTRIBUTE.fullmatch(value) and _is_speakable(value))
    )
