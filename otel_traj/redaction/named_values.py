"""Values that only their name gives away, as in `DB_PASSWORD=…`. Code and documentation use the same names."""

import re

from otel_traj.redaction import values
from otel_traj.redaction.marks import OPENING
from otel_traj.redaction.patterns import GAP, LINE_END, NEWLINE, QUOTE, SLASH, WORD, Rule, value
from otel_traj.redaction.secret_names import ANY, CUES, LIKELY, SHORT, SURE, is_likely, is_short, is_sure

_ASSIGNED = rf"\]?(?:{QUOTE}\]?)? {{0,32}}(?:=>?|:=?|\?=) {{0,32}}"
_TYPE = r"(?:: &?(?i:str(?:ing)?)(?= =))?"
_KEY = rf"(?P<secret>(?:[\w+=~@!#$%^*|-]|[.:](?=\w)|{SLASH}){{6,}}+)(?P<call>[(\[{{<])?"

_CODE = re.compile(r"[\w.]+[(\[].*|[$<{\[(].*|.*(?:[,;]|&\w+=.*|;[\w ]+=.*)")
# With no other word, it may be a coin.
_TOKEN_ALONE = re.compile(r"(?:(?<![\w-])|(?<=\\[nrt]))(?i:token)\Z")
# As in `--set auth.password=…` and `-Ddb.password=…`.
_IN_OPTION = re.compile(r" --?[A-Za-z][\w-]*(?: \\*[\"']?)?[\w.,=-]*\Z")
# What stands before a setting's name on its line, which may follow a line number or the sign of a diff.
_INDENT = re.compile(r"(?:\A|[\n\"\t→|:]|\\[nrt])\+?(?P<indent> {0,40}(?:- )?)[\w.-]{0,40}\Z")


def is_secret(name: str, value: str) -> bool:
    """Where both are known whole, as in JSON. `name` may have other text before it."""
    if is_sure(name := name.rstrip("]\"'")):
        return values.may_be_secret(value) or ("pass" in name[-12:].lower() and values.is_passphrase(value))
    if is_short(name) and values.looks_chosen(value):
        return True
    # A short value in one case is an id as often, except in a variable.
    shortest = 8 if name[-4:].isupper() or not (value.islower() or value.isupper()) else 12
    if not (is_likely(name) and values.looks_random(value, shortest)):
        return False
    return not (_TOKEN_ALONE.search(name) and values.is_public_id(value))


def _name(match: re.Match[str]) -> str:
    """With the words that come before the part that matched."""
    return match.string[max(match.start("name") - 24, 0) : match.end("name")]


def _accepts_random(match: re.Match[str]) -> bool:
    name, secret = _name(match), match["secret"]
    return not match["call"] and (values.looks_random(secret) if is_sure(name) else is_secret(name, secret))


def _accepts_argument(match: re.Match[str]) -> bool:
    is_password = is_sure(match["name"]) and not match["call"] and values.looks_chosen(match["secret"])
    return is_password or _accepts_random(match)


def _accepts_pair(match: re.Match[str]) -> bool:
    # In `{name: "DB_PASSWORD", value: config.db}`, a value without quotes is code.
    is_code = match["gap"].lstrip("\\").startswith(('",', "',")) and not match["quote"]
    return not is_code and is_secret(_name(match), match["secret"])


def _accepts_whole_line(match: re.Match[str]) -> bool:
    secret = match["secret"]
    if not match["name"].isupper() or _CODE.fullmatch(secret) or values.is_placeholder(secret) or OPENING in secret:
        return False
    # A bracket at the end closes something that began before the name.
    return secret[-1] not in ")]}>" and any(map(str.isdigit, secret)) and not set(secret).isdisjoint(",;&()[]{}<>")


def _accepts_quoted(match: re.Match[str]) -> bool:
    # In `"password=" + value + "&"`, the quote ends a string.
    return match["secret"][0] not in "+,;)]}." and is_secret(_name(match), match["secret"])


def _accepts_bare(match: re.Match[str]) -> bool:
    """Without quotes it may be a variable, a type or prose."""
    secret = match["secret"]
    if match["call"] or secret[0] == "=" or values.is_placeholder(secret):
        return False
    if match["name"].isupper() and match["sign"] == "=":
        return not (values.is_made_of_words(secret) and ("." in secret or "_" in secret))
    if not secret.isascii() or "=" in secret.rstrip("=") or values.is_code(secret):
        return False
    is_argument = match["sign"] == "=" and _IN_OPTION.search(match.string[max(match.start() - 90, 0) : match.start()])
    is_password = "pass" in match["name"].lower() and bool(is_argument or values.looks_chosen(secret))
    return is_password or (any(map(str.isdigit, secret)) and not values.is_made_of_words(secret))


def _accepts_setting(match: re.Match[str]) -> bool:
    """A line of YAML, INI or properties, whose value may be a word. An assignment in code is nearly always indented."""
    secret = match["secret"]
    start = _INDENT.search(match.string[max(match.start() - 90, 0) : match.start()])
    if not start or _CODE.fullmatch(secret) or secret[-1] in ")]}:" or secret[0] in "*&!" or values.is_code(secret):
        return False
    is_word = secret.isidentifier() and not values.looks_chosen(secret)
    if is_word and "=" in match["sign"] and (start["indent"].isspace() or "pass" not in match["name"].lower()):
        return False
    return secret.isascii() and values.is_password(secret, is_quoted=False) and values.may_be_secret(secret)


_HINT = rf"{SURE}[{GAP}\]?]*[:=]"
_SHORT_HINT = rf"{SHORT}[{GAP}\]?]*[:=]"
_RANDOM_HINT = rf'{LIKELY}[{GAP}\]?]*[:=][{GAP}=>]*[^\s"]{{8}}'

RULES = tuple(
    Rule("secret", hint, pattern, accepts, CUES)
    for hint, pattern, accepts in (
        (f"{_HINT}|{_SHORT_HINT}", rf"(?P<name>{SURE}|{SHORT}){_TYPE}{_ASSIGNED}b?{value()}", _accepts_quoted),
        (_HINT, rf"(?P<name>{SURE}){_ASSIGNED}`(?P<secret>{WORD})`(?=[;,)]|{LINE_END})", _accepts_quoted),
        (
            _HINT,
            rf"(?P<name>{SURE})(?P<sign>\]?=| {{1,32}}= {{1,8}}| ?: {{1,32}})"
            rf"(?P<secret>(?:[^\s\"'`\\,;&()\[\]{{}}<>]|{SLASH}){{6,}}+)(?P<call>[(\[{{<])?",
            _accepts_bare,
        ),
        (
            _HINT,
            rf"(?P<name>{SURE})(?P<sign> {{0,32}}= {{0,8}}|: {{1,32}}(?:[|>]-?{NEWLINE}{{1,2}} {{1,40}})?)"
            rf"(?P<secret>{WORD}){LINE_END}",
            _accepts_setting,
        ),
        # As `env` prints it, with punctuation that elsewhere would end the value.
        (_HINT, rf"(?P<name>{SURE})=(?P<secret>(?:[^\s\"'`\\]|{SLASH}){{8,256}}+){LINE_END}", _accepts_whole_line),
        (f"{_RANDOM_HINT}|{_SHORT_HINT}", rf"(?P<name>{LIKELY}|{SHORT}){_ASSIGNED}(?:{QUOTE})?{_KEY}", _accepts_random),
        # `--token …`, and commands that set a variable.
        (
            rf'{ANY} [ "\'\\]*[^\s"]{{8}}',
            r"(?:(?<![\w-])|(?<=\\[nrt]))(?:--|ENV |set(?:env|x)? (?:-[a-zA-Z]{1,3} )?)"
            rf"(?P<name>[\w-]{{0,48}}?{ANY}) {{1,8}}(?:{QUOTE})?{_KEY}",
            _accepts_argument,
        ),
        (
            r"(?i:password) is",
            rf"(?i:password) is:? (?:{QUOTE}|`)?(?P<secret>(?:[^\s\"'`\\.,;()]|\.(?=\w)){{6,256}}+)",
            lambda match: values.looks_chosen(match["secret"]),
        ),
        # A container's environment: `name: DB_PASSWORD`, and then `value: …`.
        (
            rf"{ANY}[{GAP},]+[Vv]alue[{GAP}]*:",
            rf"(?P<name>{ANY})(?P<gap>[{GAP},]{{1,80}}+)[Vv]alue(?:{QUOTE})?: {{0,8}}(?P<quote>{QUOTE})?"
            rf"(?P<secret>(?:[^\s\"'`\\,]|{SLASH}){{6,2048}}+)(?! \w)",
            _accepts_pair,
        ),
    )
)
